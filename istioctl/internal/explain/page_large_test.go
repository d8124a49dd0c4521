package explain_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// shape is a mesh of 500 workloads.
type shape struct {
	name       string
	namespaces int
	// hubCallers is how many workloads call the first one.
	hubCallers int
}

const largeMesh = 500

func (s shape) workload(i int) (namespace, name string) {
	roles := strings.Fields("api auth worker db importer cache notification-dispatcher ledger queue search-indexer")
	size := largeMesh / s.namespaces
	return fmt.Sprint("team-", i/size), fmt.Sprint(roles[i%len(roles)], "-", i%size)
}

func (s shape) ref(i int) string {
	namespace, name := s.workload(i)
	return "deploy/" + name + "." + namespace
}

// generate gives each workload a few callers, mostly from its own namespace. With policies, only they are allowed. One
// in five makes no calls, and a few calls are refused or fail.
func (s shape) generate(policies bool) (string, flow.Traffic) {
	random, size := rand.New(rand.NewPCG(3, 4)), largeMesh/s.namespaces
	var m manifests
	traffic := flow.Traffic{Gaps: []flow.Gap{{Text: "the log of ztunnel-x7k2p has rotated"}}}
	for i := range largeMesh {
		namespace, name := s.workload(i)
		if i%size == 0 {
			m.namespace(namespace, "ambient")
			if policies {
				m.policy(namespace, "deny", "")
			}
		}
		m.workload(namespace, name)
		callers := []int{i/size*size + random.IntN(size)}
		if random.IntN(2) == 0 {
			callers = append(callers, i/size*size+random.IntN(size))
		}
		if random.IntN(4) == 0 {
			callers = append(callers, random.IntN(largeMesh))
		}
		if i == 0 {
			callers = append(callers, random.Perm(largeMesh)[:s.hubCallers]...)
		}
		var accounts []string
		for _, caller := range callers {
			callerNamespace, account := s.workload(caller)
			accounts = append(accounts, callerNamespace+"/"+account)
			if f := call(s.ref(caller), s.ref(i), 8080); random.IntN(5) > 0 {
				f.Count = 1 << random.IntN(18)
				traffic.Flows = append(traffic.Flows, f)
			}
		}
		if policies {
			m.allow(namespace, name, rule("serviceAccounts: ["+strings.Join(accounts, ", ")+"]", "8080"))
		}
		switch stranger := s.ref(random.IntN(largeMesh)); {
		case i%40 == 0 && policies:
			traffic.Flows = append(traffic.Flows, call(stranger, s.ref(i), 9090, refused))
		case i%90 == 1:
			traffic.Flows = append(traffic.Flows, call(stranger, s.ref(i), 8080, failed))
		case i%50 == 2 && !policies:
			traffic.Flows = append(traffic.Flows, call(fmt.Sprint("10.9.0.", i/2), s.ref(i), 8080, plaintext))
		}
	}
	return m.String(), traffic
}

func TestLargeMeshesCanBeRead(t *testing.T) {
	browser := chromium(t)
	const first = "deploy/api-0.team-0"
	var visits []visit
	for _, s := range []shape{{"5x100", 5, 0}, {"50x10", 50, 0}, {"1x500", 1, 0}, {"hub", 20, 300}} {
		for _, policies := range []bool{true, false} {
			yaml, traffic := s.generate(policies)
			name := s.name + map[bool]string{true: "-deny", false: "-open"}[policies]
			plain := graphOf(t, yaml, []string{"-"})
			observed := *plain
			observed.Targets = slices.Clone(plain.Targets)
			for i := range observed.Targets {
				observed.Targets[i].Flows = slices.Clone(plain.Targets[i].Flows)
			}
			explain.Overlay(&observed, traffic)
			steps := []string{"#namespace=team-0", "#node=" + first}
			visits = append(visits, visit{name + ".html", steps, plain})
			switch name {
			case "hub-deny":
				steps = append(steps, ".node.more")
			case "5x100-deny":
				steps = append(steps, "#namespace=team-1", "~.node")
			}
			visits = append(visits, visit{name + "-observed.html", steps, &observed})
		}
	}
	drawings := map[string]bool{}
	views := browse(t, browser, visits)
	for i, v := range views {
		drawings[v.Drawing] = true
		if len(v.Faults) > 0 {
			t.Errorf("%s, as %s:\n%s", v.Step, v.Drawing, strings.Join(v.Faults, "\n"))
		}
		if len(v.Boxes) < 2 || v.Drawing != "tiles" && len(v.Edges)+v.Cells == 0 {
			t.Errorf("%s shows next to nothing: %v", v.Step, v.Boxes)
		}
		if strings.Contains(v.Step, "team-0") && !slices.Contains(v.Boxes, first) {
			t.Errorf("%s lacks %s: %v", v.Step, first, v.Boxes)
		}
		if strings.HasSuffix(v.Step, ".more") && len(without(v.Boxes, views[i-1].Boxes)) < 10 {
			t.Errorf("%s does not show the next callers: %v", v.Step, v.Boxes)
		}
		if strings.HasSuffix(v.Step, "~.node") && (len(views[i-1].Edges) > 0 || len(v.Edges) == 0) {
			t.Errorf("%s: want lines only while a tile is pointed at, and got %v", v.Step, v.Edges)
		}
	}
	for _, kind := range []string{"network", "table", "tiles", "star"} {
		if !drawings[kind] {
			t.Errorf("no view is drawn as %s, so that drawing is not measured", kind)
		}
	}
}
