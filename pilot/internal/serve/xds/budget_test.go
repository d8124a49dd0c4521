package xds

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// as makes later clients of the fixture come from that pod.
func (f *fixture) as(pod string) *fixture {
	f.guard(func() (string, error) { return pod, nil })
	return f
}

func names(count int) (list []string) {
	for i := range count {
		list = append(list, fmt.Sprintf("name-%05d", i))
	}
	return list
}

func TestSilentStreamsTakeNoPlaceFromAZtunnel(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish(workload("a"))
		for _, pod := range []string{"web-1", "ztunnel-broken"} {
			f.as(pod)
			for range 10 * maxFullSyncs {
				f.delta()
			}
		}
		f.as("ztunnel-a").ztunnel("a").expectNow("wads[] wds[+a]")
	})
}

func TestEachClassHasAReserveOfStreams(t *testing.T) {
	limits := budget.Defaults
	limits[budget.Pod].All = budget.Quota{budget.Streams: 3}
	limits[budget.Pod].Caller[budget.Streams] = 2
	serveWithin(t, limits, func(f *fixture) {
		f.publish()
		first := f.as("web-1").delta(subscribe(policies))
		first.expect("wads[]")
		f.delta(subscribe(policies)).expect("wads[]")
		f.delta(subscribe(policies)).expectEnd(codes.ResourceExhausted, "pod shop/web-1 is at its limit of 2 streams")
		f.as("web-2").delta(subscribe(policies)).expect("wads[]")
		f.as("web-3").delta(subscribe(policies)).
			expectEnd(codes.ResourceExhausted, "this replica, for ordinary pods, is at its limit of 3 streams")
		f.as("ztunnel-a").ztunnel("a").expect("wads[] wds[]")
		f.as("edge").delta(&deltaRequest{Node: edgeNode(), TypeUrl: policies}).expect("wads[]")
		first.disconnect()
		f.as("web-3").delta(subscribe(policies)).expect("wads[]")
	})
}

func TestOrdinaryPodsDoNotSpaceOutAZtunnelsPushes(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish()
		z := f.as("ztunnel-a").ztunnel("a")
		z.expect("wads[] wds[]")
		f.as("web-1")
		for range 100 {
			f.delta(subscribe(policies))
		}
		synctest.Wait()
		for _, name := range []string{"first", "second"} {
			time.Sleep(spacingPerClient)
			f.publish(policy(resource.BroadPolicy, name, ""))
			z.expectNow("wads[+" + name + "]")
		}
	})
}

func TestOnlyATrustedCallerIsANodesZtunnel(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish(workload("starting", "@a"))
		f.as("ztunnel-a").ztunnel("a").expect("wads[] wds[] wds[+starting]")
		f.as("web-1").ztunnel("a").expect("wads[] wds[]")
	})
}

func TestNamesAreDerivedAFewAtATimeAndPaidFor(t *testing.T) {
	limits := budget.Defaults
	limits[budget.Pod].Deriving, limits[budget.Pod].Caller[budget.Memory] = 2, 1<<20
	serveWithin(t, limits, func(f *fixture) {
		f.publish()
		p := f.as("web-1").delta(subscribe(endpointType, "a", "b", "c", "d", "e"))
		f.expectWanted("a b")
		f.derive(endpointType, map[string]uint32{"a": 1, "b": 1})
		f.expectWanted("a b c d")
		p.expectNow("")

		huge := &resource.Update{Subscribed: map[resource.Key]*resource.Resource{}}
		for _, name := range []string{"c", "d"} {
			huge.Subscribed[resource.Key{TypeURL: endpointType, Name: name}] = resource.Frame(resource.Other, name,
				endpointType, make([]byte, 600<<10))
		}
		f.server.Publish(huge)
		p.expectEnd(codes.ResourceExhausted, "pod shop/web-1 is at its limit of 1 MiB of requests and subscriptions")
		f.expectWanted("")

		f.delta(subscribe(endpointType, names(10_000)...)).expectEnd(codes.ResourceExhausted, "limit of 1 MiB")
		f.expectWanted("")
	})
}

func TestAllThatAStreamHeldIsGivenBack(t *testing.T) {
	limits := budget.Defaults
	limits[budget.Pod].Caller[budget.Memory] = 1 << 20
	serveWithin(t, limits, func(f *fixture) {
		f.publish()
		f.as("web-1")
		for range 10 {
			p := f.delta(subscribe(addresses, "a"))
			for range 10 {
				p.send(&deltaRequest{TypeUrl: addresses, ResourceNamesSubscribe: names(3000)},
					&deltaRequest{TypeUrl: addresses, ResourceNamesUnsubscribe: names(3000)})
				time.Sleep(time.Second)
			}
			p.send(&deltaRequest{TypeUrl: addresses, ResourceNamesSubscribe: names(3000)})
			if len(p.received()) != 12 || len(p.ended) > 0 {
				f.Fatal("a stream that stays within its limit was not answered each time")
			}
			p.disconnect()
			synctest.Wait()
		}
	})
}

