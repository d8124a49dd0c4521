package ingress

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out the proxies of Istio's Gateways from the pods that they select, and reports what those do not
// serve.

// maxSamples bounds the kinds of pod that are looked at for one selector.
const maxSamples = 16

// samples has the kinds of pod that Istio's Gateways select. In messages, and as a key of fleets, such a pod goes by
// the Gateway in its labels or else by its Deployment.
type samples struct {
	bySelector *krt.Collection[krt.Labels, map[ir.Proxy]model.Key]
	named      *krt.Collection[ir.Proxy, model.Key]
	// Samples has the layout of each, whether or not it is connected.
	Samples *krt.Collection[ir.Proxy, *Layout]

	seats      *SeatIndex
	sockets    *krt.Collection[krt.Part[ir.Proxy, netip.AddrPort], []*Server]
	redirected *krt.Collection[krt.Part[ir.Proxy, TableHost], uint16]
	notes      *krt.Index[model.ID, krt.Part[ir.Proxy, model.ID], []diag.Diagnostic]
	closed     *krt.Collection[model.Key, []diag.Diagnostic]
	rivalries  *krt.Index[model.ID, krt.Part[arena, model.ID], []diag.Diagnostic]
}

// SeatIndex finds the proxies that serve a server.
type SeatIndex = krt.Index[istiogateway.ServerKey, krt.Part[ir.Proxy, istiogateway.ServerKey], ServerSeat]

// IndexSeats indexes the servers of some layouts.
func IndexSeats(of string, layouts *krt.Collection[ir.Proxy, *Layout]) *SeatIndex {
	return krt.NewIndex(PartsOf("servers of "+of, layouts, krt.Same,
		func(l *Layout) map[istiogateway.ServerKey]ServerSeat { return l.ServerSeats }),
		func(key krt.Part[ir.Proxy, istiogateway.ServerKey], _ ServerSeat) []istiogateway.ServerKey {
			return []istiogateway.ServerKey{key.Name}
		})
}

// PartsOf splits one map of each layout into items, so that a change to one disturbs no reader of another.
func PartsOf[N comparable, V any](
	name string, layouts *krt.Collection[ir.Proxy, *Layout], equal func(a, b V) bool, parts func(*Layout) map[N]V,
) *krt.Collection[krt.Part[ir.Proxy, N], V] {
	return krt.Expand(name, layouts, equal,
		func(_ *krt.Context, _ ir.Proxy, l *Layout) map[N]V { return maps.Clone(parts(l)) })
}

// findSamples returns them as fleets.
func (t *Translator) findSamples() *krt.Collection[model.Key, fleet] {
	likely := krt.NewIndex(t.from.Inputs.Pods.Collection, func(_ model.Key, pod *model.Pod) []struct{} {
		if !istiogateway.IsGatewayPod(pod.Labels) {
			return nil
		}
		return []struct{}{{}}
	})
	selectors := krt.Group("selectors of Istio's Gateways", krt.NewIndex(t.from.IstioGateways.All,
		func(_ model.ID, g *istiogateway.Gateway) []krt.Labels { return []krt.Labels{g.Selector} }), krt.Same,
		func(*krt.Context, krt.Labels, iter.Seq2[model.ID, *istiogateway.Gateway]) (struct{}, bool) {
			return struct{}{}, true
		})
	t.bySelector = krt.Map("pods of Istio's Gateways", selectors, maps.Equal,
		func(ctx *krt.Context, selector krt.Labels, _ struct{}) (map[ir.Proxy]model.Key, bool) {
			if selector.Empty() {
				return kindsOfPod(likely.Fetch(ctx, struct{}{})), true
			}
			return kindsOfPod(t.from.Cache.Selected(ctx, krt.Scoped{Scope: krt.Everywhere, Labels: selector},
				true)), true
		})
	type selected = krt.Part[krt.Labels, ir.Proxy]
	each := krt.Expand("proxies by selector", t.bySelector, krt.Same,
		func(_ *krt.Context, _ krt.Labels, kinds map[ir.Proxy]model.Key) map[ir.Proxy]model.Key {
			return maps.Clone(kinds)
		})
	t.named = krt.Group("proxies of Istio's Gateways",
		krt.NewIndex(each, func(key selected, _ model.Key) []ir.Proxy { return []ir.Proxy{key.Name} }), krt.Same,
		func(_ *krt.Context, _ ir.Proxy, names iter.Seq2[selected, model.Key]) (model.Key, bool) {
			return slices.MinFunc(slices.Collect(maps.Values(maps.Collect(names))), model.Key.Compare), true
		})
	t.layOutSamples()
	return krt.Group("workloads of Istio's Gateways",
		krt.NewIndex(t.named, func(_ ir.Proxy, name model.Key) []model.Key { return []model.Key{name} }), fleet.equal,
		func(_ *krt.Context, _ model.Key, proxies iter.Seq2[ir.Proxy, model.Key]) (fleet, bool) {
			return fleet{proxies: slices.SortedFunc(maps.Keys(maps.Collect(proxies)), compareProxies)}, true
		})
}

