package traffic

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

// Filter picks calls. Its zero value picks all.
type Filter struct {
	// Namespace and Names are those of the caller, the destination or the waypoint.
	Namespace string
	Names     []string
	Verdicts  []flow.Verdict
}

func (f Filter) hasParties(c flow.Call) bool {
	inNamespace := f.Namespace == "" || c.Caller.Namespace == f.Namespace || c.Destination.Namespace == f.Namespace ||
		strings.HasSuffix(c.Workload, "."+f.Namespace) || strings.HasSuffix(c.Via, "."+f.Namespace)
	return inNamespace && (f.Names == nil || slices.ContainsFunc(f.Names, func(name string) bool {
		return name == c.Caller.Name || name == c.Destination.Name || name == c.Workload || name == c.Via
	}))
}

func (f Filter) hasVerdict(v flow.Verdict) bool {
	return f.Verdicts == nil || slices.Contains(f.Verdicts, v)
}

// needs reports whether a record can be part of a call that is picked. One that is not allowed can hide or change
// others.
func (f Filter) needs(r *flow.Record) bool {
	return r.Verdict != flow.Allowed || f.hasVerdict(flow.Allowed)
}
