package folder

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
)

func TestAFileThatIsTooLargeIsRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large.yaml")
	source, err := New([]string{filepath.Dir(path)}, model.DefaultInstall(), model.NewInputs(), func(string) {})
	if err := errors.Join(err, os.WriteFile(path, nil, 0o600), os.Truncate(path, manifest.MaxSize+1)); err != nil {
		t.Fatal(err)
	}
	_, asSettings := NewMeshFile(path, model.NewInputs())
	for limit, err := range map[string]error{"256 MiB": source.Load(nil), "4 MiB": asSettings} {
		if err == nil || !strings.Contains(err.Error(), path+": larger than the limit of "+limit) {
			t.Errorf("got %v, want the limit of %s", err, limit)
		}
	}
}
