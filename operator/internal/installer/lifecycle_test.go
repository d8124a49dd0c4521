package installer

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

func same[T any](t testing.TB, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *fixture) wantNothingLeft() {
	w.Helper()
	same(w, "what is left", map[string]string{}, w.versions())
	if w.isEnrolled() {
		w.Error("a pod is still enrolled")
	}
}

func (w *fixture) image(kind, name string) string {
	return container(w.get(kind, name))["image"].(string)
}

func TestInstallThenAgain(t *testing.T) {
	w := newFixture(t)
	// The namespace does not exist yet, which a dry run must get round.
	words := []string{"values.global.istioNamespace=fresh", "values.global.network=east"}
	plan := must(w.plan("install", words...))(t)
	wantText(t, changes(plan), "create Namespace fresh", "create Deployment fresh/istiod",
		"create DaemonSet fresh/ztunnel")
	same(t, "warnings", nil, plan.Warnings)
	if len(w.writes) > 0 || len(w.versions()) > 0 {
		t.Fatalf("planning wrote %v", w.writes)
	}
	w.refused(append([]string{"install", "values.pilot.autoscaleMax=0"}, words...),
		"HorizontalPodAutoscaler fresh/istiod", "spec.maxReplicas")

	w.do("install", words...)
	same(t, "network", "east", w.get("Namespace", "fresh").GetLabels()["topology.istio.io/network"])
	before := w.versions()
	if plan := w.do("install", words...); !plan.Empty() {
		t.Errorf("the second plan is not idle:\n%s%s", plan.InputDiff, changes(plan))
	}
	same(t, "resource versions after a second install", before, w.versions())
	if w.get("Lease.coordination.k8s.io", "kube-system/mizzen-install") != nil {
		t.Error("the lock is still held")
	}

	w.refused([]string{"install", words[0]}, "is labelled topology.istio.io/network=east")
	wantText(t, changes(w.do("install", words[0], "values.global.network=west")), "change Namespace fresh",
		"+    topology.istio.io/network: west")
	same(t, "network", "west", w.get("Namespace", "fresh").GetLabels()["topology.istio.io/network"])

	second := append([]string{"profile=minimal", "revision=second"}, words...)
	wantText(t, strings.Join(must(w.plan("install", second...))(t).Warnings, "\n"), "has no ztunnel",
		"label namespace fresh topology.istio.io/network=east")

	w.refused([]string{"uninstall"}, "no installation of revision default in istio-system", "--istioNamespace")
	w.define(gatewayAPI, "Gateway", "gateways")
	w.create(gateway("left", waypointClass))
	defer func() {
		w.check(w.installer().client.Delete(t.Context(), w.get("Gateway."+gatewayAPI, "default/left"), cluster.Real))
	}()
	wantText(t, strings.Join(must(w.plan("uninstall", words...))(t).Warnings, "\n"),
		"waypoints are not removed", "default/left")
	w.do("uninstall", words...)
	w.wantNothingLeft()
}

func TestEverySettingPassesTheServer(t *testing.T) {
	w := newFixture(t)
	plan := w.do("install", everySetting(t))
	wantText(t, changes(plan), "PodDisruptionBudget", "NetworkPolicy", "ResourceQuota")
	if plan := w.do("upgrade", "revision=blue"); !plan.Empty() {
		t.Errorf("an upgrade from the remembered input changes:\n%s%s", plan.InputDiff, changes(plan))
	}
	w.do("uninstall", "revision=blue")
	w.wantNothingLeft()
}

func TestChangedSettingRestartsOnlyItsPods(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	text := changes(w.do("upgrade", "values.cni.ambient.dnsCapture=false"))
	wantText(t, text, `-  AMBIENT_DNS_CAPTURE: "true"`, `+  AMBIENT_DNS_CAPTURE: "false"`,
		"change DaemonSet istio-system/istio-cni-node [its pods restart]")
	same(t, "objects changed", 2, strings.Count(text, "change "))

	text = changes(w.do("upgrade", "tag=next"))
	wantText(t, text, "change Deployment istio-system/istiod", "change DaemonSet istio-system/istio-cni-node")
	if strings.Contains(text, "ztunnel") {
		t.Errorf("a new tag of Mizzen's restarts ztunnel:\n%s", text)
	}
}

