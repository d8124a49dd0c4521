package analyze

import (
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// diagnostics passes on what the derivation has to say, which in a cluster is in conditions, Events and the log. To
// that it adds what was skipped in reading files.
//
// The checks of this package see more, such as the label that a selector nearly matches. Where one has reported a
// field, the derivation's message about the same field is left out.
func (a *analyzer) diagnostics() {
	type subject struct {
		object model.ID
		field  string
	}
	reported := map[subject]bool{}
	for _, d := range a.found {
		reported[subject{d.Object, d.Field}] = d.Field != ""
	}
	for _, d := range a.Diagnostics.All(a.ctx) {
		if d.Object.Kind == kinds.Pod.Name {
			d.Object = a.Origin(d.Object.Key)
		}
		if d = a.inContext(d); d.Severity != diag.None && !reported[subject{d.Object, d.Field}] {
			a.add(d.Object, d)
		}
	}
	for _, notice := range a.Notices {
		text := strings.ToUpper(notice.Text[:1]) + strings.TrimSuffix(notice.Text[1:], ".")
		a.add(notice.ID, diag.NoEffect("", "%s.", text))
	}
}
