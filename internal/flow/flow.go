// Package flow turns what the mesh's proxies have written down into flows: who called whom, and what came of it.
//
// A line of a log or of a page of counters becomes a [Record], and a [Namer] gives that the names that users know. A
// call often has several records, from both of its ends and from a waypoint between them. A [Joiner] makes one line of
// those, and a [Table] counts them once.
//
// Callers choose some of the text in a record, so nothing here trusts it, and everything that is kept has a bound.
package flow

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// Verdict says what came of a call.
type Verdict string

// The verdicts. A call that its server has answered is Allowed, whatever the answer. Refused is the work of a policy or
// a rate limit, and Failed is any other end, such as a Service with no endpoint.
const (
	Allowed Verdict = "allowed"
	Refused Verdict = "refused"
	Failed  Verdict = "failed"
)

// The reasons that a [Namer] has to tell from the rest.
const (
	NoEndpoint  = "no endpoint is ready"
	RateLimited = "it is over a rate limit"
)

// Role says what kind of proxy a workload is. It is empty for an application.
type Role string

// The roles.
const (
	Waypoint Role = "waypoint"
	Gateway  Role = "gateway"
)

// The names of a [Party] that is no one workload, service or address.
const (
	// Unknown is a party that the record does not name.
	Unknown = "unknown"
	// ManyAddresses stands for the addresses that a [Table] has no room to tell apart.
	ManyAddresses = "addresses"
)

// Party is one end of a call.
type Party struct {
	// Name is as can-reach takes it: TYPE/NAME.NAMESPACE, a ServiceEntry's host or an IP address. A caller of which
	// only the identity is known is sa/NAME.NAMESPACE.
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Role      Role   `json:"role,omitempty"`
	// Gateway is the waypoint or the ingress gateway that a proxy belongs to, as NAME.NAMESPACE.
	Gateway string `json:"gateway,omitempty"`
}

// Call is what the calls of a [Flow] have in common.
type Call struct {
	Caller Party `json:"caller"`
	// Identity is the principal that the caller has proved, if the record has it.
	Identity string `json:"identity,omitempty"`
	// Destination and Port are what was called: a service, a workload or an address. Counters have no port, so it is 0
	// if the service has several.
	Destination Party  `json:"destination"`
	Port        uint16 `json:"port,omitempty"`
	// Via is the workload of the waypoint that the call went to.
	Via string `json:"via,omitempty"`
	// Workload and WorkloadPort are where the call ended, if that is known.
	Workload     string `json:"workload,omitempty"`
	WorkloadPort uint16 `json:"workloadPort,omitempty"`
	// Transport is one of [report.MutualTLS], [report.TLS] and [report.Plaintext], or empty if nothing was sent.
	Transport string `json:"transport,omitempty"`
	Request
	Verdict Verdict `json:"verdict"`
}

// Request is zero for a connection. Counters have only a status.
type Request struct {
	Method string `json:"method,omitempty"`
	Host   string `json:"host,omitempty"`
	// Path has no query string. With Prefix, it stands for many paths that start with it.
	Path   string `json:"path,omitempty"`
	Prefix bool   `json:"prefix,omitempty"`
	Status uint16 `json:"status,omitempty"`
}

// Flow is one call, or several that are alike. Its JSON form is printed and saved, so fields may be added and never
// renamed.
type Flow struct {
	Call
	// Reason and Rules say why the latest of the calls was refused or failed.
	Reason string        `json:"reason,omitempty"`
	Rules  []report.Rule `json:"decidedBy,omitempty"`
	Count  int64         `json:"count"`
	// Open is how many of the calls are connections that have not ended.
	Open int64 `json:"open,omitempty"`
	// First and Last are when the first call began and the last one ended. A proxy's counters have neither.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// Latency has the durations that are known.
	Latency Histogram `json:"latency,omitempty"`
}

// IsOnward reports whether the call is a waypoint's own, which it makes for another caller.
func (c Call) IsOnward() bool { return c.Caller.Role == Waypoint }

// IsHidden reports whether the call is only a hop of others, which stand for it.
func (c Call) IsHidden() bool { return c.IsOnward() && c.Verdict == Allowed }

