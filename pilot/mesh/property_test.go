package mesh_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// A small mesh has the apps a, b and c in each of the namespaces x and y. Those of x have pods as a cluster reports
// them, and those of y are templates.
var (
	apps       = []string{"a", "b", "c"}
	namespaces = []string{"x", "y"}
	// Policies name the first three.
	podPorts  = []uint16{80, 8080, 9090, 7}
	outsiders = map[string]string{
		"192.0.2.1": "192.0.2.0/24", "10.1.0.200": "10.1.0.0/24", "203.0.113.9": report.OtherAddresses,
	}
)

// Each mesh is asked about a thousand questions, so few make a run. -rapid.checks asks for more.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.checks", "12") // Rapid has defined it.
	m.Run()
}

// objects maps KIND/NAMESPACE/NAME to an object.
type objects map[string]string

func (o objects) add(api, kind, namespace, name, meta, rest string) {
	o[kind+"/"+namespace+"/"+
		name] = fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %q, %s}, %s}", api, kind,
		namespace, name, meta, rest)
}

func (o objects) text() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(o)) {
		text.WriteString("---\n" + o[key] + "\n")
	}
	return text.String()
}

func drawRule(t *rapid.T, more ...string) string {
	parts := slices.DeleteFunc([]string{
		proptest.OneOf(t, "", "from: [{source: {"+proptest.OneOf(t,
			"namespaces: [x]", "notNamespaces: ['y']", "principals: [cluster.local/ns/x/sa/a, '*/sa/b']",
			"notPrincipals: ['*']", "principals: ['*']",
			"serviceAccounts: [y/c]", "principals: [cluster.local/ns/x/sa/b]", "ipBlocks: [10.1.0.0/24]",
			"ipBlocks: [10.1.0.2, 192.0.2.0/24]", "notIpBlocks: [10.1.0.0/30]", "principals: ['*/sa/waypoint']")+"}}]"),
		proptest.OneOf(t, "", "to: [{operation: {"+
			proptest.OneOf(t, append(more, "ports: ['8080']", "ports: ['80', '9090']", "notPorts: ['9090']")...)+"}}]"),
		proptest.OneOf(t, "", "", "", "when: [{key: destination.ip, values: [10.1.0.4/31]}]"),
	}, func(part string) bool { return part == "" })
	return "{" + strings.Join(parts, ", ") + "}"
}

