package cli

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the output in the docs")

// The page's console blocks are one shell session in samples/store.
func TestTheWalkthroughShowsTrueOutput(t *testing.T) {
	const page, mark = "../../../docs/tasks/default-deny.md", "\x1e"
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	blocks, commands := regexp.MustCompile("(?s)```console\n.*?```"), regexp.MustCompile(`(?m)^\$ (.*)$`)
	script := "exec 2>&1\nmark() { printf '" + mark + "'; return $1; }\n"
	for _, command := range commands.FindAllStringSubmatch(string(text), -1) {
		script += command[1] + "\nmark $?\n"
	}
	shell := exec.Command("sh", "-c", script+"true")
	shell.Dir, shell.Env = "../../../samples/store", append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	printed, err := shell.Output()
	outputs := strings.Split(string(printed), mark)
	if err != nil || len(outputs) < 10 {
		t.Fatalf("%v:\n%s", err, printed)
	}
	actual := blocks.ReplaceAllStringFunc(string(text), func(block string) string {
		rewritten := "```console\n"
		for _, command := range commands.FindAllString(block, -1) {
			rewritten, outputs = rewritten+command+"\n"+outputs[0], outputs[1:]
		}
		return rewritten + "```"
	})
	if *update {
		err = os.WriteFile(page, []byte(actual), 0o644)
	} else if difference := cmp.Diff(string(text), actual); difference != "" {
		t.Errorf("%s differs from the real output; go test -update rewrites it:\n%s", page, difference)
	}
	if err != nil {
		t.Fatal(err)
	}
}
