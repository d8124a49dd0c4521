package pilot

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	securityclient "istio.io/client-go/pkg/apis/security/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

var authorizationPolicies = securityclient.SchemeGroupVersion.WithResource("authorizationpolicies")

func authorization(name, spec string) string {
	return harness.Security("AuthorizationPolicy", "shop", name, spec)
}

// awaitConditions reads a policy's status through Istio's own type, and returns its resourceVersion once it is right.
func awaitConditions(t *testing.T, c *harness.Cluster, name, want string) (version string) {
	t.Helper()
	eventually(t, func() error {
		object, err := c.Dynamic.Resource(authorizationPolicies).Namespace("shop").
			Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		text, _ := object.MarshalJSON()
		var policy securityclient.AuthorizationPolicy
		must(t, json.Unmarshal(text, &policy))
		got := ""
		for _, c := range policy.Status.GetConditions() {
			got += fmt.Sprintf("[%s %s %s %d %s]", c.GetType(), c.GetStatus(), c.GetReason(), c.GetObservedGeneration(),
				c.GetMessage())
		}
		version = policy.ResourceVersion
		return unless(regexp.MustCompile("^"+want+"$").MatchString(got), "%s has %s, want %s", name, got, want)
	})
	return version
}

func TestTheLeaderWritesStatusOnlyOnChange(t *testing.T) {
	first := harness.OnCluster(t, harness.PlaneOptions{})
	c := first.Cluster
	eventually(t, func() error { return unless(first.Metric(t, "mizzen_leader") == 1, "nobody leads") })
	second := harness.OnCluster(t, harness.PlaneOptions{})
	others := harness.Documents(shop, authorization("plain", "{}"),
		authorization("audit", "{action: AUDIT, rules: [{}]}"),
		authorization("inert", "{action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}"),
		strings.Replace(authorization("canary", "{}"), "name: canary",
			"name: canary, labels: {istio.io/rev: canary}", 1))
	first.Become(t, others, authorization("edited", "{action: DENY, rules: [{to: [{operation: {ports: [http]}}]}]}"))
	plain := awaitConditions(t, c, "plain", `\[ZtunnelAccepted True Accepted 1 .*\]`)
	awaitConditions(t, c, "audit", `\[ZtunnelAccepted False UnsupportedValue 1 .*AUDIT.*\]`)
	awaitConditions(t, c, "inert", `\[ZtunnelAccepted True UnsupportedValue 1 rules\[0\] is not enforced .*\]`)
	awaitConditions(t, c, "edited", `\[ZtunnelAccepted False InvalidValue 1 .*"http" is not a port number.*\]`)
	awaitConditions(t, c, "canary", "")
	proxy := harness.Watch(t, second.XDS, nil)
	proxy.Has(t, `Authorization shop/edited {"action":"DENY","groups":[{}]`)
	proxy.Lacks(t, "shop/canary")
	if second.Metric(t, "mizzen_leader") != 0 {
		t.Error("both replicas lead")
	}

	// The next leader mends what is wrong, keeps the conditions of others, and leaves alone what is right.
	_, err := first.Terminate()
	must(t, err)
	_, err = c.Dynamic.Resource(authorizationPolicies).Namespace("shop").
		Patch(t.Context(), "edited", types.JSONPatchType,
			[]byte(`[{"op": "add", "path": "/status/conditions/-", "value": {"type": "Theirs", "status": "True"}}]`),
			metav1.PatchOptions{}, "status")
	must(t, err)
	second.Become(t, others, authorization("edited", "{action: ALLOW}"))
	awaitConditions(t, c, "edited", `\[ZtunnelAccepted True Accepted 2 .*\]\[Theirs True  0 \]`)
	second.Become(t, others, authorization("edited", "{targetRefs: [{group: '', kind: Service, name: web}]}"))
	awaitConditions(t, c, "edited", `\[Theirs True  0 \]\[WaypointAccepted False \w+ 3 This policy is not enforced.*\]`)
	if now := awaitConditions(t, c, "plain", ".*"); now != plain {
		t.Errorf("a status that was right went from version %s to %s", plain, now)
	}
}

