//go:build e2e

package e2e

import (
	"fmt"
	"testing"
)

// troubleshoot plants in the sample the fault that each section of the page describes, and follows that section.
func troubleshoot(t *testing.T) {
	r := openPage(t, "docs/tasks/troubleshooting.md")
	withPolicy := func(section, name, spec string) {
		t.Helper()
		policy := fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy,
			metadata: {name: %s, namespace: demo}, spec: {%s}}`, name, spec)
		must(kubectl("---\n"+policy, "create", "-f", "-"))(t)
		r.follow(t, section)
		must(kubectl("---\n"+policy, "delete", "-f", "-"))(t)
	}
	const (
		webPods    = `selector: {matchLabels: {app: web}}, `
		fromClient = `from: [{source: {principals: [cluster.local/ns/demo/sa/client]}}]`
	)
	r.follow(t, "Start here")
	withPolicy("A connection is reset", "web-callers",
		webPods+`rules: [{`+fromClient+`, to: [{operation: {ports: ["80"]}}]}]`)
	withPolicy("A policy has no effect", "no-strangers", `selector: {matchLabels: {app: wbe}}, action: DENY, `+
		`rules: [{from: [{source: {principals: [cluster.local/ns/demo/sa/stranger]}}]}]`)

	deployWaypoint(t, "demo")
	withPolicy("A request gets 503", "web-callers", webPods+`rules: [{`+fromClient+`}]`)
	withPolicy("A request gets 403", "web-paths",
		`targetRefs: [{group: "", kind: Service, name: web}], rules: [{to: [{operation: {paths: [/]}}]}]`)
	must(istioctl("waypoint", "delete", "-n", "demo", "waypoint"))(t)

	stopDaemon(t, ztunnels, node2)
	waiting := createPod(t, "demo", "new-pod", node2)
	r.follow(t, "A pod does not start")
	waiting.remove(t, true)
}
