package observe

import (
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// wasAdmitted reports whether the policies have let a call through. A proxy tries a backend only after they have.
func wasAdmitted(c flow.Call) bool {
	return c.Verdict == flow.Allowed || c.Verdict == flow.Failed && c.Status >= 500 && c.Caller.Role != flow.Gateway
}

// chosen is a call without its outcome, which the caller does not choose.
func chosen(c flow.Call) flow.Call {
	c.Workload, c.WorkloadPort, c.Status, c.Verdict = "", 0, min(c.Status, 1), ""
	return c
}

// merged joins the flows that differ only in their outcomes.
func merged(flows []flow.Flow, keep func(flow.Call) bool) (all []flow.Flow) {
	index := map[flow.Call]int{}
	for i := range flows {
		f := &flows[i]
		if !keep(f.Call) {
			continue
		}
		key := chosen(f.Call)
		if _, has := index[key]; !has {
			index[key], all = len(all), append(all, flow.Flow{Call: f.Call})
		}
		all[index[key]].Add(f)
	}
	return all
}

// withoutFormerPlaintext leaves out the plaintext calls of those that have since joined the mesh, and called again.
func withoutFormerPlaintext(m *reach.Mesh, flows []flow.Flow) []flow.Flow {
	pair := func(f flow.Flow) flow.Call {
		return flow.Call{Caller: f.Caller, Destination: f.Destination, Port: f.Port}
	}
	latest := map[flow.Call]time.Time{}
	for _, f := range flows {
		if f.Transport == report.MutualTLS && f.Verdict == flow.Allowed && !f.Last.Before(latest[pair(f)]) {
			latest[pair(f)] = f.Last
		}
	}
	return slices.DeleteFunc(flows, func(f flow.Flow) bool {
		last, has := latest[pair(f)]
		pods := m.Pods(f.Caller.Name)
		isOver := f.Open == 0 && (f.Last.IsZero() || last.After(f.Last))
		return has && f.Transport == report.Plaintext && isOver && pods != nil &&
			!slices.ContainsFunc(pods, func(w *reach.Workload) bool { return !w.Captured })
	})
}

// Impact tries a change on the flows that have got through.
func Impact(was, now *reach.Mesh, traffic flow.Traffic) *flow.Impact {
	flows := merged(traffic.Flows, func(c flow.Call) bool { return c.Verdict == flow.Allowed })
	outcomes := map[flow.Call][]flow.Call{}
	for _, f := range traffic.Flows {
		key, reached := chosen(f.Call), func(c flow.Call) bool { return c.Workload == f.Workload }
		if f.Verdict == flow.Allowed && !slices.ContainsFunc(outcomes[key], reached) {
			outcomes[key] = append(outcomes[key], f.Call)
		}
	}
	impact := &flow.Impact{Broken: []flow.Break{}, Gaps: traffic.Gaps}
	for _, entry := range unloggedEntries(was, flows) {
		// A port that passes nothing on has nothing to break, and a stand-in with no calls has not been observed.
		if trial := reach.Try(was, now, entry.Call); trial.Unjudged == "" && (entry.Count > 0 || trial.Reason != "") {
			record(impact, entry, trial)
		}
	}

	// A waypoint's own hop is tried with the calls that it is part of, if those are known and lead everywhere.
	type hop struct{ waypoint, to string }
	followed := map[hop]bool{}
	var onward []flow.Flow
	for _, f := range withoutFormerPlaintext(was, flows) {
		if f.IsOnward() {
			onward = append(onward, f)
			continue
		}
		trial := tryEach(was, now, outcomes[chosen(f.Call)])
		record(impact, f, trial)
		if f.Via == "" || f.Caller.IsAddress() || trial.Narrowed {
			continue
		}
		called := hop{f.Via, f.Destination.Name}
		if s := was.ServiceNamed(f.Destination); s != nil && !followed[called] {
			for _, w := range s.Members() {
				followed[hop{f.Via, w.Group}] = true
			}
		}
		followed[called], followed[hop{f.Via, f.Workload}] = true, true
	}
	for _, f := range onward {
		if !followed[hop{f.Caller.Name, f.Workload}] {
			record(impact, f, reach.Try(was, now, f.Call))
		}
	}
	slices.SortStableFunc(impact.Broken, func(a, b flow.Break) int { return a.Compare(b.Call) })
	return impact
}

// tryEach takes calls that differ only in the endpoints that they have reached. One stands for all, unless some
// endpoints refuse it already.
func tryEach(was, now *reach.Mesh, calls []flow.Call) (trial reach.Trial) {
	for _, c := range calls {
		if trial = reach.Try(was, now, c); !trial.Narrowed || trial.Reason != "" {
			break
		}
	}
	return trial
}

func record(impact *flow.Impact, f flow.Flow, trial reach.Trial) {
	if f.Latency = nil; trial.Unjudged != "" {
		f.Reason = trial.Unjudged
		impact.Unjudged = append(impact.Unjudged, f)
	} else if impact.Judged++; trial.Reason != "" {
		f.Verdict, f.Reason, f.Rules = flow.Refused, trial.Reason, trial.Rules
		impact.Broken = append(impact.Broken, flow.Break{Flow: f, When: trial.When})
	}
}
