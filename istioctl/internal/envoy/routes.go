package envoy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
)

// maxDomains keeps a row short.
const maxDomains = 2

// Routes lists the route tables by name, and the routes of each in the order in which Envoy tries them.
func (d *Dump) Routes(f Filter) (View, error) {
	section, err := d.section("RoutesConfigDump")
	if err != nil {
		return View{}, err
	}
	all, err := entries[routev3.RouteConfiguration](
		slices.Concat(items(section, "dynamic_route_configs"), items(section, "static_route_configs")), "route_config")
	slices.SortStableFunc(all, func(a, b entry[*routev3.RouteConfiguration]) int {
		return strings.Compare(a.message.Name, b.message.Name)
	})
	titles := []string{"NAME", "VIRTUAL HOSTS"}
	if f.Verbose {
		titles = []string{"NAME", "VHOST NAME", "DOMAINS", "MATCH", "ROUTE", "DESTINATION"}
	}
	return listView(all, titles, f.routeRows), err
}

func (f Filter) routeRows(table *routev3.RouteConfiguration) (rows [][]string) {
	name := cmp.Or(table.GetName(), "-")
	switch {
	case f.Name != "" && f.Name != table.GetName():
		return nil
	case !f.Verbose:
		return [][]string{{name, strconv.Itoa(len(table.GetVirtualHosts()))}}
	case len(table.GetVirtualHosts()) == 0:
		return [][]string{{name, "-", "-", "/*", "-", "404"}}
	}
	for _, host := range table.GetVirtualHosts() {
		domains := strings.Join(host.Domains[:min(len(host.Domains), maxDomains)], ", ")
		if more := len(host.Domains) - maxDomains; more > 0 {
			domains += fmt.Sprintf(" and %d more", more)
		}
		for _, r := range host.GetRoutes() {
			rows = append(rows,
				[]string{name, host.Name, domains, routeMatch(r.GetMatch()), cmp.Or(r.GetName(), "-"), routeAction(r)})
		}
		if len(host.GetRoutes()) == 0 {
			rows = append(rows, []string{name, host.Name, domains, "/*", "-", "404"})
		}
	}
	return rows
}

// routeMatch names the headers and parameters that are tested, and leaves out their values, but for a method's.
func routeMatch(m *routev3.RouteMatch) string {
	var tests []string
	switch path := m.GetPathSpecifier().(type) {
	case *routev3.RouteMatch_Prefix:
		tests = append(tests, cmp.Or(path.Prefix, "/")+"*")
	case *routev3.RouteMatch_Path:
		tests = append(tests, path.Path)
	case *routev3.RouteMatch_PathSeparatedPrefix:
		tests = append(tests, "PathPrefix:"+path.PathSeparatedPrefix)
	case *routev3.RouteMatch_SafeRegex:
		tests = append(tests, "regex "+path.SafeRegex.GetRegex())
	case *routev3.RouteMatch_ConnectMatcher_:
		tests = append(tests, "CONNECT")
	}
	for _, header := range m.GetHeaders() {
		if method := header.GetStringMatch().GetExact(); header.Name == ":method" && method != "" &&
			!header.InvertMatch {
			tests = append(tests, method)
		} else {
			tests = append(tests, "header:"+header.Name)
		}
	}
	for _, parameter := range m.GetQueryParameters() {
		tests = append(tests, "query:"+parameter.Name)
	}
	if len(m.GetDynamicMetadata()) > 0 {
		tests = append(tests, "metadata")
	}
	return strings.Join(tests, " ")
}

func routeAction(r *routev3.Route) string {
	switch forward := r.GetRoute(); {
	case r.GetDirectResponse() != nil:
		return fmt.Sprint(r.GetDirectResponse().GetStatus())
	case r.GetRedirect() != nil:
		return "redirect"
	case forward.GetWeightedClusters() != nil:
		return shares(forward.GetWeightedClusters().GetClusters(),
			func(c *routev3.WeightedCluster_ClusterWeight) uint32 { return c.GetWeight().GetValue() })
	default:
		return cmp.Or(forward.GetCluster(), "-")
	}
}

// shares lists clusters with the part of the traffic that each gets.
func shares[C interface{ GetName() string }](clusters []C, weight func(C) uint32) string {
	if len(clusters) == 1 {
		return clusters[0].GetName()
	}
	var total float64
	for _, c := range clusters {
		total += float64(weight(c))
	}
	var parts []string
	for _, c := range clusters {
		parts = append(parts, fmt.Sprintf("%s (%.4g%%)", c.GetName(), 100*float64(weight(c))/max(total, 1)))
	}
	return strings.Join(parts, ", ")
}
