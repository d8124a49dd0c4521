package pilot

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const benchServices = 1000

// BenchmarkWaypointRouteChange times the edit of one route among 1,000, from the write until a waypoint can
// acknowledge it, and counts all the bytes that the edit brings. It runs istiod too if ISTIOD_BIN is set. The waypoint
// is scripted, since upstream Envoy refuses what istiod sends.
func BenchmarkWaypointRouteChange(b *testing.B) {
	c := harness.SharedCluster(b)
	objects := []string{
		harness.Namespace("shop", "istio.io/use-waypoint: edge"), readyEdge.YAML(),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: edge},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}, status: {addresses: [{type: Hostname, value: edge.shop.svc.cluster.local}]}}`,
		`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: edge, labels: {gateway.istio.io/managed: istio.io-mesh-controller}},
  spec: {selector: {gateway.networking.k8s.io/gateway-name: edge}, ports: [{name: mesh, port: 15008}]}}`,
	}
	for i := range benchServices {
		objects = append(objects,
			fmt.Sprintf(
				`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: s%d}, spec: {selector: {app: s%[1]d}, ports: [{name: http, port: 80}]}}`, i),
			fmt.Sprintf(
				`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: shop, name: s%d},
  spec: {parentRefs: [{group: "", kind: Service, name: s%[1]d}], rules: [{matches: [{path: {value: /}}], backendRefs: [{name: s%[1]d, port: 80}]}]}}`, i))
	}
	must(b, c.Become(b.Context(), harness.Documents(objects...)))
	edits := 0
	for _, plane := range [][2]string{
		{"mizzen", harness.Program(b, "pilot/cmd/pilot-discovery")}, {"istiod", os.Getenv("ISTIOD_BIN")},
	} {
		b.Run(plane[0], func(b *testing.B) {
			if plane[1] == "" {
				b.Skip("needs a peer: set ISTIOD_BIN")
			}
			responses := followAsWaypoint(b, harness.StartPlane(b, harness.PlaneOptions{
				Program: plane[1], Args: []string{"--kubeconfig=" + c.Kubeconfig},
			}).AwaitReady(b), readyEdge)
			// istiod pauses within its first push.
			first, _ := awaitText(b, responses, fmt.Sprintf("s%d.shop", benchServices-1), 20*time.Second)
			var delays []time.Duration
			var sent int
			for b.Loop() {
				edits++
				path, began := fmt.Sprintf("/edit-%d-", edits), time.Now()
				_, err := c.Dynamic.Resource(httpRoutes).Namespace("shop").
					Patch(b.Context(), fmt.Sprint("s", edits*37%benchServices), types.JSONPatchType,
						fmt.Appendf(nil,
							`[{"op": "replace", "path": "/spec/rules/0/matches/0/path/value", "value": %q}]`,
							path), metav1.PatchOptions{})
				must(b, err)
				bytes, arrived := awaitText(b, responses, path, 1500*time.Millisecond)
				delays, sent = append(delays, arrived.Sub(began)), sent+bytes
			}
			slices.Sort(delays)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(delays[len(delays)-1].Seconds()*1000, "max-ms")
			b.ReportMetric(float64(sent)/float64(len(delays)), "bytes/change")
			b.ReportMetric(float64(first), "bytes-at-start")
		})
	}
}

type arrival struct {
	at       time.Time
	response *discoveryv3.DeltaDiscoveryResponse
	encoded  string
}

// awaitText returns when a response with the text arrived, and the bytes of all until the stream has been calm so long.
func awaitText(b *testing.B, responses <-chan arrival, text string, calm time.Duration) (bytes int, at time.Time) {
	for quiet := harness.Timeout; ; {
		select {
		case r := <-responses:
			if bytes += len(r.encoded); at.IsZero() && strings.Contains(r.encoded, text) {
				at, quiet = r.at, calm
			}
		case <-time.After(quiet):
			if at.IsZero() {
				b.Fatalf("no response has %q", text)
			}
			return bytes, at
		}
	}
}

const (
	envoyTypes   = "type.googleapis.com/envoy.config."
	clusterType  = envoyTypes + "cluster.v3.Cluster"
	listenerType = envoyTypes + "listener.v3.Listener"
)

// dependentType gives the type of the resources that one of another type names.
var dependentType = map[string]string{
	clusterType:  envoyTypes + "endpoint.v3.ClusterLoadAssignment",
	listenerType: envoyTypes + "route.v3.RouteConfiguration",
}

// followAsWaypoint connects as a pod of Gateway edge.
func followAsWaypoint(b testing.TB, p *harness.Plane, pod harness.Pod) <-chan arrival {
	namespace := cmp.Or(pod.Namespace, "shop")
	node := harness.Node("waypoint", pod.IPs[0], pod.Name+"."+namespace, "NAMESPACE", namespace, "ISTIO_VERSION",
		"1.32.0", "CLUSTER_ID", "Kubernetes")
	node.Metadata.Fields["LABELS"] = structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{
		"gateway.networking.k8s.io/gateway-name": structpb.NewStringValue("edge"),
		"app":                                    structpb.NewStringValue(pod.App),
	}})
	return followAsEnvoy(b, p.XDS, node, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

// followAsEnvoy subscribes as Envoy does, to what the listeners and clusters name, and acknowledges everything.
func followAsEnvoy(b testing.TB, address string, node *corev3.Node, options ...grpc.DialOption) <-chan arrival {
	conn, err := grpc.NewClient(address, append(options, grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))...)
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(b.Context())
	must(b, err)
	must(b, stream.Send(&discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: clusterType}))
	must(b, stream.Send(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: listenerType}))

	arrivals, known := make(chan arrival, 1000), map[string]bool{}
	go func() {
		for {
			response, err := stream.Recv()
			if err != nil {
				return
			}
			at := time.Now()
			// Recv has the error.
			_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{
				TypeUrl: response.GetTypeUrl(), ResponseNonce: response.GetNonce(),
			})
			more := &discoveryv3.DeltaDiscoveryRequest{TypeUrl: dependentType[response.GetTypeUrl()]}
			for _, r := range response.GetResources() {
				for _, name := range namedBy(r) {
					if !known[more.TypeUrl+name] {
						known[more.TypeUrl+name], more.ResourceNamesSubscribe = true,
							append(more.ResourceNamesSubscribe, name)
					}
				}
			}
			if len(more.ResourceNamesSubscribe) > 0 {
				_ = stream.Send(more)
			}
			encoded, _ := proto.Marshal(response)
			arrivals <- arrival{at, response, string(encoded)}
		}
	}()
	return arrivals
}

func namedBy(r *discoveryv3.Resource) (names []string) {
	var cluster clusterv3.Cluster
	if r.GetResource().UnmarshalTo(&cluster) == nil && cluster.GetEdsClusterConfig() != nil {
		return []string{cluster.GetName()}
	}
	var listener listenerv3.Listener
	_ = r.GetResource().UnmarshalTo(&listener) // Another type leaves it empty.
	for _, chain := range listener.GetFilterChains() {
		for _, filter := range chain.GetFilters() {
			var manager hcmv3.HttpConnectionManager
			if filter.GetTypedConfig().UnmarshalTo(&manager) == nil && manager.GetRds() != nil {
				names = append(names, manager.GetRds().GetRouteConfigName())
			}
		}
	}
	return names
}
