package pilot

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// bookinfo is a stand-in for Istio's sample application, in namespace shop, with a gateway as a chart installs it.
// Each answer names the pods that took part, as in "productpage-v1 details-v1 reviews-v2 ratings-v1".
type bookinfo struct {
	t       *testing.T
	samples string
	// visitor is outside the mesh, and productpage is that pod's client.
	visitor, productpage shopper
	// viaGateway makes the pods call one another through the gateway, and binds every VirtualService to it.
	viaGateway bool
	become     func(documents ...string)
	applied    map[string]string
}

var (
	bookinfoServices = []string{"productpage", "details", "reviews", "ratings"}
	bookinfoVersions = map[string][]string{
		"productpage": {"v1"}, "details": {"v1", "v2"}, "reviews": {"v1", "v2", "v3"},
		"ratings": {"v1", "v2", "v2-mysql", "v2-mysql-vm"},
	}
	bookinfoGateway = harness.Pod{
		Name: "ingress-1", App: "ingress", Labels: "istio: ingressgateway", IPs: []string{harness.IngressIP},
		Unenrolled: true,
	}
)

const bookinfoURL = "http://" + harness.IngressIP + ":8080"

func newBookinfo(t *testing.T) *bookinfo {
	harness.Peer(t, "ENVOY_BIN")
	return &bookinfo{t: t, samples: filepath.Join(harness.Peer(t, "ISTIO_SOURCE"), "samples", "bookinfo", "networking")}
}

// bookinfoAtWaypoint has every pod in the mesh, and every Service behind a waypoint.
func bookinfoAtWaypoint(t *testing.T) *bookinfo {
	b := newBookinfo(t)
	bed := harness.NewWaypointBed(t, harness.OnFolder(t, harness.PlaneOptions{}))
	b.become = bed.Become
	b.apply()
	b.start(bed.Network, bed.Run, harness.EnvoyOptions{
		Plane: bed.Plane, Roots: bed.Roots, Token: bed.Token("shop", bookinfoGateway.App, bookinfoGateway.Name),
	})
	return b
}

// bookinfoAtGateway has no mesh, so the gateway does all the routing. istiod can serve that to upstream Envoy too.
func bookinfoAtGateway(t *testing.T, o harness.PlaneOptions) *bookinfo {
	b := newBookinfo(t)
	network, m := harness.NewNetwork(t), harness.OnCluster(t, o)
	b.viaGateway, b.become = true, func(documents ...string) { m.Become(t, append([]string{shop}, documents...)...) }
	b.apply()
	b.start(network, func(pod harness.Pod) *harness.Netns { return network.Host(t, pod.IPs[0]) }, harness.EnvoyOptions{
		Plane: m.Plane, Roots: m.Cluster.Roots(t),
		Token: m.Cluster.Token(t, "shop", bookinfoGateway.App, bookinfoGateway.Name, "istio-ca"),
	})
	return b
}

func (b *bookinfo) start(network *harness.Network, run func(harness.Pod) *harness.Netns, o harness.EnvoyOptions) {
	for _, service := range bookinfoServices {
		for _, pod := range b.pods(service) {
			b.serve(pod, run(pod))
		}
	}
	o.Netns, o.Ingress = network.Host(b.t, harness.IngressIP), true
	o.Pod, o.Namespace, o.Gateway, o.Labels = bookinfoGateway.Name, "shop", bookinfoGateway.App, bookinfoGateway.Labels
	harness.StartEnvoy(b.t, o)
	b.visitor = newShopper(b.t, "visitor", network.Host(b.t, visitorIP))
}

func (b *bookinfo) pods(service string) (pods []harness.Pod) {
	for i, version := range bookinfoVersions[service] {
		pods = append(pods, harness.Pod{
			Name: service + "-" + version, App: service, Labels: "version: " + version, Unenrolled: b.viaGateway,
			IPs: []string{fmt.Sprintf("10.1.%d.%d", slices.Index(bookinfoServices, service), 1+i)},
		})
	}
	return pods
}

func bookinfoVIP(service string) string {
	return fmt.Sprint("10.96.0.", 40+slices.Index(bookinfoServices, service))
}

