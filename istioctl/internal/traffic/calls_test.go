package traffic

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

func shown(t *testing.T, s *Sources) string {
	t.Helper()
	traffic, err := s.Calls(t.Context())
	if err != nil || traffic.Gaps != nil {
		t.Fatal(err, traffic.Gaps)
	}
	return squeezed(explain.Calls(traffic.Flows))
}

func TestACallIsOneLineWithItsCause(t *testing.T) {
	m := open(t, strict, policy("only-cart", onPods("stock")+"rules: [{from: [{source: {principals: [@cart]}}]}]"),
		policy("no-proxy", onPods("catalog")+"action: DENY, rules: [{from: [{source: {principals: [@waypoint]}}]}]"))
	const via = "web -> svc/catalog:80 via waypoint mTLS "
	for name, c := range map[string][2]string{
		"both ends":              {calls("web", "cart", ""), "T allowed web -> svc/cart:80 mTLS 5ms"},
		"one end":                {arrives("web", "cart", ""), "T allowed web -> svc/cart:80 mTLS 5ms"},
		"a pod's address":        {callsPod("web", "cart"), "T allowed web -> cart:8080 mTLS 5ms"},
		"a caller that has gone": {calls("job", "cart", ""), "T allowed job -> svc/cart:80 mTLS 5ms"},
		"a name that the certificate belies": {
			strings.Replace(arrives("web", "cart", ""), spiffe("web"), "spiffe://cluster.local/ns/evil/sa/x", 1),
			"T allowed sa/x.evil -> svc/cart:80 mTLS 5ms",
		},
		"an L4 refusal": {
			calls("web", "stock", notAllowed),
			"T refused web -> svc/stock:80 mTLS 5ms no rule allows it in shop/only-cart",
		},
		"a refusal by a policy that has gone": {
			calls("web", "cart", notAllowed), "T refused web -> svc/cart:80 mTLS 5ms no ALLOW rule matches",
		},
		"plaintext under STRICT": {
			plaintext("legacy", "web", "connection closed due to policy rejection: explicitly denied by: "+
				"istio-system/istio_converted_static_strict"),
			"T refused legacy -> svc/web:80 plaintext 5ms PeerAuthentication shop/all requires mTLS",
		},
		"a port with no endpoint": {
			second + ".200Z\twarn\taccess\tconnection failed\tsrc.addr=10.1.0.1:4000 dst.addr=10.96.0.2:81 " +
				`direction="outbound" error="no healthy upstream: 10.96.0.2:81"`,
			"T failed web -> svc/cart:81 svc/cart has no TCP port 81",
		},
		"three hops":    {request("web", "GET", "/a"), "T allowed " + via + "GET /a 200 2ms"},
		"no access log": {tunnels("web") + "\n" + arrives("waypoint", "catalog", ""), "T allowed " + via + "5ms"},
		"only an address": {
			gets("web", `"downstream_remote_address":"10.1.0.1:4000"`, "GET", "/a"),
			"T allowed " + via + "GET /a 200 2ms",
		},
		"an L7 refusal": {
			turnedAway("web", "/admin", `"code":403,"policy":"shop/no-admin/1"`),
			"T refused " + via + "GET /admin 403 denied by shop/no-admin rules[1]",
		},
		"a backend that refuses the waypoint": {
			turnedAway("web", "/a",
				`"code":503,"flags":"UF,URX","endpoint":"envoy://connect_originate/10.1.0.4:8080"`) + "\n" +
				arrives("waypoint", "catalog", notAllowed) + "\n" + arrives("waypoint", "catalog", notAllowed),
			"T refused " + via + "GET /a 503 catalog refuses the waypoint: denied by shop/no-proxy rules[0]",
		},
		"the same with no line of the waypoint's": {
			arrives("waypoint", "catalog", notAllowed),
			"T refused waypoint -> catalog:8080 mTLS 5ms denied by shop/no-proxy rules[0]",
		},
		"text that would move the cursor or pass for a field": {
			strings.Replace(request("web", "GET", "/a"), `"/a"`, `"/\u001b[2J 200 1ms\n\u202e"`, 1),
			"T allowed " + via + `GET "/\x1b[2J 200 1ms\n\u202e" 200 2ms`,
		},
	} {
		if got := shown(t, fromLines(t, m, c[0])); got != c[1] {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c[1])
		}
	}
}

func TestAPolicyIsNotBlamedForCallsFromBeforeIt(t *testing.T) {
	for created, want := range map[string]string{
		"09:14:00": "allows it in shop/a", "09:15:00": "no ALLOW rule matches",
	} {
		m := open(t, policy("a, creationTimestamp: '2026-08-20T"+created+"Z'", ""))
		if got := shown(t, fromLines(t, m, calls("web", "cart", notAllowed))); !strings.HasSuffix(got, want) {
			t.Errorf("with a policy from %s: %s", created, got)
		}
	}
}

func TestAGatewaysOwnAnswerIsNoCallOfItsOwn(t *testing.T) {
	answers := func(code string) string {
		return counted(flow.RequestsMetric, "edge-istio", "unknown", "reporter=source response_code="+code, 2)
	}
	got := shown(t, fromLines(t, open(t), answers("403"), answers("301")))
	if want := "- refused unknown -> edge-istio 403 2 calls the proxy has refused it"; got != want {
		t.Error(got)
	}
}

