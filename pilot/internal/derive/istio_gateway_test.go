package derive_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/ingress"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// chartProxy is a gateway as a chart deploys it, and chartPod its pod.
var chartProxy = ir.Proxy{
	Namespace: "ingress", IPv4: true, Ingress: true, Edge: ir.Edge{Account: "gateway"},
	Labels: krt.NewLabels(map[string]string{"istio": "ingressgateway"}),
}

const (
	chartPod = `{apiVersion: v1, kind: Pod, metadata: {namespace: ingress, name: gateway, labels: {istio: ingressgateway}},
  spec: {nodeName: node, serviceAccountName: gateway}, status: {phase: Running, podIP: 10.0.0.9}}`
	httpServer = `{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}`
	toSite     = "route: [{destination: {host: site-0}}]"
)

// networkingObject takes the age of the object as the last digit of its creation time.
func networkingObject(kind, key string, age int, spec string) string {
	namespace, name, _ := strings.Cut(key, "/")
	return fmt.Sprintf("{apiVersion: networking.istio.io/v1, kind: %s, metadata: {namespace: %s, name: %s, "+
		"creationTimestamp: '2026-01-01T00:00:0%dZ'}, spec: {%s}}", kind, namespace, name, age, spec)
}

func istioGateway(key string, age int, servers ...string) string {
	return networkingObject("Gateway", key, age,
		"selector: {istio: ingressgateway}, servers: ["+strings.Join(servers, ", ")+"]")
}

func routesOn(key string, age int, hosts, rules string) string {
	return networkingObject("VirtualService", key, age, "gateways: [shop/public], hosts: ["+hosts+"], "+rules)
}

func secureServer(name, hosts, tls string) string {
	return fmt.Sprintf("{port: {number: 443, name: %s, protocol: HTTPS}, hosts: [%s], tls: {%s}}", name, hosts, tls)
}

func secretIn(t *testing.T, namespace string) string {
	ca := certtest.NewAuthority(t)
	pair := ca.Issue(t, "a", "a.example")
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: cert}, "+
		"stringData: {tls.crt: %q, tls.key: %q, ca.crt: %q}}", namespace, pair.Certificate, pair.Key, ca.Root)
}

func TestAPodIsSentAKeyOnlyIfItsAccountCouldReadIt(t *testing.T) {
	t.Run("of a server", func(t *testing.T) {
		checkReview(t, "Listener 0.0.0.0_443", "Secret kubernetes://cert",
			istioGateway("shop/public", 1, secureServer("a", "a.example", "mode: SIMPLE, credentialName: cert")))
	})
	t.Run("of a DestinationRule", func(t *testing.T) {
		checkReview(t, "Cluster outbound|80||site-0.ingress.svc.cluster.local",
			"Secret kubernetes-gateway://ingress/cert",
			istioGateway("shop/public", 1, httpServer), site("ingress", 0)[0],
			routesOn("ingress/web", 1, "a.example", "http: [{"+toSite+"}]"),
			networkingObject("DestinationRule", "ingress/site", 1,
				"host: site-0, trafficPolicy: {tls: {mode: MUTUAL, credentialName: cert}}"))
	})
}

// checkReview takes the names of a key, and of the listener or cluster that uses it.
func checkReview(t *testing.T, listener, secret string, documents ...string) {
	account := model.Key{Namespace: "ingress", Name: "gateway"}
	m := meshtest.New(t)
	m.LooksUpCredentials = true
	m.Become(append(documents, secretIn(t, "ingress"), chartPod)...)
	m.Credentials.Set(model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: "ingress", Name: "cert-cacert"}},
		model.NotFound)
	waiting := sentTo(m, chartProxy)
	m.Graph.Read(func(ctx *krt.Context) {
		if _, wanted := m.WantedReaders.Fetch(ctx, account); !wanted {
			t.Error("nothing asks about the account")
		}
	})
	m.SecretReaders.Set(account, true)
	allowed := sentTo(m, chartProxy)
	m.SecretReaders.Set(account, false)
	refused := sentTo(m, chartProxy)
	if waiting[listener] != allowed[listener] || refused[listener] == allowed[listener] ||
		waiting[secret]+refused[secret] != "" || allowed[secret] == "" || !m.Warned("gateway may not list Secrets") {
		t.Errorf("while it is asked: %v\nallowed: %v\nrefused: %v\nwarnings: %q", waiting, allowed, refused, m.Warnings)
	}
}

