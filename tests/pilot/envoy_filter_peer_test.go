package pilot

import (
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// Both control planes are held to the same answers, from the same Envoy and for the same objects.
func TestPatchesDoWhatIstiodsDo(t *testing.T) {
	istiod := harness.Peer(t, "ISTIOD_BIN")
	t.Run("Mizzen", func(t *testing.T) { checkPatches(t, harness.PlaneOptions{}) })
	t.Run("istiod", func(t *testing.T) {
		checkPatches(t, harness.PlaneOptions{Program: istiod, Env: []string{ // Upstream Envoy lacks these filters.
			"PILOT_ENABLE_METADATA_EXCHANGE=false", "PILOT_ENABLE_ALPN_FILTER=false",
			"PILOT_ENABLE_SENDING_HBONE=false",
		}})
	})
}

func checkPatches(t *testing.T, options harness.PlaneOptions) {
	m, network := harness.OnCluster(t, options), harness.NewNetwork(t)
	pod := harness.Pod{Name: "door-1", App: "door", IPs: []string{harness.IngressIP}, Unenrolled: true}
	mark := func(operation, match, name string) string {
		return configPatch("HTTP_FILTER", operation, match, luaMark(name))
	}
	header := func(applyTo, match, value string) string {
		return configPatch(applyTo, "MERGE", "routeConfiguration: {"+match+"}",
			"response_headers_to_add: [{header: {key: x-"+value+", value: set}, append: false}]")
	}
	answer := func(operation, match, path, body string) string {
		return configPatch("HTTP_ROUTE", operation, "routeConfiguration: {vhost: {"+match+"}}",
			"match: {prefix: "+path+"}, direct_response: {status: 200, body: {inline_string: "+body+"}}")
	}
	const selects = "workloadSelector: {labels: {app: door}}, "
	m.Become(t, harness.Namespace("shop", ""), harness.ServiceAccount("shop", "door"), pod.YAML(),
		`{apiVersion: v1, kind: Service, metadata: {name: door, namespace: shop},
  spec: {selector: {app: door}, ports: [{name: http, port: 80, targetPort: 8080}]}}`,
		`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: http, port: 8080}],
  endpoints: [{addresses: [`+harness.IngressIP+`], targetRef: {kind: Pod, namespace: shop, name: door-1}}],
  metadata: {namespace: shop, name: door, labels: {kubernetes.io/service-name: door}}}`,
		istioObject("Gateway", "shop", "public", "selector: {app: door}, servers: ["+plainServer+"]"),
		istioObject("ServiceEntry", "shop", "echo", "hosts: [echo.example.com], resolution: STATIC, "+
			"ports: [{name: http, number: 8080, protocol: HTTP}], endpoints: [{address: 10.1.0.7}]"),
		onPublic("shop", "shop.example.com", `http: [
  {name: gone, match: [{uri: {prefix: /gone}}], directResponse: {status: 410}},
  {name: api, match: [{name: v1, uri: {prefix: /v1}}], route: [{destination: {host: echo.example.com}}]},
  {name: rest, headers: {response: {set: {x-host: mine}}}, route: [{destination: {host: echo.example.com}}]}]`),
		onPublic("old", "old.example.com", "http: [{directResponse: {status: 200}}]"),
		envoyFilter("istio-system", "root", selects, mark("INSERT_BEFORE", atRouter, "root")),
		envoyFilter("shop", "early", "priority: -1, ", mark("INSERT_BEFORE", atRouter, "early")),
		envoyFilter("shop", "own", selects, mark("INSERT_BEFORE", atRouter, "own"),
			mark("INSERT_AFTER", atHTTPFilter("envoy.filters.http.grpc_stats"), "stats"),
			mark("INSERT_FIRST", atHTTPFilter("absent"), "first"),
			mark("INSERT_BEFORE", atHTTPFilter("absent"), "none"),
			mark("INSERT_FIRST", "listener: {portNumber: 80}", "called"),
			mark("INSERT_FIRST", "context: SIDECAR_INBOUND", "in"),
			mark("INSERT_BEFORE", "listener: {portNumber: 8080, name: 0.0.0.0_8080}", "pod"),
			managerPatch("server_name: shop, merge_slashes: true, use_remote_address: false"),
			header("ROUTE_CONFIGURATION", "portNumber: 80", "called"),
			header("ROUTE_CONFIGURATION", "portNumber: 8080", "pod"),
			header("VIRTUAL_HOST", "name: http.8080, vhost: {domainName: shop.example.com}", "host"),
			header("HTTP_ROUTE", "vhost: {route: {name: api.v1}}", "route"),
			header("HTTP_ROUTE", "vhost: {route: {action: DIRECT_RESPONSE}}", "direct"),
			configPatch("HTTP_ROUTE", "REMOVE", "routeConfiguration: {vhost: {route: {name: gone}}}", ""),
			answer("INSERT_AFTER", "route: {name: api.v1}", "/v", "after"), answer("ADD", "", "/added", "added"),
			answer("INSERT_FIRST", "route: {name: absent}", "/", "never"),
			configPatch("VIRTUAL_HOST", "REMOVE", `routeConfiguration: {vhost: {name: "old.example.com:80"}}`, ""),
			configPatch("VIRTUAL_HOST", "ADD", "", "name: new, domains: [new.example.com], "+
				"routes: [{match: {prefix: /}, direct_response: {status: 202}}]")))
	serveEcho(t, network.Host(t, "10.1.0.7"), "echo")
	harness.StartEnvoy(t, harness.EnvoyOptions{
		Plane: m.Plane, Roots: m.Cluster.Roots(t), Token: m.Cluster.Token(t, "shop", "door", pod.Name, "istio-ca"),
		Netns: network.Host(t, harness.IngressIP), Pod: pod.Name, Namespace: "shop", Gateway: "door", Ingress: true,
		Labels: "app: door",
	})
	outside := network.Host(t, visitorIP)
	v := shopper{t, "visitor", outside, outside.EdgeClient(harness.IngressIP, nil)}
	const common = "Server=shop X-Called=set "
	for url, want := range map[string]string{
		"shop/a//b": `^200 ` + common + `X-Host=set \| echo \S+ GET \S+/a/b .*X-Forwarded-For=` + visitorIP +
			` X-Steps=pod,first,stats,early,root,own$`,
		"shop/v1":   `^200 ` + common + `X-Host=set X-Route=set \| echo`,
		"shop/v2":   `^200 ` + common + `X-Host=set \| after$`,
		"shop/gone": `^200 .*\| echo`, "shop/added": `^200 .*\| echo`, "old/": `^404 Server=shop \| $`,
		"new/": `^202 ` + common + `\| $`,
	} {
		v.gets("GET http://"+strings.Replace(url, "/", ".example.com:8080/", 1), want)
	}
}