func drawMesh(t *rapid.T) objects {
	o := objects{}
	const security, ambient = "security.istio.io/v1", "istio.io/dataplane-mode: ambient"
	// This selects nothing, and gives each outsider a block that the preview knows by name.
	o.add(security, "AuthorizationPolicy", "z", "blocks", "",
		"spec: {rules: [{from: [{source: {ipBlocks: [192.0.2.0/24, 10.1.0.0/24]}}]}]}")
	for _, namespace := range namespaces {
		o.add("v1", "Namespace", "", namespace,
			"labels: {"+proptest.OneOf(t, ambient, ambient, "", ambient+", istio.io/use-waypoint: waypoint")+"}", "")
		if proptest.OneOf(t, true, false) {
			o.add("gateway.networking.k8s.io/v1", "Gateway", namespace, "waypoint",
				"labels: {istio.io/waypoint-for: "+proptest.OneOf(t, "service", "all")+"}",
				"spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}")
		}
	}
	for i, app := range apps {
		for replica := range proptest.OneOf(t, 1, 2) {
			o.add("v1", "Pod", "x", fmt.Sprint(app, "-", replica), fmt.Sprintf(
				"generateName: g, labels: {app: %s, pod-template-hash: h, track: %s}, annotations: {%s}, "+
					"ownerReferences: [{kind: ReplicaSet, name: %[1]s-h, controller: true}]",
				app, proptest.OneOf(t, "stable", "stable", "canary"), proptest.OneOf(t,
					"ambient.istio.io/redirection: enabled", "ambient.istio.io/redirection: enabled", "")),
				fmt.Sprintf("spec: {serviceAccountName: %s, nodeName: node-%d}, status: {phase: Running, podIP: "+
					"10.1.0.%d, conditions: [{type: Ready, status: %q}]}",
					app, replica, 1+2*i+replica, proptest.OneOf(t, "True", "True", "True", "False")))
		}
		if app == "a" || proptest.OneOf(t, true, true, false) {
			o.add("apps/v1", "Deployment", "y", app, "",
				fmt.Sprintf("spec: {template: {metadata: {labels: {app: %s, %s}}, spec: {serviceAccountName: %s}}}",
					app, proptest.OneOf(t, "", "", "istio.io/dataplane-mode: none"), proptest.OneOf(t, app, app, "b")))
		}
		for _, namespace := range namespaces {
			if proptest.OneOf(t, true, true, false) {
				o.add("v1", "Service", namespace, app, "",
					fmt.Sprintf("spec: {selector: {%s}, %s ports: [{name: %s, port: 80, targetPort: %d}]}",
						proptest.OneOf(t, "app: "+app, "app: "+app, "track: stable"),
						proptest.OneOf(t, "", "", "", "clusterIP: None,", "internalTrafficPolicy: Local,",
							"type: LoadBalancer,", "type: NodePort, externalTrafficPolicy: Local,"),
						proptest.OneOf(t, "http", "http", "tcp"), proptest.OneOf(t, 8080, 9090)))
			}
		}
	}
	o.add("v1", "Service", "x", "alias", "", "spec: {type: ExternalName, externalName: "+
		proptest.OneOf(t, "a.x.svc.cluster.local", "b.y.svc.cluster.local", "example.com")+"}")
	for i := range rapid.IntRange(0, 4).Draw(t, "policies") {
		namespace := proptest.OneOf(t, "x", "x", "y", "istio-system")
		target := proptest.OneOf(t, "", "selector: {matchLabels: {app: a}},",
			"selector: {matchLabels: {track: canary}},",
			"targetRefs: [{kind: Service, group: '', name: a}],",
			"targetRefs: [{kind: Gateway, group: gateway.networking.k8s.io, name: waypoint}],")
		var rules []string
		for range rapid.IntRange(1, 2).Draw(t, "rules") {
			rules = append(rules, drawRule(t, "methods: [GET]", "paths: ['/a*']"))
		}
		o.add(security, "AuthorizationPolicy", namespace, fmt.Sprint("p", i), "",
			fmt.Sprintf("spec: {%s action: %s, rules: [%s]}", target, proptest.OneOf(t, "ALLOW", "ALLOW", "DENY"),
				strings.Join(rules, ", ")))
	}
	if spec := proptest.OneOf(t, "", "", "mtls: {mode: STRICT}",
		"selector: {matchLabels: {app: a}}, mtls: {mode: STRICT}, portLevelMtls: {8080: {mode: PERMISSIVE}}"); spec !=
		"" {
		o.add(security, "PeerAuthentication", "x", "mtls", "", "spec: {"+spec+"}")
	}
	return o
}

type fataler interface{ Fatal(...any) }

