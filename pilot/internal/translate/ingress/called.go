package ingress

import "slices"

// CalledPorts has, for each route table, the ports that its clients call, in order.
func (l *Layout) CalledPorts() map[string][]uint16 {
	ports := map[string][]uint16{}
	for _, seat := range l.Seats {
		ports[seat.Table] = append(ports[seat.Table], seat.Called.Number)
	}
	for _, servers := range l.Servers {
		for _, s := range servers {
			ports[s.Seat.Table] = append(ports[s.Seat.Table], s.Port)
		}
	}
	for table, numbers := range ports {
		ports[table] = slices.Compact(slices.Sorted(slices.Values(numbers)))
	}
	return ports
}
