package policy

import (
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/printable"
)

// Accepted is the type of the condition that says how far ztunnel enforces an AuthorizationPolicy.
const Accepted = "ZtunnelAccepted"

// The reasons of [Accepted].
const (
	ReasonAccepted    = "Accepted"
	ReasonUnsupported = "UnsupportedValue"
	ReasonInvalid     = "InvalidValue"
)

// report gathers the ways in which ztunnel's enforcement differs from a policy's text.
type report struct {
	notes   []diag.Diagnostic
	seen    map[string]bool
	invalid bool
}

func (r *report) add(d diag.Diagnostic) {
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	d.Message = printable.Line(d.Message)
	if !r.seen[d.Message] {
		r.notes, r.seen[d.Message] = append(r.notes, d), true
	}
}

// unsupported notes something valid that ztunnel cannot do.
func (r *report) unsupported(field, format string, args ...any) {
	r.add(diag.New(diag.NotAsWritten, diag.Warning, format, args...).At(field))
}

// broken notes something that has no meaning.
func (r *report) broken(field, format string, args ...any) {
	r.invalid = true
	r.add(diag.New(diag.NotAsWritten, diag.Error, format, args...).At(field))
}

// diagnostics makes up the condition [Accepted]. Applied says whether ztunnel takes the policy's action at all.
func (r *report) diagnostics(applied bool) []diag.Diagnostic {
	if len(r.notes) == 0 {
		return []diag.Diagnostic{diag.Holds(Accepted, ReasonAccepted, "ztunnel enforces this policy as it is written.")}
	}
	reason := ReasonUnsupported
	if r.invalid {
		reason = ReasonInvalid
	}
	notes := diag.Standalone(diag.In(Accepted, diag.Abridge(r.notes)...)...)
	notes[0] = notes[0].Sets(Accepted, applied && !r.invalid, reason)
	return notes
}
