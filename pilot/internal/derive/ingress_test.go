package derive_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

var edgeProxy = ir.Proxy{
	Namespace: "shop", Name: "edge", IPv4: true, Ingress: true, Edge: ir.Edge{Account: "edge-istio"},
	Labels: krt.NewLabels(map[string]string{config.LabelGatewayName: "edge", "app": "edge"}),
}

func gatewayObject(kind, namespace, name, spec string) string {
	return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {namespace: %s, name: %s}, "+
		"spec: {%s}}", kind, namespace, name, spec)
}

func edgeWith(spec string) string {
	return gatewayObject("Gateway", "shop", "edge", "gatewayClassName: istio, "+spec)
}

const (
	openListener = "{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"
	tlsListener  = "{name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: cert}]}}"
	toEdge       = "parentRefs: [{name: edge, namespace: shop}], "
)

func site(namespace string, i int) []string {
	name := fmt.Sprint("site-", i)
	return []string{
		fmt.Sprintf(
			"{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {clusterIP: 10.96.%d.%d, "+
				"ports: [{name: http, port: 80}]}}", namespace, name, i/250, i%250+1),
		gatewayObject("HTTPRoute", namespace, name,
			toEdge+"hostnames: ["+name+".example.com], rules: [{backendRefs: [{name: "+name+", port: 80}]}]"),
	}
}

// sentTo connects a proxy, and returns the version of all that it is then served, by type and name.
func sentTo(m *meshtest.Mesh, proxy ir.Proxy) map[string]string {
	m.Configure(proxy, true)
	m.Graph.Flush()
	sent := map[string]string{}
	add := func(key resource.Key, r *resource.Resource) {
		sent[key.TypeURL[strings.LastIndex(key.TypeURL, ".")+1:]+" "+key.Name] = r.Version
	}
	for key, r := range m.Owned {
		if key.Proxy == proxy && r != nil {
			add(key, r)
		}
	}
	var tables []string
	m.Graph.Read(func(ctx *krt.Context) { tables = slices.Collect(maps.Keys(m.Gateway(ctx, proxy).Routes)) })
	for _, name := range tables {
		key := resource.Key{TypeURL: resource.RouteType, Name: name, Proxy: proxy}
		add(key, m.Subscribe(key))
	}
	return sent
}

func set(t *testing.T, m *meshtest.Mesh, documents ...string) {
	file, err := manifest.Parse("change.yaml", []byte("#\n"+strings.Join(documents, "\n---\n")), model.DefaultInstall())
	check(t, err)
	for _, object := range file.Objects {
		object.Set(m.Inputs)
	}
}

func TestANewRouteDerivesNoOtherRouteAgain(t *testing.T) {
	var objects []uint64
	for _, routes := range []int{100, 1600} {
		documents := []string{edgeWith("listeners: [" + openListener + "]")}
		for i := range routes {
			documents = append(documents, site(fmt.Sprint("team-", i/100), i)...)
		}
		m := meshtest.New(t, documents...)
		before := sentTo(m, edgeProxy)
		set(t, m, site("team-0", routes)...)
		objects = append(objects, work.Of(func() { m.Graph.Flush() }).Objects)
		now := sentTo(m, edgeProxy)
		maps.DeleteFunc(now, func(name, version string) bool { return before[name] == version })
		want := []string{
			fmt.Sprintf("Cluster outbound|80||site-%d.team-0.svc.cluster.local", routes), "RouteConfiguration http.80",
		}
		if got := slices.Sorted(maps.Keys(now)); !slices.Equal(got, want) {
			t.Errorf("the route changed %q, want %q", got, want)
		}
	}
	if objects[1] > 2*objects[0] {
		t.Errorf("a new route allocated %d objects beside 1,600 others, and %d beside 100", objects[1], objects[0])
	}
}

func TestANamespaceCannotCrowdOthersOutOfAGateway(t *testing.T) {
	documents := append(site("small", 0), edgeWith("listeners: ["+openListener+"]"))
	for i := range 5 { // Each has 100 hostnames and 120 matches.
		documents = append(documents, gatewayObject("HTTPRoute", "large", fmt.Sprint("r", i), toEdge+
			"hostnames: ["+times(100, ", ", fmt.Sprint("h#.r", i))+"], rules: [{matches: ["+
			times(120, ", ", "{path: {value: /#}}")+"]}]"))
	}
	m := meshtest.New(t, documents...)
	var hostnames []string
	m.Graph.Read(func(ctx *krt.Context) {
		for key := range m.Ingresses.Hosts.All(ctx) {
			hostnames = append(hostnames, key.Hostname)
		}
	})
	if len(hostnames) != 401 || !slices.Contains(hostnames, "site-0.example.com") ||
		slices.Contains(hostnames, "h1.r4") ||
		!m.Warned("large/r4", "the limit of 50000 matches") {
		t.Errorf("%d hostnames are served, with the warnings %q", len(hostnames), m.Warnings)
	}
}

