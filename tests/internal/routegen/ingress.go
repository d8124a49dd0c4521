package routegen

import "fmt"

// ingresses draws some for the ports 80 and 443, which all configurations share. So the hosts are this one's alone.
func (d *drawer) ingresses() {
	domain := fmt.Sprintf("c%d.test", d.Number)
	d.hosts = []string{"a." + domain, "a." + domain, "b." + domain, "*." + domain}
	d.servers = []server{{port: 80}, {port: 80}, {port: 443, mode: "SIMPLE"}}
	for range 1 + d.IntN(3) {
		o := d.object("Ingress", pick(d, tenants...))
		class := pick(d, "ingressClassName: istio", "ingressClassName: istio", "")
		if class == "" {
			o.annotations = "kubernetes.io/ingress.class: istio"
		}
		if d.oneIn(8) {
			class, o.annotations = pick(d, "ingressClassName: nginx", ""), ""
		}
		var tls string
		if !d.oneIn(3) {
			tls = "tls: [" + d.times(2, func() string {
				return "{hosts: " + quoted(d.distinctHosts(2, d.hosts)) + ", secretName: " +
					pick(d, "first", "second") + "}"
			}) + "]"
		}
		rules := d.times(2, func() string {
			return "\n    {host: '" + pick(d, d.hosts...) + "', http: {paths: [" + d.times(3, d.ingressPath) + "]}}"
		})
		d.add(o, class, tls, "rules: ["+rules+"]")
	}
	if d.oneIn(3) { // A Gateway beside them, as when cert-manager's solver adds an Ingress for a host.
		o, hosts := d.object("Gateway", "red"), d.distinctHosts(2, d.hosts)
		d.servers = nil
		d.add(o, "selector: {istio: ingressgateway}", "servers: ["+
			d.server(server{o, 80, "http", "", hosts}, "HTTP", hosts, d.maybe(4, "httpsRedirect: true"))+"]")
		routes := d.object("VirtualService", "red")
		d.add(routes, "hosts: "+quoted(hosts), "gateways: ["+o.Name+"]", "http: ["+d.httpRule(routes, true)+"]")
		d.servers = append(d.servers, server{port: 443, mode: "SIMPLE"})
	}
}

func (d *drawer) ingressPath() string {
	path := pick(d, "pathType: Prefix, path: "+pick(d, "/", "/a", "/a/", "/a/b", "/b"),
		"pathType: Prefix, path: "+pick(d, "/", "/a"), "pathType: Exact, path: "+pick(d, "/", "/a", "/a/", "/a/b"),
		"pathType: ImplementationSpecific, path: '"+pick(d, "", "/*", "/a", "/a/*", "/a.*")+"'")
	backend := pick(d, "single, port: {number: 80}", "single, port: {name: http}", "double, port: {number: 80}",
		"double, port: {name: http-alt}")
	if d.oneIn(8) {
		backend = pick(d, "absent, port: {number: 80}", "absent, port: {name: http}", "double, port: {name: absent}",
			"private, port: {number: 80}")
	}
	return "{" + path + ", backend: {service: {name: " + backend + "}}}"
}
