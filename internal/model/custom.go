package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/golang/protobuf/jsonpb" //nolint:staticcheck // See decodeSpec.
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Custom is an Istio object whose spec is of type S.
type Custom[S proto.Message] struct {
	Meta
	Spec S
	// Unreadable says what in the spec this release does not understand, such as a field from a later one, or what
	// is past a limit. Spec then holds the rest, and its reader has to fail closed.
	Unreadable string
	Conditions []Condition
}

// Meta is the metadata of an object that users write for the mesh.
type Meta struct {
	UID        string
	Generation int64
	// Created is in Unix seconds. An object that has yet to be created is younger than any other.
	Created int64
	Labels  krt.Labels
	// Annotations holds only Istio's.
	Annotations krt.Labels
}

// Metadata returns m, for code that takes any model which embeds it.
func (m Meta) Metadata() Meta { return m }

// NewMeta makes the model of an object's metadata.
func NewMeta(object metav1.Object) Meta {
	return Meta{
		UID: string(object.GetUID()), Generation: object.GetGeneration(), Created: createdAt(object),
		Labels: krt.NewLabels(object.GetLabels()), Annotations: istioKeys(object.GetAnnotations()),
	}
}

func createdAt(object metav1.Object) int64 {
	if created := object.GetCreationTimestamp(); !created.IsZero() {
		return created.Unix()
	}
	return math.MaxInt64
}

func istioKeys(pairs map[string]string) krt.Labels {
	pairs = maps.Clone(pairs)
	maps.DeleteFunc(pairs, func(key, _ string) bool { return !strings.Contains(key, "istio.io/") })
	return krt.NewLabels(pairs)
}

// Age orders objects from oldest to youngest, and by key where the API server's clock cannot tell them apart.
type Age struct {
	Created int64
	Key     Key
}

// Compare is negative if a is the older.
func (a Age) Compare(b Age) int {
	return cmp.Or(cmp.Compare(a.Created, b.Created), a.Key.Compare(b.Key))
}

// NewCustom makes the model of an Istio object from its JSON. It fails only if the metadata cannot be read.
func NewCustom[T any, S interface {
	*T
	proto.Message
}](object []byte) (*Custom[S], error) {
	var parts struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage   `json:"spec"`
		Status   json.RawMessage   `json:"status"`
	}
	if err := json.Unmarshal(object, &parts); err != nil {
		return nil, fmt.Errorf("metadata: %w", err)
	}
	c := &Custom[S]{Meta: NewMeta(&parts.Metadata), Spec: new(T)}
	if len(parts.Spec) > 0 && string(parts.Spec) != "null" {
		if err := decodeSpec(parts.Spec, c.Spec); err != nil {
			c.Unreadable = withoutPosition(err)
			lenient := protojson.UnmarshalOptions{DiscardUnknown: true}
			if err := lenient.Unmarshal(parts.Spec, c.Spec); err != nil {
				c.Spec = new(T)
			}
		}
	}
	if err := limit.Spec(c.Spec); err != nil && c.Unreadable == "" {
		c.Unreadable = err.Error()
	}
	var status struct {
		Conditions []Condition `json:"conditions"`
	}
	_ = json.Unmarshal(parts.Status, &status) // A status that is absent or unreadable is written afresh.
	c.Conditions = status.Conditions
	return c, nil
}

// decodeSpec accepts durations such as 100ms and 1h, which Istio's API allows and protojson does not. The older jsonpb
// does, but is only a fallback because it is too lax: it reads a null among rules as a rule that matches everything.
func decodeSpec(text []byte, spec proto.Message) error {
	err := protojson.Unmarshal(text, spec)
	if err == nil || !strings.Contains(err.Error(), "google.protobuf.Duration") {
		return err
	}
	proto.Reset(spec)
	return jsonpb.Unmarshal(bytes.NewReader(text), protoadapt.MessageV1Of(spec))
}

// withoutPosition drops the position from protojson's error, which refers to text that the user never saw.
func withoutPosition(err error) string {
	if _, cause, found := strings.Cut(err.Error(), "): "); found {
		return cause
	}
	return err.Error()
}

// Equal reports whether the two are the same in every field.
func (c *Custom[S]) Equal(other *Custom[S]) bool {
	return c.Meta == other.Meta && c.Unreadable == other.Unreadable && slices.Equal(c.Conditions, other.Conditions) &&
		proto.Equal(c.Spec, other.Spec)
}
