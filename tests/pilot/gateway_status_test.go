package pilot

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// routeOfKind is a route to the Service web.
func routeOfKind(kind, name, parents, spec string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {namespace: shop, name: %s},
  spec: {parentRefs: [%s], rules: [{backendRefs: [{name: web, port: 80}]}], %s}}`, kind, name, parents, spec)
}

// awaitSummary waits until the status of an object of the Gateway API matches a pattern. The summary has the object's
// conditions, and then those of each listener, parent or ancestor, with semicolons between.
func (c controlled) awaitSummary(resource, name, want string) {
	c.t.Helper()
	eventually(c.t, func() error {
		object, err := c.Dynamic.Resource(gatewayAPI.WithResource(resource)).Namespace("shop").
			Get(c.t.Context(), name, metav1.GetOptions{})
		must(c.t, err)
		var status struct {
			gatewayv1.GatewayStatus
			gatewayv1.RouteStatus
			gatewayv1.PolicyStatus
		}
		text, _ := json.Marshal(object.Object["status"])
		must(c.t, json.Unmarshal(text, &status))
		var parts []string
		add := func(label string, conditions []metav1.Condition) {
			for _, c := range conditions {
				if c.Type == model.ConfigWarning {
					continue
				}
				label += " " + c.Type + "=" + string(c.Status)
				if c.Reason != c.Type && c.Reason != "NoConflicts" {
					label += "/" + c.Reason
				}
				if c.ObservedGeneration != object.GetGeneration() {
					label += "(old)"
				}
			}
			if label != "" {
				parts = append(parts, strings.TrimSpace(label))
			}
		}
		add("", status.Conditions)
		if sets := status.AttachedListenerSets; sets != nil {
			add(fmt.Sprint("sets=", *sets), nil)
		}
		for _, l := range status.Listeners {
			var kinds []gatewayv1.Kind
			for _, kind := range l.SupportedKinds {
				kinds = append(kinds, kind.Kind)
			}
			add(fmt.Sprintf("%s %v %d:", l.Name, kinds, l.AttachedRoutes), l.Conditions)
		}
		for _, p := range status.Parents {
			add(fmt.Sprintf("%s by %s:", p.ParentRef.Name, p.ControllerName), p.Conditions)
		}
		for _, a := range status.Ancestors {
			add(fmt.Sprintf("%s by %s:", a.AncestorRef.Name, a.ControllerName), a.Conditions)
		}
		got := strings.Join(parts, "; ")
		return unless(regexp.MustCompile(want).MatchString(got), "%s %s has\n%s\nwant\n%s", resource, name, got, want)
	})
}

func (c controlled) awaitExactly(resource, name string, parts ...string) {
	c.t.Helper()
	c.awaitSummary(resource, name, "^"+regexp.QuoteMeta(strings.Join(parts, "; "))+"$")
}

func TestTheStatusOfAnIngressGatewayAndWhatAttachesToIt(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	certificate, key, err := cert.GenerateSelfSignedCertKey("shop.example.com", nil, nil)
	must(t, err)
	secret := fmt.Sprintf(
		`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {namespace: shop, name: site},
  stringData: {tls.crt: %q, tls.key: %q}}`, certificate, key)
	edge := func(spec string) string {
		return ingressGateway("edge", "annotations: {networking.istio.io/service-type: ClusterIP}", webListener+`,
  {name: secure, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: site}]}},
  {name: tls, port: 8443, protocol: TLS, tls: {mode: Passthrough}}, {name: tcp, port: 9000, protocol: TCP}`, spec)
	}
	policy := func(name string) string {
		return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: BackendTLSPolicy,
  metadata: {namespace: shop, name: %s}, spec: {targetRefs: [{group: "", kind: Service, name: web}],
  validation: {hostname: web.example.com, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}`, name)
	}
	objects := []string{
		waypointValues, readyEdge.YAML(), webService, policy("first"), policy("second"),
		listenerSet("more",
			"{name: own, port: 80, protocol: HTTP, hostname: own.example.com}, {name: clash, port: 80, protocol: TCP}"),
		routeOfKind("HTTPRoute", "web", "{name: edge}, {kind: ListenerSet, name: more}", ""),
		routeOfKind("GRPCRoute", "web", "{name: edge, sectionName: tcp}", ""),
		routeOfKind("TLSRoute", "web", "{name: edge}", "hostnames: [shop.example.com]"),
		routeOfKind("TCPRoute", "web", "{name: edge}", ""),
	}
	const (
		fine    = "Accepted=True Programmed=True ResolvedRefs=True Conflicted=False"
		byUs    = " by istio.io/gateway-controller: "
		onEdge  = "edge" + byUs + "Accepted=True ResolvedRefs=True"
		forHTTP = " [HTTPRoute GRPCRoute] 1: "
	)
	c.become(append(objects, edge(""))...)
	c.awaitExactly("gateways", "edge", "Accepted=True/ListenersNotValid Programmed=True ResolvedRefs=True",
		"web"+forHTTP+fine,
		"secure"+forHTTP+
			"Accepted=True Programmed=False/Invalid ResolvedRefs=False/InvalidCertificateRef Conflicted=False",
		"tls [TLSRoute] 1: "+fine, "tcp [TCPRoute] 1: "+fine)
	c.awaitExactly("listenersets", "more", "Accepted=False/NotAllowed Programmed=False/NotAllowed")
	c.awaitExactly("httproutes", "web", onEdge, "more"+byUs+"Accepted=False/NoMatchingParent ResolvedRefs=True")
	c.awaitExactly("grpcroutes", "web", "edge"+byUs+"Accepted=False/NotAllowedByListeners ResolvedRefs=True")
	c.awaitExactly("tlsroutes", "web", onEdge)
	c.awaitExactly("tcproutes", "web", onEdge)
	c.awaitExactly("backendtlspolicies", "first",
		"edge"+byUs+"Accepted=False/NoValidCACertificate ResolvedRefs=False/InvalidCACertificateRef")

	objects = append(objects, secret, configMap("shop", "ca", "", fmt.Sprintf("ca.crt: %q", certificate)))
	c.become(append(objects,
		edge(`allowedListeners: {namespaces: {from: Same}}, tls: {frontend: {default: {validation: {
  mode: AllowInsecureFallback, caCertificateRefs: [{group: "", kind: ConfigMap, name: ca}]}}}}`))...)
	c.awaitExactly("gateways", "edge",
		"Accepted=True Programmed=True ResolvedRefs=True InsecureFrontendValidationMode=True/ConfigurationChanged",
		"sets=1", "web"+forHTTP+fine, "secure"+forHTTP+fine, "tls [TLSRoute] 1: "+fine, "tcp [TCPRoute] 1: "+fine)
	c.awaitExactly("listenersets", "more", "Accepted=True Programmed=True", "own"+forHTTP+fine,
		"clash [TCPRoute] 0: Accepted=False/ProtocolConflict Programmed=False/ProtocolConflict ResolvedRefs=True "+
			"Conflicted=True/ProtocolConflict")
	c.awaitExactly("httproutes", "web", onEdge, "more"+byUs+"Accepted=True ResolvedRefs=True")
	c.awaitExactly("backendtlspolicies", "first", onEdge)
	c.awaitExactly("backendtlspolicies", "second", "edge"+byUs+"Accepted=False/Conflicted ResolvedRefs=True")

	c.become(append(objects, edge("allowedListeners: {namespaces: {from: Same}}"))...)
	c.awaitSummary("gateways", "edge", "^Accepted=True Programmed=True ResolvedRefs=True; sets=1;")

	// Nothing is left that speaks of a Gateway which has gone.
	c.become(objects...)
	c.awaitExactly("listenersets", "more", "Accepted=False/ParentNotAccepted Programmed=False/ParentNotAccepted")
	for _, resource := range []string{"httproutes", "grpcroutes", "tlsroutes", "tcproutes"} {
		c.awaitExactly(resource, "web")
	}
	c.awaitExactly("backendtlspolicies", "first")
}

