// Command gen writes the parts of the charts that come from elsewhere: the CRDs from their Go modules, and for each
// chart the shared templates and the list of its settings. It runs in the manifests folder.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
)

func main() {
	if err := write(); err != nil {
		log.Fatal(err)
	}
}

func write() error {
	files, err := generate(".")
	if err != nil {
		return err
	}
	if err := addCRDs(files, gitOpsCRDs); err != nil {
		return err
	}
	for _, source := range slices.Concat(chartCRDs, gitOpsCRDs) {
		if err := os.RemoveAll(source.folder); err != nil {
			return err
		}
	}
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// releaseFacts gives the templates what package istiorelease knows.
const releaseFacts = `
{{- define "mizzen.istioRegistries" }}%s{{ end -}}
{{- define "mizzen.istioTags" }}%s{{ end -}}
{{- define "mizzen.retiredRegistries" }}%s{{ end -}}
{{- define "mizzen.oldestMinor" }}%d{{ end -}}
`

// generate returns each generated file of the charts by its path under root.
func generate(root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	if err := addCRDs(files, chartCRDs); err != nil {
		return nil, err
	}
	common, err := os.ReadFile(filepath.Join(root, "common.tpl"))
	if err != nil {
		return nil, err
	}
	common = fmt.Appendf(common, releaseFacts, istiorelease.Published, istiorelease.Tagged, istiorelease.Retired,
		istiorelease.Oldest)
	for _, chart := range []string{"charts/base", "charts/istiod", "charts/cni", "charts/ztunnel", "charts/gateway"} {
		files[chart+"/templates/_common.tpl"] = append(
			[]byte("{{/* Code generated from manifests/common.tpl. DO NOT EDIT. */}}\n\n"), common...)
		text, err := os.ReadFile(filepath.Join(root, chart, "values.yaml"))
		if err != nil {
			return nil, err
		}
		var values map[string]any
		if err := yaml.Unmarshal(text, &values); err != nil {
			return nil, fmt.Errorf("%s: %w", chart, err)
		}
		files[chart+"/files/settings.txt"] = []byte(strings.Join(settings("", values), "\n") + "\n")
	}
	return files, nil
}

// kubernetesValued are the settings whose defaults show only some of the fields that they take.
var kubernetesValued = []string{"labels", "podAnnotations", "resources", "seccompProfile", "updateStrategy"}

// settings lists the paths of a chart's values. A group of settings ends in a dot.
func settings(prefix string, values map[string]any) []string {
	var paths []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if group, _ := values[key].(map[string]any); len(group) > 0 && !slices.Contains(kubernetesValued, key) {
			paths = append(append(paths, prefix+key+"."), settings(prefix+key+".", group)...)
		} else {
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
