package manifest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// This file catches the slips that leave a file valid and make it mean something else: an object that would be
// skipped as unrelated, or a rule that would match everything.

var (
	kindPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	// unreadIstioKinds are the rest of Istio's. Any other name in its groups is a mistake.
	unreadIstioKinds = []string{
		"EnvoyFilter", "Gateway", "ProxyConfig", "Sidecar", "Telemetry", "TrafficExtension",
		"VirtualService", "WasmPlugin", "WorkloadGroup",
	}
)

// checkUnread says why a kind that the mesh does not read is more likely a slip than another program's.
func checkUnread(gvk schema.GroupVersionKind) error {
	if !kindPattern.MatchString(gvk.Kind) {
		return fmt.Errorf("kind: %q is not the name of a kind", gvk.Kind)
	}
	if IsIstio(gvk.Group) && slices.Contains(unreadIstioKinds, gvk.Kind) {
		return nil
	}
	label := func(group string) string { return strings.Split(group, ".")[0] }
	for _, k := range kinds {
		nearMiss := gvk.Group == "" || IsIstio(gvk.Group) || IsIstio(k.group) && label(gvk.Group) == label(k.group)
		if nearMiss && strings.EqualFold(k.name, gvk.Kind) {
			return fmt.Errorf("apiVersion: %s has %s", k.name, schema.GroupVersion{Group: k.group, Version: k.versions[0]})
		}
	}
	if IsIstio(gvk.Group) {
		return fmt.Errorf("kind: Istio has no %s", gvk.Kind)
	}
	return nil
}

// checkEmptiedLists looks at the JSON, since a decoded list that is empty cannot be told from one that is absent.
func checkEmptiedLists(policy []byte) error {
	var written struct {
		Spec struct {
			Rules []map[string][]json.RawMessage `json:"rules"`
		} `json:"spec"`
	}
	err := json.Unmarshal(policy, &written)
	for i, rule := range written.Spec.Rules {
		for _, name := range []string{"from", "to"} {
			if list, present := rule[name]; present && len(list) == 0 {
				return fmt.Errorf("spec.rules[%d].%s: is empty, which would match everything; if that is meant, leave it out", i, name)
			}
		}
	}
	return err
}