func TestARoutesStatusForAnotherRevisionsGatewayIsLeftAlone(t *testing.T) {
	c := newControlled(t)
	objects := []string{
		webService, ingressGateway("edge", "", webListener, ""),
		ingressGateway("canary", "labels: {istio.io/rev: canary}", webListener, ""),
		ingressGateway("silent", "labels: {istio.io/rev: canary}", webListener, ""),
	}
	c.become(append(objects, routeOfKind("HTTPRoute", "web", "{name: canary}, {name: silent}, {name: edge}", ""))...)
	var entries []string
	for _, name := range []string{"canary", "gone", "edge"} {
		entries = append(entries,
			fmt.Sprintf(`{"parentRef": {"name": %q}, "controllerName": "istio.io/gateway-controller",
  "conditions": [{"type": "Theirs", "status": "True", "reason": "Theirs", "message": "", "observedGeneration": 1,
  "lastTransitionTime": "2020-01-01T00:00:00Z"}]}`, name))
	}
	_, err := c.Dynamic.Resource(httpRoutes).Namespace("shop").Patch(t.Context(), "web", types.MergePatchType,
		[]byte(`{"status": {"parents": [`+strings.Join(entries, ",")+`]}}`), metav1.PatchOptions{}, "status")
	must(t, err)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	c.awaitExactly("httproutes", "web", "canary by istio.io/gateway-controller: Theirs=True",
		"edge by istio.io/gateway-controller: Accepted=True ResolvedRefs=True")

	c.become(append(objects, routeOfKind("HTTPRoute", "web", "{name: canary}", ""))...)
	c.awaitExactly("httproutes", "web", "canary by istio.io/gateway-controller: Theirs=True(old)")
}