// workloads returns the pods and their Services.
func (b *bookinfo) workloads() []string {
	documents := []string{harness.ServiceAccount("shop", bookinfoGateway.App), bookinfoGateway.YAML()}
	labels := harness.UseWaypoint
	if b.viaGateway {
		labels = ""
	}
	for _, service := range bookinfoServices {
		var endpoints []string
		for _, pod := range b.pods(service) {
			documents = append(documents, pod.YAML())
			endpoints = append(endpoints,
				fmt.Sprintf("{addresses: [%s], targetRef: {kind: Pod, namespace: shop, name: %s}}", pod.IPs[0],
					pod.Name))
		}
		documents = append(documents, fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %[1]s, labels: {%[2]s}},
  spec: {clusterIP: %[3]s, selector: {app: %[1]s}, ports: [{name: http, port: 9080}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: http, port: 9080}],
  metadata: {namespace: shop, name: %[1]s, labels: {kubernetes.io/service-name: %[1]s}}, endpoints: [%[4]s]}`,
			service, labels, bookinfoVIP(service), strings.Join(endpoints, ", ")))
	}
	return documents
}

// apply adds or replaces objects, as kubectl would. Each of inputs is the name of a sample, or YAML.
func (b *bookinfo) apply(inputs ...string) {
	b.t.Helper()
	if b.applied == nil {
		b.applied = map[string]string{}
	}
	for _, text := range inputs {
		if strings.HasSuffix(text, ".yaml") {
			b.t.Log("apply", text)
			sample, err := os.ReadFile(filepath.Join(b.samples, text))
			must(b.t, err)
			text = string(sample)
		}
		objects, err := harness.ParseObjects(text)
		must(b.t, err)
		for _, o := range objects {
			o.SetNamespace("shop")
			if b.viaGateway && o.GetKind() == "VirtualService" {
				o.Object["spec"].(map[string]any)["gateways"] = []any{"bookinfo-gateway"}
			}
			written, err := o.MarshalJSON()
			must(b.t, err)
			b.applied[o.GetKind()+" "+o.GetName()] = string(written)
		}
	}
	b.become(append(b.workloads(), slices.Sorted(maps.Values(b.applied))...)...)
}

// address returns the URL and the Host by which a pod calls a Service.
func (b *bookinfo) address(service string) (url, host string) {
	if b.viaGateway {
		return bookinfoURL, service + ".shop.svc.cluster.local:9080"
	}
	return "http://" + bookinfoVIP(service) + ":9080", service + ":9080"
}

// direct is the line with which productpage calls a Service.
func (b *bookinfo) direct(service string) string {
	url, host := b.address(service)
	return "GET " + url + " Host=" + host
}

// serve keeps what matters of the real programs: whom they call, how long they wait, and that they pass on the user.
func (b *bookinfo) serve(pod harness.Pod, netns *harness.Netns) {
	own := newShopper(b.t, pod.Name, netns)
	if pod.App == "productpage" {
		b.productpage = own
	}
	call := func(r *http.Request, service string, patience time.Duration) string {
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		url, host := b.address(service)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return " " + err.Error()
		}
		request.Host, request.Header["End-User"] = host, r.Header["End-User"]
		reply, err := own.client.Do(request)
		if err != nil {
			return " " + service + ": " + map[bool]string{true: "too slow", false: err.Error()}[ctx.Err() != nil]
		}
		defer reply.Body.Close()
		if reply.StatusCode != http.StatusOK {
			return fmt.Sprintf(" %s: %d", service, reply.StatusCode)
		}
		body, _ := io.ReadAll(reply.Body)
		return " " + string(body)
	}
	server := &http.Server{Protocols: &http.Protocols{},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, pod.Name)
			switch {
			case r.URL.Path == "/productpage":
				fmt.Fprint(w, call(r, "details", 3*time.Second), call(r, "reviews", 3*time.Second))
			case pod.App == "reviews" && pod.Name != "reviews-v1":
				fmt.Fprint(w, call(r, "ratings", 10*time.Second))
			}
		})}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func(listener net.Listener) { _ = server.Serve(listener) }(netns.Listen(b.t, ":9080"))
	b.t.Cleanup(func() { _ = server.Close() })
}
