// Package extension says, in the IR, which Wasm modules and Lua scripts a waypoint or an ingress gateway runs. It reads
// WasmPlugins and TrafficExtensions.
//
// Such code can read all that its proxy has, whichever chain it is on. So a namespace that is a guest at a waypoint
// needs the owner's grant. An extension that cannot run refuses its traffic, unless it says FAIL_OPEN.
package extension

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	extensionsapi "istio.io/api/extensions/v1alpha1"
	typeapi "istio.io/api/type/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/validation"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Extension is an object of either kind.
type Extension struct {
	ir.ExtensionKey
	Attachment attach.Attachment

	spec    *extensionsapi.TrafficExtension
	created int64
	// revision changes with each edit of the spec in a cluster.
	revision string
	// fault says what is wrong with the spec, or is empty.
	fault string
}

func (e *Extension) equal(other *Extension) bool {
	return e.created == other.created && e.revision == other.revision && e.fault == other.fault &&
		e.Attachment.Selector == other.Attachment.Selector && proto.Equal(e.spec, other.spec)
}

// Translator derives the extensions of a place when it is asked for them.
type Translator struct {
	// All has the objects of the namespaces that count.
	All *krt.Collection[model.ID, *Extension]
	// Wanted has the pull secrets that each refers to.
	Wanted *krt.Collection[krt.Part[model.ID, model.ID], struct{}]

	in       *model.Inputs
	mesh     *settings.Settings
	grants   *attach.Grants
	attached *attach.Index[model.ID, *Extension]
}

// New adds the translator's collections to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, grants *attach.Grants) *Translator {
	t := &Translator{in: in, mesh: mesh, grants: grants}
	t.All = krt.Join("extensions", parse(mesh, model.KindWasmPlugin, in.WasmPlugins, model.AsTrafficExtension),
		parse(mesh, model.KindTrafficExtension, in.TrafficExtensions,
			func(spec *extensionsapi.TrafficExtension) *extensionsapi.TrafficExtension { return spec }))
	t.attached = attach.NewIndex(t.All, mesh, func(e *Extension) attach.Attachment { return e.Attachment })
	t.Wanted = krt.Expand("pull secrets of extensions", t.All, krt.Same,
		func(_ *krt.Context, _ model.ID, e *Extension) map[model.ID]struct{} {
			if secret, has := e.pullSecret(); has {
				return map[model.ID]struct{}{secret: {}}
			}
			return nil
		})
	return t
}

func parse[S proto.Message](
	mesh *settings.Settings, kind string, objects *krt.Input[model.Key, *model.Custom[S]],
	convert func(S) *extensionsapi.TrafficExtension,
) *krt.Collection[model.ID, *Extension] {
	parsed := krt.Map("parsed "+kind+"s", objects.Collection, (*Extension).equal,
		func(ctx *krt.Context, key model.Key, object *model.Custom[S]) (*Extension, bool) {
			spec := convert(object.Spec)
			e := &Extension{
				ExtensionKey: ir.ExtensionKey{
					Source:  model.ID{Kind: kind, Key: key},
					Network: spec.GetWasm().GetType() == extensionsapi.PluginType_NETWORK,
				},
				Attachment: attach.To(key.Namespace, spec.GetSelector().GetMatchLabels(), spec.GetTargetRefs(),
					mesh.Fetch(ctx).Root),
				spec: spec, created: object.Created, revision: fmt.Sprint(object.UID, "/", object.Generation),
			}
			err := validation.Extension(spec, e.wasmPath())
			if object.Unreadable != "" {
				err = errors.New("spec: " + object.Unreadable)
			}
			if err != nil {
				e.fault = err.Error()
			}
			return e, mesh.HeedsPolicies(ctx, key.Namespace)
		})
	byID := krt.NewIndex(parsed, func(_ model.Key, e *Extension) []model.ID { return []model.ID{e.Source} })
	return krt.Group(kind+"s by ID", byID, krt.Same,
		func(ctx *krt.Context, id model.ID, _ iter.Seq2[model.Key, *Extension]) (*Extension, bool) {
			return parsed.Fetch(ctx, id.Key)
		})
}

// wasmPath is where the object has the fields of its module.
func (e *Extension) wasmPath() string {
	if e.Source.Kind == model.KindWasmPlugin {
		return "spec"
	}
	return "spec.wasm"
}

