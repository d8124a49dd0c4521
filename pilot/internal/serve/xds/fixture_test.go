package xds

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

const (
	addresses = workloadapi.AddressType
	policies  = security.AuthorizationType
)

type deltaRequest = discoveryv3.DeltaDiscoveryRequest

// fixture is a server with real gRPC over memory. It runs on synctest's clock, where a test can tell that nothing
// more will be sent, and a minute costs nothing.
type fixture struct {
	*testing.T
	server   *Server
	listener *bufconn.Listener
	current  map[string]*resource.Resource

	mu     sync.Mutex
	wanted map[resource.Key]bool
}

func serve(t *testing.T, test func(*fixture)) { serveWithin(t, budget.Defaults, test) }

// serveWithin trusts the account "ztunnel", and takes any caller whose pod is named "edge" for that waypoint.
func serveWithin(t *testing.T, limits [budget.Classes]budget.Limits, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{
			T: t, listener: bufconn.Listen(64 << 10), current: map[string]*resource.Resource{},
			wanted: map[resource.Key]bool{},
		}
		f.server = NewServer(f, Options{
			Budgets: budget.New(limits, func(caller identity.Caller) budget.Class {
				switch {
				case caller.ServiceAccount == "ztunnel":
					return budget.Trusted
				case caller.Pod == edge.Name:
					return budget.Waypoint
				}
				return budget.Pod
			}),
			Proxy: func(caller identity.Caller, _ ir.Proxy) (ir.Proxy, error) {
				if caller.Pod != edge.Name {
					return ir.Proxy{}, status.Error(codes.PermissionDenied, "the caller is not a waypoint")
				}
				return edge, nil
			},
		})
		defer f.server.Close()
		g := grpc.NewServer(f.server.ServerOptions(insecure.NewCredentials())...)
		f.server.Register(g, nil)
		go func() { _ = g.Serve(f.listener) }()
		defer g.Stop()
		test(f)
	})
}

func (*fixture) Types() []string { return []string{endpointType, listenerType} }

func (f *fixture) Want(key resource.Key, wanted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted[key] = wanted
	if !wanted {
		delete(f.wanted, key)
	}
}

func (f *fixture) Configure(waypoint ir.Proxy, wanted bool) {
	f.Want(resource.Key{Name: waypoint.Name, Proxy: waypoint}, wanted)
}

func (f *fixture) Unwritable(file ir.LogFile, is bool) {
	f.Want(resource.Key{Name: file.Path, Proxy: file.Proxy}, is)
}

func (f *fixture) expectWanted(want string) {
	f.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	names := map[string]bool{}
	for key := range f.wanted {
		names[key.Name] = true
	}
	if got := strings.Join(slices.Sorted(maps.Keys(names)), " "); got != want {
		f.Fatalf("%q are being derived, want %q", got, want)
	}
}

// derive publishes subscribed resources, each of which has a number that stands for its content. Zero is missing.
func (f *fixture) derive(typeURL string, contents map[string]uint32) {
	update := &resource.Update{Queued: time.Now(), Subscribed: map[resource.Key]*resource.Resource{}}
	for name, content := range contents {
		r := resource.New(resource.Other, name, &endpointv3.ClusterLoadAssignment{
			ClusterName: name, Endpoints: []*endpointv3.LocalityLbEndpoints{{Priority: content}},
		})
		if content == 0 {
			r = resource.NewMissing(name)
		}
		update.Subscribed[resource.Key{TypeURL: typeURL, Name: name}] = r
		update.Subscribed[resource.Key{
			TypeURL: typeURL, Name: name, Client: ir.Client{Namespace: "shop", Name: "proxy"},
		}] = r
	}
	f.server.Publish(update)
}

// publish applies resources as one update. One of class Missing is a removal.
func (f *fixture) publish(resources ...*resource.Resource) { f.publishAs(false, resources...) }

func (f *fixture) publishAs(bulk bool, resources ...*resource.Resource) {
	update := &resource.Update{Queued: time.Now(), Bulk: bulk}
	for _, r := range resources {
		c := resource.Change{Old: f.current[r.Name], New: r}
		f.current[r.Name] = r
		if r.Class == resource.Missing {
			delete(f.current, r.Name)
			c.New, r = nil, c.Old
		}
		if r.Class == resource.BroadPolicy || r.Class == resource.SelectorPolicy {
			update.Policies = append(update.Policies, c)
		} else {
			update.Addresses = append(update.Addresses, c)
		}
	}
	f.server.Publish(update)
}

var gone = resource.NewMissing

// workload has each detail by its form: an IP, @node, a service's name with a slash, or !policy.
func workload(name string, details ...string) *resource.Resource {
	w := &workloadapi.Workload{Uid: name, Services: map[string]*workloadapi.PortList{}}
	for _, detail := range details {
		switch ip, err := netip.ParseAddr(detail); {
		case err == nil:
			w.Addresses = append(w.Addresses, ip.AsSlice())
		case detail[0] == '@':
			w.Node = detail[1:]
		case detail[0] == '!':
			w.AuthorizationPolicies = append(w.AuthorizationPolicies, detail[1:])
		default:
			w.Services[detail] = &workloadapi.PortList{}
		}
	}
	r := resource.New(resource.Workload, name, &workloadapi.Address{Type: &workloadapi.Address_Workload{Workload: w}})
	r.Node, r.NodeOnly = w.Node, w.Node != "" && len(w.Addresses) == 0
	return r
}

