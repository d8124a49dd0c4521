package simulate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/source/folder"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
)

// This file reads folders as people keep them, with Helm's and Kustomize's files among the manifests.

// Files names some manifests.
type Files struct {
	// Paths are files and folders. The path "-" stands for Stdin.
	Paths []string
	Stdin io.Reader
}

const notRendered = "a Kustomization is not rendered, so its namespace, labels and patches are missing: " +
	"give the output of kubectl kustomize"

// file is what one file holds.
type file struct {
	name      string
	documents []manifest.Document
	warnings  []string
	err       error
	hasPolicy bool
}

// split returns the objects of the files, and tells [World.fail] of those that cannot be read.
func (w *World) split(files Files) (documents []manifest.Document) {
	var all []file
	patches := map[string]string{} // The kustomization.yaml that lists each, by absolute path.
	take := func(name string, text []byte) error {
		f := readFile(name, text)
		if base := filepath.Base(name); base == "kustomization.yaml" || base == "kustomization.yml" {
			for _, patch := range patchesOf(name, text) {
				patches[absolute(filepath.Join(filepath.Dir(name), patch))] = name
			}
			if len(f.documents) == 0 {
				f.warnings = []string{name + ": " + notRendered}
			}
		}
		all = append(all, f)
		return nil
	}
	if slices.Contains(files.Paths, "-") {
		const name = "standard input"
		if text, err := io.ReadAll(io.LimitReader(files.Stdin, manifest.MaxSize+1)); err != nil {
			w.fail(fmt.Errorf("%s: %w", name, err))
		} else {
			all = append(all, readFile(name, text))
		}
	}
	isStdin := func(path string) bool { return path == "-" }
	w.fail(folder.Each(slices.DeleteFunc(slices.Clone(files.Paths), isStdin), take))

	for _, f := range all {
		if by := patches[absolute(f.name)]; by != "" {
			f = w.skipPatch(f, by)
		}
		documents, w.Warnings = append(documents, f.documents...), append(w.Warnings, f.warnings...)
		w.fail(f.err)
	}
	return documents
}

func readFile(name string, text []byte) file {
	f := file{name: name}
	isTemplate := bytes.Contains(text, []byte("{{")) && inChartTemplates(name)
	if !isTemplate {
		f.documents, f.warnings, f.err = manifest.Split(name, text)
	}
	f.hasPolicy = (isTemplate || f.err != nil) && manifest.NamesPolicy(text) ||
		slices.ContainsFunc(f.documents, func(d manifest.Document) bool {
			kind := kinds.Lookup(d.GroupVersionKind().GroupKind())
			return kind != nil && kind.Policy
		})
	if !isTemplate && (f.err == nil || !manifest.UsesHelm(text)) {
		return f
	}
	if f.hasPolicy {
		return file{name: name, err: fmt.Errorf("%s: this Helm template holds a security policy, which cannot be read "+
			"until it is rendered: give the output of helm template", name)}
	}
	return file{name: name, warnings: []string{
		name + ": skipped, since it is a Helm template: to include its objects, give the output of helm template",
	}}
}

// inChartTemplates reports whether a file is in or below the templates folder of a Helm chart.
func inChartTemplates(name string) bool {
	for dir := filepath.Dir(absolute(name)); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "templates" {
			if _, err := os.Stat(filepath.Join(filepath.Dir(dir), "Chart.yaml")); err == nil {
				return true
			}
		}
	}
	return false
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// patchesOf lists the files that a kustomization.yaml applies as patches. An inline patch names no file.
func patchesOf(name string, text []byte) (paths []string) {
	for d, err := range document.All(name, text) {
		var k struct {
			Patches, PatchesJSON6902 []struct{ Path string }
			PatchesStrategicMerge    []string
		}
		if err == nil {
			whole, _ := d.JSON()
			_ = json.Unmarshal(whole, &k) // A patch that is missed is read as an object, and fails as one.
		}
		for _, patch := range slices.Concat(k.Patches, k.PatchesJSON6902) {
			paths = append(paths, patch.Path)
		}
		paths = append(paths, k.PatchesStrategicMerge...)
	}
	return paths
}

// skipPatch leaves out a part of an object, which would be wrong to read as a whole one. An answer about a connection
// would be just as wrong without the patch to a policy.
func (w *World) skipPatch(f file, kustomization string) file {
	text := fmt.Sprintf("%s lists it as a patch, and patches are not applied: give the output of kubectl kustomize",
		kustomization)
	if f.hasPolicy && w.onBroken == nil {
		return file{err: fmt.Errorf("%s: changes a security policy. %s", f.name, text)}
	}
	return file{warnings: []string{f.name + ": skipped, since " + text}}
}

// fail records a file or an object that is left out because it is broken. It ignores nil.
func (w *World) fail(err error) {
	if err != nil && w.onBroken != nil {
		w.onBroken(err)
	} else if err != nil {
		w.broken = append(w.broken, err)
	}
}

// failure is nil unless something is broken, and the caller has not asked to go on without it.
func (w *World) failure() error { return errors.Join(w.broken...) }
