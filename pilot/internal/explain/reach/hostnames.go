package reach

import (
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
)

// hostnames has a value for each of some names, which may start with a wildcard. A proxy picks the narrowest that
// covers the one that it is asked for.
type hostnames[V any] map[string]V

// find returns the name that is picked, or * if none covers host.
func (h hostnames[V]) find(host string) string {
	for name := range gatewayapi.Widening(host) {
		if _, has := h[name]; has {
			return name
		}
	}
	return gatewayapi.AnyHost
}

// at returns the value that is picked, or zero.
func (h hostnames[V]) at(host string) V { return h[h.find(host)] }

// choices says when each name is picked. host is nil if it is not known.
func (h hostnames[V]) choices(host *string, about topic) []nameChoice {
	if host != nil {
		return []nameChoice{{h.find(*host), yes}}
	}
	names := slices.Sorted(maps.Keys(h))
	names = slices.DeleteFunc(names, func(name string) bool { return name == gatewayapi.AnyHost })
	return narrowest(append(names, gatewayapi.AnyHost), about)
}

// nameChoice is one of some hostnames, and the condition on which a proxy picks it.
type nameChoice struct {
	name string
	when *cond
}

// narrowest says when each of some hostnames is the narrowest that covers an unknown one. They may have wildcards.
func narrowest(names []string, about topic) (choices []nameChoice) {
	covered, narrower := map[string]*cond{}, map[string][]*cond{}
	for _, name := range names {
		if suffix, wild := strings.CutPrefix(name, "*"); !wild {
			covered[name] = about.matching(ir.Exact(name))
		} else if covered[name] = yes; suffix != "" {
			covered[name] = about.matching(ir.Suffix(suffix))
		}
	}
	for _, name := range names {
		for wider := range gatewayapi.Widening(name) {
			if wider != name && covered[wider] != nil {
				narrower[wider] = append(narrower[wider], covered[name])
				break
			}
		}
	}
	for _, name := range names {
		choices = append(choices, nameChoice{name, and(covered[name], not(or(narrower[name]...)))})
	}
	return choices
}
