package validation

import (
	"errors"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
)

// EnvoyFilter refuses what Istio's webhook refuses. It cannot check the settings of a type that we do not link.
func EnvoyFilter(spec *networkingapi.EnvoyFilter) error {
	if err := oneAttachment(spec.GetWorkloadSelector() != nil, nil, spec.GetTargetRefs()); err != nil {
		return err
	}
	var c checker
	for key, value := range entries(spec.GetWorkloadSelector().GetLabels()) {
		if key == "" || strings.Contains(key+value, "*") {
			c.refuse("spec.workloadSelector.labels", "%q: %q has an empty key or a wildcard", key, value)
		}
	}
	for path, p := range items("spec.configPatches", spec.GetConfigPatches()) {
		switch patch := p.GetPatch(); {
		case p.GetMatch().GetContext() == networkingapi.EnvoyFilter_WAYPOINT:
		case p.GetApplyTo() == networkingapi.EnvoyFilter_INVALID:
			c.refuse(path+".applyTo", "is required")
		case patch.GetOperation() == networkingapi.EnvoyFilter_Patch_INVALID:
			c.refuse(path+".patch.operation", "is required")
		case patch.GetValue() == nil && patch.GetOperation() != networkingapi.EnvoyFilter_Patch_REMOVE:
			c.refuse(path+".patch.value", "is required, except for REMOVE")
		default:
			c.patchMatch(path+".match", p.GetApplyTo(), p.GetMatch())
			if _, _, err := envoyjson.Encode(p.GetApplyTo(), patch.GetValue()); err != nil &&
				!errors.Is(err, envoyjson.ErrNoType) {
				c.refuse(path+".patch.value", "%v", err)
			}
		}
	}
	return c.err()
}

func (c *checker) patchMatch(
	path string, to networkingapi.EnvoyFilter_ApplyTo, m *networkingapi.EnvoyFilter_EnvoyConfigObjectMatch,
) {
	const longestVersion = 1024 // Istio ignores a patch with a longer one.
	if version := m.GetProxy().GetProxyVersion(); len(version) <= longestVersion {
		if err := c.expressions.Check(version); err != nil {
			c.refuse(path+".proxy.proxyVersion", "%v", err)
		}
	}
	needs := func(name string, has bool) {
		if m.GetObjectTypes() != nil && !has {
			c.refuse(path, "has to be a %s match, since applyTo is %s", name, to)
		}
	}
	switch to {
	case networkingapi.EnvoyFilter_LISTENER, networkingapi.EnvoyFilter_FILTER_CHAIN,
		networkingapi.EnvoyFilter_NETWORK_FILTER, networkingapi.EnvoyFilter_HTTP_FILTER:
		needs("listener", m.GetListener() != nil)
		c.filterMatch(path+".listener.filterChain.filter", to, m.GetListener().GetFilterChain().GetFilter())
	case networkingapi.EnvoyFilter_ROUTE_CONFIGURATION, networkingapi.EnvoyFilter_VIRTUAL_HOST,
		networkingapi.EnvoyFilter_HTTP_ROUTE:
		needs("routeConfiguration", m.GetRouteConfiguration() != nil)
	case networkingapi.EnvoyFilter_CLUSTER:
		needs("cluster", m.GetCluster() != nil)
	default:
	}
}

func (c *checker) filterMatch(
	path string, to networkingapi.EnvoyFilter_ApplyTo, m *networkingapi.EnvoyFilter_ListenerMatch_FilterMatch,
) {
	const manager = "envoy.filters.network.http_connection_manager"
	switch sub := m.GetSubFilter(); {
	case m == nil:
	case m.GetName() == "":
		c.refuse(path+".name", "is required")
	case sub == nil:
	case to != networkingapi.EnvoyFilter_HTTP_FILTER:
		c.refuse(path+".subFilter", "is only for applyTo HTTP_FILTER")
	case m.GetName() != manager && m.GetName() != "envoy.http_connection_manager":
		c.refuse(path+".name", "has to be %s, since there is a subFilter", manager)
	case sub.GetName() == "":
		c.refuse(path+".subFilter.name", "is required")
	}
}