// kindsOfPod leaves out the pods that ztunnel has captured, which a careless selector may match too.
func kindsOfPod(pods iter.Seq2[model.Key, *model.Pod]) map[ir.Proxy]model.Key {
	kinds := map[ir.Proxy]model.Key{}
	for key, pod := range pods {
		if pod.Redirected || !pod.Live() {
			continue
		}
		p := proxyOf(key.Namespace, pod.PodFacts)
		name := model.Key{Namespace: key.Namespace, Name: cmp.Or(p.Name, pod.Owner, key.Name)}
		if earlier, seen := kinds[p]; !seen || name.Compare(earlier) < 0 {
			kinds[p] = name
		}
	}
	if len(kinds) > maxSamples {
		for _, p := range slices.SortedFunc(maps.Keys(kinds), compareProxies)[maxSamples:] {
			delete(kinds, p)
		}
	}
	return kinds
}

func (t *Translator) layOutSamples() {
	const of = "the pods of Istio's Gateways"
	t.Samples = krt.Map("layouts of "+of, t.named, krt.Same,
		func(ctx *krt.Context, p ir.Proxy, _ model.Key) (*Layout, bool) {
			l := t.Layout(ctx, p)
			// Otherwise a Gateway could select any pod, and its status would tell which Secrets are beside that.
			if !istiogateway.IsGatewayPod(p.Labels) {
				l.Wants = nil
			}
			return l, true
		})
	t.seats = IndexSeats(of, t.Samples)
	t.sockets = PartsOf("sockets of "+of, t.Samples,
		func(a, b []*Server) bool { return slices.EqualFunc(a, b, (*Server).equal) },
		func(l *Layout) map[netip.AddrPort][]*Server { return l.Servers })
	t.redirected = PartsOf("redirects of "+of, t.Samples, krt.Same,
		func(l *Layout) map[TableHost]uint16 { return l.Redirected })
	t.notes = krt.NewIndex(PartsOf("faults on "+of, t.Samples, slices.Equal,
		func(l *Layout) map[model.ID][]diag.Diagnostic { return l.Notes }),
		func(key krt.Part[ir.Proxy, model.ID], _ []diag.Diagnostic) []model.ID { return []model.ID{key.Name} })
}

func (t *Translator) findClosedSamples() {
	t.closed = krt.Map("ports that policies close to Istio's Gateways", t.fleets, slices.Equal,
		func(ctx *krt.Context, name model.Key, f fleet) (list []diag.Diagnostic, _ bool) {
			if t.IsGateway(ctx, name) { // That Gateway says so.
				return nil, false
			}
			for _, d := range t.diagnoseClosed(ctx, name, f) {
				d.Message = strings.Replace(d.Message, "This gateway", "Gateway "+name.String(), 1)
				list = append(list, d.WithRemedy(strings.Replace(d.Remedy, forGateway, forPods, 1)))
			}
			return list, list != nil
		})
}

// ProxiesOf has one for each distinct kind of pod that one of Istio's Gateways selects, with the name that it goes by.
func (t *Translator) ProxiesOf(ctx *krt.Context, gateway *istiogateway.Gateway) map[ir.Proxy]model.Key {
	kinds, _ := t.bySelector.Fetch(ctx, gateway.Selector)
	return kinds
}

// DiagnoseServers reports on one of Istio's Gateways.
func (t *Translator) DiagnoseServers(ctx *krt.Context, id model.ID) []diag.Diagnostic {
	gateway, counts := t.from.IstioGateways.All.Fetch(ctx, id)
	if !counts {
		return nil
	}
	var list []diag.Diagnostic
	proxies := t.ProxiesOf(ctx, gateway)
	if len(proxies) == 0 && !gateway.Selector.Empty() {
		list = append(list, diag.New(diag.NotFound, diag.Error, "No proxy serves this Gateway, because its selector "+
			"matches no gateway's pod.").At("spec.selector").Quietly().WithRemedy("Correct spec.selector, or deploy a "+
			"gateway with those labels. Unlike the Gateway API's kind, this one deploys nothing."))
	}
	for _, notes := range t.notes.Fetch(ctx, id) {
		list = append(list, notes...)
	}
	for _, name := range proxies {
		closed, _ := t.closed.Fetch(ctx, name)
		list = append(list, closed...)
	}
	return slices.Concat(gateway.Flaws, diag.Abridge(distinct(list)))
}

// distinct puts diagnostics that came in no order into one, without repeats.
func distinct(list []diag.Diagnostic) []diag.Diagnostic {
	slices.SortFunc(list, func(a, b diag.Diagnostic) int {
		return cmp.Or(len(a.Field)-len(b.Field), strings.Compare(a.Field, b.Field),
			strings.Compare(a.Message, b.Message),
			strings.Compare(a.Remedy, b.Remedy))
	})
	return slices.Compact(list)
}
