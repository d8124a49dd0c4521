package ingress

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the listeners at which policies admit no client.

// maxJudged bounds the work for one policy's change, which is judged once for each port of each kind of pod.
const maxJudged = 64

// diagnoseClosed reports the ports on which policies admit nothing. Unlike a waypoint, a gateway takes the policies
// that have no targetRefs, so a default-deny that was written for the pods beside it closes it too.
func (t *Translator) diagnoseClosed(ctx *krt.Context, gateway model.Key, f fleet) (list []diag.Diagnostic) {
	profiles := map[ir.Proxy]*profile{}
	for key, p := range t.byGateway.Fetch(ctx, gateway) {
		profiles[key.Name] = p
	}
	closers, open, judged := map[entrance]closure{}, map[entrance]bool{}, 0
	for _, p := range f.proxies {
		guards := t.guards(ctx, p, gateway)
		for _, port := range profiles[p].ports {
			at := entrance{port.called, port.http}
			if port.off || open[at] {
				continue
			}
			var found closure
			if judged++; judged <= maxJudged {
				found = closureOf(guards.rulesAt(port))
			}
			closers[at], open[at] = found, found == closure{}
		}
	}
	ports := map[closure][]string{}
	for at, found := range closers {
		other := entrance{at.port, !at.http}
		switch _, shared := closers[other]; {
		case open[at]:
		case open[other] && !at.http:
			if listeners, ofAPI := t.from.Gateways.Listeners.Fetch(ctx, gateway); ofAPI {
				list = append(list, closedBesideHTTPS(listeners, at.port, found))
			}
		case !open[other] && (at.http || !shared):
			ports[found] = append(ports[found], strconv.Itoa(int(at.port)))
		}
	}
	for found, numbers := range ports {
		list = append(list, diag.New(diag.Unreachable, diag.Warning, "This gateway refuses every client on port %s, "+
			"because %s.", diag.Some(numbers), found.cause).WithRemedy(found.remedy).Quietly())
	}
	slices.SortFunc(list, func(a, b diag.Diagnostic) int { return cmp.Compare(a.Message, b.Message) })
	return diag.Abridge(list)
}

// entrance is the listeners on a port that read HTTP, or those that do not. HTTPS and TLS listeners can share a port.
type entrance struct {
	port uint16
	http bool
}

// closedBesideHTTPS reports the TLS listeners of a port whose HTTPS listeners are open. A rule can tell them apart only
// by the server name.
func closedBesideHTTPS(listeners []*gatewayapi.Listener, port uint16, found closure) diag.Diagnostic {
	var names, tls, https []string
	for _, l := range listeners {
		switch {
		case l.Port != port || !l.Claims:
		case l.Protocol == gatewayapi.ProtocolHTTPS:
			https = append(https, l.Host())
		default:
			names, tls = append(names, l.Name), append(tls, l.Host())
		}
	}
	// A wildcard of one protocol may cover a hostname of the other, and then only the other's hostnames will do.
	hosts, ofTLS, ofHTTPS := tls, "values", "notValues"
	if coversAny(tls, https) {
		hosts, ofTLS, ofHTTPS = https, ofHTTPS, ofTLS
	}
	when := func(field string) string {
		quoted := make([]string, len(hosts))
		for i, host := range hosts {
			quoted[i] = strconv.Quote(host)
		}
		return fmt.Sprintf("when: [{key: connection.sni, %s: [%s]}]", field, diag.Some(quoted))
	}
	switch {
	case found.by == notByRule:
	case coversAny(tls, https) && coversAny(https, tls):
		found.remedy = "Unless that is meant, give the TLS listeners a port of their own."
	case found.by == byDeny:
		found.remedy = "A TLS listener reads no HTTP, so an HTTP condition in a DENY always matches there. Unless " +
			"that is meant, add this to the rule: " + when(ofHTTPS) + "."
	default:
		found.remedy = fmt.Sprintf("A TLS listener reads no HTTP, so an HTTP condition in an ALLOW never matches "+
			"there. Unless that is meant, add an ALLOW rule for that port with %s.", when(ofTLS))
	}
	return diag.New(diag.Unreachable, diag.Warning, "This gateway refuses every client of TLS listener %.600s on "+
		"port %d, because %s.", diag.Some(names), port, found.cause).WithRemedy(found.remedy).Quietly()
}

// coversAny reports whether a wildcard among some hostnames covers one of some others.
func coversAny(wide, narrow []string) bool {
	has := make(map[string]bool, len(wide))
	for _, host := range wide {
		has[host] = true
	}
	for _, host := range narrow {
		for wider := range gatewayapi.Widening(host) {
			if has[wider] {
				return true
			}
		}
	}
	return false
}

func (g *guards) rulesAt(port podPort) ir.Authorization {
	if port.http {
		return g.authorizer(istioapi.HTTP, port.EdgeRules).Result()
	}
	return g.connections(port.tls, port.EdgeRules)
}

// closure is why some rules admit nothing. It is zero if they may admit something.
type closure struct {
	by            closedBy
	cause, remedy string
}

type closedBy uint8

const (
	notByRule closedBy = iota
	byDeny
	byNoAllow
)

func closureOf(rules ir.Authorization) closure {
	for _, rule := range rules.Deny {
		switch {
		case rule.Caller != ir.Always || rule.Call != ir.Always:
		case rule.Source.Kind == "":
			return closure{
				notByRule, "a RequestAuthentication requires a token, and that port carries no HTTP",
				"Move that listener to a Gateway of its own.",
			}
		case rule.Cause != "":
			return closure{
				notByRule, fmt.Sprintf("spec.rules[%d] of %s matches them all there, and %s", rule.Index, rule.Source,
					rule.Cause), "Narrow the rule by port, or name a provider that can be asked there.",
			}
		case rule.Index < 0:
			return closure{notByRule, rule.Source.String() + " cannot be applied", "Correct that object."}
		default:
			return closure{
				byDeny, fmt.Sprintf("spec.rules[%d] of %s matches them all there", rule.Index, rule.Source),
				"Unless that is meant, narrow the rule by port, or the policy by selector. In a DENY, a test that a " +
					"listener cannot make always matches, and a client with no verified certificate has no identity.",
			}
		}
	}
	at := slices.IndexFunc(rules.Policies, func(p ir.Policy) bool { return p.Allow })
	if at < 0 || len(rules.Allow) > 0 {
		return closure{}
	}
	return closure{
		byNoAllow,
		fmt.Sprintf("%s %s applies to it, and no ALLOW rule can match a client there", authz.KindAuthorization,
			rules.Policies[at].Key),
		"Unless that is meant, add an ALLOW policy " + forGateway +
			". One empty rule, rules: [{}], admits every client.",
	}
}

// How a policy applies to a Gateway of the Gateway API, and to one of Istio's.
const (
	forGateway = "whose targetRefs name this Gateway"
	forPods    = "that selects the gateway's pods, in their namespace"
)
