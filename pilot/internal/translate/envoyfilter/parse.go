package envoyfilter

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	api "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// ReferencedServices is an annotation that lists the services which a patch calls, as HOST or NAMESPACE/HOST.
const ReferencedServices = "envoyfilter.istio.io/referenced-services"

// Filter is one EnvoyFilter.
type Filter struct {
	model.Age
	Attachment attach.Attachment

	generation int64
	digest     uint64
	priority   int32
	unreadable string
	services   []string
	// patches leaves out those that have no effect anywhere. Notes says why.
	patches []*patch
	notes   []diag.Diagnostic
}

func (f *Filter) equal(other *Filter) bool { return f.digest == other.digest }

// Hosts lists those of the services that its patches call.
func (f *Filter) Hosts() (hosts []string) {
	hosts = slices.Clone(f.services)
	for _, p := range f.patches {
		for _, cluster := range p.clusters {
			hosts = append(hosts, cluster[strings.LastIndex(cluster, "|")+1:])
		}
	}
	return hosts
}

type patch struct {
	ir.Patch
	context api.EnvoyFilter_PatchContext
	proxies proxyMatch
	// fault is set if it cannot be applied anywhere.
	fault fault
	// clusters has the names of services' clusters that are in its value.
	clusters []string
	asGuest  guestPatch
	// limiters has the name of each filter for rate limits that it has settings for.
	limiters []string
	// mistakes count only if some proxy gets the patch.
	mistakes []diag.Diagnostic
}

func (p *patch) field() string { return fmt.Sprintf("spec.configPatches[%d]", p.Index) }

// weight counts a value many times if it goes into every route, virtual host or cluster, and a few times if it goes
// into the routes of one name or one virtual host.
func (p *patch) weight(guest bool) int {
	const many, few = 64, 8
	m := p.Match
	narrow := m.VirtualHost+m.Domain+m.Service != "" || m.Route != nil && m.Route.Name != "" ||
		p.Target == ir.PatchCluster && m.Name != ""
	switch {
	case guest || p.Target <= ir.PatchTable || p.Target != ir.PatchRoute && p.Operation.Adds():
	case !narrow:
		return many * len(p.Value)
	case p.Target == ir.PatchRoute && p.Operation.Merges():
		return few * len(p.Value)
	}
	return len(p.Value)
}

