package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
)

// This file looks inside other programs' documents, such as Helm values, for the objects that those programs create.

// EachMap visits every map in a JSON document, outer maps first. It leaves out each metadata and status, which only
// describe an object.
func EachMap(document []byte, visit func(map[string]any)) {
	var walk func(any)
	walk = func(value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(item)
			}
		case map[string]any:
			visit(value)
			for _, key := range slices.Sorted(maps.Keys(value)) {
				if key != "metadata" && key != "status" {
					walk(value[key])
				}
			}
		}
	}
	var root any
	_ = json.Unmarshal(document, &root) // A number that is out of range leaves the other values as they are.
	walk(root)
}

// Texts returns a value of [EachMap] if it is a string, or its strings if it is a list.
func Texts(value any) (texts []string) {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	for _, item := range items {
		if text, is := item.(string); is {
			texts = append(texts, text)
		}
	}
	return texts
}

// IsCustom reports whether the document is of another program's kind, and so neither Kubernetes' own nor Istio's.
func (d Document) IsCustom() bool {
	group := d.GroupVersionKind().Group
	return group == "kustomize.config.k8s.io" ||
		strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") && !kinds.IsIstio(group)
}

const securityGroup = "security.istio.io/"

var bodyField = regexp.MustCompile(`\b(metadata|spec)["']?\s*:`)

// refuseNestedPolicy fails if a document that is skipped holds a security policy, as a map or as text. A reference to
// a policy has no body, so it does not count. Nor does an inline patch, which is only a part of a policy.
func refuseNestedPolicy(place string, document []byte) error {
	if !bytes.Contains(document, []byte(strings.TrimSuffix(securityGroup, "/"))) {
		return nil
	}
	isPolicy := func(text string) bool {
		return strings.Contains(text, securityGroup) && NamesPolicy([]byte(text)) && bodyField.MatchString(text)
	}
	found := false
	EachMap(document, func(m map[string]any) {
		version, _ := m["apiVersion"].(string)
		kind, _ := m["kind"].(string)
		hasBody := m["metadata"] != nil || m["spec"] != nil || m["data"] != nil // Kyverno generates from data.
		found = found || hasBody && strings.HasPrefix(version, securityGroup) && NamesPolicy([]byte("kind: "+kind))
		for key, value := range m {
			found = found || !strings.HasPrefix(key, "patch") && slices.ContainsFunc(Texts(value), isPolicy)
		}
	})
	if !found {
		return nil
	}
	return fmt.Errorf("%s: a security policy is nested in this document, and cannot be read until it is rendered: "+
		"give the rendered objects instead, such as the output of helm template", place)
}
