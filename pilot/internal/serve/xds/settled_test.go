package xds

import "testing"

func TestOnlyAnEnvoyWaitsForTheReplicaToSettle(t *testing.T) {
	serve(t, func(f *fixture) {
		settled := make(chan struct{})
		f.server.options.Settled = settled
		f.publish()
		waypoint := f.delta(&deltaRequest{Node: edgeNode(), TypeUrl: clusterType})
		f.expectWanted("")
		ztunnel := f.delta(&deltaRequest{Node: node(typeZtunnel), TypeUrl: policies})
		ztunnel.expect("wads[]")

		close(settled)
		f.expectWanted("edge")
		f.configure(part{clusterType, "a", 1}, part{listenerType, "l", 1})
		waypoint.expect("cds[+a]")
	})
}
