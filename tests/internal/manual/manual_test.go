package manual

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fenced lets the pages below be raw strings.
func fenced(page string) string { return strings.ReplaceAll(page, "~~~", "```") }

func TestParse(t *testing.T) {
	got, err := Parse(fenced(`## Apply
~~~yaml
# a.yaml
kind: A
~~~
<!-- needs ztunnel -->
~~~console
$ one \
    two
## output
$ three
~~~
## Undo
<!-- not run: it needs Docker -->
~~~sh
kind delete cluster
~~~
`))
	if diff := cmp.Diff([]Block{
		{Section: "Apply", Line: 2, File: &File{Name: "a.yaml", Text: "# a.yaml\nkind: A\n"}},
		{Section: "Apply", Line: 7, Needs: Ztunnel, Commands: []Command{
			{Line: 8, Text: "one \\\n    two", Output: "## output\n"}, {Line: 11, Text: "three"},
		}},
		{Section: "Undo", Line: 15, NotRun: "it needs Docker", Commands: []Command{
			{Line: 16, Text: "kind delete cluster"},
		}},
	}, got); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestParseRefusesWhatATestWouldPassOver(t *testing.T) {
	for page, want := range map[string]string{
		"    kubectl get pods\n":                     "fenced block",
		"- item\n  ~~~sh\n  ls\n  ~~~\n":             "fenced block",
		"~~~bash\nls\n~~~\n":                         `language "bash"`,
		"~~~yaml\nkind: A\n~~~\n":                    "NAME.yaml",
		"~~~console\nls\n~~~\n":                      "before any command",
		"~~~sh\nls\n":                                "does not end",
		"~~~sh\n~~~\n":                               "empty",
		"<!-- needs luck -->\n~~~sh\nls\n~~~\n":      "known marker",
		"<!-- not run: -->\n~~~sh\nls\n~~~\n":        "known marker",
		"<!-- needs ztunnel -->\n\n~~~sh\nls\n~~~\n": "directly above",
	} {
		if _, err := Parse(fenced(page)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", page, err, want)
		}
	}
}

func TestCheck(t *testing.T) {
	const look, change = "kubectl -n demo exec client -- curl web", "kubectl apply -f a.yaml"
	failed := errors.New("exit status 1")
	for _, test := range []struct {
		name, command, shown, output string
		failure                      error
		ok                           bool
	}{
		{"padding and blank lines do not count", look, "A  B\n", "A     B \n\n", nil, true},
		{"dots stand for part of a line", look, "web-... ready\n", "web-x7k2p ready\n", nil, true},
		{"dots in a line end with it", look, "web-... ready\n", "web-1\nweb-2 ready\n", nil, false},
		{"a line of dots stands for lines", look, "...\nb\n...\n", "a\na\nb\n", nil, true},
		{"more output than is shown", look, "a\n", "a\nb\n", nil, false},
		{"other text is literal", look, "a.c\n", "abc\n", nil, false},
		{"no output", look, "a\n", "", nil, false},
		{"a refusal that the page shows", look, "reset\n", "reset\n", failed, true},
		{"a failure that the page does not show", look, "...\n", "reset\n", failed, false},
		{"a change must succeed", change, "a created\n...\n", "a created\nb refused\n", failed, false},
		{"output that the page leaves out", change, "", "a created\n", nil, true},
	} {
		err := Command{Text: test.command, Output: test.shown}.Check(test.output, test.failure)
		if (err == nil) != test.ok {
			t.Errorf("%s: got %v", test.name, err)
		}
	}
}
