package pilot

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// wantSidecarsRefused registers an injector as Istio's chart does, but by a URL, and leaves its CA bundle to the plane.
// A gateway is injected through it.
func wantSidecarsRefused(
	t *testing.T, c *harness.Cluster, p *harness.Plane, injector *admissionv1.MutatingWebhookConfiguration,
) {
	for n := range injector.Webhooks {
		injector.Webhooks[n].ClientConfig = admissionv1.WebhookClientConfig{
			URL: new("https://" + p.Webhook + "/inject"),
		}
	}
	injectors := c.Typed.AdmissionregistrationV1().MutatingWebhookConfigurations()
	_, err := injectors.Create(t.Context(), injector, metav1.CreateOptions{})
	must(t, err)
	defer func() { must(t, injectors.Delete(context.Background(), injector.Name, metav1.DeleteOptions{})) }()
	try := func(change func(*corev1.Pod)) error {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "web-"},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}
		change(pod)
		_, err := c.Typed.CoreV1().Pods("legacy").
			Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	eventually(t, func() error {
		err := try(func(*corev1.Pod) {})
		return unless(err != nil &&
			strings.Contains(err.Error(), "asks for a sidecar, but Mizzen serves only"), "got %v", err)
	})
	must(t, try(func(pod *corev1.Pod) { pod.Annotations = map[string]string{"sidecar.istio.io/inject": "false"} }))
	must(t, try(func(pod *corev1.Pod) { pod.Spec.HostNetwork = true }))

	gateway, err := c.Typed.CoreV1().Pods("legacy").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "edge", Annotations: map[string]string{"inject.istio.io/templates": "gateway"},
		},
		Spec: corev1.PodSpec{
			ServiceAccountName: "default", Containers: []corev1.Container{{Name: "istio-proxy", Image: "auto"}},
		},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if must(t, err); !strings.Contains(gateway.Spec.Containers[0].Image, "/proxyv2:") {
		t.Errorf("a gateway gets the image %s", gateway.Spec.Containers[0].Image)
	}
}

var (
	legacyNamespace = harness.Namespace("legacy", "istio-injection: enabled")
	webhookEnv      = []string{
		"VALIDATION_WEBHOOK_CONFIG_NAME=istio-validator-istio-system", "ISTIOD_CUSTOM_HOST=127.0.0.1",
	}
)

func TestAPodThatAsksForASidecarIsRefused(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{Env: webhookEnv})
	m.Become(t, legacyNamespace, `{apiVersion: v1, kind: ConfigMap,
  metadata: {namespace: istio-system, name: istio-sidecar-injector},
  data: {values: "global: {hub: example.com, tag: 1.32.0, proxy: {image: proxyv2}}"}}`)
	var injector admissionv1.MutatingWebhookConfiguration
	must(t, json.Unmarshal(
		[]byte(`{"metadata": {"name": "injector", "labels": {"app": "sidecar-injector", "istio.io/rev": "default"}}, "webhooks": [{
		"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "namespaceSelector": {"matchLabels": {"istio-injection": "enabled"}},
		"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]}]}`),
		&injector))
	wantSidecarsRefused(t, m.Cluster, m.Plane, &injector)
}

// The plane has the account, the rights, the arguments and the environment that Istio's chart gives istiod.
func TestThePlaneRunsUnderIstiosChart(t *testing.T) {
	manifest, err := exec.Command(harness.Peer(t, "ISTIOCTL_BIN"), "manifest", "generate", "--set", "profile=ambient").
		Output()
	must(t, err)
	objects, err := harness.ParseObjects(string(manifest))
	must(t, err)
	var deployment appsv1.Deployment
	var injector admissionv1.MutatingWebhookConfiguration
	documents := []string{twoNodes, legacyNamespace, steadyEntry,
		harness.Security("AuthorizationPolicy", "shop", "deny", `{action: DENY, rules: [{}]}`),
		strings.Replace(webService, "namespace: shop", "namespace: shop, labels: {istio.io/use-waypoint: absent}", 1)}
	for _, object := range objects {
		switch kind := object.GetKind(); {
		case kind == "Deployment":
			must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
		case kind == "MutatingWebhookConfiguration":
			must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &injector))
		case strings.Contains(kind, "Role") || kind == "ConfigMap" || kind == "ValidatingWebhookConfiguration" ||
			kind == "ServiceAccount" && object.GetName() == "istiod":
			text, err := object.MarshalJSON()
			must(t, err)
			documents = append(documents, string(text))
		}
	}
	c := harness.SharedCluster(t)
	forgetCA(t, c)
	must(t, c.Become(t.Context(), harness.Documents(documents...)))
	kubeconfig, err := harness.WriteKubeconfig(t.TempDir(), c.Address,
		c.Token(t, "istio-system", deployment.Spec.Template.Spec.ServiceAccountName, "", ""))
	must(t, err)
	container, env := deployment.Spec.Template.Spec.Containers[0], webhookEnv
	for _, variable := range container.Env {
		if variable.ValueFrom == nil {
			env = append(env, variable.Name+"="+variable.Value)
		}
	}
	p := harness.StartPlane(t, harness.PlaneOptions{
		Env: env, Args: append(container.Args[1:], "--kubeconfig="+kubeconfig, "--monitoringAddr="+harness.FreeAddr()),
	})
	eventually(t, func() error {
		_, err := p.Get(container.ReadinessProbe.HTTPGet.Path)
		return err
	})

	roots := c.Roots(t)
	csr, _ := newCSR(t, &x509.CertificateRequest{})
	_, err = dialSecure(t, p, roots).certify(nodeToken(t, c), webID, csr, 0)
	must(t, err)
	wantSidecarsRefused(t, c, p, &injector)
	for path, want := range map[string]string{
		"/apis/networking.istio.io/v1/namespaces/shop/serviceentries/alias":     "240.240.",
		"/apis/security.istio.io/v1/namespaces/shop/authorizationpolicies/deny": "ZtunnelAccepted",
		"/api/v1/namespaces/shop/services/web":                                  "WaypointBound",
	} {
		eventually(t, func() error {
			text, err := c.Typed.Discovery().RESTClient().Get().AbsPath(path).DoRaw(t.Context())
			must(t, err)
			return unless(strings.Contains(string(text), want), "%s lacks %s", path, want)
		})
	}
	eventually(t, func() error {
		validator, err := c.Typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().
			Get(t.Context(), "istio-validator-istio-system", metav1.GetOptions{})
		must(t, err)
		return unless(string(validator.Webhooks[0].ClientConfig.CABundle) == roots,
			"the validating webhook lacks the root")
	})
	if log := p.Log(); strings.Contains(log, "forbidden") || strings.Contains(log, "ERROR") ||
		p.Metric(t, "mizzen_source_problems") > 0 {
		t.Error("the plane lacks a right")
	}
}