// Target writes the destination with its port.
func (c Call) Target() string {
	if c.Port == 0 {
		return c.Destination.Name
	}
	return net.JoinHostPort(c.Destination.Name, strconv.Itoa(int(c.Port)))
}

// String writes the method and the path, as far as they are known.
func (r Request) String() string {
	if r.Prefix {
		return strings.TrimSpace(r.Method + " " + r.Path + "*")
	}
	return strings.TrimSpace(r.Method + " " + r.Path)
}

// Compare orders calls by their destinations, and then by their callers.
func (c Call) Compare(o Call) int {
	return cmp.Or(
		cmp.Compare(c.Destination.Namespace, o.Destination.Namespace),
		cmp.Compare(c.Destination.Name, o.Destination.Name), cmp.Compare(c.Port, o.Port),
		cmp.Compare(c.Caller.Namespace, o.Caller.Namespace), cmp.Compare(c.Caller.Name, o.Caller.Name),
		cmp.Compare(c.Identity, o.Identity), cmp.Compare(c.Via, o.Via), cmp.Compare(c.Transport, o.Transport),
		cmp.Compare(c.Host, o.Host), cmp.Compare(c.Path, o.Path), cmp.Compare(c.Method, o.Method),
		cmp.Compare(strconv.FormatBool(c.Prefix), strconv.FormatBool(o.Prefix)),
		cmp.Compare(c.Verdict, o.Verdict), cmp.Compare(c.Status, o.Status), cmp.Compare(c.Workload, o.Workload),
		cmp.Compare(c.WorkloadPort, o.WorkloadPort))
}

// Tally says how many calls there were, and when the last one was.
func (f *Flow) Tally() string {
	text := fmt.Sprintf("%d calls", f.Count)
	if f.Count == 1 {
		text = "1 call"
	}
	switch {
	case f.Count == 0:
		return "its calls are not logged"
	case f.Open > 0:
		return fmt.Sprintf("%s, %d still open", text, f.Open)
	case f.Last.IsZero():
		return text + " in the proxies' counters"
	}
	return text + ", the last at " + f.Last.UTC().Format(time.RFC3339)
}

// Add counts the calls of another flow as its own.
func (f *Flow) Add(other *Flow) {
	if other.Reason != "" && (f.Reason == "" || other.Last.After(f.Last)) {
		f.Reason, f.Rules = other.Reason, other.Rules
	}
	f.Count, f.Open = f.Count+other.Count, f.Open+other.Open
	f.cover(other)
	f.Latency.Merge(other.Latency)
}

// cover widens the flow's times to take in those of another.
func (f *Flow) cover(other *Flow) {
	if !other.First.IsZero() && (f.First.IsZero() || other.First.Before(f.First)) {
		f.First = other.First
	}
	if other.Last.After(f.Last) {
		f.Last = other.Last
	}
}

// Gap is something that the flows may lack.
type Gap struct {
	Text string `json:"text"`
	// Lost means that records exist, and could not be read or kept.
	Lost bool `json:"lost,omitempty"`
}

// MaxEnumerated is how many names a sentence has.
const MaxEnumerated = 5

// Enumerate lists the first of some names for a sentence, each once.
func Enumerate(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if more := len(names) - MaxEnumerated; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:MaxEnumerated], ", "), more)
	}
	return strings.Join(names, ", ")
}

// Traffic is the distinct flows of some time, in the order of [Call.Compare].
type Traffic struct {
	Flows []Flow
	Gaps  []Gap
}

// Break is a flow that a change would refuse. Its reason and its rules are those after the change.
type Break struct {
	Flow
	// When is set if that depends on something that the records do not have. It follows the word "if".
	When string `json:"when,omitempty"`
}

// Impact is what a change would have done to some traffic.
type Impact struct {
	// Judged counts the flows that had got through, and that the change has been tried on.
	Judged int     `json:"judged"`
	Broken []Break `json:"broken"`
	// Unjudged has the flows that had got through, and that cannot be followed in the mesh as it is. Their reasons say
	// why.
	Unjudged []Flow `json:"unjudged,omitempty"`
	Gaps     []Gap  `json:"gaps,omitempty"`
}

// Wish says which policies to suggest.
type Wish struct {
	// Namespace is empty for the whole mesh.
	Namespace string
	// HTTP asks for methods and paths at waypoints.
	HTTP bool
}
