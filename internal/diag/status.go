package diag

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Status places a diagnostic in a condition of its object.
type Status struct {
	// Type is the condition's. Parent is, for a route, the index of the parent that the condition is about.
	Type   string
	Parent int
	// Holds and Reason count only in the first diagnostic of a condition. The others just add to its message.
	Holds  bool
	Reason string
}

// Holds returns a diagnostic that makes a condition true, and reports no problem.
func Holds(condition, reason, message string) Diagnostic {
	return Diagnostic{Message: message, Status: Status{Type: condition, Holds: true, Reason: reason}}
}

// Fails returns a diagnostic that makes a condition false, and reports no problem. The message may be left to the
// diagnostics that follow.
func Fails(condition, reason, message string) Diagnostic {
	return Diagnostic{Message: message, Status: Status{Type: condition, Reason: reason}}
}

// Sets makes d the first diagnostic of a condition.
func (d Diagnostic) Sets(condition string, holds bool, reason string) Diagnostic {
	d.Status = Status{Type: condition, Holds: holds, Reason: reason}
	return d
}

// In makes each of list add to the message of a condition.
func In(condition string, list ...Diagnostic) []Diagnostic {
	for i := range list {
		list[i].Status.Type = condition
	}
	return list
}

// InStatus gives each warning or error in list that has no condition to [model.ConfigWarning], so that the object's
// status leaves nothing out. The reason is the code.
func InStatus(list []Diagnostic) {
	for i := range list {
		if d := &list[i]; d.Severity >= Warning && d.Status.Type == "" {
			d.Status.Type, d.Status.Holds = model.ConfigWarning, true
			d.Status.Reason = cmp.Or(d.Status.Reason, string(d.Code))
		}
	}
}

// Condition is what an object's diagnostics make of one condition in its status.
type Condition struct {
	Status
	Message string
}

// Conditions joins an object's diagnostics into its conditions, in the order of their first diagnostics.
func Conditions(list []Diagnostic) (conditions []Condition) {
	for _, d := range list {
		if d.Status.Type == "" {
			continue
		}
		if d.Status.Type == model.ConfigWarning {
			d.Message += " " + d.Remedy
		}
		at := slices.IndexFunc(conditions, func(c Condition) bool {
			return c.Type == d.Status.Type && c.Parent == d.Status.Parent
		})
		if at < 0 {
			conditions = append(conditions, Condition{d.Status, d.Message})
		} else {
			conditions[at].Message = strings.TrimSpace(conditions[at].Message + " " + d.Message)
		}
	}
	return conditions
}
