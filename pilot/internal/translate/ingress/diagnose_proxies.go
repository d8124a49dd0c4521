package ingress

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out the proxies of each Gateway from its pods, whether or not they are connected. Diagnostics read
// that, so every replica gives the same ones. Pods that are alike count once, so that a rollout disturbs no reader.

// diagnostics has the collections of the files diagnose_*.go.
type diagnostics struct {
	// Uses has the services that the routes of each gateway send to. Its keys are those of fleets.
	Uses *krt.Collection[gatewayapi.Use, struct{}]
	// Fleets has the keys of fleets.
	Fleets *krt.Collection[model.Key, struct{}]
	samples

	// fleets has the Gateway API's Gateways, and the workloads that serve only Istio's. See [samples].
	fleets    *krt.Collection[model.Key, fleet]
	byGateway *krt.Index[model.Key, krt.Part[model.Key, ir.Proxy], *profile]
	byLabels  *krt.LabelIndex[krt.Part[model.Key, ir.Proxy], *profile]
	exists    *krt.Collection[struct{}, struct{}]
	guarded   *krt.Collection[attach.Target, struct{}]
	ofGateway *krt.Collection[model.Key, []diag.Diagnostic]
	ofBackend *krt.Collection[gatewayapi.Use, []diag.Diagnostic]

	pathFaults *pathFaults
}

// fleet has the distinct proxies of a Gateway, in a fixed order.
type fleet struct {
	proxies []ir.Proxy
	// foreseen means that no pod serves the Gateway, so proxies has what a pod is sure to be.
	foreseen bool
	// refusedAccount is then the service account of a pod that would serve it, but for that account.
	refusedAccount string
}

func (f fleet) equal(other fleet) bool {
	return slices.Equal(f.proxies, other.proxies) && f.foreseen == other.foreseen &&
		f.refusedAccount == other.refusedAccount
}

// profile is what the diagnostics of a policy need to know of one Gateway on a proxy.
type profile struct {
	scope   authz.Scope
	ports   []podPort
	issuers *istioapi.Issuers
}

func (p *profile) equal(other *profile) bool {
	return p.scope.Pod == other.scope.Pod && slices.Equal(p.scope.Targets, other.scope.Targets) &&
		slices.Equal(p.ports, other.ports) && p.issuers.Equal(other.issuers)
}

// podPort is one way in which a proxy serves a port of its pod.
type podPort struct {
	// Port is the pod's. Verified is also set for a listener that may verify clients once its certificates are there.
	ir.EdgeRules
	// called is the port that clients use.
	called         uint16
	http, tls, off bool
}

func (t *Translator) findDiagnostics() {
	ofSites := krt.Map("proxies of ingress gateways", t.from.Gateways.Sites, fleet.equal, t.fleetOf)
	t.fleets = krt.Join("proxies of all gateways", ofSites, t.findSamples())
	t.Fleets = krt.Map("all gateways", t.fleets, krt.Same,
		func(*krt.Context, model.Key, fleet) (struct{}, bool) { return struct{}{}, true })
	profiles := krt.Expand("profiles of ingress gateways", t.fleets, (*profile).equal,
		func(ctx *krt.Context, gateway model.Key, f fleet) map[ir.Proxy]*profile {
			found := map[ir.Proxy]*profile{}
			for _, p := range f.proxies {
				found[p] = t.profileOf(ctx, p, gateway)
			}
			return found
		})
	t.byGateway = krt.NewIndex(profiles, func(key krt.Part[model.Key, ir.Proxy], _ *profile) []model.Key {
		return []model.Key{key.Of}
	})
	t.byLabels = krt.NewLabelIndex(profiles, func(_ krt.Part[model.Key, ir.Proxy], p *profile) (krt.Scoped, bool) {
		return p.scope.Pod, true
	})
	t.ofGateway = krt.Map("faults of ingress gateways", ofSites, slices.Equal, t.diagnoseFleet)
	t.Uses = krt.Join("services behind all gateways", t.from.Gateways.Uses, t.findShareFaults())
	all := krt.NewIndex(t.fleets, func(model.Key, fleet) []struct{} { return []struct{}{{}} })
	t.exists = krt.Group("any ingress gateway", all, krt.Same,
		func(*krt.Context, struct{}, iter.Seq2[model.Key, fleet]) (struct{}, bool) { return struct{}{}, true })
	t.findBackendFaults()
	t.pathFaults = t.findPathFaults()
	t.findClosedSamples()
}

