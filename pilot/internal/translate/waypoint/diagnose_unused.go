package waypoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the waypoints, DestinationRules and settings of services that nothing makes use of.

// DiagnoseGateway reports a waypoint that nothing is bound to.
func (t *Translator) DiagnoseGateway(ctx *krt.Context, key model.Key, gateway *model.Gateway) []diag.Diagnostic {
	if attach.RoleOf(ctx, t.from.Inputs, gateway) != attach.OwnWaypoint || has(ctx, t.usage.gateways, key) ||
		!t.from.Settings.Discovers(ctx, key.Namespace) {
		return nil
	}
	return []diag.Diagnostic{
		diag.NoEffect("", "No service or workload uses this waypoint, so no traffic passes through it.").
			WithRemedy(bindRemedy(key)).Quietly(),
	}
}

func bindRemedy(gateway model.Key) string {
	return fmt.Sprintf("Label a namespace or a Service %s=%s.", config.LabelUseWaypoint, gateway.Name)
}

// DiagnoseRule reports a DestinationRule that no waypoint or gateway applies, or else its parts that none does. If
// policyCounts is false, it leaves out the rule's trafficPolicy.
func (t *Translator) DiagnoseRule(
	ctx *krt.Context, key model.Key, rule *model.DestinationRule, policyCounts bool,
) []diag.Diagnostic {
	applied := func(section int, http bool) bool {
		return has(ctx, t.usage.rules, ruleUse{rule: key, section: section, http: http})
	}
	inSubsets := func(section int) bool {
		return has(ctx, t.usage.rules, ruleUse{rule: key, section: section, subsets: true})
	}
	hasSubsets := len(rule.Spec.GetSubsets()) > 0
	policyUsed, subsetsUsed := policyCounts && applied(wholeRule, false), hasSubsets && inSubsets(wholeRule)
	var list []diag.Diagnostic
	switch {
	case !policyCounts && !hasSubsets:
		return nil
	case !policyUsed && !subsetsUsed:
		d := t.whyUnapplied(ctx, key, rule)
		if hasSubsets && d.Code != diag.NotFound {
			d.Message += " Only proxyless gRPC clients can use its subsets."
		} else if istioapi.HasTLS(rule) && d.Code != diag.NotFound {
			d.Message += " Only proxyless gRPC clients can use its tls settings."
		}
		return []diag.Diagnostic{d.Quietly()}
	}
	for _, named := range t.credentialsOf(ctx, key, rule) {
		if named.Fault != "" {
			list = append(list,
				diag.New(diag.NotFound, diag.Error, "Nothing is sent to this host, because %s.", named.Fault).
					At("spec.trafficPolicy").
					WithRemedy("Put the Secret in the namespace of the waypoint or the gateway."))
		}
	}
	slices.SortFunc(list, func(a, b diag.Diagnostic) int { return strings.Compare(a.Message, b.Message) })
	list = slices.Compact(list)
	for _, s := range istioapi.Sections(rule.Spec) {
		ofSubset := s.Subset != ""
		if ofSubset && (!subsetsUsed || s.Port == 0) || !ofSubset && !policyUsed {
			continue
		}
		switch used := ofSubset && inSubsets(int(s.Port)) || !ofSubset && applied(int(s.Port), false); {
		case used && ofSubset:
		case !used && s.Port != 0:
			list = append(list, diag.New(diag.NeverMatches, diag.Warning,
				"%s has no effect, because the service has no TCP port %d.", s.Field, s.Port).At(s.Field).
				WithRemedy("Give the port of the Service or ServiceEntry, and not its targetPort."))
		case !used && len(s.PortFields()) > 0:
			list = append(list, diag.NoEffect(s.Field, "%s: no port gets %s, because each has portLevelSettings, "+
				"and those replace the general settings whole.", s.Field, diag.Some(s.PortFields())).
				WithRemedy("Repeat those settings under portLevelSettings."))
		case used && !applied(int(s.Port), true) && len(s.HTTPFields()) > 0:
			list = append(list, diag.NoEffect(s.Field, "%s: the waypoint ignores %s, because it reads no HTTP on the "+
				"ports that these settings are for.", s.Field, diag.Some(s.HTTPFields())).WithRemedy(declareHTTP))
		}
	}
	if subsetsUsed {
		return append(diag.Abridge(list), t.emptySubsets(ctx, key, rule)...)
	}
	if hasSubsets {
		list = append(list, diag.NoEffect("spec.subsets", "spec.subsets has no effect at waypoints and gateways: a "+
			"newer rule for this host has another exportTo, or each gateway sends through the service's waypoint.").
			Quietly())
	}
	return diag.Abridge(list)
}

