// Package inspect shows what a ztunnel is sent: from files, and from a running control plane.
package inspect

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// PrintTables prints a table for each sort of resource that there is.
func PrintTables(out io.Writer, s *mesh.Snapshot) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	rows := 0
	row := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = cmp.Or(cell, "-")
		}
		fmt.Fprintln(table, printable.Row(cells))
		rows++
	}
	heading := func(count int, cells ...string) {
		if count > 0 && rows > 0 {
			fmt.Fprintln(table)
		}
		if count > 0 {
			row(cells...)
		}
	}

	heading(len(s.Services), "SERVICE", "ADDRESSES", "PORTS", "HEALTHY")
	members, healthy := map[string]int{}, map[string]int{}
	for _, w := range s.Workloads {
		for name := range w.GetServices() {
			members[name]++
			if w.GetStatus() == workloadapi.WorkloadStatus_HEALTHY {
				healthy[name]++
			}
		}
	}
	for _, service := range s.Services {
		name := service.GetNamespace() + "/" + service.GetHostname()
		row(name, list(service.GetAddresses(), vip), list(service.GetPorts(), port),
			fmt.Sprintf("%d/%d", healthy[name], members[name]))
	}
	heading(len(s.Workloads), "WORKLOAD", "ADDRESSES", "NODE", "STATUS", "TUNNEL", "SERVICES", "POLICIES")
	for _, w := range s.Workloads {
		row(w.GetNamespace()+"/"+w.GetName(), cmp.Or(list(w.GetAddresses(), ip), w.GetHostname()), w.GetNode(),
			w.GetStatus().String(),
			w.GetTunnelProtocol().String(), list(slices.Sorted(maps.Keys(w.GetServices())), shortHost),
			strings.Join(w.GetAuthorizationPolicies(), ","))
	}
	heading(len(s.Policies), "POLICY", "ACTION", "SCOPE", "RULES")
	for _, p := range s.Policies {
		row(p.GetNamespace()+"/"+p.GetName(), p.GetAction().String(), p.GetScope().String(),
			fmt.Sprint(len(p.GetGroups())))
	}
	if rows == 0 {
		fmt.Fprintln(table,
			"No services, workloads or policies. A pod counts as a workload only if it has status.podIP.")
	}
	return table.Flush()
}

func list[T any](items []T, show func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = show(item)
	}
	return strings.Join(texts, ",")
}

func ip(raw []byte) string {
	address, _ := netip.AddrFromSlice(raw)
	return address.String()
}

func vip(address *workloadapi.NetworkAddress) string {
	if address.Length != nil {
		return fmt.Sprintf("%s/%d", ip(address.GetAddress()), address.GetLength())
	}
	return ip(address.GetAddress())
}

func port(p *workloadapi.Port) string {
	if p.GetTargetPort() == 0 || p.GetTargetPort() == p.GetServicePort() {
		return fmt.Sprint(p.GetServicePort())
	}
	return fmt.Sprintf("%d:%d", p.GetServicePort(), p.GetTargetPort())
}

// shortHost turns shop/web.shop.svc.cluster.local into web.
func shortHost(service string) string {
	namespace, host, _ := strings.Cut(service, "/")
	host, _, _ = strings.Cut(host, "."+namespace+".svc.")
	return host
}
