package helm

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestTheGatewayChartSaysWhatItCannotDo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	wantText(t, u.notes("gateway", "name=istio-edge"), "selector: {istio: edge}", "!WARNING")
	wantText(t, u.notes("gateway", "replicaCount=2,podDisruptionBudget.minAvailable=1,servce.type=None,runAsRoot=true"),
		"replicaCount is ignored", "podDisruptionBudget is ignored", "servce is not a setting", "runAsRoot is not")
	for word, want := range map[string]string{
		"networkGateway=east": "serves one network", "service.ports=null": "must have a port", "kind=Job": "/kind",
	} {
		wantText(t, failure(u.template("gateway", word)), want)
	}
}

const handWritten = `{metadata: {generateName: edge-, labels: {sidecar.istio.io/inject: "true"},
  annotations: {inject.istio.io/templates: gateway}}, spec: {containers: [{name: istio-proxy, image: auto}]}}`

// admit returns a pod as the API server would store it.
func (u *user) admit(namespace string, pod *corev1.Pod) (*corev1.Pod, error) {
	return u.cluster.Typed.CoreV1().Pods(namespace).
		Create(u.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func podOf(t testing.TB, text string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{}
	must(t, yaml.UnmarshalStrict([]byte(text), pod))
	pod.Spec.ServiceAccountName = "default"
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func labelled(labels map[string]string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Labels = labels }
}

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations[key] = value }
}

func asJSON[T any](t testing.TB, value T) string {
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}

// startInjector runs a control plane with the rights of the istiod chart. With no kubelet the API server cannot reach a
// Service, so the webhooks get a URL.
func (u *user) startInjector() *harness.Plane {
	kubeconfig, err := harness.WriteKubeconfig(u.TempDir(), u.cluster.Address,
		u.cluster.Token(u, system, "istiod", "", ""))
	must(u, err)
	plane := harness.StartPlane(u, harness.PlaneOptions{
		Env:  []string{"VALIDATION_WEBHOOK_CONFIG_NAME=istio-validator-" + system, "ISTIOD_CUSTOM_HOST=127.0.0.1"},
		Args: []string{"--kubeconfig=" + kubeconfig},
	}).AwaitReady(u)
	injectors := u.cluster.Typed.AdmissionregistrationV1().MutatingWebhookConfigurations()
	eventually(u, func() error {
		injector, err := injectors.Get(u.Context(), "mizzen-gateway-injector-"+system, metav1.GetOptions{})
		must(u, err)
		for i := range injector.Webhooks { // The control plane has to put the bundle back.
			injector.Webhooks[i].ClientConfig = admissionv1.WebhookClientConfig{
				URL: new("https://" + plane.Webhook + "/inject"),
			}
		}
		_, err = injectors.Update(u.Context(), injector, metav1.UpdateOptions{})
		return err
	})
	eventually(u, func() error {
		_, err := u.admit("edge", podOf(u, handWritten))
		return err
	})
	return plane
}

