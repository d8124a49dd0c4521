package envoy

import (
	"cmp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	managerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
)

// Listeners lists them by port.
func (d *Dump) Listeners(f Filter) (View, error) {
	section, err := d.section("ListenersConfigDump")
	if err != nil {
		return View{}, err
	}
	dynamic := items(section, "dynamic_listeners")
	written := items(section, "static_listeners")
	warnings := rejections("listener", dynamic)
	for _, item := range dynamic {
		written = append(written, field(item, "active_state"))
		if field(item, "warming_state") != nil {
			warnings = append(warnings, stillWarming("listener", field(item, "name").GetStringValue()))
		}
	}
	all, err := entries[listenerv3.Listener](written, "listener")
	slices.SortFunc(all, func(a, b entry[*listenerv3.Listener]) int {
		return cmp.Or(cmp.Compare(portOf(a.message), portOf(b.message)),
			slices.Compare(addressesOf(a.message), addressesOf(b.message)))
	})
	titles := []string{"ADDRESSES", "PORT", "TYPE"}
	if f.Verbose {
		titles = []string{"ADDRESSES", "PORT", "MATCH", "DESTINATION"}
	}
	view := listView(all, titles, f.listenerRows)
	view.Warnings = warnings
	return view, err
}

func (f Filter) listenerRows(l *listenerv3.Listener) (rows [][]string) {
	addresses, kind := addressesOf(l), typeOf(l)
	if f.Address != "" && !slices.Contains(addresses, f.Address) || f.Port != 0 && portOf(l) != uint32(f.Port) ||
		f.Type != "" && !strings.EqualFold(f.Type, kind) {
		return nil
	}
	row := func(cells ...string) []string {
		return append([]string{strings.Join(addresses, ","), portText(portOf(l))}, cells...)
	}
	if !f.Verbose {
		return [][]string{row(kind)}
	}
	matches := chainMatches(l)
	for _, chain := range chainsOf(l) {
		_, destination := destinationOf(chain)
		for _, match := range matches[chain] {
			rows = append(rows, row(match, destination))
		}
	}
	if rows == nil {
		return [][]string{row("NONE", "Closed")}
	}
	slices.SortStableFunc(rows, slices.Compare)
	return rows
}

func portOf(l *listenerv3.Listener) uint32 { return l.GetAddress().GetSocketAddress().GetPortValue() }

func addressesOf(l *listenerv3.Listener) []string {
	if l.GetAddress() == nil {
		return []string{"envoy://" + l.GetName()}
	}
	host := func(a *corev3.Address) string {
		return cmp.Or(a.GetSocketAddress().GetAddress(), a.GetPipe().GetPath())
	}
	addresses := []string{host(l.GetAddress())}
	for _, more := range l.GetAdditionalAddresses() {
		addresses = append(addresses, host(more.GetAddress()))
	}
	return addresses
}

func chainsOf(l *listenerv3.Listener) []*listenerv3.FilterChain {
	if l.GetDefaultFilterChain() == nil {
		return l.GetFilterChains()
	}
	return append(slices.Clone(l.GetFilterChains()), l.GetDefaultFilterChain())
}

// typeOf is HTTP, TCP, HTTP+TCP or UNKNOWN.
func typeOf(l *listenerv3.Listener) string {
	var protocols []string
	for _, chain := range chainsOf(l) {
		if protocol, _ := destinationOf(chain); protocol != "" {
			protocols = append(protocols, protocol)
		}
	}
	slices.Sort(protocols)
	return cmp.Or(strings.Join(slices.Compact(protocols), "+"), "UNKNOWN")
}

// destinationOf says what the last filter of a chain does with a connection.
func destinationOf(chain *listenerv3.FilterChain) (protocol, destination string) {
	if len(chain.GetFilters()) == 0 {
		return "", "Closed"
	}
	last := chain.GetFilters()[len(chain.GetFilters())-1]
	var manager managerv3.HttpConnectionManager
	var tcp tcpv3.TcpProxy
	switch {
	case last.GetTypedConfig().UnmarshalTo(&manager) == nil && manager.GetRds() != nil:
		return "HTTP", "Route: " + manager.GetRds().GetRouteConfigName()
	case manager.GetRouteConfig() != nil:
		return "HTTP", "Inline Route: " + cmp.Or(manager.GetRouteConfig().GetName(), "-")
	case last.GetTypedConfig().UnmarshalTo(&tcp) == nil && tcp.GetWeightedClusters() != nil:
		return "TCP", "Cluster: " + shares(tcp.GetWeightedClusters().GetClusters(),
			(*tcpv3.TcpProxy_WeightedCluster_ClusterWeight).GetWeight)
	case tcp.GetCluster() != "":
		return "TCP", "Cluster: " + tcp.GetCluster()
	}
	return "", "Filter: " + last.GetName()
}
