package explain

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// Overlay adds real traffic to a graph, and marks the permissions that it does not use. A permission is a flow from
// one of its sources. One that may be in use is never marked.
//
// The traffic is taken to be from before any change that the graph shows.
func Overlay(g *report.Graph, traffic flow.Traffic) {
	index := newGraphIndex(g)
	calls, uses := newCallTable(index), newUsage(index)
	for i := range traffic.Flows {
		calls.add(&traffic.Flows[i])
		uses.add(&traffic.Flows[i])
	}
	g.Observed = calls.observed()
	uses.mark(g)
	g.Observed.UnusedRules = uses.unusedRules(g)
	for _, gap := range traffic.Gaps {
		g.Observed.Gaps = append(g.Observed.Gaps, printable.Line(gap.Text))
	}
}

// graphIndex finds the parts of a graph by the names that traffic has.
type graphIndex struct {
	// nodes has each node by its name, and by those of its pods.
	nodes map[string]*report.Node
	// services has the nodes that each workload is a backend of.
	services map[string][]string
	// callable has the targets with flows that pass no gateway.
	callable map[string]bool
	// blocks has the blocks of addresses that flows name, and lengths their lengths, longest first.
	blocks  map[netip.Prefix]bool
	lengths []int
}

func newGraphIndex(g *report.Graph) *graphIndex {
	x := &graphIndex{
		nodes: map[string]*report.Node{}, services: map[string][]string{}, callable: map[string]bool{},
		blocks: map[netip.Prefix]bool{},
	}
	for i := range g.Nodes {
		node := &g.Nodes[i]
		x.nodes[node.Name] = node
		for _, pod := range node.Pods {
			x.nodes[pod] = node
		}
		for _, backend := range node.Backends {
			x.services[backend] = append(x.services[backend], node.Name)
		}
	}
	for _, target := range g.Targets {
		for _, f := range target.Flows {
			x.callable[target.Name] = x.callable[target.Name] || f.Entrance == nil
			for _, name := range f.From.Names {
				if x.nodes[name] != nil {
					continue
				}
				if block, err := netip.ParsePrefix(name); err == nil && !x.blocks[block] {
					x.blocks[block], x.lengths = true, append(x.lengths, block.Bits())
				}
			}
		}
	}
	slices.SortFunc(x.lengths, func(a, b int) int { return b - a })
	x.lengths = slices.Compact(x.lengths)
	return x
}

// block names the narrowest block of the graph that has an address. It reports false if the name is no address.
func (x *graphIndex) block(name string) (string, bool) {
	if name == flow.ManyAddresses {
		return report.OtherAddresses, true
	}
	if x.nodes[name] != nil {
		return "", false
	}
	ip, err := netip.ParseAddr(name)
	if err != nil {
		return "", false
	}
	for _, bits := range x.lengths {
		if block, err := ip.Unmap().Prefix(bits); err == nil && x.blocks[block] {
			return block.String(), true
		}
	}
	return report.OtherAddresses, true
}

// service returns the node of the service that was called, or nil.
func (x *graphIndex) service(c *flow.Call) *report.Node {
	if node := x.nodes[c.Destination.Name]; node != nil && node.Service {
		return node
	}
	return nil
}

// workload returns the node of the workload that a call reached, or nil. The port is 0 if it is not known.
func (x *graphIndex) workload(c *flow.Call) (*report.Node, uint16) {
	if node := x.nodes[c.Destination.Name]; node != nil && !node.Service && c.WorkloadPort == 0 {
		return node, c.Port
	}
	for _, name := range [...]string{c.Workload, c.Destination.Name} {
		if node := x.nodes[name]; node != nil && !node.Service {
			return node, c.WorkloadPort
		}
	}
	return nil, 0
}

// callerName is the name under which a caller is drawn.
func (x *graphIndex) callerName(p flow.Party) string {
	if node := x.nodes[p.Name]; node != nil {
		return node.Name
	}
	if block, is := x.block(p.Name); is {
		return block
	}
	return otherName(p)
}

func otherName(p flow.Party) string {
	if p.Name == "" {
		return flow.Unknown
	}
	return printable.Line(p.Name)
}
