package istiogateway

import (
	"iter"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Attached is a VirtualService with the servers that it is on.
type Attached struct {
	*virtualservice.Service
	Places []Place
	// Notes say what of it no server takes.
	Notes []diag.Diagnostic
}

// Place is a server that a VirtualService is on.
type Place struct {
	Server ServerKey
	Mode   Mode
	Port   uint16
	// Hostnames are what the hosts of the two have in common, in lower case and each once.
	Hostnames []string
	// Allowed has the hosts that a server in mode Passthrough lets the VirtualService's namespace use.
	Allowed []string
}

// At returns what the rules' matches see of it, apart from the proxy.
func (p Place) At() virtualservice.Place {
	return virtualservice.Place{Gateway: p.Server.Gateway, Port: p.Port}
}

// ServerNames limits the sniHosts of a match to the server's hosts. Only the Gateway's own namespace can go beyond
// those, as every namespace can in Istio.
func (p Place) ServerNames(namespace string, m virtualservice.StreamMatch) []string {
	if namespace == p.Server.Gateway.Key.Namespace {
		return m.ServerNames
	}
	return common(m.ServerNames, p.Allowed)
}

func (a *Attached) equal(other *Attached) bool {
	return a.Service == other.Service && deepEqual(a.Places, other.Places) && slices.Equal(a.Notes, other.Notes)
}

// cost counts the matches once for each hostname.
func (a *Attached) cost() (total int) {
	for _, place := range a.Places {
		if place.Mode.ReadsHTTP() {
			total += len(place.Hostnames) * max(1, a.Weight)
		} else {
			total += len(place.Hostnames) + len(place.Allowed) + a.Weight
		}
	}
	return total
}

// charge is all that the limit needs of a VirtualService, so that most edits do not have it counted again.
type charge struct {
	Age
	cost int
}

// payer is the namespace whose limit counts. A host of Ingresses, which many namespaces can share, has its own.
func payer(key virtualservice.Key) string { return key.Key.Namespace + "/" + key.Part }

func chargeOf(a *Attached) charge { return charge{Age{a.Key.ID, a.Created}, a.cost()} }

func (g *Gateways) attach(services *krt.Collection[virtualservice.Key, *virtualservice.Service]) {
	all := krt.Map("VirtualServices by server", services, (*Attached).equal, g.placesOf)
	charges := krt.Map("matches of VirtualServices", all, krt.Same,
		func(_ *krt.Context, _ virtualservice.Key, a *Attached) (charge, bool) { return chargeOf(a), true })
	cutoffs := krt.Group("VirtualServices past the limit",
		krt.NewIndex(charges, func(key virtualservice.Key, _ charge) []string { return []string{payer(key)} }),
		krt.Same, func(_ *krt.Context, _ string, each iter.Seq2[virtualservice.Key, charge]) (Age, bool) {
			first, past := limit.FirstPast(limit.GatewayMatches, each, func(c charge) int { return c.cost },
				func(a, b charge) int { return a.Compare(b.Age) })
			return first.Age, past
		})
	g.Attached = krt.Map("VirtualServices on gateways", all, (*Attached).equal,
		func(ctx *krt.Context, key virtualservice.Key, a *Attached) (*Attached, bool) {
			own := chargeOf(a)
			if from, limited := cutoffs.Fetch(ctx, payer(key)); own.cost <= limit.GatewayMatches &&
				(!limited || own.Compare(from) < 0) {
				return a, true
			}
			return refused(a.Service, "it takes its namespace past the limit of %d matches, each counted once for "+
				"each hostname and server", limit.GatewayMatches), true
		})
}

func refused(s *virtualservice.Service, cause string, most int) *Attached {
	return &Attached{Service: s, Notes: []diag.Diagnostic{
		diag.New(diag.Ignored, diag.Error, "No gateway serves this %s, because "+cause+".", s.Key.Kind, most).
			At("spec").
			WithRemedy("Use fewer matches or hosts.").Lacking("more routes at gateways than Mizzen's limits allow"),
	}}
}

func (g *Gateways) placesOf(ctx *krt.Context, key virtualservice.Key, s *virtualservice.Service) (*Attached, bool) {
	a := &Attached{Service: s}
	var offered []string // The hosts of the servers that its namespace may use.
	for _, id := range s.Gateways {
		if id == virtualservice.Mesh {
			continue
		}
		gateway, exists := g.All.Fetch(ctx, id)
		if !exists {
			a.Notes = append(a.Notes, g.missing(ctx, id))
			continue
		}
		before, own := len(a.Places), len(offered)
		for _, server := range gateway.Servers {
			allowed := server.hostsFor(key.Key.Namespace)
			if offered = append(offered, allowed...); len(offered)*len(s.Hosts) > limit.HostPairs {
				return refused(s, "its hosts, times those of its Gateways, come to more than %d", limit.HostPairs), true
			}
			place := Place{
				Server: server.Key, Mode: server.Mode, Port: server.Port, Hostnames: common(s.Hosts, allowed),
			}
			if server.Mode == Passthrough {
				place.Allowed = lowered(allowed)
			}
			if len(place.Hostnames) > 0 && len(a.Places) <= limit.GatewayMatches {
				a.Places = append(a.Places, place)
			}
		}
		if len(a.Places) == before {
			a.Notes = append(a.Notes, noHostInCommon(s, id, offered[own:]))
		}
	}
	a.fitDelegates()
	if len(a.Places) > 0 && !slices.Contains(s.Gateways, virtualservice.Mesh) && a.cost() <= limit.GatewayMatches {
		a.Notes = append(a.Notes, a.unusedParts(offered)...)
	}
	a.Notes = diag.Abridge(a.Notes)
	return a, true
}

func (a *Attached) fitDelegates() {
	if len(a.Delegations) == 0 {
		return
	}
	copies := 0
	for _, place := range a.Places {
		if place.Mode.ReadsHTTP() {
			copies += len(place.Hostnames)
		} else {
			copies++
		}
	}
	fitted, notes := a.Fitted(copies)
	a.Service, a.Notes = fitted, append(a.Notes, notes...)
}

func (s *Server) hostsFor(namespace string) (names []string) {
	for _, host := range s.Hosts {
		if host.Namespace == "" || host.Namespace == namespace {
			names = append(names, host.Name)
		}
	}
	return names
}

// common intersects two lists of hosts. As in Istio it minds their case, and only then lowers it.
func common(a, b []string) (both []string) {
	for _, one := range a {
		for _, other := range b {
			if gatewayapi.Covers(one, other) {
				both = append(both, other)
			} else if gatewayapi.Covers(other, one) {
				both = append(both, one)
			}
		}
	}
	return lowered(both)
}

func lowered(hosts []string) (lower []string) {
	for _, host := range hosts {
		lower = append(lower, strings.ToLower(host))
	}
	slices.Sort(lower)
	return slices.Compact(lower)
}
