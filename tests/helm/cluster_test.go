package helm

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// startPlane runs a control plane that looks after the charts' webhooks, and has seen a review.
func (u *user) startPlane() *harness.Plane {
	plane := harness.StartPlane(u, harness.PlaneOptions{
		Env:  []string{"VALIDATION_WEBHOOK_CONFIG_NAME=istio-validator-" + system, "ISTIOD_CUSTOM_HOST=127.0.0.1"},
		Args: []string{"--kubeconfig=" + u.cluster.Kubeconfig},
	}).AwaitReady(u)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(u.cluster.Roots(u)))
	// With no kubelet, the API server cannot reach the webhook's Service, so the test calls in its place.
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer client.CloseIdleConnections()
	answer, err := client.Post("https://"+plane.Webhook+"/validate", "application/json",
		strings.NewReader(`{"request": {"uid": "1"}}`))
	must(u, err)
	must(u, answer.Body.Close())
	return plane
}

// awaitWebhooks waits until the control plane has given both webhooks its root, and they have this failure policy.
func (u *user) awaitWebhooks(policy string) {
	u.Helper()
	eventually(u, func() error {
		list, err := u.cluster.Typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().
			List(u.Context(), metav1.ListOptions{})
		must(u, err)
		settled := 0
		for _, configuration := range list.Items {
			if hook := configuration.Webhooks[0]; len(hook.ClientConfig.CABundle) > 0 &&
				string(*hook.FailurePolicy) == policy {
				settled++
			}
		}
		return unless(settled == 2, "%d webhooks have a root and the policy %s", settled, policy)
	})
}

func TestASyncCanBeRepeatedWithNoConflictAndNoDrift(t *testing.T) {
	t.Parallel()
	u := newAdmin(t)
	sync := func(manifest string) {
		t.Helper()
		u.ok(u.kubectl(manifest, "apply", "--server-side", "-f", "-"))
	}
	wantSettled := func(manifest, policy string) {
		t.Helper()
		u.awaitWebhooks(policy)
		versions := func() string {
			return u.ok(u.kubectl(manifest, "get", "-f", "-", "-o",
				"custom-columns=NAME:.metadata.name,VERSION:.metadata.resourceVersion"))
		}
		u.ok(u.kubectl(manifest, "diff", "--server-side", "-f", "-"))
		before := versions()
		if sync(manifest); versions() != before {
			t.Errorf("a second sync changed\n%s\nto\n%s", before, versions())
		}
	}
	manifest := u.ok(u.template("ambient", "base.enableCRDTemplates=true"))
	sync(manifest)
	u.startPlane()
	wantSettled(manifest, "Fail")

	// The control plane leaves a chosen policy alone. It shows that it has looked by putting its root back.
	manifest = u.ok(u.template("ambient", "base.validationFailurePolicy=Ignore",
		"istiod.base.validationFailurePolicy=Ignore"))
	sync(manifest)
	for _, name := range []string{"istiod-default-validator", "istio-validator-" + system} {
		u.ok(u.kubectl("", "patch", "validatingwebhookconfiguration", name, "--type=json", "-p",
			`[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]`))
	}
	wantSettled(manifest, "Ignore")
}

// sizeLimit leaves a third of a Secret's 1 MiB for CRDs to grow, and for users' values.
const sizeLimit = (1 << 20) * 2 / 3

func (u *user) install(chart string, words ...string) (notes string, err error) {
	return u.helm("", append([]string{"upgrade", "--install", chart, u.charts + "/" + chart}, flags("", words)...)...)
}

func (u *user) wantSmallRelease(name string) {
	u.Helper()
	secret, err := u.cluster.Typed.CoreV1().Secrets(system).
		Get(u.Context(), "sh.helm.release.v1."+name+".v1", metav1.GetOptions{})
	must(u, err)
	size := len(secret.Data["release"])
	if u.Logf("release %s takes %d KiB", name, size>>10); size == 0 || size > sizeLimit {
		u.Errorf("release %s takes %d bytes, and the limit is %d", name, size, sizeLimit)
	}
}

func (u *user) gatewayAPICRDs() int {
	return strings.Count(u.ok(u.kubectl("", "get", "crds", "-o", "name")), ".gateway.networking.k8s.io")
}

