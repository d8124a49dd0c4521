// Package observe joins real traffic to the evaluator. It names the ends of calls, says why some were refused and which
// ones a change would refuse, and writes the policies that admit them.
package observe

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// maxRemembered bounds each of the maps that grow with the records.
const maxRemembered = 20_000

// directory finds workloads and services by what proxies call them.
type directory struct {
	*reach.Mesh
	// pods has workloads by their own names, and owners by those of their Deployments and the like.
	pods, owners map[model.Key]*reach.Workload
	byAddress    map[netip.Addr]*reach.Workload
	byHost       map[string][]*reach.Service
	byVIP        map[netip.Addr]*reach.Service

	// named has the ends that have been worked out, by peers with no address.
	named map[flow.Peer]end
	// former has the pods that had an address before its present owner, as far as ztunnel's records show.
	former map[netip.Addr]tenancy
	// gone has the types that pods' names have shown of owners that the mesh no longer has. A counter has no type.
	gone map[model.Key]string
	// waypoints and hosts have what such records show of a mesh that is not at hand.
	waypoints map[string]bool
	hosts     map[netip.Addr]string
}

// end is a party, and its pod or a replica of that if the mesh has one.
type end struct {
	flow.Party
	workload *reach.Workload
	// identity is the peer's, if that is well formed.
	identity string
}

type tenancy struct {
	end
	until time.Time
}

func newDirectory(m *reach.Mesh) directory {
	d := directory{
		Mesh: m, pods: map[model.Key]*reach.Workload{}, owners: map[model.Key]*reach.Workload{},
		byAddress: map[netip.Addr]*reach.Workload{}, byHost: map[string][]*reach.Service{},
		byVIP: map[netip.Addr]*reach.Service{}, named: map[flow.Peer]end{}, former: map[netip.Addr]tenancy{},
		waypoints: map[string]bool{}, hosts: map[netip.Addr]string{}, gone: map[model.Key]string{},
	}
	for _, w := range m.Workloads {
		_, owner, _ := strings.Cut(strings.TrimSuffix(w.Group, "."+w.Namespace), "/")
		d.pods[model.Key{Namespace: w.Namespace, Name: w.Name}] = w
		d.owners[model.Key{Namespace: w.Namespace, Name: owner}] = w
		if key := (model.Key{Namespace: w.Namespace, Name: w.WorkloadName}); d.owners[key] == nil {
			d.owners[key] = w
		}
		for _, raw := range w.Addresses {
			ip, _ := netip.AddrFromSlice(raw)
			if w.NetworkMode == api.NetworkMode_STANDARD && (w.Pod || d.byAddress[ip] == nil) {
				d.byAddress[ip] = w
			}
		}
	}
	for _, s := range m.Services {
		d.byHost[s.Hostname] = append(d.byHost[s.Hostname], s)
		for _, address := range s.Addresses {
			if ip, _ := netip.AddrFromSlice(address.Address); address.Length == nil {
				d.byVIP[ip] = s
			}
		}
	}
	return d
}

func remember[K comparable, V any](in map[K]V, key K, value V) {
	if len(in) >= maxRemembered {
		clear(in)
	}
	in[key] = value
}

func endOf(w *reach.Workload) end {
	e := end{Party: flow.Party{Name: w.Group, Namespace: w.Namespace}, workload: w}
	switch name := w.Labels.Get(config.LabelGatewayName); {
	case w.IsWaypoint():
		e.Role, e.Gateway = flow.Waypoint, reach.SiteName(w.Gateway)
	case w.Ingress != nil && name != "":
		e.Role, e.Gateway = flow.Gateway, reach.SiteName(model.Key{Namespace: w.Namespace, Name: name})
	case w.Ingress != nil:
		e.Role, e.Gateway = flow.Gateway, w.Ingress.Site
	}
	return e
}

// generated matches the name of a controller's pod. The groups are the owner, a CronJob's time and a ReplicaSet's hash.
var generated = regexp.MustCompile(
	`^(.+?)(?:(-\d{8,})|(-[bcdfghjklmnpqrstvwxz2456789]{6,10}))?-(?:[bcdfghjklmnpqrstvwxz2456789]{5}|\d+)$`)

