//go:build e2e

package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	waypointPods = config.LabelGatewayName + "=waypoint"

	refuseAdmin = `{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: no-admin}, spec: {
  targetRefs: [{group: "", kind: Service, name: server}], action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}}`
)

// deployWaypoint gives a namespace a waypoint as a user would, and logs what its pods said if the test fails.
func deployWaypoint(t *testing.T, namespace string) {
	t.Helper()
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := kubectl("", "-n", namespace, "logs", "-l", waypointPods, "--tail=60")
			t.Log("\n" + log)
		}
	})
	t.Log("\n" + must(istioctl("waypoint", "apply", "-n", namespace, "--enroll-namespace", "--wait",
		"--waypoint-timeout", patience.String()))(t))
}

func TestWaypoint(t *testing.T) {
	loadProxyImage(t)
	namespace := newNamespace(t, "ambient")
	caller, server := createPod(t, namespace, "caller", node1), createPod(t, namespace, "server", node2)
	url := "http://" + createService(t, namespace, "server")
	awaitReady(t, caller, server)
	must(kubectl("", "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"))(t)
	deployWaypoint(t, namespace)
	proxy := awaitOnlyPod(t, namespace, waypointPods, nil)

	must(kubectl(refuseAdmin, "-n", namespace, "apply", "-f", "-"))(t)
	eventually(t, "the waypoint carries a request and refuses another", func() error {
		answer, err := caller.get(url)
		_, refusal := caller.get(url + "/admin")
		return expect(answer == "server saw "+proxy.Status.PodIP && refusal != nil &&
			strings.Contains(refusal.Error(), "403"), "got %q, %v and %v", answer, err, refusal)
	})
	t.Log("\n" + must(istioctl("waypoint", "status", "-n", namespace))(t) + "\n" +
		must(istioctl("proxy-status", "-v", "1"))(t))

	t.Run("a restart of the control plane leaves it alone", func(t *testing.T) {
		generation := func() int64 {
			return must(client.AppsV1().Deployments(namespace).
				Get(t.Context(), "waypoint", metav1.GetOptions{}))(t).Generation
		}
		before, finish := generation(), startLoad(t, node1, caller, url, "server saw "+proxy.Status.PodIP)
		must(kubectl("", "-n", systemNamespace, "delete", "pods", "-l", "app=istiod"))(t)
		// Only the next leader can put this back.
		must(kubectl("", "-n", namespace, "annotate", "service", "waypoint",
			config.AnnotationTrafficDistribution+"-"))(t)
		eventually(t, "the Service is repaired", func() error {
			service := must(client.CoreV1().Services(namespace).Get(t.Context(), "waypoint", metav1.GetOptions{}))(t)
			return expect(service.Annotations[config.AnnotationTrafficDistribution] != "", "it has %v",
				service.Annotations)
		})
		finish()
		check(t, expect(generation() == before, "the Deployment has changed"))
	})
	t.Run("a rolling restart loses no request", func(t *testing.T) {
		for _, mode := range []string{"load", "reuse"} {
			defer startClient(t, mode, node1, caller, url, "server saw", nil)()
		}
		must(kubectl("", "-n", namespace, "rollout", "restart", "deployment/waypoint"))(t)
		proxy = awaitOnlyPod(t, namespace, waypointPods, proxy)
	})
	t.Run("a pod that is deleted finishes a slow request", func(t *testing.T) {
		defer startClient(t, "hold", node1, caller, url, "server saw "+proxy.Status.PodIP, nil)()
		check(t, client.CoreV1().Pods(namespace).Delete(t.Context(), proxy.Name, metav1.DeleteOptions{}))
	})

	must(istioctl("waypoint", "delete", "-n", namespace, "waypoint"))(t)
	eventually(t, "its objects are gone, and traffic goes direct", func() error {
		left := must(kubectl("", "-n", namespace, "get", "deployments,services,serviceaccounts", "-l", waypointPods,
			"-o", "name"))(t)
		answer, err := caller.get(url)
		return expect(left == "" && answer == "server saw "+caller.Status.PodIP,
			"there are %q, and the answer is %q, %v", left, answer, err)
	})
}
