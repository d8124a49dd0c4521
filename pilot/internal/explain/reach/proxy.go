package reach

import (
	"regexp"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
)

// The roles of a proxy, as messages call them.
const (
	roleWaypoint = "waypoint"
	roleGateway  = "gateway"
)

// maxProxies is how many waypoints and gateways a connection is followed through, since routes can form a loop.
const maxProxies = 4

// proxy is what a waypoint and an ingress gateway have in common.
type proxy struct {
	role      string
	clusters  map[ir.Upstream]ir.Cluster
	endpoints map[ir.Upstream][]ir.Locality
	// withheld says why a cluster does not have some ready endpoints.
	withheld map[ir.Upstream][]upstream.Withheld
	// shortlists and allowing are worked out once for each list of rules and of policies, under its first item.
	shortlists  map[*ir.Rule]*shortlist
	allowing    map[*ir.Policy][]report.Rule
	expressions map[string]*regexp.Regexp
}

func newProxy(
	role string, clusters map[ir.Upstream]ir.Cluster, endpoints map[ir.Upstream][]ir.Locality,
	withheld map[ir.Upstream][]upstream.Withheld,
) *proxy {
	return &proxy{
		role: role, clusters: clusters, endpoints: endpoints, withheld: withheld,
		shortlists: map[*ir.Rule]*shortlist{}, allowing: map[*ir.Policy][]report.Rule{},
		expressions: map[string]*regexp.Regexp{},
	}
}

func (p *proxy) indexRules(rules ir.Authorization) {
	for _, list := range [...][]ir.Rule{rules.Deny, rules.Allow} {
		if s := newShortlist(list, func(r ir.Rule) []string { return namedByPredicate(r.Caller) }); s != nil {
			p.shortlists[&list[0]] = s
		}
	}
	if len(rules.Policies) > 0 {
		p.allowing[&rules.Policies[0]] = p.allowPolicies(rules.Policies)
	}
}

// allowPolicies names the ALLOW policies among some.
func (p *proxy) allowPolicies(policies []ir.Policy) (allowing []report.Rule) {
	if len(policies) > 0 && p.allowing[&policies[0]] != nil {
		return p.allowing[&policies[0]]
	}
	for _, policy := range policies {
		if policy.Allow {
			allowing = append(allowing, ruleOf(KindAuthorization, policy.Key))
		}
	}
	return allowing
}

// onwardFrom returns the attempt of a proxy's pod to pass a connection on.
func (a attempt) onwardFrom(pod *Workload) attempt {
	return attempt{
		Mesh: a.Mesh, caller: caller{party: &pod.party}, forwarded: a.forwarded, onePod: a.onePod, byProxy: true,
		pastRefusals: a.pastRefusals, proxies: a.proxies + 1,
	}
}

// tooDeep is the decision of a proxy that is not followed.
func tooDeep() decision {
	return because(maybe(topic{name: "the rest of the path"}, admits, "the request"),
		"it has passed %d proxies already, so the routes may form a loop", maxProxies)
}
