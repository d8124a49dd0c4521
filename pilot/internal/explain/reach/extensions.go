package reach

import (
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// extend makes a decision unknown if users' own code or settings on the chain could change it.
func (p passage) extend(d decision) decision {
	var names []string
	for _, filter := range p.filters {
		if e, is := filter.(ir.Extended); is && (e.Opens || d.ok != no) {
			names = append(names, e.Source.String())
		}
	}
	if names == nil {
		return d
	}
	name := diag.Some(names)
	passes := maybe(topic{name: name}, admits, "the request")
	if d.ok == no {
		return because(passes, "%s, but %s could change that", d.reason(), name)
	}
	return because(and(d.ok, passes), "the %s runs %s, which this command cannot judge", p.role, name)
}