func TestAGatewayCannotHaveTheSecretsBesideAnyPodLookedUp(t *testing.T) {
	m := meshtest.New(t)
	m.LooksUpCredentials = true
	m.Become(strings.ReplaceAll(chartPod+"\n---\n"+istioGateway("shop/public", 1,
		secureServer("a", "a.example", "mode: MUTUAL, credentialName: guess")), "istio: ingressgateway", "app: vault"))
	m.SecretReaders.Set(model.Key{Namespace: "ingress", Name: "gateway"}, true)
	m.Graph.Flush()
	m.Graph.Read(func(ctx *krt.Context) {
		for id := range m.WantedCredentials.All(ctx) {
			t.Errorf("%s is looked up", id)
		}
	})
}

func TestAHeavyDelegateTakesOnlyItselfOut(t *testing.T) {
	m := meshtest.New(t, istioGateway("shop/public", 1, httpServer), site("shop", 0)[0],
		routesOn("shop/root", 1, times(100, ", ", "h#.example"),
			"http: [{delegate: {namespace: team, name: heavy}}, {"+toSite+"}]"),
		networkingObject("VirtualService", "team/heavy", 1,
			"http: [{directResponse: {status: 200}, match: ["+times(600, ", ", "{uri: {exact: /#}}")+"]}]"))
	m.Graph.Read(func(ctx *krt.Context) {
		hosts := m.Gateway(ctx, chartProxy).Routes["http.80"].VirtualHosts
		if len(hosts) != 100 || len(hosts[0].Routes) != 1 || !m.Warned("shop/root", "the delegate team/heavy") {
			t.Errorf("%d hosts are served, with the warnings %q", len(hosts), m.Warnings)
		}
	})
}

func TestACredentialNameReachesNoOtherNamespace(t *testing.T) {
	for _, name := range []string{"cert", "shop/cert", "kubernetes://shop/cert", "kubernetes-gateway://shop/cert"} {
		m := meshtest.New(t, secretIn(t, "shop"),
			istioGateway("shop/public", 1, secureServer("a", "a.example", "mode: SIMPLE, credentialName: '"+name+"'")))
		for sent := range sentTo(m, chartProxy) {
			if strings.HasPrefix(sent, "Secret") {
				t.Errorf("%s: the proxy is sent %s", name, sent)
			}
		}
	}
}

func TestWhichProxiesServeIstiosGateway(t *testing.T) {
	labelled := func(pairs map[string]string) ir.Proxy {
		return ir.Proxy{Namespace: "ingress", Ingress: true, Labels: krt.NewLabels(pairs)}
	}
	for _, c := range []struct {
		gateway, selector string
		proxy             ir.Proxy
		want              bool
	}{
		{"other/a", "{istio: ingressgateway}", chartProxy, true},
		{"other/a", "{istio: egressgateway}", chartProxy, false},
		{"other/a", "{app: own}", labelled(map[string]string{"app": "own"}), true},
		{"other/a", "{}", chartProxy, true},
		{"other/a", "{}", labelled(map[string]string{"app": "web"}), false},
		{"shop/a", "{app: edge}", edgeProxy, true},
		{"other/a", "{app: edge}", edgeProxy, false},
		{"other/a", "{}", edgeProxy, false},
	} {
		m := meshtest.New(t, edgeWith("listeners: ["+tlsListener+"]"),
			networkingObject("Gateway", c.gateway, 1, "selector: "+c.selector+", servers: ["+httpServer+"]"))
		if got := sentTo(m, c.proxy)["Listener 0.0.0.0_80"] != ""; got != c.want {
			t.Errorf("Gateway %s with the selector %s, on %v: got %v", c.gateway, c.selector, c.proxy.Labels, got)
		}
	}
}

