package envoy

import (
	"slices"
	"strconv"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Destinations has the filter chains of some destinations, so that a change to one service does not write all again.
type Destinations map[*ir.Destination]destination

type destination struct {
	chains []*listenerv3.FilterChain
	choice *xdsmatcherv3.Matcher_OnMatch
}

// NewDestinations writes the chains of each destination.
func NewDestinations(list []*ir.Destination) Destinations {
	out := make(Destinations, len(list))
	for _, d := range list {
		var all []*listenerv3.FilterChain
		byPort := map[string]*xdsmatcherv3.Matcher_OnMatch{}
		for _, port := range d.Ports {
			chains, choice := portChains(port)
			all, byPort[strconv.Itoa(int(port.Number))] = append(all, chains...), choice
		}
		var otherPorts *xdsmatcherv3.Matcher_OnMatch
		if d.Exclusive {
			otherPorts = toChain(refused)
		}
		out[d] = destination{all, byValue(&inputsv3.DestinationPortInput{}, byPort, otherPorts)}
	}
	return out
}

// Edited returns a copy with other chains. Edit must keep each name or else use [ClosedChain], and must not change
// what it is given.
func (d Destinations) Edited(edit func([]*listenerv3.FilterChain) []*listenerv3.FilterChain) Destinations {
	out := make(Destinations, len(d))
	for key, written := range d {
		written.chains = edit(written.chains)
		written.choice = ChooseClosed(written.choice, written.chains)
		out[key] = written
	}
	return out
}

// MainListener is the listener for services. Written has all its destinations.
func MainListener(services ir.Listener, written Destinations) *resource.Resource {
	l := internalListener(Main)
	var rules []ir.Authorization
	for _, d := range services.Destinations {
		l.FilterChains = append(l.FilterChains, written[d].chains...)
		rules = append(rules, matchedRules(d.Ports...)...)
	}
	addRefusalChains(l, rules)
	addListenerLogs(l, services.Logs)
	for _, lookup := range slices.Backward(services.Lookups) {
		l.FilterChainMatcher = byAddress(lookup, written, l.GetFilterChainMatcher())
	}
	addInspectors(l, services)
	return encode(l)
}

func directListener(workloads ir.Listener) *listenerv3.Listener {
	chains, choice := portChains(*workloads.Default, setState(
		handOn(stateDestination, "", "%DOWNSTREAM_LOCAL_ADDRESS%"),
		handOn(stateIdentities, hashable, endpointField(fieldIdentities)),
		handOn(stateUID, hashable, endpointField(fieldUID))))
	l := internalListener(Direct, chains...)
	l.FilterChainMatcher = choice.GetMatcher()
	addRefusalChains(l, matchedRules(*workloads.Default))
	addListenerLogs(l, workloads.Logs)
	addInspectors(l, workloads)
	return l
}

func addInspectors(l *listenerv3.Listener, from ir.Listener) {
	if len(from.ServerNameDetection) > 0 {
		l.ListenerFilters = append(l.ListenerFilters, tlsInspector(from.ServerNameDetection))
	}
	l.ListenerFilters = append(l.ListenerFilters, httpInspector(from.NoHTTPDetection))
}