// proxyOf leaves out the labels that change with each rollout or replica.
func proxyOf(namespace string, pod model.PodFacts) ir.Proxy {
	labels := maps.Collect(pod.Labels.All())
	for _, name := range [...]string{
		appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel,
		appsv1.PodIndexLabel,
	} {
		delete(labels, name)
	}
	return ir.Proxy{
		Has:       ir.AllFeatures,
		Namespace: namespace, Name: labels[config.LabelGatewayName], Labels: krt.NewLabels(labels), Ingress: true,
		Edge: ir.Edge{Account: endpoints.Account(namespace, pod.ServiceAccount).ServiceAccount, Ports: pod.Ports},
	}
}

// selectors finds the pods that a Gateway names as its proxies.
func (t *Translator) selectors(ctx *krt.Context, site *gatewayapi.Site) (selectors []krt.Scoped) {
	if !site.Manual {
		labels := krt.NewLabels(map[string]string{config.LabelGatewayName: site.Key.Name})
		return []krt.Scoped{{Scope: site.Key.Namespace, Labels: labels}}
	}
	for _, key := range site.Services {
		if service, exists := t.from.Inputs.Services.Fetch(ctx, key); exists && !service.Selector.Empty() {
			selectors = append(selectors, krt.Scoped{Scope: key.Namespace, Labels: service.Selector})
		}
	}
	return selectors
}

func (t *Translator) fleetOf(ctx *krt.Context, key model.Key, site *gatewayapi.Site) (f fleet, _ bool) {
	selectors, seen := t.selectors(ctx, site), map[ir.Proxy]bool{}
	var refused []string
	for _, selector := range selectors {
		for _, pod := range t.from.Cache.Selected(ctx, selector, true) {
			p := proxyOf(selector.Scope, pod.PodFacts)
			if seen[p] {
				continue
			}
			if seen[p] = true; slices.Contains(t.Sites(ctx, p), site) {
				f.proxies = append(f.proxies, p)
			} else {
				refused = append(refused, p.Edge.Account)
			}
		}
	}
	if f.foreseen = f.proxies == nil; !f.foreseen {
		slices.SortFunc(f.proxies, compareProxies)
		return f, true
	}
	if refused != nil {
		f.refusedAccount = slices.Min(refused)
	}
	for _, selector := range selectors {
		labels := map[string]string{}
		if gateway, _ := t.from.Inputs.Gateways.Fetch(ctx, key); !site.Manual {
			maps.Insert(labels, gateway.Labels.All())
		}
		maps.Insert(labels, selector.Labels.All())
		f.proxies = append(f.proxies,
			proxyOf(selector.Scope, model.PodFacts{Labels: krt.NewLabels(labels), ServiceAccount: site.Account}))
	}
	return f, true
}

func compareProxies(a, b ir.Proxy) int { return strings.Compare(sortKey(a), sortKey(b)) }

func sortKey(p ir.Proxy) string {
	parts := []string{p.Namespace, p.Edge.Account}
	for _, pairs := range [...]krt.Labels{p.Labels, p.Edge.Ports} {
		for key, value := range pairs.All() {
			parts = append(parts, key, value)
		}
	}
	return strings.Join(parts, " ")
}

