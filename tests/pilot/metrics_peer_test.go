package pilot

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	udpav1 "github.com/cncf/xds/go/udpa/type/v1"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	statsapi "istio.io/api/envoy/extensions/stats"

	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// meteredObjects has a Service and a ServiceEntry behind a waypoint and a gateway, and Telemetry in each layer.
func meteredObjects() []string {
	telemetry := func(namespace, metrics string) string {
		return `{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {name: all, namespace: ` + namespace +
			`}, spec: {metrics: [` + metrics + `]}}`
	}
	service := func(name, ports string, pod harness.Pod) string {
		return harness.Documents(pod.YAML(), fmt.Sprintf(
			`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %s}, spec: {selector: {app: %s},
    ports: %s}}`,
			name, pod.App, ports),
			fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {namespace: shop, name: %s, labels: {kubernetes.io/service-name: %[1]s,
    endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io}}, ports: %s,
  endpoints: [{addresses: [%s], targetRef: {kind: Pod, namespace: shop, name: %s}}]}`,
				name, ports, pod.IPs[0], pod.Name))
	}
	const ports = "[{name: http, port: 80}, {name: tcp, port: 90}]"
	return []string{
		harness.Namespace("shop", "istio.io/use-waypoint: edge"), readyEdge.YAML(),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: edge},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]},
  status: {addresses: [{type: Hostname, value: edge.shop.svc.cluster.local}]}}`,
		`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: edge,
    labels: {gateway.istio.io/managed: istio.io-mesh-controller}},
  spec: {selector: {gateway.networking.k8s.io/gateway-name: edge}, ports: [{name: mesh, port: 15008}]}}`,
		service("cart", ports, harness.Pod{
			Name: "cart-1", App: "cart", Labels: "version: v1", IPs: []string{"10.1.0.1"},
		}),
		service("next", ports, harness.Pod{Name: "next-1", App: "next", IPs: []string{"10.1.0.2"}, Unenrolled: true}),
		service("quiet", ports, harness.Pod{Name: "quiet-1", App: "quiet", IPs: []string{"10.1.0.3"}}),
		`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {namespace: shop, name: outside},
  spec: {hosts: [api.example.com], addresses: [192.0.2.1], resolution: DNS,
    ports: [{number: 80, name: http, protocol: HTTP}]}}`,
		meteredGateway.YAML(),
		`{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {namespace: shop, name: door},
  spec: {selector: {app: door}, servers: [{hosts: ["*"], port: {number: 8080, name: http, protocol: HTTP}},
    {hosts: ["*"], port: {number: 9090, name: tcp, protocol: TCP}}]}}`,
		`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: shop, name: door},
  spec: {hosts: ["*"], gateways: [door], tcp: [{route: [{destination: {host: next, port: {number: 90}}}]}],
    http: [{route: [{weight: 50, destination: {host: cart, port: {number: 80}}},
    {weight: 50, destination: {host: api.example.com}}]}]}}`,
		// Istio's chart names this provider in the mesh settings, and istiod has no default without that.
		telemetry("istio-system", `{providers: [{name: prometheus}], reportingInterval: 1.5s, overrides: [
  {tagOverrides: {host: {value: request.host}, source_app: {operation: REMOVE}}},
  {match: {metric: RESPONSE_SIZE, mode: SERVER}, disabled: true}]}`),
		telemetry("shop", `{overrides: [{match: {metric: REQUEST_SIZE, mode: CLIENT}, disabled: true},
  {match: {metric: REQUEST_COUNT}, tagOverrides: {port: {value: "string(destination.port)"},
    source_app: {value: "'x'"}}}]}`),
		metricsOn("Service", "cart", `{overrides: [{match: {metric: RESPONSE_SIZE}, disabled: false},
  {match: {metric: TCP_SENT_BYTES}, tagOverrides: {peer: {value: "filter_state.upstream_peer.app"}}}]}`),
		metricsOn("Service", "quiet", `{overrides: [{disabled: true}]}`),
	}
}

var meteredGateway = harness.Pod{
	Name: "door-1", App: "door", Labels: "istio: ingressgateway", IPs: []string{"10.1.9.2"}, Unenrolled: true,
}

