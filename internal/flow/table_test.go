package flow

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
)

var noon = time.Date(2026, 8, 20, 12, 0, 0, 0, time.UTC)

func made(w Witness, c Call, at time.Duration) *Record {
	r := &Record{Witness: w, Flow: Flow{Call: c}}
	r.lasting(noon.Add(at), time.Millisecond)
	return r
}

func between(caller, destination string) Call {
	_, namespace, _ := strings.Cut(caller, ".")
	return Call{
		Caller: Party{Name: "deploy/" + caller, Namespace: namespace}, Verdict: Allowed, Port: 80,
		Destination: Party{Name: "svc/" + destination, Namespace: "shop"},
	}
}

func total(flows []Flow, test func(Flow) bool) (n int64) {
	for _, f := range flows {
		if test(f) {
			n += f.Count
		}
	}
	return n
}

func TestAFloodOfPathsLosesDetailAndNoCall(t *testing.T) {
	var table Table
	const calls = 20_000
	for i := range calls {
		c := between("web.shop", "cart.shop")
		c.Request = Request{Method: fmt.Sprint("M", i%500), Host: fmt.Sprint(i), Path: fmt.Sprintf("/p%d/%d", i%700, i)}
		table.Add(made(AccessLog, c, 0))
	}
	got := table.Traffic()
	if n := total(got.Flows, func(Flow) bool { return true }); n != calls || len(got.Flows) != maxExact+maxStems+1 {
		t.Errorf("%d flows have %d calls", len(got.Flows), n)
	}
	if len(got.Gaps) != 1 || got.Gaps[0].Lost {
		t.Errorf("the gaps are %v", got.Gaps)
	}
}

func TestAFloodFromOneNamespaceTakesNoRoomFromOthers(t *testing.T) {
	var table Table
	for i := range maxShare + 100 {
		scan, refusals := between("scan.evil", "cart.shop"), between(fmt.Sprint("pod", i, ".shop"), "cart.shop")
		scan.Port, refusals.Verdict = uint16(i), Refused
		table.Add(made(ServerLog, scan, 0))
		table.Add(made(ServerLog, refusals, 0))
	}
	late := between("web.shop", "cart.shop")
	late.Path = "/items"
	table.Add(made(AccessLog, late, 0))
	got := table.Traffic()
	if len(got.Flows) != 2*maxShare+1 || !slices.ContainsFunc(got.Flows, func(f Flow) bool { return f.Call == late }) {
		t.Errorf("there are %d flows, and the last call is not whole among them", len(got.Flows))
	}
	if !got.Gaps[0].Lost ||
		!strings.Contains(got.Gaps[0].Text, "namespace evil has too many distinct flows, so 100 ") {
		t.Errorf("the gaps are %v", got.Gaps)
	}
}

func TestAProxyTakesNoRoomFromTheCallersThatItNames(t *testing.T) {
	var table Table
	add := func(proxy, caller string, port int) Call {
		c := between(caller, "cart.shop")
		c.Port, c.Path = uint16(port), "/items"
		r := made(AccessLog, c, 0)
		r.Proxy.Namespace = proxy
		table.Add(r)
		return c
	}
	for port := range maxShare {
		add("evil", "web.shop", port+1000)
		add("shop", "scan.evil", port+1000)
	}
	late := add("shop", "web.shop", 80)
	got := table.Traffic().Flows
	if len(got) != 2*maxGuests+1 || !slices.ContainsFunc(got, func(f Flow) bool { return f.Call == late }) {
		t.Errorf("there are %d flows, and the last call is not whole among them", len(got))
	}
}

// tunnelsAnd has some short connections to a waypoint, and some requests that have come on one of those.
func tunnelsAnd(connections, requests int, verdict Verdict, partial bool) Traffic {
	var table Table
	c := between("web.shop", "cart.shop")
	c.Via = "deploy/waypoint.shop"
	for range connections {
		table.Add(made(CallerLog, c, 0))
	}
	for i := range requests {
		c.Method, c.Path, c.Verdict = "GET", fmt.Sprint("/", i), verdict
		r := made(AccessLog, c, 0)
		r.FromPort, r.Partial = 4000, partial
		table.Add(r)
	}
	return table.Traffic()
}

func TestRequestsHideOnlyTheConnectionsThatTheyStandFor(t *testing.T) {
	for name, c := range map[string]struct {
		got         Traffic
		connections int64
		gap         string
	}{
		"all are logged":             {tunnelsAnd(5, 5, Allowed, false), 0, "[]"},
		"the log has a filter":       {tunnelsAnd(5, 5, Allowed, true), 5, "[]"},
		"refusals on one connection": {tunnelsAnd(5, 5, Refused, false), 4, "[]"},
		"the log has begun late":     {tunnelsAnd(5, 1, Allowed, false), 0, "1 of the 5 from deploy/web.shop to svc/"},
	} {
		n := total(c.got.Flows, func(f Flow) bool { return f.Method == "" })
		if n != c.connections || !strings.Contains(fmt.Sprint(c.got.Gaps), c.gap) {
			t.Errorf("%s: %d connections, and the gaps %v", name, n, c.got.Gaps)
		}
	}
}

