package flow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file says which records are about the same calls, and counts those once. It goes by totals and not by times, so
// the order of the records does not matter.

// sameConnection is what the ztunnels at both ends of a connection agree on. The server's only guesses the service.
func sameConnection(c Call) Call {
	return Call{
		Caller: c.Caller, Workload: cmp.Or(c.Workload, c.Destination.Name), WorkloadPort: c.WorkloadPort,
		Transport: c.Transport, Verdict: c.Verdict,
	}
}

// sameRequest is what a proxy's two logs agree on. Only the refusal log is sure to have the caller.
func sameRequest(c Call) Call {
	return Call{Destination: c.Destination, Port: c.Port, Request: c.Request, Verdict: c.Verdict}
}

// samePair is what a connection to a waypoint has in common with the requests on it.
func samePair(c Call) Call { return Call{Caller: c.Caller, Destination: c.Destination, Port: c.Port} }

func sameEnds(c Call) Call { return Call{Caller: c.Caller, Destination: c.Destination} }

// sameCounted is what any witness agrees on with a counter. A caller's ztunnel counts a refusal as a failure.
func sameCounted(c Call) Call {
	same := Call{Caller: c.Caller, Destination: c.Destination, Verdict: Failed}
	if c.Via == "" && c.Workload != "" {
		same.Destination, same.Workload = Party{}, c.Workload
	}
	if c.Caller.IsAddress() {
		same.Caller = Party{}
	}
	if c.Verdict == Allowed {
		same.Verdict = Allowed
	}
	return same
}

// entries are in order, so that the result does not depend on that of a map.
type entries []*entry

func (all entries) where(test func(*entry) bool) (some entries) {
	for _, e := range all {
		if e.Count > 0 && test(e) {
			some = append(some, e)
		}
	}
	return some
}

func (all entries) of(witnesses ...Witness) entries {
	return all.where(func(e *entry) bool { return slices.Contains(witnesses, e.witness) })
}

// group returns a function that finds the entries that are like a call.
func (all entries) group(same func(Call) Call) func(Call) entries {
	groups := map[uint64]entries{}
	for _, e := range all {
		key := hash(same(e.Call), 0)
		groups[key] = append(groups[key], e)
	}
	return func(c Call) entries { return groups[hash(same(c), 0)] }
}

// discount takes the calls that better entries have out of the entries that are like them. also, if it is not nil, is
// told of each pair.
func (all entries) discount(better entries, same func(Call) Call, also func(better, worse *entry)) {
	like, taken, spent := better.group(same), map[*entry]int64{}, map[*entry]int{}
	for _, worse := range all {
		group := like(worse.Call)
		for group != nil && spent[group[0]] < len(group) && worse.Count > 0 {
			e := group[spent[group[0]]]
			n := min(e.Count-taken[e], worse.Count)
			if also != nil {
				also(e, worse)
			}
			worse.Count, worse.Open = worse.Count-n, max(worse.Open-n, 0)
			if taken[e] += n; taken[e] == e.Count {
				spent[group[0]]++
			}
		}
	}
}

// drop empties the entries that are like some better one.
func (all entries) drop(better entries, same func(Call) Call) {
	like := better.group(same)
	for _, worse := range all {
		if like(worse.Call) != nil {
			worse.Count = 0
		}
	}
}

// learnReason gives a caller's record the reason that only the server's ztunnel knows.
func (f *Flow) learnReason(server *Flow) {
	if server.Reason != "" {
		f.Reason, f.Rules = server.Reason, server.Rules
	}
}

// learnDuration gives a record of the refusal log what only an access log has.
func (f *Flow) learnDuration(logged *Flow) {
	if f.cover(logged); f.Latency == nil {
		f.Latency = slices.Clone(logged.Latency)
	}
}

// isTunnel reports whether a record is that of a connection to a waypoint, which says nothing of the requests on it.
func isTunnel(c Call, w Witness) bool {
	return c.Via != "" && c.Verdict == Allowed && (w == CallerLog || w == CallerOpen || w == CallerCounter)
}

func reconcile(all entries) Traffic {
	slices.SortFunc(all, func(a, b *entry) int { return cmp.Or(a.Compare(b.Call), int(a.witness)-int(b.witness)) })

	all.of(ServerLog).discount(all.of(CallerLog), sameConnection, func(caller, server *entry) {
		caller.learnReason(&server.Flow)
	})
	all.dropUnanswered()
	all.of(ServerOpen).discount(all.of(CallerOpen), sameConnection, nil)
	all.of(AccessLog).discount(all.of(RefusalLog), sameRequest, func(refusal, logged *entry) {
		refusal.learnDuration(&logged.Flow)
	})
	all.learnIdentities()
	gaps := all.unloggedRequests()
	all.foldTunnels()
	all.foldCounters()

	// Flows that only their witnesses told apart are now next to each other.
	all = all.where(func(*entry) bool { return true })
	slices.SortStableFunc(all, func(a, b *entry) int { return a.Compare(b.Call) })
	flows := make([]Flow, 0, len(all))
	for i, e := range all {
		if n := len(flows); n > 0 && flows[n-1].Call == e.Call {
			flows[n-1].Add(&e.Flow)
		} else {
			flows = append(flows, e.Flow)
		}
		all[i] = nil
	}
	return Traffic{flows, gaps}
}

