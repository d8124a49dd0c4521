package envoyfilter

import (
	"slices"

	"google.golang.org/protobuf/types/known/structpb"
	api "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

const (
	httpFilter = "envoy.filters.http."
	rbacFilter = httpFilter + "rbac"

	managerFilter = "envoy.filters.network.http_connection_manager"
	tcpFilter     = "envoy.filters.network.tcp_proxy"
)

// unsupported says why we cannot apply a patch that Istio would, if we cannot.
func unsupported(p *patch, value *structpb.Struct, spec *api.EnvoyFilter) (cause, remedy string) {
	const useGateway, usePolicy = "Add a listener or a server to the Gateway instead.", "Use an AuthorizationPolicy."
	has := func(name string) bool { return envoyjson.Field(value, name) != nil }
	adds := func(name string) bool {
		return slices.ContainsFunc(spec.GetConfigPatches(), func(other *api.EnvoyFilter_EnvoyConfigObjectPatch) bool {
			return other.GetApplyTo() == api.EnvoyFilter_HTTP_FILTER && nameOf(other.GetPatch().GetValue()) == name &&
				other.GetPatch().GetOperation() != api.EnvoyFilter_Patch_MERGE
		})
	}
	switch anchor, merges := p.anchor(), p.Operation.Merges(); {
	case p.Operation.Adds() && (p.Target == ir.PatchListener || p.Target == ir.PatchChain),
		p.Target == ir.PatchListener && (has("filter_chains") || has("default_filter_chain")):
		return "Mizzen does not add listeners or filter chains", useGateway
	case p.Target == ir.PatchListener && has("filter_chain_matcher"),
		p.Target == ir.PatchChain && has("filter_chain_match"):
		return "Mizzen picks filter chains in another way than istiod", useGateway
	case merges && anchor == rbacFilter && !adds(anchor):
		return "Mizzen has other filters for authorization than istiod", usePolicy
	case merges && anchor == "istio.alpn":
		return "Mizzen does not use the filter " + anchor, "Remove the patch."
	}
	// Envoy would wait for ever for a resource that we do not have, and keep the old listener meanwhile.
	causes := map[string]string{}
	envoyjson.Walk(value, func(name string, v *structpb.Value) {
		switch object := v.GetStructValue(); {
		case name == "config_discovery":
			causes["a filter asks for an extension that this object does not add"] = "Put its settings in typed_config."
		case (name == "sds_config" || name == "vhds" || name == "scoped_routes") && usesADS(object):
			causes["its "+name+
				" asks the control plane, which has no such resource"] = "Read it from a file in the pod."
		case name == "typed_per_filter_config" && object.GetFields()[rbacFilter] != nil && !adds(rbacFilter):
			causes["Mizzen has other filters for authorization than istiod"] = usePolicy
		case name == "http_uri" && envoyjson.Field(object, "cluster") == nil && envoyjson.Field(object, "uri") != nil:
			causes["it has an http_uri with no cluster, and pilot-agent does not fetch that"] = "Use a WasmPlugin."
		}
	})
	for found, cure := range causes {
		if found > cause {
			cause, remedy = found, cure
		}
	}
	return cause, remedy
}

func usesADS(source *structpb.Struct) (uses bool) {
	envoyjson.Walk(source, func(name string, _ *structpb.Value) { uses = uses || name == "ads" || name == "self" })
	return uses
}
