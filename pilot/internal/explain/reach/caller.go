package reach

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// party is one that makes connections: a workload, or something at an address that the mesh does not know.
type party struct {
	name     string
	workload *Workload // Nil outside the mesh's knowledge.
	captured bool
	identity identity
	// addresses are single IPs. A wider block stands for its addresses that no narrower block of a policy has.
	addresses     []netip.Prefix
	network, node string
	locality      model.Locality
	// anywhere marks one that stands for callers at any address, and public leaves out the private addresses. Neither
	// is ever one of a class of callers.
	anywhere, public bool
	// standsIn marks the pods of a gateway that the input does not have. Their identity is not known.
	standsIn bool
}

var privateBlocks = []netip.Prefix{
	netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("fc00::/7"),
}

// address returns its address of one family, or failing that its first.
func (p *party) address(v6 bool) (first netip.Prefix) {
	for i, address := range p.addresses {
		if address.Addr().Is6() == v6 {
			return address
		}
		if i == 0 {
			first = address
		}
	}
	return first
}

// outcome is the answer to a [probe].
type outcome uint8

const (
	fails outcome = iota
	holds
	unsure
)

func outcomeOf(b bool) outcome {
	if b {
		return holds
	}
	return fails
}

func within(address, block netip.Prefix) outcome {
	switch {
	case block.Bits() == 0 && address.IsValid():
		return outcomeOf(block.Addr().Is4() == address.Addr().Is4())
	case !address.IsValid() || StandIns.Contains(address.Addr()):
		return unsure
	}
	return outcomeOf(block.Bits() <= address.Bits() && block.Contains(address.Addr()))
}

// cond takes the outcome of asking whether an address is in a block.
func (o outcome) cond(address topic, block netip.Prefix) *cond {
	if o == unsure {
		return maybe(address, isIn, block.String())
	}
	return known(o == holds)
}

// A probe is a question about a party. Its dynamic type is comparable, and equal probes ask the same.
type probe interface{ ask(*party) outcome }

// caller is a party that is looked at only through probes. So every party that answers the recorded ones alike has
// the same fate, which is what lets one evaluation stand for a whole class of callers.
type caller struct {
	party  *party
	record func(probe, outcome) // May be nil.
	// masked means that a node or a load balancer on the way replaces the party's address.
	masked bool
}

func (c caller) ask(p probe) outcome {
	o := p.ask(c.party)
	if c.record != nil {
		c.record(p, o)
	}
	return o
}

func (c caller) is(p probe) bool { return c.ask(p) == holds }

// from says whether the caller's address is in a block.
func (c caller) from(block netip.Prefix, v6 bool) *cond {
	if c.masked && block.Bits() > 0 {
		return maybe(replacedAddress, isIn, block.String())
	}
	o := c.ask(fromBlock{block, v6})
	if !c.party.anywhere {
		return o.cond(callersAddress, block)
	}
	isPrivate := func(private netip.Prefix) bool { return within(block, private) == holds }
	if c.party.public && slices.ContainsFunc(privateBlocks, isPrivate) {
		return no
	}
	return o.cond(anyAddress, block)
}

type fromBlock struct {
	block netip.Prefix
	v6    bool
}

func (b fromBlock) ask(p *party) outcome { return within(p.address(b.v6), b.block) }

// trait asks whether one of a party's attributes has a value.
type trait struct {
	attribute attribute
	value     string
}

type attribute uint8

const (
	isCaptured attribute = iota
	isWaypoint
	isWorkload
	hasMeshDNS
	hasIPv4
	hasIPv6
	inNamespace
	onNetwork
	inRegion
	inZone
	inSubzone
	onNode
)

func (t trait) ask(p *party) outcome {
	var value string
	switch t.attribute {
	case isCaptured:
		return outcomeOf(p.captured)
	case isWaypoint:
		return outcomeOf(p.workload != nil && p.workload.IsWaypoint())
	case isWorkload:
		return outcomeOf(p.workload != nil || p.captured)
	case hasMeshDNS:
		return outcomeOf(p.captured && (p.workload == nil || !p.workload.Spec.NoMeshDNS))
	case hasIPv4:
		return outcomeOf(p.address(false).Addr().Is4())
	case hasIPv6:
		return outcomeOf(p.address(true).Addr().Is6())
	case inNamespace:
		value = p.identity.namespace
	case onNetwork:
		value = p.network
	case inRegion:
		value = p.locality.Region
	case inZone:
		value = p.locality.Zone
	case inSubzone:
		value = p.locality.Subzone
	case onNode:
		value = p.node
	}
	return outcomeOf(value == t.value)
}

// memberOf asks whether a party is one of a service's workloads.
type memberOf struct{ service string }

func (s memberOf) ask(p *party) outcome {
	return outcomeOf(p.workload != nil && p.workload.Services[s.service] != nil)
}
