package reach

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/draft"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// This file suggests a policy for a request that an ingress gateway refuses.

// broadPolicies lists those of some policies that apply to a gateway only because they have no selector.
func (m *Mesh) broadPolicies(rules []report.Rule) (broad []*Policy) {
	for _, rule := range rules {
		if p := m.Policies[rule.Namespace+"/"+rule.Name]; p != nil && p.Scope != security.Scope_WORKLOAD_SELECTOR {
			broad = append(broad, p)
		}
	}
	return broad
}

// edgeFixes suggests a policy for a request that no ALLOW rule of a gateway matches. If the gateway has no ALLOW policy
// of its own, that opens the whole host, since a gateway is there for everyone. Otherwise it admits the least.
func (m *Mesh) edgeFixes(h *hop) []report.Fix {
	l, host := h.edge.listener, h.request.hostname()
	s := newSuggestion()
	rule, target := &s.Spec.Rules[0], h.to.Group
	switch {
	case l != nil && l.api != nil:
		gateway := l.api.Gateway
		s.Metadata.Namespace, target = gateway.Namespace, "gateway/"+SiteName(gateway)
		s.Spec.TargetRefs = []draft.Target{draft.Gateway(gateway.Name)}
	case !h.edge.port.hasServers:
		return []report.Fix{{Advice: "Give the gateway an ALLOW policy with a targetRef to its Gateway. " +
			"To see one, ask about a URL that one of its listeners is for."}}
	default: // No targetRef can name one of Istio's Gateways.
		s.Metadata.Namespace, s.Spec.Selector = h.to.Namespace, m.selectorOf(h.to)
		if s.Spec.Selector == nil || h.http && host == nil {
			return []report.Fix{{Advice: "Give the gateway an ALLOW policy that selects its pods, in their " +
				"namespace. To see one, ask about a URL that one of its servers is for."}}
		}
	}
	if name := h.request.serverName; h.http && host != nil {
		rule.To[0].Operation.Hosts, target = []string{*host, *host + ":*"}, *host
	} else if name != nil && *name != "" && h.edge.port.ByServerName {
		rule.When, target = []draft.Condition{{Key: "connection.sni", Values: []string{*name}}}, *name
	}
	advice := "This policy opens it to every caller:"
	if slices.ContainsFunc(h.rules, func(r report.Rule) bool { return m.broadPolicies([]report.Rule{r}) == nil }) {
		if h.http {
			s.narrowTo(h.request)
		}
		if h.edge.knowsClient {
			rule.From, advice = make([]draft.From, 1), smallestPolicy
			rule.From[0].Source.RemoteIPBlocks = []string{h.from.address(h.ip.Is6()).Addr().String()}
		}
	}
	return []report.Fix{{Advice: advice, Manifest: m.write(&s, h, target, h.port)}}
}
