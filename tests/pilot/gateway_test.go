package pilot

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

var (
	gatewayAPI   = schema.GroupVersion(gatewayv1.GroupVersion)
	controllerOn = []string{
		"PILOT_ENABLE_GATEWAY_API_STATUS=true", "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER=true",
	}
	waypointObjects = []schema.GroupVersionResource{
		{Version: "v1", Resource: "serviceaccounts"}, {Version: "v1", Resource: "services"},
		{Group: "apps", Version: "v1", Resource: "deployments"},
		{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
		{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"},
	}

	waypointValues = configMap("istio-system", "mizzen-waypoint", "",
		`values: "global: {proxy: {image: example.com/proxy:1}}"`)
	readyEdge = harness.Pod{
		Name: "edge-1", App: "edge", Labels: "gateway.networking.k8s.io/gateway-name: edge", IPs: []string{"10.1.0.9"},
		Unenrolled: true,
	}
)

const withParameters = "infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: params}}"

func configMap(namespace, name, labels, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s, labels: {%s}}, "+
		"data: {%s}}", namespace, name, labels, data)
}

func undeployed(name, meta, spec string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: %s, %s},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}], %s}}`, name,
		meta, spec)
}

// controlled is the shared cluster, for a test in which a Gateway controller runs.
type controlled struct {
	*harness.Cluster
	t *testing.T
}

// newControlled stands in for the garbage collector once the test's control planes have stopped.
func newControlled(t *testing.T) controlled {
	c := harness.SharedCluster(t)
	t.Cleanup(func() {
		ctx := context.Background()
		for _, resource := range append(waypointObjects, gatewayAPI.WithResource("gateways")) {
			must(t, c.Dynamic.Resource(resource).Namespace("shop").
				DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
		must(t, c.Dynamic.Resource(gatewayAPI.WithResource("gatewayclasses")).
			DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return controlled{c, t}
}

func (c controlled) become(documents ...string) {
	c.t.Helper()
	must(c.t, c.Become(c.t.Context(), harness.Documents(append([]string{shop}, documents...)...)))
}

// awaitStatus waits for the addresses, conditions and listeners that a Gateway's controller writes to match a pattern.
func (c controlled) awaitStatus(name, want string) {
	c.t.Helper()
	eventually(c.t, func() error {
		object, err := c.Dynamic.Resource(gatewayAPI.WithResource("gateways")).Namespace("shop").
			Get(c.t.Context(), name, metav1.GetOptions{})
		must(c.t, err)
		var gateway gatewayv1.Gateway
		must(c.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &gateway))
		got := ""
		for _, address := range gateway.Status.Addresses {
			got += address.Value + " "
		}
		for _, condition := range gateway.Status.Conditions {
			if condition.ObservedGeneration == gateway.Generation && condition.Type != model.ConfigWarning {
				got += fmt.Sprintf("[%s %s %s: %s]", condition.Type, condition.Status, condition.Reason,
					condition.Message)
			}
		}
		for _, listener := range gateway.Status.Listeners {
			got += fmt.Sprintf(" %s:%s", listener.Name, listener.Conditions[0].Reason)
		}
		return unless(regexp.MustCompile(want).MatchString(got), "%s has %s, want %s", name, got, want)
	})
}

// awaitDeployment waits for the Deployment edge to pass a check.
func (c controlled) awaitDeployment(holds func(*appsv1.Deployment) bool) *appsv1.Deployment {
	c.t.Helper()
	return c.awaitDeploymentNamed("edge", holds)
}

func (c controlled) awaitDeploymentNamed(name string, holds func(*appsv1.Deployment) bool) (d *appsv1.Deployment) {
	c.t.Helper()
	eventually(c.t, func() (err error) {
		d, err = c.Typed.AppsV1().Deployments("shop").Get(c.t.Context(), name, metav1.GetOptions{})
		return unless(err == nil && holds(d), "got %v, %v", d, err)
	})
	return d
}

func (c controlled) lacks(resource schema.GroupVersionResource, name string) error {
	_, err := c.Dynamic.Resource(resource).Namespace("shop").Get(c.t.Context(), name, metav1.GetOptions{})
	return unless(apierrors.IsNotFound(err), "%s has %s: %v", resource.Resource, name, err)
}

func imageOf(d *appsv1.Deployment) string { return d.Spec.Template.Spec.Containers[0].Image }

func TestAWaypointIsDeployedAndKept(t *testing.T) {
	c := newControlled(t)
	first := harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	const addressed = `^10\.96\.\S+ fd00:96::\S+ edge\.shop\.svc\.cluster\.local `
	c.become(undeployed("edge", "", ""))
	c.awaitStatus("edge",
		`^\[Accepted True.*Programmed False AddressNotAssigned.*mizzen-waypoint, which names the proxy's image, does not exist`)
	c.become(waypointValues, undeployed("edge", "", ""))
	c.awaitStatus("edge", addressed+`\[Accepted True Accepted.*\[Programmed False Pending.* mesh:Accepted$`)
	eventually(t, func() error {
		class, err := c.Dynamic.Resource(gatewayAPI.WithResource("gatewayclasses")).
			Get(t.Context(), "istio-waypoint", metav1.GetOptions{})
		return unless(err == nil && strings.Contains(fmt.Sprint(class.Object["status"]), "reason:Accepted status:True"),
			"got %v, %v", class, err)
	})

	// Drift and deletion are undone, and what others add stays.
	deployments := c.Typed.AppsV1().Deployments("shop")
	_, err := deployments.Patch(t.Context(), "edge", types.StrategicMergePatchType,
		[]byte(`{"metadata": {"labels": null}, "spec": {"replicas": 3,
		"template": {"metadata": {"annotations": {"restarted": "now"}}, "spec": {"containers": [{"name": "istio-proxy", "image": "other"}]}}}}`), metav1.PatchOptions{})
	must(t, err)
	c.awaitDeployment(func(d *appsv1.Deployment) bool {
		return imageOf(d) == "example.com/proxy:1" && len(d.Labels) == 3 && *d.Spec.Replicas == 3 &&
			d.Spec.Template.Annotations["restarted"] == "now"
	})
	must(t, c.Typed.CoreV1().Services("shop").Delete(t.Context(), "edge", metav1.DeleteOptions{}))
	eventually(t, func() error { return unless(c.lacks(waypointObjects[1], "edge") != nil, "there is no Service") })

	// The Gateway's patches come after those of its class.
	defaults := configMap("istio-system", "defaults", "gateway.istio.io/defaults-for-class: istio-waypoint",
		`deployment: "spec: {replicas: 4, minReadySeconds: 1}"`)
	parameters := func(data string) {
		c.become(waypointValues, defaults, configMap("shop", "params", "", data),
			undeployed("edge", "", withParameters), readyEdge.YAML())
	}
	const good = `deployment: "spec: {replicas: 2}", podDisruptionBudget: "spec: {minAvailable: 1}"`
	parameters(good)
	c.awaitStatus("edge", addressed+`\[Accepted True.*\[Programmed True`)
	running := c.awaitDeployment(func(d *appsv1.Deployment) bool {
		return *d.Spec.Replicas == 2 && d.Spec.MinReadySeconds == 1
	})
	if c.lacks(waypointObjects[4], "edge") == nil {
		t.Error("there is no PodDisruptionBudget")
	}

	// Neither bad parameters nor a restart of the control plane touch it, and a new leader writes nothing.
	parameters(`deployment: "spec: {replicas: 5}", service: "spec: {type: Nonsense}"`)
	c.awaitStatus("edge", addressed+
		`\[Accepted False InvalidParameters: Service "edge" is invalid: spec.type.*\[Programmed False`)
	parameters(good)
	c.awaitStatus("edge", `\[Programmed True`)
	_, err = first.Terminate()
	must(t, err)
	applies := c.deploymentApplies()
	c.become(waypointValues, defaults, configMap("shop", "params", "", good), undeployed("edge", "", withParameters))
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	c.awaitStatus("edge", addressed+`\[Accepted True.*\[Programmed False Pending`)
	c.become(waypointValues, defaults, undeployed("edge", "", withParameters))
	c.awaitStatus("edge", addressed+`\[Accepted False InvalidParameters: .*ConfigMap shop/params does not exist`)
	c.awaitDeployment(func(d *appsv1.Deployment) bool { return d.ResourceVersion == running.ResourceVersion })
	if now := c.deploymentApplies(); now != applies || now == "" {
		t.Errorf("the applies went from\n%s to\n%s", applies, now)
	}

	c.become(waypointValues, undeployed("edge", "", ""))
	c.awaitDeployment(func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == 1 && d.Spec.MinReadySeconds == 0 })
	eventually(t, func() error { return c.lacks(waypointObjects[4], "edge") })
}

