package analyze

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// This file is the table of the labels and annotations that the mesh reads.

// meshKey says where a label or an annotation has an effect.
type meshKey struct {
	// kinds lists where it is read. Values lists what it may be, unless that is anything.
	kinds, values []string
	// needs is a label without which it means nothing, on the same object or its namespace.
	needs string
}

var (
	enrollable = []string{"Namespace", "Pod", "Gateway"}
	bindable   = []string{"Namespace", "Pod", "Service", "ServiceEntry", "WorkloadEntry"}
	services   = []string{"Namespace", "Service", "ServiceEntry"}
	gateways   = []string{"Gateway", "GatewayClass"}
	pods       = []string{"Pod"}
	booleans   = []string{"true", "false"}
)

var meshLabels = map[string]meshKey{
	config.LabelDataplaneMode:        {kinds: enrollable, values: []string{"ambient", "none"}},
	config.LabelUseWaypoint:          {kinds: bindable},
	config.LabelUseWaypointNamespace: {kinds: bindable, needs: config.LabelUseWaypoint},
	config.LabelCanary:               {kinds: services, needs: config.LabelUseWaypoint},
	config.LabelCanaryNamespace:      {kinds: services, needs: config.LabelCanary},
	config.LabelIngressUseWaypoint:   {kinds: services, values: booleans, needs: config.LabelUseWaypoint},
	config.LabelWaypointFor:          {kinds: gateways},
	config.LabelAutoAllocate:         {kinds: []string{"ServiceEntry"}, values: booleans},
}

var meshAnnotations = map[string]meshKey{
	config.AnnotationCanaryWeight:             {kinds: services, needs: config.LabelCanary},
	config.AnnotationTrafficDistribution:      {kinds: services},
	envoyfilter.ReferencedServices:            {kinds: []string{envoyfilter.Kind}},
	config.AnnotationDryRun:                   {kinds: []string{"AuthorizationPolicy"}},
	config.AnnotationConnectStrategy:          {kinds: []string{"ServiceEntry"}},
	config.AnnotationInboundBinding:           {kinds: gateways},
	enrol.AnnotationRedirection:               {kinds: []string{"Pod", "ServiceEntry", "WorkloadEntry", "Gateway"}},
	"ambient.istio.io/bypass-inbound-capture": {kinds: pods},
	annotationDNS:                             {kinds: pods},
	"istio.io/reroute-virtual-interfaces":     {kinds: pods},
	"networking.istio.io/service-type":        {kinds: gateways},
	"networking.istio.io/address-type":        {kinds: gateways},
}

// inject is the label or annotation that asks for a sidecar, or for none.
const inject = "sidecar.istio.io/inject"

// annotationDNS says whether ztunnel answers a pod's DNS queries.
const annotationDNS = "ambient.istio.io/dns-capture"

// passiveKeys starts the keys of Istio's that programs write for themselves, or that any object may carry.
var passiveKeys = []string{
	"service.istio.io/", "topology.istio.io/", "gateway.istio.io/", "operator.istio.io/", "install.operator.istio.io/",
	"cni.istio.io/", "istio.io/config", "istio.io/tag", "istio.io/gateway-name", "istio.io/connectedAt",
	"istio.io/disconnectedAt", "istio.io/workloadController", config.LabelRevision, config.LabelTunnel,
	config.LabelTLSMode, config.AnnotationWorkloadGroup, annotationSuppress, inject,
}

// proxyKeys starts the annotations that a Gateway's proxy reads from its pod, which has those of the Gateway.
var proxyKeys = []string{"proxy.istio.io/config", "sidecar.istio.io/stats", "sidecar.istio.io/extraStatTags"}

// injectionKeys are the annotations that shape the pod of a gateway which a user deploys, or that injectors write.
var injectionKeys = []string{
	proxypod.AnnotationTemplates, proxypod.AnnotationStatus, "proxy.istio.io/overrides", "sidecar.istio.io/proxyImage",
	"sidecar.istio.io/logLevel", "sidecar.istio.io/componentLogLevel", "sidecar.istio.io/agentLogLevel",
	"sidecar.istio.io/bootstrapOverride",
}

// topologyKeys are Kubernetes' annotations that ask kube-proxy for nearby endpoints.
var topologyKeys = []string{corev1.AnnotationTopologyMode, corev1.DeprecatedAnnotationTopologyAwareHints}

func startsWithAny(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// isIstioKey reports whether a key's prefix is istio.io, or under it.
func isIstioKey(key string) bool {
	prefix, _, prefixed := strings.Cut(key, "/")
	return prefixed && strings.HasSuffix("."+prefix, ".istio.io")
}

// nearKey returns the key of a table that was probably meant. It also knows one by its name alone, under a wrong prefix
// of Istio's or none.
func nearKey(key string, table map[string]meshKey) string {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		prefix, name = "istio", key
	}
	meant := "istio.io/" + name
	generic := !prefixed && meant == config.AnnotationDryRun // Other programs have a dry-run too.
	if _, known := table[meant]; known && strings.Contains(prefix, "istio") && !generic {
		return meant
	}
	return reach.Closest(strings.ToLower(key), slices.Collect(maps.Keys(table)))
}
