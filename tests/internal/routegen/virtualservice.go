package routegen

import (
	"fmt"
	"slices"
)

func (d *drawer) virtualServices(count int) {
	for range count {
		d.virtualService(pick(d, d.servers...))
	}
}

// virtualService draws one that is meant for a server, though it may miss it or bind to others too.
func (d *drawer) virtualService(s server) {
	o := d.object("VirtualService", pick(d, "red", "red", "blue", s.gateway.Namespace))
	hosts := d.distinctHosts(2, slices.Concat(s.hosts, s.hosts, s.hosts, []string{pick(d, hostnames...)}))
	d.hosts = append(d.hosts, hosts...)
	gateways := []string{d.reference(o, s.gateway)}
	other := pick(d, d.servers...)
	if other.gateway != s.gateway && d.oneIn(2) {
		gateways = append(gateways, d.reference(o, other.gateway))
	}
	fields := []string{"hosts: " + quoted(hosts), "gateways: " + quoted(gateways), d.exportTo(o, 4)}
	for _, list := range []string{"http", "tls", "tcp"} {
		if list != s.routes && (list != other.routes || d.oneIn(3)) {
			continue
		}
		rules := d.times(map[bool]int{true: 5, false: 2}[d.richRules], func() string {
			switch list {
			case "tls":
				return d.tlsRule(o, hosts)
			case "tcp":
				return d.tcpRule(o)
			}
			return d.httpRule(o, true)
		})
		if list == "http" && d.oneIn(2) {
			rules = join(rules, "\n    {"+join(d.route(o), d.mark())+"}")
		}
		fields = append(fields, list+": ["+rules+"]")
	}
	d.add(o, fields...)
}

// reference names a Gateway in any of the ways. Now and then it is a short name for one in another namespace.
func (d *drawer) reference(from, gateway Object) string {
	switch local := from.Namespace == gateway.Namespace; {
	case local && d.oneIn(2), d.oneIn(30):
		return gateway.Name
	case d.oneIn(8):
		return gateway.Name + "." + gateway.Namespace + ".svc.cluster.local"
	}
	return gateway.Namespace + "/" + gateway.Name
}

func (d *drawer) exportTo(o Object, odds int) string {
	choices := []string{"['*']", "[edge]", "[edge]", "[edge, blue]", "[.]", "[red]"}
	if o.Namespace != Namespace {
		choices = append(choices, "[., edge]")
	}
	if list := d.maybe(odds, choices...); list != "" {
		return "exportTo: " + list
	}
	return ""
}

func (d *drawer) tlsRule(o Object, hosts []string) string {
	names := slices.DeleteFunc(slices.Clone(hostnames), func(name string) bool {
		return !slices.ContainsFunc(hosts, func(host string) bool { return covers(host, name) })
	})
	matches := d.times(2, func() string {
		return "{" + join("sniHosts: "+quoted(d.distinctHosts(2, append(names, hosts...))), d.connection()) + "}"
	})
	return "\n    {match: [" + matches + "], route: [" + d.destinations(o, false) + "]}"
}

func (d *drawer) tcpRule(o Object) string {
	var match string
	if d.oneIn(2) {
		match = "match: [" + d.times(2, func() string { return "{" + d.connection() + "}" }) + "]"
	}
	return "\n    {" + join(match, "route: ["+d.destinations(o, false)+"]") + "}"
}

// connection draws the conditions of a tls or a tcp rule.
func (d *drawer) connection() string {
	return join(d.proxyConditions(4),
		d.maybe(12, "destinationSubnets: [10.1.9.0/24]", "destinationSubnets: [10.9.0.0/16]"))
}

// proxyConditions draws those that are settled before any request comes.
func (d *drawer) proxyConditions(odds int) string {
	s := pick(d, d.servers...)
	return join(
		d.maybe(odds, fmt.Sprint("port: ", s.port), fmt.Sprint("port: ", s.port),
			fmt.Sprint("port: ", portOf(d.Number, target))),
		d.maybe(3*odds, "sourceLabels: {tier: outer}", "sourceLabels: {tier: inner}"),
		d.maybe(3*odds, "sourceNamespace: edge", "sourceNamespace: red"),
		d.maybe(3*odds, "gateways: ["+s.gateway.Namespace+"/"+s.gateway.Name+"]", "gateways: [red/elsewhere]"))
}

// destinations draws one, or several with weights. No share is so small that a few dozen requests could miss it.
func (d *drawer) destinations(o Object, headers bool) string {
	var items []string
	weights := []int{0}
	if d.oneIn(6) {
		weights = pick(d, []int{50, 50}, []int{100, 0}, []int{0, 1}, []int{2, 3}, []int{0, 30, 30})
	}
	for i, weight := range weights {
		item := fmt.Sprintf("destination: {%s}, weight: %d", d.destination(o), weight)
		if headers && d.oneIn(5) {
			item = join(item, d.headers(fmt.Sprint("destination", i)))
		}
		items = append(items, "{"+item+"}")
	}
	return join(items...)
}

func (d *drawer) destination(o Object) string {
	host := func(name, namespace string) string {
		if o.Namespace == namespace && d.oneIn(2) {
			return "host: " + name
		}
		return "host: " + name + "." + namespace + ".svc.cluster.local"
	}
	own, tenant := ownService(d.Number).name, pick(d, tenants...)
	switch n := d.IntN(20); {
	case n < 7:
		return join(host("single", tenant), d.maybe(2, "port: {number: 80}"))
	case n < 12:
		return join(host("double", tenant), pick(d, "port: {number: 80}", "port: {number: 81}"))
	case n < 18:
		return join(host(own, "red"), pick(d, "port: {number: 80}", "port: {number: 80}", ""),
			pick(d, "subset: v1", "subset: v1", "subset: v2", "subset: v2", "subset: all", "subset: none", ""))
	}
	return pick(d, host("absent", tenant), host("private", tenant), host("double", tenant), "host: single",
		host("single", tenant)+", port: {number: 99}", host("single", tenant)+", subset: v1")
}

// destinationRules draws those for the configuration's own Service. They disagree on what the subsets are.
func (d *drawer) destinationRules() {
	for i := range pick(d, 0, 1, 1, 1, 1, 2, 2, 3) {
		o := d.object("DestinationRule", pick(d, "red", "red", "red", Namespace, "istio-system", "blue"))
		versions := pick(d, []string{"v1", "v2"}, []string{"v2", "v1"})
		secure := "trafficPolicy: {tls: {mode: SIMPLE, insecureSkipVerify: true, sni: %s" + fmt.Sprint(i) + ".test}}"
		subsets := join("{"+join("name: v1, labels: {version: "+versions[0]+"}",
			d.maybe(5, fmt.Sprintf(secure, "subset"), "trafficPolicy: {tls: {mode: DISABLE}}"))+"}",
			pick(d, "", "{name: v2, labels: {version: "+versions[1]+"}}",
				"{name: v2, labels: {version: v2, app: web}}"),
			d.maybe(2, "{name: all, labels: {app: web}}", "{name: all}"),
			d.maybe(2, "{name: none, labels: {version: v9}}"))
		scope := d.exportTo(o, 5)
		if scope == "" && o.Namespace == Namespace {
			scope = d.maybe(2, "workloadSelector: {matchLabels: {tier: outer}}",
				"workloadSelector: {matchLabels: {tier: inner}}")
			d.SelectsProxies = d.SelectsProxies || scope != ""
		}
		d.add(o, "host: "+ownService(d.Number).name+".red.svc.cluster.local", scope,
			d.maybe(8, fmt.Sprintf(secure, "rule")), "subsets: ["+subsets+"]")
	}
}
