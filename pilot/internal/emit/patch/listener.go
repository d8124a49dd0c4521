package patch

import (
	"fmt"
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

const managerFilter = "envoy.filters.network.http_connection_manager"

// Listener is one as patches know it.
type Listener struct {
	name string
	port uint16
	// tunnels marks one that carries HBONE. A patch has to name it.
	tunnels bool
	// serverNames has those of a gateway's chains, by the name of each chain.
	serverNames map[string][]string
}

// Services is the listener in which istiod has the chains of a waypoint's services and of its workloads.
var Services = Listener{name: envoy.Main}

// terminating is where tunnels to a waypoint end.
var terminating = Listener{name: "connect_terminate", port: 15008, tunnels: true}

// WaypointListener returns the one that has a name at a waypoint.
func WaypointListener(name string) Listener {
	switch name {
	case envoy.Main, envoy.Direct:
		return Services
	case terminating.name:
		return terminating
	}
	return Listener{name: name, tunnels: true}
}

// EdgeListener returns one of a gateway. istiod has one chain for all the hosts of a server, or of a rule for TLS, so
// a patch that names one of those hosts applies to them all.
func EdgeListener(name string, from ir.EdgeListener) Listener {
	type shared struct {
		table string
		split *ir.Split
	}
	sharedBy := func(chain ir.EdgeChain) (by shared) {
		if chain.HTTP != nil {
			by.table = chain.HTTP.Table
		} else if chain.TCP != nil {
			by.split = chain.TCP.Split
		}
		return by
	}
	names := map[shared][]string{}
	for _, chain := range from.Chains {
		if chain.ServerName != "*" {
			names[sharedBy(chain)] = append(names[sharedBy(chain)], chain.ServerName)
		}
	}
	l := Listener{name: name, port: from.Port, serverNames: map[string][]string{}}
	for _, chain := range from.Chains {
		l.serverNames[envoy.EdgeChainName(chain)] = names[sharedBy(chain)]
	}
	return l
}

func (l Listener) matches(m *ir.PatchMatch) bool {
	return isOr(m.Name, l.name) && isOr(m.Port, uint32(l.port)) && (!l.tunnels || m.Name != "" || m.Port != 0)
}

// chainMatcher takes our name for a chain.
func (l Listener) chainMatcher(name string) func(*ir.PatchMatch) bool {
	istiods := istiodsChainName(name)
	return func(m *ir.PatchMatch) bool {
		return l.matches(m) && isOr(m.Chain, istiods) && isOrIn(m.ServerName, l.serverNames[name])
	}
}

// istiodsChainName is empty for a gateway's chain.
func istiodsChainName(own string) string {
	own = strings.Replace(own, "|tcp"+envoy.Checked, "|tcp", 1)
	switch parts := strings.Split(own, "|"); {
	case len(parts) == 1:
		return own
	case parts[0] == envoy.Direct:
		return envoy.Direct + "-" + parts[1]
	case len(parts) > 4:
		return fmt.Sprintf("%s|%s|%s|%s", parts[0], parts[1], parts[4], parts[3])
	}
	return ""
}

// Listener patches a whole one.
func (s Set) Listener(l Listener, base *resource.Resource) (*resource.Resource, []Hit) {
	if len(s) == 0 {
		return base, nil
	}
	return Apply(base, func(r *Run) *resource.Resource {
		out := &listenerv3.Listener{}
		must(base.Decode(out))
		out.FilterChains = r.chains(s, l, out.GetFilterChains())
		r.listener(s, l, out)
		return resource.New(resource.Other, base.Name, out)
	})
}

// Destinations patches the chains of one service at a waypoint.
func (r *Run) Destinations(s Set, written envoy.Destinations) envoy.Destinations {
	if len(s) == 0 {
		return written
	}
	return written.Edited(func(own []*listenerv3.FilterChain) []*listenerv3.FilterChain {
		return r.chains(s, Services, own)
	})
}

// AroundChains patches a listener whose chains have been patched already.
func (r *Run) AroundChains(s Set, l Listener, written *resource.Resource) *resource.Resource {
	if !r.any(s, ir.PatchListener, l.matches) && !r.any(s, ir.PatchListenerFilter, l.matches) {
		return written
	}
	out := &listenerv3.Listener{}
	must(written.Decode(out))
	r.listener(s, l, out)
	return resource.New(resource.Other, written.Name, out)
}

func (r *Run) any(s Set, target ir.PatchTarget, matches func(*ir.PatchMatch) bool) bool {
	for range r.steps(s, target, matches) {
		return true
	}
	return false
}

// listener closes every chain of one that is to be removed.
func (r *Run) listener(set Set, l Listener, out *listenerv3.Listener) {
	name, closed := out.GetName(), false
	for s := range r.steps(set, ir.PatchListener, l.matches) {
		switch {
		case s.failed:
			closed = s.closes() || closed
		case s.Operation == ir.Remove:
			s.shut()
			closed = true
		default:
			s.hitIf(true)
			merge(out, decode[listenerv3.Listener](s.Value), s.Operation)
		}
	}
	filters := listenerFilters{filters: out.GetListenerFilters()}
	for s := range r.steps(set, ir.PatchListenerFilter, l.matches) {
		closed = s.closes() || closed
		filters.edit(s, s.Match.ListenerFilter)
		filters.merge(s, s.Match.ListenerFilter)
	}
	out.Name, out.ListenerFilters = name, filters.result()
	if own := out.GetFilterChains(); closed {
		out.FilterChains = nil
		for _, chain := range own {
			out.FilterChains = append(out.FilterChains, r.close(l, chain)...)
		}
	}
	if matcher := out.GetFilterChainMatcher(); matcher != nil {
		out.FilterChainMatcher = envoy.ChooseClosed(matcher, out.GetFilterChains())
	}
}

// close returns a chain with no filters, whose connections Envoy closes.
//
// After a refusal, the server tells the culprit by which EnvoyFilter Envoy does without. So the others' patches have to
// stay in the listener, in a chain that no connection is given.
func (r *Run) close(l Listener, chain *listenerv3.FilterChain) []*listenerv3.FilterChain {
	const unused = "unused|"
	if len(chain.GetFilters()) == 0 || strings.HasPrefix(chain.GetName(), unused) {
		return []*listenerv3.FilterChain{chain}
	}
	closed := []*listenerv3.FilterChain{envoy.ClosedChain(chain.GetName(), r.cause())}
	if r.Whole() || l.tunnels { // That has no matcher, so Envoy takes only one chain.
		return closed
	}
	chain.Name = unused + chain.GetName()
	return append(closed, chain)
}

// chains returns patched copies of those that some patch is for.
func (r *Run) chains(set Set, l Listener, own []*listenerv3.FilterChain) (out []*listenerv3.FilterChain) {
	for _, chain := range own {
		matches := l.chainMatcher(chain.GetName())
		if len(chain.GetFilters()) == 0 || !r.any(set, ir.PatchChain, matches) &&
			!r.any(set, ir.PatchNetworkFilter, matches) && !r.any(set, ir.PatchHTTPFilter, matches) {
			out = append(out, chain)
			continue
		}
		chain = proto.CloneOf(chain)
		if slices.Contains([]bool{
			r.chain(set, matches, chain), r.networkFilters(set, matches, chain), r.httpFilters(set, matches, chain),
		}, true) {
			out = append(out, r.close(l, chain)...)
		} else {
			out = append(out, chain)
		}
	}
	return out
}

// chain merges into one. Like the next two, it reports whether the chain has to be closed.
func (r *Run) chain(set Set, matches func(*ir.PatchMatch) bool, chain *listenerv3.FilterChain) (closed bool) {
	name := chain.GetName()
	for s := range r.steps(set, ir.PatchChain, matches) {
		switch own, added := chain.GetTransportSocket(), decode[listenerv3.FilterChain](s.Value); {
		case s.failed:
			closed = s.closes() || closed
		case s.Operation == ir.Remove:
			s.shut()
			closed = true
		case sameSocket(own, added.GetTransportSocket()):
			s.hitIf(mergeSettings(own.GetTypedConfig(), added.GetTransportSocket().GetTypedConfig()))
		default:
			s.hitIf(true)
			merge(chain, added, s.Operation)
		}
	}
	chain.Name = name
	return closed
}

func (r *Run) networkFilters(set Set, matches func(*ir.PatchMatch) bool, chain *listenerv3.FilterChain) (closed bool) {
	list := networkFilters{filters: chain.GetFilters()}
	if list.find(managerFilter) < 0 {
		list.expect(statsFilter)
		list.expect(exchangeFilter, list.filters[0].GetName())
	}
	for s := range r.steps(set, ir.PatchNetworkFilter, matches) {
		anywhere := s.Match.NetworkFilter == "" || s.Operation == ir.Append || s.Operation == ir.InsertFirst
		closed = (anywhere || list.find(s.Match.NetworkFilter) >= 0) && s.closes() || closed
		list.edit(s, s.Match.NetworkFilter)
	}
	for s := range r.steps(set, ir.PatchNetworkFilter, matches) {
		list.merge(s, s.Match.NetworkFilter)
	}
	chain.Filters = list.result()
	return closed
}

func (r *Run) httpFilters(set Set, inChain func(*ir.PatchMatch) bool, chain *listenerv3.FilterChain) (closed bool) {
	matches := func(m *ir.PatchMatch) bool { return inChain(m) && isOr(m.NetworkFilter, managerFilter) }
	for _, f := range chain.GetFilters() {
		manager := &hcmv3.HttpConnectionManager{}
		if f.GetName() != managerFilter || !r.any(set, ir.PatchHTTPFilter, matches) ||
			f.GetTypedConfig().UnmarshalTo(manager) != nil {
			continue
		}
		filters := istiodsHTTPFilters(manager.GetHttpFilters())
		for s := range r.steps(set, ir.PatchHTTPFilter, matches) {
			closed = s.closes() || closed
			filters.edit(s, s.Match.HTTPFilter)
		}
		for s := range r.steps(set, ir.PatchHTTPFilter, matches) {
			filters.merge(s, s.Match.HTTPFilter)
		}
		manager.HttpFilters = filters.result()
		f.GetTypedConfig().Value = resource.Marshal(nil, manager)
	}
	return closed
}
