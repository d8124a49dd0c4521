package xds

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mizzen-mesh/mizzen/internal/wire"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

// withFields adds encoded fields to a request.
func withFields(r *deltaRequest, raw []byte) *deltaRequest {
	r.ProtoReflect().SetUnknown(raw)
	return r
}

func TestARefusalEndsThatStreamAloneAndSaysWhy(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish()
		bystander := f.ztunnel("a")
		bystander.expect("wads[] wds[]")
		tooMany := make([]string, maxDerivedNames+1)
		for i := range tooMany {
			tooMany[i] = fmt.Sprint(i)
		}
		for _, c := range []struct {
			request *deltaRequest
			code    codes.Code
			reason  string
		}{
			{&deltaRequest{TypeUrl: addresses}, codes.InvalidArgument, "no node id"},
			{&deltaRequest{TypeUrl: addresses, Node: &corev3.Node{Id: "envoy"}}, codes.InvalidArgument,
				"is not TYPE~IP~"},
			{&deltaRequest{TypeUrl: addresses, Node: &corev3.Node{Id: "ztunnel~here~a.b~c"}}, codes.InvalidArgument,
				"no IP address"},
			{&deltaRequest{
				TypeUrl: addresses, Node: node(typeZtunnel, "ISTIO_VERSION", strings.Repeat("1", maxNodeText+1)),
			}, codes.InvalidArgument, "more than 1024 bytes"},
			{subscribe(""), codes.InvalidArgument, "type_url is empty"},
			{withFields(subscribe(addresses), []byte{0x2a, 0x7f, 1}), codes.InvalidArgument, "malformed"},
			{withFields(subscribe(addresses), []byte{0x2a, 2, 0x0a, 9}), codes.InvalidArgument, "malformed"},
			{subscribe(endpointType, tooMany...), codes.ResourceExhausted, "more than 100000 names"},
			{subscribe(clusterType), codes.Unimplemented, "not Envoy sidecars"},
			{&deltaRequest{TypeUrl: endpointType, Node: node(typeSidecar, "INTERCEPTION_MODE", "REDIRECT")},
				codes.Unimplemented, "not Envoy sidecars"},
			{&deltaRequest{TypeUrl: endpointType, Node: node(typeRouter)}, codes.PermissionDenied,
				"the caller is not a"},
			{subscribe(syncStatusType), codes.Unauthenticated, "only on the TLS port"},
		} {
			p := f.delta(c.request)
			p.expectEnd(c.code, c.reason)
			p.expectNow("")
		}
		f.expectWanted("")
		f.publish(workload("a"))
		bystander.expect("wds[+a]")

		f.server.Close()
		bystander.expectEnd(codes.Canceled, "shutting down")
	})
}

func large(name string, content int) *resource.Resource {
	return workload(name, "!"+strings.Repeat(fmt.Sprint(content%10), 200<<10))
}

func TestAClientThatStopsReadingIsCutOffAndDelaysNobody(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish()
		f.silent(subscribe(addresses))
		reader := f.delta(subscribe(addresses))
		reader.expect("wds[]")
		for i := range 5 {
			f.publish(large("a", i))
			reader.expect("wds[+a]")
		}
		if clients := len(f.server.Clients()); clients != 2 {
			t.Fatalf("%d clients before the limit", clients)
		}
		time.Sleep(sendTimeout)
		reader.expect("")
		if clients := len(f.server.Clients()); clients != 1 {
			t.Fatalf("%d clients after the limit", clients)
		}
	})
}

func TestFullSyncsAreAdmittedAFewAtATime(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish(large("a", 0))
		for range 2 * maxFullSyncs { // One that reads gives up its place as soon as it has been sent everything.
			f.delta(subscribe(addresses)).expectNow("wds[+a]")
		}
		for range maxFullSyncs {
			f.silent(subscribe(addresses))
		}
		synctest.Wait()
		waiting := f.delta(subscribe(addresses))
		waiting.expectNow("")
		time.Sleep(syncLease)
		waiting.expectNow("wds[+a]")
	})
}

func TestRemovalsAreForgotten(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish(workload("a"), workload("b"))
		f.publish(gone("a"))
		time.Sleep(removalRetention + time.Second)
		f.publish(workload("c"))
		l := f.server.store.addresses
		if len(l.entries) != 2 {
			t.Errorf("the log has %d entries", len(l.entries))
		}
		if _, err := (&deltaWatch{log: l, cursor: 1}).collect(); status.Code(err) != codes.Aborted {
			t.Errorf("a client that missed the removal gets %v", err)
		}
	})
}

func TestAReconnectMayNameAMillionResources(t *testing.T) {
	serve(t, func(f *fixture) {
		const million = 1_000_000
		kept := workload("kept")
		f.publish(kept, workload("new"))
		entry := func(out []byte, name, version string) []byte {
			return protowire.AppendBytes(protowire.AppendTag(out, initialVersionsField, protowire.BytesType),
				wire.AppendField(wire.AppendField(nil, 1, name), 2, version))
		}
		held := entry(make([]byte, 0, 100*million), kept.Name, kept.Version)
		for i := range million {
			held = entry(held, "Kubernetes//Pod/a-teams-namespace/a-deployment-7d9c6b5f48-"+strconv.Itoa(i),
				kept.Version)
		}
		responses := f.delta(withFields(subscribe(addresses), held)).received()
		if len(responses) != 1 || len(responses[0].GetResources()) != 1 ||
			len(responses[0].GetRemovedResources()) != million {
			t.Fatalf("got %d responses, or one that does not add one resource and remove a million", len(responses))
		}
	})
}