// istiosProxy is the node of a pod of Istio's image, which lists Istio's filters among its extensions.
func istiosProxy(role string, pod harness.Pod, labels ...string) *corev3.Node {
	node := harness.Node(role, pod.IPs[0], pod.Name+".shop", "NAMESPACE", "shop", "ISTIO_VERSION", "1.32.0",
		"CLUSTER_ID", "Kubernetes", "ENABLE_HBONE", "true")
	node.Metadata.Fields["LABELS"] = structpb.NewStructValue(
		harness.Node("", "", "", append(labels, "app", pod.App)...).GetMetadata())
	node.Extensions = []*corev3.Extension{{Name: "envoy.hashable_string"}, {TypeUrls: []string{
		"stats.PluginConfig", "io.istio.http.peer_metadata.Config",
		"envoy.tcp.metadataexchange.config.MetadataExchange",
	}}}
	return node
}

// Istio's image cannot run here. So this compares all that its filters for metrics are given.
func TestIstiosMetricsFiltersGetWhatIstiodGivesThem(t *testing.T) {
	istiod := harness.Peer(t, "ISTIOD_BIN")
	must(t, harness.SharedCluster(t).Become(t.Context(), harness.Documents(meteredObjects()...)))
	nodes := map[string]*corev3.Node{
		"waypoint": istiosProxy("waypoint", readyEdge, "gateway.networking.k8s.io/gateway-name", "edge"),
		"gateway":  istiosProxy("router", meteredGateway, "istio", "ingressgateway"),
	}
	follow := func(p *harness.Plane) func() map[string]string {
		streams, configs := map[string][]<-chan arrival{}, map[string]waypointConfig{}
		for role, node := range nodes {
			plain := grpc.WithTransportCredentials(insecure.NewCredentials())
			streams[role] = append(streams[role], followAsEnvoy(t, p.XDS, node, plain), followWorkloads(t, p, node))
			configs[role] = waypointConfig{}
		}
		return func() map[string]string {
			facts := map[string]string{}
			for role, config := range configs {
				for _, stream := range streams[role] {
					for len(stream) > 0 {
						config.apply((<-stream).response)
					}
				}
				for subject, value := range meteringOf(t, config) {
					facts[role+" "+subject] = value
				}
			}
			return facts
		}
	}
	mizzen := harness.OnCluster(t, harness.PlaneOptions{})
	read := follow(mizzen.Plane)
	var ours map[string]string
	eventually(t, func() error {
		ours = read()
		// Chains, clusters, endpoints and Workloads, of both proxies.
		for _, subject := range []string{
			"waypoint chain connect_terminate", "waypoint chain 80 cart", "waypoint chain 90 quiet",
			"waypoint cluster 80 api", "waypoint endpoints 90 next", "waypoint endpoints 80 quiet",
			"waypoint workload cart-1",
			"gateway chain 0.0.0.0_8080", "gateway chain 0.0.0.0_9090", "gateway cluster 80 cart",
			"gateway endpoints 80 api", "gateway endpoints 80 cart", "gateway endpoints 90 next",
			"gateway workload next-1",
		} {
			if _, has := ours[subject]; !has {
				return fmt.Errorf("there is no %s among %v", subject, slices.Sorted(maps.Keys(ours)))
			}
		}
		return nil
	})
	mizzen.Stop() // Or else the two would overwrite each other's status.

	read = follow(harness.OnCluster(t, harness.PlaneOptions{Program: istiod}).Plane)
	eventually(t, func() (err error) {
		theirs := read()
		// The one difference, which docs/reference/metrics.md gives: a gateway exchanges no headers with sidecars.
		theirs["gateway chain 0.0.0.0_8080"] = strings.NewReplacer(`{"istio_headers":{}},`, "",
			`,"upstream_propagation":[{"istio_headers":{}}]`, "").Replace(theirs["gateway chain 0.0.0.0_8080"])
		// istiod sends a gateway the clusters of all services, and not only those that it uses.
		for _, subject := range slices.Sorted(maps.Keys(ours)) {
			if value, has := theirs[subject]; !has || value != ours[subject] {
				err = errors.Join(err, fmt.Errorf("%s is\n%s\nand with istiod\n%s", subject, ours[subject], value))
			}
		}
		return err
	})
	t.Logf("compared %v", slices.Sorted(maps.Keys(ours)))
}

// followWorkloads subscribes as the workload discovery of Istio's bootstrap does.
func followWorkloads(t *testing.T, p *harness.Plane, node *corev3.Node) <-chan arrival {
	conn, err := grpc.NewClient(p.XDS, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(t.Context())
	must(t, err)
	request := &discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: "type.googleapis.com/istio.workload.Workload"}
	arrivals := make(chan arrival, 1000)
	go func() {
		for stream.Send(request) == nil {
			response, err := stream.Recv()
			if err != nil {
				return
			}
			arrivals <- arrival{response: response}
			request = &discoveryv3.DeltaDiscoveryRequest{
				TypeUrl: request.GetTypeUrl(), ResponseNonce: response.GetNonce(),
			}
		}
	}()
	return arrivals
}

