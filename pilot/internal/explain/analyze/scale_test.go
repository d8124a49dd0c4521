package analyze_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
)

// tenantPolicies are what each of many namespaces may have. NS stands for its name.
var tenantPolicies = map[string]string{
	"own namespace": "AuthorizationPolicy NS/p: {rules: [{from: [{source: {namespaces: [NS]}}]}]}",
	"one principal": "AuthorizationPolicy NS/p: {rules: [{from: [{source: {principals: " +
		"[cluster.local/ns/NS/sa/*]}}]}]}",
	"allow nothing": "AuthorizationPolicy NS/p: {}",
	"deny others": "AuthorizationPolicy NS/p: " +
		"{action: DENY, rules: [{from: [{source: {notServiceAccounts: [NS/default]}}]}]}",
	"absent caller": "AuthorizationPolicy NS/p: {rules: [{from: [{source: {namespaces: [gone-NS]}}]}]}",
	"gateway": "Gateway NS/edge: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}\n" +
		"HTTPRoute NS/app: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: app, port: 80}]}]}\n" +
		"AuthorizationPolicy NS/p: {}",
	"network policy": "NetworkPolicy NS/p: {podSelector: {}, ingress: [{ports: [{port: 8080}], " +
		"from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}}]}]}",
}

func tenants(t testing.TB, count int, policy string) *simulate.World {
	var text strings.Builder
	for i := range count {
		text.WriteString(strings.ReplaceAll(`Namespace NS {labels: {istio.io/dataplane-mode: ambient}}: {}
Deployment NS/app: {template: {metadata: {labels: {app: app}}}}
Service NS/app: {selector: {app: app}, ports: [{name: http, port: 80, targetPort: 8080}]}
`+policy+"\n", "NS", fmt.Sprint("team-", i)))
	}
	return open(t, simulate.Files{Paths: []string{"-"}, Stdin: expand([]byte(text.String()))})
}

// Each caller that is tried allocates, so a search of all callers for each service shows in the count.
func TestTheCostFollowsTheNumberOfNamespaces(t *testing.T) {
	for name, policy := range tenantPolicies {
		var costs []uint64
		few := 40
		if name == "absent caller" { // Up to a fixed number of wrong names are each compared with all namespaces.
			few = 210
		}
		for _, count := range []int{few, 4 * few} {
			w := tenants(t, count, policy)
			w.Snapshot()
			costs = append(costs, work.Of(func() { analyzed(t, w) }).Objects)
		}
		if costs[1] > 5*costs[0] {
			t.Errorf("%s: four times the namespaces took %d allocations, against %d", name, costs[1], costs[0])
		}
	}
}

func BenchmarkTenThousandNamespaces(b *testing.B) {
	for name, policy := range tenantPolicies {
		b.Run(name, func(b *testing.B) {
			w := tenants(b, 10_000, policy)
			b.ReportAllocs()
			for b.Loop() {
				analyzed(b, w)
			}
		})
	}
}
