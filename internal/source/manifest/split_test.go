package manifest

import (
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

func TestAFileWithNoObjectsOnlyGetsAWarning(t *testing.T) {
	for name, text := range map[string]string{
		"Chart.yaml":         "apiVersion: v2\nname: tools\nversion: 0.1.0\n",
		"old/Chart.yaml":     "apiVersion: v1\nname: tools\nversion: 0.1.0\n",
		"Chart.lock":         "dependencies: [{name: a}]\ndigest: sha256:0\n",
		"index.yaml":         "apiVersion: v1\nentries: {}\n",
		"patch.yaml":         "- {op: add, path: /spec/x, value: {apiVersion: v1, kind: Pod}}\n",
		"patch.json":         `[{"op": "remove", "path": "/spec"}]`,
		"values.yaml":        "kind: DaemonSet\nmetadata: {labels: {a: b}}\nitems: 3\n",
		"values-typed.yaml":  "kind: {a: b}\n",
		"kustomization.yaml": "kind: Kustomization\nresources: [a.yaml]\n",
		"names.yaml":         "- a\n- b\n---\n[]\n",
		"version.yaml":       "1.2.3\n",
		"datasources.yaml":   "apiVersion: 1\ndatasources: []\n",
		"drone.yml":          "kind: pipeline\nname: a\n---\nkind: secret\nname: b\n",
		"gitlab-ci.yml":      "a: {script: !reference [b, c]}\na: again\n",
		"playbook.yml":       "- hosts: all\n  vars: {a: {{ b }} }\n",
		"tsconfig.json":      "{\n  // comment\n}",
		"latin1.yaml":        "name: caf\xe9\n",
	} {
		documents, warnings, err := Split(name, []byte(text))
		if err != nil || documents != nil || len(warnings) != 1 ||
			!strings.Contains(warnings[0], "no Kubernetes objects") {
			t.Errorf("%s: got %v, %q, %v", name, documents, warnings, err)
		}
	}
}

func TestABrokenObjectIsNeverTakenForAnotherProgramsFile(t *testing.T) {
	const version, kind = "apiVersion: security.istio.io/v1\n", "kind: AuthorizationPolicy\n"
	const rest = "metadata: {name: a}\nspec: {}\n"
	for _, text := range []string{
		version + rest, kind + rest, rest, version, kind, "apiVersion: security.istio.io/v1\nki",
		version + kind + "metadata: {name: [\n", version + kind + rest + rest,
		strings.ReplaceAll(version+kind, ": ", ":"), version + kind + "# caf\xe9\n" + rest,
		strings.Join(strings.Split(version+kind+rest, ""), "\x00"),
		"[" + policy("AuthorizationPolicy", "spec: {}") + "]", "items: [" + policy("AuthorizationPolicy", "spec: {}") +
			"]",
		"apiVersion: apps/v1\nkind: Deployment\n\tspec: {}\n", node + "---\napiVer",
	} {
		if _, warnings, err := Split("f.yaml", []byte(text)); err == nil {
			t.Errorf("%q gets only the warnings %q", text, warnings)
		}
	}
}

func TestSplitGoesOnAfterABrokenDocument(t *testing.T) {
	text := node + "---\nkind: Pod\nmetadata: a: b\n---\n" + pod + pod + "--- # next\n" +
		"{apiVersion: v1, kind: List, items: [7, " + podJSON + "]}\n"
	documents, _, err := Split("f.yaml", []byte(text))
	if len(documents) != 2 || documents[1].Place != "f.yaml: document 4: item 2" || err == nil {
		t.Fatalf("got %v, %v", documents, err)
	}
	for _, want := range []string{"document 2: yaml: line 6:", "document 3: line 13:", "document 4: item 1: expected"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("want %q in %v", want, err)
		}
	}
}

func TestDocumentsThatAreReadApartShareTheLimitOnAliases(t *testing.T) {
	wide := "---\nkind: A\napiVersion: a.example/v1\na: &a " + strings.Repeat("x", 1000) + "\nb: [" +
		strings.Repeat("*a, ", 500) + "]\n"
	documents, _, err := Split("f.yaml", []byte("a: b: c\n"+strings.Repeat(wide, 10)))
	if len(documents) > 3 || err == nil || !strings.Contains(err.Error(), "excessive aliasing") {
		t.Errorf("got %d documents and %v", len(documents), err)
	}
}

func TestOnlyHelmsVersionsMakeAChart(t *testing.T) {
	for _, fields := range []string{
		"apiVersion: security.istio.io/v1, spec: {}", "apiVersion: security.istio.io/v1", "apiVersion: v1, spec: {}",
	} {
		text := []byte("{name: x, version: v1, " + fields + "}")
		_, _, splitErr := Split("f.yaml", text)
		if _, err := Parse("f.yaml", text, model.DefaultInstall()); err == nil || splitErr == nil {
			t.Errorf("%s: Parse gives %v, and Split gives %v", text, err, splitErr)
		}
	}
}

func TestANestedPolicyIsAnErrorAndAReferenceIsNot(t *testing.T) {
	const head = "apiVersion: security.istio.io/v1, kind: AuthorizationPolicy"
	const nested = "{" + head + ", metadata: {name: a}, spec: {}}"
	custom := func(fields string) string { return "{apiVersion: a.example/v1, kind: Thing, " + fields + "}" }
	for text, want := range map[string]bool{
		"extraObjects: [" + nested + "]":                                       true,
		"extraObjects: ['" + nested + "']":                                     true,
		"{kind: DaemonSet, extra: {a: " + nested + "}}":                        true,
		"- {hosts: all, definition: " + nested + "}":                           true,
		node + "---\nextraObjects: [" + nested + "]":                           true,
		custom("objects: [" + nested + "]"):                                    true,
		custom("spec: {generate: {" + head + ", data: {spec: {}}}}"):           true,
		"{apiVersion: v1, kind: List, items: [" + custom("a: "+nested) + "]}":  true,
		custom("spec: {targetRefs: [{" + head + ", name: a}]}"):                false,
		custom("metadata: {ownerReferences: [{" + head + ", name: a}]}"):       false,
		custom("metadata: {annotations: {last-applied: '" + nested + "'}}"):    false,
		custom("spec: {group: security.istio.io, kind: AuthorizationPolicy}"):  false,
		custom("rules: [{apiGroups: [security.istio.io], resources: ['*']}]"):  false,
		"{apiVersion: v1, kind: ConfigMap, data: {example: '" + nested + "'}}": false,
	} {
		_, _, err := Split("f.yaml", []byte(text))
		if (err != nil) != want || want && !strings.Contains(err.Error(), "a security policy is nested") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAKustomizePluginIsSkipped(t *testing.T) {
	file, err := Parse("f.yaml", []byte("{apiVersion: builtin, kind: LabelTransformer}"), model.DefaultInstall())
	if err != nil || len(file.Warnings) != 1 || !strings.Contains(file.Warnings[0], "Kustomize plugin") {
		t.Errorf("got %v, %v", file, err)
	}
}
