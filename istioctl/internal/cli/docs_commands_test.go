package cli

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

const repository = "../../../"

var (
	// commandLine finds istioctl as a command: not in prose, and up to the end of the line or of its part of it.
	commandLine = regexp.MustCompile(`(?m)(?:^ {2,}|^\$ |^ +\$ |^|\| )(?:out/)?istioctl ([a-z][^|>#;\n]*)`)
	shellWord   = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)
)

// Every command line in the docs and in --help names a command, flags and arguments that exist, and samples that do.
func TestDocumentedCommandsParse(t *testing.T) {
	pages, _ := filepath.Glob(repository + "docs/*/*.md")
	var all []string
	for _, page := range append(pages, repository+"README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, string(text))
	}
	for commands := []*cobra.Command{root()}; len(commands) > 0; commands = append(commands[1:],
		commands[0].Commands()...) {
		all = append(all, commands[0].Example)
	}
	lines := commandLine.FindAllStringSubmatch(strings.ReplaceAll(strings.Join(all, "\n"), "\\\n", ""), -1)
	if len(lines) < 50 {
		t.Fatalf("only %d command lines were found", len(lines))
	}
	for _, line := range lines {
		if strings.Contains(line[1], " $") { // The walkthrough's own test runs these.
			continue
		}
		if err := parse(line[1]); err != nil {
			t.Errorf("istioctl %s: %v", line[1], err)
		}
	}
}

// parse checks the command, flags, arguments and samples of a command line that starts after "istioctl".
func parse(line string) error {
	words := shellWord.FindAllString(line, -1)
	for i, word := range words {
		words[i] = strings.Trim(word, `'"`)
	}
	top := root()
	top.InitDefaultHelpCmd()
	cmd, rest, err := top.Find(words)
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil {
		err = errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	}
	for _, word := range slices.DeleteFunc(words, func(word string) bool {
		return !strings.HasPrefix(word, "samples/")
	}) {
		_, missing := os.Stat(repository + word)
		err = errors.Join(err, missing)
	}
	return err
}