func TestEachNamespaceKeepsTheRoot(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	m.Become(t, harness.Namespace("rooted", ""))
	roots, configMaps := m.Cluster.Roots(t), m.Cluster.Typed.CoreV1().ConfigMaps("rooted")
	const name = "istio-ca-root-cert"
	restored := func() error {
		got, err := configMaps.Get(t.Context(), name, metav1.GetOptions{})
		return unless(err == nil && got.Data["root-cert.pem"] == roots && got.Labels["istio.io/config"] == "true",
			"got %v, %v", got, err)
	}
	eventually(t, restored)
	_, err := configMaps.Patch(t.Context(), name, types.MergePatchType, []byte(`{"data": {"root-cert.pem": "edited"}}`),
		metav1.PatchOptions{})
	must(t, err)
	eventually(t, restored)
	must(t, configMaps.Delete(t.Context(), name, metav1.DeleteOptions{}))
	eventually(t, restored)
	if _, err := m.Cluster.Typed.CoreV1().ConfigMaps("kube-public").
		Get(t.Context(), name, metav1.GetOptions{}); err == nil {
		t.Error("kube-public has the root")
	}
}

// warnings collects those of the API server.
type warnings struct {
	sync.Mutex
	texts []string
}

func (w *warnings) HandleWarningHeader(_ int, _, text string) {
	w.Lock()
	defer w.Unlock()
	w.texts = append(w.texts, text)
}