func TestASecretThatIsOnItsWayTakesNoListenerAway(t *testing.T) {
	pair := certtest.NewAuthority(t).Issue(t, "a", "a.example")
	id := model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: "shop", Name: "cert"}}
	const listener, secret = "Listener 0.0.0.0_443", "Secret kubernetes-gateway://shop/cert"
	m := meshtest.New(t)
	m.LooksUpCredentials = true
	m.Become(edgeWith("listeners: [" + tlsListener + "]"))
	waiting := sentTo(m, edgeProxy)
	m.Graph.Read(func(ctx *krt.Context) {
		if _, wanted := m.WantedCredentials.Fetch(ctx, id); !wanted {
			t.Error("the Secret is not wanted")
		}
	})
	m.Credentials.Set(id, model.NewCredential(map[string][]byte{
		"tls.crt": []byte(pair.Certificate), "tls.key": []byte(pair.Key),
	}))
	found := sentTo(m, edgeProxy)
	m.Credentials.Set(id, model.NotFound)
	missing := sentTo(m, edgeProxy)
	if waiting[listener] != found[listener] || missing[listener] == found[listener] ||
		waiting[secret]+missing[secret] != "" || found[secret] == "" {
		t.Errorf("while it is looked up: %v\nonce it is found: %v\nonce it is gone: %v", waiting, found, missing)
	}
}

func TestWhichProxiesServeAGateway(t *testing.T) {
	const (
		service = "{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: own}, spec: {clusterIP: " +
			"10.96.0.1, " +
			"selector: {app: edge}, ports: [{port: 80, targetPort: 8080}]}}"
		manual = "gatewayClassName: istio, listeners: [" + openListener + "], addresses: [{type: Hostname, " +
			"value: own.shop.svc.cluster.local}]"
	)
	deployed := edgeWith("listeners: [" + openListener + "]")
	own, guest := gatewayObject("Gateway", "shop", "byhand", manual), gatewayObject("Gateway", "guest", "byhand",
		manual)
	pinned := strings.Replace(own, "name: byhand",
		"name: byhand, annotations: {gateway.istio.io/service-account: a}", 1)
	grant := gatewayObject("ReferenceGrant", "shop", "guest",
		"from: [{group: gateway.networking.k8s.io, kind: Gateway, "+
			`namespace: guest}], to: [{group: "", kind: Service, name: own}]`)
	for name, c := range map[string]struct {
		objects []string
		edge    ir.Edge
		port    string
	}{
		"its own account":             {[]string{deployed}, ir.Edge{Account: "edge-istio"}, "80"},
		"another account":             {[]string{deployed}, ir.Edge{Account: "other"}, ""},
		"a pod with no privilege":     {[]string{deployed}, ir.Edge{Account: "edge-istio", Unprivileged: true}, ""},
		"a pod behind its Service":    {[]string{own}, ir.Edge{Account: "other"}, "8080"},
		"the account that it names":   {[]string{pinned}, ir.Edge{Account: "a"}, "8080"},
		"not the account it names":    {[]string{pinned}, ir.Edge{Account: "other"}, ""},
		"another namespace's Gateway": {[]string{guest}, ir.Edge{Account: "other"}, ""},
		"one that has a grant":        {[]string{guest, grant}, ir.Edge{Account: "other"}, "8080"},
	} {
		proxy, ports := edgeProxy, ""
		proxy.Edge = c.edge
		for sent := range sentTo(meshtest.New(t, append(c.objects, service)...), proxy) {
			if port, listens := strings.CutPrefix(sent, "Listener 0.0.0.0_"); listens {
				ports += port
			}
		}
		if ports != c.port {
			t.Errorf("%s: it listens on %q, want %q", name, ports, c.port)
		}
	}
}

