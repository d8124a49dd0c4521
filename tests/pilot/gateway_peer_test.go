package pilot

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// istiosConfigMaps returns those of Istio's chart.
func istiosConfigMaps(t *testing.T) []string {
	rendered, err := exec.Command(harness.Peer(t, "ISTIOCTL_BIN"), "manifest", "generate", "--set", "profile=ambient").
		Output()
	must(t, err)
	return slices.DeleteFunc(strings.Split(string(rendered), "\n---\n"), func(document string) bool {
		return !strings.Contains(document, "\nkind: ConfigMap\n")
	})
}

// Only the control plane's program changes here: the values stay those of Istio's chart.
func TestAWaypointOfIstiodsIsAdopted(t *testing.T) {
	istiod, documents := harness.Peer(t, "ISTIOD_BIN"), istiosConfigMaps(t)
	c := newControlled(t)
	// istiod learns of pods through EndpointSlices.
	const slice = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.1.0.9]}], ports: [{name: mesh, port: 15008}],
  metadata: {namespace: shop, name: edge, labels: {kubernetes.io/service-name: edge}}}`
	c.become(append(documents, undeployed("edge", "", ""), readyEdge.YAML(), slice)...)
	peer := harness.OnCluster(t, harness.PlaneOptions{Program: istiod, Env: controllerOn})
	theirs := c.awaitDeployment(func(*appsv1.Deployment) bool { return true })
	c.awaitStatus("edge", `edge.shop.svc.cluster.local \[Accepted True`)
	service, err := c.Typed.CoreV1().Services("shop").Get(t.Context(), "edge", metav1.GetOptions{})
	must(t, err)
	peer.Stop()

	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	c.awaitStatus("edge", `^`+service.Spec.ClusterIP+
		` .*\[Accepted True Accepted: This Gateway is a waypoint.\]\[Programmed True[^[]* mesh:Accepted$`)
	ours := c.awaitDeployment(func(d *appsv1.Deployment) bool { return d.Generation > theirs.Generation })
	before, after := theirs.Spec.Template.Spec.Containers[0], ours.Spec.Template.Spec.Containers[0]
	if ours.UID != theirs.UID || ours.Generation != theirs.Generation+1 || len(ours.ManagedFields) != 1 ||
		after.Image != before.Image ||
		!slices.Equal(after.Args, before.Args) || after.Resources.String() != before.Resources.String() {
		t.Errorf("istiod's\n%v\nbecame\n%v", theirs, ours)
	}
	for _, variable := range before.Env {
		kept := func(e corev1.EnvVar) bool { return e.String() == variable.String() }
		if variable.Name != "PROXY_CONFIG" && !slices.ContainsFunc(after.Env, kept) {
			// That one's JSON is laid out otherwise.
			t.Errorf("%v is gone", variable)
		}
	}
}

func TestAnIngressGatewayPassesBetweenIstiodAndMizzen(t *testing.T) {
	istiod, documents := harness.Peer(t, "ISTIOD_BIN"), istiosConfigMaps(t)
	c := newControlled(t)
	const slice = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  endpoints: [{addresses: [10.1.0.9]}], ports: [{name: web, port: 80}, {name: a-b, port: 9000}, {name: web-81, port: 81}],
  metadata: {namespace: shop, name: edge-istio, labels: {kubernetes.io/service-name: edge-istio}}}`
	c.become(append(documents, slice, readyEdge.YAML(), webService,
		ingressGateway("edge", "labels: {team: a}, annotations: {proxy.istio.io/config: 'concurrency: 1'}",
			webListener+", {name: a.b, port: 9000, protocol: TCP}",
			withParameters+", addresses: [{value: 192.0.2.1}], allowedListeners: {namespaces: {from: Same}}"),
		configMap("shop", "params", "",
			`service: "spec: {externalTrafficPolicy: Local}", deployment: "spec: {replicas: 2}"`),
		listenerSet("more", "{name: web, port: 81, protocol: HTTP}"),
		routeOfKind("HTTPRoute", "web", "{name: edge}", ""))...)
	isOurs := func(d *appsv1.Deployment) bool { return d.Annotations["gateway.mizzen.io/applied-hash"] != "" }
	// run lets one control plane have the gateway, and returns its objects.
	run := func(program, acceptance string) (*appsv1.Deployment, *corev1.Service) {
		t.Helper()
		plane := harness.OnCluster(t, harness.PlaneOptions{Program: program, Env: controllerOn})
		defer plane.Stop()
		d := c.awaitDeploymentNamed("edge-istio", func(d *appsv1.Deployment) bool {
			return isOurs(d) == (program == "")
		})
		c.awaitPorts("status-port:15021 web:80 a-b:9000 web-81:81")
		c.assignLoadBalancer("192.0.2.1")
		c.awaitStatus("edge", `^192.0.2.1 .*\[Accepted True Accepted: `+acceptance+`\].*\[Programmed True`)
		c.awaitSummary("httproutes", "web", `^edge by istio.io/gateway-controller: Accepted=True ResolvedRefs=True`)
		var service *corev1.Service
		eventually(t, func() error {
			service = c.edgeService()
			return unless((service.Annotations["gateway.mizzen.io/applied-hash"] != "") == (program == ""), "%v",
				service)
		})
		return d, service
	}
	theirs, theirService := run(istiod, "Resource accepted")
	ours, ourService := run("", "This Gateway is an ingress gateway.")
	back, backService := run(istiod, "Resource accepted")

	for _, s := range []*corev1.Service{ourService, backService} {
		if s.UID != theirService.UID || !equality.Semantic.DeepEqual(s.Spec, theirService.Spec) ||
			!maps.Equal(s.Labels, theirService.Labels) || s.Spec.HealthCheckNodePort == 0 {
			t.Errorf("istiod's\n%v\nbecame\n%v", theirService, s)
		}
	}
	if back.UID != theirs.UID || back.Generation != theirs.Generation+2 ||
		!equality.Semantic.DeepEqual(back.Spec, theirs.Spec) {
		t.Errorf("istiod's\n%v\ncame back as\n%v", theirs, back)
	}
	before, after := theirs.Spec.Template, ours.Spec.Template
	was, is := before.Spec.Containers[0], after.Spec.Containers[0]
	if len(ours.ManagedFields) != 1 || *ours.Spec.Replicas != 2 ||
		!equality.Semantic.DeepEqual(before.ObjectMeta, after.ObjectMeta) ||
		before.Spec.ServiceAccountName != after.Spec.ServiceAccountName ||
		!slices.Equal(before.Spec.SecurityContext.Sysctls, after.Spec.SecurityContext.Sysctls) ||
		is.Image != was.Image || !slices.Equal(is.Args, was.Args) || is.Resources.String() != was.Resources.String() {
		t.Errorf("istiod's\n%v\nbecame\n%v", theirs, ours)
	}
	for _, mount := range was.VolumeMounts {
		if !slices.ContainsFunc(is.VolumeMounts, func(m corev1.VolumeMount) bool {
			return m.String() == mount.String()
		}) {
			t.Errorf("%v is gone", mount)
		}
	}
	for _, variable := range was.Env {
		kept := func(e corev1.EnvVar) bool { return e.String() == variable.String() }
		// The JSON of the first is laid out otherwise, and the other two are empty lists.
		if !slices.Contains([]string{"PROXY_CONFIG", "ISTIO_META_POD_PORTS", "ISTIO_META_APP_CONTAINERS"},
			variable.Name) &&
			!slices.ContainsFunc(is.Env, kept) {
			t.Errorf("%v is gone", variable)
		}
	}
}