func TestDriftIsShownAndUndoneButTheWebhookIsLeftAlone(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	must(w.typed.CoreV1().ConfigMaps(system).Patch(t.Context(), "istio-cni-config", types.MergePatchType,
		[]byte(`{"data": {"AMBIENT_IPV6": "no"}}`), metav1.PatchOptions{}))(t)
	must(w.typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().
		Patch(t.Context(), "istiod-default-validator", types.StrategicMergePatchType,
			[]byte(`{"webhooks": [{"name": "validation.istio.io", "failurePolicy": "Fail", "clientConfig": {"caBundle": "cm9vdA=="}}]}`), metav1.PatchOptions{}))(t)

	text := changes(w.do("install"))
	wantText(t, text, `-  AMBIENT_IPV6: "no"`)
	same(t, "objects changed", 1, strings.Count(text, "change "))
	webhook := must(w.typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().
		Get(t.Context(), "istiod-default-validator", metav1.GetOptions{}))(t).Webhooks[0]
	same(t, "the webhook", "Fail root", fmt.Sprintf("%s %s", *webhook.FailurePolicy, webhook.ClientConfig.CABundle))
}

func TestUpgradeAndRollback(t *testing.T) {
	w := newFixture(t)
	istiod := func() string { return w.image("Deployment.apps", "istio-system/istiod") }
	w.refused([]string{"upgrade"}, "no installation")
	w.do("install", "hub=example.com/m", "tag=1.10")
	w.refused([]string{"rollback"}, "no earlier state")
	first := w.state()

	plan := w.do("upgrade", "tag=2", "values.pilot.autoscaleMin=2")
	wantText(t, plan.InputDiff, `-  tag: "1.10"`, `+  tag: "2"`)
	same(t, "the image, with the remembered hub", "example.com/m/pilot:2", istiod())
	w.do("upgrade") // One that changes nothing is not a state to return to.

	wantText(t, changes(w.do("rollback")), "prune PodDisruptionBudget istio-system/istiod")
	second := w.state()
	delete(first, "ConfigMap istio-system/mizzen-install")
	delete(second, "ConfigMap istio-system/mizzen-install")
	same(t, "the state after a rollback", first, second)
	w.do("rollback")
	same(t, "the image after a second rollback", "example.com/m/pilot:2", istiod())

	w.stuck, w.timeout = []string{"istiod"}, time.Second
	_, err := w.try("upgrade", "tag=broken")
	wantError(t, err, "Control plane")
	w.stuck, w.timeout = nil, testTimeout
	w.do("rollback")
	same(t, "the image after rolling back a failed upgrade", "example.com/m/pilot:2", istiod())

	w.do("upgrade", "tag=null")
	same(t, "the image with the tag unset", "example.com/m/pilot:0.1.0", istiod())
	wantText(t, w.do("install").InputDiff, "-  hub: example.com/m")
}

func TestFailedComponentStopsItsDependants(t *testing.T) {
	w := newFixture(t)
	w.do("install", "profile=minimal")
	w.putPod(system, "istio-cni-node-x", map[string]string{"k8s-app": "istio-cni-node"},
		corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "main", State: corev1.ContainerState{
				Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such host"},
			},
		}}})
	w.stuck, w.timeout = []string{"istio-cni-node"}, time.Second
	_, err := w.try("install")
	wantError(t, err, "Node agent: gave up after 1s", "pod istio-cni-node-x: ImagePullBackOff: no such host")
	wantText(t, w.progress(), "finished Node agent: false\nskipped ztunnel")
	if w.get("DaemonSet.apps", "istio-system/ztunnel") != nil {
		t.Error("ztunnel was installed without its agent")
	}

	// An agent that never started has nothing to release, and must not hold up its own removal.
	w.check(w.typed.CoreV1().Pods(system).Delete(t.Context(), "istio-cni-node-x", metav1.DeleteOptions{}))
	w.do("uninstall")
	w.wantNothingLeft()
}

