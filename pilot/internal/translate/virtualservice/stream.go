package virtualservice

import (
	"strings"

	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// StreamRule is a rule under tls or tcp, which passes whole connections on.
type StreamRule struct {
	Source model.ID
	Field  string
	// Matches has at least one under tcp.
	Matches []StreamMatch
	// Backends is empty if the rule cannot be applied. Its connections are then closed.
	Backends []Backend
}

// StreamMatch is one way in which a connection can meet a rule.
type StreamMatch struct {
	Scope
	Field string
	// ServerNames is for a rule under tls. They are in lower case, and may start with a wildcard.
	ServerNames []string
}

// streamWeight is how many matches a filter chain counts for.
const streamWeight = 16

func (s *Service) addStreams(p *parser, spec *networkingapi.VirtualService) {
	for i, written := range spec.GetTls() {
		rule := p.streamRule(index("spec.tls", i), written.GetRoute())
		for j, match := range written.GetMatch() {
			m := p.streamMatch(index(rule.Field+".match", j), match)
			for _, name := range match.GetSniHosts() {
				if IsHost(name) {
					m.ServerNames = append(m.ServerNames, strings.ToLower(name))
				} else {
					p.partlyUnused(m.Field+".sniHosts", "one of them is not a hostname")
				}
			}
			rule.Matches = append(rule.Matches, m)
			s.Weight += len(m.ServerNames) * (streamWeight + len(rule.Backends))
		}
		if len(rule.Matches) == 0 {
			p.unused(rule.Field, "it has no match with sniHosts")
		}
		s.TLS = append(s.TLS, rule)
	}
	for i, written := range spec.GetTcp() {
		rule := p.streamRule(index("spec.tcp", i), written.GetRoute())
		for j, match := range written.GetMatch() {
			m := p.streamMatch(index(rule.Field+".match", j), match)
			if match.GetSourceSubnet() != "" {
				p.unused(m.Field+".sourceSubnet", "no proxy tests it, in Istio either")
			}
			rule.Matches = append(rule.Matches, m)
		}
		if len(rule.Matches) == 0 {
			rule.Matches = []StreamMatch{{Field: rule.Field}}
		}
		s.TCP, s.Weight = append(s.TCP, rule), s.Weight+streamWeight+proto.Size(written)/bytesOfMatch
	}
}

func (p *parser) streamRule(field string, written []*networkingapi.RouteDestination) StreamRule {
	rule := StreamRule{Source: p.source, Field: field}
	if p.failsIn(func() {
		rule.Backends = backends(p, field, written, func(string, *networkingapi.RouteDestination) {})
	}) {
		rule.Backends = nil
	}
	return rule
}

func (p *parser) streamMatch(field string, written interface {
	scoped
	GetDestinationSubnets() []string
},
) StreamMatch {
	if len(written.GetDestinationSubnets()) > 0 {
		p.unused(field+".destinationSubnets", "only a sidecar tests it")
	}
	return StreamMatch{Scope: p.scope(field, written), Field: field}
}

// Split translates a rule for the connections to a place.
func (r *StreamRule) Split(at Place) *ir.Split {
	return &ir.Split{Source: r.Source, Backends: at.shares(r.Source, r.Backends)}
}