func TestACounterNamesACallerThatHasGoneAsItsLogDoes(t *testing.T) {
	got := flowsOf(t, open(t), calls("job", "cart", ""),
		counted(flow.OpenedMetric, "job", "cart", "reporter=destination"+of("cart"), 1)).Flows
	if len(got) != 1 || got[0].Caller.Name != "deploy/job.shop" {
		t.Errorf("%+v", got)
	}
}

func TestXForwardedForNamesNoCallerAtAWaypoint(t *testing.T) {
	got := shown(t, fromLines(t, open(t), gets("web", `"downstream_remote_address":"10.1.0.5:0"`, "GET", "/a")))
	if strings.Contains(got, "stock") || !strings.Contains(got, "unknown -> svc/catalog:80") {
		t.Errorf("the lines are\n%s", got)
	}
}

func TestLogsAloneNameTheirCalls(t *testing.T) {
	got := shown(t, fromLines(t, (*mesh.Mesh)(nil), calls("web", "stock", notAllowed), tunnels("web"),
		arrives("waypoint", "catalog", "")))
	if want := "T refused web -> stock:8080 mTLS 5ms no ALLOW rule matches\n" +
		"T allowed web -> svc/catalog:80 via waypoint mTLS 5ms"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestFilters(t *testing.T) {
	m := open(t)
	for want, filter := range map[string]struct {
		Filter
		workload string
	}{
		"cart catalog stock": {Filter: Filter{Namespace: "shop"}}, "": {Filter: Filter{Namespace: "other"}},
		"catalog stock": {Filter: Filter{Verdicts: []flow.Verdict{flow.Refused}}},
		"cart":          {Filter: Filter{Verdicts: []flow.Verdict{flow.Allowed}}},
		"catalog":       {workload: "deploy/catalog"}, "cart stock": {workload: "cart.shop"},
		"stock": {workload: "svc/stock"},
	} {
		s := fromLines(t, m, calls("web", "cart", ""), calls("cart", "stock", notAllowed),
			turnedAway("web", "/", `"code":403,"policy":"shop/a"`))
		if s.Filter = filter.Filter; filter.workload != "" {
			s.Filter.Names, _ = s.Namer.Aliases(filter.workload)
		}
		text, got := shown(t, s), []string{}
		for _, service := range []string{"cart", "catalog", "stock"} {
			if strings.Contains(text, "-> svc/"+service) {
				got = append(got, service)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v gives\n%s", filter, text)
		}
	}
}

func TestCountersAddOnlyWhatLogsLack(t *testing.T) {
	both := func(metric, from, to, labels string, n int) string {
		return counted(metric, from, to, "reporter=source"+labels, n) + "\n" +
			counted(metric, from, to, "reporter=destination"+labels, n)
	}
	var got []string
	for _, f := range flowsOf(t, open(t),
		calls("web", "cart", ""), both(flow.OpenedMetric, "web", "cart", of("cart"), 50),
		both(flow.OpenedMetric, "cart", "stock", of("stock"), 9),
		// Every connection of this caller was refused.
		both(flow.OpenedMetric, "stock", "cart", of("cart"), 3),
		counted(flow.ClosedMetric, "stock", "cart", "reporter=source response_flags=CONNECT"+of("cart"), 3),
		counted(flow.ClosedMetric, "stock", "cart", "reporter=destination response_flags=DENY"+of("cart"), 3),
		counted(flow.OpenedMetric, "web", "waypoint", "reporter=source"+of("catalog"), 2),
		counted(flow.RequestsMetric, "web", "catalog", "reporter=waypoint response_code=200"+of("catalog"), 40),
		tunnels("cart"),
		counted(flow.RequestsMetric, "cart", "unknown", "reporter=waypoint response_code=403"+of("catalog"), 4),
	).Flows {
		got = append(got, short(fmt.Sprint(f.Caller.Name, " ", f.Target(), " ", f.Verdict, " ", f.Count)))
	}
	want := []string{
		"stock svc/cart:80 refused 3", "web svc/cart:80 allowed 1", "cart svc/catalog:80 refused 4",
		"web svc/catalog:80 allowed 40", "cart svc/stock allowed 9",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSavedFlowsAreReadBackWhole(t *testing.T) {
	m := open(t)
	want := flowsOf(t, m, calls("web", "cart", ""), calls("web", "stock", notAllowed), request("web", "GET", "/a"),
		turnedAway("cart", "/b", `"code":403,"policy":"shop/a/1"`), plaintext("legacy", "web", ""))
	want.Gaps = []flow.Gap{{Text: "A node was down.", Lost: true}}
	var saved bytes.Buffer
	if err := want.Save(&saved); err != nil {
		t.Fatal(err)
	}
	got, err := (&Sources{Files: []string{"-"}, Stdin: &saved, Namer: (*mesh.Mesh)(nil).Namer("")}).Flows(t.Context())
	if diff := cmp.Diff(want, got); err != nil || diff != "" || len(got.Flows) != 6 {
		t.Error(err, len(got.Flows), diff)
	}
}
