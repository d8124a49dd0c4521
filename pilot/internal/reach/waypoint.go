package reach

import "net/netip"

// Waypoint is the configuration of a waypoint.
type Waypoint struct {
	blocks []netip.Prefix
	ports  []uint16
}

func (a attempt) through(_ *Waypoint, h *hop, _ netip.AddrPort) {
	h.decision = because(maybe("the waypoint lets it through"), "this waypoint is not configured from here")
}
