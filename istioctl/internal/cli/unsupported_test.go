package cli

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// run executes istioctl in this process, and returns its error and its output.
func run(args ...string) (outcome exitError, output string) {
	var out strings.Builder
	cmd := root()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	return execute(context.Background(), cmd), out.String()
}

func TestWhatIstioHasAndMizzenDoesNotIsExplained(t *testing.T) {
	page, err := os.ReadFile(repository + "docs/reference/istioctl.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, u := range unsupportedTable {
		for _, line := range u.use {
			if rest, ours := strings.CutPrefix(line, "istioctl "); ours {
				if err := parse(rest); err != nil {
					t.Errorf("%s, which replaces %s: %v", line, u.names, err)
				}
			}
		}
		for name := range strings.FieldsSeq(u.names) {
			path := strings.Fields(u.under)
			if !regexp.MustCompile("[` ]" + name + "`").Match(page) {
				t.Errorf("the reference does not list %s %s", u.under, name)
			}
			tails := [][]string{nil}
			if !strings.HasPrefix(name, "-") {
				tails = append(tails, []string{"--help"}, []string{"sub", "pod.shop", "-o", "json", "--unknown"})
				if _, rest, err := root().Find(append(path, name)); err == nil && len(rest) == 0 {
					t.Errorf("%s %s exists, so it does not belong in the table", u.under, name)
				}
				_, offered := run(slices.Concat([]string{"__complete"}, path, []string{""})...)
				_, help := run(append(path, "--help")...)
				if regexp.MustCompile(`(?m)^(  )?` + name + `(\t|  )`).MatchString(offered + help) {
					t.Errorf("%s %s is in the help or the completions:\n%s%s", u.under, name, offered, help)
				}
			}
			for _, tail := range tails {
				args := slices.Concat(path, []string{name}, tail)
				if outcome, _ := run(args...); outcome.status == 0 || outcome.Error() != u.explain(name).Error() {
					t.Errorf("istioctl %s: status %d: %v", strings.Join(args, " "), outcome.status, outcome)
				}
			}
		}
	}
}