func TestTheOldestServiceTranslatesAServersPort(t *testing.T) {
	service := func(name string, age, target int, labels string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: ingress, name: %s, labels: {%s}, "+
			"creationTimestamp: '2026-01-01T00:00:0%dZ'}, spec: {selector: {istio: ingressgateway}, "+
			"ports: [{port: 80, targetPort: %d}]}}", name, labels, age, target)
	}
	sent := sentTo(meshtest.New(t, istioGateway("shop/public", 1, httpServer), service("a", 3, 8003, ""),
		service("b", 2, 8002, ""),
		service("c", 1, 8001, "experimental.istio.io/disable-gateway-port-translation: 'true'")),
		chartProxy)
	if sent["Listener 0.0.0.0_8002"] == "" || sent["RouteConfiguration http.8002"] == "" {
		t.Errorf("got %v", sent)
	}
}

func TestAnEditOfAVirtualServiceDerivesNoOtherAgain(t *testing.T) {
	for _, hosts := range []string{"site-#.example", "'*'"} {
		routes := func(i int, path string) string {
			return routesOn(fmt.Sprint("shop/v", i), 1, strings.ReplaceAll(hosts, "#", fmt.Sprint(i)),
				fmt.Sprintf("http: [{match: [{uri: {prefix: /%s/%d/}}], %s}]", path, i, toSite))
		}
		var objects []uint64
		for _, count := range []int{30, 1000} {
			documents := []string{chartPod, istioGateway("shop/public", 1, httpServer), site("shop", 0)[0]}
			for i := range count {
				documents = append(documents, routes(i, "old"))
			}
			m := meshtest.New(t, documents...)
			before := sentTo(m, chartProxy)
			set(t, m, routes(7, "new"))
			objects = append(objects, work.Of(func() { m.Graph.Flush() }).Objects)
			now := sentTo(m, chartProxy)
			maps.DeleteFunc(now, func(name, version string) bool { return before[name] == version })
			if got := slices.Collect(maps.Keys(now)); !slices.Equal(got, []string{"RouteConfiguration http.80"}) {
				t.Errorf("the edit changed %q", got)
			}
		}
		if objects[1] > 2*objects[0] {
			t.Errorf("on %s an edit allocated %d objects among 1,000, and %d among 30", hosts, objects[1], objects[0])
		}
	}
}

func TestANamespaceCannotCrowdOthersOutOfIstiosGateways(t *testing.T) {
	documents := []string{istioGateway("shop/public", 1, httpServer), routesOn("small/a", 9, "small.example",
		"http: [{directResponse: {status: 200}}]")}
	for i := range 5 { // Each has 100 hosts and 120 matches.
		documents = append(documents, routesOn(fmt.Sprint("large/v", i), i, times(100, ", ", fmt.Sprint("h#.v", i)),
			"http: [{directResponse: {status: 200}, match: ["+times(120, ", ", "{uri: {exact: /#}}")+"]}]"))
	}
	m := meshtest.New(t, documents...)
	var hostnames []string
	m.Graph.Read(func(ctx *krt.Context) {
		for _, host := range m.Gateway(ctx, chartProxy).Routes["http.80"].VirtualHosts {
			hostnames = append(hostnames, host.Hostnames...)
		}
	})
	if len(hostnames) != 401 || !slices.Contains(hostnames, "small.example") || slices.Contains(hostnames, "h1.v4") ||
		!m.Warned("large/v4", "the limit of 50000 matches") {
		t.Errorf("%d hostnames are served, with the warnings %q", len(hostnames), m.Warnings)
	}
}