func TestAnOpenTunnelCountsOnceItsServerHasIt(t *testing.T) {
	for want, witnesses := range [][]Witness{{CallerOpen}, {CallerOpen, ServerOpen}} {
		var table Table
		c := between("web.shop", "cart.shop")
		c.Transport = report.MutualTLS
		for _, w := range witnesses {
			table.Add(made(w, c, 0))
		}
		if got := table.Traffic().Flows; len(got) != want {
			t.Errorf("%v give %v", witnesses, got)
		}
	}
}

// The records of each call are some of those that it can leave, so long as a pair's calls all lack the same ones.
func TestEachCallCountsOnce(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		var records []*Record
		want := map[string]int64{}
		for pair := range 4 {
			c := between(fmt.Sprint("web", pair, ".shop"), "cart.shop")
			witnesses := proptest.OneOf(t, []Witness{CallerLog}, []Witness{ServerLog}, []Witness{CallerLog, ServerLog},
				[]Witness{RefusalLog}, []Witness{RefusalLog, CallerLog}, []Witness{RefusalLog, AccessLog, CallerLog},
				[]Witness{AccessLog, CallerLog})
			for i := range rapid.IntRange(1, 5).Draw(t, "calls") {
				c.Verdict, c.Workload, c.WorkloadPort = proptest.OneOf(t, Allowed, Refused), "deploy/cart.shop", 8080
				if witnesses[0] == RefusalLog {
					c.Verdict = Refused
				}
				want[c.Caller.Name+string(c.Verdict)]++
				for _, w := range witnesses {
					seen := c
					if witnesses[0].IsEnvoyLog() {
						seen.Via, seen.Method, seen.Path = "deploy/waypoint.shop", "GET", fmt.Sprint("/", pair)
					}
					if seen.Via != "" && w == CallerLog {
						seen.Request, seen.Verdict, seen.Workload, seen.WorkloadPort = Request{}, Allowed, "", 0
					}
					records = append(records, made(w, seen, time.Duration(i)*5*time.Second))
				}
			}
		}
		var table Table
		var joiner Joiner
		for _, r := range rapid.Permutation(records).Draw(t, "order") {
			table.Add(r)
			joiner.Add(r, noon)
		}
		for name, flows := range map[string][]Flow{"table": table.Traffic().Flows, "joiner": joiner.Flush()} {
			got := map[string]int64{}
			for _, f := range flows {
				got[f.Caller.Name+string(f.Verdict)] += f.Count
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("the %s has\n%s", name, diff)
			}
		}
	})
}

func TestAJoinerForgetsWhatItHasShown(t *testing.T) {
	var joiner Joiner
	shown := 0
	for i := range 1000 {
		at := time.Duration(i) * time.Second
		c := between(fmt.Sprint("web", i, ".shop"), "cart.shop")
		joiner.Add(made(CallerLog, c, at), noon.Add(at))
		shown += len(joiner.Release(noon.Add(at)))
	}
	if shown != 997 || len(joiner.queue) > 20 || len(joiner.waiting) > 20 {
		t.Errorf("it has shown %d, and keeps %d and %d", shown, len(joiner.queue), len(joiner.waiting))
	}
}

func TestASummaryHasRateErrorsAndLatency(t *testing.T) {
	var table Table
	c := between("web.shop", "cart.shop")
	c.Method = "GET"
	for ms := range 100 {
		c.Status, c.Path = 200, fmt.Sprint("/", ms%3)
		if ms < 4 {
			c.Status = 500
		}
		r := made(AccessLog, c, 0)
		r.Latency = Took(time.Duration(ms+1) * 11 * time.Millisecond)
		table.Add(r)
	}
	for _, c.Verdict = range []Verdict{Refused, Refused, Failed} {
		table.Add(made(RefusalLog, c, time.Minute))
	}
	want := []Pair{{
		Caller: c.Caller, Destination: c.Destination, Port: 80, Calls: 103, Requests: 103, Refused: 2, Failed: 1,
		ServerErrors: 4, Rate: 1.03, Latency: &Latency{550, 1000}, Last: noon.Add(time.Minute + time.Millisecond),
	}}
	if diff := cmp.Diff(want, Summarize(table.Traffic().Flows, 100*time.Second)); diff != "" {
		t.Error(diff)
	}
}
