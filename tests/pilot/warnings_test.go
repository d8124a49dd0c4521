package pilot

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// warned is an object that can get the condition ConfigWarning.
type warned struct {
	kind *kinds.Kind
	name string
	// want is the condition's reason and a part of its message.
	reason, message string
}

// await waits until the object has the warning, or until it has none.
func (w warned) await(t *testing.T, c *harness.Cluster, present bool) {
	t.Helper()
	eventually(t, func() error {
		object, err := c.Dynamic.Resource(w.kind.Resource).Namespace("shop").
			Get(t.Context(), w.name, metav1.GetOptions{})
		must(t, err)
		type condition struct{ Type, Status, Reason, Message string }
		var found struct {
			Status struct {
				Conditions []condition
				Parents    []struct{ Conditions []condition }
			}
		}
		text, _ := object.MarshalJSON()
		must(t, json.Unmarshal(text, &found))
		conditions := found.Status.Conditions
		for _, parent := range found.Status.Parents {
			conditions = append(conditions, parent.Conditions...)
		}
		at := slices.IndexFunc(conditions, func(c condition) bool { return c.Type == "ConfigWarning" })
		right := at < 0 && !present || at >= 0 && present && conditions[at].Status == "True" &&
			conditions[at].Reason == w.reason && strings.Contains(conditions[at].Message, w.message)
		return unless(right, "%s %s has %v; want the warning: %t", w.kind.Name, w.name, conditions, present)
	})
}

func TestEachKindGetsItsWarningsInItsStatus(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{Env: []string{"PILOT_ENABLE_GATEWAY_API_STATUS=true"}})
	object := func(kind *kinds.Kind, metadata, spec string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: %s}, spec: %s}",
			kind.Resource.GroupVersion(), kind.Name, metadata, spec)
	}
	// Each choice is between a fault and its correction.
	mesh := func(faulty bool) []string {
		choose := func(fault, correction string) string {
			return map[bool]string{true: fault, false: correction}[faulty]
		}
		selector := "selector: {matchLabels: {app: " + choose("wbe", "web") + "}}"
		return []string{
			shop, webPod("web-1", "10.1.0.1"), undeployed("waypoint", "", ""),
			object(kinds.Service, "waypoint", "{ports: [{port: 15008}]}"),
			object(kinds.Service, "cart, labels: {istio.io/use-waypoint: waypoint}",
				"{sessionAffinity: "+choose("ClientIP", "None")+", ports: [{name: http, port: 80}]}"),
			object(kinds.AuthorizationPolicy, "a", "{"+selector+"}"),
			object(kinds.PeerAuthentication, "a", "{"+selector+", mtls: {mode: STRICT}}"),
			object(kinds.RequestAuthentication, "a", "{targetRefs: [{kind: Service, name: cart}], jwtRules: ["+
				choose("", "{issuer: a, jwksUri: 'https://id.example.com/keys'}")+"]}"),
			object(kinds.DestinationRule, "a", "{host: "+choose("crat", "cart")+
				", trafficPolicy: {loadBalancer: {simple: RANDOM}}}"),
			object(kinds.ServiceEntry, "a", "{hosts: [a.example.com], ports: [{name: tls, number: 443}], resolution: "+
				choose("NONE", "DNS")+"}"),
			object(kinds.WorkloadEntry, "a", "{address: 192.0.2.1, labels: {app: "+choose("vm", "web")+"}}"),
			object(kinds.VirtualService, "a", "{hosts: [a.b], gateways: [edge], http: [{route: [{destination: "+
				"{host: "+choose("wbe", "web")+"}}]}]}"),
			object(kinds.IstioGateway, "edge",
				"{servers: [{hosts: [a.b], port: {name: a, number: 80, protocol: HTTP}, "+
					choose("defaultEndpoint: a", "")+"}]}"),
			webService,
			object(kinds.Gateway, "edge", "{gatewayClassName: "+choose("istio-east-west", "other")+
				", listeners: [{name: http, port: 80, protocol: HTTP}]}"),
			object(kinds.HTTPRoute, "edge", "{parentRefs: [{name: edge}]}"),
			object(kinds.HTTPRoute, "a", "{parentRefs: [{group: '', kind: Service, name: cart}], rules: ["+
				"{backendRefs: [{name: cart, port: 80}]}"+choose(", {backendRefs: [{name: web, port: 80}]}", "")+"]}"),
		}
	}
	all := []warned{
		{kinds.Service, "cart", "MZN0009", "sessionAffinity has no effect"},
		{kinds.AuthorizationPolicy, "a", "IST0127", "matches no running pod"},
		{kinds.PeerAuthentication, "a", "IST0127", "Correct the selector"},
		{kinds.RequestAuthentication, "a", "MZN0009", "no jwtRules"},
		{kinds.DestinationRule, "a", "IST0101", "crat.shop.svc.cluster.local"},
		{kinds.ServiceEntry, "a", "MZN0009", "no address"},
		{kinds.WorkloadEntry, "a", "MZN0009", "selects this entry"},
		{kinds.VirtualService, "a", "IST0101", "wbe.shop.svc.cluster.local"},
		{kinds.IstioGateway, "edge", "MZN0009", "defaultEndpoint has no effect"},
		{kinds.Gateway, "edge", "MZN0009", "class istio-east-west"},
		{kinds.HTTPRoute, "edge", "MZN0009", "no effect on Gateway shop/edge"},
		{kinds.HTTPRoute, "a", "MZN0013", "spec.rules[1].matches[0] gets no requests"},
	}
	for _, faulty := range []bool{true, false} {
		m.Become(t, mesh(faulty)...)
		for _, w := range all {
			w.await(t, m.Cluster, faulty)
		}
	}
}

