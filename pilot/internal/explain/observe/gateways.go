package observe

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// unloggedEntries stands in for the calls into gateways that have no full access log. No ztunnel sees those. It has a
// flow for each port. A gateway that has passed calls on and logged none counts too, since its log may be new.
func unloggedEntries(m *reach.Mesh, flows []flow.Flow) (entries []flow.Flow) {
	passed, logged := map[string]*flow.Flow{}, map[string]bool{}
	for _, f := range flows {
		if f.Method != "" {
			logged[f.Destination.Name] = true
		}
		if f.Caller.Role == flow.Gateway {
			if passed[f.Caller.Name] == nil {
				passed[f.Caller.Name] = &flow.Flow{}
			}
			passed[f.Caller.Name].Add(&f)
		}
	}
	for _, pod := range gatewaysOf(m) {
		name, entry := pod.Group, flow.Flow{}
		if m.LogsEveryRequest(pod) && (logged[name] || passed[name] == nil) {
			continue
		} else if passed[name] != nil {
			entry = *passed[name]
		}
		for _, port := range pod.Ingress.Ports() {
			entry.Call = flow.Call{
				Caller: flow.Party{Name: flow.Unknown}, Destination: endOf(pod).Party, Port: port,
				Transport: report.Plaintext, Verdict: flow.Allowed,
			}
			if pod.Ingress.Encrypts(port) {
				entry.Transport = report.TLS
			}
			entries = append(entries, entry)
		}
	}
	return entries
}

// gatewaysOf has a pod of each ingress gateway, in order.
func gatewaysOf(m *reach.Mesh) []*reach.Workload {
	pods := map[string]*reach.Workload{}
	for _, w := range m.Workloads {
		if w.Ingress != nil {
			pods[w.Group] = w
		}
	}
	return slices.SortedFunc(maps.Values(pods), func(a, b *reach.Workload) int { return cmp.Compare(a.Group, b.Group) })
}

// backends lists the services that a gateway has routes to.
func backends(m *reach.Mesh, gateway *reach.Workload) (services []*reach.Service) {
	for _, u := range gateway.Ingress.Calls {
		if s := m.Service(u.Service.Key.Namespace + "/" + u.Hostname); s != nil {
			services = append(services, s)
		}
	}
	return services
}
