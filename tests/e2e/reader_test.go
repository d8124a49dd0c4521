//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/manual"
)

// commandTimeout bounds one command of a page. The slowest builds and pushes the images.
const commandTimeout = 6 * time.Minute

// reader follows a page of the manual as a user would, in a folder that has the samples and the files that it saves.
type reader struct {
	page, folder string
	blocks       []manual.Block
	env          []string
	followed     map[string]bool // By section.
}

// openPage starts on a page, with some more environment variables. The test fails unless it follows every section.
func openPage(t *testing.T, page string, env ...string) *reader {
	t.Helper()
	r := &reader{
		page: page, folder: t.TempDir(), followed: map[string]bool{},
		blocks: must(manual.Parse(string(must(os.ReadFile(root + "/" + page))(t))))(t),
		env: slices.Concat(os.Environ(), []string{
			"PATH=" + strings.Join([]string{
				filepath.Dir(released), filepath.Dir(os.Getenv("E2E_HELM")), os.Getenv("PATH"),
			}, ":"),
			"CLONE=" + absolute(root), "KUBECACHEDIR=" + t.TempDir(), "LC_ALL=C",
		}, env),
	}
	check(t, os.Symlink(absolute(root+"/samples"), r.folder+"/samples"))
	r.save(t, ".variables", "")
	t.Cleanup(func() {
		for _, block := range r.blocks {
			if !r.followed[block.Section] && block.NotRun == "" && !t.Failed() && !t.Skipped() {
				t.Errorf("%s:%d: no test follows the section %q", page, block.Line, block.Section)
			}
		}
	})
	return r
}

func (r *reader) save(t *testing.T, name, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(r.folder, name), []byte(text), 0o600))
}

// follow runs the blocks under one heading, and returns what their commands printed.
func (r *reader) follow(t *testing.T, section string) string {
	t.Helper()
	var printed strings.Builder
	for _, block := range r.blocks {
		if block.Section != section {
			continue
		}
		r.followed[section] = true
		switch {
		case block.NotRun != "":
			t.Logf("%s:%d is not run: %s", r.page, block.Line, block.NotRun)
		case block.Needs == manual.Ztunnel && !stock, block.Needs == manual.Waypoint && !haveWaypoint:
			t.Logf("%s:%d is not run: it needs a real %s", r.page, block.Line, block.Needs)
		case block.File != nil:
			r.save(t, block.File.Name, block.File.Text)
		default:
			for _, command := range block.Commands {
				printed.WriteString(r.run(t, command))
			}
		}
	}
	if !r.followed[section] {
		t.Fatalf("%s has no steps under %q", r.page, section)
	}
	return printed.String()
}

// leaveOut says why this run does not follow a section.
func (r *reader) leaveOut(t *testing.T, section, reason string) {
	t.Helper()
	t.Logf("%s: %q is not run: %s", r.page, section, reason)
	r.followed[section] = true
}

// followUntil follows the sections that are left, in order. It stops before the section end, if the page has one.
func (r *reader) followUntil(t *testing.T, end string) {
	t.Helper()
	for _, block := range r.blocks {
		if block.Section == end {
			return
		}
		if !r.followed[block.Section] {
			r.follow(t, block.Section)
		}
	}
}

func (r *reader) followToEnd(t *testing.T) {
	t.Helper()
	r.followUntil(t, "\n") // No heading has a line break.
}

// run runs a command that changes something once. It repeats one that only looks until the output is the page's, since
// a change takes a moment to reach the proxies.
func (r *reader) run(t *testing.T, command manual.Command) (printed string) {
	t.Helper()
	try := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), commandTimeout)
		defer cancel()
		// Each command has a shell of its own, and takes over the variables of the one before.
		shell := exec.CommandContext(ctx, "bash", "-uc", `. ./.variables; set -a; trap 'export -p >.variables' EXIT
			make() { command make -C "$CLONE" "$@"; }
			`+command.Text)
		shell.Dir, shell.Env, shell.WaitDelay = r.folder, r.env, time.Second
		text, err := shell.CombinedOutput()
		printed = string(text)
		return command.Check(printed, err)
	}
	place := fmt.Sprintf("%s:%d", r.page, command.Line)
	if command.OnlyLooks() {
		eventually(t, place+" is true", try)
	} else if err := try(); err != nil {
		t.Fatalf("%s: %v", place, err)
	}
	t.Logf("%s: $ %s\n%s", place, command.Text, printed)
	return printed
}
