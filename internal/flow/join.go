package flow

import (
	"slices"
	"time"
)

const (
	// Hold is how long a record waits for the others of its call. Envoy writes its log about once a second.
	Hold = 2500 * time.Millisecond
	// remembered is how long a record can still hide one that comes late.
	remembered = 15 * time.Second
	// Skew is how far the clocks of two nodes may differ.
	Skew = 2 * time.Second
	// maxHeld bounds the records that a [Joiner] keeps. Past it, it does not wait.
	maxHeld = 50_000
)

// Joiner makes one flow of the records of a call, for those who watch calls one by one.
type Joiner struct {
	// queue has the records in the order of their arrival. The first shown of them have been released.
	queue []*held
	shown int
	// waiting has the records that another may yet be joined to.
	waiting map[slot][]*held
	// covered has the times of the requests that stand for other records.
	covered map[Call]Flow
}

type held struct {
	Flow
	witness Witness
	arrived time.Time
	slots   []slot
}

type slot struct {
	Call
	witness Witness
	// start is set for a request. Both of Envoy's logs have the same.
	start int64
}

// counterpart has the witness that records the same calls as another.
var counterpart = map[Witness]Witness{
	CallerLog: ServerLog, ServerLog: CallerLog, CallerOpen: ServerOpen, ServerOpen: CallerOpen,
	RefusalLog: AccessLog, AccessLog: RefusalLog,
}

// Add takes a record that has been named and explained. Records arrive in order.
func (j *Joiner) Add(r *Record, arrived time.Time) {
	if j.waiting == nil {
		j.waiting, j.covered = map[slot][]*held{}, map[Call]Flow{}
	} else if len(j.covered) > maxHeld {
		clear(j.covered)
	}
	h := &held{Flow: r.Flow, witness: r.Witness, arrived: arrived}
	if other, has := counterpart[r.Witness]; has {
		own := slot{Call: sameConnection(r.Call), witness: r.Witness}
		if r.Witness.IsEnvoyLog() {
			own.Call, own.start = sameRequest(r.Call), r.First.UnixMilli()
		}
		if twin := j.take(slot{own.Call, other, own.start}, h); twin != nil {
			twin.join(h)
			return
		}
		j.wait(own, h)
	}
	if r.Witness.IsEnvoyLog() && r.Via != "" {
		j.noteRequest(h)
	}
	j.queue = append(j.queue, h)
}

func (j *Joiner) wait(at slot, h *held) {
	j.waiting[at], h.slots = append(j.waiting[at], h), append(h.slots, at)
}

// take returns a waiting record from the same time as h, or nil.
func (j *Joiner) take(at slot, h *held) *held {
	list := j.waiting[at]
	i := slices.IndexFunc(list, func(other *held) bool { return h.Open > 0 || h.overlaps(&other.Flow) })
	if i < 0 {
		return nil
	}
	found := list[i]
	copy(list[1:], list[:i])
	j.shorten(at)
	return found
}

// shorten drops the first of some waiting records.
func (j *Joiner) shorten(at slot) {
	if j.waiting[at] = j.waiting[at][1:]; len(j.waiting[at]) == 0 {
		delete(j.waiting, at)
	}
}

func (f *Flow) overlaps(other *Flow) bool {
	return !other.First.After(f.Last.Add(Skew)) && !f.First.After(other.Last.Add(Skew))
}

// join keeps the better of two records of one call.
func (h *held) join(other *held) {
	better, worse := h.Flow, other.Flow
	if other.witness == CallerLog || other.witness == CallerOpen || other.witness == RefusalLog {
		better, worse = worse, better
	}
	if h.witness.IsEnvoyLog() {
		better.learnDuration(&worse)
	} else {
		better.learnReason(&worse)
	}
	h.Flow = better
}

// onward is what a waypoint's request has in common with the hop that it has failed at.
func onward(waypoint string, c Call) Call {
	return Call{Via: waypoint, Workload: c.Workload, Verdict: c.Verdict}
}

// noteRequest lets a request through a waypoint stand for the hops before and after it. If it was allowed, the
// waypoint logs such requests, and they stand for all of the caller's connections. Otherwise it stands for one.
func (j *Joiner) noteRequest(h *held) {
	key := samePair(h.Call)
	if h.Verdict != Allowed {
		j.wait(slot{Call: key, witness: RefusalLog}, h)
		key = onward(h.Via, h.Call)
	}
	times := j.covered[key]
	times.cover(&h.Flow)
	j.covered[key] = times
}

// isHop reports whether another flow shows the call that h is one hop of.
func (j *Joiner) isHop(h *held) bool {
	switch {
	case h.IsOnward():
		times, has := j.covered[onward(h.Caller.Name, h.Call)]
		return h.IsHidden() || has && h.overlaps(&times)
	case !isTunnel(h.Call, h.witness):
		return false
	}
	if times, has := j.covered[samePair(h.Call)]; has && h.overlaps(&times) {
		return true
	}
	return h.Open == 0 && j.take(slot{Call: samePair(h.Call), witness: RefusalLog}, h) != nil
}

// Release returns the flows that have waited long enough, in order of time.
func (j *Joiner) Release(now time.Time) (flows []Flow) {
	for ; j.shown < len(j.queue); j.shown++ {
		h := j.queue[j.shown]
		if now.Sub(h.arrived) < Hold && len(j.queue)-j.shown <= maxHeld {
			break
		}
		if !j.isHop(h) {
			flows = append(flows, h.Flow)
		}
	}
	for j.shown > 0 && (now.Sub(j.queue[0].arrived) > remembered || len(j.queue) > maxHeld) {
		for _, at := range j.queue[0].slots {
			if list := j.waiting[at]; len(list) > 0 && list[0] == j.queue[0] {
				j.shorten(at)
			}
		}
		j.queue[0] = nil
		j.queue, j.shown = j.queue[1:], j.shown-1
	}
	slices.SortStableFunc(flows, func(a, b Flow) int { return a.At().Compare(b.At()) })
	return flows
}

// Flush returns the flows that are still held.
func (j *Joiner) Flush() []Flow {
	if len(j.queue) == 0 {
		return nil
	}
	return j.Release(j.queue[len(j.queue)-1].arrived.Add(Hold))
}
