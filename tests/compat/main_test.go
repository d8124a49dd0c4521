//go:build compat

// Package compat holds today's source to every release in releases.txt. `make compat` runs it, and
// docs/reference/compatibility.md describes it.
package compat

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const today = "../.."

var must = harness.Must

// releases returns the folder of each release's source, oldest first. It skips the test if there is no git history.
func releases(t *testing.T, args ...string) []string {
	t.Helper()
	const noHistory = 3
	folders, err := output(exec.Command(today+"/tools/past-releases", args...))
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noHistory {
		t.Skip(err)
	}
	must(t, err)
	return strings.Split(strings.TrimSpace(folders), "\n")
}

// forEachRelease runs a subtest for each folder, named by its commit.
func forEachRelease(t *testing.T, folders []string, test func(t *testing.T, folder string)) {
	for _, folder := range folders {
		t.Run(filepath.Base(folder)[:7], func(t *testing.T) { test(t, folder) })
	}
}

func output(command *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s%s", command, err, stdout, &stderr)
	}
	return string(stdout), err
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	must(t, err)
	return string(text)
}
