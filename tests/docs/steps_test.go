package docs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/mizzen-mesh/mizzen/tests/internal/manual"
)

// The tests in tests/e2e fail if they leave out a section of a page that they open. This one finds the pages that no
// test opens, and parses the blocks that only some machines can run, or none.
func TestEveryTaskPageIsRunByATest(t *testing.T) {
	all := readTree(t, repository)
	start, _ := fs.Glob(repository, "docs/start/*.md")
	tasks, _ := fs.Glob(repository, "docs/tasks/*.md")
	if len(start) == 0 || len(tasks) == 0 {
		t.Fatalf("found only the pages %v and %v", start, tasks)
	}
	for _, page := range append(start, tasks...) {
		t.Run(path.Base(page), func(t *testing.T) {
			blocks, err := manual.Parse(all.text[page])
			if err != nil {
				t.Fatal(err)
			}
			var script strings.Builder
			for _, block := range blocks {
				for _, command := range block.Commands {
					script.WriteString(command.Text + "\n")
				}
			}
			if output, err := exec.Command("bash", "-n", "-c", script.String()).CombinedOutput(); err != nil {
				t.Errorf("its commands do not parse: %v: %s", err, output)
			}
			for _, block := range blocks {
				if err := checkFile(block.File, script.String()); err != nil {
					t.Errorf("line %d: %v", block.Line, err)
				}
			}
			if (script.Len() > 0 || slices.Contains(tasks, page)) && !all.isOpenedByATest(page) {
				t.Error("no test runs this page; add it to TestManual in tests/e2e")
			}
		})
	}
}

func checkFile(file *manual.File, script string) error {
	if file == nil {
		return nil
	}
	if !strings.Contains(script, " "+file.Name) {
		return fmt.Errorf("no command uses %s", file.Name)
	}
	for documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(file.Text)); ; {
		if err := documents.Decode(&new(unstructured.Unstructured).Object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// isOpenedByATest looks for the page's path at the end of a string in a test's code.
func (all tree) isOpenedByATest(page string) bool {
	for name, text := range all.text {
		if strings.HasSuffix(name, "_test.go") && strings.Contains(text, page+`"`) {
			return true
		}
	}
	return false
}
