// Package telemetry says, in the IR, what a waypoint or an ingress gateway counts, logs and traces. It reads the mesh
// settings, and lays Telemetry objects over them.
package telemetry

import (
	"cmp"
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"
	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Layer is one Telemetry object.
type Layer struct {
	model.Age
	Attachment attach.Attachment
	Spec       *telemetryapi.Telemetry
}

func (l *Layer) equal(other *Layer) bool {
	return l.Age == other.Age && proto.Equal(l.Spec, other.Spec)
}

// Wide reports whether it is for its whole namespace.
func (l *Layer) Wide() bool {
	return !l.Attachment.ForWaypoints() && l.Attachment.Selector.Labels.Empty()
}

// Translator derives the telemetry of a place when it is asked for that.
type Translator struct {
	// All has the Telemetry objects of the namespaces that count.
	All *krt.Collection[model.Key, *Layer]
	// Unwritable has the files that connected proxies have failed to open.
	Unwritable *krt.Input[ir.LogFile, struct{}]

	mesh      *settings.Settings
	upstreams *upstream.Translator
	// wide has the oldest object of each namespace that has no selector and no targets.
	wide     *krt.Collection[string, *Layer]
	attached *attach.Index[model.Key, *Layer]
	// tracers has, under its one key, those that name a provider of tracing.
	tracers *krt.Index[struct{}, model.Key, *Layer]
}

// New adds the translator's collections to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, upstreams *upstream.Translator) *Translator {
	t := &Translator{mesh: mesh, upstreams: upstreams}
	t.Unwritable = krt.NewInput[ir.LogFile](in.Graph, "log files that cannot be opened", krt.Same[struct{}])
	t.Unwritable.Replace(nil)
	t.All = krt.Map("parsed Telemetries", in.Telemetries.Collection, (*Layer).equal,
		func(ctx *krt.Context, key model.Key, object *model.Telemetry) (*Layer, bool) {
			// Unlike a policy's, a selector in the root namespace selects only there.
			return &Layer{
					model.Age{Created: object.Created, Key: key}, attach.Of(key.Namespace, object.Spec, ""),
					object.Spec,
				},
				mesh.HeedsPolicies(ctx, key.Namespace)
		})
	byNamespace := krt.NewIndex(t.All, func(key model.Key, l *Layer) []string {
		if !l.Wide() {
			return nil
		}
		return []string{key.Namespace}
	})
	t.wide = krt.Group("Telemetries of whole namespaces", byNamespace, krt.Same,
		func(_ *krt.Context, _ string, rivals iter.Seq2[model.Key, *Layer]) (oldest *Layer, _ bool) {
			for _, l := range rivals {
				if oldest == nil || l.Compare(oldest.Age) < 0 {
					oldest = l
				}
			}
			return oldest, true
		})
	t.tracers = krt.NewIndex(t.All, func(_ model.Key, l *Layer) []struct{} {
		if !slices.ContainsFunc(l.Spec.GetTracing(), func(e *telemetryapi.Tracing) bool {
			return len(e.GetProviders()) > 0
		}) {
			return nil
		}
		return []struct{}{{}}
	})
	t.attached = attach.NewIndex(t.All, mesh, func(l *Layer) attach.Attachment { return l.Attachment })
	return t
}

// Layers returns the objects that apply at a place. A later one wins. First come those for the whole of the root
// namespace, the proxy's and the service's. Then come the root namespace's for all waypoints, and last those of the
// narrowest namespace that select or target the place, oldest first.
func (t *Translator) Layers(ctx *krt.Context, place attach.Place) (layers []*Layer) {
	root := t.mesh.Fetch(ctx).Root
	narrowest := cmp.Or(place.Service.Key.Namespace, place.Pod.Scope)
	for _, namespace := range [...]string{root, place.Pod.Scope, narrowest} {
		if l, has := t.wide.Fetch(ctx, namespace); has && !slices.Contains(layers, l) {
			layers = append(layers, l)
		}
	}
	var own []*Layer
	attached := t.attached.At(ctx, place)
	slices.SortFunc(attached, func(a, b *Layer) int { return a.Compare(b.Age) })
	for _, l := range attached {
		switch {
		case l.Wide():
		case l.Key.Namespace == narrowest:
			own = append(own, l)
		case slices.ContainsFunc(l.Attachment.Targets(), isClass):
			layers = append(layers, l)
		}
	}
	return append(layers, own...)
}

// isGuest reports whether a Telemetry's namespace is neither the proxy's nor the root.
func isGuest(namespace string, proxy ir.Proxy, mesh settings.Values) bool {
	return namespace != proxy.Namespace && namespace != mesh.Root
}

func isClass(target attach.Target) bool { return target.Kind == attach.KindGatewayClass }
