// Package diag has the one type in which the derivation tells users what it could not honour of their objects.
//
// Status, Events, the log, the webhook's warnings, analyze and the takeover survey all show these diagnostics, and
// none has rules of its own about what is supported.
package diag

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Diagnostic is one thing to say about one object.
type Diagnostic struct {
	// Object is filled in where the derivation gathers an object's diagnostics.
	Object model.ID
	// Field is the path of the part that it is about, such as spec.rules[0]. It is empty for the whole object.
	Field    string
	Code     Code
	Severity Severity
	// Message says what happens, and Remedy what to do about it. Both are whole sentences.
	Message, Remedy string

	// Status is set if it belongs in a condition of the object.
	Status Status
	// Feature names what Istio does here and Mizzen does not, if traffic depends on that. It stops a takeover.
	Feature string
	// Standalone means that it follows from the object and the mesh settings alone, so the webhook can give it.
	Standalone bool
	// Quiet keeps it out of the log, because the object may be meant that way, or may be waiting for another object.
	Quiet bool
}

// Severity says how grave a diagnostic is.
type Severity uint8

// The severities. A diagnostic with None reports no problem: it only fills in a condition, or names a feature.
const (
	None Severity = iota
	Info
	Warning
	Error
)

// New returns a diagnostic with its code's usual remedy.
func New(code Code, severity Severity, format string, args ...any) Diagnostic {
	return Diagnostic{Code: code, Severity: severity, Message: fmt.Sprintf(format, args...), Remedy: remedies[code]}
}

// Differs warns that a field takes effect in another way than it says.
func Differs(field, format string, args ...any) Diagnostic {
	return New(NotAsWritten, Warning, format, args...).At(field)
}

// NoEffect warns that a field changes no proxy's behaviour.
func NoEffect(field, format string, args ...any) Diagnostic {
	return New(Ignored, Warning, format, args...).At(field)
}

// Quietly keeps it out of the log.
func (d Diagnostic) Quietly() Diagnostic {
	d.Quiet = true
	return d
}

// At sets the field.
func (d Diagnostic) At(field string) Diagnostic {
	d.Field = field
	return d
}

// WithRemedy replaces the code's usual remedy.
func (d Diagnostic) WithRemedy(remedy string) Diagnostic {
	d.Remedy = remedy
	return d
}

// Lacking sets the feature of Istio's that Mizzen lacks.
func (d Diagnostic) Lacking(feature string) Diagnostic {
	d.Feature = feature
	return d
}

// Standalone marks each of list as following from its object and the mesh settings alone.
func Standalone(list ...Diagnostic) []Diagnostic {
	for i := range list {
		list[i].Standalone = true
	}
	return list
}

// Distinct is [Abridge] for diagnostics that were found in no fixed order, some of them twice.
func Distinct(list []Diagnostic) []Diagnostic {
	slices.SortFunc(list, func(a, b Diagnostic) int { return cmp.Compare(a.Message, b.Message) })
	return Abridge(slices.Compact(list))
}

// Logged reports whether it belongs in the log.
func (d Diagnostic) Logged() bool { return d.Severity != None && !d.Quiet }

// String names the object and gives the message.
func (d Diagnostic) String() string { return d.Object.String() + ": " + d.Message }

// Compare orders diagnostics by their objects.
func Compare(a, b Diagnostic) int {
	return cmp.Or(strings.Compare(a.Object.Kind, b.Object.Kind), a.Object.Key.Compare(b.Object.Key))
}

// MaxAlike is how many diagnostics an object gets from one check, however many of its rules share a fault.
const MaxAlike = 8

// Abridge cuts a list down to [MaxAlike] diagnostics and a last one that counts the rest. That one is as grave as the
// gravest of them. Those that name a missing feature stay, once for each feature.
func Abridge(list []Diagnostic) []Diagnostic {
	if len(list) <= MaxAlike {
		return list
	}
	kept, features := list[:MaxAlike:MaxAlike], map[string]bool{"": true}
	for _, d := range kept {
		features[d.Feature] = true
	}
	rest := list[MaxAlike]
	for _, d := range list[MaxAlike:] {
		rest.Severity = max(rest.Severity, d.Severity)
		if !features[d.Feature] {
			kept, features[d.Feature] = append(kept, d), true
		}
	}
	if len(kept) == len(list) {
		return kept
	}
	rest.Field, rest.Feature = "", ""
	rest.Message = fmt.Sprintf("There are %d more messages like these.", len(list)-len(kept))
	return append(kept, rest)
}

// maxNamed is how many names a message lists.
const maxNamed = 4

// Some lists a few names for a message, in order and without repeats, and counts the rest.
func Some(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxNamed+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}

// Clauses joins up to [MaxAlike] clauses for a message, and counts the rest.
func Clauses(clauses []string) string {
	if len(clauses) > MaxAlike {
		clauses = append(clauses[:MaxAlike:MaxAlike], fmt.Sprint(len(clauses)-MaxAlike, " more"))
	}
	return strings.Join(clauses, "; ")
}
