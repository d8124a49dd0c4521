package analyze_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
)

// callers has three accounts in each of three namespaces, all under STRICT mTLS. The server is deploy/x.a.
func callers(t *testing.T, objects string) *simulate.World {
	text := "PeerAuthentication istio-system/default: {mtls: {mode: STRICT}}\n" +
		"Service a/x: {selector: {app: x}, ports: [{name: http, port: 80}]}\n"
	for _, namespace := range []string{"a", "ab", "b"} {
		text += "Namespace " + namespace + " {labels: {istio.io/dataplane-mode: ambient}}: {}\n"
		for _, name := range []string{"x", "xz", "z"} {
			text += fmt.Sprintf("Deployment %s/%s: {template: {metadata: {labels: {app: %[2]s}}, "+
				"spec: {serviceAccountName: %[2]s}}}\n", namespace, name)
		}
	}
	return open(t, simulate.Files{Paths: []string{"-"}, Stdin: expand([]byte(text + objects))})
}

func drawSource(t *rapid.T) string {
	const domain = "cluster.local/ns/"
	values := map[string][]string{
		"principals": {
			domain + "a/sa/x", domain + "a/sa/z", domain + "b/sa/x", domain + "a/*", domain + "a*", domain + "b/sa/*",
			domain + "a/sa/x*", "*/sa/z", "*/ns/b/sa/x", "*",
		},
		"namespaces":      {"a", "ab", "b", "a*", "*b", "*"},
		"serviceAccounts": {"x", "xz", "z", "b/x"},
	}
	fields := rapid.SampledFrom([][]string{{"principals", "namespaces"}, {"serviceAccounts"}}).Draw(t, "fields")
	var names []string
	for _, field := range fields {
		names = append(names, field, "not"+strings.ToUpper(field[:1])+field[1:])
	}
	var parts []string
	for _, name := range rapid.SliceOfNDistinct(rapid.SampledFrom(names), 1, 2, rapid.ID).Draw(t, "names") {
		list := rapid.SliceOfN(rapid.SampledFrom(values[fields[slices.Index(names, name)/2]]), 1, 3).Draw(t, name)
		parts = append(parts, name+": ['"+strings.Join(list, "', '")+"']")
	}
	return "{from: [{source: {" + strings.Join(parts, ", ") + "}}]}"
}

// admitted tries every workload as a caller of the server.
func admitted(mesh *reach.Mesh) (server *reach.Workload, some bool) {
	server = mesh.Workloads[slices.IndexFunc(mesh.Workloads, func(w *reach.Workload) bool {
		return w.Ref == "deploy/x.a"
	})]
	return server, slices.ContainsFunc(mesh.Workloads, func(from *reach.Workload) bool {
		reason, _ := server.Refuses(from, 80)
		return reason == ""
	})
}

func TestASampleOfCallersStandsForThemAll(t *testing.T) {
	outcomes := map[bool]int{}
	proptest.Check(t, func(r *rapid.T) {
		mesh := callers(t, "AuthorizationPolicy a/allow: {rules: ["+drawSource(r)+"]}\n"+
			"AuthorizationPolicy a/deny: {action: DENY, rules: ["+drawSource(r)+"]}\n").Snapshot()
		server, want := admitted(mesh)
		outcomes[want]++
		if got, _ := mesh.Entrants(true).Find(server, 80); (got != "") != want {
			r.Fatalf("found the caller %q, though trying all of them gives %t", got, want)
		}
	})
	if len(outcomes) != 2 && proptest.HasFixedSeed() {
		t.Errorf("the outcomes are %v", outcomes)
	}
}

func TestARuleThatIsSaidNeverToMatchAdmitsNobody(t *testing.T) {
	reported := 0
	proptest.Check(t, func(r *rapid.T) {
		w := callers(t, "AuthorizationPolicy a/allow: {rules: ["+drawSource(r)+"]}\n")
		if slices.ContainsFunc(analyzed(t, w), func(m report.Message) bool {
			return m.Code == string(diag.NeverMatches)
		}) {
			reported++
			if _, some := admitted(w.Snapshot()); some {
				r.Fatal("it admits a caller")
			}
		}
	})
	if reported == 0 && proptest.HasFixedSeed() {
		t.Error("no rule was reported")
	}
}
