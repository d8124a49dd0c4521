//go:build compat

package compat

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/exp/apidiff"
)

// surface is all that users can rely on in one tree.
type surface struct {
	tree
	api      *apidiff.Module
	programs map[string]*program
}

func readSurface(t tree) (*surface, error) {
	code, err := loadSource(t)
	if err != nil {
		return nil, err
	}
	s := &surface{tree: t, api: &apidiff.Module{Path: code.module}, programs: map[string]*program{}}
	for _, pkg := range code.public {
		s.api.Packages = append(s.api.Packages, pkg.Types)
	}
	var reading sync.WaitGroup
	var mu sync.Mutex
	for name := range code.programs {
		reading.Go(func() {
			p, failure := readProgram(code, name)
			mu.Lock()
			defer mu.Unlock()
			s.programs[name], err = p, errors.Join(err, failure)
		})
	}
	reading.Wait()
	return s, err
}

// surfaces are those that have been read, by folder. Each takes some seconds, and tests here do not run in parallel.
var surfaces = map[string]*surface{}

func surfaceOf(t *testing.T, folder string) *surface {
	t.Helper()
	if surfaces[folder] == nil {
		dir, err := filepath.Abs(folder)
		must(t, err)
		s, err := readSurface(tree{dir: dir})
		must(t, err)
		surfaces[folder] = s
	}
	return surfaces[folder]
}

// breaks lists what the release s has and current has removed or changed, in sorted order.
func (s *surface) breaks(t *testing.T, current *surface) []string {
	t.Helper()
	found := s.manifestBreaks(t, current.tree)
	for _, change := range apidiff.ModuleChanges(s.api, current.api).Changes {
		if !change.Compatible {
			found = append(found, "Go API: "+change.Message)
		}
	}
	for name, was := range s.programs {
		if is := current.programs[name]; is != nil {
			found = append(found, was.breaks(name, is)...)
		} else {
			found = append(found, fmt.Sprintf("program %s was removed", name))
		}
	}
	slices.Sort(found)
	return found
}

func (s *surface) manifestBreaks(t *testing.T, current tree) (found []string) {
	t.Helper()
	charts, err := os.ReadDir(filepath.Join(s.dir, "manifests", "charts"))
	must(t, err)
	for _, folder := range charts {
		was, err := loadChart(s.tree, folder.Name())
		must(t, err)
		is, err := loadChart(current, folder.Name())
		if errors.Is(err, fs.ErrNotExist) {
			found = append(found, fmt.Sprintf("chart %s was removed", folder.Name()))
			continue
		}
		must(t, err)
		found = append(found, was.breaks(is)...)
	}
	profiles, err := os.ReadDir(filepath.Join(s.dir, "manifests", "profiles"))
	must(t, err)
	for _, file := range profiles {
		if _, err := current.readFile(filepath.Join(current.dir, "manifests", "profiles", file.Name())); err != nil {
			found = append(found, fmt.Sprintf("profile %s was removed", strings.TrimSuffix(file.Name(), ".yaml")))
		}
	}
	return found
}

func TestNothingReleasedIsRemovedOrChanged(t *testing.T) {
	forEachRelease(t, releases(t), func(t *testing.T, folder string) {
		if found := surfaceOf(t, folder).breaks(t, surfaceOf(t, today)); len(found) > 0 {
			t.Errorf("these changes break users of the release (see docs/reference/compatibility.md):\n%s",
				strings.Join(found, "\n"))
		}
	})
}
