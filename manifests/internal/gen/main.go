// Command gen writes the parts of the charts that come from elsewhere: the CRDs from their Go modules, and for each
// chart the shared templates and the list of its settings. It runs in the manifests folder.
package main

import (
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	_ "sigs.k8s.io/gateway-api/pkg/consts" // Keeps the module, whose files are read below, in go.mod.
	"sigs.k8s.io/yaml"
)

// crdSources says where each folder of the base chart's files comes from.
var crdSources = []struct{ folder, module, pattern string }{
	{"istio", "istio.io/api", "kubernetes/customresourcedefinitions.gen.yaml"},
	{"gateway-api", "sigs.k8s.io/gateway-api", "config/crd/standard/*.yaml"},
}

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
	for _, source := range crdSources {
		if err := os.RemoveAll(filepath.Join("charts/base/files", source.folder)); err != nil {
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

// generate returns each generated file by its path under root.
func generate(root string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, source := range crdSources {
		if err := addCRDs(files, filepath.Join("charts/base/files", source.folder), source.module, source.pattern); err != nil {
			return nil, fmt.Errorf("CRDs of %s: %w", source.module, err)
		}
	}
	common, err := os.ReadFile(filepath.Join(root, "common.tpl"))
	if err != nil {
		return nil, err
	}
	for _, chart := range []string{"charts/base", "charts/istiod", "charts/cni", "charts/ztunnel"} {
		files[chart+"/templates/_common.tpl"] = append([]byte("{{/* Code generated from manifests/common.tpl. DO NOT EDIT. */}}\n\n"), common...)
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

// addCRDs copies each CRD into a file named after it, with the module's licence beside them.
func addCRDs(files map[string][]byte, folder, module, pattern string) error {
	if out, err := exec.Command("go", "mod", "download", module).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return err
	}
	dir := strings.TrimSpace(string(out))
	if files[filepath.Join(folder, "LICENSE")], err = os.ReadFile(filepath.Join(dir, "LICENSE")); err != nil {
		return err
	}
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil {
		return err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
			var object metav1.PartialObjectMetadata
			if err := yaml.Unmarshal(document, &object); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			if object.Kind == "CustomResourceDefinition" {
				files[filepath.Join(folder, object.Name+".yaml")] = slices.Concat(bytes.TrimSpace(document), []byte("\n"))
			}
		}
	}
	return nil
}

// kubernetesValued are the settings whose defaults show only some of the fields that they take.
var kubernetesValued = []string{"resources", "seccompProfile", "updateStrategy"}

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
