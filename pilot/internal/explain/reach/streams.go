package reach

import (
	"fmt"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
)

// This file follows a connection that a proxy passes on unread.

func (p passage) stream() forwarding {
	var groups routeGroups
	passes := p.byServerName(yes, &groups)
	return forwarding{groups.next, passes}
}

// byServerName follows the split for the server name, or else the chain's own route or upstream. Its parameters are
// as in [passage.firstMatch].
func (p passage) byServerName(when *cond, groups *routeGroups) *cond {
	splits := hostnames[*ir.Split]{gatewayapi.AnyHost: p.tcp.Split}
	for _, named := range p.tcp.ByServerName {
		splits[named.ServerName] = named.Split
	}
	var passes []*cond
	for _, choice := range splits.choices(p.request.serverName, p.request.serverTopic()) {
		split, source := splits[choice.name], ""
		if split != nil {
			source = ruleName(ir.Route{Source: split.Source})
		}
		g := groups.add(fmt.Sprint(split), source, and(when, choice.when), func() []*hop { return p.toSplit(split) })
		passes = append(passes, and(choice.when, g.passes))
	}
	return or(passes...)
}

// toSplit goes to the chain's upstream if split is nil.
func (p passage) toSplit(split *ir.Split) (hops []*hop) {
	if split == nil {
		return p.toCluster(p.upstream)
	}
	closed := func(format string) []*hop {
		return p.endsHere(p.onward.faultOf(split.Source, "the %s closes the connection, since "+format,
			p.role,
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
