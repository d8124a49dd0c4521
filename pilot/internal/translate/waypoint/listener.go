package waypoint

import (
	"reflect"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ListenerPart is one service's part of the listener for services.
type ListenerPart struct {
	// Destinations has one for each host that is served.
	Destinations []*ir.Destination

	// age settles who has an address that several claim. Every Service is older than any ServiceEntry.
	age    model.Age
	ports  []model.ServicePort
	claims []claim
}

// Equal reports whether the two would make the same listener.
func (p *ListenerPart) Equal(other *ListenerPart) bool { return reflect.DeepEqual(p, other) }

// ListenerPart reports false if nothing of the service can be served.
func (t *Translator) ListenerPart(ctx *krt.Context, s Served) (*ListenerPart, bool) {
	service := t.from.Endpoints.Service(ctx, s.Service)
	part := &ListenerPart{age: model.Age{Created: -1, Key: s.Service.Key}}
	if service.Entry != nil {
		part.age = service.Entry.Age
	}
	if t.excess(ctx, s.use()) != "" {
		part.claims = []claim{t.closedClaim(ctx, s, service)}
		return part, true
	}
	part.ports = service.Ports
	for _, host := range t.from.Upstreams.Hostnames(ctx, service) {
		blocks, local := t.addresses(ctx, s, service, host)
		if len(blocks) == 0 {
			continue
		}
		destination := t.destination(ctx, s, service, host)
		if len(destination.Ports) == 0 {
			continue
		}
		part.Destinations = append(part.Destinations, destination)
		part.claims = append(part.claims, claim{s.Service, blocks, destination})
		if len(local) > 0 {
			part.claims = append(part.claims, claim{s.Service, local, nil})
		}
	}
	return part, len(part.Destinations) > 0
}

func (t *Translator) destination(ctx *krt.Context, s Served, service endpoints.Service, host string) *ir.Destination {
	// Entries can share an address, each with its own ports. A Service's address is its alone.
	destination := &ir.Destination{Exclusive: !s.Service.Entry}
	seen := map[uint16]bool{}
	for _, port := range service.Ports {
		if seen[port.Number] {
			continue
		}
		if chains := t.servicePort(ctx, s, service, host, port); chains.HTTP != nil || chains.TCP != nil {
			destination.Ports, seen[port.Number] = append(destination.Ports, chains), true
		}
	}
	return destination
}

// commonTCPPorts are not inspected until a service needs that, so that the first to declare one as TCP drains nothing.
var commonTCPPorts = []uint16{21, 22, 587, 1433, 1521, 1883, 2181, 4222, 5432, 5672, 6379, 9042, 9092, 11211}

// ServiceListener puts together the listener that takes the connections to services. It reorders parts.
func (t *Translator) ServiceListener(ctx *krt.Context, w ir.Proxy, parts []*ListenerPart) (l ir.Listener) {
	l.Logs = t.listenerLogs(ctx, w)
	slices.SortFunc(parts, func(a, b *ListenerPart) int { return a.age.Compare(b.age) })
	var claims []claim
	ports := map[model.Traffic][]uint16{}
	for _, part := range parts {
		l.Destinations, claims = append(l.Destinations, part.Destinations...), append(claims, part.claims...)
		for _, port := range part.ports {
			ports[port.Traffic()] = append(ports[port.Traffic()], port.Number)
		}
	}
	l.Lookups = lookups(claims)
	for _, destination := range l.Destinations {
		for _, port := range destination.Ports {
			if port.TCP != nil && port.TCP.ReadsServerName {
				l.ServerNameDetection = append(l.ServerNameDetection, port.Number)
			}
		}
	}
	// Detection waits for the client to speak, and can be turned off only by port. Where one service needs it and
	// another cannot bear it, the need wins, or policy would go unapplied. A change here drains the whole listener.
	slices.Sort(ports[model.Undeclared])
	opaque := slices.Concat(model.ServerFirstPorts, commonTCPPorts, ports[model.TCP], ports[model.OtherTraffic])
	l.NoHTTPDetection = slices.DeleteFunc(opaque, func(port uint16) bool {
		_, needed := slices.BinarySearch(ports[model.Undeclared], port)
		return needed
	})
	return l
}

// WorkloadListener takes the connections to the workloads that are bound to a waypoint, on any port.
func (t *Translator) WorkloadListener(ctx *krt.Context, w ir.Proxy) ir.Listener {
	s, anyPort := Served{Proxy: w}, model.ServicePort{}
	return ir.Listener{NoHTTPDetection: model.ServerFirstPorts, Logs: t.listenerLogs(ctx, w), Default: &ir.Port{
		HTTP: t.httpChain(ctx, s, ir.CalledWorkload, anyPort), TCP: t.tcpChain(ctx, s, ir.CalledWorkload, anyPort, nil),
	}}
}
