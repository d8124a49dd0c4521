package envoy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
)

// Filter chooses entries. A field that is zero matches all, and each view reads only the fields that it has.
type Filter struct {
	// FQDN, Subset and Direction are parts of a cluster's name. Port is a cluster's, a listener's or an endpoint's.
	FQDN, Subset, Direction string
	Port                    uint16
	// Address is a listener's or an endpoint's.
	Address string
	// Type is a listener's.
	Type string
	// Name is a route table's.
	Name string
	// Cluster and Status are an endpoint's.
	Cluster, Status string
	// Verbose gives a row to each filter chain and each route.
	Verbose bool
}

// clusterName is DIRECTION|PORT|SUBSET|HOST. Any other name is all host.
type clusterName struct {
	direction, subset, host string
	port                    int
}

func parseClusterName(name string) clusterName {
	parts := strings.Split(name, "|")
	if len(parts) != 4 {
		return clusterName{host: name}
	}
	port, _ := strconv.Atoi(parts[1])
	return clusterName{parts[0], parts[2], parts[3], port}
}

// Clusters lists them by host.
func (d *Dump) Clusters(f Filter) (View, error) {
	section, err := d.section("ClustersConfigDump")
	if err != nil {
		return View{}, err
	}
	all, err := entries[clusterv3.Cluster](
		slices.Concat(items(section, "static_clusters"), items(section, "dynamic_active_clusters")), "cluster")
	slices.SortFunc(all, func(x, y entry[*clusterv3.Cluster]) int {
		a, b := parseClusterName(x.message.Name), parseClusterName(y.message.Name)
		return cmp.Or(strings.Compare(a.host, b.host), strings.Compare(a.subset, b.subset), a.port-b.port,
			strings.Compare(a.direction, b.direction))
	})
	view := listView(all, []string{"SERVICE FQDN", "PORT", "SUBSET", "DIRECTION", "TYPE"},
		func(c *clusterv3.Cluster) [][]string {
			name := parseClusterName(c.Name)
			if !strings.Contains(name.host, f.FQDN) || !strings.Contains(name.subset, f.Subset) ||
				!strings.Contains(name.direction, f.Direction) || f.Port != 0 && name.port != int(f.Port) {
				return nil
			}
			return [][]string{{
				name.host, portText(uint32(name.port)), cmp.Or(name.subset, "-"), cmp.Or(name.direction, "-"),
				cmp.Or(c.GetClusterType().GetName(), c.GetType().String()),
			}}
		})
	for _, item := range items(section, "dynamic_warming_clusters") {
		view.Warnings = append(view.Warnings, stillWarming("cluster", field(item, "cluster", "name").GetStringValue()))
	}
	return view, err
}

func stillWarming(kind, name string) string {
	return "the latest version of " + kind + " " + name + " is still warming, so it is not in use. " +
		"istioctl x check says what it waits for"
}

func portText(port uint32) string {
	if port == 0 {
		return "-"
	}
	return strconv.FormatUint(uint64(port), 10)
}
