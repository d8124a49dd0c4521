package xds

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// Served is a resource that the server holds for its clients.
type Served struct {
	*resource.Resource
	// Proxies names the waypoints and gateways that it is for, as NAMESPACE/NAME. It is empty for the resources of
	// ztunnel and of gRPC.
	Proxies []string
}

// Resources returns those of one type by name, the ones for a single node or proxy included. It never returns Secrets.
func (s *Server) Resources(typeURL string) (distinct []Served) {
	if typeURL == resource.SecretType {
		return nil
	}
	all := s.store.list(typeURL)
	slices.SortFunc(all, func(a, b Served) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version),
			slices.Compare(a.Proxies, b.Proxies))
	})
	for _, one := range all { // Clients share most of what is derived for them.
		if last := len(distinct) - 1; last >= 0 && distinct[last].Equal(one.Resource) {
			distinct[last].Proxies = slices.Compact(append(distinct[last].Proxies, one.Proxies...))
		} else {
			distinct = append(distinct, one)
		}
	}
	return distinct
}

// list returns the resources of one type, once for each client that they were derived for.
func (s *store) list(typeURL string) (all []Served) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	add := func(r *resource.Resource, proxy ir.Proxy) {
		switch {
		case r.Class == resource.Missing:
		case proxy == ir.Proxy{}:
			all = append(all, Served{Resource: r})
		default:
			all = append(all, Served{r, []string{proxy.Owner().String()}})
		}
	}
	if l := s.logOf(typeURL); l != nil {
		for e := range l.after(0) {
			add(e.resource, ir.Proxy{})
		}
	}
	if typeURL == workloadapi.AddressType {
		for _, onNode := range s.nodeOnly {
			for _, r := range onNode {
				add(r, ir.Proxy{})
			}
		}
	}
	for key, r := range s.derived {
		if key.TypeURL == typeURL {
			add(r, key.Proxy)
		}
	}
	for key, owned := range s.ownedResources.resources {
		if key.TypeURL == typeURL {
			for _, r := range owned {
				add(r, key.Proxy)
			}
		}
	}
	return all
}
