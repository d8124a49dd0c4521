package envoy

import (
	"iter"
	"net/netip"
	"slices"
	"strconv"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	inputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/eds"
	"github.com/mizzen-mesh/mizzen/pilot/internal/matcher"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// front is one service's part of listener main_internal.
type front struct {
	// age settles who has an address that several claim. Every Service is older than any ServiceEntry.
	age    model.Age
	ports  []model.ServicePort
	named  []uint16 // The ports whose rules test the name of a TLS server.
	ranges []*xdsmatcherv3.IPMatcher_IPRangeMatcher
	chains []*listenerv3.FilterChain
}

func sameMessage[M proto.Message](a, b M) bool { return proto.Equal(a, b) }

func (f *front) equal(other *front) bool {
	return f.age == other.age && slices.Equal(f.ports, other.ports) && slices.Equal(f.named, other.named) &&
		slices.EqualFunc(f.ranges, other.ranges, sameMessage) && slices.EqualFunc(f.chains, other.chains, sameMessage)
}

func (g *Generator) front(ctx *krt.Context, key krt.Part[model.Key, post], _ struct{}) (*front, bool) {
	p := key.Name
	service := g.Endpoints.Service(ctx, p.service)
	f := &front{age: model.Age{Created: -1, Key: key.Of}, ports: service.Ports}
	if service.Entry != nil {
		f.age = service.Entry.Age
	}
	for _, host := range g.hostnames(ctx, service) {
		ranges := g.addresses(ctx, service, host)
		if len(ranges) == 0 {
			continue
		}
		byPort := map[string]*xdsmatcherv3.Matcher_OnMatch{}
		for _, port := range service.Ports {
			number := strconv.Itoa(int(port.Number))
			if byPort[number] != nil {
				continue
			}
			chains := g.serviceChains(ctx, p, service, host, port)
			switch len(chains) {
			case 1:
				byPort[number] = chains[0].choice()
			case 2:
				byPort[number] = byContent(chains[0], chains[1])
			}
			for _, c := range chains {
				f.chains = append(f.chains, c.FilterChain)
				if c.needsName {
					f.named = append(f.named, port.Number)
				}
			}
		}
		if len(byPort) > 0 {
			f.ranges = append(f.ranges, &xdsmatcherv3.IPMatcher_IPRangeMatcher{Ranges: ranges, OnMatch: byValue(&inputsv3.DestinationPortInput{}, byPort, nil)})
		}
	}
	return f, len(f.chains) > 0
}

func (g *Generator) addresses(ctx *krt.Context, service eds.Service, host string) (ranges []*xdscorev3.CidrRange) {
	var blocks []netip.Prefix
	if service.Entry != nil {
		blocks = g.Entries.Addresses(ctx, service.Entry, host)
	} else if s, exists := g.Inputs.Services.Fetch(ctx, service.Ref.Key); exists {
		for _, vip := range s.VIPs {
			blocks = append(blocks, netip.PrefixFrom(vip, vip.BitLen()))
		}
	}
	for _, block := range blocks {
		ranges = append(ranges, &xdscorev3.CidrRange{AddressPrefix: block.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(block.Bits()))})
	}
	return ranges
}

// commonTCPPorts are not inspected until a service needs that, so that the first to declare one as TCP drains nothing.
var commonTCPPorts = []uint16{21, 22, 587, 1433, 1521, 1883, 2181, 4222, 5432, 5672, 6379, 9042, 9092, 11211}

func mainListener(all iter.Seq2[krt.Part[model.Key, post], *front]) *listenerv3.Listener {
	var fronts []*front
	for _, f := range all {
		fronts = append(fronts, f)
	}
	slices.SortFunc(fronts, func(a, b *front) int { return a.age.Compare(b.age) })

	l, byAddress := internalListener(Main), &xdsmatcherv3.IPMatcher{}
	ports := map[model.Traffic][]uint16{}
	var named []uint16
	for _, f := range fronts {
		l.FilterChains, byAddress.RangeMatchers = append(l.FilterChains, f.chains...), append(byAddress.RangeMatchers, f.ranges...)
		named = append(named, f.named...)
		for _, port := range f.ports {
			ports[port.Traffic()] = append(ports[port.Traffic()], port.Number)
		}
	}
	if len(fronts) > 0 {
		l.FilterChainMatcher = &xdsmatcherv3.Matcher{MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
			Input:    matcher.Extension(&inputsv3.DestinationIPInput{}),
			TreeType: &xdsmatcherv3.Matcher_MatcherTree_CustomMatch{CustomMatch: matcher.Extension(byAddress)},
		}}}
	}
	// An inspector waits for the client to speak, and can be turned off only by port. Where one service needs it and
	// another cannot bear it, the need wins, or policy would go unapplied. A change here drains the whole listener.
	slices.Sort(ports[model.Undeclared])
	unseen := slices.DeleteFunc(slices.Concat(model.ServerFirstPorts, commonTCPPorts, ports[model.TCP], ports[model.OtherTraffic]), func(port uint16) bool {
		_, needed := slices.BinarySearch(ports[model.Undeclared], port)
		return needed
	})
	if len(named) > 0 {
		l.ListenerFilters = append(l.ListenerFilters, tlsInspector(named))
	}
	l.ListenerFilters = append(l.ListenerFilters, httpInspector(unseen))
	return l
}

func toChain(name string) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{Action: matcher.Extension(wrapperspb.String(name))}}
}

// choice leads to c, unless the connection is one that c would refuse.
func (c chain) choice() *xdsmatcherv3.Matcher_OnMatch {
	if c.refusal == nil {
		return toChain(c.GetName())
	}
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: &xdsmatcherv3.Matcher{
		OnNoMatch: toChain(c.GetName()),
		MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{
			Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{{Predicate: c.refusal, OnMatch: toChain(refused)}},
		}},
	}}}
}

func byValue(input proto.Message, cases map[string]*xdsmatcherv3.Matcher_OnMatch, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: &xdsmatcherv3.Matcher{
		OnNoMatch: otherwise,
		MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
			Input:    matcher.Extension(input),
			TreeType: &xdsmatcherv3.Matcher_MatcherTree_ExactMatchMap{ExactMatchMap: &xdsmatcherv3.Matcher_MatcherTree_MatchMap{Map: cases}},
		}},
	}}}
}

// byContent goes by what the HTTP inspector has found.
func byContent(http, tcp chain) *xdsmatcherv3.Matcher_OnMatch {
	toHTTP := http.choice()
	return byValue(&inputsv3.ApplicationProtocolInput{},
		map[string]*xdsmatcherv3.Matcher_OnMatch{"'http/1.0'": toHTTP, "'http/1.1'": toHTTP, "'h2c'": toHTTP}, tcp.choice())
}
