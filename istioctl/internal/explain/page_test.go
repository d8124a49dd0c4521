package explain_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

var keep = flag.String("pages", "", "keep the pages in this folder, to look at them")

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

// driver opens each page in a frame and takes its steps, each of which is a selector to click or a text to search for.
const driver = `<pre id="out"></pre><script>
(async () => {
  const seen = [];
  for (const {Page, Steps} of %s) {
    const frame = Object.assign(document.createElement("iframe"), {src: Page, width: 1500, height: 900});
    await new Promise((done) => { frame.onload = done; document.body.append(frame); });
    const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    for (const step of ["", ...(Steps ?? [])]) {
      if (step.startsWith("?")) Object.assign(page.getElementById("search"), {value: step.slice(1)}).dispatchEvent(new Event("input"));
      else if (step) page.querySelector(step)?.dispatchEvent(new MouseEvent("click", {bubbles: true}));
      await new Promise((done) => setTimeout(done, 50));
      const boxes = all(".node rect").map((box) => box.getBoundingClientRect());
      seen.push({
        Boxes: all(".node").map((box) => box.dataset.name), Found: all(".found").map((box) => box.dataset.name),
        Edges: all(".edge").map((edge) => edge.getAttribute("class") + ": " + [...edge.querySelectorAll("text")].map((text) => text.textContent).join(" | ")),
        Panel: page.getElementById("panel").innerText, Foreign: all("img, b[id]").length,
        Overlaps: boxes.filter((a) => boxes.some((b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length,
      });
    }
  }
  document.getElementById("out").textContent = JSON.stringify(seen);
})();
</script>`

type view struct {
	Boxes, Found, Edges []string
	Panel               string
	Foreign, Overlaps   int
}

const hostile = `</script><img src=x onerror="alert(1)">"]-->|<b id=x>`

func hostileGraph() *report.Graph {
	return &report.Graph{
		Nodes: []report.Node{{Name: "deploy/" + hostile, Namespace: hostile}},
		Targets: []report.Target{{Name: "deploy/" + hostile, Flows: []report.Flow{{
			Change: report.Kept, From: report.Sources{Names: []string{hostile}}, Ports: []uint16{80},
			Condition: report.Condition{When: hostile}, Reason: hostile, Rules: []report.Rule{{Name: hostile}},
		}}}},
	}
}

func TestThePageInABrowser(t *testing.T) {
	if os.Getenv("UNIT_TESTS_ONLY") != "" {
		t.Skip("needs a browser, so make test-unit leaves it out")
	}
	browser, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs a peer: chromium on PATH")
	}
	const store = "../../../samples/store/"
	type visit struct {
		Page  string
		Steps []string
		graph *report.Graph
	}
	visits := []visit{
		{"sample.html", []string{`[data-name="deploy/cart.store"]`}, graphOf(t, "",
			[]string{store + "app", store + "steps/1-default-deny.yaml", store + "steps/3-allow.yaml"})},
		{"change.html", []string{"#changes"},
			graphOf(t, "", []string{store + "app"}, store+"steps/1-default-deny.yaml", store+"steps/3-allow.yaml")},
		{"large.html", []string{`[data-name="ns/orders"]`, "?ledger.pay", "aside a", "#trail a", "#plaintext"},
			graphOf(t, company(), []string{"-"})},
		{"hostile.html", nil, hostileGraph()},
	}
	dir := t.TempDir()
	if *keep != "" {
		dir = *keep
	}
	for _, v := range visits {
		var page bytes.Buffer
		must(t, explain.Page(&page, v.graph))
		must(t, os.WriteFile(filepath.Join(dir, v.Page), page.Bytes(), 0o600))
	}
	plan, err := json.Marshal(visits)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "driver.html"), fmt.Appendf(nil, driver, plan), 0o600))
	dom, err := exec.CommandContext(t.Context(), browser, "--headless", "--no-sandbox", "--disable-gpu",
		"--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir="+t.TempDir(), "--allow-file-access-from-files", "--virtual-time-budget=20000", "--dump-dom",
		"file://"+filepath.Join(dir, "driver.html")).Output()
	must(t, err)
	var views []view
	must(t, json.Unmarshal([]byte(html.UnescapeString(regexp.MustCompile(`(?s)<pre id="out">(.*?)</pre>`).
		FindStringSubmatch(string(dom))[1])), &views))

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
			return slices.Contains(v.Boxes, "deploy/db.orders") && edge(v, "orders/db")
		}},
		{"a search finds one workload", func(v view) bool {
			return strings.Contains(v.Panel, "(1)\ndeploy/ledger.payments")
		}},
		{"its result leads there", func(v view) bool { return edge(v, "payments/ledger") }},
		{"the trail leads back", func(v view) bool { return slices.Contains(v.Boxes, "ns/orders") }},
		{"plaintext can be shown alone", func(v view) bool { return edge(v, "plaintext") && !edge(v, "edge kept:") }},
		{"names stay text", func(v view) bool { return strings.Contains(v.Panel, hostile) && len(v.Boxes) == 2 }},
	} {
		if v := views[i]; !c.holds(v) || v.Overlaps+v.Foreign > 0 {
			t.Errorf("not so: %s\n%+v", c.what, v)
		}
	}
}

func TestNamesStayTextInMermaid(t *testing.T) {
	text := explain.Mermaid(hostileGraph())
	shape := regexp.MustCompile(
		`^ *(flowchart LR|end|subgraph s\d+\[L\]|n\d+\[L\]|c\d+\(\[L\]\)|c\d+ -->\|L\| n\d+)\n$`)
	for line := range strings.Lines(regexp.MustCompile(`"([a-zA-Z0-9 ./,-]|#\d+;)*"`).ReplaceAllString(text, "L")) {
		if !shape.MatchString(line) {
			t.Errorf("%q is markup, in\n%s", line, text)
		}
	}
}
