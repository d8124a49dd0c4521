package limit

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"
)

const (
	// serverHosts is for all the servers of one Gateway.
	serverHosts = 10_000
	// routeBytes is for a VirtualService's routes as one proxy gets them. It leaves room for a body of 1 MiB.
	routeBytes = 4 * repeatedBytes
)

// gateway refuses Istio's Gateway if it is too large. Each host can be a virtual host, and each server a filter chain.
func gateway(spec *networkingapi.Gateway) error {
	hosts := 0
	for i, server := range spec.GetServers() {
		if hosts += max(1, len(server.GetHosts())); hosts > serverHosts {
			return fmt.Errorf("servers[%d] takes it past the limit of %d hosts; split it into several Gateways",
				i, serverHosts)
		}
	}
	return nil
}

// virtualService refuses one that is too large. A proxy gets a copy of a route for each of its matches and each host.
func virtualService(spec *networkingapi.VirtualService) error {
	var matches, size int64
	count := func(route proto.Message, ownMatches, matchBytes int) {
		n := int64(max(1, ownMatches))
		matches, size = matches+n, size+int64(matchBytes)+n*int64(proto.Size(route)-matchBytes)
	}
	for _, route := range spec.GetHttp() {
		count(route, len(route.GetMatch()), proto.Size(&networkingapi.HTTPRoute{Match: route.GetMatch()}))
	}
	for _, route := range spec.GetTls() {
		count(route, len(route.GetMatch()), proto.Size(&networkingapi.TLSRoute{Match: route.GetMatch()}))
	}
	for _, route := range spec.GetTcp() {
		count(route, len(route.GetMatch()), proto.Size(&networkingapi.TCPRoute{Match: route.GetMatch()}))
	}
	switch hosts, gateways := int64(max(1, len(spec.GetHosts()))), int64(max(1, len(spec.GetGateways()))); {
	case hosts*gateways*matches > GatewayMatches:
		return fmt.Errorf("%d hosts times %d gateways times %d matches is more than the limit of %d; "+
			"split it into several VirtualServices", hosts, gateways, matches, GatewayMatches)
	case hosts*size > routeBytes:
		return fmt.Errorf("its routes, repeated for each host and match, come to more than the limit of %d MiB; "+
			"split it into several VirtualServices", routeBytes>>20)
	}
	return nil
}