func (t *Translator) profileOf(ctx *krt.Context, p ir.Proxy, gateway model.Key) *profile {
	out := &profile{
		scope:   authz.Scope{Pod: krt.Scoped{Scope: p.Namespace, Labels: p.Labels}, Targets: asTarget(gateway)},
		issuers: &istioapi.Issuers{},
	}
	for _, authentication := range t.from.Authentications.AtGateway(ctx, out.scope.Targets, out.scope.Pod) {
		out.issuers.Add(authentication)
	}
	layout, seen := t.Layout(ctx, p), map[podPort]bool{}
	for _, number := range slices.Sorted(maps.Keys(layout.Ports)) {
		for _, l := range layout.Ports[number] {
			port := podPort{
				called: l.Port, tls: l.Family() == gatewayapi.ProtocolTLS, off: !l.Usable,
				http: l.Protocol == gatewayapi.ProtocolHTTP || l.Protocol == gatewayapi.ProtocolHTTPS,
			}
			port.Port, port.Verified = number, l.TLS.Verifies() || port.tls && port.off
			if l.Gateway == gateway && !seen[port] {
				out.ports, seen[port] = append(out.ports, port), true
			}
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(layout.Servers), netip.AddrPort.Compare) {
		for _, s := range layout.Servers[at] {
			port := podPort{
				EdgeRules: s.rules(), called: s.Port, tls: !s.Mode.Plain(), http: s.Mode.ReadsHTTP(), off: s.Closed,
			}
			if port.Verified = port.Verified || port.tls && port.off; !seen[port] {
				out.ports, seen[port] = append(out.ports, port), true
			}
		}
	}
	return out
}

// Proxies returns one for each distinct kind of pod that serves a Gateway. While there is no such pod, they have only
// the labels that a pod is sure to have, and running is false.
func (t *Translator) Proxies(ctx *krt.Context, gateway model.Key) (_ []ir.Proxy, running bool) {
	f, ours := t.fleets.Fetch(ctx, gateway)
	return f.proxies, ours && !f.foreseen
}

// Sample returns the first of [Translator.Proxies], or else a proxy that is known only by its Gateway. It reports false
// for a Gateway that is not an ingress gateway.
func (t *Translator) Sample(ctx *krt.Context, gateway model.Key) (_ ir.Proxy, ours bool) {
	f, ours := t.fleets.Fetch(ctx, gateway)
	if len(f.proxies) > 0 {
		return f.proxies[0], true
	}
	return ir.Proxy{Namespace: gateway.Namespace, Name: gateway.Name, Ingress: true}, ours
}

// IsProxy reports whether a pod serves some ingress gateway.
func (t *Translator) IsProxy(ctx *krt.Context, namespace string, pod *model.Pod) bool {
	p := proxyOf(namespace, pod.PodFacts)
	return len(t.Sites(ctx, p)) > 0 || !pod.Redirected && t.Serves(ctx, p)
}

// AnySelected reports whether a selector matches the proxy of some ingress gateway.
func (t *Translator) AnySelected(ctx *krt.Context, selector krt.Scoped) bool {
	for range t.byLabels.Fetch(ctx, selector) {
		return true
	}
	return false
}

// Enforcers are the ingress gateways at which a policy applies.
type Enforcers struct {
	// Gateways is in order.
	Gateways []model.Key
	// Alone means that the policy has targetRefs, and that each of them is one of Gateways.
	Alone bool

	profiles []*profile
}

// Enforcers finds those of an AuthorizationPolicy or a RequestAuthentication.
func (t *Translator) Enforcers(ctx *krt.Context, attachment attach.Attachment) (e Enforcers) {
	if e.Alone = attachment.ForWaypoints(); !e.Alone {
		for key, p := range t.byLabels.Fetch(ctx, attachment.Selector) {
			e.Gateways, e.profiles = append(e.Gateways, key.Of), append(e.profiles, p)
		}
	}
	for _, ref := range attachment.References {
		if ref.Err != nil || ref.Kind != attach.KindGateway || !t.IsGateway(ctx, ref.Key) {
			e.Alone = false
			continue
		}
		e.Gateways = append(e.Gateways, ref.Key)
		for _, p := range t.byGateway.Fetch(ctx, ref.Key) {
			e.profiles = append(e.profiles, p)
		}
	}
	slices.SortFunc(e.Gateways, model.Key.Compare)
	e.Gateways = slices.Compact(e.Gateways)
	return e
}

// Any reports whether the mesh has an ingress gateway.
func (t *Translator) Any(ctx *krt.Context) bool {
	_, exists := t.exists.Fetch(ctx, struct{}{})
	return exists
}

// IsGateway reports whether a Gateway is an ingress gateway.
func (t *Translator) IsGateway(ctx *krt.Context, key model.Key) bool {
	_, ours := t.from.Gateways.Sites.Fetch(ctx, key)
	return ours
}

// String names them, as in "gateway shop/edge".
func (e Enforcers) String() string {
	names := make([]string, len(e.Gateways))
	for i, key := range e.Gateways {
		names[i] = key.String()
	}
	if len(names) > 1 {
		return "gateways " + diag.Some(names)
	}
	return "gateway " + cmp.Or(names...)
}

// Issuers has those whose tokens some of them check.
func (e Enforcers) Issuers() *istioapi.Issuers {
	if len(e.profiles) == 0 && len(e.Gateways) > 0 {
		return istioapi.AnyIssuers()
	}
	found := &istioapi.Issuers{}
	for _, p := range e.profiles {
		found.Merge(p.issuers)
	}
	return found
}

// lack reports whether they have ports, and none for which is holds.
func (e Enforcers) lack(is func(podPort) bool) (known bool) {
	for _, p := range e.profiles {
		if slices.ContainsFunc(p.ports, is) {
			return false
		}
		known = known || len(p.ports) > 0
	}
	return known
}
