package schema

import (
	"encoding/json"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// JSON is a JSON Schema of draft 7, which is what Helm checks values against.
type JSON struct {
	Dialect              string           `json:"$schema,omitempty"`
	Comment              string           `json:"$comment,omitempty"`
	Ref                  string           `json:"$ref,omitempty"`
	AllOf                []*JSON          `json:"allOf,omitempty"`
	AnyOf                []*JSON          `json:"anyOf,omitempty"`
	If                   *JSON            `json:"if,omitempty"`
	Else                 *JSON            `json:"else,omitempty"`
	Enum                 json.RawMessage  `json:"enum,omitempty"`
	Type                 []string         `json:"type,omitempty"`
	Pattern              string           `json:"pattern,omitempty"`
	Minimum              *int             `json:"minimum,omitempty"`
	Items                *JSON            `json:"items,omitempty"`
	Properties           map[string]*JSON `json:"properties,omitempty"`
	AdditionalProperties *JSON            `json:"additionalProperties,omitempty"`
	Definitions          map[string]*JSON `json:"definitions,omitempty"`
}

// Shared are the definitions that a schema's root must have.
func Shared() map[string]*JSON {
	// Helm's users take a default away with any of these, and templates cannot tell them apart.
	empty := &JSON{Enum: json.RawMessage(`[null, "", [], {}]`)}
	orText := func(pattern string) *JSON {
		return &JSON{AnyOf: []*JSON{empty, {Type: []string{"string"}, Pattern: "^(" + pattern + ")$"}}}
	}
	return map[string]*JSON{
		"empty": empty, "quotedBoolean": orText("[Tt]rue|[Ff]alse|TRUE|FALSE"), "quotedCount": orText("0|[1-9][0-9]*"),
	}
}

// of is a value of one of these types, or an empty one. It is written as a condition so that Helm's error names the
// types.
func of(types ...string) *JSON { return unless("empty", types...) }

func unless(definition string, types ...string) *JSON {
	return &JSON{If: &JSON{Ref: "#/definitions/" + definition}, Else: &JSON{Type: types}}
}

// matching adds a pattern, which JSON Schema applies to strings alone.
func (s *JSON) matching(pattern string) *JSON {
	s.Else.Pattern = "^(" + pattern + ")$"
	return s
}

// JSONOf describes a type as Helm's values spell it. A field's tag `enum:"a b"` lists its values, besides the empty
// one.
//
// A number or a boolean may be quoted, as tools that pass every value as text do. A field that the type lacks is
// allowed, and gets a warning in the chart's notes.
func JSONOf(t reflect.Type) *JSON {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch reflect.New(t).Interface().(type) {
	case *Text:
		return of("string", "number", "boolean", "object")
	case *resource.Quantity:
		return of("string", "number").
			matching(`[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?`)
	case *intstr.IntOrString:
		return of("string", "integer").matching(`[0-9]+%?`)
	case *metav1.Duration:
		return of("string", "integer").matching(`0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+`)
	case proto.Message, *corev1.Volume, *corev1.Affinity: // Too large to spell out, and checked by whoever reads them.
		return of("object")
	case json.Unmarshaler:
		return &JSON{}
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Interface:
		return &JSON{}
	case t.Kind() == reflect.Struct:
		s := of("object")
		s.Properties = map[string]*JSON{}
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				s.Properties[name] = JSONOf(field.Type)
				if values := field.Tag.Get("enum"); values != "" {
					s.Properties[name] = of("string").matching(strings.ReplaceAll(values, " ", "|"))
				}
			}
		}
		return s
	case t.Kind() == reflect.Map:
		s := of("object")
		s.AdditionalProperties = element(t.Elem())
		return s
	case t.Kind() == reflect.Slice:
		s := of("array")
		s.Items = element(t.Elem())
		return s
	case t.Kind() == reflect.Bool:
		return unless("quotedBoolean", "boolean")
	case zero.CanUint():
		s := unless("quotedCount", "integer")
		s.Minimum = new(0)
		return s
	case zero.CanInt():
		return of("integer")
	}
	// Not a fraction: Helm reads the tag 1.30 as 1.3.
	return of("string", "integer")
}

// element describes an entry of a map or a list, where the charts turn any scalar into text.
func element(t reflect.Type) *JSON {
	if t.Kind() == reflect.String {
		return of("string", "number", "boolean")
	}
	return JSONOf(t)
}
