package reach

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// Entrants finds some caller that a workload lets in. Policies tell apart only the accounts and namespaces that they
// name, so it tries one caller for each of those and one for all the rest, and not every workload of the mesh.
type Entrants struct {
	callers []*Workload
	// byNamespace has one caller for each account, and namespaces has its keys in order.
	byNamespace map[string][]*Workload
	namespaces  []string
	byAccount   map[model.Key]*Workload
}

// Entrants indexes the enrolled workloads, and the waypoints if asked.
func (m *Mesh) Entrants(waypoints bool) *Entrants {
	e := &Entrants{byNamespace: map[string][]*Workload{}, byAccount: map[model.Key]*Workload{}}
	for _, w := range m.distinct {
		if w.IsWaypoint() && !waypoints {
			continue
		}
		e.callers = append(e.callers, w)
		if e.byAccount[w.Account()] == nil {
			e.byAccount[w.Account()], e.byNamespace[w.Namespace] = w, append(e.byNamespace[w.Namespace], w)
		}
	}
	e.namespaces = slices.Sorted(maps.Keys(e.byNamespace))
	return e
}

// Find returns a caller that a workload's ztunnel may let in on a port, with the rules that decide that. With no such
// caller, it has the rules that refuse them all.
func (e *Entrants) Find(w *Workload, port uint16) (name string, rules []report.Rule) {
	if !w.Captured {
		return "anyone", nil
	}
	ip := w.addressFor(netip.Addr{}, nil)
	d := w.admit(arrival{caller{party: &party{}}, false, ip, port})
	if d.ok != no {
		return "a caller outside the mesh", d.rules
	}
	sample, complete := e.sample(w.guard)
	groups := [][]*Workload{sample}
	if !complete {
		groups = append(groups, e.callers)
	}
	for _, group := range groups {
		for _, from := range group {
			asked := false
			record := func(probe, outcome) { asked = true }
			if d = w.admit(arrival{caller{party: &from.party, record: record}, true, ip, port}); d.ok != no {
				return from.Group, d.rules
			} else if !asked { // It is refused whoever calls.
				return "", d.rules
			}
		}
	}
	return "", d.rules
}

// sample has callers that the policies treat differently. It is complete if every caller is treated like one of them,
// which is not known of policies with address blocks or with most wildcards.
func (e *Entrants) sample(g *guard) (callers []*Workload, complete bool) {
	named := names{accounts: map[model.Key]bool{}, namespaces: map[string]bool{}}
	for _, p := range slices.Concat(g.deny, g.allow) {
		for match := range p.matches {
			named.add(match)
		}
	}
	for _, account := range slices.SortedFunc(maps.Keys(named.accounts), model.Key.Compare) {
		if w := e.byAccount[account]; w != nil {
			callers = append(callers, w)
		}
	}
	addOther := func(namespace string) bool {
		in := e.byNamespace[namespace]
		at := slices.IndexFunc(in, func(w *Workload) bool { return !named.accounts[w.Account()] })
		if at >= 0 {
			callers = append(callers, in[at])
		}
		return at >= 0
	}
	for _, namespace := range slices.Sorted(maps.Keys(named.namespaces)) {
		addOther(namespace)
	}
	for _, namespace := range e.namespaces {
		if !named.namespaces[namespace] && addOther(namespace) {
			break
		}
	}
	return callers, !named.others
}

// names is whom some policies name. Others means that they also tell callers apart in another way.
type names struct {
	accounts   map[model.Key]bool
	namespaces map[string]bool
	others     bool
}

func (n *names) add(m *security.Match) {
	n.others = n.others || len(m.SourceIps)+len(m.NotSourceIps) > 0
	for _, s := range slices.Concat(m.ServiceAccounts, m.NotServiceAccounts) {
		n.accounts[model.Key{Namespace: s.Namespace, Name: s.ServiceAccount}] = true
	}
	for _, s := range slices.Concat(m.Namespaces, m.NotNamespaces) {
		n.namespaces[s.GetExact()] = true
		n.others = n.others || s.GetExact() == "" && s.GetPresence() == nil
	}
	for _, s := range slices.Concat(m.Principals, m.NotPrincipals) {
		_, path, _ := strings.Cut(s.GetExact()+s.GetPrefix()+s.GetSuffix(), "/ns/")
		switch namespace, account, whole := strings.Cut(path, "/sa/"); {
		case s.GetPresence() != nil:
		case s.GetPrefix() == "" && (whole || s.GetExact() != ""):
			n.accounts[model.Key{Namespace: namespace, Name: account}] = true
		case s.GetPrefix() != "" && account == "" && (whole || strings.HasSuffix(path, "/")):
			n.namespaces[strings.TrimSuffix(namespace, "/")] = true
		default:
			n.others = true
		}
	}
}

// Refuses returns why a workload's ztunnel surely turns another away on a port, or nothing.
func (w *Workload) Refuses(from *Workload, port uint16) (reason string, rules []report.Rule) {
	if d := w.admit(arrival{caller{party: &from.party}, true, w.addressFor(netip.Addr{}, nil), port}); w.Captured &&
		d.ok == no {
		return d.reason(), d.rules
	}
	return "", nil
}