// gRPC keeps what it has queued for a client that does not read, even after the stream has ended.
func TestNoMoreIsMadeForACallerThatDoesNotRead(t *testing.T) {
	limits := budget.Defaults
	limits[budget.Pod].Unsent = 300 << 10
	serveWithin(t, limits, func(f *fixture) {
		f.publish(large("a", 0))
		f.as("web-1")
		var unread []*deltaProxy
		for range 2 {
			p := f.silent(subscribe(addresses))
			synctest.Wait()
			f.must(p.stream.CloseSend())
			unread = append(unread, p)
		}
		waiting := f.delta(subscribe(addresses))
		waiting.expect("")
		f.as("web-2").delta(subscribe(addresses)).expectNow("wds[+a]")
		unread[0].disconnect()
		waiting.expectNow("wds[+a]")
	})
}

func TestACallerThatAsksWithoutPauseIsSlowedDown(t *testing.T) {
	serve(t, func(f *fixture) {
		f.publish(workload("a", "!"+strings.Repeat("x", 1<<20)))
		f.as("web-1")
		limit, began := budget.Defaults[budget.Pod].Processor, time.Now()
		const syncs = 600 // Each is charged over 2 ms.
		for range syncs {
			p := f.delta(subscribe(addresses))
			select {
			case <-p.responses:
			case err := <-p.ended:
				f.Fatal(err)
			}
			p.disconnect()
			synctest.Wait()
		}
		if least := (syncs*2*time.Millisecond - limit.Burst) * (time.Second / limit.PerSecond); time.Since(began) <
			least {
			f.Errorf("%d full syncs, each on a new connection, took %v, want at least %v", syncs,
				time.Since(began), least)
		}
		f.as("web-2").delta(subscribe(policies)).expectNow("wads[]")
	})
}

func TestLargeRequestsWaitForRoomWithinTheirClass(t *testing.T) {
	limits := budget.Defaults
	limits[budget.Trusted].Reading = 100 << 10
	serveWithin(t, limits, func(f *fixture) {
		f.publish()
		held := map[string]string{}
		for _, name := range names(5000) {
			held[name] = "1"
		}
		reconnect := func() *deltaProxy { // Its request is kept while it waits for its request for policies.
			return f.delta(&deltaRequest{Node: node(typeZtunnel), TypeUrl: addresses, InitialResourceVersions: held})
		}
		f.as("ztunnel-a")
		first := reconnect()
		synctest.Wait()
		second := reconnect()
		f.ztunnel("a").expectNow("wads[] wds[]")
		if len(f.server.Clients()) != 2 {
			f.Fatal("the second large request was read while the first was held")
		}
		if len(f.as("web-1").delta(&deltaRequest{
			Node: node(typeSidecar), TypeUrl: addresses, InitialResourceVersions: held,
		}).received()) != 1 {
			f.Fatal("a request of another class had to wait")
		}
		first.disconnect()
		second.send(&deltaRequest{TypeUrl: policies})
		if len(second.received()) != 2 {
			f.Fatal("the second was not answered once there was room")
		}
	})
}

func TestATenantsLargeRoutesDoNotCutAWaypointOff(t *testing.T) {
	limits := budget.Defaults
	limits[budget.Waypoint].Caller[budget.Memory] = 1 << 20
	serveWithin(t, limits, func(f *fixture) {
		f.publish()
		p := f.as("edge").delta(&deltaRequest{Node: edgeNode(), TypeUrl: clusterType})
		f.expectWanted("edge")
		f.configure(part{clusterType, "a", 1})
		p.expect("cds[+a]")
		answer(p, clusterType, p.last.GetNonce())
		ask := func(name string) {
			p.send(&deltaRequest{TypeUrl: routeType, ResourceNamesSubscribe: []string{name}})
			synctest.Wait()
			f.server.Publish(&resource.Update{Subscribed: map[resource.Key]*resource.Resource{
				{TypeURL: routeType, Name: name, Proxy: edge}: resource.Frame(resource.Other, name, routeType,
					make([]byte, 2<<20)),
			}})
		}
		ask("a")
		p.expect("rds[+a]")
		ask("not-served-here")
		p.expectEnd(codes.ResourceExhausted, "pod shop/edge is at its limit of 1 MiB")
	})
}
