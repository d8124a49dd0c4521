package ingress

import (
	"fmt"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Piece is one source's part of a virtual host: that of a listener, of a VirtualService on a server, or of a server
// that only redirects. R is some routes, in the IR or encoded.
type Piece[R any] struct {
	// Standing is set for a VirtualService's.
	Standing *Standing
	Port     uint16
	Redirect bool
	// Late starts with the first route that catches all requests. It goes after the Early routes of every piece.
	Early, Late R
}

// NewPiece splits some routes, and converts each half.
func NewPiece[R any](standing *Standing, port uint16, routes []ir.Route, convert func([]ir.Route) R) *Piece[R] {
	at := slices.IndexFunc(routes, func(r ir.Route) bool { return r.Match.CatchesAll() })
	if at < 0 {
		at = len(routes)
	}
	return &Piece[R]{
		Standing: standing, Port: port, Redirect: standing != nil && standing.Seat.Redirect,
		Early: convert(routes[:at]), Late: convert(routes[at:]),
	}
}

// kind is least for a listener's, and greatest for a VirtualService's.
func (p *Piece[R]) kind() int {
	switch {
	case p.Standing != nil:
		return 2
	case p.Redirect:
		return 1
	}
	return 0
}

// VirtualHost sorts the pieces of a hostname. It returns the host without routes, and those in their order.
func VirtualHost[R any](hostname string, pieces []*Piece[R]) (host ir.VirtualHost, routes []R) {
	slices.SortFunc(pieces, func(a, b *Piece[R]) int {
		if a.Standing != nil && b.Standing != nil {
			return a.Standing.Compare(b.Standing)
		}
		return a.kind() - b.kind()
	})
	host = ir.VirtualHost{Name: fmt.Sprint(hostname, ":", pieces[0].Port), Hostnames: []string{hostname}}
	routes = make([]R, 2*len(pieces))
	for i, piece := range pieces {
		host.RequireTLS = host.RequireTLS || piece.Redirect
		routes[i], routes[len(pieces)+i] = piece.Early, piece.Late
	}
	return host, routes
}
