package kubeingress_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	gatewayPod = `{apiVersion: v1, kind: Pod, metadata: {namespace: istio-system, name: gateway,
  labels: {istio: ingressgateway}}, spec: {nodeName: a}, status: {phase: Running, podIP: 10.0.0.1}}`
	web = `{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web},
  spec: {clusterIP: 10.96.0.1, selector: {app: web}, ports: [{name: http, port: 80}]}}`
	annotated = "annotations: {kubernetes.io/ingress.class: istio}"
)

var proxy = ir.Proxy{
	Namespace: "istio-system", IPv4: true, Ingress: true,
	Labels: krt.NewLabels(map[string]string{"istio": "ingressgateway"}),
}

func ingress(name, metadata, spec string) string {
	namespace, name, has := strings.Cut(name, "/")
	if !has {
		namespace, name = "shop", namespace
	}
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %s, name: %s, %s}, "+
		"spec: {%s}}", namespace, name, metadata, spec)
}

// rules has paths that are written as TYPE:PATH.
func rules(host string, paths ...string) string {
	var list []string
	for _, path := range paths {
		kind, text, _ := strings.Cut(path, ":")
		list = append(list, fmt.Sprintf("{pathType: %s, path: %q, backend: {service: {name: web, port: {name: http}}}}",
			strings.Replace(kind, "Other", "ImplementationSpecific", 1), text))
	}
	return fmt.Sprintf("rules: [{host: %q, http: {paths: [%s]}}]", host, strings.Join(list, ", "))
}

func class(name, controller string) string {
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: %s}, "+
		"spec: {controller: %s}}", name, controller)
}

func settings(text string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, "+
		"data: {mesh: %q}}", text)
}

// routes describes those of each virtual host, by its table and name.
func routes(m *meshtest.Mesh) map[string]string {
	found, signs := map[string]string{}, map[ir.MatchKind]string{ir.MatchExact: "=", ir.MatchPathPrefix: "<"}
	m.Graph.Read(func(ctx *krt.Context) {
		for name, table := range m.Gateway(ctx, proxy).Routes {
			for _, host := range table.VirtualHosts {
				var each []string
				for _, route := range host.Routes {
					if route.Forward != nil {
						how := signs[route.Match.Path.Kind]
						each = append(each, route.Source.Key.Name+":"+how+route.Match.Path.Value)
					}
				}
				if each != nil {
					found[name+" "+host.Name] = strings.Join(each, " ")
				}
			}
		}
	})
	return found
}

func expectRoutes(t *testing.T, m *meshtest.Mesh, want map[string]string) {
	t.Helper()
	if got := routes(m); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestWhichIngressesAreServed(t *testing.T) {
	rule := rules("a.example", "Prefix:/")
	objects := []string{
		class("mesh", "istio.io/ingress-controller"), class("nginx", "k8s.io/ingress-nginx"),
		ingress("annotated", annotated, "ingressClassName: nginx, "+rule),
		ingress("classed", "", "ingressClassName: mesh, "+rule),
		ingress("overruled", "annotations: {kubernetes.io/ingress.class: other}", "ingressClassName: mesh, "+rule),
		ingress("foreign", "", "ingressClassName: nginx, "+rule),
		ingress("dangling", "", "ingressClassName: istio, "+rule), ingress("plain", "", rule),
	}
	for text, want := range map[string]string{
		"{}": "annotated classed", "ingressClass: other": "classed overruled", "ingressControllerMode: OFF": "",
		"ingressControllerMode: DEFAULT":              "annotated classed dangling plain",
		"discoverySelectors: [{matchLabels: {a: b}}]": "",
	} {
		m := meshtest.New(t, append(slices.Clone(objects), settings(text))...)
		var got []string
		m.Graph.Read(func(ctx *krt.Context) {
			for key := range m.KubeIngress.Ours.All(ctx) {
				got = append(got, key.Name)
			}
		})
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("with %s, got %q, want %q", text, got, want)
		}
	}
}

func TestTheSettingsChooseTheGateway(t *testing.T) {
	for text, served := range map[string]bool{
		"{}": true, `ingressService: ""`: true, "ingressService: edge": false, "ingressSelector: edge": false,
		"{ingressService: edge, ingressSelector: ingressgateway}": true, "defaultVirtualServiceExportTo: [.]": false,
	} {
		m := meshtest.New(t, web, gatewayPod, settings(text), ingress("a", annotated, rules("", "Prefix:/")))
		if got := routes(m); (len(got) == 1) != served {
			t.Errorf("with %s, got %q", text, got)
		}
	}
}

