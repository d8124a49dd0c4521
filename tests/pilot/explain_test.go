package pilot

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestAClusterIsExplainedWithReadOnlyRights(t *testing.T) {
	c, dir := harness.SharedCluster(t), t.TempDir()
	const rbac = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s}, rules: [{apiGroups: %s, resources: ['*'], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s},
  subjects: [{kind: ServiceAccount, namespace: shop, name: %[1]s}]}`
	owned := func(pod harness.Pod) string {
		pod.Labels = "pod-template-hash: h"
		return strings.Replace(pod.YAML(), "metadata: {",
			"metadata: {generateName: g, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: "+pod.App+
				"-h, uid: u, controller: true}], ", 1)
	}
	must(t, c.Become(t.Context(), harness.Documents(
		harness.Namespace("shop", "istio.io/dataplane-mode: ambient"), harness.Namespace("old", ""), webService,
		harness.ServiceAccount("shop", "reader"), fmt.Sprintf(rbac, "reader", "['*']"),
		harness.ServiceAccount("shop", "partial"),
		fmt.Sprintf(rbac, "partial", "['', discovery.k8s.io, networking.istio.io, gateway.networking.k8s.io]"),
		owned(harness.Pod{Name: "web-1", App: "web", IPs: []string{"10.1.0.1"}}),
		owned(harness.Pod{Name: "client-1", App: "client", IPs: []string{"10.1.0.2"}}),
		harness.Pod{Name: "job", Namespace: "old", App: "job", IPs: []string{"10.1.0.3"}, Unenrolled: true}.YAML(),
		strings.Replace(harness.Pod{Name: "stays", Namespace: "old", App: "stays", IPs: []string{"10.1.0.4"}}.YAML(),
			"enabled", "disabled", 1),
		harness.Security("AuthorizationPolicy", "shop", "web",
			"{selector: {matchLabels: {app: web}}, rules: [{from: [{source: {serviceAccounts: [client, old/job]}}]}]}"),
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: only-http, namespace: shop}, spec: "+
			"{podSelector: {}, ingress: [{ports: [{port: 8080}]}]}}",
		strings.NewReplacer("containerPort: 8080", "containerPort: 8080, hostPort: 7000", "spec: {",
			"spec: {hostname: one, subdomain: front, ", "status: {", "status: {hostIP: 192.0.2.60, ").
			Replace(owned(harness.Pod{Name: "web-2", App: "web", IPs: []string{"10.1.0.5"}})),
		"{apiVersion: v1, kind: Service, metadata: {name: alias, namespace: old}, spec: {type: ExternalName, "+
			"externalName: web.shop.svc.cluster.local}}",
		"{apiVersion: v1, kind: Service, metadata: {name: front, namespace: shop}, spec: {externalIPs: [192.0.2.50], "+
			"selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}}",
	)))
	run := func(account, stdin string, status int, wanted []string, args ...string) string {
		t.Helper()
		kubeconfig, err := harness.WriteKubeconfig(dir, c.Address, c.Token(t, "shop", account, "", ""))
		must(t, err)
		cmd := exec.Command(istioctl(t), append(args, "--kubeconfig", kubeconfig)...)
		cmd.Stdin, cmd.Env = strings.NewReader(stdin), []string{"GORACE=atexit_sleep_ms=0"}
		output, err := cmd.CombinedOutput()
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			must(t, err)
		}
		for _, text := range wanted {
			if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), text) {
				t.Fatalf("%v: want status %d and %q, got %d:\n%s", args, status, text, cmd.ProcessState.ExitCode(),
					output)
			}
		}
		return string(output)
	}

	run("reader", "", 0, []string{
		"pod/web-1.shop (10.1.0.1), pod/web-2.shop (10.1.0.5), port 8080", "AuthorizationPolicy shop/web rules[0]",
		"NetworkPolicy shop/only-http would block", "15008",
	},
		"x", "can-reach", "deploy/client.shop", "svc/web.shop:80")
	run("reader", "", 0, []string{"is an ExternalName for web.shop", "pod/web-1.shop (10.1.0.1)"},
		"x", "can-reach", "deploy/client.shop", "alias.old:80")
	run("reader", "", 1, []string{"through an external IP of svc/front.shop", "no rule allows it"},
		"x", "can-reach", "deploy/client.shop", "192.0.2.50:80")
	run("reader", "", 1, []string{"through host port 7000 of deploy/web.shop"},
		"x", "can-reach", "deploy/client.shop", "192.0.2.60:7000")
	run("reader", "", 0, []string{"-> pod/web-2.shop (10.1.0.5), port 8080"},
		"x", "can-reach", "deploy/client.shop", "one.front:8080")
	// Without the policies, everything would look allowed.
	run("partial", "", 2, []string{"missing permission", "security.istio.io"}, "x", "can-reach", "pod/job.old",
		"svc/web.shop:80")

	output := run("reader", harness.Namespace("old", "istio.io/dataplane-mode: ambient"), 1,
		[]string{"opened  port 80 of svc/web.shop, from pod/job.old", "Entering the mesh\n  pod/job.old\n"}, "x",
		"preview", "--apply", "-", "--fail-on", "opened")
	if strings.Contains(output, "stays") {
		t.Errorf("a pod that has opted out would enter the mesh:\n%s", output)
	}
	run("reader",
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: client, namespace: shop}, spec: {template: "+
			"{metadata: {labels: {app: client}}, spec: {serviceAccountName: other}}}}",
		1, []string{"closed  all ports, from deploy/client.shop"}, "x", "preview", "--apply", "-", "--fail-on",
		"closed")
	// The Service keeps its address, so applying it again changes nothing.
	run("reader", strings.Replace(webService, "clusterIP: 10.96.0.10,", "", 1), 0,
		[]string{"closes 0 flows and opens 0"}, "x", "preview", "--apply", "-", "--fail-on", "closed,opened")
}