func open(t fataler, text string) *mesh.Mesh {
	m, err := mesh.Open(context.Background(), report.Scope{},
		mesh.Options{Paths: []string{"-"}, Stdin: strings.NewReader(text)})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func change(t fataler, dir string, m *mesh.Mesh, apply, remove string) {
	paths := []string{filepath.Join(dir, "apply.yaml"), filepath.Join(dir, "delete.yaml")}
	for i, text := range []string{apply, remove} {
		if err := os.WriteFile(paths[i], []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := m.Change(context.Background(), paths[:1], paths[1:]); err != nil {
		t.Fatal(err)
	}
}

// everyPair lists every question that can be asked of a small mesh.
func everyPair() (queries []report.Query) {
	pods, services := []string{}, []string{"svc/alias.x"}
	for _, app := range apps {
		pods = append(pods, "pod/"+app+"-0.x", "pod/"+app+"-1.x", "deploy/"+app+".y")
		services = append(services, "svc/"+app+".x", "svc/"+app+".y", "external/"+app+".x", "external/"+app+".y")
	}
	for _, source := range slices.Concat(pods, slices.Sorted(maps.Keys(outsiders))) {
		for _, pod := range pods {
			for _, port := range podPorts {
				if pod != source || strings.HasPrefix(pod, "deploy/") { // A template's replicas call each other.
					queries = append(queries, report.Query{Source: source, Destination: pod, Port: port})
				}
			}
		}
		for _, service := range services {
			queries = append(queries, report.Query{Source: source, Destination: service, Port: 80})
		}
	}
	return queries
}

// verdicts takes a caller or a destination that is not there as a refusal.
func verdicts(m *mesh.Mesh, queries []report.Query) []*report.Reach {
	answers := make([]*report.Reach, len(queries))
	for i, query := range queries {
		var err error
		if answers[i], err = m.CanReach(query); err != nil {
			answers[i] = &report.Reach{Verdict: report.Refused}
		}
	}
	return answers
}

func groupOf(pod string) string {
	if name, is := strings.CutPrefix(pod, "pod/"); is {
		return "deploy/" + name[:1] + ".x"
	}
	return pod
}

// changesOf reads a preview as a person would, and returns what it says of one connection.
func changesOf(preview *report.Preview, query report.Query, enrolled map[string]bool) (changes []report.Change) {
	names := []string{report.Everyone, query.Source, groupOf(query.Source), report.OutsideMesh}
	if enrolled[query.Source] {
		names[3] = report.InMesh
	}
	if block, outside := outsiders[query.Source]; !outside {
		names = append(names, report.NamespacePrefix+query.Source[len(query.Source)-1:])
	} else {
		names = append(names, block)
	}
	covers := func(list []string) bool {
		return slices.ContainsFunc(list, func(name string) bool { return slices.Contains(names, name) })
	}
	for _, target := range preview.Targets {
		if target.Name != groupOf(query.Destination) ||
			target.Pods != nil && !slices.Contains(target.Pods, query.Destination) {
			continue
		}
		for _, flow := range target.Flows {
			if covers(flow.From.Names) && !covers(flow.From.Except) &&
				slices.Contains(flow.Ports, query.Port) != flow.AllBut {
				changes = append(changes, flow.Change)
			}
		}
	}
	slices.Sort(changes)
	return changes
}

func TestPreviewIsTheDifferenceOfCanReach(t *testing.T) {
	dir, queries, seen := t.TempDir(), everyPair(), map[string]int{}
	requests := slices.Clone(queries)
	for i := range requests {
		requests[i].Method, requests[i].Path = [...]string{"GET", "PUT"}[i%2], [...]string{"/a", "/b"}[i/2%2]
	}
	requests = slices.DeleteFunc(requests, func(q report.Query) bool {
		return !strings.HasPrefix(q.Destination, "svc/")
	})
	proptest.Check(t, func(t *rapid.T) {
		first, second, apply, remove := drawMesh(t), drawMesh(t), objects{}, objects{}
		for _, key := range slices.Sorted(maps.Keys(first)) {
			if _, kept := second[key]; !kept && proptest.OneOf(t, false, true) {
				remove[key] = first[key]
			}
		}
		for _, key := range slices.Sorted(maps.Keys(second)) {
			if key == "Namespace//y" || proptest.OneOf(t, false, false, true) {
				apply[key] = second[key]
			}
		}
		m := open(t, first.text())
		enrolled, present := map[string]bool{}, map[string]bool{}
		look := func() {
			for _, query := range queries {
				if query.Port != 7 || query.Destination != "deploy/a.y" && query.Destination != "pod/a-0.x" {
					continue
				}
				if answer, err := m.CanReach(report.Query{
					Source: query.Source, Destination: "198.51.100.1", Port: 7,
				}); err == nil {
					present[query.Source], enrolled[query.Source] = true, len(answer.Notes) == 0
				}
			}
		}
		look()
		was, wasAsked := verdicts(m, queries), verdicts(m, requests)
		change(t, dir, m, apply.text(), remove.text())
		look()
		now, nowAsked, preview := verdicts(m, queries), verdicts(m, requests), m.Preview()

		for i, query := range queries {
			isService := strings.HasPrefix(query.Destination, "svc/") ||
				strings.HasPrefix(query.Destination, "external/")
			if !present[query.Source] || !present[query.Destination] && !isService {
				continue
			}
			got, from, to := changesOf(preview, query, enrolled), was[i], now[i]
			var want []report.Change
			switch {
			case from.Verdict == to.Verdict && from.When == to.When:
			case from.Verdict == report.Allowed || to.Verdict == report.Refused:
				want = []report.Change{report.Closed}
			case from.Verdict == report.Refused || to.Verdict == report.Allowed:
				want = []report.Change{report.Opened}
			default: // One condition gives way to another. The requests below tell which way that goes.
				seen["reworded"]++
				continue
			}
			seen[fmt.Sprint(from.Verdict, " to ", to.Verdict)]++
			if !slices.Equal(got, want) {
				t.Fatalf("%+v: can-reach goes from %+v to %+v, and the preview says "+
					"%v\nmesh:\n%s\napply:\n%s\ndelete:\n%s\n%+v",
					query, from, to, got, first.text(), apply.text(), remove.text(), preview.Targets)
			}
		}
		for i, query := range requests {
			want := map[[2]report.Verdict]report.Change{
				{report.Allowed, report.Refused}: report.Closed, {report.Refused, report.Allowed}: report.Opened,
			}[[2]report.Verdict{wasAsked[i].Verdict, nowAsked[i].Verdict}]
			if got := changesOf(preview, query, enrolled); want != "" && !slices.Contains(got, want) {
				t.Fatalf("%+v is %s, and the preview says %v\nmesh:\n%s\napply:\n%s\ndelete:\n%s", query, want, got,
					first.text(), apply.text(), remove.text())
			}
		}
	})
	t.Log(seen)
	for _, kind := range []string{
		"allowed to refused", "refused to allowed", "allowed to unknown", "unknown to refused",
	} {
		if seen[kind] == 0 && proptest.HasFixedSeed() {
			t.Errorf("no connection went from %s", kind)
		}
	}
}

func TestTheSuggestedPolicyLiftsTheRefusal(t *testing.T) {
	dir, queries, lifted := t.TempDir(), everyPair(), 0
	proptest.Check(t, func(t *rapid.T) {
		o := drawMesh(t)
		o.add("security.istio.io/v1", "AuthorizationPolicy", "istio-system", "default-deny", "", "spec: {}")
		m := open(t, o.text())
		for range 10 {
			query := proptest.OneOf(t, queries...)
			query.Method, query.Path = "PUT", "/b"
			// A waypoint may refuse first, and then the pods behind it.
			for round := 0; ; round++ {
				answer, err := m.CanReach(query)
				if err != nil || len(answer.Fixes) == 0 ||
					slices.ContainsFunc(answer.Fixes, func(f report.Fix) bool { return f.Manifest == "" }) {
					if round > 0 && answer.Verdict == report.Allowed {
						lifted++
					}
					break
				}
				if round == 2 {
					t.Fatalf("%+v is still refused: %+v\n%s", query, answer, o.text())
				}
				for _, fix := range answer.Fixes {
					change(t, dir, m, fix.Manifest, "")
				}
			}
		}
	})
	if t.Logf("%d refusals lifted", lifted); lifted == 0 {
		t.Error("no refusal was lifted")
	}
}