func TestARouteGetsItsStatusInTheVersionThatTheClusterServes(t *testing.T) {
	t.Parallel()
	c := controlled{harness.OnOwnCluster(t, harness.PlaneOptions{Env: controllerOn}).Cluster, t}
	crds := schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	}
	_, err := c.Dynamic.Resource(crds).Patch(t.Context(), "tcproutes."+gatewayAPI.Group, types.JSONPatchType, []byte(`[
  {"op": "test", "path": "/spec/versions/1/name", "value": "v1alpha2"},
  {"op": "replace", "path": "/spec/versions/1/served", "value": true},
  {"op": "replace", "path": "/spec/versions/0/served", "value": false}]`), metav1.PatchOptions{})
	must(t, err)
	c.become(webService, ingressGateway("edge", "", "{name: tcp, port: 9000, protocol: TCP}", ""))
	objects, err := harness.ParseObjects(
		strings.Replace(routeOfKind("TCPRoute", "web", "{name: edge}", ""), "/v1,", "/v1alpha2,", 1))
	must(t, err)
	routes := c.Dynamic.Resource(schema.GroupVersionResource{
		Group: gatewayAPI.Group, Version: "v1alpha2", Resource: "tcproutes",
	}).Namespace("shop")
	eventually(t, func() error {
		_, err := routes.Create(t.Context(), objects[0], metav1.CreateOptions{})
		return err
	})
	eventually(t, func() error {
		route, err := routes.Get(t.Context(), "web", metav1.GetOptions{})
		must(t, err)
		status := fmt.Sprint(route.Object["status"])
		return unless(strings.Contains(status, "status:True type:Accepted"), "the status is %s", status)
	})
}

// statusPatches returns the API server's count of the patches to a resource's status.
func (c controlled) statusPatches(resource string) (total int) {
	metrics, err := c.Typed.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(c.t.Context())
	must(c.t, err)
	for _, line := range regexp.MustCompile(`apiserver_request_total.*resource="`+resource+
		`".*subresource="status",verb="PATCH".* (\d+)`).FindAllSubmatch(metrics, -1) {
		count, _ := strconv.Atoi(string(line[1]))
		total += count
	}
	return total
}

func TestManyRoutesShareTheWritesToTheirGateway(t *testing.T) {
	const routes = 200
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	c.become(waypointValues, webService, ingressGateway("edge", "", webListener, ""))
	c.awaitSummary("gateways", "edge", `web \[HTTPRoute GRPCRoute\] 0:`)
	client := c.Dynamic.Resource(httpRoutes).Namespace("shop")
	t.Cleanup(func() {
		must(t, client.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	toGateways, toRoutes := c.statusPatches("gateways"), c.statusPatches("httproutes")
	for i := range routes {
		objects, err := harness.ParseObjects(routeOfKind("HTTPRoute", fmt.Sprint("r", i), "{name: edge}",
			fmt.Sprintf("hostnames: [r%d.example.com]", i)))
		must(t, err)
		_, err = client.Create(t.Context(), objects[0], metav1.CreateOptions{})
		must(t, err)
	}
	c.awaitSummary("gateways", "edge", fmt.Sprintf(`web \[HTTPRoute GRPCRoute\] %d:`, routes))
	c.awaitSummary("httproutes", fmt.Sprint("r", routes-1), "Accepted=True")
	toGateways, toRoutes = c.statusPatches("gateways")-toGateways, c.statusPatches("httproutes")-toRoutes
	t.Logf("%d routes took %d writes to the Gateway, and %d to the routes", routes, toGateways, toRoutes)
	if toGateways == 0 || toGateways > routes/2 || toRoutes > routes {
		t.Error("that is not what the change needs")
	}
}