// emptySubsets reports those that select none of the endpoints of a rule's host. A rule for a wildcard is left alone,
// since it can be for many services.
func (t *Translator) emptySubsets(
	ctx *krt.Context, key model.Key, rule *model.DestinationRule,
) (list []diag.Diagnostic) {
	host := t.from.Upstreams.Rules.HostOf(key, rule)
	ref, exists := t.from.Entries.Resolve(ctx, host, key.Namespace)
	service := t.from.Endpoints.Service(ctx, ref)
	// Where the proxy goes by the request, there are no endpoints to select.
	if !exists || !t.from.Upstreams.MayRouteTo(ctx, ir.Upstream{Service: ref}) {
		return nil
	}
	// Each subset is compared with each endpoint that is written down. Only warnings are lost by these limits.
	const maxSubsets, maxListed = 64, 2000
	if len(service.Ports) == 0 ||
		len(t.from.Endpoints.Listed(ctx, service, host, service.Ports[0].Number)) > maxListed {
		return nil
	}
	for i, subset := range rule.Spec.GetSubsets()[:min(len(rule.Spec.GetSubsets()), maxSubsets)] {
		if labels := krt.NewLabels(subset.GetLabels()); !labels.Empty() &&
			!t.from.Endpoints.Any(ctx, service.Subset(labels), host) {
			list = append(list, diag.New(diag.EmptySubset, diag.Warning, "Subset %.63q selects no endpoint of %s, so "+
				"what a route sends to it fails.", subset.GetName(), ref).At(istioapi.SubsetField(i)+".labels").
				Quietly())
		}
	}
	return diag.Abridge(list)
}

const declareHTTP = "If a port carries plain HTTP, say so in its name, appProtocol or protocol."

func (t *Translator) whyUnapplied(ctx *krt.Context, key model.Key, rule *model.DestinationRule) diag.Diagnostic {
	host := t.from.Upstreams.Rules.HostOf(key, rule)
	service, exists := t.from.Entries.Resolve(ctx, host, key.Namespace)
	gateway, called := t.usage.callers.Fetch(ctx, service)
	switch {
	case !exists && entries.IsWildcard(host):
		return diag.New(diag.NeedsWaypoint, diag.Warning, "This rule has no effect: no waypoint or gateway applies it "+
			"to a host under %.100q, and ztunnel does not read DestinationRules.", host).At("spec.host")
	case !exists:
		return diag.New(diag.NotFound, diag.Warning,
			"This rule has no effect: no Service or ServiceEntry has the host %.300q.", host).At("spec.host").
			WithRemedy("Correct spec.host. Write a Service of another namespace in full, as " +
				t.from.Settings.Hostname(model.Key{Namespace: "NAMESPACE", Name: "NAME"}) + ".")
	case !called:
		return diag.New(diag.NeedsWaypoint, diag.Warning,
			"This rule has no effect: %s has no waypoint, and ztunnel does not read DestinationRules.", service).
			At("spec.host")
	}
	proxy := t.wordFor(ctx, gateway)
	cause, remedy := t.from.Upstreams.Rules.WhyNot(ctx, key, rule, service.Key.Namespace, proxy,
		t.callerOf(ctx, gateway))
	return diag.NoEffect("spec", "This rule has no effect on %s %s, because %s.", proxy, gateway, cause).
		WithRemedy(remedy)
}

// DiagnoseBackendTLS reports the targets of a BackendTLSPolicy for which some caller takes its TLS from a
// DestinationRule instead. Each has the target's index as its parent.
func (t *Translator) DiagnoseBackendTLS(ctx *krt.Context, policy *model.BackendTLSPolicy) (list []diag.Diagnostic) {
	for i, target := range policy.Targets[:min(len(policy.Targets), diag.MaxAlike*2)] {
		for _, gateway := range t.Callers(ctx, target.Service) {
			if rule, port := t.ruleWithTLS(ctx, gateway, target); port != 0 {
				d := diag.New(diag.Overridden, diag.Warning, "This policy has no effect on port %d of %s at %s %s, "+
					"because DestinationRule %s sets tls there, and goes first.", port, target.Service,
					t.wordFor(ctx, gateway), gateway, rule).At("spec.targetRefs").
					WithRemedy("Remove tls from the DestinationRule, or delete this policy.")
				d.Status.Parent = i
				list = append(list, d)
				break
			}
		}
	}
	return list
}

// ruleWithTLS finds a port of a target to which a DestinationRule has a Gateway's proxies originate TLS, or 0.
func (t *Translator) ruleWithTLS(ctx *krt.Context, gateway model.Key, target model.BackendTarget) (model.Key, uint16) {
	service := t.from.Endpoints.Service(ctx, target.Service)
	if upstream.PortsByHosts(service) > limit.WaypointPorts ||
		!t.originatesTLS(ctx, serviceUse{gateway, target.Service}) {
		return model.Key{}, 0
	}
	for _, host := range t.from.Upstreams.Hostnames(ctx, service) {
		key := t.from.Upstreams.Rules.For(ctx, host, target.Service.Key.Namespace, t.callerOf(ctx, gateway))
		rule, exists := t.from.Inputs.DestinationRules.Fetch(ctx, key)
		for _, port := range service.Ports {
			if exists && cmp.Or(target.PortName, port.Name) == port.Name &&
				istioapi.ClientTLS(istioapi.PolicyOf(rule.Spec, port.Number), host, nil) != nil {
				return key, port.Number
			}
		}
	}
	return model.Key{}, 0
}

