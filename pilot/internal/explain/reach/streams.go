package reach

import (
	"fmt"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
)

// This file follows a connection that a proxy passes on unread.

// stream follows the TLSRoute for the server name, or else the chain's own route or upstream.
func (p passage) stream() forwarding {
	splits, names := map[string]*ir.Split{gatewayapi.AnyHost: p.tcp.Split}, []string{gatewayapi.AnyHost}
	for _, named := range p.tcp.ByServerName {
		splits[named.ServerName], names = named.Split, append(names, named.ServerName)
	}
	var groups routeGroups
	var passes []*cond
	for _, choice := range narrowest(names, theServer) {
		split, source := splits[choice.name], model.ID{}
		if split != nil {
			source = split.Source
		}
		g := groups.add(fmt.Sprint(source), source, choice.when, func() []*hop { return p.toSplit(split) })
		passes = append(passes, and(choice.when, g.passes))
	}
	if passAll(groups.next) == yes { // The solver does not know that the choices cover every name.
		return forwarding{groups.next, yes}
	}
	return forwarding{groups.next, or(passes...)}
}

// toSplit goes to the chain's upstream if split is nil.
func (p passage) toSplit(split *ir.Split) (hops []*hop) {
	if split == nil {
		return p.toCluster(p.upstream)
	}
	closed := func(format string) []*hop {
		return p.endsHere(p.onward.faultOf(split.Source, "the waypoint closes the connection, since "+format,
			split.Source))
	}
	for _, backend := range split.Backends {
		if backend.Invalid {
			hops = append(hops, closed("a backend of %s cannot be used")...)
		} else {
			hops = append(hops, p.toCluster(backend.Upstream)...)
		}
	}
	if hops == nil {
		return closed("%s has no backend")
	}
	return hops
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
