package xds

import (
	"fmt"
	"testing"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

var edge = ir.Proxy{
	Namespace: "shop", Name: "edge", IPv4: true,
	Labels: krt.NewLabels(map[string]string{config.LabelGatewayName: "edge"}),
}

func edgeNode(extensions ...string) *corev3.Node {
	n := node(typeWaypoint)
	n.Metadata.Fields["LABELS"] = structpb.NewStructValue(&structpb.Struct{
		Fields: map[string]*structpb.Value{config.LabelGatewayName: structpb.NewStringValue("edge")},
	})
	for _, name := range extensions {
		n.Extensions = append(n.Extensions, &corev3.Extension{Name: name})
	}
	return n
}

// part is a resource of the waypoint, with a number that stands for its content. Zero is a removal.
type part struct {
	typeURL, name string
	content       int
}

func (p part) encode() *resource.Resource {
	if p.content == 0 {
		return nil
	}
	r := resource.New(resource.Other, p.name, &clusterv3.Cluster{AltStatName: fmt.Sprint(p.content)})
	r.Fallback = resource.New(resource.Other, p.name, &clusterv3.Cluster{AltStatName: "closed"})
	return r
}

func (f *fixture) configure(parts ...part) {
	update := &resource.Update{
		Queued: time.Now(), Subscribed: map[resource.Key]*resource.Resource{},
		Owned: map[resource.Key]*resource.Resource{},
	}
	for _, p := range parts {
		switch key := (resource.Key{TypeURL: p.typeURL, Name: p.name, Proxy: edge}); p.typeURL {
		case endpointType:
			key.Client = ir.Client{Namespace: "shop", Name: "proxy"}
			fallthrough
		case routeType:
			update.Subscribed[key] = p.encode()
		default:
			update.Owned[key] = p.encode()
		}
	}
	f.server.Publish(update)
}

func answer(p *deltaProxy, typeURL, nonce string) {
	p.send(&deltaRequest{TypeUrl: typeURL, ResponseNonce: nonce})
}

// startEdge leaves a waypoint that has acknowledged cluster a, and has routes r and s.
func (f *fixture) startEdge() *deltaProxy {
	f.publish()
	p := f.delta(&deltaRequest{Node: edgeNode(), TypeUrl: clusterType})
	p.expect("")
	f.expectWanted("edge")
	f.configure(part{clusterType, "a", 1}, part{listenerType, "l", 1}, part{endpointType, "a", 1},
		part{routeType, "r", 1}, part{routeType, "s", 1})
	p.expect("cds[+a]")
	answer(p, clusterType, p.last.GetNonce())
	p.send(&deltaRequest{TypeUrl: endpointType, ResourceNamesSubscribe: []string{"a"}},
		&deltaRequest{TypeUrl: listenerType},
		&deltaRequest{TypeUrl: routeType, ResourceNamesSubscribe: []string{"r", "s"}})
	p.expect("eds[+a] lds[+l] rds[+r +s]")
	return p
}

func TestAWaypointIsChangedMakeBeforeBreak(t *testing.T) {
	serve(t, func(f *fixture) {
		p := f.startEdge()
		f.configure(part{clusterType, "a", 0}, part{clusterType, "b", 1}, part{routeType, "r", 2},
			part{listenerType, "l", 2})
		p.expect("cds[+b]")
		answer(p, clusterType, p.last.GetNonce())
		p.expect("lds[+l] rds[+r]")
		time.Sleep(clusterLinger - 2*time.Second)
		p.expect("")
		time.Sleep(2 * time.Second)
		p.expect("cds[-a]")

		// A cluster that changes needs its endpoints again, and one that never warms holds routes back only so long.
		f.configure(part{clusterType, "a", 2}, part{routeType, "r", 3})
		p.expect("cds[+a] eds[+a]")
		time.Sleep(warmingLimit)
		p.expect("rds[+r]")

		// One that comes back in time is never removed.
		f.configure(part{clusterType, "b", 0})
		p.expect("")
		f.configure(part{clusterType, "b", 1})
		time.Sleep(2 * clusterLinger)
		p.expect("")
		p.disconnect()
		f.expectWanted("")
	})
}

func TestAWaypointThatReconnectsKeepsWhatItHas(t *testing.T) {
	serve(t, func(f *fixture) {
		f.startEdge()
		held := func(typeURL, name string) map[string]string {
			return map[string]string{name: part{typeURL, name, 1}.encode().Version}
		}
		clusters := held(clusterType, "a")
		clusters["from istiod"] = "7"
		p := f.delta(&deltaRequest{Node: edgeNode(), TypeUrl: clusterType, InitialResourceVersions: clusters},
			&deltaRequest{
				TypeUrl: endpointType, ResourceNamesSubscribe: []string{"a"},
				InitialResourceVersions: held(endpointType, "a"),
			},
			&deltaRequest{TypeUrl: listenerType, InitialResourceVersions: held(listenerType, "l")},
			&deltaRequest{
				TypeUrl: routeType, ResourceNamesSubscribe: []string{"r"},
				InitialResourceVersions: held(routeType, "r"),
			})
		p.expect("cds[] eds[+a] lds[] rds[]")
		time.Sleep(clusterLinger)
		p.expect("cds[-from istiod]")

		// The derivation may be stopping for an earlier stream just as it starts for this one.
		f.configure(part{clusterType, "a", 0}, part{listenerType, "l", 0})
		time.Sleep(2 * clusterLinger)
		p.expect("")
	})
}

func TestARouteTableThatEnvoyRefusesIsClosedAlone(t *testing.T) {
	serve(t, func(f *fixture) {
		p := f.startEdge()
		refuse := func(nonce string) {
			p.send(&deltaRequest{
				TypeUrl: routeType, ResponseNonce: nonce, ErrorDetail: &statuspb.Status{Message: "no"},
			})
		}
		refuse(p.last.GetNonce())
		singles := p.received()
		if len(singles) != 2 {
			t.Fatalf("got %v, want each table by itself", singles)
		}
		answer(p, routeType, singles[0].GetNonce())
		refuse(singles[1].GetNonce())
		name := singles[1].GetResources()[0].GetName()
		p.expect("rds[+" + name + "]")
		if want := (part{routeType, name, 1}).encode().Fallback.Version; p.last.GetResources()[0].GetVersion() != want {
			t.Error("it is not the fallback")
		}
		refuse(p.last.GetNonce())
		p.expect("")
		f.configure(part{routeType, name, 2})
		p.expect("rds[+" + name + "]")
	})
}

func TestAWaypointThatCannotBeConfiguredIsRefused(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish()
		f.delta(&deltaRequest{Node: node(typeWaypoint), TypeUrl: clusterType}).
			expectEnd(codes.FailedPrecondition, "LABELS")
		f.delta(&deltaRequest{Node: edgeNode("envoy.string"), TypeUrl: clusterType}).
			expectEnd(codes.FailedPrecondition, "too old")
		n := edgeNode(poolKeyExtension)
		n.Extensions = append(n.Extensions,
			&corev3.Extension{TypeUrls: []string{"io.istio.http.peer_metadata.Config", "stats.PluginConfig"}})
		if w, unsupported := parseProxy(n, typeWaypoint, "shop", []string{"fd00::1"}); !w.Telemetry || w.IPv4 ||
			!w.IPv6 ||
			unsupported != "" {
			t.Errorf("Istio's proxy is taken for %+v, %q", w, unsupported)
		}
	})
}

