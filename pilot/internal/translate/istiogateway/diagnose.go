package istiogateway

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports what of a VirtualService the servers of its Gateways do not take.

func (g *Gateways) missing(ctx *krt.Context, id model.ID) diag.Diagnostic {
	remedy := "Correct the name, or create the Gateway. Write one of another namespace as NAMESPACE/NAME."
	if _, ofOtherAPI := g.in.Gateways.Fetch(ctx, id.Key); ofOtherAPI {
		remedy = "The Gateway of that name is the Gateway API's, which takes HTTPRoutes and not VirtualServices."
	}
	return diag.New(diag.NotFound, diag.Error, "spec.gateways: there is no Gateway %.320s in the group %s.", id.Key,
		model.NetworkingGroup).At("spec.gateways").WithRemedy(remedy)
}

func noHostInCommon(s *virtualservice.Service, gateway model.ID, offered []string) diag.Diagnostic {
	return diag.NoEffect("spec.hosts", "This VirtualService has no effect on Gateway %s, because it is for %s, and "+
		"that Gateway lets namespace %s use %s.", gateway.Key, diag.Some(s.Hosts), s.Key.Key.Namespace,
		cmp.Or(diag.Some(offered), "no host")).WithRemedy("Correct spec.hosts, or add the host to a server.").Quietly()
}

// unusedParts is for a VirtualService that only gateways read.
func (a *Attached) unusedParts(offered []string) (list []diag.Diagnostic) {
	for _, host := range a.Hosts {
		if !slices.ContainsFunc(offered, func(other string) bool {
			return gatewayapi.Covers(host, other) || gatewayapi.Covers(other, host)
		}) {
			list = append(list, diag.NoEffect("spec.hosts", "The host %s has no effect, because no server of its "+
				"Gateways has that host for namespace %s.", host, a.Key.Key.Namespace).Quietly())
		}
	}
	check := func(source model.ID, field string, scope virtualservice.Scope, needs string, takes func(Mode) bool) {
		cause := "none of its servers " + needs
		for _, place := range a.Places {
			if takes(place.Mode) && scope.Reaches(place.At()) {
				return
			} else if takes(place.Mode) {
				cause = fmt.Sprintf("its port and gateways fit no server that %s; a port is the server's, as written",
					needs)
			}
		}
		list = append(list, a.About(source, diag.New(diag.NeverMatches, diag.Warning, "%s never matches, because %s.",
			field, cause).At(field).Quietly()))
	}
	for _, rule := range a.HTTP {
		for _, m := range rule.Matches {
			check(rule.Source, m.Field, m.Scope, "reads HTTP", Mode.ReadsHTTP)
		}
	}
	for _, rule := range a.TLS {
		for _, m := range rule.Matches {
			check(rule.Source, m.Field, m.Scope, "passes TLS through", func(m Mode) bool { return m == Passthrough })
			list = slices.Concat(list, ignoresSource(m), a.beyondServer(m))
		}
	}
	for _, rule := range a.TCP {
		for _, m := range rule.Matches {
			check(rule.Source, m.Field, m.Scope, "is for TCP", func(m Mode) bool { return m == TCP || m == TLS })
			list = append(list, ignoresSource(m)...)
		}
	}
	return list
}

func ignoresSource(m virtualservice.StreamMatch) []diag.Diagnostic {
	if m.Source == (krt.Scoped{}) {
		return nil
	}
	return []diag.Diagnostic{diag.Differs(m.Field, "%s matches whatever its sourceLabels and sourceNamespace say, "+
		"because a gateway tests those only under http.", m.Field)}
}

func (a *Attached) beyondServer(m virtualservice.StreamMatch) []diag.Diagnostic {
	for _, place := range a.Places {
		if place.Mode != Passthrough || !m.Reaches(place.At()) {
			continue
		}
		names := place.ServerNames(a.Key.Key.Namespace, m)
		for _, name := range m.ServerNames {
			if !slices.Contains(names, name) {
				return []diag.Diagnostic{diag.Differs(m.Field+".sniHosts", "%s gets only the part of %s that %s lets "+
					"its namespace use, which is %s.", m.Field, name, place.Server, diag.Some(place.Allowed)).
					WithRemedy("Narrow sniHosts, or add that host to the server.").
					Lacking("sniHosts beyond the hosts of another namespace's Gateway")}
			}
		}
	}
	return nil
}