func (e *Extension) failsOpen() bool {
	return e.spec.GetWasm().GetFailStrategy() == extensionsapi.FailStrategy_FAIL_OPEN
}

// matches reports whether spec.match admits a port. Port 0 stands for any. Istio counts a gateway as a client, and a
// waypoint as a server.
func (e *Extension) matches(waypoint bool, port uint16) bool {
	excluded := typeapi.WorkloadMode_SERVER
	if waypoint {
		excluded = typeapi.WorkloadMode_CLIENT
	}
	isPort := func(p *typeapi.PortSelector) bool { return p.GetNumber() == uint32(port) }
	return len(e.spec.GetMatch()) == 0 ||
		slices.ContainsFunc(e.spec.GetMatch(), func(m *extensionsapi.TrafficSelector) bool {
			return m.GetMode() != excluded &&
				(port == 0 || len(m.GetPorts()) == 0 || slices.ContainsFunc(m.GetPorts(), isPort))
		})
}

func (e *Extension) phase() ir.FilterKind {
	switch e.spec.GetPhase() {
	case extensionsapi.TrafficExtension_AUTHN:
		return ir.KindBeforeTokens
	case extensionsapi.TrafficExtension_AUTHZ:
		return ir.KindBeforeAuthorization
	}
	return ir.KindAfterAuthorization
}

// order sorts by phase, with none last, and then by falling priority. Among equals, those of the proxy's namespace go
// first, then the root namespace's, and then the oldest.
func order(own, root string) func(a, b *Extension) int {
	phase := func(e *Extension) uint32 { return uint32(e.spec.GetPhase() - 1) }
	priority := func(e *Extension) int32 {
		if e.spec.GetPriority() == nil {
			return math.MinInt32
		}
		return e.spec.GetPriority().GetValue()
	}
	rank := func(e *Extension) uint { return uint(slices.Index([]string{own, root}, e.Source.Key.Namespace)) }
	return func(a, b *Extension) int {
		return cmp.Or(cmp.Compare(phase(a), phase(b)), cmp.Compare(priority(b), priority(a)),
			cmp.Compare(rank(a), rank(b)),
			cmp.Compare(a.created, b.created), a.Source.Key.Compare(b.Source.Key),
			cmp.Compare(a.Source.Kind, b.Source.Kind))
	}
}

// At returns the extensions of one port at a place, in order. Port 0 stands for any.
func (t *Translator) At(ctx *krt.Context, place attach.Place, port uint16) (list []ir.Extension) {
	attached := t.attached.At(ctx, place)
	if len(attached) == 0 {
		return nil
	}
	slices.SortFunc(attached, order(place.Pod.Scope, t.mesh.Fetch(ctx).Root))
	refused := map[bool]bool{} // One refusal for requests, and one for connections, is all that a guest can add.
	for _, e := range attached {
		if !e.matches(place.Waypoint, port) {
			continue
		}
		refusal := t.refusal(ctx, e, place)
		if refusal != "" && (e.failsOpen() || refused[e.Network]) {
			continue
		}
		refused[e.Network] = refused[e.Network] || refusal != ""
		list = append(list, ir.Extension{ExtensionKey: e.ExtensionKey, Phase: e.phase(), Refusal: refusal})
	}
	return list
}

// SameOn reports whether the same extensions target two Gateways.
func (t *Translator) SameOn(ctx *krt.Context, a, b model.Key) bool {
	on := func(gateway model.Key) map[model.ID]*Extension {
		return maps.Collect(t.attached.ByTarget.Fetch(ctx, attach.Target{Kind: attach.KindGateway, Key: gateway}))
	}
	return maps.Equal(on(a), on(b))
}

// refusal says why a proxy is not sent an extension's code, or is empty.
func (t *Translator) refusal(ctx *krt.Context, e *Extension, place attach.Place) string {
	switch gateway := (model.Key{Namespace: place.Pod.Scope, Name: place.Gateway.Name}); {
	case e.fault != "":
		return "is not valid"
	case !t.grants.MayExtend(ctx, e.Source, gateway, t.mesh.Fetch(ctx).Root):
		return "has no ReferenceGrant"
	}
	return ""
}