func TestOnlyARecentEnvoyGetsTheStatsLogger(t *testing.T) {
	for minor, want := range map[uint32]ir.Meter{39: ir.NoMeter, 40: ir.StatsLogger} {
		n := edgeNode(poolKeyExtension, features[ir.LogsStats], features[ir.Wasm])
		n.UserAgentVersionType = &corev3.Node_UserAgentBuildVersion{UserAgentBuildVersion: &corev3.BuildVersion{
			Version: &typev3.SemanticVersion{MajorNumber: 1, MinorNumber: minor},
		}}
		if w, _ := parseProxy(n, typeWaypoint, "shop", nil); w.Meter() != want {
			t.Errorf("Envoy 1.%d has the meter %d, want %d", minor, w.Meter(), want)
		}
	}
}

func TestWorkloadsAreServedWithNoWrapper(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish(workload("a", "10.0.0.1"), service("shop/web", "10.96.0.1"), workload("early", "@node"))
		p := f.delta(&deltaRequest{Node: edgeNode(), TypeUrl: workloadType})
		p.expect("wds[+a]")
		var got workloadapi.Workload
		f.must(p.last.GetResources()[0].GetResource().UnmarshalTo(&got))
		if !proto.Equal(&got, &workloadapi.Workload{Uid: "a", Addresses: [][]byte{{10, 0, 0, 1}}}) {
			t.Errorf("got %v", &got)
		}
		f.publish(gone("a"), gone("shop/web"), workload("b", "10.0.0.2"))
		p.expect("wds[+b -a]")
	})
}

func TestARejectedClusterIsReportedUntilItIsReplaced(t *testing.T) {
	serve(t, func(f *fixture) {
		p := f.startEdge()
		change := func(sent, rejection, state string, parts ...part) {
			t.Helper()
			f.configure(parts...)
			p.expect(sent)
			reply := &deltaRequest{TypeUrl: clusterType, ResponseNonce: p.last.GetNonce()}
			if rejection != "" {
				reply.ErrorDetail = &statuspb.Status{Message: rejection}
			}
			p.send(reply)
			p.expect("")
			if got := f.server.Clients()[0].Types[clusterType]; got.State != state {
				t.Errorf("after %s: %+v, want %s", sent, got, state)
			}
		}
		change("cds[+b +c]", "Error adding/updating cluster(s) b: no such file", "ERROR", part{clusterType, "b", 1},
			part{clusterType, "c", 1})
		change("cds[+d]", "", "ERROR", part{clusterType, "d", 1})
		change("cds[+b]", "", "SYNCED", part{clusterType, "b", 2})

		// A reason that names no cluster stands for all that the response carried.
		change("cds[+b +c]", "cannot parse", "ERROR", part{clusterType, "b", 3}, part{clusterType, "c", 3})
		change("cds[+b]", "", "ERROR", part{clusterType, "b", 4})
		change("cds[+c]", "", "SYNCED", part{clusterType, "c", 4})
	})
}
