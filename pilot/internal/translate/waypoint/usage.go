package waypoint

import (
	"iter"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out what waypoints and ingress gateways make use of, whether or not their proxies are connected.
// Diagnostics read it to tell an object that nothing uses. Each fact is a key of a set, so that one more use of an
// object disturbs no reader.

// usage has those sets.
type usage struct {
	// backends has the services that routes send to, and called adds the bound services, the servers of keys and the
	// extension providers.
	backends, called *krt.Collection[serviceUse, struct{}]
	// callers has, for each service that is called, the first Gateway by name whose proxies call it.
	callers   *krt.Collection[model.ServiceRef, model.Key]
	byService *krt.Index[model.ServiceRef, serviceUse, struct{}]
	// gateways has the waypoints that something is bound to.
	gateways *krt.Collection[model.Key, struct{}]
	// streams has, by waypoint and under anyWaypoint, the ports of bound services that may carry something else than
	// HTTP.
	streams *krt.Index[model.Key, portUse, struct{}]
	// authenticating has the waypoints at which some service has a RequestAuthentication.
	authenticating *krt.Collection[model.Key, struct{}]
	// labels has those that all of a waypoint's pods have.
	labels *krt.Collection[model.Key, krt.Labels]
	rules  *krt.Collection[ruleUse, struct{}]
	// namespaces has, by DestinationRule, the namespaces of the proxies that apply it.
	namespaces *krt.Index[model.Key, ruleUse, struct{}]
}

// portUse says that a waypoint serves such a port.
type portUse struct {
	gateway model.Key
	stream
}

// stream is a port that carries no HTTP, or whose protocol is not declared.
type stream struct {
	number   uint16
	enforcer istioapi.Enforcer
	declared bool
}

func streamsOf(ports []model.ServicePort) (list []stream) {
	for _, port := range ports {
		if !carriesHTTP(port) {
			list = append(list, stream{port.Number, enforcerOn(port), true})
		} else if port.Traffic() == model.Undeclared {
			list = append(list, stream{port.Number, istioapi.TCP, false})
		}
	}
	return list
}

// ruleUse says that some waypoint applies a DestinationRule. With a section, it applies that one to some port.
type ruleUse struct {
	rule model.Key
	// section is the port of an [istioapi.Section] of the host's, or wholeRule.
	section int
	// subsets means that the use is of the rule's subsets. Then section is any port of the service, or wholeRule.
	subsets bool
	// http means that the port may carry HTTP.
	http bool
	// namespace is set, with wholeRule, for that of a proxy that applies the rule.
	namespace string
}

const wholeRule = -1

// setOf has the names that the items of source give.
func setOf[K, N comparable, V any](
	name string, source *krt.Collection[K, V], names func(*krt.Context, K, V) []N,
) *krt.Collection[N, struct{}] {
	parts := krt.Expand(name+", by object", source, krt.Same, func(ctx *krt.Context, key K, value V) map[N]struct{} {
		var found map[N]struct{}
		for _, n := range names(ctx, key, value) {
			if found == nil { // Most items give none.
				found = map[N]struct{}{}
			}
			found[n] = struct{}{}
		}
		return found
	})
	return distinct(name, krt.NewIndex(parts, func(part krt.Part[K, N], _ struct{}) []N { return []N{part.Name} }))
}

// distinct has the keys of an index.
func distinct[I, K comparable, V any](name string, index *krt.Index[I, K, V]) *krt.Collection[I, struct{}] {
	return krt.Group(name, index, krt.Same,
		func(*krt.Context, I, iter.Seq2[K, V]) (struct{}, bool) { return struct{}{}, true })
}

func has[K comparable](ctx *krt.Context, set *krt.Collection[K, struct{}], key K) bool {
	_, found := set.Fetch(ctx, key)
	return found
}

func (t *Translator) findUsage() {
	u, in := &t.usage, t.from.Inputs
	u.labels = krt.Map("labels of waypoints' pods", in.Gateways.Collection, krt.Same, t.podLabels)
	backendsOf := func(kind string, routes *krt.Input[model.Key, *model.Route]) *krt.Collection[serviceUse, struct{}] {
		return setOf("backends of "+kind+"s", routes.Collection,
			func(ctx *krt.Context, key model.Key, r *model.Route) (uses []serviceUse) {
				for _, parent := range r.Parents {
					uses = append(uses, t.backendUses(ctx, model.ID{Kind: kind, Key: key}, r, parent.Service)...)
				}
				return uses
			})
	}
	u.backends = krt.Join("backends of routes", backendsOf(gatewayapi.KindHTTP, in.HTTPRoutes),
		backendsOf(gatewayapi.KindGRPC, in.GRPCRoutes), backendsOf(gatewayapi.KindTLS, in.TLSRoutes),
		backendsOf(gatewayapi.KindTCP, in.TCPRoutes), t.findEffects(), distinct("backends of ingress gateways",
			krt.NewIndex(t.from.Gateways.Uses, func(use gatewayapi.Use, _ struct{}) []serviceUse {
				return []serviceUse{{use.Gateway, use.Service}}
			})))
	bound := distinct("services at waypoints",
		krt.NewIndex(t.loads, func(key loadKey, _ load) []serviceUse { return []serviceUse{key.Name} }))
	u.streams = krt.NewIndex(setOf("ports without HTTP at waypoints", bound,
		func(ctx *krt.Context, use serviceUse, _ struct{}) (uses []portUse) {
			for _, s := range streamsOf(t.from.Endpoints.Service(ctx, use.service).Ports) {
				uses = append(uses, portUse{use.gateway, s}, portUse{anyWaypoint, s})
			}
			return uses
		}), func(use portUse, _ struct{}) []model.Key { return []model.Key{use.gateway} })
	u.gateways = krt.Join("waypoints in use", distinct("waypoints with services", t.loadsByGateway),
		distinct("waypoints with pods", t.members[0]), distinct("waypoints with WorkloadEntries", t.members[1]))
	u.called = krt.Join("services that waypoints call", bound, u.backends,
		setOf("servers of keys", t.from.Authentications.Collection, t.keyServerUses),
		setOf("services that patches call", t.from.Patches.All, t.patchUses),
		setOf("providers", krt.Join("Gateways with proxies", u.gateways, t.from.Gateways.Fleets), t.providerUses))
	byService := krt.NewIndex(u.called, func(use serviceUse, _ struct{}) []model.ServiceRef {
		return []model.ServiceRef{use.service}
	})
	u.byService = byService
	u.callers = krt.Group("callers of services", byService, krt.Same,
		func(_ *krt.Context, _ model.ServiceRef, uses iter.Seq2[serviceUse, struct{}]) (first model.Key, _ bool) {
			for use := range uses {
				if first.Name == "" || use.gateway.Compare(first) < 0 {
					first = use.gateway
				}
			}
			return first, true
		})

	u.authenticating = setOf("waypoints that check tokens", t.from.Authentications.Collection,
		func(ctx *krt.Context, _ model.Key, a *istioapi.Authentication) []model.Key {
			if len(a.Rules) == 0 || !a.Attachment.ForWaypoints() {
				return nil
			}
			return append(t.enforcers(ctx, a.Attachment), anyWaypoint)
		})
	t.findRuleUses()
}

// Callers lists the Gateways whose proxies send to a service, in order.
func (t *Translator) Callers(ctx *krt.Context, service model.ServiceRef) (gateways []model.Key) {
	for use := range t.usage.byService.Fetch(ctx, service) {
		gateways = append(gateways, use.gateway)
	}
	slices.SortFunc(gateways, model.Key.Compare)
	return gateways
}

// IsCalled reports whether [Translator.Callers] has any.
func (t *Translator) IsCalled(ctx *krt.Context, service model.ServiceRef) bool {
	_, called := t.usage.callers.Fetch(ctx, service)
	return called
}

// wordFor says what a caller is, for a message.
func (t *Translator) wordFor(ctx *krt.Context, gateway model.Key) string {
	if _, isIngress := t.from.Gateways.Sample(ctx, gateway); isIngress {
		return "gateway"
	}
	return "waypoint"
}

// anyWaypoint stands for some waypoint or other, in [usage.authenticating].
var anyWaypoint model.Key

// enforcers lists the Gateways at which a policy applies, apart from those of a GatewayClass.
func (t *Translator) enforcers(ctx *krt.Context, attachment attach.Attachment) (gateways []model.Key) {
	if !attachment.ForWaypoints() {
		return t.from.Gateways.Enforcers(ctx, attachment).Gateways
	}
	for _, target := range attachment.Targets() {
		gateways = append(gateways, t.from.Waypoints.Enforcers(ctx, target)...)
	}
	return gateways
}

// allEnforcers has those of a GatewayClass too.
func (t *Translator) allEnforcers(ctx *krt.Context, attachment attach.Attachment) []model.Key {
	gateways := t.enforcers(ctx, attachment)
	if slices.ContainsFunc(attachment.Targets(), func(to attach.Target) bool {
		return to.Kind == attach.KindGatewayClass
	}) {
		gateways = append(gateways, t.from.Waypoints.Own(ctx)...)
	}
	return gateways
}

func (t *Translator) patchUses(ctx *krt.Context, _ model.Key, f *envoyfilter.Filter) (uses []serviceUse) {
	hosts := f.Hosts()
	for _, gateway := range t.allEnforcers(ctx, f.Attachment) {
		for _, host := range hosts {
			if service, exists := t.from.Entries.Resolve(ctx, host, gateway.Namespace); exists {
				uses = append(uses, serviceUse{gateway, service})
			}
		}
	}
	return uses
}

func (t *Translator) keyServerUses(ctx *krt.Context, _ model.Key, a *istioapi.Authentication) (uses []serviceUse) {
	gateways := t.allEnforcers(ctx, a.Attachment)
	for _, rule := range a.Rules {
		for _, gateway := range gateways {
			if rule.Remote == nil {
				break
			}
			if server, _ := t.from.Upstreams.KeyServer(ctx, gateway, rule); server.Service != (model.ServiceRef{}) {
				uses = append(uses, serviceUse{gateway, server.Service})
			}
		}
	}
	return uses
}

// providerUses counts every provider, since any policy or Telemetry may come to name it.
func (t *Translator) providerUses(ctx *krt.Context, gateway model.Key, _ struct{}) (uses []serviceUse) {
	for _, p := range t.from.Settings.Fetch(ctx).Observability.Providers {
		if address := provider.AddressOf(p); address != nil {
			if u, cause := t.from.Upstreams.Provider(ctx, address.GetService(), address.GetPort()); cause == "" {
				uses = append(uses, serviceUse{gateway, u.Service})
			}
		}
	}
	return uses
}

// podLabels leaves out the label that changes with each rollout. With no pod, it has the labels that one would inherit.
func (t *Translator) podLabels(ctx *krt.Context, key model.Key, gateway *model.Gateway) (krt.Labels, bool) {
	var common map[string]string
	own := Sample(key).Labels
	for _, pod := range t.from.Cache.Selected(ctx, krt.Scoped{Scope: key.Namespace, Labels: own}, true) {
		if common == nil {
			common = maps.Collect(pod.Labels.All())
		}
		maps.DeleteFunc(common, func(name, value string) bool { return pod.Labels.Get(name) != value })
	}
	if common == nil {
		common = maps.Collect(gateway.Labels.All())
		maps.Insert(common, own.All())
	}
	delete(common, appsv1.DefaultDeploymentUniqueLabelKey)
	return krt.NewLabels(common), true
}

// callerOf describes a waypoint or an ingress gateway as DestinationRules select it.
func (t *Translator) callerOf(ctx *krt.Context, gateway model.Key) krt.Scoped {
	if p, isIngress := t.from.Gateways.Sample(ctx, gateway); isIngress {
		return krt.Scoped{Scope: p.Namespace, Labels: p.Labels}
	}
	labels, _ := t.usage.labels.Fetch(ctx, gateway)
	return krt.Scoped{Scope: gateway.Namespace, Labels: labels}
}

func (t *Translator) findRuleUses() {
	rules := t.from.Inputs.DestinationRules
	anyRule := distinct("any DestinationRule", krt.NewIndex(rules.Collection,
		func(model.Key, *model.DestinationRule) []struct{} { return []struct{}{{}} }))
	t.usage.rules = setOf("DestinationRules in use", t.usage.called,
		func(ctx *krt.Context, use serviceUse, _ struct{}) (uses []ruleUse) {
			if !has(ctx, anyRule, struct{}{}) { // A mesh with no rules is spared the record of each look-up.
				return nil
			}
			service, seen := t.from.Endpoints.Service(ctx, use.service), map[model.Key]bool{}
			caller, isIngress := t.callerOf(ctx, use.gateway), t.from.Gateways.IsGateway(ctx, use.gateway)
			seenSubsets := map[model.Key]bool{}
			for _, host := range t.from.Upstreams.Hostnames(ctx, service) {
				for _, key := range t.from.Upstreams.Rules.WithSubsets(ctx, host, use.service.Key.Namespace, caller) {
					if !seenSubsets[key] && t.originatesTLS(ctx, use) {
						uses = append(uses, subsetUses(key, service.Ports, caller.Scope)...)
					}
					seenSubsets[key] = true
				}
				key := t.from.Upstreams.Rules.For(ctx, host, use.service.Key.Namespace, caller)
				if rule, found := rules.Fetch(ctx, key); found && !seen[key] {
					uses, seen[key] = append(uses, sectionUses(key, rule, service.Ports, isIngress)...), true
					if t.originatesTLS(ctx, use) {
						uses = append(uses, ruleUse{rule: key, section: wholeRule, namespace: caller.Scope})
					}
				}
			}
			return uses
		})
	t.usage.namespaces = krt.NewIndex(t.usage.rules, func(use ruleUse, _ struct{}) []model.Key {
		if use.namespace == "" {
			return nil
		}
		return []model.Key{use.rule}
	})
	t.Wanted = krt.Expand("credentials of DestinationRules", rules.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, rule *model.DestinationRule) map[model.ID]struct{} {
			wanted := map[model.ID]struct{}{}
			for _, named := range t.credentialsOf(ctx, key, rule) {
				for _, id := range named.Wants {
					wanted[id] = struct{}{}
				}
			}
			return wanted
		})
}

