package reach

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// This file says what a user may not expect of an ingress gateway.

func (m *Mesh) edgeNotes(h *hop) (notes []string) {
	if h.ground == unlisted {
		for _, p := range m.broadPolicies(h.cited()) {
			where := "every pod of its namespace"
			if p.Scope == security.Scope_GLOBAL {
				where = "every pod, since it is in the root namespace"
			}
			notes = append(notes, fmt.Sprintf("%s has no selector, so it applies to %s. That includes the pods of "+
				"ingress gateways, though not of waypoints. A gateway then needs an ALLOW policy of its own.",
				p.Origin, where))
		}
	}
	if h.from.captured && h.rules != nil && h.ok != yes {
		notes = append(notes, "ztunnel sends plaintext to a gateway, so the gateway's policies see no identity.")
	}
	return append(notes, m.unroutedNotes(h)...)
}

// refusalNotes explains a refusal by a rule that does not do what it seems to.
func (p passage) refusalNotes(d decision) []string {
	switch {
	case d.ground == unlisted && p.http != nil:
		return p.hostPortNotes()
	case d.ground != deniedBy || p.http != nil || d.rules[0].Index == nil:
		return nil
	}
	rule := d.rules[0]
	if !p.onward.NeedsHTTP[PolicyRule{model.Key{Namespace: rule.Namespace, Name: rule.Name}, *rule.Index}] {
		return nil
	}
	return []string{fmt.Sprintf("This listener does not read HTTP, so an HTTP condition in a DENY always matches, as "+
		"in %s. Limit that rule to the HTTP listeners, with ports or connection.sni.", rule)}
}

// hostPortNotes names an ALLOW rule that could match if the Host had no port.
func (p passage) hostPortNotes() []string {
	host, authority := p.request.hostname(), p.request.headers[":authority"]
	if host == nil || strings.EqualFold(*host, authority) {
		return nil
	}
	p.request.headers = maps.Clone(p.request.headers)
	p.request.headers[":authority"] = *host
	var allowed tally
	if p.count(&allowed, filterOf[ir.Authorization](p.chain).Allow); allowed.rules == nil {
		return nil
	}
	return []string{fmt.Sprintf("The Host is %s, and %s matches it only without the port. Instead of a new policy, "+
		"add %q to that rule's hosts.", authority, allowed.rules[0], *host+":*")}
}

// unroutedNotes says why a listener may have no route for a connection or a request.
func (m *Mesh) unroutedNotes(h *hop) (notes []string) {
	l, g, name := h.edge.listener, h.to.Ingress, h.request.serverName
	if l == nil && h.ok == no && h.ground == circumstance {
		return m.droppedServerNotes(h)
	} else if l == nil || !l.usable() {
		return nil
	}
	if h.http {
		name = h.request.hostname()
	} else if !h.edge.port.ByServerName {
		name = new(gatewayapi.AnyHost)
	}
	notFound := len(h.next) == 1 && h.next[0].status == http.StatusNotFound
	if name == nil || !notFound && (h.http || h.ok != no || g.hasRoute(h.port, *name)) {
		return nil
	}
	if bare, dotted := strings.CutSuffix(*name, "."); dotted && g.hasRoute(h.port, bare) {
		return []string{fmt.Sprintf("The Host ends with a dot, so the routes for %s do not match it.", bare)}
	}
	if l.api != nil {
		notes = m.detachedNotes(l.api, *name)
	} else {
		notes = m.hostNotes(*name)
	}
	if notes == nil && !g.hasRoute(h.port, *name) {
		return []string{"No route for this host is attached to " + l.name + ". If you have written one, " +
			"istioctl analyze may say why."}
	}
	return notes
}

// detachedNotes has the routes for a host that a listener's Gateway does not accept.
func (m *Mesh) detachedNotes(l *gatewayapi.Listener, name string) (notes []string) {
	covers := func(host string) bool { return gatewayapi.Covers(host, name) }
	for _, site := range m.Sites {
		if site.Key != l.Gateway {
			continue
		}
		for _, route := range site.Detached {
			if len(notes) < maxNamed && slices.Contains(l.SupportedKinds, route.Object.Kind) &&
				(route.Hostnames == nil || slices.ContainsFunc(route.Hostnames, covers)) {
				notes = append(notes, route.String()+" "+route.Remedy)
			}
		}
	}
	return notes
}

// hostNotes has the control plane's warnings about the VirtualServices and Ingresses for a host.
func (m *Mesh) hostNotes(name string) (notes []string) {
	for host := range gatewayapi.Widening(name) {
		for _, id := range m.ByRouteHost[host] {
			notes = append(notes, m.faultOf(id, "").notes...)
		}
	}
	return notes[:min(len(notes), maxNamed)]
}

// droppedServerNotes has its warnings about the servers that a gateway has left out.
func (m *Mesh) droppedServerNotes(h *hop) (notes []string) {
	for _, site := range m.Sites {
		if !slices.Contains(site.Pods, h.to) {
			continue
		}
		for _, gateway := range site.IstioGateways {
			for _, note := range m.faultOf(gateway.ID, "").notes {
				if strings.Contains(note, " serves nothing") {
					notes = append(notes, note)
				}
			}
		}
	}
	return notes[:min(len(notes), maxNamed)]
}

// skipNotes has a note if the hop is a gateway's, and skips a waypoint.
func (h *hop) skipNotes() []string {
	if h.skips == nil {
		return nil
	}
	return []string{fmt.Sprintf("The gateway skips the waypoint of %s, so that waypoint's policies and routes do not "+
		"apply. To change that, %s.", h.skips.Ref(), useWaypoint(h.skips))}
}

// useWaypoint says how to make gateways send through a service's waypoint.
func useWaypoint(s *Service) string {
	const label = config.LabelIngressUseWaypoint + "=true"
	if len(s.Addresses) == 0 {
		return "give the service an address and the label " + label
	}
	return "label the service " + label
}
