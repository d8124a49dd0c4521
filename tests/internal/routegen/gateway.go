package routegen

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// server is what the rest of a configuration needs to know of a Gateway's server.
type server struct {
	gateway Object
	port    int
	// routes is the list of a VirtualService that it reads: http, tls or tcp.
	routes string
	// mode is its TLS mode, or empty.
	mode  string
	hosts []string
}

var hostnames = []string{
	"a.example.com", "a.example.com", "b.example.com", "x.a.example.com", "*.example.com", "*.a.example.com",
	"other.test", "*",
}

// distinctHosts draws up to most hosts, of which none covers another.
func (d *drawer) distinctHosts(most int, from []string) (hosts []string) {
	for range 1 + d.IntN(most) {
		host := pick(d, from...)
		if !slices.ContainsFunc(hosts, func(h string) bool { return covers(h, host) || covers(host, h) }) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

func covers(pattern, host string) bool {
	suffix, isWildcard := strings.CutPrefix(pattern, "*")
	return pattern == host || isWildcard && strings.HasSuffix(host, suffix)
}

// plainGateway has a server for HTTP, and perhaps one for HTTPS, which any VirtualService may bind to.
func (d *drawer) plainGateway() {
	o, hosts := d.object("Gateway", pick(d, tenants...)), []string{pick(d, "*", "*.example.com", "a.example.com")}
	servers := d.server(server{o, portOf(d.Number, translated), "http", "", hosts}, "HTTP", hosts, "")
	if d.oneIn(2) {
		servers = join(servers, d.server(server{o, portOf(d.Number, same), "http", "SIMPLE", hosts}, "HTTPS", hosts,
			"mode: SIMPLE, credentialName: first"))
	}
	d.add(o, "selector: {istio: ingressgateway}", "servers: ["+servers+"]")
}

func (d *drawer) gateway() {
	o := d.object("Gateway", pick(d, "red", "red", "blue", Namespace))
	selector := "selector: {" + pick(d, "istio: ingressgateway", Labels, "tier: outer") + "}"
	if d.oneIn(8) {
		selector = pick(d, "", "selector: {istio: egressgateway}", "selector: {istio: ingressgateway, tier: inner}")
	}
	d.add(o, selector, "servers: ["+d.times(3, func() string { return d.anyServer(o) })+"]")
}

func (d *drawer) anyServer(gateway Object) string {
	s := server{gateway: gateway, routes: "http", hosts: d.distinctHosts(2, hostnames)}
	protocol := pick(d, "HTTP", "HTTP", "HTTP", "HTTPS", "HTTPS", "HTTPS", "TLS", "TLS", "TCP")
	// Most servers go where their like go. The others are apt to clash.
	which := map[string]int{"HTTP": translated, "HTTPS": same, "TLS": same, "TCP": unlisted}[protocol]
	if d.oneIn(4) {
		which = pick(d, translated, same, unlisted, target)
	}
	s.port = portOf(d.Number, which)
	var tls string
	switch protocol {
	case "HTTP":
		tls = d.maybe(4, "httpsRedirect: true")
		protocol = pick(d, "HTTP", "HTTP", "HTTP", "HTTP2", "GRPC", "http")
	case "TCP":
		s.routes, protocol = "tcp", pick(d, "TCP", "TCP", "MONGO")
	case "TLS":
		s.routes, s.mode = "tcp", pick(d, "PASSTHROUGH", "PASSTHROUGH", "PASSTHROUGH", "SIMPLE", "SIMPLE", "MUTUAL")
	default:
		s.mode = pick(d, "SIMPLE", "SIMPLE", "SIMPLE", "MUTUAL", "OPTIONAL_MUTUAL", "ISTIO_MUTUAL", "PASSTHROUGH")
	}
	if s.mode != "" {
		tls = d.serverTLS(s.mode)
	}
	if s.mode == "PASSTHROUGH" {
		s.routes = "tls"
	}
	written := slices.Clone(s.hosts)
	for i, host := range written {
		if d.oneIn(16) {
			host = strings.Replace(host, "example", "Example", 1)
		}
		written[i] = d.maybe(4, "*/", "./", "red/", "blue/") + host
	}
	return d.server(s, protocol, written, tls)
}

func (d *drawer) serverTLS(mode string) string {
	if mode == "PASSTHROUGH" || mode == "ISTIO_MUTUAL" {
		return "mode: " + mode
	}
	secret := pick(d, "first", "second", "apart")
	if d.oneIn(16) {
		secret = "absent"
	}
	fields := join("mode: "+mode, "credentialName: "+secret,
		d.maybe(8, "minProtocolVersion: TLSV1_3", "maxProtocolVersion: TLSV1_2"))
	if mode != "SIMPLE" {
		fields = join(fields, d.maybe(3, "subjectAltNames: [ann.example.net]"))
	}
	return fields
}

func (d *drawer) server(s server, protocol string, hosts []string, tls string) string {
	merged := []int{portOf(d.Number, translated), portOf(d.Number, target)}
	if slices.ContainsFunc(d.servers, func(other server) bool {
		return other.gateway == s.gateway && other.routes+other.mode == "http" && s.routes+s.mode == "http" &&
			slices.Equal(merged, []int{min(s.port, other.port), max(s.port, other.port)})
	}) {
		d.SharedPort = merged[1]
	}
	if s.mode != "" && s.routes != "http" {
		d.streams = append(d.streams, server{port: s.port, routes: s.routes, hosts: hosts})
	}
	d.servers, d.hosts = append(d.servers, s), append(d.hosts, s.hosts...)
	if tls != "" {
		tls = "tls: {" + tls + "}"
	}
	return "\n    {" +
		join(fmt.Sprintf("port: {number: %d, name: p%d, protocol: %s}", s.port, len(d.servers), protocol),
			"hosts: "+quoted(hosts), tls) + "}"
}

// HasTLSServer reports whether a server with TLS that reads a VirtualService's list "tls" or "tcp" is on a request's
// port, and offers its server name to every namespace.
func (c Config) HasTLSServer(list string, r Request) bool {
	var name string
	if r.TLS != nil {
		name = r.TLS.SNI
	}
	return slices.ContainsFunc(c.streams, func(s server) bool {
		return s.routes == list && c.podPort(s.port) == r.Port && slices.ContainsFunc(s.hosts, func(host string) bool {
			return covers(strings.TrimPrefix(host, "*/"), name)
		})
	})
}

// podPort follows the gateway's Service.
func (c Config) podPort(written int) int {
	targets := map[int]int{80: 8080, 443: 8443, portOf(c.Number, translated): portOf(c.Number, target)}
	return cmp.Or(targets[written], written)
}
