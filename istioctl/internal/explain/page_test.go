package explain_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// company has 200 workloads in 12 namespaces. One namespace is outside the mesh and one has no policies. In the others,
// each workload admits a few of its neighbours, and some admit callers from elsewhere.
func company() string {
	teams := strings.Fields(
		"edge accounts catalog search orders payments shipping reviews analytics platform sandbox legacy")
	roles := strings.Fields(
		"gateway api admin auth worker importer scheduler notifier indexer ranker exporter ledger cache queue store " +
			"db archive")
	random := rand.New(rand.NewPCG(1, 2))
	var out strings.Builder
	add := func(api, kind, namespace, name, rest string) {
		fmt.Fprintf(&out, "---\n{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s%s}\n", api, kind,
			namespace, name, rest)
	}
	for t, team := range teams {
		mode := map[bool]string{true: "none", false: "ambient"}[team == "legacy"]
		add("v1", "Namespace", team, team, ", labels: {istio.io/dataplane-mode: "+mode+"}}")
		for r, role := range roles[:16+min(1, t/4)] {
			add("apps/v1", "Deployment", team, role,
				fmt.Sprintf("}, spec: {template: {metadata: {labels: {app: %s}}, spec: {serviceAccountName: %[1]s}}}",
					role))
			var callers []string
			for range min(r, 1+random.IntN(2)) {
				callers = append(callers, team+"/"+roles[random.IntN(r)])
			}
			for range max(0, min(t, 2-r)) {
				callers = append(callers, teams[random.IntN(t)]+"/"+roles[1+random.IntN(6)])
			}
			rule := "{from: [{source: {serviceAccounts: [" + strings.Join(callers, ", ") +
				"]}}], to: [{operation: {ports: ['8080']}}]}"
			if callers == nil {
				rule = "{to: [{operation: {ports: ['8443']}}]}"
			}
			if t < 10 {
				add("security.istio.io/v1", "AuthorizationPolicy", team, role,
					"}, spec: {selector: {matchLabels: {app: "+role+"}}, rules: ["+rule+"]}")
			}
		}
	}
	return out.String()
}

func graphOf(t *testing.T, stdin string, paths []string, apply ...string) *report.Graph {
	m, err := mesh.Open(t.Context(), report.Scope{}, mesh.Options{Paths: paths, Stdin: strings.NewReader(stdin)})
	must(t, err)
	if apply != nil {
		must(t, m.Change(t.Context(), apply, nil))
	}
	return m.Graph()
}

const hostile = `</script><img src=x onerror="alert(1)">"]-->|<b id=x>`

func hostileGraph() *report.Graph {
	g := &report.Graph{
		Nodes: []report.Node{{Name: "deploy/" + hostile, Namespace: hostile}},
		Targets: []report.Target{{Name: "deploy/" + hostile, Flows: []report.Flow{{
			Change: report.Kept, From: report.Sources{Names: []string{hostile}}, Ports: []uint16{80},
			Condition: report.Condition{When: hostile}, Reason: hostile, Rules: []report.Rule{{Name: hostile}},
		}}}},
	}
	text := hostile + "\n\u202e" + strings.Repeat("W", 5000)
	f := call("", "deploy/"+hostile, 80, refused)
	f.Caller, f.Via, f.Reason = flow.Party{Name: "job/" + text, Namespace: hostile}, text, "R"+text
	f.Request = flow.Request{Method: "M" + hostile, Host: "H" + hostile, Path: "/P" + text}
	explain.Overlay(g, flow.Traffic{Flows: []flow.Flow{f}, Gaps: []flow.Gap{{Text: "G" + text}}})
	return g
}