// These reach analyze by other paths in a cluster than in files.
func TestAnalyzeSeesWhatTheControlPlaneDoesNotRead(t *testing.T) {
	c := harness.SharedCluster(t)
	must(t, c.Become(t.Context(), harness.Documents(
		harness.Namespace("shop", "istio.io/dataplane-mode: ambient"), webService,
		strings.Replace(webPod("web-1", "10.1.0.1"), "annotations: {",
			"annotations: {traffic.sidecar.istio.io/excludeInboundPorts: '80', ", 1),
		undeployed("waypoint", "", withParameters),
		`{apiVersion: v1, kind: Pod, spec: {containers: [{name: istio-proxy, image: auto}]},
  metadata: {namespace: shop, name: missed, annotations: {inject.istio.io/templates: gateway}}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, spec: {},
  metadata: {namespace: shop, name: lost, labels: {istio.io/rev: old}}}`,
		`{apiVersion: security.istio.io/v1, kind: PeerAuthentication, spec: {mtls: {mode: STRICT}},
  metadata: {namespace: shop, name: strict, annotations: {istio.io/dry-run: 'true'}}}`,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: shop, name: ungrouped},
  spec: {parentRefs: [{kind: Service, name: web}]}}`,
		`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: only-http},
  spec: {podSelector: {}, ingress: [{ports: [{port: 8080}]}]}}`,
		`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: shop, name: door},
  spec: {ingressClassName: istio, defaultBackend: {service: {name: web, port: {number: 80}}}}}`,
	)))
	cmd := exec.Command(istioctl(t), "analyze", "-A", "--kubeconfig", c.Kubeconfig)
	output, _ := cmd.CombinedOutput()
	for _, want := range []string{
		`\(Pod shop/web-1\) The annotation traffic.sidecar.istio.io/excludeInboundPorts has no effect`,
		`Error \[IST0101\] \(Gateway shop/waypoint\) .* no ConfigMap "params"`,
		`\(AuthorizationPolicy shop/lost\) .* names the revision "old"`,
		`\(PeerAuthentication shop/strict\) The annotation istio.io/dry-run has no effect`,
		`Error \[IST0101\] \(HTTPRoute shop/ungrouped\) .* a Service needs group: ""`,
		`\(Ingress shop/door\) .*This Ingress has no effect`,
		`\[MZN0014\] \(NetworkPolicy shop/only-http\)`,
		`Error \[IST0147\] \(Pod shop/missed\) .* because it lacks the label sidecar.istio.io/inject=true`,
	} {
		if !regexp.MustCompile(want).Match(output) || cmd.ProcessState.ExitCode() != 79 {
			t.Errorf("want status 79 and %s, got %d:\n%s", want, cmd.ProcessState.ExitCode(), output)
		}
	}
}
