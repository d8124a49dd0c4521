package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the listeners that are valid, and that no client can use all the same.

// DiagnoseGateway reports what a Gateway's proxies do not serve, and the ports that policies close.
func (t *Translator) DiagnoseGateway(ctx *krt.Context, key model.Key) []diag.Diagnostic {
	list, _ := t.ofGateway.Fetch(ctx, key)
	return list
}

func (t *Translator) diagnoseFleet(ctx *krt.Context, key model.Key, f fleet) (list []diag.Diagnostic, _ bool) {
	site, _ := t.from.Gateways.Sites.Fetch(ctx, key)
	if gateway, _ := t.from.Inputs.Gateways.Fetch(ctx, key); site.Manual {
		list = t.diagnoseServices(ctx, site, f)
	} else if gateway.Ingress.Manual && f.foreseen {
		list = append(list, diag.Differs("spec.addresses", "No proxy is deployed for this Gateway, because "+
			"spec.addresses has several IP addresses.").Quietly().
			WithRemedy("Keep one of them, or name the Service of your own proxies in an address of type Hostname."))
	}
	if f.refusedAccount != "" {
		list = append(list, diag.Differs("metadata.annotations", "No pod serves this Gateway, because its pods have "+
			"the service account %s, and not %s.", f.refusedAccount, site.Account).Quietly().
			WithRemedy("Give them that account, or name theirs in the annotation "+config.AnnotationGatewayAccount+"."))
	}
	list = slices.Concat(list, t.diagnoseDisplaced(ctx, key, f), t.diagnoseClosed(ctx, key, f))
	return list, len(list) > 0
}

func (t *Translator) diagnoseDisplaced(ctx *krt.Context, gateway model.Key, f fleet) (list []diag.Diagnostic) {
	displaced := map[gatewayapi.ListenerKey]model.Key{}
	for _, p := range f.proxies {
		if len(t.Sites(ctx, p)) > 1 {
			maps.Copy(displaced, t.Layout(ctx, p).Displaced)
		}
	}
	listeners, _ := t.from.Gateways.Listeners.Fetch(ctx, gateway)
	for _, l := range listeners {
		if other, is := displaced[l.Key]; is {
			list = append(list, diag.NoEffect("spec.listeners", "Requests to %.600s get 404, because its proxies serve "+
				"that port for the older Gateway %s, and different policies target the two Gateways.", l, other).
				WithRemedy("Use HTTPS or another port, or name both Gateways in the targetRefs of each policy."))
		}
	}
	return diag.Abridge(list)
}

// diagnoseServices is for a Gateway whose owner deploys its proxies.
func (t *Translator) diagnoseServices(ctx *krt.Context, site *gatewayapi.Site, f fleet) (list []diag.Diagnostic) {
	const field = "spec.addresses"
	listeners, _ := t.from.Gateways.Listeners.Fetch(ctx, site.Key)
	exposed, usable := map[uint16]bool{}, []string(nil)
	for _, key := range site.Services {
		switch service, exists := t.from.Inputs.Services.Fetch(ctx, key); {
		case !exists:
			list = append(list, diag.New(diag.NotFound, diag.Error, field+": there is no Service %s, so that address "+
				"leads to no proxy.", key).At(field).Quietly())
		case service.Selector.Empty():
			list = append(list, diag.NoEffect(field, field+": Service %s leads to no proxy, because it has no "+
				"selector.", key).WithRemedy("Select the gateway's pods in the Service."))
		default:
			usable = append(usable, key.String())
			for _, port := range t.from.Endpoints.Service(ctx, model.ServiceRef{Key: key}).Ports {
				exposed[port.Number] = true
			}
		}
	}
	placed := map[gatewayapi.ListenerKey]bool{}
	for _, p := range f.proxies {
		for _, l := range slices.Concat(slices.Collect(maps.Values(t.Layout(ctx, p).Ports))...) {
			placed[l.Key] = true
		}
	}
	reported := map[uint16]bool{}
	for _, l := range listeners {
		switch {
		case usable == nil || !l.Claims || placed[l.Key] || reported[l.Port]:
			continue
		case !exposed[l.Port]:
			list = append(list, diag.NoEffect("spec.listeners", "Nothing listens for %.600s, because Service %s has no "+
				"TCP port %d.", l, diag.Some(usable), l.Port).WithRemedy("Add that port to the Service."))
		case !f.foreseen: // Only a pod can tell the number of a named port.
			list = append(list, diag.NoEffect("spec.listeners", "Nothing listens for %.600s, because the pods cannot "+
				"use the targetPort of port %d: they do not declare that name, or the proxy or another listener has "+
				"that port.", l, l.Port).WithRemedy("Give the Service's port another targetPort."))
		}
		reported[l.Port] = true
	}
	return diag.Abridge(list)
}

// maxJudged bounds the work for one policy's change, which is judged once for each port of each kind of pod.
const maxJudged = 64

// diagnoseClosed reports the ports on which policies admit nothing. Unlike a waypoint, a gateway takes the policies
// that have no targetRefs, so a default-deny that was written for the pods beside it closes it too.
func (t *Translator) diagnoseClosed(ctx *krt.Context, gateway model.Key, f fleet) (list []diag.Diagnostic) {
	profiles := map[ir.Proxy]*profile{}
	for key, p := range t.byGateway.Fetch(ctx, gateway) {
		profiles[key.Name] = p
	}
	closers, open, judged := map[uint16]closure{}, map[uint16]bool{}, 0
	for _, p := range f.proxies {
		guards := t.guards(ctx, p, gateway)
		for _, port := range profiles[p].ports {
			if port.off || open[port.called] {
				continue
			}
			var found closure
			if judged++; judged <= maxJudged {
				found = closureOf(guards.rulesAt(port))
			}
			closers[port.called], open[port.called] = found, found == closure{}
		}
	}
	ports := map[closure][]string{}
	for number, found := range closers {
		if !open[number] {
			ports[found] = append(ports[found], strconv.Itoa(int(number)))
		}
	}
	for found, numbers := range ports {
		list = append(list, diag.New(diag.Unreachable, diag.Warning, "This gateway refuses every client on port %s, "+
			"because %s.", diag.Some(numbers), found.cause).WithRemedy(found.remedy).Quietly())
	}
	slices.SortFunc(list, func(a, b diag.Diagnostic) int { return cmp.Compare(a.Message, b.Message) })
	return diag.Abridge(list)
}

func (g *guards) rulesAt(port podPort) ir.Authorization {
	if port.http {
		return g.authorizer(istioapi.HTTP, port.EdgeRules).Result()
	}
	return g.connections(port.tls, port.EdgeRules)
}

// closure is why some rules admit nothing. It is zero if they may admit something.
type closure struct{ cause, remedy string }

func closureOf(rules ir.Authorization) closure {
	for _, rule := range rules.Deny {
		switch {
		case rule.Caller != ir.Always || rule.Call != ir.Always:
		case rule.Source.Kind == "":
			return closure{
				"a RequestAuthentication requires a token, and that port carries no HTTP",
				"Move that listener to a Gateway of its own.",
			}
		case rule.Index < 0:
			return closure{rule.Source.String() + " cannot be applied", "Correct that object."}
		default:
			return closure{
				fmt.Sprintf("spec.rules[%d] of %s matches them all there", rule.Index, rule.Source),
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
		fmt.Sprintf("%s %s applies to it, and no ALLOW rule can match a client there", authz.KindAuthorization,
			rules.Policies[at].Key),
		"Unless that is meant, add an ALLOW policy whose targetRefs name this Gateway. One empty rule, rules: [{}], " +
			"admits every client.",
	}
}