func TestThePathsOfAHostAreMergedLongestFirst(t *testing.T) {
	expectRoutes(t, meshtest.New(t, web,
		ingress("young", annotated+`, creationTimestamp: "2021-01-01T00:00:00Z"`,
			rules("a.example", "Exact:/a", "Prefix:/b", "Other:/long/*", "Other:/exact", "Other:/dot.*",
				"Prefix:/a?b")),
		ingress("old", annotated+`, creationTimestamp: "2020-01-01T00:00:00Z"`,
			rules("a.example", "Other:", "Prefix:/a", "Prefix:/b", "Prefix:/slash/", "Exact:/")),
		ingress("any", annotated, rules("", "Other:/*")),
	), map[string]string{
		"http.80 a.example:80": "old:</slash young:=/exact young:</long young:</dot young:=/a old:</a old:</b " +
			"old:=/ old:/",
		"http.80 *:80": "any:/",
	})
}

func TestIngressesWithTheSameCertificateShareAServer(t *testing.T) {
	certificate, key := certtest.SelfSigned(t, "*.example.com")
	const tls = `tls: [{}, {hosts: ["*.example.com"], secretName: site}], `
	const table = "https.443.https-443-ingress-a-shop-1.a-istio-autogenerated-k8s-ingress-shop.istio-system "
	expectRoutes(t, meshtest.New(t, web,
		fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: site}, "+
			"stringData: {tls.crt: %q, tls.key: %q}}", certificate, key),
		ingress("a", annotated, tls+rules("a.example.com", "Prefix:/")),
		ingress("b", annotated, tls+rules("b.example.com", "Prefix:/")),
		ingress("plain", annotated, rules("c.example.com", "Prefix:/")),
	), map[string]string{
		"http.80 a.example.com:80": "a:/", "http.80 b.example.com:80": "b:/", "http.80 c.example.com:80": "plain:/",
		table + "a.example.com:443": "a:/", table + "b.example.com:443": "b:/",
	})
}

func TestANamespaceCannotCrowdOthersOut(t *testing.T) {
	hosts := make([]string, 999)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("h%d.example", i)
	}
	// Each path of a wildcard counts once for each host of a certificate.
	greedy := "tls: [{secretName: a, hosts: [" + strings.Join(hosts, ", ") + "]}], " +
		rules("", slices.Repeat([]string{"Prefix:/greedy"}, 30)...)
	m := meshtest.New(t, web, strings.Replace(web, "shop", "guest", 1), ingress("guest/a", annotated, greedy),
		ingress("guest/b", annotated, strings.ReplaceAll(greedy, "greedy", "more")),
		ingress("z", annotated, rules("", "Prefix:/")))
	if got := routes(m)["http.80 *:80"]; got != "a:</greedy z:/" || !m.Warned("Ingress guest/b", "past the limit") {
		t.Errorf("got %q and the warnings %q", got, m.Warnings)
	}
}

func TestCertificatesCountTowardsTheLimit(t *testing.T) {
	entries := make([]string, 3000)
	for i := range entries {
		entries[i] = fmt.Sprintf("{hosts: [h%d.example], secretName: s%[1]d}", i)
	}
	m := meshtest.New(t, gatewayPod, ingress("guest/a", annotated, "tls: ["+strings.Join(entries, ", ")+"]"))
	if !m.Warned("Ingress guest/a", "past the limit") || m.Warned("refuses every connection") {
		t.Errorf("got the warnings %q", m.Warnings)
	}
}

func TestAnEditCostsTheSameAmongManyIngresses(t *testing.T) {
	const tls = `tls: [{hosts: ["*.example.com"], secretName: site}], `
	for name, metadata := range map[string]string{"ours": annotated, "another controller's": ""} {
		var objects []uint64
		for _, count := range []int{30, 1500} {
			documents := []string{web, gatewayPod}
			for i := range count {
				documents = append(documents,
					ingress(fmt.Sprint("a", i), metadata, tls+rules(fmt.Sprintf("h%d.example.com", i), "Prefix:/")))
			}
			m := meshtest.New(t, documents...)
			m.Configure(proxy, true)
			m.Subscribe(resource.Key{TypeURL: resource.RouteType, Name: "http.80", Proxy: proxy})
			edited := ingress("a7", metadata, tls+rules("h7.example.com", "Prefix:/new"))
			file, err := manifest.Parse("edit.yaml", []byte("#\n"+edited), model.DefaultInstall())
			if err != nil {
				t.Fatal(err)
			}
			file.Objects[0].Set(m.Inputs)
			objects = append(objects, work.Of(func() { m.Graph.Flush() }).Objects)
			if got := routes(m)["http.80 h7.example.com:80"]; (got == "a7:</new") != (metadata == annotated) {
				t.Errorf("%s: got %q", name, got)
			}
		}
		if t.Logf("%s: an edit allocates %v objects", name, objects); objects[1] > 2*objects[0] {
			t.Errorf("%s: the cost grows", name)
		}
	}
}
