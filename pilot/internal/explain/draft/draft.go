// Package draft writes the AuthorizationPolicies that commands suggest.
package draft

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3" //nolint:depguard // It only writes, with the fields in their order.

	"github.com/mizzen-mesh/mizzen/internal/printable"
)

// Policy is an ALLOW policy.
type Policy struct {
	Metadata struct {
		Name      string `yaml:"name"`
		Namespace string `yaml:"namespace"`
	} `yaml:"metadata"`
	Spec struct {
		Selector   *Selector `yaml:"selector,omitempty"`
		TargetRefs []Target  `yaml:"targetRefs,omitempty"`
		Rules      []Rule    `yaml:"rules,omitempty"`
	} `yaml:"spec"`
}

// Selector picks pods by their labels.
type Selector struct {
	MatchLabels map[string]string `yaml:"matchLabels,flow"`
}

// Target is an item of targetRefs.
type Target struct {
	Group string `yaml:"group"`
	Kind  string `yaml:"kind"`
	Name  string `yaml:"name"`
}

// Rule admits the calls that match all of its lists.
type Rule struct {
	// Comments go above the rule, a line each.
	Comments []string    `yaml:"-"`
	From     []From      `yaml:"from,omitempty"`
	To       []To        `yaml:"to"`
	When     []Condition `yaml:"when,omitempty"`
}

// From holds one source of a rule.
type From struct {
	Source Source `yaml:"source"`
}

// Source says who calls.
type Source struct {
	Principals     []string `yaml:"principals,omitempty,flow"`
	IPBlocks       []string `yaml:"ipBlocks,omitempty,flow"`
	RemoteIPBlocks []string `yaml:"remoteIpBlocks,omitempty,flow"`
}

// To holds one operation of a rule.
type To struct {
	Operation Operation `yaml:"operation"`
}

// Operation says what is called.
type Operation struct {
	Hosts   []string `yaml:"hosts,omitempty,flow"`
	Ports   []string `yaml:"ports,flow"`
	Methods []string `yaml:"methods,omitempty,flow"`
	Paths   []string `yaml:"paths,omitempty,flow"`
}

// Condition is an item of when.
type Condition struct {
	Key    string   `yaml:"key"`
	Values []string `yaml:"values,flow"`
}

// Gateway is the target for a waypoint or an ingress gateway.
func Gateway(name string) Target { return Target{"gateway.networking.k8s.io", "Gateway", name} }

// Service is the target for a Service or a ServiceEntry.
func Service(name string, entry bool) Target {
	if entry {
		return Target{"networking.istio.io", "ServiceEntry", name}
	}
	return Target{"", "Service", name}
}

// Comment makes a line of YAML of each text, whatever is in it.
func Comment(lines ...string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(strings.TrimSpace("# "+printable.Line(line)) + "\n")
	}
	return text.String()
}

// maxInline is the longest list, in bytes, that is written on one line.
const maxInline = 90

// MarshalYAML adds the comments, and gives each item of a long list its own line.
func (r Rule) MarshalYAML() (any, error) {
	type plain Rule
	var node yaml.Node
	err := node.Encode(plain(r))
	node.HeadComment = strings.TrimSuffix(Comment(r.Comments...), "\n")
	unfold(&node)
	return &node, err
}

func unfold(node *yaml.Node) {
	length := 0
	for _, item := range node.Content {
		length += len(item.Value) + len(", ")
		unfold(item)
	}
	if node.Kind == yaml.SequenceNode && length > maxInline {
		node.Style = 0
	}
}

// YAML returns the manifest.
func (p *Policy) YAML() string {
	var text strings.Builder
	text.WriteString("apiVersion: security.istio.io/v1\nkind: AuthorizationPolicy\n")
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	_ = encoder.Encode(p) // It holds only text.
	return text.String()
}

// ShortName makes TYPE/NAME.NAMESPACE, or an address, fit for an object's name.
func ShortName(ref string) string {
	if _, name, typed := strings.Cut(ref, "/"); typed && strings.Contains(name, ".") {
		ref = name[:strings.LastIndex(name, ".")]
	}
	ref = strings.Join(strings.FieldsFunc(ref, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
	return cmp.Or(strings.TrimSuffix(ref[:min(len(ref), 100)], "-"), "any")
}