// dropUnanswered empties the tunnels to a pod that only their caller has open. ztunnel lists one while it still waits
// to be let in.
func (all entries) dropUnanswered() {
	answered := all.of(ServerOpen).group(sameConnection)
	for _, e := range all.of(CallerOpen) {
		if e.Via == "" && e.Transport == report.MutualTLS && e.Destination.Role == "" && answered(e.Call) == nil {
			e.Count = 0
		}
	}
}

// unloggedRequests names the callers with most of their requests to a waypoint missing from its access log, which may
// have been rotated or turned on late. A connection has at least one request.
func (all entries) unloggedRequests() []Gap {
	type counts struct{ logged, counted, tunnels int64 }
	pairs := map[Call]*counts{}
	for _, e := range all.of(AccessLog) {
		if e.Via != "" && e.Verdict == Allowed && !e.Caller.IsAddress() {
			pairs[sameEnds(e.Call)] = &counts{}
		}
	}
	for _, e := range all {
		switch n := pairs[sameEnds(e.Call)]; {
		case n == nil:
		case e.witness.IsEnvoyLog():
			n.logged += e.Count
		case e.witness == WaypointCounter:
			n.counted += e.Count
		case e.witness == CallerLog && isTunnel(e.Call, e.witness):
			n.tunnels += e.Count
		}
	}
	var short []string
	for pair, n := range pairs {
		if made := max(n.counted, n.tunnels); made > 2*n.logged {
			short = append(short, fmt.Sprintf("%d of the %d from %s to %s", n.logged, made, pair.Caller.Name,
				pair.Destination.Name))
		}
	}
	if short == nil {
		return nil
	}
	return []Gap{{Text: "Access logs have only some requests, so methods and paths may be missing: " +
		Enumerate(short) + "."}}
}

// learnIdentities is for the default access log, which has only the caller's address. The caller has an identity if it
// has proved that to the same destination.
func (all entries) learnIdentities() {
	proofs := all.where(func(e *entry) bool { return e.Via != "" && e.Identity != "" }).group(sameEnds)
	for _, e := range all.of(AccessLog) {
		if proved := proofs(e.Call); e.Identity == "" && proved != nil && !e.Caller.IsAddress() {
			e.Identity = proved[0].Identity
		}
	}
}

// oneRequest is the longest that a connection is taken to have had only the request that was refused on it.
const oneRequest = time.Second

// foldTunnels lets the requests through a waypoint stand for the connections that they came on.
func (all entries) foldTunnels() {
	tunnels := all.of(CallerLog, CallerOpen).where(func(e *entry) bool { return isTunnel(e.Call, e.witness) })
	tunnels.drop(all.of(AccessLog).where(func(e *entry) bool { return e.Verdict == Allowed && !e.partial }), samePair)
	var turnedAway entries
	for _, e := range all.of(RefusalLog, AccessLog) {
		if e.connections > 0 {
			turnedAway = append(turnedAway, &entry{Flow: Flow{Call: e.Call, Count: min(e.connections, e.Count)}})
		}
	}
	tunnels.where(func(e *entry) bool { return e.Open == 0 && e.Latency.Quantile(0.5) < oneRequest }).
		discount(turnedAway, samePair, nil)
}

// foldCounters keeps only the counters that add a flow. They cover another time than the logs, so the two cannot be
// summed.
func (all entries) foldCounters() {
	// A waypoint's counters know what became of the requests in a tunnel.
	counted := all.of(WaypointCounter).group(sameEnds)
	for _, e := range all.where(func(e *entry) bool { return isTunnel(e.Call, e.witness) }) {
		requests := counted(e.Call)
		if requests != nil && (e.witness == CallerCounter ||
			!slices.ContainsFunc(requests, func(e *entry) bool { return e.Verdict != Refused })) {
			e.Count = 0
		}
	}
	better := all.where(func(e *entry) bool { return !e.witness.IsCounter() && !e.partial })
	for _, witness := range []Witness{WaypointCounter, ServerCounter, CallerCounter, GatewayCounter} {
		counters := all.of(witness)
		alike := func(c Call) Call {
			same := sameCounted(c)
			if witness == ServerCounter && c.Verdict == Allowed { // A call with mTLS must not hide one without.
				same.Transport = c.Transport
			}
			return same
		}
		// A counter has a port only if its service has just one.
		counters.where(func(e *entry) bool { return e.Port == 0 }).drop(better, alike)
		counters.drop(better, func(c Call) Call {
			same := alike(c)
			if same.Port = c.Port; same.Workload != "" {
				same.Port = c.WorkloadPort
			}
			return same
		})
		better = append(better, all.of(witness)...)
	}
}
