package flow

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// The bounds of a [Table]. A share is the flows of one namespace that were allowed, or else those that were not. The
// last quarter of the table and of each share is kept for flows with no detail.
const (
	// MaxFlows bounds the table, and maxShare each share of it.
	MaxFlows = 100_000
	maxShare = 20_000
	// maxGuests bounds the part of a share that the callers of one other namespace can take.
	maxGuests = maxShare / 4
	// A caller has maxExact flows to a port with their whole paths and addresses, and then maxStems with less.
	maxExact = 200
	maxStems = 100
)

// Table counts records by their distinct calls. When it has too many, it gives up their detail first. A flood from one
// namespace, or of refused calls, takes no room from the rest. The zero value is an empty table.
type Table struct {
	// entries is keyed by a seeded hash of the call and the witness, which would otherwise be most of its size.
	entries map[uint64]*entry
	pairs   map[uint64]int
	shares  map[share]int
	// lastPorts has, by pair, the caller's port in the latest request that a waypoint has turned away.
	lastPorts map[uint64]uint16
	// folded counts the records that have lost detail, and lost those that found no room.
	folded int64
	lost   map[share]int64
}

type entry struct {
	Flow
	witness Witness
	// partial is as in [Record]. connections counts those that turned-away requests have come on.
	partial     bool
	connections int64
}

// share is that of the caller's namespace. If a waypoint or a gateway has written the record, it is that of the
// proxy's, since whoever runs one can name any caller. guest is then for the part of another namespace's callers.
type share struct {
	namespace, guest string
	allowed          bool
}

func shareOf(r *Record) share {
	s := share{namespace: cmp.Or(r.Proxy.Namespace, r.Caller.Namespace), allowed: r.Verdict == Allowed}
	if r.Caller.Namespace != s.namespace {
		s.guest = r.Caller.Namespace
	}
	return s
}

func (s share) whole() share { return share{namespace: s.namespace, allowed: s.allowed} }

// fills reports whether a share has reached some quarters of its bound.
func (t *Table) fills(s share, quarters int) bool {
	return t.shares[s.whole()] >= maxShare*quarters/4 || s.guest != "" && t.shares[s] >= maxGuests*quarters/4
}

var seed = maphash.MakeSeed()

func hash(c Call, w Witness) uint64 { return maphash.Comparable(seed, c) + uint64(w) }

// Add counts a record that has been named.
func (t *Table) Add(r *Record) {
	e := t.entries[hash(r.Call, r.Witness)]
	if e == nil {
		if e = t.place(r); e == nil {
			return
		}
	}
	e.Add(&r.Flow)
	e.partial = e.partial || r.Partial
	if r.Witness.IsEnvoyLog() && r.Verdict != Allowed {
		pair := hash(samePair(e.Call), r.Witness)
		if r.FromPort == 0 || r.FromPort != t.lastPorts[pair] {
			e.connections++
		}
		t.lastPorts[pair] = r.FromPort
	}
}

// place finds or makes the entry of a record that has none of its own yet. It returns nil if there is no room.
func (t *Table) place(r *Record) *entry {
	if t.entries == nil {
		t.entries, t.pairs, t.lastPorts = map[uint64]*entry{}, map[uint64]int{}, map[uint64]uint16{}
		t.shares, t.lost = map[share]int{}, map[share]int64{}
	}
	c, own := r.Call, shareOf(r)
	pair := hash(Call{
		Caller: anyAddress(c.Caller), Destination: anyAddress(c.Destination), Port: c.Port, Verdict: c.Verdict,
	}, r.Witness)
	roomy := len(t.entries) < MaxFlows*3/4 && !t.fills(own, 3)
	switch n := t.pairs[pair]; {
	case roomy && n < maxExact:
	case roomy && n < maxExact+maxStems || t.entries[hash(c.stemmed(), r.Witness)] != nil:
		c = c.stemmed()
	default:
		c = c.bare()
	}
	if c != r.Call {
		t.folded++
	}
	key := hash(c, r.Witness)
	switch {
	case t.entries[key] != nil:
	case t.fills(own, 4):
		t.lost[own.whole()]++
	case len(t.entries) >= MaxFlows:
		t.lost[share{}]++
	default:
		t.entries[key] = &entry{Flow: Flow{Call: c}, witness: r.Witness}
		t.pairs[pair]++
		if t.shares[own.whole()]++; own.guest != "" {
			t.shares[own]++
		}
	}
	return t.entries[key]
}

// IsAddress reports whether the party is known only by its address, if at all.
func (p Party) IsAddress() bool {
	if p.Namespace != "" {
		return false
	}
	_, err := netip.ParseAddr(p.Name)
	return err == nil || p.Name == ManyAddresses || p.Name == Unknown
}

func anyAddress(p Party) Party {
	if p.IsAddress() && p.Name != Unknown {
		p.Name = ManyAddresses
	}
	return p
}

// stemmed has only the stem of the path, and no address.
func (c Call) stemmed() Call {
	c.Caller, c.Destination = anyAddress(c.Caller), anyAddress(c.Destination)
	if stem := Stem(c.Path); len(stem) > 1 {
		c.Path, c.Prefix = stem, true
	}
	return c
}

var methods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
	http.MethodOptions,
}

// bare has nothing that a caller can choose freely, but for the port of a call that was allowed.
func (c Call) bare() Call {
	c = c.stemmed()
	if c.Host = ""; c.Path != "" {
		c.Path, c.Prefix = "/", true
	}
	if !slices.Contains(methods, c.Method) {
		c.Method = ""
	}
	if c.Verdict != Allowed && c.Path == "" {
		c.Port, c.WorkloadPort = 0, 0
	}
	return c
}

// Traffic returns the flows, with each call counted once, and empties the table.
func (t *Table) Traffic() Traffic {
	all := slices.Collect(maps.Values(t.entries))
	t.entries = nil
	traffic := reconcile(all)
	for own, n := range t.lost {
		whose := "The mesh has"
		if own.namespace != "" {
			whose = "The namespace " + own.namespace + " has"
		}
		traffic.Gaps = append(traffic.Gaps, Gap{Lost: true, Text: fmt.Sprintf(
			"%s too many distinct flows, so %d records are left out. Choose one namespace, or a shorter --since.",
			whose, n)})
	}
	slices.SortFunc(traffic.Gaps, func(a, b Gap) int { return strings.Compare(a.Text, b.Text) })
	if t.folded > 0 {
		traffic.Gaps = append(traffic.Gaps, Gap{Text: fmt.Sprintf("There are too many paths or addresses to keep "+
			"them all, so %d records are counted under a path's prefix or under %q.", t.folded, ManyAddresses)})
	}
	*t = Table{}
	return traffic
}
