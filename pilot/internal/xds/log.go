package xds

import (
	"iter"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/mizzen-mesh/mizzen/pilot/internal/resource"
)

// removalMemory is how long a removal is remembered. A client is cut off for stalling well before that.
const removalMemory = 2 * stallLimit

// log holds one type's resources with an entry for each name, ordered by the revision that last changed it. So what
// a client lacks is the tail after its cursor, already merged, and the server keeps nothing else for it.
type log struct {
	typeURL  string
	entries  map[string]*entry
	newest   *entry
	live     int
	revision uint64
	// horizon is the newest removal that has been forgotten. A cursor before it cannot be brought up to date.
	horizon  uint64
	removals []removal
	slots    int
	free     []int
	queued   [256]time.Time // For recent revisions, when their oldest change arrived.
	lookup   *lookup        // Nil until a client asks for an address by anything but its name.

	// shared has the encoded tail after each cursor, for as long as the log stays at this revision. It is guarded by
	// sharedMu and not the store's lock, since readers fill it.
	sharedMu sync.Mutex
	shared   map[uint64]weak.Pointer[encoded]
}

type entry struct {
	older, newer *entry
	resource     *resource.Resource // Of class Missing for a removal.
	revision     uint64
	born         uint64 // The revision at which the name last came to exist.
	slot         int    // Unique among the entries and small, to index a bit set.
}

type removal struct {
	entry    *entry
	revision uint64
	at       time.Time
}

func newLog(typeURL string) *log {
	return &log{typeURL: typeURL, entries: map[string]*entry{}, shared: map[uint64]weak.Pointer[encoded]{}}
}

func (e *entry) removed() bool { return e.resource.Class == resource.Missing }

// apply makes changes the next revision. Removals go first, since a name may have passed from one object to another.
func (l *log) apply(changes []resource.Change, queued time.Time) {
	if len(changes) == 0 {
		return
	}
	l.revision++
	l.queued[l.revision%uint64(len(l.queued))] = queued
	clear(l.shared)
	now := time.Now()
	for _, c := range changes {
		if c.Old != nil && (c.New == nil || c.New.Name != c.Old.Name) {
			e := l.put(resource.NewMissing(strings.Clone(c.Old.Name)))
			l.removals = append(l.removals, removal{e, l.revision, now})
		}
	}
	for _, c := range changes {
		if c.New != nil && (c.Old == nil || !c.New.Equal(c.Old)) {
			l.put(c.New)
		}
	}
	l.forget(now.Add(-removalMemory))
}

func (l *log) put(r *resource.Resource) *entry {
	e := l.entries[r.Name]
	if e == nil {
		e = &entry{slot: l.takeSlot(), resource: resource.NewMissing("")}
	} else {
		l.unlink(e)
	}
	if e.removed() {
		e.born = l.revision
	} else {
		l.live--
		l.lookup.remove(e.resource)
	}
	e.resource, e.revision = r, l.revision
	if !e.removed() {
		l.live++
		l.lookup.add(r)
	}
	l.entries[r.Name] = e // Also for a known name, whose old key would keep the old encoding alive.
	if e.older = l.newest; e.older != nil {
		e.older.newer = e
	}
	l.newest = e
	return e
}

func (l *log) takeSlot() int {
	if last := len(l.free) - 1; last >= 0 {
		slot := l.free[last]
		l.free = l.free[:last]
		return slot
	}
	l.slots++
	return l.slots - 1
}

func (l *log) unlink(e *entry) {
	if e.older != nil {
		e.older.newer = e.newer
	}
	if e.newer != nil {
		e.newer.older = e.older
	} else {
		l.newest = e.older
	}
	e.older, e.newer = nil, nil
}

func (l *log) forget(before time.Time) {
	for len(l.removals) > 0 && l.removals[0].at.Before(before) {
		if e := l.removals[0].entry; e.revision == l.removals[0].revision && e.removed() {
			l.unlink(e)
			delete(l.entries, e.resource.Name)
			l.free = append(l.free, e.slot)
			l.horizon = e.revision
		}
		l.removals[0] = removal{}
		l.removals = l.removals[1:]
	}
}

// get returns the live resource of that name, or nil.
func (l *log) get(name string) *resource.Resource {
	if e := l.entries[name]; e != nil && !e.removed() {
		return e.resource
	}
	return nil
}

// after yields the entries that changed after cursor. Cursor 0 holds nothing, and so needs no removals.
func (l *log) after(cursor uint64) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for e := l.newest; e != nil && e.revision > cursor; e = e.older {
			if (cursor > 0 || !e.removed()) && !yield(e) {
				return
			}
		}
	}
}

// queuedAfter is when the oldest change after cursor arrived, or the oldest that is still known.
func (l *log) queuedAfter(cursor uint64) time.Time {
	size := uint64(len(l.queued))
	return l.queued[max(cursor+1, l.revision-min(l.revision, size-1))%size]
}

// tail is what a wildcard client at cursor lacks. Clients at the same cursor share one encoding.
func (l *log) tail(cursor uint64) *encoded {
	l.sharedMu.Lock()
	defer l.sharedMu.Unlock()
	if shared := l.shared[cursor].Value(); shared != nil {
		return shared
	}
	var d difference
	for e := range l.after(cursor) {
		if e.removed() {
			d.removed = append(d.removed, e.resource.Name)
		} else {
			d.add(e.resource, e.born <= cursor)
		}
	}
	tail := d.encode()
	l.shared[cursor] = weak.Make(tail)
	return tail
}

// compare is what a wildcard client lacks that reports holding those names and versions. A name that spare accepts
// is left alone although the log does not have it.
func (l *log) compare(held iter.Seq2[[]byte, []byte], spare func(name, version string) bool) *encoded {
	var d difference
	seen, seenCount := make([]uint64, l.slots/64+1), 0
	for name, version := range held {
		e := l.entries[string(name)]
		switch {
		case e == nil || e.removed():
			if !spare(string(name), string(version)) {
				d.removed = append(d.removed, string(name))
			}
		case seen[e.slot/64]&(1<<(e.slot%64)) == 0:
			seen[e.slot/64] |= 1 << (e.slot % 64)
			seenCount++
			if e.resource.Version != string(version) {
				d.add(e.resource, true)
			}
		}
	}
	if seenCount == 0 && len(d.removed) == 0 {
		return l.tail(0)
	}
	for e := range l.after(0) {
		if seenCount == l.live {
			break
		}
		if seen[e.slot/64]&(1<<(e.slot%64)) == 0 {
			d.add(e.resource, false)
			seenCount++
		}
	}
	return d.encode()
}
