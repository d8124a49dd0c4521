package kinds

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// spec is a pointer to T, the protobuf message of an Istio kind's spec.
type spec[T any] interface {
	*T
	proto.Message
}

// istioModel is a [model.Custom], or a model that embeds one.
type istioModel[V any] interface {
	Equal(V) bool
	Metadata() model.Meta
}

// istio is the codec of an Istio kind. It leaves out the objects of other revisions.
func istio[V istioModel[V]](parse func(Document) (V, error), fromJSON func([]byte) (V, error)) codec[V] {
	return codec[V]{
		parse: parse,
		convert: func(object metav1.Object, install model.Install) (v V, keep bool, err error) {
			if !install.Reads(object) {
				return v, false, nil
			}
			text, err := object.(*unstructured.Unstructured).MarshalJSON()
			if err == nil {
				v, err = fromJSON(text)
			}
			return v, err == nil, err
		},
		equal:    V.Equal,
		metadata: V.Metadata,
		created:  func(v V) int64 { return v.Metadata().Created },
	}
}

// istioSpec is the codec of an Istio kind whose model is a [model.Custom].
func istioSpec[T any, S spec[T]](validate func(S) error) codec[*model.Custom[S]] {
	parse := func(d Document) (*model.Custom[S], error) { return parseSpec(d, validate) }
	return istio(parse, model.NewCustom[T, S])
}

// istioObject is [istioSpec] for a kind whose validation also needs the object's key and metadata.
func istioObject[T any, S spec[T]](validate func(model.Key, *model.Custom[S]) error) codec[*model.Custom[S]] {
	parse := func(d Document) (*model.Custom[S], error) {
		object, err := parseSpec(d, func(S) error { return nil })
		if err != nil {
			return nil, err
		}
		return object, validate(model.KeyOf(d.Meta), object)
	}
	return istio(parse, model.NewCustom[T, S])
}

// destinationRules only warns of what Istio's webhook refuses, if a rule comes from a file. Earlier releases took such
// rules, and to refuse one would break its whole file.
func destinationRules() codec[*model.DestinationRule] {
	c := istioSpec(config.ValidateDestinationRule)
	parse := c.parse
	c.parse = func(d Document) (*model.DestinationRule, error) {
		rule, err := parse(d)
		if err != nil {
			return nil, err
		}
		if err := config.AdmitDestinationRule(d.Meta.Namespace, rule.Spec); err != nil && d.Admission {
			return nil, err
		} else if err != nil {
			d.Warn("a cluster's webhook would refuse it: " + err.Error())
		}
		return rule, nil
	}
	return c
}

// istioPolicy is [istioSpec] for a security policy, in which an empty field is dangerous.
func istioPolicy[T any, S spec[T]](validate func(S) error) codec[*model.Custom[S]] {
	parse := func(d Document) (*model.Custom[S], error) {
		policy, err := parseSpec(d, validate)
		if err != nil {
			return nil, err
		}
		return policy, checkEmptyFields(d)
	}
	return istio(parse, model.NewCustom[T, S])
}

func parseSpec[T any, S spec[T]](d Document, validate func(S) error) (*model.Custom[S], error) {
	if !d.Install.Reads(d.Meta) {
		d.Warn("skipped, since its " + config.LabelRevision + " label names another revision")
		return nil, errSkip
	}
	// A misplaced or misspelt field would otherwise silently change what a policy means.
	if err := decode.RefuseUnknown[decode.Envelope](d.JSON); err != nil {
		return nil, err
	}
	object, err := model.NewCustom[T, S](d.JSON)
	if err != nil {
		return nil, err
	}
	if object.Unreadable != "" {
		return nil, decode.SpecError(d.JSON, S(new(T)), object.Unreadable)
	}
	return object, validate(object.Spec)
}

func parseServiceEntry(d Document) (*model.ServiceEntry, error) {
	if _, err := parseSpec(d, config.ValidateServiceEntry); err != nil {
		return nil, err
	}
	entry, err := model.NewServiceEntry(d.JSON)
	if err != nil {
		return nil, err
	}
	for i, stored := range entry.VIPs {
		if _, err := netip.ParseAddr(stored.Value); err != nil || stored.Host == "" {
			d.Warn(fmt.Sprintf("status.addresses[%d] is ignored, since it is not a host and an IP address", i))
		}
	}
	return entry, nil
}

// checkEmptyFields looks for fields of a policy that a template or a commented-out line has left empty. Such a field
// counts as absent, and so restricts nothing. Only the JSON shows it: once decoded, empty and absent look the same.
func checkEmptyFields(d Document) error {
	const advice = "if that is meant, leave it out"
	for v := range document.Values(d.JSON) {
		emptyList := v.Empty && v.Token == json.Delim('[')
		switch {
		case !strings.HasPrefix(v.Path, "spec.") || v.Token != nil && !emptyList:
		case v.Key == "rules" || v.Key == "jwtRules" || v.Key == "when" || strings.HasPrefix(v.Key, "not"):
			// An empty one of these means what it says.
		case v.Key == "from" || v.Key == "to":
			return fmt.Errorf("%s: is empty, which would match everything; %s", v.Path, advice)
		case emptyList: // Only a warning, since a cluster stores an empty list, whereas it drops a null.
			d.Warn(v.Path + ": is empty, which is the same as leaving it out")
		default:
			return fmt.Errorf("%s: has no value, which would be the same as leaving it out; %s", v.Path, advice)
		}
	}
	return nil
}