// The proxy serves both APIs, so that their listeners and servers meet.
func TestServersDoNotDependOnTheirHistory(t *testing.T) {
	secret := secretIn(t, "shop")
	draw := func(t *rapid.T) []string {
		host := func() string { return proptest.OneOf(t, "a.example", "b.a.example", "*.example", "*") }
		servers := func() (list []string) {
			for i, kind := range proptest.SomeOf(t, 3, "HTTP}", "HTTP}, tls: {httpsRedirect: true}", "TCP}",
				"HTTPS}, tls: {mode: SIMPLE, credentialName: cert}", "TLS}, tls: {mode: MUTUAL, credentialName: cert}",
				"TLS}, tls: {mode: PASSTHROUGH}") {
				list = append(list, fmt.Sprintf("{hosts: ['%s%s'], port: {name: p%d, number: %d, protocol: %s}",
					proptest.OneOf(t, "", "./", "other/"), host(), i, proptest.OneOf(t, 80, 443), kind))
			}
			return append(list, `{hosts: ["*"], port: {name: last, number: 81, protocol: HTTP}}`)
		}
		objects := append(proptest.SomeOf(t, 1, secret), site("shop", 0)[0], edgeWith("listeners: ["+
			proptest.OneOf(t, openListener, tlsListener, "{name: a, port: 1, protocol: TCP}")+"]"),
			gatewayObject("HTTPRoute", "shop", "r", toEdge+"hostnames: [a.example], rules: [{}]"))
		for _, name := range []string{"a", "b"} {
			objects = append(objects, networkingObject("Gateway", "shop/"+name, proptest.OneOf(t, 1, 2),
				"selector: {app: edge}, servers: ["+strings.Join(servers(), ", ")+"]"))
		}
		for i, rules := range proptest.SomeOf(t, 5, "http: [{"+toSite+"}]", "tcp: [{"+toSite+"}]",
			"http: [{match: [{uri: {prefix: /a}}], "+toSite+"}]", "tls: [{match: [{sniHosts: ['#']}], "+toSite+"}]") {
			own := proptest.OneOf(t, "a.example", "b.a.example", "*.example")
			objects = append(objects,
				networkingObject("VirtualService", fmt.Sprint(proptest.OneOf(t, "shop", "other"), "/v", i),
					proptest.OneOf(t, 1, 2), fmt.Sprintf("hosts: ['%s'], gateways: [%s], %s", own,
						proptest.OneOf(t, "shop/a", "shop/b", "shop/a, shop/b"), strings.ReplaceAll(rules, "#", own))))
		}
		return objects
	}
	proptest.Check(t, func(t *rapid.T) {
		followed := meshtest.New(t, draw(t)...)
		sentTo(followed, edgeProxy)
		objects := draw(t)
		followed.Become(objects...)
		got, want := sentTo(followed, edgeProxy), sentTo(meshtest.New(t, objects...), edgeProxy)
		if !maps.Equal(got, want) {
			t.Fatalf("after the edits: %v\nfrom the start: %v", got, want)
		}
		checkExplained(t, followed, got)
	})
}

// checkExplained holds what explains edgeProxy to what it is sent.
func checkExplained(t *rapid.T, m *meshtest.Mesh, sent map[string]string) {
	var explained ingress.Config
	m.Graph.Read(func(ctx *krt.Context) { explained = m.Gateway(ctx, edgeProxy) })
	for _, l := range explained.Listeners {
		r, decoded := envoy.EdgeListeners(l, false)[0], &listenerv3.Listener{}
		if err := cmp.Or(r.Decode(decoded), decoded.ValidateAll()); err != nil ||
			r.Version != sent["Listener "+r.Name] {
			t.Fatalf("listener %s is not the one that is sent, or is invalid: %v", r.Name, err)
		}
	}
	for name, table := range explained.Routes {
		var hosts []envoy.EdgeHosts
		var domains []string
		for _, host := range table.VirtualHosts {
			hosts, domains = append(hosts, envoy.NewEdgeHost(host)), append(domains, host.Hostnames...)
		}
		if slices.Sort(domains); len(slices.Compact(slices.Clone(domains))) != len(domains) {
			t.Fatalf("Envoy would refuse %s, which has the domains %q", name, domains)
		}
		inOrder := func(r *resource.Resource) *routev3.RouteConfiguration {
			decoded := &routev3.RouteConfiguration{}
			if err := r.Decode(decoded); err != nil {
				t.Fatal(err)
			}
			slices.SortFunc(decoded.GetVirtualHosts(), func(a, b *routev3.VirtualHost) int {
				return slices.Compare(a.GetDomains(), b.GetDomains())
			})
			return decoded
		}
		served := m.Subscribed[resource.Key{TypeURL: resource.RouteType, Name: name, Proxy: edgeProxy}]
		if !proto.Equal(inOrder(envoy.EdgeRouteTable(name, hosts)), inOrder(served)) {
			t.Fatalf("table %s is not the one that is sent", name)
		}
	}
}