func TestGatewaysAloneAreInjected(t *testing.T) {
	t.Parallel()
	u := newAdmin(t)
	for namespace, label := range map[string]string{
		system: "", "edge": "", "legacy": "istio-injection: enabled", "closed": "istio-injection: disabled",
		"pinned": "istio.io/rev: default", "canary": "istio.io/rev: canary",
		"restricted": "pod-security.kubernetes.io/enforce: restricted",
	} {
		u.ok(u.kubectl("---\n"+harness.Documents(harness.Namespace(namespace, label),
			harness.ServiceAccount(namespace, "default")), "apply", "-f", "-"))
	}
	u.ok(u.install("istiod", "global.imagePullSecrets={registry}",
		"meshConfig.defaultConfig.proxyMetadata.FROM_MESH=mesh,meshConfig.defaultConfig.proxyMetadata.BOTH=mesh"))

	// No control plane runs yet.
	eventually(t, func() error {
		_, err := u.admit("edge", podOf(t, handWritten))
		return unless(strings.Contains(fmt.Sprint(err), "failed calling webhook"), "a gateway got %v", err)
	})
	for _, annotations := range []map[string]string{
		nil, {"a": "b"}, {"inject.istio.io/templates": "sidecar"}, {"inject.istio.io/templates": "my-gateway"},
	} {
		pod, err := u.admit("legacy", podOf(t, handWritten, func(pod *corev1.Pod) { pod.Annotations = annotations }))
		if must(t, err); pod.Spec.Containers[0].Image != "auto" {
			t.Errorf("a pod with the annotations %v was changed", annotations)
		}
	}
	u.startInjector()

	const image = "docker.io/istio/proxyv2:1.32.0-distroless"
	t.Run("the labels are Istio's", func(t *testing.T) {
		for _, c := range []struct {
			namespace string
			labels    map[string]string
			want      string
		}{
			{"edge", map[string]string{"sidecar.istio.io/inject": "true"}, image},
			{"edge", map[string]string{"istio.io/rev": "default"}, image},
			{"legacy", nil, image}, {"pinned", nil, image}, {"edge", nil, "auto"},
			{"edge", map[string]string{"sidecar.istio.io/inject": "true", "istio.io/rev": "canary"}, "auto"},
			{"legacy", map[string]string{"sidecar.istio.io/inject": "false"}, "auto"},
			{"closed", map[string]string{"sidecar.istio.io/inject": "true"}, "auto"},
			{"canary", map[string]string{"sidecar.istio.io/inject": "true"}, "auto"},
		} {
			pod, err := u.admit(c.namespace, podOf(t, handWritten, labelled(c.labels)))
			if must(t, err); pod.Spec.Containers[0].Image != c.want {
				t.Errorf("in %s with %v the image is %s", c.namespace, c.labels, pod.Spec.Containers[0].Image)
			}
		}
	})
	t.Run("what the pod sets wins", func(t *testing.T) {
		pod, err := u.admit("edge", podOf(t, `{metadata: {name: own, labels: {sidecar.istio.io/inject: "true"},
  annotations: {inject.istio.io/templates: gateway, sidecar.istio.io/logLevel: debug,
    sidecar.istio.io/bootstrapOverride: extra,
    proxy.istio.io/config: "{terminationDrainDuration: 9s, proxyMetadata: {BOTH: pod}}"}},
  spec: {terminationGracePeriodSeconds: 3, securityContext: {fsGroup: 7, sysctls: [{name: kernel.shm_rmid_forced, value: "1"}]},
    volumes: [{name: istio-envoy, emptyDir: {sizeLimit: 1Mi}}],
    containers: [{name: helper, image: helper, ports: [{name: metrics, containerPort: 9000}]},
      {name: istio-proxy, image: example.com/mine, securityContext: {runAsUser: 5}, env: [{name: CA_ADDR, value: mine}],
        readinessProbe: {tcpSocket: {port: 80}}}]}}`))
		must(t, err)
		wantText(t, asJSON(t, pod.Spec.Containers[0]), "!env", "!istio")
		wantText(t, asJSON(t, pod.Spec), `"image":"example.com/mine"`, `"--proxyLogLevel","debug"`,
			`"runAsUser":5,"runAsGroup":1337`, `"CA_ADDR","value":"mine"`, `!"CA_ADDR","value":"istiod`,
			`"BOTH","value":"pod"`, `!"BOTH","value":"mesh"`, `"FROM_MESH","value":"mesh"`, "!EXIT_ON_ZERO", "!httpGet",
			"!preStop", `"fsGroup":7`, "shm_rmid_forced", "ip_unprivileged_port_start", "sizeLimit", `!"Memory"`,
			"custom_bootstrap.json", `"name":"extra"`, `"imagePullSecrets":[{"name":"registry"}]`,
			"/namespaces/edge/pods/own", "!seccomp")

		// A backup holds the pod as it was injected.
		restored, err := u.admit("edge", &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations,
		}, Spec: pod.Spec})
		if must(t, err); asJSON(t, restored.Spec) != asJSON(t, pod.Spec) {
			t.Errorf("a restored pod changes:\n%s", cmp.Diff(pod.Spec, restored.Spec))
		}
	})
	t.Run("a gateway that could not work is refused", func(t *testing.T) {
		for want, change := range map[string]func(*corev1.Pod){
			`template "spire"`: annotated("inject.istio.io/templates", "gateway, spire"),
			"config: gatewayTopology": annotated("proxy.istio.io/config",
				"gatewayTopology: {numTrustedProxies: x}"),
			"config: proxyMetadata":        annotated("proxy.istio.io/config", "proxyMetadata: [a]"),
			"on the host's network":        func(pod *corev1.Pod) { pod.Spec.HostNetwork = true },
			"expected one named istio-pro": func(pod *corev1.Pod) { pod.Spec.Containers[0].Name = "envoy" },
		} {
			_, err := u.admit("edge", podOf(t, handWritten, change))
			wantText(t, fmt.Sprint(err), "pod edge/edge-", want)
		}
	})
	t.Run("the chart's pods are injected, and are restricted", func(t *testing.T) {
		u.ok(u.install("gateway", "--namespace=restricted", "name=istio-edge,autoscaling.minReplicas=2",
			"podDisruptionBudget.maxUnavailable=1,global.networkPolicy.enabled=true,env.NUMBER=1000000",
			"service.allocateLoadBalancerNodePorts=false,selectorLabels.tier=1,annotations.note=a"))
		wantText(t, u.ok(u.kubectl("", "-n", "restricted", "get", "service,pdb,hpa,networkpolicy,role", "-o", "wide")),
			"LoadBalancer", "15021/TCP,80/TCP,443/TCP", "app=istio-edge,istio=edge,tier=1", "budget.policy/istio-edge",
			"Deployment/istio-edge", "k8s.io/istio-edge")
		d, err := u.cluster.Typed.AppsV1().Deployments("restricted").Get(t.Context(), "istio-edge", metav1.GetOptions{})
		must(t, err)
		pod := &corev1.Pod{ObjectMeta: d.Spec.Template.ObjectMeta, Spec: d.Spec.Template.Spec}
		pod.GenerateName, pod.Labels["pod-template-hash"] = "istio-edge-abc-", "abc"
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "istio-edge-abc", UID: "1", Controller: new(true)},
		}
		pod, err = u.admit("restricted", pod)
		must(t, err)
		wantText(t, asJSON(t, pod), image, `"args":["proxy","router","--domain","$(POD_NAMESPACE).svc.cluster.local"`,
			`"NUMBER","value":"1000000"`, "/namespaces/restricted/deployments/istio-edge", `"audience":"istio-ca"`,
			`"service.istio.io/canonical-name":"istio-edge"`, "sidecar.istio.io/status", `"sleep":{"seconds":5}`,
			"/healthz/ready", `"runAsUser":1337`)
		wantText(t, u.ok(u.install("gateway", "--namespace=closed", "kind=DaemonSet,strategy.type=OnDelete")),
			"turns injection off")
	})
	t.Run("another revision can be the default, and injection can be off", func(t *testing.T) {
		wantText(t, u.ok(u.template("base")), "!Mutating")
		wantText(t, u.ok(u.template("base", "defaultRevision=canary")), "pod.gateway-injector", "istiod-canary")
		wantText(t, u.ok(u.template("istiod", "revision=canary")), "pod-revision.gateway", "!pod.gateway-injector")
		wantText(t, strings.ToLower(u.ok(u.template("istiod", "gatewayInjection.enabled=false"))), "!mutating")
	})
}

