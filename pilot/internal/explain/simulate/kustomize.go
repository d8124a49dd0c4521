package simulate

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
)

// This file finds what Kustomize would patch. Patches are not applied, so a patch to a security policy rules out an
// answer. They are in a kustomization.yaml, in a builtin plugin's settings, or in an object of Flux or Argo CD.

// patches is what one file says about patches and replacements.
type patches struct {
	// paths are the files that hold them, relative to this file.
	paths   []string
	targets []patchTarget
	// namePolicy says that an inline patch has the kind of a security policy.
	namePolicy bool
}

// patchTarget selects objects. All but labelSelector are regular expressions, and an empty field matches anything.
type patchTarget struct{ group, kind, name, labelSelector string }

// readKustomize gathers a file's patches, and leaves out its builtin plugins.
func (f *file) readKustomize() {
	if base := filepath.Base(f.name); base == "kustomization.yaml" || base == "kustomization.yml" {
		for d, err := range document.All(f.name, f.text) {
			if err == nil {
				whole, _ := d.JSON() // Split has reported any error.
				manifest.EachMap(whole, f.patches.add)
			}
		}
		if len(f.documents) == 0 {
			f.warnings = []string{f.name + ": " + notRendered}
		}
		return
	}
	f.documents = slices.DeleteFunc(f.documents, func(d manifest.Document) bool {
		isPlugin := manifest.IsKustomizePlugin(d.GroupVersionKind())
		if isPlugin || d.IsCustom() && bytes.Contains(d.JSON, []byte(`"patches`)) {
			manifest.EachMap(d.JSON, f.patches.add)
		}
		if isPlugin {
			f.warnings = append(f.warnings, d.Place+": skipped, since Kustomize's plugins are not run: "+
				"give the output of kubectl kustomize")
		}
		return isPlugin
	})
}

// add takes what one map says about patches.
func (p *patches) add(m map[string]any) {
	for _, key := range []string{"patch", "patches", "patchesStrategicMerge", "paths", "transformers"} {
		for _, text := range manifest.Texts(m[key]) {
			p.namePolicy = p.namePolicy || manifest.NamesPolicy([]byte(text))
		}
	}
	p.paths = append(p.paths, manifest.Texts(m["patchesStrategicMerge"])...)
	if strings.HasPrefix(textAt(m, "kind"), "Patch") {
		p.paths = slices.Concat(p.paths, manifest.Texts(m["path"]), manifest.Texts(m["paths"]))
	}
	for _, key := range []string{"patches", "patchesJson6902", "replacements"} {
		items, _ := m[key].([]any)
		for _, item := range items {
			entry, _ := item.(map[string]any)
			p.paths = append(p.paths, manifest.Texts(entry["path"])...)
		}
	}
	for _, key := range []string{"target", "select"} {
		t, isMap := m[key].(map[string]any)
		if isMap && (m["patch"] != nil || m["path"] != nil || m["jsonOp"] != nil || m["fieldPaths"] != nil) {
			p.targets = append(p.targets,
				patchTarget{textAt(t, "group"), textAt(t, "kind"), textAt(t, "name"), textAt(t, "labelSelector")})
		}
	}
}

// textAt is empty unless the value is a string.
func textAt(m map[string]any, key string) string {
	text, _ := m[key].(string)
	return text
}

// changePolicy reports whether a patch names a security policy's kind or group, or may select one of some policies.
func (p patches) changePolicy(policies []manifest.Document) bool {
	return p.namePolicy || slices.ContainsFunc(p.targets, func(t patchTarget) bool {
		if t.group != "" || t.kind != "" {
			group, kind := matcher(t.group), matcher(t.kind)
			return kinds.Find(func(k *kinds.Kind) bool { return k.Policy && group(k.Group()) && kind(k.Name) }) != nil
		}
		name := matcher(t.name)
		selector, err := labels.Parse(t.labelSelector)
		return slices.ContainsFunc(policies, func(d manifest.Document) bool {
			return name(d.Meta.Name) && (err != nil || selector.Matches(labels.Set(d.Meta.Labels)))
		})
	})
}

// matcher matches whole texts. A pattern that is empty or invalid matches anything.
func matcher(pattern string) func(string) bool {
	expression, err := regexp.Compile("^(?:" + pattern + ")$")
	return func(text string) bool { return pattern == "" || err != nil || expression.MatchString(text) }
}
