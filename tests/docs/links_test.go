// Package docs checks the documentation with no cluster: its links, and that a test runs each task page.
package docs

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

const contentsPage = "docs/README.md"

var (
	repository = os.DirFS("../..")

	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	inlineCode  = regexp.MustCompile("`[^`\n]+`")
	link        = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +|(?:src|href)=")([^)\s"]+)`)
	linkText    = regexp.MustCompile(`\[([^\]]*)\]\([^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
	webAddress  = regexp.MustCompile(`https?://\S+`)
	pagePath    = regexp.MustCompile(`\bdocs/[\w/-]+\.md(?:#[\w-]+)?`)
)

// tree holds the text files of a repository, by path.
type tree struct {
	fs.FS
	text map[string]string
}

func readTree(t *testing.T, files fs.FS) tree {
	t.Helper()
	all := tree{files, map[string]string{}}
	if err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".git" && entry.IsDir() || name == "out" || path.Base(name) == "node_modules" {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		contents, err := fs.ReadFile(files, name)
		if !bytes.ContainsRune(contents, 0) {
			all.text[name] = string(contents)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return all
}

// anchors returns the anchors that GitHub gives to the headings of a page.
func anchors(page string) (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(page, ""), -1) {
		title := strings.ToLower(linkText.ReplaceAllString(match[1], "$1"))
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(title, ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

// targets returns what a file refers to, each as PATH or PATH#ANCHOR from the root of the repository. A Markdown file
// refers by relative links, and any other file by naming a page under docs.
func (all tree) targets(name string) (targets []string) {
	if path.Ext(name) != ".md" {
		return pagePath.FindAllString(webAddress.ReplaceAllString(all.text[name], ""), -1)
	}
	prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(all.text[name], ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		if target := match[1]; strings.HasPrefix(target, "#") {
			targets = append(targets, name+target)
		} else if !strings.Contains(target, ":") {
			targets = append(targets, path.Join(path.Dir(name), target))
		}
	}
	return targets
}

func (all tree) brokenLinks() (broken []string) {
	for name := range all.text {
		if name == "tests/docs/links_test.go" { // It has broken links on purpose.
			continue
		}
		for _, target := range all.targets(name) {
			file, anchor, hasAnchor := strings.Cut(target, "#")
			if _, err := fs.Stat(all, file); err != nil {
				broken = append(broken, fmt.Sprintf("%s: %s does not exist", name, file))
			} else if hasAnchor && !slices.Contains(anchors(all.text[file]), anchor) {
				broken = append(broken, fmt.Sprintf("%s: %s has no heading #%s", name, file, anchor))
			}
		}
	}
	slices.Sort(broken)
	return broken
}

// unlistedPages returns the pages under docs that the table of contents does not link to.
func (all tree) unlistedPages() (unlisted []string) {
	listed := map[string]bool{contentsPage: true}
	for _, target := range all.targets(contentsPage) {
		file, _, _ := strings.Cut(target, "#")
		listed[file] = true
	}
	for name := range all.text {
		if strings.HasPrefix(name, "docs/") && path.Ext(name) == ".md" && !listed[name] {
			unlisted = append(unlisted, name)
		}
	}
	slices.Sort(unlisted)
	return unlisted
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, problem := range readTree(t, repository).brokenLinks() {
		t.Error(problem)
	}
}

func TestTheContentsListEveryPage(t *testing.T) {
	for _, page := range readTree(t, repository).unlistedPages() {
		t.Errorf("%s has no link to %s", contentsPage, page)
	}
}

func TestTheLinkCheckFindsFaults(t *testing.T) {
	file := func(lines ...string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(strings.Join(lines, "\n"))} }
	all := readTree(t, fstest.MapFS{
		contentsPage: file("# Top", "[a](a.md#the-x-cas-key) [b](a.md#again-1) [c](#top) [d](https://example.com/x)",
			"[e](gone.md) [f](a.md#comment) [g](#bottom) `[h](code.md)` ![i](gone.svg)", "[j]: ../gone.go"),
		"docs/a.md": file("# The `x ca`'s key", "## Again", "## Again",
			"```sh", "# comment", "[k](code.md)", "```"),
		"docs/orphan.md": file("# Orphan"),
		"main.go":        file("// See docs/a.md#again, docs/old.md and https://example.com/docs/theirs.md."),
	})
	if diff := cmp.Diff([]string{
		"docs/README.md: docs/README.md has no heading #bottom",
		"docs/README.md: docs/a.md has no heading #comment",
		"docs/README.md: docs/gone.md does not exist",
		"docs/README.md: docs/gone.svg does not exist",
		"docs/README.md: gone.go does not exist",
		"main.go: docs/old.md does not exist",
		"docs/orphan.md",
	}, append(all.brokenLinks(), all.unlistedPages()...)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
