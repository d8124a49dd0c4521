package installer

import (
	"strings"
	"testing"
)

func TestNoNodeLosesItsAgentOrZtunnelUnasked(t *testing.T) {
	w := newFixture(t)
	w.create(`{apiVersion: v1, kind: Node, metadata: {name: plain, labels: {kubernetes.io/os: linux, pool: mesh}},
  spec: {taints: [{key: spot, effect: PreferNoSchedule}]}}`)
	w.create(
		`{apiVersion: v1, kind: Node, metadata: {name: gpu, labels: {kubernetes.io/os: linux}}, spec: {taints: [{key: gpu, effect: NoSchedule}]}}`)
	// A list of tolerations replaces the default one, which tolerates everything.
	const tolerations = "{k8s: {tolerations: [{key: other, operator: Exists}]}}"
	w.refused([]string{"install", "{spec: {components: {ztunnel: " + tolerations + "}}}"},
		"nodes that have no ztunnel (gpu)")
	w.do("install")
	w.refused([]string{"upgrade", "{spec: {components: {ztunnel: " + tolerations + "}}}"},
		"nodes that have no ztunnel (gpu)")
	w.refused([]string{"upgrade", "{spec: {components: {cni: " + tolerations + "}}}", "--release-pods"},
		"taints of nodes that it runs on (gpu)")
	w.refused([]string{
		"upgrade", "values.ztunnel.resourceName=z", "values.ztunnel.nodeSelector.pool=mesh", "--release-pods",
	}, "nodes that have no ztunnel (gpu)")

	narrow := []string{"upgrade", "components.cni.k8s.nodeSelector.pool=mesh", "values.ztunnel.nodeSelector.pool=mesh"}
	w.refused(append(narrow, "--force"), "removes the agent from some nodes (gpu)", "--release-pods")
	plan := w.do("upgrade", narrow[1], narrow[2], "--release-pods")
	wantText(t, strings.Join(plan.Warnings, "\n"), "removes the agent from some nodes (gpu)")
	same(t, "whether the other nodes' pods are released too", false, plan.Releases)
	same(t, "warnings of the next upgrade", nil, w.do("upgrade").Warnings)
}