// Helm can upgrade a release from one chart to the other only if the names and the selectors stay.
func TestTheGatewayChartMakesTheObjectsOfIstios(t *testing.T) {
	t.Parallel()
	theirs := harness.Peer(t, "ISTIO_SOURCE") + "/manifests/charts/gateway"
	u := newUser(t)
	summary := func(chart, values string) (lines []string) {
		objects, err := harness.ParseObjects(u.ok(u.helm("", "template", "istio-ingress", chart, "--set", values)))
		must(t, err)
		for _, object := range objects {
			line := object.GetKind() + " " + object.GetName() + " "
			switch object.GetKind() {
			case "Deployment", "DaemonSet":
				var d appsv1.Deployment
				must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &d))
				line += asJSON(t, d.Spec.Selector) + asJSON(t, d.Spec.Replicas) +
					d.Spec.Template.Spec.ServiceAccountName +
					asJSON(t, d.Spec.Template.Annotations) + asJSON(t, d.Spec.Template.Spec.Containers[0].Resources)
			case "Service", "HorizontalPodAutoscaler", "PodDisruptionBudget":
				line += asJSON(t, object.Object["spec"])
			}
			lines = append(lines, line)
		}
		return slices.Sorted(slices.Values(lines))
	}
	for _, values := range []string{
		"name=", "name=edge,labels.app=a,labels.istio=b,revision=canary,global.networkPolicy.enabled=true",
		"autoscaling.enabled=false,replicaCount=3,podDisruptionBudget.minAvailable=2,serviceAccount.create=false",
		"service.externalTrafficPolicy=Local,service.loadBalancerClass=a/b,service.selectorLabels.a=b,rbac.enabled=false",
		"kind=DaemonSet,service.type=None,serviceAccount.name=mine,resources.limits.cpu=3m",
	} {
		if diff := cmp.Diff(summary(theirs, values), summary(u.charts+"/gateway", values)); diff != "" {
			t.Errorf("with %s (-Istio +Mizzen):\n%s", values, diff)
		}
	}
}
