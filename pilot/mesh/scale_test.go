package mesh_test

import (
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

const denyAll = "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, " +
	"metadata: {namespace: istio-system, name: deny}, spec: {}}"

func routeOnAPI(name, match, action string) string {
	return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s}, spec: "+
		"{parentRefs: [{group: '', kind: Service, name: api}], rules: [{matches: [{%s}], %s}]}}\n", name, match, action)
}

// manyRules has, for each shape of configuration, the objects that its rule number i adds to [shop].
var manyRules = map[string]func(i int) string{
	"paths": func(i int) string {
		return routeOnAPI(fmt.Sprint("r", i), fmt.Sprintf("path: {value: /v%d}", i), toAPI)
	},
	"headers": func(i int) string {
		return routeOnAPI(fmt.Sprint("r", i), fmt.Sprintf(
			"path: {value: /v%d}, method: GET, headers: [{name: x-%d, value: a%d}]", i/4, i%7, i), toAPI)
	},
	"expressions and redirects": func(i int) string {
		action := [...]string{toAPI, "filters: [{type: RequestRedirect, requestRedirect: {hostname: a.example}}]"}[i%2]
		return routeOnAPI(fmt.Sprintf("r%04d", i), fmt.Sprintf("path: {type: RegularExpression, value: '/v%d/.*'}", i),
			action)
	},
	"backends": func(i int) string {
		return routeOnAPI(fmt.Sprint("r", i), fmt.Sprintf("path: {value: /v%d}", i),
			fmt.Sprintf("backendRefs: [{name: s%d, port: 80}]", i)) +
			fmt.Sprintf("---\n{apiVersion: v1, kind: Service, "+
				"metadata: {name: s%d}, spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}\n", i)
	},
	"policies": func(i int) string {
		return fmt.Sprintf("---\n{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: p%d}, "+
			"spec: {targetRefs: [{kind: Service, name: api}], action: %s, rules: [{to: [{operation: {methods: [%s], "+
			"paths: ['/v%[1]d/*']}}]}]}}\n", i, [...]string{"ALLOW", "ALLOW", "DENY"}[i%3],
			[...]string{"GET", "PUT"}[i%2])
	},
}

const toAPI = "backendRefs: [{name: api, port: 80}]"

func withRules(shape string, n int) string {
	var text strings.Builder
	text.WriteString(shop)
	for i := range n {
		text.WriteString(manyRules[shape](i))
	}
	return text.String()
}

// explainAll asks all three questions, and returns the answers about the Service with the rules.
func explainAll(t testing.TB, m *mesh.Mesh) (*report.Reach, []report.Target) {
	answer, err := m.CanReach(report.Query{Source: "deploy/client", Destination: "svc/api", Port: 80})
	if err != nil {
		t.Fatal(err)
	}
	targets := m.Graph().Targets
	change(t, t.TempDir(), m, denyAll, "")
	var found []report.Target
	for _, target := range append(targets, m.Preview().Targets...) {
		if target.Name == "svc/api.default" {
			found = append(found, target)
		}
	}
	return answer, found
}

// The work is counted in allocated bytes, which do not depend on the machine's load.
func TestWorkIsLinearInRulesAndOutputIsBounded(t *testing.T) {
	for shape := range manyRules {
		var work [2]uint64
		for i, n := range []int{200, 2000} {
			m := open(t, withRules(shape, n))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			answer, targets := explainAll(t, m)
			runtime.ReadMemStats(&after)
			work[i] = after.TotalAlloc - before.TotalAlloc

			reach, _ := json.Marshal(answer)
			flows, _ := json.Marshal(targets)
			if len(reach) > 8<<10 || len(flows) > 16<<10 || len(answer.When) > 400 {
				t.Errorf("%d %s: can-reach gives %d bytes, and graph and preview %d: %.2000s", n, shape, len(reach),
					len(flows), reach)
			}
			if answer.Verdict != report.Unknown || len(answer.Flags) == 0 || len(targets) != 2 {
				t.Errorf("%d %s: got %d targets and %.2000s", n, shape, len(targets), reach)
			}
		}
		if t.Logf("%s: %d and %d bytes", shape, work[0], work[1]); work[1] > 15*work[0] {
			t.Errorf("ten times as many %s take %d times the work", shape, work[1]/work[0])
		}
	}
}

// withCallers has a policy for each of n callers, at the waypoint and at the pods behind it.
func withCallers(n int) string {
	var text strings.Builder
	text.WriteString(shop)
	for i := range n {
		source := fmt.Sprintf([...]string{
			"principals: [cluster.local/ns/n%d/sa/c]", "serviceAccounts: [n%d/c]",
		}[i%2], i)
		for j, target := range []string{"targetRefs: [{kind: Service, name: api}]",
			"selector: {matchLabels: {app: web}}"} {
			fmt.Fprintf(&text, "---\n{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: "+
				"p%d-%d}, "+
				"spec: {%s, rules: [{from: [{source: {%s}}]}]}}\n", i, j, target, source)
		}
	}
	return text.String() + allowing("selector: {matchLabels: {app: web}}, ", "principals: ['*/sa/waypoint']")
}

func TestEachOfManyCallersIsAllowedByItsOwnPolicy(t *testing.T) {
	const n = 40
	allowedBy := map[string]string{}
	for _, target := range open(t, withCallers(n)).Graph().Targets {
		for _, flow := range target.Flows {
			if flow.Rules != nil {
				allowedBy[fmt.Sprint(target.Name, flow.From)] = flow.Rules[0].Name
			}
		}
	}
	want := map[string]string{}
	for i := range n {
		for j, target := range []string{"svc/api.default", "job/web.default"} {
			want[fmt.Sprintf("%s{[cluster.local/ns/n%d/sa/c] []}", target, i)] = fmt.Sprintf("p%d-%d", i, j)
		}
	}
	if diff := cmp.Diff(want, allowedBy); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestOneRouteAmongManyIsFound(t *testing.T) {
	m := open(t, withRules("paths", 500))
	for path, want := range map[string]string{"/v321/a": "HTTPRoute default/r321", "/v5000": ""} {
		answer, err := m.CanReach(report.Query{Source: "deploy/client", Destination: "svc/api", Port: 80, Path: path})
		if err != nil || answer.Hops[0].Next[0].Route != want || (answer.Verdict == report.Allowed) != (want != "") {
			t.Errorf("%s: got %+v, %v", path, answer, err)
		}
	}
	change(t, t.TempDir(), m, manyRules["paths"](500), "")
	if p := m.Preview(); len(p.Targets) != 1 || p.Count(report.Closed) > 0 ||
		p.Targets[0].Flows[0].Change != report.Opened || p.Targets[0].Flows[0].When != "the path is at or under /v500" {
		t.Errorf("one more route gives %+v", p.Targets)
	}
}

// BenchmarkManyRules times can-reach, graph and preview together, without reading the input.
func BenchmarkManyRules(b *testing.B) {
	for shape := range manyRules {
		for _, n := range []int{200, 2000} {
			b.Run(fmt.Sprint(shape, "=", n), func(b *testing.B) {
				b.ReportAllocs()
				text := withRules(shape, n)
				for b.Loop() {
					b.StopTimer()
					m := open(b, text)
					b.StartTimer()
					explainAll(b, m)
				}
			})
		}
	}
}