func TestTheAPIServerCallsTheWebhook(t *testing.T) {
	m := harness.OnCluster(t,
		harness.PlaneOptions{Env: []string{"VALIDATION_WEBHOOK_CONFIG_NAME=ours", "ISTIOD_CUSTOM_HOST=127.0.0.1"}})
	configuration := func(name, groups string) string {
		return fmt.Sprintf(
			`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: validation.istio.io, failurePolicy: Ignore, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://%s/validate"},
  rules: [{apiGroups: [%s], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}]}]}`, name, m.Webhook,
			groups)
	}
	m.Become(t, shop, configuration("theirs", "example.com"),
		configuration("ours", "security.istio.io, networking.istio.io"))
	webhooks := m.Cluster.Typed.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	awaitWebhook := func(name string, policy admissionv1.FailurePolicyType, roots string) {
		t.Helper()
		eventually(t, func() error {
			stored, err := webhooks.Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			hook := stored.Webhooks[0]
			return unless(*hook.FailurePolicy == policy && string(hook.ClientConfig.CABundle) == roots,
				"%s has %s and %q", name, *hook.FailurePolicy, hook.ClientConfig.CABundle)
		})
	}
	awaitWebhook("ours", admissionv1.Ignore, m.Cluster.Roots(t)) // Nothing shows yet that it can be reached.

	config, err := clientcmd.BuildConfigFromFlags("", m.Cluster.Kubeconfig)
	must(t, err)
	heard := &warnings{}
	config.WarningHandler, config.QPS = heard, -1
	client := dynamic.NewForConfigOrDie(config)
	try := func(resource, object string) (string, error) {
		objects, err := harness.ParseObjects(object)
		must(t, err)
		heard.texts = nil
		_, err = client.Resource(objects[0].GroupVersionKind().GroupVersion().WithResource(resource)).Namespace("shop").
			Create(t.Context(), objects[0], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return strings.Join(heard.texts, "\n"), err
	}
	refusesBadPolicies := func() error {
		_, err := try("authorizationpolicies",
			authorization("bad", "{action: DENY, rules: [{from: [{source: {ipBlocks: [10.0.0/8]}}]}]}"))
		return unless(err != nil &&
			strings.Contains(err.Error(), `spec.rules[0].from[0].source.ipBlocks[0]: "10.0.0/8"`), "got %v", err)
	}
	eventually(t, refusesBadPolicies)
	const toA = "route: [{destination: {host: a}}]"
	const server = `{servers: [{hosts: ["*"], port: {name: a, number: 443, protocol: HTTPS}, tls: {%s}}]}`
	if _, err := try("gateways", networking("Gateway", "name: a", fmt.Sprintf(server, "mode: SIMPLE"))); err == nil ||
		!strings.Contains(err.Error(), "Gateway.networking.istio.io shop/a is not valid: spec.servers[0].tls") {
		t.Errorf("for a server with no certificate, got %v", err)
	}
	for _, c := range []struct{ resource, object, warning string }{
		{"authorizationpolicies", authorization("good", "{}"), ""},
		{"authorizationpolicies", authorization("inert",
			"{action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}"), "rules[0] is not enforced"},
		{"serviceentries", dnsEntry("name: a", "a.example.com", "exportTo: [.]"), "exportTo has no effect"},
		{"destinationrules", networking("DestinationRule", "name: a", "{host: a}"), "This rule sets nothing"},
		{"virtualservices", networking("VirtualService", "name: a", "{hosts: [a], http: [{"+toA+"}]}"), ""},
		{"virtualservices", networking("VirtualService", "name: a", "{hosts: [a], http: [{"+toA+"}, {"+toA+"}]}"),
			"spec.http[1] gets no requests"},
		{"virtualservices", networking("VirtualService", "name: a", "{hosts: [a], gateways: [a.b], http: [{"+toA+"}]}"),
			"spec.gateways[0] names a Gateway in the deprecated form"},
		{"gateways", networking("Gateway", "name: a", fmt.Sprintf(server, "mode: SIMPLE, credentialName: a")), ""},
		{"gateways", networking("Gateway", "name: a", fmt.Sprintf(server, "credentialName: a")),
			"spec.servers[0].tls.credentialName has no effect"},
		{"sidecars", "{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: a}, spec: {}}",
			"Mizzen does not implement Sidecar"},
	} {
		if got, err := try(c.resource, c.object); err != nil || !strings.HasPrefix(got, c.warning) ||
			(got == "") != (c.warning == "") {
			t.Errorf("%s: got %v with the warning %q, want %q", c.object, err, got, c.warning)
		}
	}

	for resource, object := range map[string]string{
		"serviceentries":  dnsEntry("name: a", "a.example.com", "addresses: [192.0.2.300]"),
		"workloadentries": networking("WorkloadEntry", "name: a", "{address: 192.0.2.300}"),
	} {
		if _, err := try(resource, object); err == nil ||
			!strings.Contains(err.Error(), `"192.0.2.300" is not an IP address`) {
			t.Errorf("%s: got %v", object, err)
		}
	}

	_, err = webhooks.Patch(t.Context(), "ours", types.JSONPatchType,
		[]byte(`[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]`), metav1.PatchOptions{})
	must(t, err)
	awaitWebhook("ours", admissionv1.Fail, m.Cluster.Roots(t))
	awaitWebhook("theirs", admissionv1.Ignore, "")
	m.Become(t, shop)
	eventually(t, func() error { return unless(refusesBadPolicies() != nil, "the API server still calls the webhook") })
}

func TestANodeIsUntaintedOnceItsAgentAndZtunnelAreReady(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{Env: []string{"PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS=true"}})
	const taint = "cni.istio.io/not-ready"
	nodes := []string{"no-ztunnel", "unready-agent", "foreign-agent", "whole"}
	documents := []string{shop}
	for _, node := range nodes {
		agent := harness.Pod{
			Name: "agent-" + node, Namespace: "istio-system", App: "agent", Labels: "k8s-app: istio-cni-node",
			Node: node, Unready: node == "unready-agent",
		}
		if node == "foreign-agent" {
			agent.Namespace = "shop"
		}
		documents = append(documents, agent.YAML(), fmt.Sprintf(
			"{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {taints: [{key: %s, effect: NoSchedule}, {key: "+
				"other, effect: NoSchedule}]}}", node, taint))
		if node != "no-ztunnel" {
			documents = append(documents, ztunnelPod(node).YAML())
		}
	}
	m.Become(t, documents...)
	for _, name := range slices.Backward(nodes) {
		// By the time that the last is untainted, the others have been judged.
		eventually(t, func() error {
			node, err := m.Cluster.Typed.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			taints := fmt.Sprint(node.Spec.Taints)
			return unless(strings.Contains(taints, taint) == (name != "whole") && strings.Contains(taints, "other"),
				"%s has the taints %s", name, taints)
		})
	}
}
