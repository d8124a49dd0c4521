package xds

import (
	"iter"
	"weak"
)

// tail is what a wildcard client at cursor lacks, but for the parcels unless it holds nothing. Clients at the same
// cursor share one encoding.
func (l *log) tail(cursor uint64) *encoded {
	l.sharedMu.Lock()
	defer l.sharedMu.Unlock()
	if shared := l.shared[cursor].Value(); shared != nil {
		return shared
	}
	var d difference
	lacked := since(cursor, l.prompt)
	if cursor == 0 {
		lacked = l.after(0)
	}
	for e := range lacked {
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
