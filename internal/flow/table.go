package flow

import (
	"fmt"
	"hash/maphash"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// The bounds of a [Table]. A share is the flows whose callers are in one namespace, and that were allowed or else were
// not. The last quarter of the table and of each share is kept for flows with no detail.
const (
	// MaxFlows bounds the table, and maxShare each share of it.
	MaxFlows = 100_000
	maxShare = 20_000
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
	// folded counts the records that have lost detail, and lost those that found no room.
	folded int64
	lost   map[share]int64
}

type entry struct {
	Flow
	witness Witness
}

type share struct {
	namespace string
	allowed   bool
}

var seed = maphash.MakeSeed()

func hash(c Call, w Witness) uint64 { return maphash.Comparable(seed, c) + uint64(w) }

// Add counts a record that has been named.
func (t *Table) Add(r *Record) {
	if e := t.entries[hash(r.Call, r.Witness)]; e != nil {
		e.Add(&r.Flow)
		return
	}
	if t.entries == nil {
		t.entries, t.pairs, t.shares, t.lost = map[uint64]*entry{}, map[uint64]int{}, map[share]int{}, map[share]int64{}
	}
	c, own := r.Call, share{r.Caller.Namespace, r.Verdict == Allowed}
	pair := hash(Call{
		Caller: anyAddress(c.Caller), Destination: anyAddress(c.Destination), Port: c.Port, Verdict: c.Verdict,
	}, r.Witness)
	roomy := len(t.entries) < MaxFlows*3/4 && t.shares[own] < maxShare*3/4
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
	e := t.entries[key]
	if e == nil {
		if len(t.entries) >= MaxFlows || t.shares[own] >= maxShare {
			if t.shares[own] < maxShare {
				own = share{}
			}
			t.lost[own]++
			return
		}
		c.Method, c.Host, c.Path = strings.Clone(c.Method), strings.Clone(c.Host), strings.Clone(c.Path)
		e = &entry{Flow{Call: c}, r.Witness}
		t.entries[key] = e
		t.pairs[pair]++
		t.shares[own]++
	}
	e.Add(&r.Flow)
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
	traffic := Traffic{Flows: reconcile(slices.Collect(maps.Values(t.entries)))}
	for own, n := range t.lost {
		whose := "The mesh has"
		if own.namespace != "" {
			whose = "The callers in namespace " + own.namespace + " have"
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