func TestTheFourChartsInACluster(t *testing.T) {
	t.Parallel()
	u := newAdmin(t)
	const foreign = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: httproutes.gateway.networking.k8s.io, annotations: {api-approved.kubernetes.io: unapproved, meta.helm.sh/release-name: edge}},
  spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {kind: HTTPRoute, plural: httproutes},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	plan := func(words ...string) string {
		return u.ok(u.install("base", append(words, "--dry-run=server", "enableCRDTemplates=false")...))
	}
	wantText(t, plan("global.platform=openshift"), "are managed by OpenShift's Ingress Operator",
		"!kind: CustomResourceDefinition")
	wantText(t, plan("global.platform=k3s"), "are managed by k3s's Helm release traefik-crd",
		"!kind: CustomResourceDefinition")
	wantText(t, plan("global.platform=k3s", "installGatewayAPI=true"), "name: gateways.gateway.networking.k8s.io",
		"!WARNING")
	u.ok(u.kubectl("---\n"+foreign, "create", "-f", "-"))
	wantText(t, plan(), "are managed by Helm release edge", "!kind: CustomResourceDefinition")
	u.ok(u.kubectl("---\n"+foreign, "delete", "-f", "-"))

	for _, chart := range []string{"base", "istiod", "cni"} {
		wantText(t, u.ok(u.install(chart)), "!WARNING")
		u.wantSmallRelease(chart)
	}
	if u.ok(u.install("base")); u.gatewayAPICRDs() != 9 {
		t.Errorf("after an upgrade there are %d CRDs of the Gateway API", u.gatewayAPICRDs())
	}

	wantText(t, failure(u.install("ztunnel", "multiCluster.clusterName=east")),
		`ztunnel has the cluster name "east", and istiod has "Kubernetes"`)
	wantText(t, failure(u.install("ztunnel", "--namespace=kube-system")),
		"ztunnel runs as kube-system/ztunnel, and istiod trusts only istio-system/ztunnel")
	wantText(t, failure(u.install("ztunnel", "global.network=east")),
		`ztunnel has the network "east", and namespace istio-system has ""`)
	u.ok(u.kubectl("", "label", "namespace", system, "topology.istio.io/network=east"))
	u.ok(u.install("ztunnel", "global.network=east"))
	u.wantSmallRelease("ztunnel")

	const dryRun = "--dry-run=server"
	wantText(t, u.ok(u.install("istiod", dryRun, "global.multiCluster.clusterName=east")),
		`WARNING: ztunnel has the cluster name "Kubernetes", and istiod has "east"`)
	wantText(t, u.ok(u.install("ztunnel", dryRun, "global.network=east", "revision=absent")),
		"WARNING: ztunnel connects to Service istio-system/istiod-absent, which does not exist")
	u.ok(u.helm("", "uninstall", "istiod"))
	wantText(t, u.ok(u.install("istiod", dryRun, "revision=stable")), "calls istio-system/istiod, which does not exist",
		"defaultRevision=stable")
}

func TestTheUmbrellaChartInACluster(t *testing.T) {
	t.Parallel()
	u := newAdmin(t)
	u.ok(u.install("ambient"))
	u.wantSmallRelease("ambient")
	u.startPlane()
	u.awaitWebhooks("Fail")
	// Both charts change at once, so ztunnel is not held to the istiod that runs.
	u.ok(u.install("ambient", "global.multiCluster.clusterName=east"))
	u.ok(u.helm("", "rollback", "ambient", "1"))
	u.awaitWebhooks("Fail")
	for _, chart := range []string{"cni", "ztunnel"} {
		wantText(t, failure(u.install("ambient", withoutCRDs, chart+".enabled=false")),
			chart+".enabled=false would leave the mesh's pods without a network")
	}
	u.ok(u.install("ambient", withoutCRDs, "cni.ambient.enabled=false"))
	u.ok(u.install("ambient", withoutCRDs, "cni.enabled=false", "ztunnel.enabled=false"))
	u.ok(u.helm("", "uninstall", "ambient"))
	wantText(t, u.ok(u.kubectl("", "get", "crds,daemonsets,validatingwebhookconfigurations", "-A", "-o", "name")),
		"authorizationpolicies.security.istio.io", "httproutes.gateway.networking.k8s.io", "!daemonset", "!validat")
}