func TestRemovingTheDataPlaneReleasesPodsFirst(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	w.refused([]string{"install", "profile=minimal"}, "--release-pods", "DaemonSet istio-system/ztunnel", "(1 now)")
	w.refused([]string{"install", "profile=minimal", "--force"}, "--release-pods")
	w.refused([]string{"upgrade", "components.cni.namespace=kube-system"}, "--release-pods")
	w.refused([]string{"upgrade", "components.ztunnel.enabled=false", "--release-pods"}, "no ztunnel to serve them")
	w.refused([]string{"upgrade", "components.cni.enabled=false", "--release-pods"}, "without the node agent")
	w.refused([]string{"upgrade", "components.pilot.enabled=false"}, "would lose its control plane")
	w.create(`{apiVersion: v1, kind: Node, metadata: {name: plain, labels: {kubernetes.io/os: linux}}}`)
	w.refused([]string{"upgrade", "values.ztunnel.nodeSelector.pool=mesh"}, "nodes that have no ztunnel (plain)")

	w.do("upgrade", "components.cni.namespace=kube-system", "--release-pods")
	if w.get("DaemonSet.apps", "istio-system/istio-cni-node") != nil || !w.isEnrolled() {
		t.Error("the agent did not move, or its pod did not return to the mesh")
	}
	plan := w.do("install", "profile=minimal", "--release-pods")
	same(t, "enrolled", []string{"default/app"}, plan.Enrolled)
	for name := range w.versions() {
		if strings.Contains(name, "cni") || strings.Contains(name, "ztunnel") {
			t.Errorf("%s is left", name)
		}
	}
}

func TestNothingIsRemovedUntilTheReleaseIsProven(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	installed := w.state()
	w.stuck, w.timeout = []string{"istio-cni-node"}, time.Second
	_, err := w.try("uninstall")
	wantError(t, err, "Release of pods", "Nothing was removed")
	same(t, "objects", slices.Sorted(maps.Keys(installed)), slices.Sorted(maps.Keys(w.state())))

	w.stuck = nil
	w.do("upgrade")
	same(t, "the state after changing one's mind", installed, w.state())

	w.check(w.typed.AppsV1().DaemonSets(system).Delete(t.Context(), "istio-cni-node", metav1.DeleteOptions{}))
	w.refused([]string{"uninstall"}, "no node agent to take them out")
	w.stuck = []string{"istio-cni-node"}
	w.do("uninstall", "--force")
	wantText(t, w.progress(), "warning continuing because of --force", "default/app")
	same(t, "what is left", map[string]string{}, w.versions())
}

func TestOtherInstallationsAreUntouched(t *testing.T) {
	w := newFixture(t)
	w.do("install", "profile=minimal", "values.global.istioNamespace=other", "revision=elsewhere")
	w.do("install", "profile=minimal", "revision=canary")
	w.create(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, namespace: istio-system, labels: {app.kubernetes.io/part-of: mizzen}}}`)
	others := w.versions()

	w.do("install")
	w.refused([]string{"install", "values.global.istioNamespace=other"}, "would compete for the same nodes",
		"ClusterRole istio-cni (of installation istio-system/mizzen-install)")

	// A user's object under a recorded name is no longer the installation's.
	w.check(w.typed.CoreV1().ConfigMaps(system).Delete(t.Context(), "istio", metav1.DeleteOptions{}))
	w.create(
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system, annotations: {meta.helm.sh/release-name: istiod}}}`)
	others["ConfigMap istio-system/istio"] = w.get("ConfigMap", "istio-system/istio").GetResourceVersion()
	w.refused([]string{"install"}, "ConfigMap istio-system/istio (of Helm release istiod)", "--force")

	w.do("uninstall")
	same(t, "the others' objects", others, w.versions())
}

func TestNamedInputContinuesTheInstallation(t *testing.T) {
	w := newFixture(t)
	w.do("install")
	w.refused([]string{"uninstall", `{spec: {profile: empty, components: {ingressGateways: [{name: edge}]}}}`},
		"enables none of base")
	named := `{metadata: {name: mesh}, spec: {profile: minimal}}`
	w.refused([]string{"install", named}, "--release-pods")
	w.refused([]string{"upgrade", named}, "--release-pods")
	w.do("install", named, "--release-pods")
	w.refused([]string{"uninstall", `{metadata: {name: staging}}`}, "no installation of revision default named staging",
		"(named mesh)")
	w.do("install", `{metadata: {name: nodes}, spec: {profile: empty, components: {cni: {}, ztunnel: {}}}}`)
	w.refused([]string{"upgrade"}, "--name", "(named mesh)", "(named nodes)")
	w.refused([]string{"uninstall", named}, "would lose its control plane")
	w.do("uninstall")
	w.wantNothingLeft()
}

