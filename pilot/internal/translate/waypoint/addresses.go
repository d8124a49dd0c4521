package waypoint

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file decides which service a connection is for, from the address that was called.

// claim is some addresses of a service. The connections to them are closed if it has no destination.
type claim struct {
	service     model.ServiceRef
	blocks      []netip.Prefix
	destination *ir.Destination
}

// addresses returns the blocks at which a host is served and, for a guest's ServiceEntry, the local blocks inside
// those. A passthrough cluster would send a connection on to any address that a chain takes.
func (t *Translator) addresses(
	ctx *krt.Context, s Served, service endpoints.Service, host string,
) (served, local []netip.Prefix) {
	if service.Entry == nil {
		if object, exists := t.from.Inputs.Services.Fetch(ctx, service.Ref.Key); exists {
			for _, vip := range object.VIPs {
				served = append(served, only(vip))
			}
		}
		return served, nil
	}
	served = t.from.Entries.Addresses(ctx, service.Entry, host)
	if service.Ref.Key.Namespace == s.Namespace {
		return served, nil
	}
	served = slices.DeleteFunc(slices.Clone(served), upstream.IsLocal)
	return served, slices.DeleteFunc(slices.Clone(upstream.LocalBlocks), func(block netip.Prefix) bool {
		return !slices.ContainsFunc(served, block.Overlaps)
	})
}

// closedClaim keeps the addresses of a service that is not served. Otherwise a ServiceEntry with a wider block would
// take its connections.
func (t *Translator) closedClaim(ctx *krt.Context, s Served, service endpoints.Service) claim {
	var all []netip.Prefix
	for _, host := range t.from.Upstreams.Hostnames(ctx, service) {
		blocks, _ := t.addresses(ctx, s, service, host)
		all = append(all, blocks...)
	}
	slices.SortFunc(all, netip.Prefix.Compare)
	return claim{service: s.Service, blocks: slices.Compact(all)}
}

// anyWideBlock stands for all the blocks of more than one address. They count as one, since they can overlap.
var anyWideBlock netip.Prefix

// contested has the blocks that the ServiceEntries of several namespaces claim.
func contested(claims []claim) map[netip.Prefix]bool {
	owners, found := map[netip.Prefix]string{}, map[netip.Prefix]bool{}
	for _, c := range claims {
		if !c.service.Entry {
			continue
		}
		for _, block := range c.blocks {
			if !block.IsSingleIP() {
				block = anyWideBlock
			}
			if owner, claimed := owners[block]; !claimed {
				owners[block] = c.service.Key.Namespace
			} else if owner != c.service.Key.Namespace {
				found[block] = true
			}
		}
	}
	return found
}

// lookups takes claims in order of age, Services first.
//
// Where the ServiceEntries of several namespaces compete, the waypoint chooses as the caller's ztunnel did: a single
// address before a block, and in either case the caller's own namespace first.
func lookups(claims []claim) [][]ir.AddressMatch {
	shared := contested(claims)
	var services, own, all, ownBlocks, allBlocks []ir.AddressMatch
	for _, c := range claims {
		add := func(to *[]ir.AddressMatch, blocks []netip.Prefix, callers string) {
			if len(blocks) > 0 {
				*to = append(*to, ir.AddressMatch{Blocks: blocks, CallerNamespace: callers, Destination: c.destination})
			}
		}
		if !c.service.Entry {
			add(&services, c.blocks, "")
			continue
		}
		first, last := c.blocks, []netip.Prefix(nil)
		if shared[anyWideBlock] {
			first = filter(c.blocks, netip.Prefix.IsSingleIP)
			last = slices.DeleteFunc(slices.Clone(c.blocks), netip.Prefix.IsSingleIP)
		}
		add(&own, filter(first, func(block netip.Prefix) bool { return shared[block] }), c.service.Key.Namespace)
		add(&all, first, "")
		add(&ownBlocks, last, c.service.Key.Namespace)
		add(&allBlocks, last, "")
	}
	return slices.DeleteFunc([][]ir.AddressMatch{slices.Concat(services, own, all), ownBlocks, allBlocks},
		func(lookup []ir.AddressMatch) bool { return len(lookup) == 0 })
}

func filter(blocks []netip.Prefix, keep func(netip.Prefix) bool) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(blocks), func(block netip.Prefix) bool { return !keep(block) })
}

func only(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }
