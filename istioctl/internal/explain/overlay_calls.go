package explain

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// maxExamples is how many ports, requests and addresses the calls of a pair keep.
const maxExamples = 5

// callTable sums flows up into the lines that are drawn.
type callTable struct {
	*graphIndex
	sums        map[callKey]*callSum
	others      map[string]report.Other
	first, last time.Time
}

type callKey struct {
	from, to  string
	verdict   flow.Verdict
	plaintext bool
}

type callSum struct {
	report.Calls
	ports               frequencies[uint16]
	requests, addresses frequencies[string]
}

func newCallTable(index *graphIndex) *callTable {
	return &callTable{graphIndex: index, sums: map[callKey]*callSum{}, others: map[string]report.Other{}}
}

func (t *callTable) add(f *flow.Flow) {
	if !f.First.IsZero() && (t.first.IsZero() || f.First.Before(t.first)) {
		t.first = f.First
	}
	if f.Last.After(t.last) {
		t.last = f.Last
	}
	if f.IsOnward() && f.Verdict == flow.Allowed { // The call is drawn from its real caller.
		return
	}
	to, port := t.end(&f.Call)
	key := callKey{t.callerName(f.Caller), to, f.Verdict, f.Transport == report.Plaintext}
	sum := t.sums[key]
	if sum == nil {
		sum = &callSum{Calls: report.Calls{
			From: key.from, To: to, Verdict: string(f.Verdict), Plaintext: key.plaintext,
		}}
		t.sums[key] = sum
	}
	sum.add(f, port)
	if _, isAddress := t.block(f.Caller.Name); !isAddress {
		t.addOther(f.Caller)
	} else if f.Caller.Name != flow.ManyAddresses {
		sum.addresses.add(printable.Line(f.Caller.Name), f.Count)
	}
	if to == report.CalledAddresses && f.Destination.Name != flow.ManyAddresses {
		sum.addresses.add(printable.Line(f.Destination.Name), f.Count)
	}
}

// end picks the box that a call is drawn to, which is the one that its permission is drawn to.
func (t *callTable) end(c *flow.Call) (name string, port uint16) {
	service := t.service(c)
	workload, workloadPort := t.workload(c)
	switch {
	case workload != nil && (service == nil || c.IsOnward() || !t.callable[service.Name] && c.Caller.Role == ""):
		return workload.Name, workloadPort
	case service != nil:
		return service.Name, c.Port
	}
	if _, isAddress := t.block(c.Destination.Name); isAddress {
		return report.CalledAddresses, c.Port
	}
	to, port := c.Destination, c.Port
	if c.Workload != "" {
		to.Name, port = c.Workload, cmp.Or(c.WorkloadPort, port)
	}
	t.addOther(to)
	return otherName(to), port
}

func (t *callTable) addOther(p flow.Party) {
	if t.nodes[p.Name] == nil {
		name := otherName(p)
		t.others[name] = report.Other{
			Name: name, Namespace: printable.Line(p.Namespace), Role: cmp.Or(t.others[name].Role, string(p.Role)),
		}
	}
}

func (s *callSum) add(f *flow.Flow, port uint16) {
	s.Count += f.Count
	if f.Verdict == flow.Allowed && f.Status >= 500 {
		s.ServerErrors += f.Count
	}
	if f.Reason != "" && (s.Reason == "" || f.Last.After(s.Last)) {
		s.Reason, s.Rules = printable.Line(f.Reason), f.Rules
	}
	if f.Last.After(s.Last) {
		s.Last = f.Last
	}
	if s.Via == "" {
		s.Via = printable.Line(f.Via)
	}
	if port != 0 {
		s.ports.add(port, f.Count)
	}
	if text := requestText(f.Request); text != "" {
		s.requests.add(text, f.Count)
	}
}

// requestText writes as much as is known of "GET shop.example.com/cart (200)".
func requestText(r flow.Request) string {
	r.Path = withHost(r.Host, r.Path)
	text := r.String()
	if r.Status != 0 && text == "" {
		text = "status " + strconv.Itoa(int(r.Status))
	} else if r.Status != 0 {
		text += " (" + strconv.Itoa(int(r.Status)) + ")"
	}
	return printable.Line(text)
}

func (t *callTable) observed() *report.Observed {
	o := &report.Observed{First: t.first, Last: t.last, Calls: make([]report.Calls, 0, len(t.sums))}
	for _, sum := range t.sums {
		sum.Ports, sum.Requests, sum.Addresses = sum.ports.top(), sum.requests.top(), sum.addresses.top()
		o.Calls = append(o.Calls, sum.Calls)
	}
	slices.SortFunc(o.Calls, func(a, b report.Calls) int {
		if order := cmp.Or(strings.Compare(a.To, b.To), strings.Compare(a.From, b.From),
			strings.Compare(a.Verdict, b.Verdict)); order != 0 || a.Plaintext == b.Plaintext {
			return order
		} else if a.Plaintext {
			return 1
		}
		return -1
	})
	for _, name := range slices.Sorted(maps.Keys(t.others)) {
		o.Others = append(o.Others, t.others[name])
	}
	return o
}

// frequencies counts values. Its zero value is ready to use.
type frequencies[T cmp.Ordered] struct{ counts map[T]int64 }

func (f *frequencies[T]) add(value T, n int64) {
	if f.counts == nil {
		f.counts = map[T]int64{}
	}
	f.counts[value] += n
}

// sorted has the most frequent first.
func (f *frequencies[T]) sorted() []T {
	return slices.SortedFunc(maps.Keys(f.counts), func(a, b T) int {
		return cmp.Or(cmp.Compare(f.counts[b], f.counts[a]), cmp.Compare(a, b))
	})
}

func (f *frequencies[T]) top() []T { return f.sorted()[:min(len(f.counts), maxExamples)] }
