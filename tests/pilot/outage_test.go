package pilot

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func kubeconfigFlag(t *testing.T, address, token string) string {
	file, err := harness.WriteKubeconfig(t.TempDir(), address, token)
	must(t, err)
	return "--kubeconfig=" + file
}

func awaitMetric(t *testing.T, p *harness.Plane, name string, want float64) {
	t.Helper()
	eventually(t, func() error {
		got := p.Metric(t, name)
		return unless(got == want, "%s is %v, want %v", name, got, want)
	})
}

// The API server restarts while the control plane cannot reach it, so no watch can be resumed, and what happened
// meanwhile can be learnt only from a new list.
func TestARelistFindsWhatWasMissedAndSendsNothingElse(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, t.TempDir())
	t.Cleanup(c.Stop)
	become := func(documents ...string) { must(t, c.Become(t.Context(), harness.Documents(documents...))) }
	become(shop, webService, webPod("kept", "10.1.0.1"), webPod("deleted", "10.1.0.2"), webPod("remade", "10.1.0.3"))
	relay := harness.NewRelay(t, nil, c.Address)
	relay.Cut(true)
	p := harness.StartPlane(t, harness.PlaneOptions{Args: []string{kubeconfigFlag(t, relay.Address, c.AdminToken)}})
	awaitUnready(t, p, "cannot reach the Kubernetes API server at "+relay.Address)
	relay.Cut(false)
	proxy := harness.Watch(t, p.AwaitReady(t).XDS, nil) // The cluster has no CRDs, and that holds nothing up.
	proxy.Has(t, "shop/kept", "shop/deleted", "10.1.0.3", "Address default/kubernetes")
	p.AwaitLog(t, "WARN", "does not serve authorizationpolicies")
	events := p.Metric(t, "pilot_k8s_reg_events")

	relay.Cut(true)
	after := harness.Documents(shop, webService, webPod("kept", "10.1.0.1"),
		harness.Pod{Name: "remade", UID: "2", Account: "other", IPs: []string{"10.1.0.4"}}.YAML())
	become(after)
	must(t, c.RestartAPIServer(t.Context()))
	must(t, p.Ready())
	awaitMetric(t, p, "mizzen_api_server_connected", 0)
	harness.Watch(t, p.XDS, nil).Has(t, "shop/deleted")
	relay.Cut(false)
	proxy.Lacks(t, "shop/deleted", "10.1.0.3")
	proxy.Has(t, "shop/kept", `"service_account":"other"`)
	awaitMetric(t, p, "mizzen_api_server_connected", 1)

	must(t, c.InstallCRDs(t.Context()))
	become(after, harness.Security("AuthorizationPolicy", "shop", "late", "{}"))
	proxy.Has(t, "Authorization shop/late")
	if more := p.Metric(t, "pilot_k8s_reg_events") - events; more != 2 {
		t.Errorf("%v objects changed, want only the two pods", more)
	}
}

func TestAnUnreachableClusterIsOneLine(t *testing.T) {
	t.Parallel()
	address := harness.FreeAddr()
	p := harness.StartPlane(t, harness.PlaneOptions{Args: []string{kubeconfigFlag(t, address, "a-secret-token")}})
	awaitUnready(t, p, "cannot reach the Kubernetes API server at "+address+": connect: connection refused")
	if log := p.Log(); strings.Count(log, "ERROR") != 1 || strings.Contains(log, "a-secret-token") {
		t.Errorf("want one error, and no token:\n%s", log)
	}
}

// Taking the refusal for an empty list would serve a mesh with no policies.
func TestAMissingPermissionIsOneLineAndKeepsTheServerUnready(t *testing.T) {
	c := harness.SharedCluster(t)
	grant := func(resources string) {
		must(t, c.Become(t.Context(), harness.Documents(harness.ServiceAccount("istio-system", "limited"),
			fmt.Sprintf(
				`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: limited}, rules: [
  {apiGroups: ["", discovery.k8s.io, networking.istio.io, gateway.networking.k8s.io], resources: ["*"], verbs: ["*"]},
  {apiGroups: [telemetry.istio.io, extensions.istio.io], resources: ["*"], verbs: [list, watch]},
  {apiGroups: [security.istio.io], resources: [%s], verbs: [list, watch]}]}`, resources),
			`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: limited},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: limited}, subjects: [{kind: ServiceAccount, namespace: istio-system, name: limited}]}`)))
	}
	grant("peerauthentications, requestauthentications")
	p := harness.StartPlane(t, harness.PlaneOptions{
		Args: []string{kubeconfigFlag(t, c.Address, c.Token(t, "istio-system", "limited", "", ""))},
	})
	const problem = "missing permission to list and watch authorizationpolicies.security.istio.io"
	awaitUnready(t, p, "waiting for: AuthorizationPolicies\n")
	awaitUnready(t, p, problem)
	grant("peerauthentications, requestauthentications, authorizationpolicies")
	if lines := strings.Count(p.AwaitReady(t).Log(), problem); lines != 1 {
		t.Errorf("the problem is in %d lines of the log", lines)
	}
}