// credentialsOf resolves a rule's credentials for each namespace whose proxies apply it.
func (t *Translator) credentialsOf(
	ctx *krt.Context, key model.Key, rule *model.DestinationRule,
) (all []upstream.Credentials) {
	sections := slices.DeleteFunc(istioapi.Sections(rule.Spec),
		func(s istioapi.Section) bool { return s.Policy.GetTls() == nil })
	if len(sections) == 0 {
		return nil
	}
	for use := range t.usage.namespaces.Fetch(ctx, key) {
		for _, section := range sections {
			if use.subsets == (section.Subset != "") {
				all = append(all, t.from.Upstreams.Credentials(ctx, use.namespace, section.Policy))
			}
		}
	}
	return all
}

// originatesTLS is false for a gateway that leaves that to the service's waypoint.
func (t *Translator) originatesTLS(ctx *krt.Context, use serviceUse) bool {
	p, isIngress := t.from.Gateways.Sample(ctx, use.gateway)
	return !isIngress || !t.from.Upstreams.AlwaysThroughWaypoint(ctx, p, use.service)
}

func subsetUses(key model.Key, ports []model.ServicePort, namespace string) []ruleUse {
	uses := []ruleUse{
		{rule: key, subsets: true, section: wholeRule},
		{rule: key, subsets: true, section: wholeRule, namespace: namespace},
	}
	for _, port := range ports {
		uses = append(uses, ruleUse{rule: key, subsets: true, section: int(port.Number)})
	}
	return uses
}

// sectionUses takes every port to carry HTTP at an ingress gateway, where the kind of route decides that.
func sectionUses(key model.Key, rule *model.DestinationRule, ports []model.ServicePort, ingress bool) []ruleUse {
	uses, own := []ruleUse{{rule: key, section: wholeRule}}, map[uint16]int{}
	for _, settings := range rule.Spec.GetTrafficPolicy().GetPortLevelSettings() {
		own[uint16(settings.GetPort().GetNumber())] = int(settings.GetPort().GetNumber())
	}
	for _, port := range ports {
		section := own[port.Number]
		uses = append(uses, ruleUse{rule: key, section: section},
			ruleUse{rule: key, section: section, http: ingress || !port.Traffic().Opaque()})
	}
	return uses
}
