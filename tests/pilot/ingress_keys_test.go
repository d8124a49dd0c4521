package pilot

import (
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const secretType = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"

// askForSecrets subscribes as a proxy that claims to be of Gateway shop/edge. Each call of the result returns the
// names of the Secrets in the next response.
func askForSecrets(
	t *testing.T, address string, options []grpc.DialOption, role, namespace string, names ...string,
) func() ([]string, error) {
	conn, err := grpc.NewClient(address, options...)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	t.Cleanup(cancel)
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	must(t, err)
	node := harness.Node(role, harness.IngressIP, "edge-istio-1."+namespace, "NAMESPACE", namespace)
	labels, err := structpb.NewStruct(map[string]any{"gateway.networking.k8s.io/gateway-name": "edge"})
	must(t, err)
	node.Metadata.Fields["LABELS"] = structpb.NewStructValue(labels)
	must(t, stream.Send(&discoveryv3.DeltaDiscoveryRequest{
		Node: node, TypeUrl: secretType, ResourceNamesSubscribe: names,
	}))
	return func() (got []string, _ error) {
		response, err := stream.Recv()
		for _, r := range response.GetResources() {
			got = append(got, r.GetName())
		}
		return got, err
	}
}

func TestOnlyAGatewaysOwnProxiesGetItsKeys(t *testing.T) {
	m, ca := harness.OnCluster(t, harness.PlaneOptions{}), certtest.NewAuthority(t)
	const (
		own, others = "kubernetes-gateway://shop/edge", "kubernetes-gateway://shop/side"
		asEdge      = "gateway.networking.k8s.io/gateway-name: edge"
	)
	objects := []string{harness.Namespace("shop", ""), harness.Namespace("rival", "")}
	second := harness.Pod{Name: "second", App: "edge-istio", Labels: asEdge}
	third := harness.Pod{Name: "third", App: "edge-istio", Labels: asEdge}
	leaving := []string{second.YAML(), third.YAML()}
	for _, pod := range []harness.Pod{
		{Name: "side", App: "side-istio", Labels: "gateway.networking.k8s.io/gateway-name: side"},
		{Name: "impostor", App: "impostor", Labels: asEdge},
		{Name: "namesake", Namespace: "rival", App: "edge-istio", Labels: asEdge},
	} {
		objects = append(objects, harness.ServiceAccount(cmp.Or(pod.Namespace, "shop"), pod.App), pod.YAML())
	}
	objects = append(objects, listeners(httpsListener("edge", "shop.example.com", "edge")),
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, name: side},
  spec: {gatewayClassName: istio, listeners: [`+httpsListener("side", "side.example.com", "side")+`]}}`,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: rival, name: edge},
  spec: {gatewayClassName: istio, listeners: [{name: a, port: 443, protocol: HTTPS,
    tls: {certificateRefs: [{name: edge, namespace: shop}, {name: own}]}}]}}`)
	var keys []string
	issue := func() {
		all := slices.Concat(objects, leaving)
		for _, at := range [][2]string{{"shop", "edge"}, {"shop", "side"}, {"rival", "own"}} {
			pair := ca.Issue(t, at[1], "*.example.com")
			all, keys = append(all, harness.TLSSecret(at[0], at[1], pair.Certificate, pair.Key, "")), append(keys,
				pair.Key)
		}
		m.Become(t, all...)
	}
	issue()
	roots := m.Cluster.Roots(t)
	as := func(role, namespace, account, pod string) func() ([]string, error) {
		token := m.Cluster.Token(t, namespace, account, pod, "istio-ca")
		return askForSecrets(t, m.Secure, harness.Secure(roots, token), role, namespace, own, others,
			"kubernetes-gateway://rival/own", "*")
	}
	served := map[string]func() ([]string, error){
		own: as("router", "shop", "edge-istio", "edge-istio-1"), others: as("router", "shop", "side-istio", "side"),
		"kubernetes-gateway://rival/own": as("router", "rival", "edge-istio", "namesake"),
	}
	plaintext := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	denied := map[string]func() ([]string, error){
		"another account":         as("router", "shop", "impostor", "impostor"),
		"its account and no pod":  as("router", "shop", "edge-istio", ""),
		"a gateway as a waypoint": as("waypoint", "shop", "edge-istio", "edge-istio-1"),
		"the plaintext port":      askForSecrets(t, m.XDS, plaintext, "router", "shop", own),
	}
	for range 2 { // The second round is for a renewal.
		for want, next := range served {
			if got, err := next(); err != nil || !slices.Equal(got, []string{want}) {
				t.Errorf("the proxy that may have %s got %q, %v", want, got, err)
			}
		}
		issue()
	}
	for who, next := range denied {
		if got, err := next(); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s: got %q, %v", who, got, err)
		}
	}
	if got, err := as("ztunnel", "shop", "edge-istio", "edge-istio-1")(); len(got) > 0 || err != nil {
		t.Errorf("a ztunnel got %q, %v", got, err)
	}

	// A pod that loses the label, or is deleted, gets no renewal on the stream that it has open.
	dismissed := []func() ([]string, error){
		as("router", "shop", "edge-istio", "second"), as("router", "shop", "edge-istio", "third"),
	}
	for _, next := range dismissed {
		if got, err := next(); err != nil || !slices.Equal(got, []string{own}) {
			t.Errorf("another of the Gateway's pods got %q, %v", got, err)
		}
	}
	second.Labels = "quarantined: 'true'"
	leaving = []string{second.YAML()}
	m.Become(t, slices.Concat(objects, leaving)...)
	for i, next := range dismissed {
		if got, err := next(); status.Code(err) != codes.PermissionDenied {
			t.Errorf("dismissed pod %d got %q, %v", i, got, err)
		}
	}

	index, err := m.Get("/debug")
	must(t, err)
	shown, routes := m.Log(), regexp.MustCompile(`/debug/\w+`).FindAllString(index, -1)
	for _, route := range append(routes, "/metrics", "/problems") {
		text, _ := m.Get(route) // Some need parameters, and their errors count too.
		shown += text
	}
	if !strings.Contains(shown, "edge-istio-1.shop") {
		t.Errorf("the routes %q do not show the gateway", routes)
	}
	for _, key := range keys {
		if line := strings.Split(key, "\n")[2]; strings.Contains(shown, line) ||
			strings.Contains(shown, "PRIVATE KEY") ||
			strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(key))[120:160]) {
			t.Fatal("the log or a debug route has a key")
		}
	}
}
