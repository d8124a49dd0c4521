package pilot

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	gatewayLabel = "gateway.networking.k8s.io/gateway-name"
	// meshKey is the secret with which every waypoint checks tokens.
	meshKey          = "bWVzaC13aWRlLUhTMjU2LXNlY3JldC0wMTIzNDU2Nzg5"
	everyWaypointJWT = `{apiVersion: security.istio.io/v1, kind: RequestAuthentication, metadata: {namespace: istio-system, name: jwt},
  spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: GatewayClass, name: istio-waypoint}],
    jwtRules: [{issuer: mesh, jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "` + meshKey + `"}]}'}]}}`
)

// waypointAt is a Gateway of shop with the Service that its address names, and a Service that is bound to it.
func waypointAt(name, annotations, serviceLabels, selector string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: %[1]s, annotations: {%[2]s}},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]},
  status: {addresses: [{type: Hostname, value: %[1]s.shop.svc.cluster.local}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: %[1]s, labels: {%[3]s}}, spec: {selector: {%[4]s}, ports: [{name: mesh, port: 15008}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: behind-%[1]s, labels: {istio.io/use-waypoint: %[1]s}},
  spec: {clusterIP: 10.96.7.%[5]d, selector: {app: web}, ports: [{name: http, port: 80}]}}`, name, annotations,
		serviceLabels, selector, len(name))
}

func proxyPod(name, app, account, gateway string) string {
	return harness.Pod{
		Name: name, App: app, Account: account, Labels: gatewayLabel + ": " + gateway,
		IPs: []string{fmt.Sprint("10.1.8.", len(name))},
	}.YAML()
}

type waypointStream = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient

// claimWaypoint asks for the listeners of a waypoint of shop, and returns them as text.
func claimWaypoint(
	ctx context.Context, conn *grpc.ClientConn, ip string, labels map[string]string,
) (waypointStream, string, error) {
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return nil, "", err
	}
	node, claimed := harness.Node("waypoint", ip, "proxy.shop", "NAMESPACE", "shop"), &structpb.Struct{
		Fields: map[string]*structpb.Value{},
	}
	for key, value := range labels {
		claimed.Fields[key] = structpb.NewStringValue(value)
	}
	node.Metadata.Fields["LABELS"] = structpb.NewStructValue(claimed)
	// Recv has the error.
	_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{
		Node: node, TypeUrl: "type.googleapis.com/envoy.config.listener.v3.Listener",
	})
	response, err := stream.Recv()
	var text strings.Builder
	for _, r := range response.GetResources() {
		text.Write(r.GetResource().GetValue())
	}
	return stream, text.String(), err
}

func (c secureClient) claimWaypoint(token, gateway string) (waypointStream, string, error) {
	return claimWaypoint(c.context(token), c.conn, "10.0.0.1", map[string]string{gatewayLabel: gateway})
}

func TestOnlyAGatewaysProxiesGetItsConfiguration(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	const managed = "gateway.istio.io/managed: istio.io-mesh-controller"
	m.Become(t, everyWaypointJWT, webPod("web-1", "10.1.0.1"),
		waypointAt("deployed", "", managed, gatewayLabel+": deployed"), waypointAt("by-hand", "", "", "app: envoy"),
		waypointAt("pinned", "gateway.istio.io/service-account: chosen", "", "app: envoy"),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: ingress}, spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}}`,
		proxyPod("own", "proxy", "deployed", "deployed"), proxyPod("relabelled", "web", "web", "deployed"),
		proxyPod("envoy", "envoy", "any", "by-hand"), proxyPod("beside", "web", "any", "by-hand"),
		proxyPod("chosen-1", "envoy", "chosen", "pinned"), proxyPod("unchosen1", "envoy", "pinned", "pinned"),
		proxyPod("orphan-pod-1", "proxy", "gone", "gone"), proxyPod("ingress-pod-1", "ingress", "ingress", "ingress"),
		`{apiVersion: v1, kind: Pod, spec: {serviceAccountName: patched}, metadata: {namespace: shop, name: patched, generateName: deployed-abc-,
  labels: {`+gatewayLabel+
			`: deployed, pod-template-hash: abc}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: deployed-abc, uid: a, controller: true}]}}`)
	harness.Watch(t, m.XDS, nil).Has(t, "behind-pinned")
	cases := []struct{ caller, gateway, refusal string }{
		{"shop/deployed/own", "deployed", ""},
		{"shop/deployed/", "deployed", ""},
		{"shop/patched/patched", "deployed", ""},
		{"shop/any/envoy", "by-hand", ""},
		{"shop/chosen/chosen-1", "pinned", ""},
		{"shop/web/web-1", "deployed", "pod shop/web-1 does not have the label"},
		{"shop/web/", "deployed", "it runs as web, but the service account of Gateway shop/deployed is deployed"},
		{"shop/web/relabelled", "deployed", "it runs as web"},
		{"shop/web/own", "deployed", "does not run as web"},
		{"shop/deployed/own", "by-hand", "pod shop/own does not have the label"},
		{"shop/any/beside", "by-hand", "it runs as any"},
		{"shop/any/", "by-hand", "it runs as any"},
		{"shop/pinned/unchosen1", "pinned", "account of Gateway shop/pinned is chosen"},
		{"shop/ingress/ingress-pod-1", "ingress", "is an ingress gateway"},
		{"shop/gone/orphan-pod-1", "gone", `no Gateway "gone"`},
		{"shop/deployed/deleted", "deployed", "there is no such pod"},
		{"bank/deployed/", "deployed", "the caller is bank/deployed"},
		{"istio-system/ztunnel/", "deployed", "the caller is istio-system/ztunnel"},
	}
	callers := map[string]bool{}
	for _, c := range cases {
		callers[c.caller] = true
	}
	roots := giveTokens(t, m, slices.Sorted(maps.Keys(callers))...)
	var claims sync.WaitGroup // Those that wait for a Pod or a Gateway to be seen take seconds.
	for _, c := range cases {
		client := dialSecure(t, m.Plane, roots)
		claims.Go(func() {
			_, listeners, err := client.claimWaypoint(tokenOf(c.caller), c.gateway)
			if c.refusal != "" {
				err = refusal(err, codes.PermissionDenied, c.refusal)
			}
			if hasKey := strings.Contains(listeners, meshKey); err != nil || hasKey != (c.refusal == "") {
				t.Errorf("%s as %s: %v; it was sent the key: %v", c.caller, c.gateway, err, hasKey)
			}
		})
	}
	claims.Wait()
}

