// Package manual reads the steps of a task page, so that tests can run what a reader would run.
// docs/internals/e2e.md describes how such a page is written.
package manual

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Need names a program without which a block cannot give the output that the page shows.
type Need string

// The programs that a block can need.
const (
	Nothing  Need = ""
	Ztunnel  Need = "ztunnel"  // The stock ztunnel.
	Waypoint Need = "waypoint" // The stock ztunnel, and a waypoint with a real Envoy.
)

// Block is a fenced block of code. It has either a File or Commands, unless it is only there to be read.
type Block struct {
	Section  string // The level-two heading above it.
	Line     int
	Needs    Need
	NotRun   string // Why no test can run it.
	File     *File
	Commands []Command
}

// File is YAML that the reader saves.
type File struct{ Name, Text string }

// Command is one command for a shell.
type Command struct {
	Line   int
	Text   string
	Output string // What the page shows of its output, with ... for the parts that vary.
}

var (
	marker   = regexp.MustCompile(`^<!-- (?:needs (ztunnel|waypoint)|not run: (\S.*)) -->$`)
	fileName = regexp.MustCompile(`^# ([\w-]+\.yaml)$`)
	// looking matches the commands that change nothing.
	looking = regexp.MustCompile(`^(for .*; do\s+)?(samples/bookshop/visit|` +
		`kubectl (-n \S+ )?(exec|get|logs|describe) |` +
		`istioctl (analyze|version|proxy-status|ztunnel-config|waypoint (list|status)|` +
		`validate|x describe|(proxy-config|pc) (all|cluster|listener|route|endpoint|secret)s?|` +
		`x (can-reach|check|preview|observe|suggest|ca status))\b)`)
)

// Parse returns the blocks of a page. It refuses anything that looks like a step and that a test would pass over.
func Parse(page string) ([]Block, error) {
	var (
		blocks []Block
		next   Block
	)
	lines := strings.Split(page, "\n")
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		mark := marker.FindStringSubmatch(line)
		switch {
		case strings.HasPrefix(line, "## "):
			next.Section = line[len("## "):]
		case mark != nil && i+1 < len(lines) && strings.HasPrefix(lines[i+1], "```"):
			next.Needs, next.NotRun = Need(mark[1]), mark[2]
		case strings.HasPrefix(line, "<!--"):
			return nil, fmt.Errorf("line %d: a comment must be a known marker, directly above a block", i+1)
		case strings.HasPrefix(line, "    "), strings.HasPrefix(line, " ") && strings.Contains(line, "```"):
			return nil, fmt.Errorf("line %d: code must be in a fenced block that is not indented", i+1)
		case strings.HasPrefix(line, "```"):
			next.Line = i + 1
			length := slices.Index(lines[next.Line:], "```")
			if length < 0 {
				return nil, fmt.Errorf("line %d: the block does not end", next.Line)
			}
			i = next.Line + length
			if err := next.fill(line[len("```"):], lines[next.Line:i]); err != nil {
				return nil, fmt.Errorf("line %d: %w", next.Line, err)
			}
			blocks, next = append(blocks, next), Block{Section: next.Section}
		}
	}
	return blocks, nil
}

func (b *Block) fill(language string, lines []string) error {
	switch {
	case len(lines) == 0:
		return fmt.Errorf("the %s block is empty", language)
	case language == "yaml":
		name := fileName.FindStringSubmatch(lines[0])
		if name == nil {
			return fmt.Errorf("a yaml block must begin with # NAME.yaml, and not with %q", lines[0])
		}
		b.File = &File{Name: name[1], Text: strings.Join(lines, "\n") + "\n"}
	case language == "console" || language == "sh":
		return b.readCommands(lines, language == "console")
	case language != "mermaid" && b.NotRun == "":
		return fmt.Errorf("no test reads a block in the language %q", language)
	}
	return nil
}

func (b *Block) readCommands(lines []string, prompted bool) error {
	continued := false
	for i, line := range lines {
		text, hasPrompt := strings.CutPrefix(line, "$ ")
		switch last := len(b.Commands) - 1; {
		case continued:
			b.Commands[last].Text += "\n" + line
		case hasPrompt || !prompted:
			b.Commands = append(b.Commands, Command{Line: b.Line + 1 + i, Text: text})
		case last < 0:
			return fmt.Errorf("the output %q comes before any command", line)
		default:
			b.Commands[last].Output += line + "\n"
			continue
		}
		continued = strings.HasSuffix(line, `\`) || strings.HasSuffix(line, "|")
	}
	return nil
}

// OnlyLooks reports whether the command changes nothing, so that it can be repeated until the mesh has settled.
func (c Command) OnlyLooks() bool { return looking.MatchString(c.Text) }

// Check returns an error unless the command did what the page shows. failure is its exit status, if that was not 0.
// Only a command that looks may fail, as a refused curl does, and then the page has to show what it said.
func (c Command) Check(output string, failure error) error {
	shown := strings.Trim(c.Output, ". \n") != ""
	switch {
	case failure != nil && (!shown || !c.OnlyLooks()):
		return fmt.Errorf("$ %s\nfailed with %w:\n%s", c.Text, failure, output)
	case c.Output != "" && !pattern(c.Output).MatchString(squeeze(output)):
		return fmt.Errorf("$ %s\nThe page shows:\n%s\nThe output is:\n%s", c.Text, c.Output, cmp.Or(output, "(empty)"))
	}
	return nil
}

// pattern lets ... stand for any text within a line, and a line of ... for any number of lines.
func pattern(shown string) *regexp.Regexp {
	var expression strings.Builder
	for line := range strings.Lines(squeeze(shown)) {
		if line == "...\n" {
			expression.WriteString(`(?:.*\n)*`)
		} else {
			expression.WriteString(strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*"))
		}
	}
	return regexp.MustCompile(`\A` + expression.String() + `\z`)
}

// squeeze drops blank lines and the padding of columns, whose width depends on names that vary.
func squeeze(text string) string {
	var squeezed strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			squeezed.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return squeezed.String()
}
