package waypoint

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	typeapi "istio.io/api/type/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// A waypoint has a filter chain, a cluster and a route table for each host and port of a service, and each of those
// has all the service's policies. A service for which that is too much stays bound, and its connections are closed.

// load is what one service adds to a waypoint.
type load struct {
	size int
	// excess is the limit that the service is past by itself, if any. Its size is then zero.
	excess string
	// routed means that it may have VirtualServices.
	routed bool
}

// loadKey has the service's own key twice, since it comes from [krt.Expand].
type loadKey = krt.Part[model.Key, serviceUse]

// tenancy is one namespace's use of a waypoint.
type tenancy struct {
	gateway   model.Key
	namespace string
}

func (u serviceUse) tenancy() tenancy { return tenancy{u.gateway, u.service.Key.Namespace} }

func (t tenancy) limit() int {
	if t.namespace == t.gateway.Namespace {
		return limit.OwnerSize
	}
	return limit.GuestSize
}

// findExcesses says, for each bound service that is past a limit, which.
func (t *Translator) findExcesses() {
	t.policySizes = []*krt.Collection[attach.Target, limit.Size]{
		weigh("AuthorizationPolicies", t.from.Inputs.AuthorizationPolicies.Collection),
		weigh("RequestAuthentications", t.from.Inputs.RequestAuthentications.Collection),
		weigh("EnvoyFilters", t.from.Inputs.EnvoyFilters.Collection),
	}
	measure := func(entry bool) func(*krt.Context, model.Key, attach.Binding) map[serviceUse]load {
		return func(ctx *krt.Context, key model.Key, b attach.Binding) map[serviceUse]load {
			loads := map[serviceUse]load{}
			for _, gateway := range b.Gateways() {
				use := serviceUse{gateway, model.ServiceRef{Key: key, Entry: entry}}
				loads[use] = t.load(ctx, use)
			}
			return loads
		}
	}
	loads := krt.Join("loads on waypoints",
		krt.Expand("loads of Services", t.from.Waypoints.Services, krt.Same, measure(false)),
		krt.Expand("loads of ServiceEntries", t.from.Waypoints.Entries, krt.Same, measure(true)))
	byTenancy := krt.NewIndex(loads, func(key loadKey, _ load) []tenancy { return []tenancy{key.Name.tenancy()} })
	surpluses := krt.Group("services past their namespace's limit", byTenancy, maps.Equal, surplus)
	t.loads = loads
	t.loadsByGateway = krt.NewIndex(loads, func(key loadKey, _ load) []model.Key {
		return []model.Key{key.Name.gateway}
	})
	t.guestLoads = krt.NewIndex(loads, func(key loadKey, _ load) []string {
		if own := key.Name.tenancy(); own.namespace != own.gateway.Namespace {
			return []string{own.namespace}
		}
		return nil
	})
	t.excesses = krt.Map("services past a waypoint's limits", loads, krt.Same,
		func(ctx *krt.Context, key loadKey, l load) (string, bool) {
			own := key.Name.tenancy()
			if closed, _ := surpluses.Fetch(ctx, own); closed[key.Name.service] {
				return fmt.Sprintf(
					"the ports, policies and routes that namespace %s has at waypoint %s are more than the limit of "+
						"%d values, "+
						"and this service is among its largest", own.namespace, own.gateway, own.limit()), true
			}
			return l.excess, l.excess != ""
		})
}

