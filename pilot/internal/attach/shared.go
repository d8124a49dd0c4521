package attach

import (
	"iter"
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the ServiceEntries that share an address. ztunnel picks one service for an address, before it looks
// at the port.

// claimed is an address, with the only namespace that sees it if it is a private entry's.
type claimed struct {
	block     netip.Prefix
	namespace string
}

// rivals are the two oldest entries that have an address.
type rivals [2]model.Key

func (w *Waypoints) findSharedAddresses() {
	claims := krt.Expand("claims to addresses", w.entries.Services, krt.Same,
		func(ctx *krt.Context, _ model.Key, s *entries.Service) map[claimed]*entries.Service {
			serves := func(host string) bool { return w.entries.Serves(ctx, s, host) }
			if len(s.Addresses) == 0 || !slices.ContainsFunc(s.Spec.GetHosts(), serves) {
				return nil
			}
			claims := map[claimed]*entries.Service{}
			for _, block := range s.Addresses {
				claims[claimOf(s, block)] = s
			}
			return claims
		})
	type claim = krt.Part[model.Key, claimed]
	byAddress := krt.NewIndex(claims, func(c claim, _ *entries.Service) []claimed { return []claimed{c.Name} })
	w.sharedAddresses = krt.Group("addresses that entries clash over", byAddress, krt.Same,
		func(ctx *krt.Context, _ claimed, all iter.Seq2[claim, *entries.Service]) (rivals, bool) {
			var sharers []*entries.Service
			for _, s := range all {
				sharers = append(sharers, s)
			}
			if len(sharers) < 2 || w.canShare(ctx, sharers) {
				return rivals{}, false
			}
			slices.SortFunc(sharers, func(a, b *entries.Service) int { return a.Compare(b.Age) })
			return rivals{sharers[0].Key, sharers[1].Key}, true
		})
}

func claimOf(s *entries.Service, block netip.Prefix) claimed {
	if s.Private {
		return claimed{block, s.Key.Namespace}
	}
	return claimed{block: block}
}

// canShare reports whether it makes no difference which of some entries ztunnel picks. Copies of one entry in several
// namespaces count as harmless here, since they are reported for their hosts.
func (w *Waypoints) canShare(ctx *krt.Context, sharers []*entries.Service) bool {
	first, _ := w.Entries.Fetch(ctx, sharers[0].Key)
	copies, direct, oneWaypoint, ports := true, true, first.Bound(), map[uint16]bool{}
	for _, s := range sharers {
		b, _ := w.Entries.Fetch(ctx, s.Key)
		copies = copies && slices.Equal(s.Spec.GetHosts(), sharers[0].Spec.GetHosts())
		direct = direct && s.Passthrough() && !b.Bound()
		oneWaypoint = oneWaypoint && slices.Equal(b.Gateways(), first.Gateways())
		for _, port := range s.Ports { // A waypoint does tell entries apart by their ports.
			oneWaypoint, ports[port.Number] = oneWaypoint && !ports[port.Number], true
		}
		if !copies && !direct && !oneWaypoint {
			return false
		}
	}
	return true
}

// diagnoseAddresses reports the addresses of an entry that are also another service's.
func (w *Waypoints) diagnoseAddresses(ctx *krt.Context, s *entries.Service) (list []diag.Diagnostic) {
	for _, block := range s.Addresses {
		address := block.String()
		if block.IsSingleIP() {
			address = block.Addr().String()
		}
		shares := func(other string) diag.Diagnostic {
			return diag.New(diag.AddressConflict, diag.Warning, "spec.addresses: %s is also the address of %s. "+
				"ztunnel picks one service for an address, whatever the port, so calls that are meant for the other "+
				"fail or go to the wrong endpoints.", address, other).At("spec.addresses")
		}
		if owner := w.ForeignOwner(ctx, block, s.Key.Namespace); owner != "" {
			list = append(list, diag.Differs("spec.addresses",
				"This entry is not served at %s, which is the address of %s.", address, owner))
		} else if service, found := w.entries.ServiceWithIP(ctx, block); found {
			list = append(list, shares("Service "+service.String()).WithRemedy("Remove that address from the entry."))
		} else if oldest, clash := w.sharedAddresses.Fetch(ctx, claimOf(s, block)); clash {
			other := oldest[0]
			if other == s.Key {
				other = oldest[1]
			}
			list = append(list, shares("ServiceEntry "+other.String()))
		}
	}
	return diag.Abridge(list)
}
