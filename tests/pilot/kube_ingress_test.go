package pilot

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const istioIngressClass = `{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: istio},
  spec: {controller: istio.io/ingress-controller}}`

// kubeIngress has one rule. Each path is written as "TYPE PATH SERVICE".
func kubeIngress(name, spec, host string, paths ...string) string {
	var list []string
	for _, path := range paths {
		parts := strings.Fields(path)
		list = append(list, fmt.Sprintf("{pathType: %s, path: %q, backend: {service: {name: %s, port: {name: http}}}}",
			parts[0], parts[1], parts[2]))
	}
	return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: shop, name: %s},
  spec: {rules: [{host: %q, http: {paths: [%s]}}], %s}}`, name, host, strings.Join(list, ", "), spec)
}

func TestAGatewayServesKubernetesIngresses(t *testing.T) {
	t.Parallel()
	e := &edge{storefront: newStorefront(t), ca: certtest.NewAuthority(t)}
	pod := harness.IngressPod
	pod.Labels = "istio: ingressgateway"
	const ours, store = "ingressClassName: istio", "shop.example.com"
	secret := e.secret("site", "site", store)
	with := func(what string, documents ...string) {
		e.with(what,
			append(documents, istioIngressClass, harness.ServiceAccount("shop", pod.App), pod.YAML(), secret)...)
	}
	with("paths of each type, from two Ingresses",
		kubeIngress("a", ours+", tls: [{hosts: ["+store+"], secretName: site}]", store, "Prefix / next",
			"Prefix /cart cart"),
		kubeIngress("b", ours, store, "Exact /cart/next next", "ImplementationSpecific /old/* cart"),
		kubeIngress("c", ours+", defaultBackend: {service: {name: next, port: {number: 80}}}", "*.example.org",
			"Exact /a cart"),
		kubeIngress("theirs", "ingressClassName: nginx", "theirs.example.com", "Prefix / next"))
	e.envoy, e.outside = e.StartIngress(""), e.Network.Host(t, visitorIP)
	v := e.visitor()
	for _, scheme := range []string{"http", "https"} {
		for path, server := range map[string]string{
			"/": "next", "/cart": "cart", "/cart/a": "cart", "/carts": "next", "/cart/next": "next",
			"/cart/next/a": "cart", "/old": "cart", "/old/a": "cart", "/older": "next",
		} {
			v.gets("GET "+scheme+"://"+store+path, `^200 .*\| `+server+`-1 `)
		}
	}
	v.gets("GET http://a.example.org/a", `^200 .*\| cart-1 `)
	v.gets("GET http://a.example.org/b", "^404 ")
	v.gets("GET http://theirs.example.com/", "^404 ")
	e.shows(store, "site")
	e.shows("a.example.org", "")

	// The host's first certificate is yet to be issued.
	const challenge = "/.well-known/acme-challenge/token"
	site := []string{
		networking("Gateway", "name: site", `{selector: {istio: ingressgateway}, servers: [
  {hosts: [`+store+`], port: {name: http, number: 80, protocol: HTTP}},
  {hosts: [`+store+`], port: {name: https, number: 443, protocol: HTTPS}, tls: {mode: SIMPLE, credentialName: new}}]}`),
		networking("VirtualService", "name: site", `{hosts: [`+store+`], gateways: [site],
  http: [{match: [{uri: {prefix: /.well-known}}, {uri: {prefix: /}}], route: [{destination: {host: next}}]}]}`),
	}
	with("a Gateway and a VirtualService", site...)
	v.gets("GET http://"+store+"/cart", `^200 .*\| next-1 `)
	stop := e.visitor().keepCalling("GET http://"+store+"/cart", `^200 .*\| next-1 `)
	with("and the Ingress of cert-manager's solver",
		append(site, kubeIngress("cm-acme-http-solver", ours, store, "ImplementationSpecific "+challenge+" cart"))...)
	v.gets("GET http://"+store+challenge, `^200 .*\| cart-1 `)
	with("and the certificate in its place", append(site, e.secret("new", "new", store))...)
	v.gets("GET http://"+store+challenge, `^200 .*\| next-1 `)
	e.shows(store, "new")
	stop()
}

func TestAnIngressGetsItsGatewaysAddresses(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{Env: []string{"K8S_INGRESS_NS=shop"}})
	ingresses := m.Cluster.Typed.NetworkingV1().Ingresses("shop")
	await := func(name, want string) {
		t.Helper()
		eventually(t, func() error {
			ingress, err := ingresses.Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			var got []string
			for _, address := range ingress.Status.LoadBalancer.Ingress {
				got = append(got, address.IP+"|"+address.Hostname)
			}
			return unless(strings.Join(got, " ") == want, "%s has %q, want %q", name, got, want)
		})
	}
	claim := func(name string) {
		_, err := ingresses.Patch(t.Context(), name, types.MergePatchType,
			[]byte(`{"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.1"}]}}}`),
			metav1.PatchOptions{FieldManager: "another-controller"}, "status")
		must(t, err)
	}
	objects := []string{shop, istioIngressClass, kubeIngress("ours", "ingressClassName: istio", "a.b", "Prefix / web"),
		kubeIngress("contested", "ingressClassName: istio", "b.b", "Prefix / web"),
		kubeIngress("theirs", "ingressClassName: nginx", "a.b", "Prefix / web")}
	m.Become(t,
		append(objects, `{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: istio-ingressgateway},
  spec: {type: LoadBalancer, externalIPs: [192.0.2.2], ports: [{port: 80}]},
  status: {loadBalancer: {ingress: [{hostname: 1.example.com}, {ip: 192.0.2.1}]}}}`)...)
	const balanced, foreign = "192.0.2.1| 192.0.2.2| |1.example.com", "203.0.113.1|"
	await("ours", balanced)
	await("contested", balanced)
	claim("theirs")
	for range 3 {
		claim("contested")
		await("contested", balanced)
	}
	claim("contested")
	m.AwaitLog(t, "WARN", "Ingress shop/contested", "another controller")

	m.Become(t, objects...)
	await("ours", "")
	await("contested", foreign)

	node := func(name, ip string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s},
  status: {addresses: [{type: InternalIP, address: 10.0.0.1}, {type: ExternalIP, address: %s}]}}`, name, ip)
	}
	objects = append(objects, harness.MeshSettings(`{ingressService: "", ingressSelector: edge}`),
		harness.ServiceAccount("shop", "web"), node("node-b", "192.0.2.9"),
		harness.Pod{Name: "b", Node: "node-b"}.YAML(),
		harness.Pod{Name: "a", Labels: "istio: edge"}.YAML())
	for _, ip := range []string{"192.0.2.7", "192.0.2.8"} {
		m.Become(t, append(objects, node("node-a", ip))...)
		await("ours", ip+"|")
	}
	await("theirs", foreign)
}
