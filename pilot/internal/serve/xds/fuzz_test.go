package xds

import (
	"maps"
	"slices"
	"testing"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// FuzzRequest holds our reading of a request to the library's, wherever that has one.
func FuzzRequest(f *testing.F) {
	nack := &rpcstatus.Status{Code: 3, Message: "a: bad"}
	for sotw, seed := range map[bool]proto.Message{
		false: &deltaRequest{
			Node: node(typeZtunnel, "NODE_NAME", "a", "INSTANCE_IPS", "10.0.0.1,::1"), TypeUrl: addresses,
			ResponseNonce: "1", ErrorDetail: nack,
			ResourceNamesSubscribe: []string{"*", ""}, ResourceNamesUnsubscribe: []string{"b"},
			InitialResourceVersions: map[string]string{"a": "1", "": ""},
		},
		true: &discoveryv3.DiscoveryRequest{
			Node: node(typeSidecar, "GENERATOR", "grpc"), TypeUrl: listenerType, VersionInfo: "1",
			ResourceNames: []string{"a"}, ErrorDetail: nack,
		},
	} {
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(encoded, sotw)
		f.Add(append(encoded, "\x28\x01\x2a\x04\x0a\x01a\x08"...), sotw)
		f.Add(append(encoded, "\x28\x01\x2a\x05\x0a\x01a\x08\x01"...), sotw)
	}
	f.Fuzz(func(t *testing.T, encoded []byte, sotw bool) {
		r := &request{sotw: sotw, maxNames: maxLogNames, buffer: mem.SliceBuffer(encoded)}
		err := r.parse()
		want, library := &deltaRequest{}, error(nil)
		if sotw {
			var m discoveryv3.DiscoveryRequest
			library = proto.Unmarshal(encoded, &m)
			want = &deltaRequest{
				Node: m.GetNode(), TypeUrl: m.GetTypeUrl(), ResponseNonce: m.GetResponseNonce(),
				ResourceNamesSubscribe: m.GetResourceNames(), ErrorDetail: m.GetErrorDetail(),
			}
		} else {
			library = proto.Unmarshal(encoded, want)
		}
		if err != nil {
			if library == nil && want.GetTypeUrl() != "" && status.Code(err) != codes.ResourceExhausted {
				t.Fatalf("a good request is refused: %v", err)
			}
			return
		}
		held := map[string]string{}
		for name, version := range r.held {
			held[string(name)] = string(version)
		}
		if _, err := parseNode(r.node); err != nil && status.Code(err) != codes.InvalidArgument {
			t.Fatalf("the node is refused with %v", err)
		}
		if library == nil && (!proto.Equal(r.node, want.GetNode()) || r.typeURL != want.GetTypeUrl() ||
			r.nonce != want.GetResponseNonce() ||
			!slices.Equal(r.subscribe, want.GetResourceNamesSubscribe()) ||
			!slices.Equal(r.unsubscribe, want.GetResourceNamesUnsubscribe()) ||
			r.rejected != (want.GetErrorDetail() != nil) || r.reason != want.GetErrorDetail().GetMessage() ||
			!maps.Equal(held, want.GetInitialResourceVersions())) {
			t.Fatalf("got %+v holding %q, want %v", r, held, want)
		}
	})
}

// FuzzNode checks that what is kept of a node is bounded, and that only a waypoint's names a Gateway.
func FuzzNode(f *testing.F) {
	f.Add("waypoint~10.0.0.1~edge-1.shop~shop.svc.cluster.local", "", "10.0.0.1,::1", "edge")
	f.Add("ztunnel~~a~b", "shop", "fe80::1%eth0", "")
	f.Fuzz(func(t *testing.T, id, namespace, ips, gateway string) {
		claim := edgeNode()
		claim.Id = id
		claim.Metadata.Fields["NAMESPACE"], claim.Metadata.Fields["INSTANCE_IPS"] = structpb.NewStringValue(namespace),
			structpb.NewStringValue(ips)
		claim.Metadata.Fields["LABELS"].GetStructValue().Fields[config.LabelGatewayName] = structpb.NewStringValue(
			gateway)
		n, err := parseNode(claim)
		switch {
		case err != nil && status.Code(err) != codes.InvalidArgument:
			t.Fatalf("the node is refused with %v", err)
		case len(n.ID) > maxNodeText || len(n.Namespace) > maxNodeText || n.proxiedNode() != "":
			t.Fatalf("%+v is kept", n)
		case n.proxy.Name != "" &&
			(n.Type != typeWaypoint || n.proxy.Name != gateway || n.proxy.Namespace != n.Namespace):
			t.Fatalf("a %s of %q counts as the waypoint %+v", n.Type, n.Namespace, n.proxy)
		}
	})
}
