package simulate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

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
	text      []byte
	patches   patches
}

// split returns the objects of the files, and tells [World.fail] of those that cannot be read.
func (w *World) split(files Files) (documents []manifest.Document) {
	var all []file
	take := func(name string, text []byte) error {
		all = append(all, readFile(name, text))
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

	listedBy := map[string]string{} // The file that lists each patch, by the patch's absolute path.
	var policies []manifest.Document
	for _, f := range all {
		for _, path := range f.patches.paths {
			listedBy[absolute(filepath.Join(filepath.Dir(f.name), path))] = f.name
		}
		policies = append(policies, f.policies()...)
	}
	for _, f := range all {
		if w.onBroken == nil && f.patches.changePolicy(policies) {
			w.fail(fmt.Errorf("%s: changes a security policy, and patches are not applied: "+
				"give the output of kubectl kustomize", f.name))
		}
		if by := listedBy[absolute(f.name)]; by != "" {
			f = w.skipPatch(f, by)
		}
		documents, w.Warnings = append(documents, f.documents...), append(w.Warnings, f.warnings...)
		w.fail(f.err)
	}
	return documents
}

func readFile(name string, text []byte) file {
	f := file{name: name, text: text}
	isTemplate := bytes.Contains(text, []byte("{{")) && inChartTemplates(name)
	if !isTemplate {
		f.documents, f.warnings, f.err = manifest.Split(name, text)
	}
	if !isTemplate && (f.err == nil || !manifest.UsesHelm(text)) {
		f.readKustomize()
		return f
	}
	if manifest.NamesPolicy(text) {
		return file{name: name, err: fmt.Errorf("%s: this Helm template holds a security policy, which cannot be read "+
			"until it is rendered: give the output of helm template", name)}
	}
	return file{name: name, warnings: []string{
		name + ": skipped, since it is a Helm template: to include its objects, give the output of helm template",
	}}
}

// policies returns the file's security policies.
func (f file) policies() (policies []manifest.Document) {
	for _, d := range f.documents {
		if kind := kinds.Lookup(d.GroupVersionKind().GroupKind()); kind != nil && kind.Policy {
			policies = append(policies, d)
		}
	}
	return policies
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

// skipPatch leaves out a part of an object, which would be wrong to read as a whole one. An answer about a connection
// would be just as wrong without the patch to a policy.
func (w *World) skipPatch(f file, kustomization string) file {
	text := fmt.Sprintf("%s lists it as a patch, and patches are not applied: give the output of kubectl kustomize",
		kustomization)
	if w.onBroken == nil && manifest.NamesPolicy(f.text) {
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