// portAndService finds those in the name of a cluster or of a waypoint's chain, whichever control plane gave it.
var portAndService = regexp.MustCompile(`^(?:inbound-vip|outbound)\|(\d+)\|[^|]*\|([^.]+)`)

// meteringOf describes what bears on metrics in a proxy's configuration, by subject.
func meteringOf(t *testing.T, config waypointConfig) map[string]string {
	facts := map[string]string{}
	add := func(kind, name, value string) {
		if parts := portAndService.FindStringSubmatch(name); parts != nil {
			facts[kind+" "+parts[1]+" "+parts[2]] = value
		}
	}
	addEndpoints := func(list *endpointv3.ClusterLoadAssignment) {
		for _, group := range list.GetEndpoints() {
			for _, e := range group.GetLbEndpoints() {
				// The filters look up this address, if the endpoint's own is that of an internal listener.
				metadata := e.GetMetadata().GetFilterMetadata()
				add("endpoints", list.GetClusterName(), fmt.Sprint(metadata["istio"].AsMap()["workload"], " ",
					metadata["envoy.filters.listener.original_dst"].AsMap()["local"]))
			}
		}
	}
	for _, packed := range config {
		addEndpoints(unpacked[endpointv3.ClusterLoadAssignment](packed))
		if c := unpacked[clusterv3.Cluster](packed); c != nil {
			addEndpoints(c.GetLoadAssignment())
			add("cluster", c.GetName(),
				fmt.Sprint(c.GetMetadata().GetFilterMetadata()["istio"].AsMap()["services"], meters(t, c.GetFilters())))
		}
		if w := unpacked[workloadapi.Workload](packed); w != nil && len(w.GetAddresses()) > 0 {
			facts["workload "+w.GetName()] = fmt.Sprintln(w.GetAddresses(), w.GetNamespace(), w.GetWorkloadName(),
				w.GetCanonicalName(), w.GetCanonicalRevision(), w.GetServiceAccount(), w.GetTrustDomain(),
				w.GetClusterId())
		}
		l := unpacked[listenerv3.Listener](packed)
		for _, chain := range l.GetFilterChains() {
			value := meters(t, chain.GetFilters())
			for _, filter := range chain.GetFilters() {
				value += meters(t, unpacked[hcmv3.HttpConnectionManager](filter.GetTypedConfig()).GetHttpFilters())
			}
			if !strings.Contains(value, statsFilter) { // These only serve that one.
				value = regexp.MustCompile(`(?m)^(.*grpc_stats|.*upstream_peer|istio.metadata).*\n`).
					ReplaceAllString(value, "")
			}
			if add("chain", chain.GetName(), value); l.GetAddress().GetSocketAddress() != nil {
				facts["chain "+l.GetName()] = value
			}
		}
	}
	return facts
}

const statsFilter = "istio.stats"

// meters lists the filters that bear on metrics, in order and with their settings.
func meters[F interface {
	GetName() string
	GetTypedConfig() *anypb.Any
}](t *testing.T, filters []F) (list string) {
	for _, f := range filters {
		var settings any
		switch generic := unpacked[udpav1.TypedStruct](f.GetTypedConfig()); {
		case f.GetName() == statsFilter:
			stats := unpacked[statsapi.PluginConfig](f.GetTypedConfig())
			if stats == nil { // Envoy reads a TypedStruct in this way.
				text, err := protojson.Marshal(generic.GetValue())
				must(t, err)
				stats = &statsapi.PluginConfig{}
				must(t, protojson.Unmarshal(text, stats))
			}
			slices.SortFunc(stats.GetMetrics(), func(a, b *statsapi.MetricConfig) int {
				return strings.Compare(a.GetName(), b.GetName())
			})
			settings = stats
		case strings.HasSuffix(f.GetName(), "grpc_stats"):
			settings = f.GetTypedConfig()
		case strings.Contains(generic.GetTypeUrl(), "metadata"):
			settings = []any{generic.GetTypeUrl(), generic.GetValue().AsMap()}
		default:
			continue
		}
		text, err := json.Marshal(settings)
		must(t, err)
		list += fmt.Sprintf("%s %s\n", f.GetName(), text)
	}
	return list
}
