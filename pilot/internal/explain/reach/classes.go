package reach

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// The two sides of a change, as indexes.
const (
	before = iota
	after
)

// pair is a workload on each side of a change. It is nil on a side that lacks it.
type pair [2]*Workload

func (p pair) latest() *Workload { return cmp.Or(p[after], p[before]) }

// pairs lists the workloads that users run, by group. Waypoints and gateways only pass on what others send.
func pairs(sides [2]*Mesh) (all []pair) {
	for side, m := range sides {
		for _, w := range m.Workloads {
			p := pair{sides[before].byUID[w.Uid], sides[after].byUID[w.Uid]}
			own := w.Pod || strings.HasPrefix(w.Ref, "workloadentry/")
			if own && !w.IsProxy() && (side == before || p[before] == nil) {
				all = append(all, p)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b pair) int {
		return cmp.Or(strings.Compare(a.latest().Namespace, b.latest().Namespace),
			strings.Compare(a.latest().Group, b.latest().Group))
	})
	return all
}

// distinctions is what anything in the meshes can tell workloads apart by, beyond identity and policy.
type distinctions struct {
	blocks         map[netip.Prefix]bool
	lengths        []int // Those of blocks, longest first.
	locality, node bool
	waypoints      []string // The services of waypoints that workloads are bound to.
}

func distinguish(sides [2]*Mesh) *distinctions {
	d := &distinctions{blocks: map[netip.Prefix]bool{}}
	for _, m := range sides {
		for _, p := range m.Policies {
			for match := range p.matches {
				for _, block := range slices.Concat(match.SourceIps, match.NotSourceIps, match.DestinationIps,
					match.NotDestinationIps) {
					d.blocks[prefixOf(block)] = true
				}
			}
		}
		for _, waypoint := range m.Waypoints {
			for _, block := range waypoint.blocks {
				d.blocks[block] = true
			}
		}
		for _, s := range m.Services {
			scopes := s.LoadBalancing.GetRoutingPreference()
			d.locality, d.node = d.locality || len(scopes) > 0, d.node ||
				slices.Contains(scopes, api.LoadBalancing_NODE)
		}
		for _, w := range m.Workloads {
			if w.Waypoint != nil {
				if s := m.gatewayService(w.Waypoint); s != nil {
					d.waypoints = appendNew(d.waypoints, s.Key())
				}
			}
		}
	}
	for block := range d.blocks {
		d.lengths = appendNew(d.lengths, block.Bits())
	}
	slices.SortFunc(d.lengths, func(a, b int) int { return b - a })
	return d
}

// narrowest returns the smallest named block that has an address. Blocks nest, so that settles all the others.
func (d *distinctions) narrowest(ip netip.Addr) netip.Prefix {
	if StandIns.Contains(ip) {
		return StandIns
	}
	for _, bits := range d.lengths {
		if block, err := ip.Prefix(bits); err == nil && d.blocks[block] {
			return block
		}
	}
	whole, _ := ip.Prefix(0)
	return whole
}

// likeness is equal for workloads that nothing tells apart, in one role.
type likeness struct {
	exists, captured bool
	network          string
	blocks           [2]netip.Prefix
	odd              *Workload // Set if its address does not simply mean it.

	identity  identity
	node      string
	locality  model.Locality
	serves    string
	noMeshDNS bool

	tunnels  bool
	guard    *guard
	strict   model.Key
	waypoint string
}

func (d *distinctions) base(m *Mesh, w *Workload) likeness {
	l := likeness{exists: true, captured: w.Captured, network: w.Network}
	for i, address := range w.addresses[:min(len(w.addresses), len(l.blocks))] {
		l.blocks[i] = d.narrowest(address.Addr())
	}
	for _, address := range w.addresses {
		ip := address.Addr()
		covered := func(s *Service) bool {
			return slices.ContainsFunc(s.blocks, func(block netip.Prefix) bool { return block.Contains(ip) })
		}
		owner := m.byAddress[networkAddress{w.Network, ip}]
		if w.shared || owner != w && (owner != nil || w.NetworkMode == api.NetworkMode_STANDARD) ||
			m.byVIP[ip] != nil || slices.ContainsFunc(m.ranged, covered) {
			l.odd = w
		}
	}
	return l
}

func (d *distinctions) asCaller(m *Mesh, w *Workload) likeness {
	l := d.base(m, w)
	l.identity, l.noMeshDNS = w.identity, w.Spec.NoMeshDNS
	if d.node {
		l.node = w.Node
	}
	if d.locality {
		l.locality = w.locality
	}
	for _, key := range d.waypoints {
		if w.Services[key] != nil {
			l.serves += key + " "
		}
	}
	return l
}

func (d *distinctions) asTarget(m *Mesh, w *Workload) likeness {
	l := d.base(m, w)
	l.tunnels, l.guard, l.strict, l.waypoint = w.tunnels(), w.guard, w.Strict, gatewayName(w.Waypoint)
	if w.NetworkMode == api.NetworkMode_HOST_NETWORK {
		l.waypoint = ""
	}
	return l
}

// class is the pods of one group that nothing tells apart.
type class struct {
	pair
	pods []string
	// whole says that it is all of its group.
	whole bool
}

func classify(sides [2]*Mesh, all []pair, like func(*Mesh, *Workload) likeness) (classes []class) {
	for start := 0; start < len(all); {
		group, first := all[start].latest().Group, len(classes)
		indexes := map[[2]likeness]int{}
		for ; start < len(all) && all[start].latest().Group == group; start++ {
			var key [2]likeness
			for side, w := range all[start] {
				if w != nil {
					key[side] = like(sides[side], w)
				}
			}
			i, seen := indexes[key]
			if !seen {
				i, indexes[key], classes = len(classes), len(classes), append(classes, class{pair: all[start]})
			}
			classes[i].pods = append(classes[i].pods, all[start].latest().Ref)
		}
		classes[first].whole = len(indexes) == 1
	}
	return classes
}

// callers is every class of caller, and the means to name a set of them briefly.
type callers struct {
	classes []callerClass
	present [2]set
	// byIdentity has the classes on each side by the names of [namedBy].
	byIdentity [2]map[string][]int
	// everyone is all of them, and enrolled those that are in the mesh after the change, or were until it deleted them.
	everyone, enrolled set
	// sizes counts the classes of each group and each namespace, and groups the groups of each namespace.
	sizes, groups map[string]int
	// alone has the class of each pod that has one to itself.
	alone map[string]int
	// named has the groups whose pods some description names.
	named map[string]bool
}

type callerClass struct {
	parties          [2]*party
	group, namespace string
	pods             []string
}

func newCallers(sides [2]*Mesh, all []pair, d *distinctions) *callers {
	c := &callers{sizes: map[string]int{}, groups: map[string]int{}, alone: map[string]int{}, named: map[string]bool{}}
	for i, like := range classify(sides, all, d.asCaller) {
		w := like.latest()
		class := callerClass{group: w.Group, namespace: report.NamespacePrefix + w.Namespace, pods: like.pods}
		for side, w := range like.pair {
			if w != nil {
				class.parties[side] = &w.party
			}
		}
		if c.sizes[class.group] == 0 {
			c.groups[class.namespace]++
		}
		if len(like.pods) == 1 {
			c.alone[w.Uid] = i
		}
		c.sizes[class.group]++
		c.sizes[class.namespace]++
		c.classes = append(c.classes, class)
	}
	for _, account := range absentCallers(sides) {
		class := callerClass{parties: [2]*party{sides[before].absentee(account), sides[after].absentee(account)}}
		class.group = class.parties[after].name
		c.classes, c.sizes[class.group] = append(c.classes, class), 1
	}
	m, elsewhere := sides[after], netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	outside := func(name string, block netip.Prefix) {
		c.classes, c.sizes[name] = append(c.classes,
			callerClass{parties: [2]*party{sides[before].outsider(block), m.outsider(block)}, group: name}), 1
	}
	for _, block := range slices.SortedFunc(maps.Keys(d.blocks), netip.Prefix.Compare) {
		if block != elsewhere && (!block.IsSingleIP() || m.byAddress[networkAddress{m.Network, block.Addr()}] == nil) {
			outside(block.String(), block)
		}
	}
	outside(report.OtherAddresses, elsewhere)

	size := len(c.classes)
	c.present, c.everyone, c.enrolled = [2]set{newSet(size), newSet(size)}, newSet(size), newSet(size)
	c.byIdentity = [2]map[string][]int{{}, {}}
	for i, class := range c.classes {
		c.everyone.add(i)
		for side, p := range class.parties {
			if p != nil {
				c.present[side].add(i)
				for _, name := range p.identity.names() {
					c.byIdentity[side][name] = append(c.byIdentity[side][name], i)
				}
			}
		}
		if cmp.Or(class.parties[after], class.parties[before]).captured {
			c.enrolled.add(i)
		}
	}
	return c
}

// describe names a set in few words. The class free, unless it is -1, may be counted in or out: it is the target
// itself.
func (c *callers) describe(members set, free int) report.Sources {
	type candidate struct {
		base        []string
		plus, minus set
	}
	outside := c.everyone.without(c.enrolled)
	candidates := []candidate{
		{[]string{report.Everyone}, nil, c.everyone.without(members)},
		{[]string{report.InMesh}, members.without(c.enrolled), c.enrolled.without(members)},
		{[]string{report.OutsideMesh}, members.without(outside), outside.without(members)},
		{nil, members, nil},
	}
	// Listing costs as much as what is listed, so only the smaller candidates are spelled out.
	smallest := len(c.classes)
	for _, can := range candidates {
		if can.minus != nil && free >= 0 {
			can.minus.drop(free)
		}
		smallest = min(smallest, can.plus.count()+can.minus.count())
	}
	var best report.Sources
	var bestSplit []string
	bestCost := -1
	for _, can := range slices.Backward(candidates) {
		if can.plus.count()+can.minus.count() > 2*smallest+64 {
			continue
		}
		plus, split := c.list(can.plus, free)
		minus, splitToo := c.list(can.minus, free)
		// An exception is harder to read than a name, and one workload is best called by its own.
		cost := 2*(len(can.base)+len(plus)) + 3*len(minus)
		if can.base == nil && len(plus) == 1 && c.groups[plus[0]] == 0 && plus[0] != report.OtherAddresses {
			cost = 0
		}
		if bestCost < 0 || cost <= bestCost {
			best, bestCost, bestSplit = report.Sources{Names: append(can.base, plus...), Except: minus}, cost,
				slices.Concat(split, splitToo)
		}
	}
	for _, group := range bestSplit {
		c.named[group] = true
	}
	return best
}

// list names the members by namespace, group or pod, and also returns the groups that it had to split.
func (c *callers) list(members set, free int) (names, split []string) {
	counts := map[string]int{}
	for i := range members.all {
		counts[c.classes[i].group]++
		counts[c.classes[i].namespace]++
	}
	if free >= 0 && members != nil && !members.has(free) {
		counts[c.classes[free].group]++
		counts[c.classes[free].namespace]++
	}
	for i := range members.all {
		class := c.classes[i]
		name := class.group
		switch {
		case c.groups[class.namespace] > 2 && counts[class.namespace] == c.sizes[class.namespace]:
			name = class.namespace
		case counts[class.group] < c.sizes[class.group]:
			names, split = append(names, class.pods...), append(split, class.group)
			continue
		}
		if len(names) == 0 || names[len(names)-1] != name {
			names = append(names, name)
		}
	}
	return names, split
}
