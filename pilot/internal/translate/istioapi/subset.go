package istioapi

import (
	"cmp"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Applied is what DestinationRules say of a caller's calls to one upstream. It is zero if they say nothing.
type Applied struct {
	// Policy is that of the port, with the subset's laid over it. It may be nil.
	Policy *networkingapi.TrafficPolicy
	// Labels select the subset's endpoints. Undefined means that no rule has the subset, so it has none.
	Labels    krt.Labels
	Undefined bool
	// Rule is the one that decides about TLS, and Unreadable is as in that rule.
	Rule       model.Key
	Unreadable string
	// OwnTLS means that the tls settings are the subset's.
	OwnTLS bool
}

// Apply finds the rules for an upstream, as [Rules.For] does.
func (r *Rules) Apply(ctx *krt.Context, u ir.Upstream, caller krt.Scoped) Applied {
	rules := r.merged(ctx, u.Hostname, u.Service.Key.Namespace, caller)
	if len(rules) == 0 {
		return Applied{Undefined: u.Subset != ""}
	}
	host := merge(rules)
	a := Applied{Policy: PolicyOf(host.object.Spec, u.Port), Rule: host.Key, Unreadable: host.object.Unreadable}
	if u.Subset == "" {
		return a
	}
	owner, subset := findSubset(rules, u.Subset)
	own, forPort := policyOfPort(subset.GetTrafficPolicy(), u.Port)
	a.Policy, a.Labels, a.Undefined = overlay(a.Policy, own, forPort), krt.NewLabels(subset.GetLabels()), subset == nil
	a.OwnTLS = own.GetTls() != nil
	if subset != nil && a.Unreadable == "" && (a.OwnTLS || owner.object.Unreadable != "") {
		a.Rule, a.Unreadable = owner.Key, owner.object.Unreadable
	}
	return a
}

// overlay follows Istio. Each field of a subset's policy replaces the host's. A subset's settings for a port replace
// all four of the fields that a port can have, even those that they leave out.
func overlay(host, subset *networkingapi.TrafficPolicy, forPort bool) *networkingapi.TrafficPolicy {
	if host == nil || subset == nil {
		return cmp.Or(host, subset)
	}
	inherited := host
	if forPort {
		inherited = nil
	}
	return &networkingapi.TrafficPolicy{
		LoadBalancer:     cmp.Or(subset.GetLoadBalancer(), inherited.GetLoadBalancer()),
		ConnectionPool:   cmp.Or(subset.GetConnectionPool(), inherited.GetConnectionPool()),
		OutlierDetection: cmp.Or(subset.GetOutlierDetection(), inherited.GetOutlierDetection()),
		Tls:              cmp.Or(subset.GetTls(), inherited.GetTls()),
		Tunnel:           cmp.Or(subset.GetTunnel(), host.GetTunnel()),
		ProxyProtocol:    cmp.Or(subset.GetProxyProtocol(), host.GetProxyProtocol()),
		RetryBudget:      cmp.Or(subset.GetRetryBudget(), host.GetRetryBudget()),
	}
}

// HasSubset reports whether the rules that apply to a caller's calls to a host define a subset.
func (r *Rules) HasSubset(ctx *krt.Context, hostname, serviceNamespace string, caller krt.Scoped, name string) bool {
	_, subset := findSubset(r.merged(ctx, hostname, serviceNamespace, caller), name)
	return subset != nil
}

// WithSubsets lists the rules whose subsets count for a caller's calls to a host.
func (r *Rules) WithSubsets(
	ctx *krt.Context, hostname, serviceNamespace string, caller krt.Scoped,
) (keys []model.Key) {
	for _, c := range subsetOrder(r.merged(ctx, hostname, serviceNamespace, caller)) {
		if len(c.object.Spec.GetSubsets()) > 0 {
			keys = append(keys, c.Key)
		}
	}
	return keys
}

// findSubset takes the rules that [merge] takes, and returns the first definition of a name with the rule that has it.
func findSubset(rules []rule, name string) (rule, *networkingapi.Subset) {
	if literal.CheckSubset(name) != nil { // The name becomes part of a cluster's.
		return rule{}, nil
	}
	for _, r := range subsetOrder(rules) {
		for _, subset := range Subsets(r.object.Spec) {
			if subset.GetName() == name {
				return r, subset
			}
		}
	}
	return rule{}, nil
}

// Subsets returns those of a rule that are within the limit.
func Subsets(rule *networkingapi.DestinationRule) []*networkingapi.Subset {
	return rule.GetSubsets()[:min(len(rule.GetSubsets()), limit.Subsets)]
}

// subsetOrder lists the rules whose subsets count: those that select the caller, and then the others. As in Istio, a
// rule that does not merge replaces those before it.
func subsetOrder(rules []rule) []rule {
	var selecting, general []rule
	for _, r := range rules {
		switch {
		case !r.selector.Empty():
			selecting = append(selecting, r)
		case len(general) > 0 && r.mergesInto(general[0]):
			general = append(general, r)
		default:
			general = []rule{r}
		}
	}
	return slices.Concat(selecting, general)
}