// byName finds a peer that has a name or an identity. A name can be the caller's own claim, so it counts only if it
// fits the identity. isOwner says that the name is not that of a pod.
func (d *directory) byName(p flow.Peer, isOwner bool) end {
	p.Address = netip.Addr{}
	if e, known := d.named[p]; known && !isOwner {
		return e
	}
	key := model.Key{Namespace: p.Namespace, Name: p.Name}
	w, word := d.owners[key], cmp.Or(d.gone[key], "workload")
	if !isOwner {
		w, word = cmp.Or(d.pods[key], w), "pod"
	}
	if parts := generated.FindStringSubmatch(p.Name); w == nil && !isOwner && parts != nil {
		key.Name, word = parts[1], "workload"
		if parts[2] != "" {
			word = "job"
		} else if parts[3] != "" {
			word = "deploy"
		}
		w = cmp.Or(d.owners[model.Key{Namespace: p.Namespace, Name: parts[1] + parts[2] + parts[3]}], d.owners[key])
		remember(d.gone, key, word)
	}
	e := end{Party: flow.Party{Name: word + "/" + key.Name + "." + key.Namespace, Namespace: key.Namespace}}
	if w != nil {
		e = endOf(w)
	} else if p.Name == "" || p.Namespace == "" {
		e.Party = flow.Party{Name: flow.Unknown}
	}
	e = e.proving(p.Identity)
	if !isOwner {
		remember(d.named, p, e)
	}
	return e
}

// proving adds a principal. If that cannot be the end's own, only the service account is known.
func (e end) proving(principal string) end {
	if e.workload != nil && e.workload.Principal() == principal {
		e.identity = e.workload.Principal()
		return e
	}
	if e.identity = ""; principal == "" {
		return e
	}
	id, err := identity.Parse(identity.Scheme + principal)
	switch {
	case err != nil:
		return e
	case id.Namespace != e.Namespace, e.workload != nil && e.workload.Account().Name != id.ServiceAccount:
		e = end{Party: flow.Party{Name: "sa/" + id.ServiceAccount + "." + id.Namespace, Namespace: id.Namespace}}
	}
	e.identity = strings.TrimPrefix(id.String(), identity.Scheme)
	return e
}

func addressEnd(ip netip.Addr) end {
	if !ip.IsValid() {
		return end{Party: flow.Party{Name: flow.Unknown}}
	}
	return end{Party: flow.Party{Name: ip.String()}}
}

// at finds who had an address at some time.
func (d *directory) at(ip netip.Addr, when time.Time) end {
	w := d.byAddress[ip]
	if t, had := d.former[ip]; had && (w == nil || !when.After(t.until)) {
		return t.end
	} else if w != nil {
		return endOf(w)
	}
	return addressEnd(ip)
}

// peer finds one end of a record, and learns its address.
func (d *directory) peer(p flow.Peer, r *flow.Record) end {
	if p.Name == "" && p.Address.IsValid() {
		return d.at(p.Address, r.First).proving(p.Identity)
	}
	e := d.byName(p, r.Witness.IsCounter())
	if w := d.byAddress[p.Address]; p.Address.IsValid() && (w == nil || w.Group != e.Name) &&
		r.Last.After(d.former[p.Address].until) {
		remember(d.former, p.Address, tenancy{e, r.Last})
	}
	if e.workload == nil && d.waypoints[e.Name] {
		e.Role = flow.Waypoint
	}
	return e
}

// service returns nil if the mesh has none with the hostname. Of several, a caller gets that of its own namespace.
func (d *directory) service(host, callerNamespace string) (found *reach.Service) {
	for _, s := range d.byHost[host] {
		if s.Namespace == callerNamespace {
			return s
		} else if found == nil || s.Canonical {
			found = s
		}
	}
	return found
}

// serviceParty also names a service that the mesh does not have.
func (d *directory) serviceParty(s *reach.Service, host string) flow.Party {
	if s != nil {
		return flow.Party{Name: s.Ref(), Namespace: s.Namespace}
	}
	if strings.Contains(host, "/") { // It would pass for the name of a Service or a workload.
		return flow.Party{Name: flow.Unknown}
	}
	if parts := strings.SplitN(host, ".", 4); len(parts) == 4 && parts[2] == "svc" {
		return flow.Party{Name: "svc/" + parts[0] + "." + parts[1], Namespace: parts[1]}
	}
	return flow.Party{Name: host}
}

// waypointsOf lists a pod of each waypoint that a service or a workload is bound to. Either may be nil.
func waypointsOf(m *reach.Mesh, s *reach.Service, w *reach.Workload) (pods []*reach.Workload) {
	var addresses []*api.GatewayAddress
	if s != nil {
		addresses = s.Waypoints()
	} else if w != nil && w.Waypoint != nil {
		addresses = append(addresses, w.Waypoint)
	}
	for _, address := range addresses {
		all := m.GatewayPods(address)
		pods = append(pods, all[:min(1, len(all))]...)
	}
	return pods
}

// accessLogs remembers which proxies log every request.
type accessLogs struct {
	mesh  *reach.Mesh
	whole map[string]bool
}

func newAccessLogs(m *reach.Mesh) accessLogs { return accessLogs{m, map[string]bool{}} }

func (l accessLogs) areWhole(proxy *reach.Workload) bool {
	if _, known := l.whole[proxy.Group]; !known {
		l.whole[proxy.Group] = l.mesh.LogsEveryRequest(proxy)
	}
	return l.whole[proxy.Group]
}