// DiagnoseAffinity reports a Service that asks for session affinity, unless its waypoint provides that.
func (t *Translator) DiagnoseAffinity(ctx *krt.Context, key model.Key, s *model.Service) []diag.Diagnostic {
	if !s.SessionAffinity || len(s.VIPs) == 0 || !t.from.Settings.Discovers(ctx, key.Namespace) {
		return nil
	}
	ref := model.ServiceRef{Key: key}
	binding := t.from.Waypoints.ForService(ctx, ref)
	var rule *networkingapi.DestinationRule
	if binding.Bound() {
		rule = t.ruleAt(ctx, binding.Gateway, ref, t.from.Settings.Hostname(key))
	}
	unhashed := func(port model.ServicePort) bool {
		_, hashed := istioapi.HashKey(istioapi.PolicyOf(rule, port.Number))
		return !hashed
	}
	ports := t.from.Endpoints.Service(ctx, ref).Ports
	if !slices.ContainsFunc(ports[:min(len(ports), limit.WaypointPorts)], unhashed) {
		return nil
	}
	return []diag.Diagnostic{diag.NoEffect("spec.sessionAffinity", "spec.sessionAffinity has no effect on callers in "+
		"the mesh: kube-proxy applies it, and their connections do not pass through kube-proxy.").
		WithRemedy("Bind the Service to a waypoint, and add a DestinationRule with " +
			"trafficPolicy.loadBalancer.consistentHash.useSourceIp: true.").Quietly()}
}

// ruleAt is the DestinationRule that a waypoint would apply to a host, or nil.
func (t *Translator) ruleAt(
	ctx *krt.Context, gateway model.Key, service model.ServiceRef, host string,
) *networkingapi.DestinationRule {
	key := t.from.Upstreams.Rules.For(ctx, host, service.Key.Namespace, t.callerOf(ctx, gateway))
	if rule, exists := t.from.Inputs.DestinationRules.Fetch(ctx, key); exists {
		return rule.Spec
	}
	return nil
}

// DiagnoseEntryUse reports a ServiceEntry, or a field of it, whose effect depends on a waypoint that does not use it.
func (t *Translator) DiagnoseEntryUse(ctx *krt.Context, s *entries.Service) (list []diag.Diagnostic) {
	ref, spec := model.ServiceRef{Key: s.Key, Entry: true}, s.Spec
	service := t.from.Endpoints.Service(ctx, ref)
	gateway, called := t.usage.callers.Fetch(ctx, ref)
	hasEndpoints := len(spec.GetEndpoints()) > 0 || spec.GetWorkloadSelector() != nil
	// For a host with endpoints and no address, ztunnel's DNS proxy gives those of the endpoints.
	if bare, _ := t.from.Entries.Addressless(ctx, s); len(bare) > 0 && !hasEndpoints && !called {
		list = append(list, diag.NoEffect("spec.addresses", "This entry has no effect on %s: it has no address there, "+
			"and ztunnel recognises a service only by the address that is called.", diag.Some(bare)).
			WithRemedy(entries.AddressRemedy(s)).Quietly())
	}
	routed := called && t.from.Routes.Matches(ctx, ref)+t.virtualMatches(ctx, serviceUse{gateway, ref}) > 0
	if spec.GetResolution() == networkingapi.ServiceEntry_STATIC && !hasEndpoints && !routed {
		list = append(list, diag.Differs("spec.endpoints",
			"Calls to this entry fail, because it has resolution STATIC and no endpoints.").
			WithRemedy("Add endpoints or a workloadSelector, or use resolution DNS.").Quietly())
	}
	if len(spec.GetSubjectAltNames()) == 0 || s.MayTunnel() || upstream.PortsByHosts(service) > limit.WaypointPorts {
		return list
	}
	if called && slices.ContainsFunc(t.from.Upstreams.Hostnames(ctx, service), func(host string) bool {
		rule := t.ruleAt(ctx, gateway, ref, host)
		return slices.ContainsFunc(service.Ports, func(port model.ServicePort) bool {
			return istioapi.ClientTLS(istioapi.PolicyOf(rule, port.Number), host, nil) != nil
		})
	}) {
		return list
	}
	return append(list, diag.NoEffect("spec.subjectAltNames", "spec.subjectAltNames has no effect, "+
		"because no ztunnel, waypoint or gateway makes a TLS connection to this entry's endpoints.").
		WithRemedy("Bind the entry to a waypoint, and add a DestinationRule with tls.mode SIMPLE.").Quietly())
}
