package explain_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// permissions describes each one that is not marked unused, in short names: its users, or "?" if it has none.
func permissions(g *report.Graph) (lines []string) {
	for _, target := range g.Targets {
		for _, f := range target.Flows {
			for _, name := range f.From.Names {
				if slices.Contains(f.Unused, name) {
					continue
				}
				users := ""
				for _, use := range f.UsedBy {
					if use.As == name {
						users += fmt.Sprintf(" %s*%d", use.Caller, use.Count)
					}
				}
				if users == "" {
					users = " ?"
				}
				line := fmt.Sprintf("%s %s > %s%v:%s", f.Change, name, target.Name, f.Ports, users)
				lines = append(lines, short(line))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

var short = strings.NewReplacer("deploy/", "", ".shop", "", "kept ", "", "cluster.local/", "").Replace

func unusedRules(g *report.Graph) (names []string) {
	for _, r := range g.Observed.UnusedRules {
		names = append(names, fmt.Sprint(r.Name, *r.Index))
	}
	return names
}

func TestWhichPermissionsACallUses(t *testing.T) {
	const web, cart, pay, db, docs = "deploy/web.shop", "deploy/cart.shop", "deploy/pay.shop", "deploy/db.shop",
		"deploy/docs.shop"
	const gateway, waypoint = "deploy/edge-istio.shop", "deploy/waypoint.shop"
	g := graphOf(t, shop(), []string{"-"})
	explain.Overlay(g, flow.Traffic{})
	// No proxy sees the calls between two workloads outside the mesh. The DENY rules are not listed.
	idle, allRules := permissions(g), unusedRules(g)
	if diff := cmp.Diff([]string{"everyone > ftp.old[]: ?"}, idle); diff != "" {
		t.Fatalf("with no traffic (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(strings.Fields("cart0 cart1 charges0 db0 db1 docs0 edge0 pay0 web0"), allRules); diff != "" {
		t.Fatalf("unused rules with no traffic (-want +got):\n%s", diff)
	}
	for _, c := range []struct {
		name string
		call flow.Flow
		// used are the permissions that lose their mark, and rules the rules that leave the list.
		used  []string
		rules string
	}{
		{"through a Service, at the workload's port", call(web, "svc/cart.shop", 80, reaching(cart, 8080)),
			[]string{"web > cart[8080]: web*3"}, "cart0"},
		{"to a pod's address", call(web, cart, 9090), []string{"web > cart[9090]: web*3"}, "cart1"},
		{"with no port", call(web, "svc/cart.shop", 80, reaching(cart, 0)),
			[]string{"web > cart[8080]: web*3", "web > cart[9090]: web*3"}, "cart0 cart1"},
		{"refused", call(web, cart, 8080, refused), nil, ""},
		{"failed", call(web, cart, 8080, failed), nil, ""},
		{"as one of a crowd", call(web, docs, 80), []string{"mesh > docs[]: web*3"}, "docs0"},
		{"from a proxy, as one of the mesh", call(gateway, docs, 80),
			[]string{"mesh > docs[]: edge-istio*3"}, "docs0"},
		{"as an exception to a crowd", call(db, docs, 80), nil, ""},
		{"to an address", call(web, "203.0.113.9", 443, plaintext), nil, ""},
		{"through a waypoint", call(cart, "svc/pay.shop", 80, viaWaypoint),
			[]string{"cart > svc/pay[80]: cart*3", "ns/shop > pay[8080]: ?"}, "charges0 pay0"},
		{"a waypoint's hop, whose caller was not seen", call(waypoint, "svc/pay.shop", 80, reaching(pay, 8080)),
			[]string{"cart > svc/pay[80]: ?", "ns/shop > pay[8080]: waypoint*3", "web > svc/pay[80]: ?"},
			"charges0 pay0"},
		{"a gateway to its backend", call(gateway, "svc/web.shop", 80, reaching(web, 8080)),
			[]string{"internet > svc/web[80]: edge-istio*3"}, "edge0 web0"},
		{"a gateway to a backend's pod", call(gateway, web, 8080),
			[]string{"internet > svc/web[80]: edge-istio*3"}, "edge0 web0"},
		{"to a gateway, whose own calls were not seen", call("203.0.113.9", gateway, 80, plaintext),
			[]string{"internet > svc/web[80]: ?"}, "edge0 web0"},
		{"from a block", call("192.0.2.7", db, 5432, plaintext),
			[]string{"192.0.2.0/24 > db[5432]: 192.0.2.0/24*3"}, "db1"},
		{"from many addresses", call(flow.ManyAddresses, db, 5432, plaintext),
			[]string{"192.0.2.0/24 > db[5432]: ?"}, "db1"},
		{"from a service account", call("sa/web.shop", cart, 8080),
			[]string{"web > cart[8080]: sa/web*3"}, "cart0 cart1"},
		{"from a job that has gone", call("job/nightly.ops", db, 5432, as("cluster.local/ns/ops/sa/backup")),
			[]string{"192.0.2.0/24 > db[5432]: ?", "ns/ops/sa/backup > db[5432]: job/nightly.ops*3"}, "db0 db1"},
		{"from such a job, with no identity", call("job/nightly.ops", db, 5432),
			[]string{"192.0.2.0/24 > db[5432]: ?", "ns/ops/sa/backup > db[5432]: ?"}, "db0 db1"},
		{"from an unknown caller", call(flow.Unknown, cart, 8080),
			[]string{"pay > cart[8080]: ?", "web > cart[8080]: ?"}, "cart0 cart1"},
		{"from an unknown caller in plaintext", call(flow.Unknown, cart, 8080, plaintext), nil, "cart0 cart1"},
		{"to a Service, and no known workload", call(pay, "svc/cart.shop", 80),
			[]string{"mesh > docs[]: ?", "ns/shop > db[5432]: ?", "ns/shop > pay[8080]: ?", "pay > cart[8080]: ?"},
			"cart0 db1 docs0 pay0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			explain.Overlay(g, flow.Traffic{Flows: []flow.Flow{c.call}})
			if diff := cmp.Diff(c.used, without(permissions(g), idle)); diff != "" {
				t.Errorf("permissions (-want +got):\n%s", diff)
			}
			if got := strings.Join(without(allRules, unusedRules(g)), " "); got != c.rules {
				t.Errorf("the rules that may be in use are %q, want %q", got, c.rules)
			}
		})
	}
}

func TestACallWithoutMTLSMayHaveComeThroughALoadBalancer(t *testing.T) {
	var m manifests
	m.add("v1", "Service", "shop", "public", "",
		"type: LoadBalancer, selector: {app: docs}, ports: [{port: 443, targetPort: 8443}]")
	g := graphOf(t, shop()+m.String(), []string{"-"})
	for _, c := range []struct {
		call flow.Flow
		used bool
	}{
		{call("deploy/web.shop", "deploy/docs.shop", 8443), false},
		{call("10.0.0.5", "deploy/docs.shop", 8443, plaintext), true},
	} {
		explain.Overlay(g, flow.Traffic{Flows: []flow.Flow{c.call}})
		if got := permissions(g); strings.Contains(fmt.Sprint(got), "external/public") != c.used {
			t.Errorf("after a call from %s, these may be in use: %q", c.call.Caller.Name, got)
		}
	}
}

func without(all, some []string) (rest []string) {
	for _, one := range all {
		if !slices.Contains(some, one) {
			rest = append(rest, one)
		}
	}
	return rest
}

func TestCallsAreSummedUpForEachPair(t *testing.T) {
	g := graphOf(t, shop(), []string{"-"})
	traffic := shopTraffic()
	traffic.Flows = append(traffic.Flows,
		call("deploy/waypoint.shop", "svc/pay.shop", 80, reaching("deploy/pay.shop", 8080), refused))
	explain.Overlay(g, traffic)
	var got []string
	for _, c := range g.Observed.Calls {
		got = append(got, short(fmt.Sprintf("%s > %s%v %s %d/%d %v", c.From, c.To, c.Ports, c.Verdict, c.ServerErrors,
			c.Count, slices.Concat(c.Requests, c.Addresses))))
	}
	if diff := cmp.Diff([]string{
		"cart > called-addresses[443] allowed 0/3 [203.0.113.9]",
		"web > cart[8080] allowed 0/6 []",
		"web > db[5432] refused 0/3 []",
		"addresses > docs[80] allowed 0/6 [198.51.100.1 198.51.100.2]",
		"waypoint > pay[8080] refused 0/3 []",
		"web > svc/gone[80] failed 0/3 []",
		"cart > svc/pay[80] allowed 2/1202 [POST /b (200) GET /a (500)]",
		"edge-istio > svc/web[80] allowed 0/3 []",
	}, got); diff != "" {
		t.Errorf("calls (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]report.Other{
		{Name: "deploy/edge-istio.shop", Namespace: "shop", Role: "gateway"},
		{Name: "deploy/waypoint.shop", Namespace: "shop", Role: "waypoint"}, {Name: "svc/gone.shop", Namespace: "shop"},
	}, g.Observed.Others); diff != "" {
		t.Errorf("others (-want +got):\n%s", diff)
	}
}

func TestTrafficIsFromBeforeAChange(t *testing.T) {
	g := changedShop(t)
	explain.Overlay(g, flow.Traffic{Flows: []flow.Flow{call("deploy/web.shop", "deploy/cart.shop", 8080)}})
	got := slices.DeleteFunc(permissions(g), func(line string) bool { return !strings.Contains(line, "> cart") })
	want := []string{"closed web > cart[8080 9090]: web*3", "opened docs > cart[8080]: ?"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("permissions at cart (-want +got):\n%s", diff)
	}
	if rules := unusedRules(g); !slices.Contains(rules, "cart0") || slices.Contains(rules, "cart1") {
		t.Errorf("the unused rules are %v, want cart0 and not the new cart1", rules)
	}
	for _, target := range g.Targets {
		for _, f := range target.Flows {
			if target.Name == "deploy/ftp.old" && slices.ContainsFunc(f.Unused, func(name string) bool {
				return name != "deploy/web.shop" && name != "deploy/cart.shop"
			}) {
				t.Errorf("%v are marked unused at a workload that no proxy saw before the change", f.Unused)
			}
		}
	}
}

func TestTrafficInMermaidAndJSON(t *testing.T) {
	g := graphOf(t, shop(), []string{"-"})
	output := func() string {
		data, err := json.Marshal(g)
		must(t, err)
		return explain.Mermaid(g) + string(data)
	}
	plain := output()
	explain.Overlay(g, shopTraffic())
	observed := output()
	for _, want := range []string{
		`|"in use, port 8080, shop/cart"|`, `|"unused, port 9090, shop/cart"|`, `|"used by 1 caller, all ports`,
		`|"1202 calls, port 80, 2 server errors"|`, `|"3 refused calls, port 5432, no rule allows it"|`,
		`|"3 failed calls, port 80, no endpoint"|`, `-.->|"6 calls, port 80, plaintext"|`,
		`["Not seen#58; node-2 did not answer"]`, `["Unused rules#58; shop/cart rules#91;1#93;`, "stroke:#0969da",
		`"observed":`, `"usedBy":`, `"unused":`,
	} {
		if !strings.Contains(observed, want) || strings.Contains(plain, want) {
			t.Errorf("want %s with traffic, and only then, in\n%s", want, observed)
		}
	}
}

// BenchmarkOverlay has 100,000 flows among 20,000 workloads of one namespace and one service account. A tenth of the
// flows name no workload, and so may use any permission of their caller.
func BenchmarkOverlay(b *testing.B) {
	const workloads = 20_000
	name := func(i int) string { return fmt.Sprintf("deploy/w%d.big", i%workloads) }
	g := &report.Graph{}
	var traffic flow.Traffic
	for i := range workloads {
		g.Nodes = append(g.Nodes,
			report.Node{Name: name(i), Namespace: "big", Enrolled: true, Identity: "cluster.local/ns/big/sa/default"})
		g.Targets = append(g.Targets, report.Target{Name: name(i), Namespace: "big", Flows: []report.Flow{
			{Change: report.Kept, From: report.Sources{Names: []string{report.Everyone}}, Ports: []uint16{80}},
			{Change: report.Kept, From: report.Sources{Names: []string{name(i + 1), name(i + 2)}}, AllBut: true},
		}})
		other := call("sa/default.big", name(i), 80)
		if i%2 == 0 {
			other = call(name(i), "svc/some.big", 80)
		}
		traffic.Flows = append(traffic.Flows, other, call(name(i), name(0), 80), call(name(i+1), name(i), 80),
			call(name(i+7), name(i), 80), call(name(i+9), name(i), 81, refused))
	}
	b.ReportAllocs()
	for b.Loop() {
		explain.Overlay(g, traffic)
	}
}
