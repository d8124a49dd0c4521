// Package istioapi translates Istio's API into parts of the IR: AuthorizationPolicies into rules,
// RequestAuthentications into JWT providers, and DestinationRules into the settings of clusters. It does not know which
// proxy they are for. The packages waypoint and proxyless put the parts together.
package istioapi

import (
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Rules finds DestinationRules.
type Rules struct {
	mesh *settings.Settings
	// index files each under its namespace and its host. A wildcard is filed without the rest of its first label, so
	// that a look-up tries one key for each label of a host.
	index *krt.Index[model.Key, model.Key, *model.DestinationRule]
}

// New adds an index of the rules that count to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, counts func(*model.DestinationRule) bool) *Rules {
	return &Rules{mesh,
		krt.NewIndex(in.DestinationRules.Collection, func(key model.Key, object *model.DestinationRule) []model.Key {
			if !counts(object) {
				return nil
			}
			at := hostOf(mesh, key, object)
			if dot := strings.IndexByte(at.Name, '.'); entries.IsWildcard(at.Name) && dot >= 0 {
				at.Name = "*" + at.Name[dot:]
			} else if entries.IsWildcard(at.Name) {
				at.Name = "*"
			}
			return []model.Key{at}
		})}
}

// hostOf returns a rule's namespace and its host in full. A name with no dot is a Service of that namespace.
func hostOf(mesh *settings.Settings, key model.Key, object *model.DestinationRule) model.Key {
	at := model.Key{Namespace: key.Namespace, Name: object.Spec.GetHost()}
	if !entries.IsWildcard(at.Name) && !strings.Contains(at.Name, ".") {
		at.Name = mesh.Hostname(at)
	}
	return at
}

// For returns the DestinationRule whose trafficPolicy applies to a caller's calls to a host, or zero. It looks in the
// caller's namespace, the service's and the root one, in that order. In each, the narrowest host wins, and the rules
// for that host are merged.
func (r *Rules) For(ctx *krt.Context, hostname, serviceNamespace string, caller krt.Scoped) model.Key {
	if rules := r.merged(ctx, hostname, serviceNamespace, caller); len(rules) > 0 {
		return merge(rules).Key
	}
	return model.Key{}
}

// merged returns the rules that [Rules.For] picks from, oldest first.
func (r *Rules) merged(ctx *krt.Context, hostname, serviceNamespace string, caller krt.Scoped) []rule {
	patterns := []string{hostname}
	for i, c := range hostname {
		if c == '.' {
			patterns = append(patterns, "*"+hostname[i:])
		}
	}
	patterns = append(patterns, "*")
	root := r.mesh.Fetch(ctx).Root
	for step, namespace := range [...]string{caller.Scope, serviceNamespace, root} {
		if namespace != root && !r.mesh.Discovers(ctx, namespace) {
			continue
		}
		applies := func(c rule) bool {
			// The root namespace's exported rules are the mesh's defaults, so they come last for its own callers too.
			if step == 0 && namespace == root && !c.overridesDefaults() {
				return false
			}
			return c.exportedTo(caller.Scope) && c.selector.Selects(caller.Labels)
		}
		for _, pattern := range patterns {
			if rules := r.narrowest(ctx, model.Key{Namespace: namespace, Name: pattern}, hostname,
				applies); len(rules) > 0 {
				slices.SortFunc(rules, rule.compare)
				return rules
			}
		}
	}
	return nil
}

// HostOf returns a rule's host in full.
func (r *Rules) HostOf(key model.Key, object *model.DestinationRule) string {
	return hostOf(r.mesh, key, object).Name
}

// WhyNot says why [Rules.For] does not pick a rule for its own host, and what to do about that. Proxy is the
// word for the caller, such as "waypoint".
func (r *Rules) WhyNot(
	ctx *krt.Context, key model.Key, object *model.DestinationRule, serviceNamespace, proxy string, caller krt.Scoped,
) (cause, remedy string) {
	move := "Move the rule to namespace " + caller.Scope + "."
	switch own := newRule(key, object); {
	case !slices.Contains([]string{caller.Scope, serviceNamespace, r.mesh.Fetch(ctx).Root}, key.Namespace):
		return "a " + proxy + " reads only the rules of its own namespace, the service's and the root namespace", move
	case !own.selector.Empty() && (key.Namespace != caller.Scope || !own.selector.Selects(caller.Labels)):
		return "spec.workloadSelector does not select the " + proxy +
				"'s pods, which are the ones that call the service",
			"Remove spec.workloadSelector."
	case !own.exportedTo(caller.Scope):
		return "spec.exportTo leaves out the " + proxy + "'s namespace", "Add " + caller.Scope + " to spec.exportTo."
	}
	return "it applies DestinationRule " + r.For(ctx, r.HostOf(key, object), serviceNamespace, caller).String() +
		" instead, and only one rule counts for a host", "Merge the two rules."
}

// narrowest returns, of the rules under one key of the index that apply, those whose host fits hostname most closely.
func (r *Rules) narrowest(ctx *krt.Context, at model.Key, hostname string, applies func(rule) bool) (rules []rule) {
	var longest int
	for key, object := range r.index.Fetch(ctx, at) {
		suffix, wild := strings.CutPrefix(object.Spec.GetHost(), "*")
		if !wild {
			suffix = ""
		}
		c := newRule(key, object)
		if len(suffix) < longest || !strings.HasSuffix(hostname, suffix) || !applies(c) {
			continue
		}
		if len(suffix) > longest {
			rules, longest = nil, len(suffix)
		}
		rules = append(rules, c)
	}
	return rules
}

// PolicyOf follows the API in that a port's settings replace the host's whole, where it can have any.
func PolicyOf(rule *networkingapi.DestinationRule, port uint16) *networkingapi.TrafficPolicy {
	policy, _ := policyOfPort(rule.GetTrafficPolicy(), port)
	return policy
}

// policyOfPort also reports whether the port has its own settings.
func policyOfPort(general *networkingapi.TrafficPolicy, port uint16) (*networkingapi.TrafficPolicy, bool) {
	for _, own := range general.GetPortLevelSettings() {
		if own.GetPort().GetNumber() == uint32(port) {
			return portPolicy(general, own), true
		}
	}
	return general, false
}

func portPolicy(
	general *networkingapi.TrafficPolicy, own *networkingapi.TrafficPolicy_PortTrafficPolicy,
) *networkingapi.TrafficPolicy {
	return &networkingapi.TrafficPolicy{
		LoadBalancer: own.GetLoadBalancer(), ConnectionPool: own.GetConnectionPool(),
		OutlierDetection: own.GetOutlierDetection(), Tls: own.GetTls(),
		Tunnel: general.GetTunnel(), ProxyProtocol: general.GetProxyProtocol(), RetryBudget: general.GetRetryBudget(),
	}
}

// HasTLS reports whether a rule has tls settings for some port of the whole host, or may have some that are not
// understood.
func HasTLS(object *model.DestinationRule) bool {
	policy := object.Spec.GetTrafficPolicy()
	forPort := func(port *networkingapi.TrafficPolicy_PortTrafficPolicy) bool { return port.GetTls() != nil }
	return policy.GetTls() != nil || slices.ContainsFunc(policy.GetPortLevelSettings(), forPort) ||
		object.Unreadable != ""
}
