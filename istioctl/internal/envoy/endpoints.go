package envoy

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
)

// ErrNoEndpoints is about a configuration dump that was saved without them.
var ErrNoEndpoints = errors.New("has no endpoints. Save Envoy's " + EndpointsPath + " or its " + FullPath)

// Endpoints lists them by address. The data has each cluster that has one of them.
func (d *Dump) Endpoints(f Filter) (view View, err error) {
	titles := []string{"ENDPOINT", "STATUS", "OUTLIER CHECK", "CLUSTER"}
	if field(d.root, "configs") == nil {
		var all []entry[*adminv3.ClusterStatus]
		all, err = entries[adminv3.ClusterStatus](items(d.root, "cluster_statuses"))
		view = listView(all, titles, f.statusRows)
	} else {
		section, _ := d.section("EndpointsConfigDump") // The dump has sections.
		if field(section, "@type") == nil {
			return view, ErrNoEndpoints
		}
		var all []entry[*endpointv3.ClusterLoadAssignment]
		all, err = entries[endpointv3.ClusterLoadAssignment](slices.Concat(items(section, "static_endpoint_configs"),
			items(section, "dynamic_endpoint_configs")), "endpoint_config")
		view = listView(all, titles, f.assignmentRows)
	}
	slices.SortFunc(view.Table[1:], slices.Compare)
	return view, err
}

func (f Filter) statusRows(cluster *adminv3.ClusterStatus) (rows [][]string) {
	for _, host := range cluster.GetHostStatuses() {
		check := "OK"
		if host.GetHealthStatus().GetFailedOutlierCheck() {
			check = "FAILED"
		}
		rows = append(rows,
			f.endpointRow(cluster.GetName(), host.GetAddress(), host.GetHealthStatus().GetEdsHealthStatus(), check)...)
	}
	return rows
}

// assignmentRows is for a configuration dump, which does not say what outlier detection has found.
func (f Filter) assignmentRows(cluster *endpointv3.ClusterLoadAssignment) (rows [][]string) {
	for _, locality := range cluster.GetEndpoints() {
		for _, e := range locality.GetLbEndpoints() {
			rows = append(rows,
				f.endpointRow(cluster.GetClusterName(), e.GetEndpoint().GetAddress(), e.GetHealthStatus(), "-")...)
		}
	}
	return rows
}

// endpointRow returns one row or none. An endpoint behind a tunnel is chosen by the address at the tunnel's far end.
func (f Filter) endpointRow(cluster string, at *corev3.Address, status corev3.HealthStatus, check string) [][]string {
	shown, target := "unix://"+at.GetPipe().GetPath(), ""
	if socket := at.GetSocketAddress(); socket != nil {
		shown = net.JoinHostPort(socket.GetAddress(), portText(socket.GetPortValue()))
		target = shown
	} else if internal := at.GetEnvoyInternalAddress(); internal != nil {
		target, _, _ = strings.Cut(internal.GetEndpointId(), "/") // The workload's UID follows.
		shown = "envoy://" + internal.GetServerListenerName() + "/" + target
	}
	host, port, _ := net.SplitHostPort(target)
	if f.Address != "" && f.Address != cmp.Or(host, target) && f.Address != shown ||
		f.Port != 0 && port != portText(uint32(f.Port)) || f.Cluster != "" && !strings.EqualFold(f.Cluster, cluster) ||
		f.Status != "" && !strings.EqualFold(f.Status, status.String()) {
		return nil
	}
	return [][]string{{shown, status.String(), check, cluster}}
}