func TestThePageInABrowser(t *testing.T) {
	browser := chromium(t)
	const store = "../../../samples/store/"
	observed, changed := graphOf(t, shop(), []string{"-"}), changedShop(t)
	explain.Overlay(observed, shopTraffic())
	explain.Overlay(changed, shopTraffic())
	views := browse(t, browser, []visit{
		{"sample.html", []string{`[data-name="deploy/cart.store"]`}, graphOf(t, "",
			[]string{store + "app", store + "steps/1-default-deny.yaml", store + "steps/3-allow.yaml"})},
		{"change.html", []string{"#changes"},
			graphOf(t, "", []string{store + "app"}, store+"steps/1-default-deny.yaml", store+"steps/3-allow.yaml")},
		{"large.html", []string{`[data-name="ns/orders"]`, "?ledger.pay", "aside a", "#trail a", "#plaintext"},
			graphOf(t, company(), []string{"-"})},
		{"hostile.html", []string{".node.outside", ".node.other", "#trail a + a"}, hostileGraph()},
		{"observed.html", []string{"=unused", "=errors", "=", "#node=deploy/docs.shop", "#node=deploy/web.shop"},
			observed},
		{"observed-change.html", []string{"#node=deploy/cart.shop"}, changed},
	})

	edge := func(v view, text string) bool {
		return slices.ContainsFunc(v.Edges, func(e string) bool { return strings.Contains(e, text) })
	}
	for i, c := range []struct {
		what  string
		holds func(view) bool
	}{
		{"the sample names the deciding policy and marks plaintext", func(v view) bool {
			return slices.Contains(v.Boxes, "sts/db.store") && edge(v, "edge kept: port 5432 | store/db") &&
				edge(v, "plaintext: all ports | no policy")
		}},
		{"a workload shows its callers and where it may go", func(v view) bool {
			return strings.Contains(v.Panel, "cluster.local/ns/store/sa/cart") &&
				strings.Contains(v.Panel, "store/payments rules[0]") && slices.Contains(v.Boxes, "deploy/web.store")
		}},
		{"a change shows what closes and what stays", func(v view) bool {
			return edge(v, "closed: ") && edge(v, "edge kept: port 5432")
		}},
		{"the changes can be shown alone", func(v view) bool { return edge(v, "closed: ") && !edge(v, "kept") }},
		{"200 workloads fold into namespaces", func(v view) bool {
			return len(v.Boxes) < 20 && slices.Contains(v.Boxes, "ns/orders") &&
				strings.Contains(v.Panel, "200 workloads in 12 namespaces")
		}},
		{"a namespace opens", func(v view) bool {
			return slices.Contains(v.Boxes, "deploy/db.orders") && strings.Contains(v.Tips, "orders/db")
		}},
		{"a search finds one workload", func(v view) bool {
			return strings.Contains(v.Panel, "(1)\ndeploy/ledger.payments")
		}},
		{"its result leads there", func(v view) bool { return edge(v, "payments/ledger") }},
		{"the trail leads back", func(v view) bool { return slices.Contains(v.Boxes, "ns/orders") }},
		{"plaintext can be shown alone", func(v view) bool { return edge(v, "plaintext") && !edge(v, "edge kept:") }},
		{"names, hosts, paths, reasons and gaps stay text", func(v view) bool {
			return strings.Contains(v.Panel, "M"+hostile+" H"+hostile+"/P"+hostile+`\n\u202e`) &&
				strings.Contains(v.Panel, "R"+hostile) && strings.Contains(v.Notice, "G"+hostile)
		}},
		{"they do in a workload's view", func(v view) bool { return v.Drawing == "star" && edge(v, "3 refused") }},
		{"they do in a caller's view", func(v view) bool { return strings.Contains(v.Panel, "job/"+hostile) }},
		{"they do in a namespace's view", func(v view) bool { return strings.Contains(v.Panel, "Namespace "+hostile) }},
		{"traffic is drawn, beside its gaps and the unused rules", func(v view) bool {
			return edge(v, "edge allowed") && edge(v, "edge refused") && edge(v, "edge failed") && edge(v, "unused") &&
				strings.Contains(v.Notice, "node-2 did not answer") && strings.Contains(v.Panel, "shop/cart rules[1]")
		}},
		{"unused permissions can be shown alone", func(v view) bool {
			return edge(v, "unused: port 9090") && !edge(v, "allowed")
		}},
		{"so can errors", func(v view) bool {
			return edge(v, "3 refused") && edge(v, "2 got 5xx") && !edge(v, "kept")
		}},
		{"all comes back", func(v view) bool { return edge(v, "kept") && edge(v, "allowed") }},
		{"a crowd's permission names its users", func(v view) bool {
			return strings.Contains(v.Panel, "used by other addresses (6)") && strings.Contains(v.Panel, "198.51.100.2")
		}},
		{"traffic lies over its permission", func(v view) bool {
			return edge(v, "6 calls, 1 unused flow | shop/cart")
		}},
		{"a change is drawn with traffic", func(v view) bool { return strings.Contains(v.Panel, "closed, in use") }},
		{"a closed flow that is in use says so", func(v view) bool { return edge(v, "closed: closed, in use: ports") }},
	} {
		if v := views[i]; !c.holds(v) || len(v.Faults) > 0 {
			t.Errorf("not so: %s\n%s has the faults %q, the edges %q and the panel %q", c.what, v.Step, v.Faults,
				v.Edges, v.Panel)
		}
	}
}

func TestNamesStayTextInMermaid(t *testing.T) {
	text := explain.Mermaid(hostileGraph())
	shape := regexp.MustCompile(
		`^ *(flowchart LR|end|subgraph s\d+\[L\]|(n|note)\d+\[L\]|c\d+\(\[L\]\)|c\d+ -->\|L\| n\d+|` +
			`linkStyle \d+ stroke:#\w+,stroke-width:\dpx)\n$`)
	for line := range strings.Lines(regexp.MustCompile(`"([a-zA-Z0-9 ./,-]|#\d+;)*"`).ReplaceAllString(text, "L")) {
		if !shape.MatchString(line) {
			t.Errorf("%q is markup, in\n%s", line, text)
		}
	}
}