// deploymentApplies returns the API server's counts of the applies to Deployments.
func (c controlled) deploymentApplies() string {
	metrics, err := c.Typed.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(c.t.Context())
	must(c.t, err)
	return strings.Join(regexp.MustCompile(`apiserver_request_total.*resource="deployments".*verb="APPLY".*`).
		FindAllString(string(metrics), -1), "\n")
}

func TestTheControllerLeavesAloneWhatIsNotItsOwn(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	others := harness.Documents(waypointValues, harness.ServiceAccount("shop", "lent"),
		undeployed("web", "", ""), undeployed("lent", "", ""),
		undeployed("canary", "labels: {istio.io/rev: canary}", ""),
		strings.Replace(undeployed("ingress", "", ""), "istio-waypoint", "other", 1),
		strings.Replace(undeployed("http", "", ""), "HBONE", "HTTP", 1),
		undeployed("edge", "annotations: {gateway.istio.io/service-account: lent}", ""))
	c.become(webService, others, undeployed("manual", "",
		"addresses: [{type: Hostname, value: web.shop.svc.cluster.local}]"), webPod("web-1", "10.1.0.1"))
	c.awaitStatus("web", `^\[Accepted False NameInUse: Service web exists and does not belong to this Gateway`)
	c.awaitStatus("lent", `^\[Accepted False NameInUse: ServiceAccount lent exists`)
	c.awaitStatus("http", `^\[Accepted False ListenersNotValid.* mesh:UnsupportedProtocol$`)
	c.awaitStatus("manual", `^10.96.0.10 web.shop.svc.cluster.local \[Accepted True.*\[Programmed True`)
	c.awaitStatus("edge", `\[Accepted True`)
	c.awaitDeployment(func(d *appsv1.Deployment) bool { return d.Spec.Template.Spec.ServiceAccountName == "lent" })
	for _, name := range []string{"web", "lent", "http", "manual", "canary", "ingress"} {
		must(t, c.lacks(waypointObjects[2], name))
	}
	c.awaitStatus("canary", "^$")
	c.awaitStatus("ingress", "^$")
	if account, err := c.Typed.CoreV1().ServiceAccounts("shop").
		Get(t.Context(), "lent", metav1.GetOptions{}); err != nil || len(account.Labels) > 0 {
		t.Errorf("got %v, %v", account, err)
	}

	// The writer relies on this to close the gap between its look and its write.
	objects, err := harness.ParseObjects(harness.ServiceAccount("shop", "lent"))
	must(t, err)
	objects[0].SetResourceVersion("1")
	if _, err = c.Dynamic.Resource(waypointObjects[0]).Namespace("shop").
		Apply(t.Context(), "lent", objects[0],
			metav1.ApplyOptions{FieldManager: "late", Force: true}); !apierrors.IsConflict(err) {
		t.Errorf("an apply at an old version gave %v", err)
	}

	c.become(others)
	c.awaitStatus("web", `web.shop.svc.cluster.local \[Accepted True`)
}

func TestStatusWithoutTheDeploymentController(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn[:1]})
	c.become(waypointValues, undeployed("web", "", ""), webService, webPod("web-1", "10.1.0.1"))
	c.awaitStatus("web", `^10.96.0.10 web.shop.svc.cluster.local \[Accepted True.*\[Programmed True`)
	must(t, c.lacks(waypointObjects[2], "web"))
}
