package derive_test

import (
	"strings"
	"testing"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// toldOf has all the diagnostics of a mesh, each with its code and its object.
func toldOf(m *meshtest.Mesh) (lines []string) {
	m.Graph.Read(func(ctx *krt.Context) {
		for _, d := range m.Diagnostics.All(ctx) {
			lines = append(lines, string(d.Code)+" "+strings.Replace(d.String(), ".networking.istio.io", "", 1))
		}
	})
	return lines
}

func TestWhatIstioDropsWithoutAWordGetsADiagnostic(t *testing.T) {
	const (
		simple      = "mode: SIMPLE, credentialName: cert"
		tcpServer   = `{port: {number: 90, name: tcp, protocol: TCP}, hosts: ["*"]}`
		passthrough = `{port: {number: 443, name: tls, protocol: TLS}, hosts: ["*.example"], tls: {mode: PASSTHROUGH}}`
	)
	public := func(servers ...string) string { return istioGateway("shop/public", 1, servers...) }
	plain, secret := public(httpServer), secretIn(t, "ingress")
	web := func(rules string) string { return routesOn("shop/web", 2, "a.example", rules) }
	under := func(prefix string) string { return "match: [{uri: {prefix: " + prefix + "}}], " }
	root := web("http: [{" + under("/a") + "delegate: {name: leaf, namespace: team}}]")
	leaf := func(more, prefix string) string {
		return networkingObject("VirtualService", "team/leaf", 1,
			more+"http: [{"+under(prefix)+"directResponse: {status: 200}}]")
	}
	for name, c := range map[string]struct{ documents, want []string }{
		"all is well": {[]string{
			public(httpServer, tcpServer, secureServer("a", "a.example", simple)), root, leaf("", "/a/b"),
			routesOn("shop/rest", 1, "a.example", "http: [{"+toSite+"}], tcp: [{"+toSite+"}]"),
		}, nil},
		"a host with TLS is repeated": {[]string{
			public(secureServer("a", "a.example", simple)),
			istioGateway("team/b", 2, secureServer("a", "b.example, a.example", simple)),
		}, []string{
			"MZN0008 Gateway team/b: spec.servers[0] serves nothing*of Gateway shop/public has the host a.example",
		}},
		"a server that is left out keeps its other hosts": {[]string{
			public(secureServer("a", "a.example", simple)),
			istioGateway("team/b", 2, secureServer("a", "b.example, team/a.example", simple)),
			istioGateway("team/c", 3, secureServer("a", "b.example", simple)),
		}, []string{
			"MZN0008 Gateway team/b: spec.servers[0] serves nothing*takes the connections for a.example",
			"MZN0008 Gateway team/c: spec.servers[0] serves nothing*of Gateway team/b has the host b.example",
		}},
		"protocols clash": {[]string{
			plain, istioGateway("team/b", 2, strings.Replace(tcpServer, "90", "80", 1)),
		}, []string{"MZN0008 Gateway team/b: *only servers for plain HTTP can share it"}},
		"the Secret is beside the Gateway": {[]string{
			public(secureServer("a", "a.example", "mode: SIMPLE, credentialName: other")),
		}, []string{"IST0101 Gateway shop/public: spec.servers[0] refuses every*Secret ingress/other does not exist"}},
		"AUTO_PASSTHROUGH": {[]string{
			public(strings.Replace(passthrough, "PASSTHROUGH", "AUTO_PASSTHROUGH", 1)),
		}, []string{"MZN0010 Gateway shop/public: *does not implement AUTO_PASSTHROUGH"}},
		"no pod is selected": {[]string{
			strings.Replace(plain, "ingressgateway", "other", 1),
		}, []string{"IST0101 Gateway shop/public: No proxy serves"}},
		"the Service lacks the port": {[]string{
			plain, "{apiVersion: v1, kind: Service, metadata: {namespace: ingress, name: gateway}, " +
				"spec: {selector: {istio: ingressgateway}, ports: [{port: 443}]}}",
		}, []string{"MZN0002 Gateway shop/public: spec.servers[0] listens on port 80, and no Service"}},
		"a default-deny closes it": {[]string{
			plain, securityObject("AuthorizationPolicy", "istio-system", "none", ""),
		}, []string{"MZN0012 Gateway shop/public: Gateway ingress/gateway refuses every client on port 80"}},
		"a policy for HTTP selects its pods": {[]string{
			plain, securityObject("AuthorizationPolicy", "ingress", "cart",
				"selector: {matchLabels: {istio: ingressgateway}}, "+allowsOnlyTheCart),
		}, nil},
		"no such Gateway": {[]string{
			web("http: [{" + toSite + "}]"),
		}, []string{"IST0101 VirtualService shop/web: spec.gateways: there is no Gateway shop/public"}},
		"the server is for another namespace": {[]string{
			public(strings.Replace(httpServer, `"*"`, "team/a.example", 1)), web("http: [{" + toSite + "}]"),
		}, []string{"MZN0009 VirtualService shop/web: *lets namespace shop use no host"}},
		"it is not exported": {[]string{
			plain, web("exportTo: ['.'], http: [{" + toSite + "}]"),
		}, []string{"MZN0009 VirtualService shop/web: *in namespace ingress do not serve"}},
		"its destination is not exported": {[]string{
			plain, web("http: [{route: [{destination: {host: own}}]}]"),
			"{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: own, annotations: " +
				"{networking.istio.io/exportTo: '.'}}, spec: {ports: [{port: 80}]}}",
		}, []string{"IST0101 VirtualService shop/web: *Service shop/own is not exported"}},
		"unknown destinations": {[]string{
			plain, web("http: [{mirror: {host: gone}, route: [{weight: 1, destination: {host: site-0, subset: v2}}, " +
				"{weight: 1, destination: {host: site-0, port: {number: 81}}}]}]"),
		}, []string{
			"IST0101 *spec.http[0].mirror: the mesh has no Service*gone.shop.svc.cluster.local*gets no copies",
			`IST0101 *route[0].destination: *has no subset "v2"`, "IST0101 *route[1].destination: *no TCP port 81",
		}},
		"a match has the pod's port": {[]string{
			plain, web("http: [{match: [{port: 8080}], " + toSite + "}]"),
		}, []string{"MZN0013 VirtualService shop/web: spec.http[0].match[0] never matches"}},
		"matches that no request meets": {[]string{
			plain, web("http: [{match: [{uri: {prefix: api}}, {sourceLabels: {app: client}}, " +
				"{headers: {'@request.auth.claims.g': {exact: a}}}], " + toSite + "}]"),
		}, []string{
			"MZN0013 *match[0]*starts with a slash", "MZN0013 *match[1]*own pod", "MZN0013 *match[2]*no token",
		}},
		"a rule follows a wider one": {[]string{
			plain, web("http: [{" + under("/a") + toSite + "}, {" + under("/api") + toSite + "}]"),
		}, []string{"MZN0013 VirtualService shop/web: spec.http[1].match[0] gets no requests, because spec.http[0]"}},
		"an older one has a wider rule": {[]string{
			plain, web("http: [{" + under("/api/v2") + toSite + "}, {" + under("/b") + toSite + "}]"),
			routesOn("shop/old", 1, "a.example", "http: [{"+under("/api")+toSite+"}, {"+toSite+"}]"),
		}, []string{"MZN0013 VirtualService shop/web: spec.http[0].match[0] gets no requests for a.example*shop/old"}},
		"an older one has the port or the server name": {[]string{
			public(tcpServer, passthrough),
			web("tcp: [{" + toSite + "}], tls: [{match: [{sniHosts: [a.example]}], " + toSite + "}]"),
			routesOn("shop/old", 1, "a.example",
				"tcp: [{"+toSite+"}], tls: [{match: [{sniHosts: [a.example]}], "+toSite+"}]"),
		}, []string{
			"MZN0013 VirtualService shop/web: spec.tcp[0] gets no connections on port 90*shop/old",
			"MZN0013 VirtualService shop/web: spec.tls[0].match[0] gets no connections on port 443*shop/old",
		}},
		"a tenant's sniHosts go beyond the server": {[]string{
			public(passthrough), routesOn("team/grab", 1, "'*'", "tls: [{match: [{sniHosts: [bank.test, a.example]}], "+
				"route: [{destination: {host: site-0.shop.svc.cluster.local}}]}]"),
		}, []string{"MZN0010 VirtualService team/grab: *gets only the part of bank.test"}},
		"a redirect swallows a challenge": {[]string{
			public(`{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"], tls: {httpsRedirect: true}}`),
			web("http: [{" + under("/.well-known/acme-challenge/") + toSite + "}]"),
		}, []string{"MZN0013 VirtualService shop/web: *ACME challenge"}},
		"a delegate is missing": {[]string{plain, root}, []string{"IST0101 VirtualService shop/web: *does not exist"}},
		"a delegate is private": {[]string{plain, root, leaf("exportTo: ['.'], ", "/a")}, []string{
			"IST0101 VirtualService shop/web: *not exported to namespace shop",
			"MZN0009 VirtualService team/leaf: *not exported to namespace shop",
		}},
		"a delegate reaches beyond its root": {[]string{plain, root, leaf("", "/b")}, []string{
			"MZN0009 VirtualService shop/web: spec.http[0] leaves out spec.http[0] of its delegate team/leaf",
			"MZN0009 VirtualService team/leaf: spec.http[0] has no effect under VirtualService shop/web",
		}},
		"nothing names a delegate": {[]string{leaf("", "/a")}, []string{"MZN0009 *no other one delegates to it"}},
		"a fault has no percentage": {[]string{
			plain, web("http: [{fault: {abort: {httpStatus: 500}}, " + toSite + "}]"),
		}, []string{"MZN0009 *spec.http[0].fault.abort has no effect"}},
	} {
		got := toldOf(meshtest.New(t, append(c.documents, chartPod, secret, site("shop", 0)[0])...))
		same := len(got) == len(c.want)
		for i := 0; same && i < len(got); i++ {
			same = hasInOrder(got[i], strings.Split(c.want[i], "*"))
		}
		if !same {
			t.Errorf("%s:\ngot  %s\nwant %s", name, strings.Join(got, "\n     "), strings.Join(c.want, "\n     "))
		}
	}
}

func hasInOrder(text string, parts []string) (found bool) {
	for _, part := range parts {
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
	return true
}

// Such an object can be in a cluster whose webhook was down. Envoy would refuse the table for every tenant.
func TestARuleThatEnvoyWouldRefuseFailsByItself(t *testing.T) {
	const next = `"route": [{"destination": {"host": "site-0"}}]`
	for _, rule := range []string{
		`"match": [{"uri": {"regex": "/admin(?!x)"}}], ` + next,
		`"match": [{"headers": {"a\nb": {}}}], ` + next,
		`"route": []`,
		`"route": [{"destination": {"host": "a"}}, {"destination": {"host": "b"}}]`,
		`"redirect": {"redirectCode": 304}`,
		`"directResponse": {"status": 99}`,
		`"rewrite": {"authority": "a\r\nb"}, ` + next,
		`"rewrite": {"uriRegexRewrite": {"match": "/(a)", "rewrite": "\\2"}}, ` + next,
		`"headers": {"request": {"set": {"a": "%WHAT%"}}}, ` + next,
		`"headers": {"request": {"set": {` + times(1001, ", ", `"h#": "a"`) + `}}}, ` + next,
		`"timeout": "-1s", ` + next,
		`"fault": {"abort": {"httpStatus": 700, "percentage": {"value": 1}}}, ` + next,
		`"ofALaterRelease": true, ` + next,
	} {
		m := meshtest.New(t, istioGateway("shop/public", 1, httpServer), site("shop", 0)[0],
			routesOn("shop/sound", 1, "sound.example", "http: [{"+toSite+"}]"))
		object, err := model.NewCustom[networkingapi.VirtualService]([]byte(
			`{"spec": {"hosts": ["broken.example"], "gateways": ["public"], "http": [{` + rule + `}, {` + next +
				`}]}}`))
		check(t, err)
		m.VirtualServices.Set(model.Key{Namespace: "shop", Name: "broken"}, object)
		m.Graph.Flush()
		m.Graph.Read(func(ctx *krt.Context) {
			hosts := m.Gateway(ctx, chartProxy).Routes["http.80"].VirtualHosts
			if len(hosts) != 2 || len(hosts[0].Routes) != 1 || hosts[0].Routes[0].Status != 503 ||
				hosts[1].Routes[0].Forward == nil || !m.Warned("shop/broken", "fails") {
				t.Errorf("%s: got %+v, and the warnings %q", rule, hosts, m.Warnings)
			}
		})
	}
}
