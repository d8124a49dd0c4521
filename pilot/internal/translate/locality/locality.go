// Package locality groups the endpoints of a cluster by where they are, and ranks or weighs the groups as a service's
// traffic distribution or a localityLbSetting asks.
package locality

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
)

// group is the endpoints in one locality at one distance.
type group struct {
	distance int
	locality model.Locality
}

func (g group) compare(other group) int {
	return cmp.Or(cmp.Compare(g.distance, other.distance), compareLocality(g.locality, other.locality))
}

// Tier is the endpoints in one locality at one priority. Weight is as in [ir.Locality].
type Tier struct {
	model.Locality
	Priority, Weight uint32
	Endpoints        []endpoints.Endpoint
}

// Rank puts endpoints into tiers, in order of priority. It leaves out those that the caller is to send nothing to.
func Rank(found []endpoints.Endpoint, p Preference) []Tier {
	groups := map[group][]endpoints.Endpoint{}
	for _, e := range found {
		key := group{p.distance(e), e.Place.Locality}
		groups[key] = append(groups[key], e)
	}
	keys := slices.SortedFunc(maps.Keys(groups), group.compare)
	tiers := make([]Tier, len(keys))
	var priority uint32
	for i, key := range keys {
		if i > 0 && key.distance != keys[i-1].distance {
			priority++
		}
		tiers[i] = Tier{Locality: key.locality, Priority: priority, Endpoints: groups[key]}
	}
	if p.shares != nil {
		return distribute(tiers, p.shares.GetTo())
	}
	return tiers
}

// Group lists the endpoints that have IPs, for a caller with a preference. It changes found. If complete is not nil,
// it fills in the rest of each endpoint.
func Group(found []endpoints.Endpoint, p Preference, complete func(endpoints.Endpoint, *ir.Endpoint)) []ir.Locality {
	found = slices.DeleteFunc(found, p.Origin.Excludes)
	slices.SortFunc(found, compareEndpoints)
	seen := make(map[netip.AddrPort]bool, len(found))
	for i, e := range found {
		found[i].IPs = unseenIPs(e, seen)
	}
	tiers := Rank(slices.DeleteFunc(found, func(e endpoints.Endpoint) bool { return e.IPs == nil }), p)
	localities := make([]ir.Locality, len(tiers))
	for i, tier := range tiers {
		listed := make([]ir.Endpoint, len(tier.Endpoints))
		for j, e := range tier.Endpoints {
			listed[j] = ir.Endpoint{IPs: e.IPs, Port: e.Port, Weight: e.Weight()}
			if complete != nil {
				complete(e, &listed[j])
			}
		}
		localities[i] = ir.Locality{
			Locality: tier.Locality, Priority: tier.Priority, Weight: tier.Weight, Endpoints: listed,
		}
	}
	return localities
}

// unseenIPs is nil if the endpoint's first address has been seen. gRPC refuses a list that repeats an address, which
// host-network pods and a reused IP can do.
func unseenIPs(e endpoints.Endpoint, seen map[netip.AddrPort]bool) (ips []netip.Addr) {
	for i, ip := range e.IPs {
		address := netip.AddrPortFrom(ip, e.Port)
		switch {
		case seen[address]:
		case i == 0:
			ips = e.IPs[:1:1]
		case ips != nil:
			ips = append(ips, ip)
		}
		seen[address] = true
	}
	return ips
}

func compareEndpoints(a, b endpoints.Endpoint) int {
	return cmp.Or(slices.CompareFunc(a.IPs, b.IPs, netip.Addr.Compare), cmp.Compare(a.Port, b.Port),
		compareLocality(a.Place.Locality, b.Place.Locality), strings.Compare(a.Place.Node, b.Place.Node),
		cmp.Compare(a.Weight(), b.Weight()), strings.Compare(a.UID, b.UID),
		strings.Compare(a.Account.ServiceAccount, b.Account.ServiceAccount))
}

func compareLocality(a, b model.Locality) int {
	return cmp.Or(strings.Compare(a.Region, b.Region), strings.Compare(a.Zone, b.Zone),
		strings.Compare(a.Subzone, b.Subzone))
}