func (t *Translator) load(ctx *krt.Context, use serviceUse) load {
	service := t.from.Endpoints.Service(ctx, use.service)
	ports := upstream.PortsByHosts(service)
	var policies limit.Size
	for _, target := range t.from.Waypoints.TargetsOf(ctx, use.gateway, use.service) {
		for _, kind := range t.policySizes {
			size, _ := kind.Fetch(ctx, target)
			policies = policies.Plus(size)
		}
	}
	switch {
	case ports > limit.WaypointPorts:
		return load{
			excess: fmt.Sprintf("it has %d ports, counted once for each host, and the limit is %d", ports,
				limit.WaypointPorts),
		}
	case service.Entry != nil && service.Entry.TooLarge:
		return load{excess: "the entry is too large"}
	case ports*policies.Values() > limit.WaypointValues:
		return load{
			excess: fmt.Sprintf("the values of policies that apply to it, counted once for each host and port, "+
				"are more than the limit of %d", limit.WaypointValues),
		}
	}
	virtual, perPort := t.virtualMatches(ctx, use), policies.Values()+t.guestTelemetry(ctx, use)
	return load{
		size:   limit.ServiceSize(ports, perPort, t.from.Routes.Matches(ctx, use.service)+virtual),
		routed: virtual > 0,
	}
}

// surplus picks the services that a namespace has to do without: the largest, so that they are as few as can be.
func surplus(_ *krt.Context, t tenancy, loads iter.Seq2[loadKey, load]) (map[model.ServiceRef]bool, bool) {
	total := 0
	for _, l := range loads {
		total += l.size
	}
	if total <= t.limit() {
		return nil, false
	}
	all, closed := maps.Collect(loads), map[model.ServiceRef]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b loadKey) int {
		if order := cmp.Or(cmp.Compare(all[b].size, all[a].size), b.Of.Compare(a.Of)); order != 0 {
			return order
		}
		return strings.Compare(b.Name.service.String(), a.Name.service.String())
	}) {
		if total <= t.limit() {
			break
		}
		closed[key.Name.service], total = true, total-all[key].size
	}
	return closed, true
}

// weigh adds up the sizes of the policies on each target.
func weigh[S interface {
	GetTargetRefs() []*typeapi.PolicyTargetReference
	proto.Message
}](kind string, objects *krt.Collection[model.Key, *model.Custom[S]]) *krt.Collection[attach.Target, limit.Size] {
	type weight struct {
		targets []attach.Target
		size    limit.Size
	}
	equal := func(a, b weight) bool { return a.size == b.size && slices.Equal(a.targets, b.targets) }
	weights := krt.Map("sizes of "+kind, objects, equal,
		func(_ *krt.Context, key model.Key, object *model.Custom[S]) (w weight, _ bool) {
			if spec, isPolicy := proto.Message(object.Spec).(attach.Spec); isPolicy {
				w.targets = attach.Of(key.Namespace, spec, "").Targets()
			} else {
				w.targets = attach.To(key.Namespace, nil, object.Spec.GetTargetRefs(), "").Targets()
			}
			if len(w.targets) > 0 {
				w.size = limit.SizeOf(object.Spec)
			}
			return w, len(w.targets) > 0
		})
	byTarget := krt.NewIndex(weights, func(_ model.Key, w weight) []attach.Target { return w.targets })
	return krt.Group("sizes of "+kind+" by target", byTarget, krt.Same,
		func(_ *krt.Context, _ attach.Target, all iter.Seq2[model.Key, weight]) (total limit.Size, _ bool) {
			for _, w := range all {
				total = total.Plus(w.size)
			}
			return total, true
		})
}

// excess is empty for a bound service that is within the limits.
func (t *Translator) excess(ctx *krt.Context, use serviceUse) string {
	cause, _ := t.excesses.Fetch(ctx, loadKey{Of: use.service.Key, Name: use})
	return cause
}

// tablesFit reports whether a service's route tables may be derived. A waypoint can ask for those of any service, and
// one that is not bound to it counts against no namespace's limit.
func (t *Translator) tablesFit(ctx *krt.Context, use serviceUse) bool {
	if use.service == (model.ServiceRef{}) ||
		slices.Contains(t.from.Waypoints.ForService(ctx, use.service).Gateways(), use.gateway) {
		return t.excess(ctx, use) == ""
	}
	l := t.load(ctx, use)
	return l.excess == "" && l.size <= limit.UnboundSize
}
