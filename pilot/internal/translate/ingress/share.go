package ingress

import (
	"encoding/binary"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Standing is a VirtualService's place among those on a route table or a socket.
type Standing struct {
	Server istiogateway.ServerKey
	Seat   ServerSeat
	// Called is the server's port, as written.
	Called uint16
	rank   virtualservice.Rank
}

func standingOf(p ir.Proxy, a *istiogateway.Attached, place istiogateway.Place, seat ServerSeat) Standing {
	ofServer := virtualservice.RankByAge(seat.Created, place.Server.Gateway) +
		virtualservice.Rank(binary.BigEndian.AppendUint32(nil, uint32(place.Server.Index)))
	return Standing{place.Server, seat, place.Port, ofServer + a.RankFor(p.Namespace)}
}

// Compare goes by the servers' order, and then by the VirtualServices' own.
func (s *Standing) Compare(other *Standing) int { return s.rank.Compare(other.rank) }

// Share is what one VirtualService does on one server of a proxy.
type Share struct {
	Standing
	// Hostnames get the Routes. Only the last of those can catch all requests.
	Hostnames []string
	Routes    []ir.Route
	// Streams is for a server that reads no HTTP.
	Streams []Stream
	// Upstreams has all that those send to, each once.
	Upstreams []ir.Upstream
}

// Stream is a match of a rule under tls or tcp.
type Stream struct {
	Field string
	// ServerNames is nil under tcp, where the rule takes all of its server's connections.
	ServerNames []string
	Split       *ir.Split
}

func placeOn(p ir.Proxy, place istiogateway.Place, seat ServerSeat) virtualservice.Place {
	at := place.At()
	at.Caller, at.Secure = krt.Scoped{Scope: p.Namespace, Labels: p.Labels}, seat.HasTLS
	return at
}

// Share returns nil if the proxy cannot see the VirtualService, or none of its rules is for the server.
func (t *Translator) Share(
	ctx *krt.Context, p ir.Proxy, a *istiogateway.Attached, place istiogateway.Place, seat ServerSeat,
) *Share {
	if !a.Exports.Cover(p.Namespace) {
		return nil
	}
	s, at := &Share{Standing: standingOf(p, a, place, seat)}, placeOn(p, place, seat)
	seen := map[ir.Upstream]bool{}
	at.Resolve = func(source model.ID, d virtualservice.Destination) (ir.Upstream, bool) {
		to := t.destination(ctx, p, source, d, place.Port)
		if to.Cause == "" && !seen[to.Upstream] {
			s.Upstreams, seen[to.Upstream] = append(s.Upstreams, to.Upstream), true
		}
		return to.Upstream, to.Cause == ""
	}
	at.AddHashKeys = func(f *ir.Forward) { t.from.Upstreams.AddHashKeys(ctx, p, f) }
	if place.Mode.ReadsHTTP() {
		s.Hostnames, s.Routes = place.Hostnames, a.Routes(at)
	}
	for rule, stream := range streamsOf(a, place) {
		stream.Split = rule.Split(at)
		s.Streams = append(s.Streams, stream)
	}
	if len(s.Routes)+len(s.Streams) == 0 {
		return nil
	}
	return s
}

// streamsOf yields the matches that apply on a server, without their splits.
func streamsOf(a *istiogateway.Attached, place istiogateway.Place) func(func(*virtualservice.StreamRule, Stream) bool) {
	return func(yield func(*virtualservice.StreamRule, Stream) bool) {
		rules := a.TCP
		if place.Mode.ReadsHTTP() {
			return
		} else if place.Mode == istiogateway.Passthrough {
			rules = a.TLS
		}
		for i := range rules {
			for _, m := range rules[i].Matches {
				if !m.Reaches(place.At()) {
					continue
				}
				if place.Mode != istiogateway.Passthrough {
					yield(&rules[i], Stream{Field: m.Field})
					return
				}
				if names := place.ServerNames(a.Key.Key.Namespace, m); len(names) > 0 &&
					!yield(&rules[i], Stream{Field: m.Field, ServerNames: names}) {
					return
				}
			}
		}
	}
}

// destination resolves one for a proxy.
func (t *Translator) destination(
	ctx *krt.Context, p ir.Proxy, source model.ID, d virtualservice.Destination, called uint16,
) virtualservice.Resolved {
	to := t.from.VirtualServices.Resolve(ctx, source, d, p.Namespace, called)
	switch to.Outbound = true; {
	case to.Cause != "":
	case !t.from.Upstreams.HasSubset(ctx, p, to.Upstream):
		unknown := virtualservice.UnknownSubset(to.Upstream)
		to.Cause, to.Remedy = unknown.Cause, unknown.Remedy
	case !t.mayRouteTo(ctx, p, to.Upstream):
		return virtualservice.Resolved{Cause: noEndpoint, Remedy: giveEndpoints, Feature: "a gateway's route to an " +
			"entry with resolution NONE or DYNAMIC_DNS"}
	}
	return to
}

// contest gives each server name on a socket to one stream.
type contest struct {
	// taken has whatever has a chain, as a phrase. Passed marks the names that a server in mode Passthrough has.
	taken  map[string]string
	passed map[string]bool
	served map[istiogateway.ServerKey]string
}

// newContest leaves the names of the servers that terminate TLS to them.
func newContest(servers []*Server) contest {
	c := contest{map[string]string{}, map[string]bool{}, map[istiogateway.ServerKey]string{}}
	for _, s := range servers {
		if s.Closed || s.Mode.ReadsHTTP() {
			for _, name := range chainNames(s) {
				c.taken[name] = s.Key.String()
			}
		}
	}
	return c
}

// enter takes the streams in order of their standing. It returns the server names that one gets, and its rival if it
// loses any. As in Istio, a match that repeats one name of an earlier match loses them all.
func (c contest) enter(server *Server, source model.ID, stream Stream) (names []string, rival string) {
	own := stream.Field + " of " + source.String()
	if names = stream.ServerNames; names == nil {
		if rival = c.served[server.Key]; rival != "" {
			return nil, rival
		}
		names, c.served[server.Key] = chainNames(server), own
	}
	if at := slices.IndexFunc(stream.ServerNames, func(name string) bool { return c.passed[name] }); at >= 0 {
		return nil, c.taken[names[at]]
	}
	if slices.Contains(names, gatewayapi.AnyHost) && stream.ServerNames != nil {
		names = []string{gatewayapi.AnyHost}
	}
	var won []string
	for _, name := range names {
		if earlier, taken := c.taken[name]; taken {
			rival = earlier
		} else {
			won, c.taken[name], c.passed[name] = append(won, name), own, stream.ServerNames != nil
		}
	}
	return won, rival
}