func service(name, vip string) *resource.Resource {
	return resource.New(resource.Service, name,
		&workloadapi.Address{Type: &workloadapi.Address_Service{Service: &workloadapi.Service{
			Addresses: []*workloadapi.NetworkAddress{{Address: netip.MustParseAddr(vip).AsSlice()}},
		}}})
}

func policy(class resource.Class, name, text string) *resource.Resource {
	return resource.New(class, name, &security.Authorization{Name: text})
}

func node(kind string, metadata ...string) *corev3.Node {
	fields := map[string]*structpb.Value{}
	for pair := range slices.Chunk(metadata, 2) {
		fields[pair[0]] = structpb.NewStringValue(pair[1])
	}
	return &corev3.Node{
		Id: kind + "~10.0.0.1~proxy.shop~shop.svc.cluster.local", Metadata: &structpb.Struct{Fields: fields},
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) dial() (discoveryv3.AggregatedDiscoveryServiceClient, func()) {
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return f.listener.DialContext(ctx)
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(200<<20)), grpc.WithStaticStreamWindowSize(64<<10))
	f.must(err)
	disconnect := func() { _ = conn.Close() }
	f.Cleanup(disconnect)
	return discoveryv3.NewAggregatedDiscoveryServiceClient(conn), disconnect
}

// proxy is a client whose responses are summed up as text.
type proxy[Request, Response any] struct {
	*fixture
	stream     grpc.BidiStreamingClient[Request, Response]
	disconnect func()
	describe   func(*Response) string
	responses  chan *Response
	ended      chan error
	last       *Response
}

type deltaProxy = proxy[deltaRequest, discoveryv3.DeltaDiscoveryResponse]

func (p *proxy[Request, Response]) read() *proxy[Request, Response] {
	p.responses, p.ended = make(chan *Response, 1000), make(chan error, 1)
	go func() {
		for {
			response, err := p.stream.Recv()
			if err != nil {
				p.ended <- err
				return
			}
			p.responses <- response
		}
	}()
	return p
}

// silent opens a delta stream that nobody reads.
func (f *fixture) silent(requests ...*deltaRequest) *deltaProxy {
	client, disconnect := f.dial()
	stream, err := client.DeltaAggregatedResources(f.Context())
	f.must(err)
	p := &deltaProxy{fixture: f, stream: stream, disconnect: disconnect,
		describe: func(r *discoveryv3.DeltaDiscoveryResponse) string {
			var names []string
			for _, resource := range r.GetResources() {
				names = append(names, "+"+resource.GetName())
			}
			for _, name := range r.GetRemovedResources() {
				names = append(names, "-"+name)
			}
			return fmt.Sprint(shortName(r.GetTypeUrl()), slices.Sorted(slices.Values(names)))
		}}
	p.send(requests...)
	return p
}

func (f *fixture) delta(requests ...*deltaRequest) *deltaProxy { return f.silent(requests...).read() }

// ztunnel opens as the stock one does, and claims to hold resources.
func (f *fixture) ztunnel(onNode string, holds ...*resource.Resource) *deltaProxy {
	held := map[bool]map[string]string{true: {}, false: {}}
	for _, r := range holds {
		held[r.Class == resource.Workload || r.Class == resource.Service][r.Name] = r.Version
	}
	return f.delta(&deltaRequest{
		Node: node(typeZtunnel, "NODE_NAME", onNode), TypeUrl: addresses, InitialResourceVersions: held[true],
	},
		&deltaRequest{TypeUrl: policies, InitialResourceVersions: held[false]})
}

func (p *proxy[Request, Response]) send(requests ...*Request) {
	for _, request := range requests {
		_ = p.stream.Send(request) // A failure shows as the end of the stream.
	}
}

// received returns the responses that have arrived by the time that everything is idle.
func (p *proxy[Request, Response]) received() (responses []*Response) {
	synctest.Wait()
	for len(p.responses) > 0 {
		p.last = <-p.responses
		responses = append(responses, p.last)
	}
	return responses
}

// expectNow checks all that has arrived, with no time passing.
func (p *proxy[Request, Response]) expectNow(want string) {
	p.Helper()
	var got []string
	for _, response := range p.received() {
		got = append(got, p.describe(response))
	}
	if strings.Join(got, " ") != want {
		p.Fatalf("received %q, want %q", strings.Join(got, " "), want)
	}
}

// expect first lets any spacing of pushes pass.
func (p *proxy[Request, Response]) expect(want string) {
	p.Helper()
	time.Sleep(2 * longestSpacing)
	p.expectNow(want)
}

func (p *proxy[Request, Response]) expectEnd(code codes.Code, reason string) {
	p.Helper()
	synctest.Wait()
	if len(p.ended) == 0 {
		p.Fatalf("the stream is still open, and should have ended with %q", reason)
	}
	if err := <-p.ended; status.Code(err) != code || !strings.Contains(err.Error(), reason) {
		p.Fatalf("the stream ended with %v, want %v and %q", err, code, reason)
	}
}
