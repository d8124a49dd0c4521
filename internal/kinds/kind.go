// Package kinds is the one table of the Kubernetes kinds that Mizzen knows. A row says where a kind is in the API, how
// far Mizzen supports it, and how its objects are validated and converted to their model.
//
// The sources, the webhook, the metrics and the simulation all loop over the table. It is complete once the package is
// initialized, and must not be changed after that. Nothing here uses a Kubernetes client.
package kinds

import (
	"iter"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Kind is one row of the table.
type Kind struct {
	// Name is the value of an object's kind field.
	Name string
	// Resource has the version in which the kind is read from a cluster.
	Resource schema.GroupVersionResource
	// Versions are those that a file may use, with the preferred one first.
	Versions      []string
	ClusterScoped bool
	// Optional marks a custom resource. A cluster without its CRD has no objects of the kind.
	Optional bool
	// Recent marks a kind that an older chart may give no permission for. Without the permission, the kind counts as
	// empty and the problem is reported. If it is a custom resource, a cluster may serve only an older one of Versions.
	Recent bool
	// Essential marks a Recent kind that never counts as empty for lack of permission, since traffic would be less
	// secure without its objects.
	Essential bool
	Support   Support

	// Input converts and validates the kind's objects, and holds their models. It is nil unless Support is [Read].
	Input Input
	// HoldsCertificates marks a kind whose objects fill [model.Inputs.Credentials]. Those in a cluster are watched by
	// name, and only while something refers to them.
	HoldsCertificates bool
	// LabelSelector and FieldSelector narrow the watch of a cluster.
	LabelSelector, FieldSelector string
	// MetadataOnly marks a kind whose model is made of the metadata alone, so that only metadata is watched.
	MetadataOnly bool
	// Policy marks a security policy, or a kind that can act as one. Its edits are debounced, so that related ones
	// reach proxies together, and its watch is checked for lag.
	Policy bool
	// OldestWins marks a kind whose conflicts are resolved by creation time.
	OldestWins bool
	// RegistryEvents or ConfigEvents is the kind's type label in pilot_k8s_reg_events or pilot_k8s_cfg_events. The
	// changes of a kind that has neither are not counted.
	RegistryEvents, ConfigEvents string

	// NeedsServiceParent marks an unimplemented kind that ingress controllers use too. An object of it concerns the
	// mesh only if a Service or a ServiceEntry is among its parentRefs.
	NeedsServiceParent bool
	// InIstio marks an unimplemented kind of the Gateway API that Istio applies to the mesh, as it does all its own
	// kinds. OnlyForWaypoints means that it does so only at waypoints and ingress gateways.
	InIstio, OnlyForWaypoints bool
	// Remedy says what to use in place of an unimplemented kind, if there is something.
	Remedy string
}

// Support is how far Mizzen supports a kind.
type Support int

const (
	// Read is for a kind that the mesh is derived from.
	Read Support = iota
	// ByName is for a kind that is read only for its certificates, and never listed whole.
	ByName
	// Unwatched is for a kind that is not implemented, and that the control plane does not watch.
	Unwatched
)

var table []*Kind

// add puts a row in the table.
func add(k Kind) *Kind {
	table = append(table, &k)
	return &k
}

// All returns every row.
func All() iter.Seq[*Kind] { return slices.Values(table) }

// Implemented returns the rows of the kinds that the mesh reads.
func Implemented() iter.Seq[*Kind] { return where((*Kind).Implemented) }

// Unimplemented returns the rows of the kinds that have no effect on the mesh.
func Unimplemented() iter.Seq[*Kind] { return where((*Kind).Unimplemented) }

func where(match func(*Kind) bool) iter.Seq[*Kind] {
	return func(yield func(*Kind) bool) {
		for _, k := range table {
			if match(k) && !yield(k) {
				return
			}
		}
	}
}

// Find returns the first row that matches, or nil.
func Find(match func(*Kind) bool) *Kind {
	if i := slices.IndexFunc(table, match); i >= 0 {
		return table[i]
	}
	return nil
}

// Lookup returns the row of a kind, or nil if the table has none.
func Lookup(kind schema.GroupKind) *Kind {
	return Find(func(k *Kind) bool { return k.GroupKind() == kind })
}

// OfID returns the row whose [Kind.ID] made id, or nil if there is none.
func OfID(id model.ID) *Kind {
	return Find(func(k *Kind) bool { return k.ID(id.Key) == id })
}

// Implemented reports whether the mesh reads all the kind's objects. It is false for a nil Kind, which [Lookup] may
// return.
func (k *Kind) Implemented() bool { return k != nil && k.Support == Read }

// Unimplemented reports whether the kind has no effect on the mesh.
func (k *Kind) Unimplemented() bool { return k.Support == Unwatched }

// Group returns the kind's API group.
func (k *Kind) Group() string { return k.Resource.Group }

// GroupKind returns the kind's API group and name.
func (k *Kind) GroupKind() schema.GroupKind { return schema.GroupKind{Group: k.Group(), Kind: k.Name} }

// ID names an object of the kind. If another group has a kind of the same name, Istio's is written with its group, as
// kubectl takes it: Gateway.networking.istio.io.
func (k *Kind) ID(key model.Key) model.ID {
	hasSameName := func(other *Kind) bool { return other != k && other.Name == k.Name }
	if IsIstio(k.Group()) && slices.ContainsFunc(table, hasSameName) {
		return model.ID{Kind: k.GroupKind().String(), Key: key}
	}
	return model.ID{Kind: k.Name, Key: key}
}

// MissingFeature names an unimplemented kind as a feature that Istio has. It is empty if Istio lacks it too.
func (k *Kind) MissingFeature() string {
	switch {
	case IsIstio(k.Group()):
		return k.GroupKind().String()
	case !k.InIstio:
		return ""
	case k.NeedsServiceParent:
		return k.Name + " for a service"
	}
	return k.Name
}

// Validate checks an object in JSON, whichever revision it is for. The kind must be implemented.
func (k *Kind) Validate(object []byte) error {
	_, err := k.Input.Parse(Document{Meta: &metav1.ObjectMeta{}, JSON: object, Warn: func(string) {}})
	return err
}

// IsIstio reports whether an API group holds Istio's mesh configuration.
func IsIstio(group string) bool {
	return strings.HasSuffix(group, ".istio.io") && group != "install.istio.io"
}