func parse(key model.Key, object *model.EnvoyFilter, root string) *Filter {
	spec := object.Spec
	f := &Filter{
		Age:        model.Age{Created: object.Created, Key: key},
		Attachment: attach.To(key.Namespace, spec.GetWorkloadSelector().GetLabels(), spec.GetTargetRefs(), root),
		generation: object.Generation, priority: spec.GetPriority(), unreadable: object.Unreadable,
	}
	listed := object.Annotations.Get(ReferencedServices)
	for service := range strings.SplitSeq(listed, ",") {
		if service = strings.TrimSpace(service); service != "" {
			f.services = append(f.services, service[strings.LastIndex(service, "/")+1:])
		}
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(spec)
	f.digest = xxhash.Sum64(fmt.Append(encoded, object.UID, f.Created, f.generation, f.unreadable, listed, root))
	if limit.Spec(spec) != nil { // It is too large to read, and may have a guard anywhere.
		f.patches = []*patch{{Patch: ir.Patch{Target: ir.PatchChain, Effect: guard}}}
		return f
	}
	versions := &versions{compiled: map[string]proxyMatch{}}
	for i, from := range spec.GetConfigPatches() {
		f.add(i, from, spec, versions)
	}
	f.addFaultFilter(spec)
	return f
}

var targets = map[api.EnvoyFilter_ApplyTo]ir.PatchTarget{
	api.EnvoyFilter_LISTENER: ir.PatchListener, api.EnvoyFilter_LISTENER_FILTER: ir.PatchListenerFilter,
	api.EnvoyFilter_FILTER_CHAIN: ir.PatchChain, api.EnvoyFilter_NETWORK_FILTER: ir.PatchNetworkFilter,
	api.EnvoyFilter_HTTP_FILTER: ir.PatchHTTPFilter, api.EnvoyFilter_ROUTE_CONFIGURATION: ir.PatchTable,
	api.EnvoyFilter_VIRTUAL_HOST: ir.PatchVirtualHost, api.EnvoyFilter_HTTP_ROUTE: ir.PatchRoute,
	api.EnvoyFilter_CLUSTER: ir.PatchCluster,
}

var operations = map[api.EnvoyFilter_Patch_Operation]ir.PatchOperation{
	api.EnvoyFilter_Patch_MERGE: ir.Merge, api.EnvoyFilter_Patch_MERGE_AND_REPLACE_LIST: ir.MergeReplacingLists,
	api.EnvoyFilter_Patch_ADD: ir.Append, api.EnvoyFilter_Patch_INSERT_FIRST: ir.InsertFirst,
	api.EnvoyFilter_Patch_INSERT_BEFORE: ir.InsertBefore, api.EnvoyFilter_Patch_INSERT_AFTER: ir.InsertAfter,
	api.EnvoyFilter_Patch_REPLACE: ir.Replace, api.EnvoyFilter_Patch_REMOVE: ir.Remove,
}

func isFilter(target ir.PatchTarget) bool {
	return target == ir.PatchListenerFilter || target == ir.PatchNetworkFilter || target == ir.PatchHTTPFilter
}

func (f *Filter) add(index int, from *api.EnvoyFilter_EnvoyConfigObjectPatch, spec *api.EnvoyFilter, v *versions) {
	target, known := targets[from.GetApplyTo()]
	operation, valid := operations[from.GetPatch().GetOperation()]
	p := &patch{
		Patch: ir.Patch{Index: index, Target: target, Operation: operation}, context: from.GetMatch().GetContext(),
	}
	value, idle := from.GetPatch().GetValue(), ""
	switch {
	case from.GetApplyTo() == api.EnvoyFilter_EXTENSION_CONFIG:
		idle = unusedExtension(value, spec)
	case !known:
		idle = "applyTo " + from.GetApplyTo().String() + " is not implemented"
	case !valid || value == nil && operation != ir.Remove:
		idle = "it has no operation or no value"
	default:
		p.Name = value.GetFields()["name"].GetStringValue()
		idle = cmp.Or(p.readMatch(from.GetMatch()), p.readProxyMatch(from.GetMatch().GetProxy(), v),
			p.idleOperation(from.GetApplyTo()))
	}
	if idle != "" {
		f.notes = append(f.notes, diag.NoEffect(p.field(), "%s has no effect, as in Istio: %s.", p.field(), idle))
	}
	if idle != "" || !known {
		return
	}
	if operation != ir.Remove {
		value = inlineExtension(value, spec)
		f.readValue(p, from.GetApplyTo(), value)
	}
	if target == ir.PatchVirtualHost && operation.Adds() {
		for _, domain := range value.GetFields()["domains"].GetListValue().GetValues() {
			p.Domains = append(p.Domains, strings.ToLower(domain.GetStringValue()))
		}
	}
	p.Effect, p.asGuest = effectOf(p, value), forGuest(p, from.GetApplyTo(), value)
	if cause, remedy := unsupported(p, value, spec); cause != "" && p.fault.cause == "" {
		p.fault = fault{p.field(), cause, remedy}
	}
	p.mistakes = append(p.readLimits(value), p.diagnosePlace(spec)...)
	f.patches = append(f.patches, p)
}

// clusterName finds istiod's names for the clusters of services, even inside a script.
var clusterName = regexp.MustCompile(`(outbound|inbound-vip)\|[0-9]{1,5}\|[a-z0-9/-]*\|[a-zA-Z0-9*][a-zA-Z0-9.-]*`)

func (f *Filter) readValue(p *patch, to api.EnvoyFilter_ApplyTo, value *structpb.Struct) {
	encoded, skipped, err := envoyjson.Encode(to, value)
	field := p.field() + ".patch.value"
	if err != nil {
		p.fault = fault{field, "its value cannot be read: " + err.Error(), "Correct the value."}
		return
	}
	if p.Value = encoded; skipped != "" {
		f.notes = append(f.notes, diag.NoEffect(field, "A part of %s has no effect, as in Istio: %s.", field, skipped))
	}
	envoyjson.Walk(value, func(_ string, v *structpb.Value) {
		p.clusters = append(p.clusters, clusterName.FindAllString(v.GetStringValue(), -1)...)
	})
	p.clusters = slices.Compact(slices.Sorted(slices.Values(p.clusters)))
	if p.Target == ir.PatchCluster && p.Operation.Adds() {
		p.clusters = slices.DeleteFunc(p.clusters, func(name string) bool { return name == p.Name })
	}
}

// ownClusters are the names of those that a proxy has of itself.
var ownClusters = strings.Fields(`
	agent connect_originate encap flush_timer main_internal prometheus_stats refusal_log sds-grpc xds-grpc`)

// idleOperation says why Istio does nothing with an operation, if it does nothing.
func (p *patch) idleOperation(to api.EnvoyFilter_ApplyTo) string {
	anchor := p.anchor()
	switch op := p.Operation; {
	case isFilter(p.Target) && op == ir.MergeReplacingLists:
		return "a filter takes MERGE, and not MERGE_AND_REPLACE_LIST"
	case isFilter(p.Target) && anchor == "" &&
		(op >= ir.Replace || op == ir.Merge && p.Target == ir.PatchListenerFilter):
		return "its match names no filter"
	case p.Target == ir.PatchTable && !op.Merges():
		return "a ROUTE_CONFIGURATION can only be merged into"
	case op == ir.Replace && !isFilter(p.Target) && p.Target != ir.PatchVirtualHost:
		return "REPLACE is not implemented for " + to.String()
	case p.Target == ir.PatchCluster && op.Adds() && (p.Name == "" || slices.Contains(ownClusters, p.Name)):
		return "the cluster has no name, or the name of one of the proxy's own"
	}
	return ""
}

// anchor names the filter that the patch is placed by, or changes.
func (p *patch) anchor() string {
	switch p.Target {
	case ir.PatchListenerFilter:
		return p.Match.ListenerFilter
	case ir.PatchNetworkFilter:
		return p.Match.NetworkFilter
	}
	return p.Match.HTTPFilter
}

func isExtension(p *api.EnvoyFilter_EnvoyConfigObjectPatch) bool {
	return p.GetApplyTo() == api.EnvoyFilter_EXTENSION_CONFIG &&
		p.GetPatch().GetOperation() == api.EnvoyFilter_Patch_ADD
}

func nameOf(value *structpb.Struct) string { return value.GetFields()["name"].GetStringValue() }

// inlineExtension gives a filter the settings that it would ask for, if the same object has them.
func inlineExtension(value *structpb.Struct, spec *api.EnvoyFilter) *structpb.Struct {
	if envoyjson.Field(value, "config_discovery") == nil {
		return value
	}
	for _, other := range spec.GetConfigPatches() {
		settings := envoyjson.Field(other.GetPatch().GetValue(), "typed_config")
		if isExtension(other) && nameOf(other.GetPatch().GetValue()) == nameOf(value) && settings != nil {
			value = proto.CloneOf(value)
			delete(value.Fields, "config_discovery")
			delete(value.Fields, "configDiscovery")
			value.Fields["typed_config"] = settings
			break
		}
	}
	return value
}

func unusedExtension(value *structpb.Struct, spec *api.EnvoyFilter) string {
	if slices.ContainsFunc(spec.GetConfigPatches(), func(p *api.EnvoyFilter_EnvoyConfigObjectPatch) bool {
		own := p.GetPatch().GetValue()
		return nameOf(own) == nameOf(value) && envoyjson.Field(own, "config_discovery") != nil
	}) {
		return ""
	}
	return "no filter in this object asks for that extension"
}

// addFaultFilter gives a gateway Envoy's fault filter if a patch has settings for that. istiod always writes one, and
// we do only where VirtualServices can attach.
func (f *Filter) addFaultFilter(spec *api.EnvoyFilter) {
	const name = httpFilter + "fault"
	needed := slices.ContainsFunc(f.patches, func(p *patch) bool { return p.Operation.Merges() && p.anchor() == name })
	for _, p := range spec.GetConfigPatches() {
		envoyjson.Walk(p.GetPatch().GetValue(), func(field string, _ *structpb.Value) {
			needed = needed || field == name
		})
	}
	if !needed {
		return
	}
	value, _ := structpb.NewStruct(map[string]any{"name": name, "typed_config": map[string]any{
		"@type": "type.googleapis.com/envoy.extensions.filters.http.fault.v3.HTTPFault",
	}})
	p := &patch{context: api.EnvoyFilter_GATEWAY, Patch: ir.Patch{
		Index: -1, Target: ir.PatchHTTPFilter, Operation: ir.Replace, Match: ir.PatchMatch{HTTPFilter: name},
		Name: name,
	}}
	p.Value, _, _ = envoyjson.Encode(api.EnvoyFilter_HTTP_FILTER, value)
	f.patches = slices.Insert(f.patches, 0, p)
}
