package envoy

import (
	"cmp"
	_ "embed"
	"fmt"
	"net/url"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	httpstatev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file says where the stats logger finds each label. The caller's are in filter state, from its tunnel. The
// service's are in the metadata of the cluster, and the server's in that of the endpoint.

const unknown = "unknown"

// labelMetadata is the namespace of the metadata that has labels. With a dot, it also starts the keys of filter state.
const labelMetadata = "mz"

// The keys there. Each chain has them many times.
const (
	keyWorkload  = "w"
	keyNamespace = "n"
	keyPrincipal = "p"
	keyApp       = "a"
	keyVersion   = "v"
	keyCluster   = "c"

	keyHost             = "h"
	keyService          = "s"
	keyServiceNamespace = "t"
	keyProtocol         = "r"

	// These have the fallbacks for a workload's labels.
	keyUnknown = "u"
	keyLatest  = "l"
	// calledPrefix goes before the keys of the workload that a connection to a waypoint was addressed to.
	calledPrefix = "d"
)

// serverKeys are those that an endpoint has.
var serverKeys = []string{keyWorkload, keyNamespace, keyPrincipal, keyApp, keyVersion}

// label is a name, and the format of its value.
type label struct{ name, format string }

// peerFields has a value for each of [serverKeys].
func peerFields(p ir.Peer) map[string]*structpb.Value {
	return texts(keyWorkload, cmp.Or(p.Workload, unknown), keyNamespace, cmp.Or(p.Namespace, unknown),
		keyPrincipal, cmp.Or(p.Principal, unknown), keyApp, cmp.Or(p.App, unknown),
		keyVersion, cmp.Or(p.Version, unknown))
}

func serviceFields(u ir.Upstream) map[string]*structpb.Value {
	host, name, namespace := serviceLabels(u)
	return texts(keyHost, host, keyService, name, keyServiceNamespace, namespace)
}

// fixedLabel is the format of a value that is known already.
func fixedLabel(value string) string { return strings.ReplaceAll(cmp.Or(value, unknown), "%", "%%") }

func labelState(key string) string { return labelMetadata + "." + key }

func inLabelState(key string) string { return "%FILTER_STATE(" + labelState(key) + ":PLAIN)%" }

// constant keeps a fallback in filter state, since Envoy's formats cannot fall back on a text.
func constant(key, value string) *statev3.FilterStateValue {
	return state(labelState(key), "envoy.string", fixedLabel(value))
}

// firstOf reads a key of metadata by some command or, if that is missing, a key of filter state.
func firstOf(command, key, fallback string) string {
	return fmt.Sprintf(
		`%%COALESCE({"operators":[{"command":%q,"param":"%s:%s"},{"command":"FILTER_STATE","param":"%s:PLAIN"}]})%%`,
		command, labelMetadata, key, labelState(fallback))
}

// fallbacks has the filter state that [commonLabels] needs of a chain.
func fallbacks(m ir.Metrics) []*statev3.FilterStateValue {
	if m.Called == ir.CalledWorkload {
		return xdsproto.Each(serverKeys, func(key string) *statev3.FilterStateValue {
			return state(labelState(calledPrefix+key), "envoy.string", endpointField(key))
		})
	}
	host, name, namespace := serviceLabels(m.Called)
	values := []*statev3.FilterStateValue{
		constant(keyUnknown, unknown),
		constant(keyHost, host), constant(keyService, name), constant(keyServiceNamespace, namespace),
	}
	if m.Outbound {
		values = append(values, constant(keyLatest, model.LatestRevision))
	}
	return values
}

// commonLabels are those that requests and connections both have. As with Istio's filters, a workload's app and version
// are its canonical ones. Routed means that traffic can go to another service than the one that was called.
func commonLabels(m ir.Metrics, routed bool) []label {
	reporter, security, noRevision := "waypoint", "mutual_tls", keyUnknown
	source := inLabelState
	server := func(key, fallback string) string { return firstOf("UPSTREAM_METADATA", key, fallback) }
	service := func(key string) string { return firstOf("CLUSTER_METADATA", key, key) }
	switch {
	case m.Outbound:
		own := peerFields(m.Reporter)
		own[keyCluster] = structpb.NewStringValue(m.Reporter.Cluster)
		reporter, security, noRevision = "source", unknown, keyLatest
		source = func(key string) string { return fixedLabel(own[key].GetStringValue()) }
	case m.Called == ir.CalledWorkload:
		server = func(key, _ string) string { return inLabelState(calledPrefix + key) }
		service = func(string) string { return unknown }
	case !routed:
		called := serviceFields(m.Called)
		service = func(key string) string { return fixedLabel(called[key].GetStringValue()) }
	}
	return []label{
		{"reporter", reporter},
		{"source_workload", source(keyWorkload)},
		{"source_workload_namespace", source(keyNamespace)},
		{"source_principal", source(keyPrincipal)},
		{"source_app", source(keyApp)},
		{"source_version", source(keyVersion)},
		{"source_canonical_service", source(keyApp)},
		{"source_canonical_revision", source(keyVersion)},
		{"source_cluster", source(keyCluster)},
		{"destination_workload", server(keyWorkload, keyUnknown)},
		{"destination_workload_namespace", server(keyNamespace, keyUnknown)},
		{"destination_principal", server(keyPrincipal, keyUnknown)},
		{"destination_app", server(keyApp, keyUnknown)},
		{"destination_version", server(keyVersion, keyUnknown)},
		{"destination_canonical_service", server(keyApp, keyUnknown)},
		{"destination_canonical_revision", server(keyVersion, noRevision)},
		{"destination_cluster", fixedLabel(m.Reporter.Cluster)},
		{"destination_service", service(keyHost)},
		{"destination_service_name", service(keyService)},
		{"destination_service_namespace", service(keyServiceNamespace)},
		{"response_flags", "%RESPONSE_FLAGS%"},
		{"connection_security_policy", security},
	}
}

//go:embed stats_callers.lua
var callersScript string

// callerFilters are for the listener that ends tunnels. They tell a meter who is calling.
func callerFilters(meter ir.Meter) []*hcmv3.HttpFilter {
	switch meter {
	case ir.IstioFilters:
		return []*hcmv3.HttpFilter{peerMetadataFilter("downstream")}
	case ir.StatsLogger:
		values := xdsproto.Each(append([]string{keyCluster}, serverKeys...),
			func(key string) *statev3.FilterStateValue {
				return handOn(labelState(key), hashable, "%DYNAMIC_METADATA("+labelMetadata+":"+key+")%")
			})
		return []*hcmv3.HttpFilter{
			xdsproto.HTTPFilter("read_caller", &luav3.Lua{
				DefaultSourceCode: inline(callersScript), ClearRouteCache: wrapperspb.Bool(false),
			}),
			xdsproto.HTTPFilter("caller_labels", &httpstatev3.Config{OnRequestHeaders: values}),
		}
	}
	return nil
}

// baggage is the header in which a gateway names itself to a waypoint, as ztunnel names a pod. It is nil for no caller.
func baggage(caller *ir.Peer) []*corev3.HeaderValueOption {
	if caller == nil {
		return nil
	}
	var members []string
	for _, pair := range [...][2]string{
		{"k8s.cluster.name", caller.Cluster}, {"k8s.namespace.name", caller.Namespace},
		{"k8s.deployment.name", caller.Workload}, {"service.name", caller.App}, {"service.version", caller.Version},
	} {
		members = append(members, pair[0]+"="+url.QueryEscape(pair[1]))
	}
	return []*corev3.HeaderValueOption{
		{Header: &corev3.HeaderValue{Key: "baggage", Value: fixedLabel(strings.Join(members, ","))}},
	}
}