func TestAListenerHasTheAddressesThatIstiodGivesIt(t *testing.T) {
	for dualStack, want := range map[bool]string{false: "0.0.0.0_80+0 [::]_80+0", true: "0.0.0.0_80+1"} {
		m, proxy := meshtest.New(t, edgeWith("listeners: ["+openListener+"]")), edgeProxy
		proxy.IPv6, proxy.Edge.DualStack = true, dualStack
		listeners := func() string {
			sentTo(m, proxy)
			var names []string
			for key, r := range m.Owned {
				var l listenerv3.Listener
				if key.TypeURL == resource.ListenerType && r != nil && strings.HasSuffix(key.Name, "_80") {
					check(t, r.Decode(&l))
					names = append(names, fmt.Sprint(key.Name, "+", len(l.GetAdditionalAddresses())))
				}
			}
			slices.Sort(names)
			return strings.Join(names, " ")
		}
		if got := listeners(); got != want {
			t.Errorf("with ISTIO_DUAL_STACK=%v the listeners and their further addresses are %s, want %s", dualStack,
				got, want)
		}
		m.Become(edgeWith("listeners: [{name: other, port: 81, protocol: HTTP}]"))
		if got := listeners(); got != "" {
			t.Errorf("%s outlive their port", got)
		}
	}
}

func TestMisdirectedRequestsAreKnownAmongManyListeners(t *testing.T) {
	for _, count := range []int{3, 100} {
		m := meshtest.New(t)
		m.LooksUpCredentials = true
		listener := "{name: l#, port: 443, protocol: HTTPS, hostname: h#.example.com, tls: {certificateRefs: " +
			"[{name: c}]}}"
		m.Become(edgeWith("listeners: [" + times(count, ", ", listener) + ", " +
			strings.NewReplacer("l#", "wild", "h#.example.com", "'*.example.com'").Replace(listener) + "]"))
		var tables map[string]ir.RouteTable
		m.Graph.Read(func(ctx *krt.Context) { tables = m.Gateway(ctx, edgeProxy).Routes })
		status := func(listener, host string) uint32 {
			table := tables["https.443.default.edge~istio-autogenerated-k8s-gateway~"+listener+".shop"]
			for wider := range gatewayapi.Widening(host) {
				for _, virtual := range table.VirtualHosts {
					if slices.Contains(virtual.Hostnames, wider) {
						return virtual.Routes[0].Status
					}
				}
			}
			return 0
		}
		got := []uint32{
			status("l1", "h1.example.com"), status("l1", "h2.example.com"), status("l1", "x.example.com"),
			status("wild", "h2.example.com"), status("wild", "x.example.com"),
		}
		if want := []uint32{404, 421, 421, 421, 404}; !slices.Equal(got, want) {
			t.Errorf("with %d listeners: got %v, want %v", count, got, want)
		}
	}
}

// A gateway that has followed some edits is sent what one would be that had just connected, and what explains it is
// what it is sent.
func TestAGatewaysConfigurationDoesNotDependOnItsHistory(t *testing.T) {
	pair := certtest.NewAuthority(t).Issue(t, "a", "a.example")
	secret := fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: cert}, "+
		"stringData: {tls.crt: %q, tls.key: %q}}", pair.Certificate, pair.Key)
	draw := func(t *rapid.T) []string {
		hostname := func() string {
			return proptest.OneOf(t, "a.example", "b.a.example", "'*.example'", "'*.a.example'")
		}
		listeners := func() (list []string) {
			for i, kind := range proptest.SomeOf(t, 4, "HTTP", "HTTPS, tls: {certificateRefs: [{name: cert}]}",
				"TLS, tls: {mode: Passthrough}", "TCP") {
				list = append(list,
					fmt.Sprintf("{name: l%d, port: %d, protocol: %s, %s}", i, proptest.OneOf(t, 80, 443),
						kind, proptest.OneOf(t, "", "hostname: "+hostname())))
			}
			return list
		}
		objects := append(proptest.SomeOf(t, 1, secret), site("shop", 0)[0], site("shop", 1)[0],
			edgeWith("allowedListeners: {namespaces: {from: "+proptest.OneOf(t, "Same", "None")+"}}, listeners: ["+
				strings.Join(listeners(), ", ")+"]"),
			gatewayObject("ListenerSet", "shop", "edge", "parentRef: {name: edge}, listeners: ["+
				strings.Join(listeners(), ", ")+"]"))
		for i, kind := range proptest.SomeOf(t, 5, "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute") {
			spec := fmt.Sprintf(
				"parentRefs: [{name: edge, kind: %s}], rules: [{backendRefs: [{name: site-%d, port: 80}]}]",
				proptest.OneOf(t, "Gateway", "ListenerSet"), proptest.OneOf(t, 0, 1, 2))
			if kind != "TCPRoute" {
				spec += proptest.OneOf(t, "", ", hostnames: ["+hostname()+", "+hostname()+"]")
			}
			objects = append(objects, gatewayObject(kind, "shop", fmt.Sprint("r", i), spec))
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