func TestRevisions(t *testing.T) {
	w := newFixture(t)
	controlPlane := func() any { return envOf(w.get("DaemonSet.apps", "istio-system/ztunnel"))["XDS_ADDRESS"] }
	w.do("install")
	alone := w.state()
	wantText(t, changes(w.do("install", "revision=canary")),
		"DaemonSet istio-system/ztunnel [its pods restart, which ends", "taken over from revision default")
	same(t, "ztunnel's control plane", any("istiod-canary.istio-system.svc:15012"), controlPlane())

	plan := w.do("uninstall", "revision=canary")
	wantText(t, changes(plan), "goes back to revision default")
	same(t, "whether abandoning a canary releases pods", false, plan.Releases)
	same(t, "the state after abandoning a canary", alone, w.state())

	w.do("install", "revision=canary")
	same(t, "whether retiring the old revision releases pods", false, w.do("uninstall").Releases)
	same(t, "ztunnel's control plane", any("istiod-canary.istio-system.svc:15012"), controlPlane())
	w.refused([]string{"uninstall"}, "has revision canary")
	wantText(t, changes(w.do("upgrade", "revision=canary")),
		"create ValidatingWebhookConfiguration istiod-default-validator")
	w.do("uninstall", "revision=canary")
	w.wantNothingLeft()
}

func TestCRDs(t *testing.T) {
	w := newFixture(t)
	crds := func() (istio, gatewayAPI int) {
		w.each([]string{"customresourcedefinitions.v1.apiextensions.k8s.io"},
			func(_ schema.GroupVersionResource, crd *unstructured.Unstructured) {
				if group := tree.Get[string](crd.Object, "spec", "group"); strings.HasSuffix(group, ".istio.io") {
					istio++
				} else if group == "gateway.networking.k8s.io" {
					gatewayAPI++
				}
			})
		return istio, gatewayAPI
	}
	const theirs = "gateways.gateway.networking.k8s.io"
	w.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: ` + theirs + `, annotations: {api-approved.kubernetes.io: unapproved}},
  spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {kind: Gateway, plural: gateways},
    versions: [{name: v1beta1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	defer func() {
		w.check(w.installer().client.Delete(t.Context(),
			w.get("CustomResourceDefinition.apiextensions.k8s.io", theirs), nil))
	}()

	plan := w.do("install", "--crds")
	wantText(t, strings.Join(plan.Warnings, "\n"), theirs+": this CRD does not serve v1")
	same(t, "the generation of the CRD that was there", 1,
		w.get("CustomResourceDefinition.apiextensions.k8s.io", theirs).GetGeneration())
	w.writes = nil
	if plan := w.do("install", "--crds"); !plan.Empty() ||
		strings.Contains(strings.Join(w.writes, "\n"), "customresourcedefinitions") {
		t.Errorf("a second install changes:\n%s", changes(plan))
	}
	w.do("uninstall")
	istio, gatewayAPI := crds()
	same(t, "Istio's CRDs and the Gateway API's, after an uninstall", []int{15, 9}, []int{istio, gatewayAPI})

	w.create(
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: deny, namespace: default}, spec: {}}`)
	w.do("install", "revision=canary")
	w.do("install", "profile=minimal", "values.global.istioNamespace=other")
	w.refused([]string{"uninstall", "--purge"}, "Deployment other/istiod belongs to another installation")
	w.do("uninstall", "values.global.istioNamespace=other")
	same(t, "what is lost", []string{"AuthorizationPolicy default/deny"}, w.do("uninstall", "--purge").Lost)
	istio, gatewayAPI = crds()
	same(t, "Istio's CRDs and the Gateway API's, after a purge", []int{0, 9}, []int{istio, gatewayAPI})
	w.wantNothingLeft()
}
