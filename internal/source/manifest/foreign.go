package manifest

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
)

// This file tells other programs' files from broken Kubernetes objects. Skipping a broken policy would be worse than
// refusing a harmless file, so whatever resembles an object counts as one.

// fields are the top-level fields of a document. They are nil if it is not a map.
type fields map[string]json.RawMessage

func fieldsOf(document json.RawMessage) (f fields) {
	_ = json.Unmarshal(document, &f)
	return f
}

// itemsOf is nil if a document is not a list.
func itemsOf(document json.RawMessage) (items []json.RawMessage) {
	_ = json.Unmarshal(document, &items)
	return items
}

// text is empty unless the field is a string.
func (f fields) text(name string) (text string) {
	_ = json.Unmarshal(f[name], &text)
	return text
}

// isToolFile recognizes a Helm Chart.yaml, a kustomization.yaml with no apiVersion, and a JSON patch. None of them can
// be what is left of a damaged object.
func isToolFile(document json.RawMessage) bool {
	if items := itemsOf(document); len(items) > 0 {
		return !slices.ContainsFunc(items, func(item json.RawMessage) bool {
			f := fieldsOf(item)
			return f.text("op") == "" || f["path"] == nil
		})
	}
	f := fieldsOf(document)
	isChart := f["kind"] == nil && f["metadata"] == nil && f["spec"] == nil && f["name"] != nil &&
		f["version"] != nil && (f["apiVersion"] == nil || f.text("apiVersion") == "v1" || f.text("apiVersion") == "v2")
	return isChart || f["apiVersion"] == nil && f.text("kind") == "Kustomization"
}

// IsKustomizePlugin recognizes the settings of one of Kustomize's builtin plugins, such as a LabelTransformer.
func IsKustomizePlugin(gvk schema.GroupVersionKind) bool {
	return gvk.GroupVersion().String() == "builtin" &&
		(strings.HasSuffix(gvk.Kind, "Transformer") || strings.HasSuffix(gvk.Kind, "Generator"))
}

// resemblesObject also holds for an object without its apiVersion or kind, and for a list that has one.
func resemblesObject(document json.RawMessage) bool {
	f := fieldsOf(document)
	if f == nil {
		return slices.ContainsFunc(itemsOf(document), resemblesObject)
	}
	version, kind := f.text("apiVersion"), f.text("kind")
	signs := 0
	for _, has := range [...]bool{version != "", kind != "", f["spec"] != nil, fieldsOf(f["metadata"])["name"] != nil} {
		if has {
			signs++
		}
	}
	return signs > 1 || strings.Contains(version, ".istio.io/") || NamesPolicy([]byte("kind: "+kind)) ||
		slices.ContainsFunc(itemsOf(f["items"]), resemblesObject)
}

var (
	versionField = regexp.MustCompile(`\bapiVersion["']?\s*:`)
	kindField    = regexp.MustCompile(`\bkind["']?\s*:\s*["']?(\w*)`)
	helmAction   = regexp.MustCompile(`\{\{[^}]*(\.(Values|Release|Chart|Capabilities)\b|\binclude\s)`)
)

// mayHoldObject judges a text that does not parse.
func mayHoldObject(text []byte) bool {
	text = bytes.ReplaceAll(text, []byte{0}, nil) // UTF-16 then reads as ASCII.
	return versionField.Match(text) && kindField.Match(text) || NamesPolicy(text) ||
		bytes.Contains(text, []byte("security.istio.io/"))
}

// NamesPolicy reports whether a text, which need not parse, has the kind of a security policy.
func NamesPolicy(text []byte) bool {
	return slices.ContainsFunc(kindField.FindAllSubmatch(text, -1), func(match [][]byte) bool {
		isNamed := func(k *kinds.Kind) bool { return k.Policy && strings.EqualFold(k.Name, string(match[1])) }
		return kinds.Find(isNamed) != nil
	})
}

// UsesHelm reports whether a text has a template action that only Helm would know.
func UsesHelm(text []byte) bool { return helmAction.Match(text) }
