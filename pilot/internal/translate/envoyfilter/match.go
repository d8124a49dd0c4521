package envoyfilter

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	api "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// proxyMatch is a patch's tests of a proxy.
type proxyMatch struct {
	version *regexp.Regexp
	// supported means that the version of some proxy that we support could match.
	supported bool
	namespace string
}

// isFor reports whether the patch applies to a proxy. One that is only foreseen may be of any supported release.
func (p *patch) isFor(proxy ir.Proxy) bool {
	switch m := p.proxies; {
	case m.namespace != "" && m.namespace != proxy.Namespace:
		return false
	case m.version == nil:
	case proxy.Foreseen && !m.supported,
		!proxy.Foreseen && (proxy.Version == "" || !m.version.MatchString(proxy.Version)):
		return false
	}
	switch p.context {
	case api.EnvoyFilter_GATEWAY:
		return proxy.Ingress
	case api.EnvoyFilter_SIDECAR_INBOUND:
		return !proxy.Ingress
	case api.EnvoyFilter_SIDECAR_OUTBOUND:
		return !proxy.Ingress && p.Target == ir.PatchCluster && !p.Operation.Adds()
	}
	return true
}

var actions = map[api.EnvoyFilter_RouteConfigurationMatch_RouteMatch_Action]ir.RouteAction{
	api.EnvoyFilter_RouteConfigurationMatch_RouteMatch_ROUTE:           ir.Forwards,
	api.EnvoyFilter_RouteConfigurationMatch_RouteMatch_REDIRECT:        ir.Redirects,
	api.EnvoyFilter_RouteConfigurationMatch_RouteMatch_DIRECT_RESPONSE: ir.Answers,
}

// readMatch says why the match can hold nowhere, if it cannot.
func (p *patch) readMatch(from *api.EnvoyFilter_EnvoyConfigObjectMatch) (idle string) {
	if p.context == api.EnvoyFilter_WAYPOINT {
		return "context WAYPOINT is not implemented, and a waypoint takes SIDECAR_INBOUND"
	}
	switch listener, table, cluster := from.GetListener(), from.GetRouteConfiguration(), from.GetCluster(); {
	case Listeners.has(p.Target):
		chain := listener.GetFilterChain()
		p.Match = ir.PatchMatch{
			Name: listener.GetName(), Port: listener.GetPortNumber(), ListenerFilter: listener.GetListenerFilter(),
			Chain: chain.GetName(), ServerName: chain.GetSni(), NetworkFilter: chain.GetFilter().GetName(),
			HTTPFilter: chain.GetFilter().GetSubFilter().GetName(),
		}
		if p.Target >= ir.PatchChain &&
			(chain.GetTransportProtocol()+chain.GetApplicationProtocols() != "" || chain.GetDestinationPort() != 0) {
			return "only a sidecar's filter chains match on transportProtocol, applicationProtocols or destinationPort"
		}
	case Routes.has(p.Target):
		p.Match = ir.PatchMatch{
			Name: table.GetName(), Port: table.GetPortNumber(), PortName: table.GetPortName(),
			Gateway: table.GetGateway(), VirtualHost: table.GetVhost().GetName(),
			Domain: table.GetVhost().GetDomainName(),
		}
		if route := table.GetVhost().GetRoute(); route != nil {
			p.Match.Route = &ir.RoutePick{Name: route.GetName(), Action: actions[route.GetAction()]}
		}
	default:
		p.Match = ir.PatchMatch{
			Name: cluster.GetName(), Port: cluster.GetPortNumber(), Service: cluster.GetService(),
			Subset: cluster.GetSubset(), OnlyInbound: p.context == api.EnvoyFilter_SIDECAR_INBOUND,
			OnlyOutbound: p.context == api.EnvoyFilter_SIDECAR_OUTBOUND,
		}
	}
	return ""
}

// versions compiles each proxyVersion of an object once, within one budget.
type versions struct {
	model.RegexChecker
	compiled map[string]proxyMatch
}

func (v *versions) compile(text string) (proxyMatch, error) {
	if m, done := v.compiled[text]; done {
		return m, nil
	}
	if err := v.Check(text); err != nil {
		return proxyMatch{}, err
	}
	version, err := regexp.Compile(text)
	if err == nil {
		v.compiled[text] = proxyMatch{version: version, supported: matchesSupported(version)}
	}
	return v.compiled[text], err
}

func (p *patch) readProxyMatch(from *api.EnvoyFilter_ProxyMatch, v *versions) (idle string) {
	const longest = 1024
	if text := from.GetProxyVersion(); len(text) > longest {
		return fmt.Sprintf("its proxyVersion is longer than %d characters", longest)
	} else if text != "" {
		var err error
		if p.proxies, err = v.compile(text); err != nil {
			p.fault = fault{p.field() + ".match.proxy.proxyVersion", "it is not RE2, or is too complex", "Correct it."}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(from.GetMetadata())) {
		if key == "NAMESPACE" && from.GetMetadata()[key] != "" {
			p.proxies.namespace = from.GetMetadata()[key]
		} else {
			p.fault = fault{
				p.field() + ".match.proxy.metadata", fmt.Sprintf("Mizzen does not match on the metadata %.60q", key),
				"Select the proxies with workloadSelector or targetRefs.",
			}
		}
	}
	return ""
}

func matchesSupported(version *regexp.Regexp) bool {
	const releases, patches = 20, 20
	for release := istiorelease.Oldest; release < istiorelease.Oldest+releases; release++ {
		for patch := range patches {
			if version.MatchString(fmt.Sprintf("%s.%d", release, patch)) {
				return true
			}
		}
		if version.MatchString(release.String() + "-dev") {
			return true
		}
	}
	return false
}