func TestAWaypointIsWhatItsPodSaysAndNoLonger(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	become := func(annotations, podLabel string) {
		m.Become(t, shop, harness.ServiceAccount("shop", "edge"), everyWaypointJWT,
			waypointAt("edge", annotations, "", "app: proxy"), proxyPod("edge-1", "proxy", "edge", podLabel))
	}
	become("", "edge")
	client, token := dialSecure(t, m.Plane, m.Cluster.Roots(t)), m.Cluster.Token(t, "shop", "edge", "edge-1",
		"istio-ca")

	var stream waypointStream
	for i, ip := range slices.Repeat([]string{"10.0.0.1", "fd00::1"}, 8) {
		var err error
		stream, _, err = claimWaypoint(client.context(token), client.conn, ip,
			map[string]string{gatewayLabel: "edge", "clone": fmt.Sprint(i)})
		must(t, err)
	}
	graph, err := m.Get("/debug/graph")
	must(t, err)
	must(t, unless(strings.Contains(graph, "connected waypoints (1)"),
		"16 streams that claim different labels and addresses are not one waypoint:\n%s", graph))
	_, _, err = client.claimWaypoint(token, "edge")
	must(t, refusal(err, codes.ResourceExhausted, "pod shop/edge-1 is at its limit of 16 streams"))

	end := func() (err error) {
		for err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	become("gateway.istio.io/service-account: another", "edge")
	must(t, refusal(end(), codes.PermissionDenied, "account of Gateway shop/edge is another"))
	become("", "edge")
	eventually(t, func() error {
		stream, _, err = client.claimWaypoint(token, "edge")
		return err
	})
	become("", "elsewhere")
	must(t, refusal(end(), codes.PermissionDenied, "does not have the label"))
}

func TestTheManualsRemedyAdmitsProxiesThatAreDeployedByHand(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/reference/callers.md")
	must(t, err)
	_, gateway, _ := strings.Cut(string(page), "```yaml\n")
	gateway, _, _ = strings.Cut(gateway, "```")
	m, pod := harness.OnFolder(t, harness.PlaneOptions{}), proxyPod("edge-1", "envoy", "envoy", "edge")
	m.Become(t, pod, strings.Replace(gateway, "gateway.istio.io/service-account: envoy", "", 1))
	client := dialSecure(t, m.Plane, giveTokens(t, m, "shop/envoy/edge-1"))
	claim := func() error {
		_, _, err := client.claimWaypoint(tokenOf("shop/envoy/edge-1"), "edge")
		return err
	}
	const reason = "the caller is not a waypoint: it runs as envoy, " +
		"but the service account of Gateway shop/edge is edge;"
	must(t, cmp.Or(refusal(claim(), codes.PermissionDenied, reason),
		unless(strings.Contains(string(page), reason), "the page lacks the reason")))
	m.AwaitLog(t, "ended an xDS stream", reason)
	m.Become(t, pod, gateway)
	eventually(t, claim)
}

func TestThePlaintextPortServesWaypointsOnlyOnLoopback(t *testing.T) {
	t.Parallel()
	pod := harness.NewNetwork(t).Host(t, "10.1.0.1")
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "mesh.yaml"),
		harness.Documents(everyWaypointJWT, waypointAt("edge", "", "", "app: proxy")))
	pod.Start(t, harness.Program(t, "pilot/cmd/pilot-discovery"), "discovery", "--configDir="+dir, "--stateDir=state",
		"--grpcAddr=:15010")
	claim := func(host string) (string, error) {
		conn, err := grpc.NewClient(host+":15010", grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(_ context.Context, address string) (net.Conn, error) {
				return pod.Dial("tcp", address)
			}))
		must(t, err)
		defer conn.Close()
		_, listeners, err := claimWaypoint(t.Context(), conn, "10.0.0.1", map[string]string{gatewayLabel: "edge"})
		return listeners, err
	}
	eventually(t, func() error {
		listeners, err := claim("127.0.0.1")
		return cmp.Or(err, unless(strings.Contains(listeners, meshKey), "the listeners lack the key"))
	})
	_, err := claim("10.1.0.1")
	must(t, refusal(err, codes.PermissionDenied, "only to localhost"))
}
