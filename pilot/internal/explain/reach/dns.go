package reach

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// This file looks names up as a pod does. Its resolver tries each search domain in turn. ztunnel answers the queries
// that it can, and passes the others to the cluster's DNS, which passes on those outside its domain.

// toName calls a name as a pod in a namespace would. A final dot turns the search off.
func (a attempt) toName(name, namespace string, port uint16) []*hop {
	var spec PodSpec
	if w := a.party.workload; w != nil && !a.byProxy {
		spec = w.Spec
	}
	name, absolute := strings.CutSuffix(strings.ToLower(name), ".")
	if ip, listed := spec.HostAliases[name]; listed {
		return noting(a.dial(ip, port), "The pod's hostAliases give %s the address %s.", name, ip)
	}
	var queries []string
	if !absolute && name != "localhost" {
		var domains []string
		if !spec.NoClusterDNS {
			domains = a.searchDomains(namespace)
		}
		for _, domain := range append(domains, spec.Searches...) {
			queries = append(queries, name+"."+domain)
		}
	}
	for _, query := range append(queries, name) {
		if s := a.meshAnswer(query, namespace); s != nil {
			return a.toService(s, port)
		} else if spec.NoClusterDNS {
			continue
		}
		if hops := a.clusterAnswer(query, port); hops != nil {
			return hops
		}
	}
	hops := a.outsideAnswer(name, port)
	if spec.NoClusterDNS {
		if hops[0].noSuchName { // The pod's own DNS server may know it.
			hops = a.toUnresolved(name, port)
		}
		return noting(hops, "The pod does not use the cluster's DNS, because of its dnsPolicy or hostNetwork.")
	}
	return hops
}

func (m *Mesh) searchDomains(namespace string) []string {
	domain := m.Install.Domain
	return []string{namespace + ".svc." + domain, "svc." + domain, domain}
}

// lookUp connects to a name as a proxy in a namespace does, with no tunnel.
func (a attempt) lookUp(name, namespace string, port uint16) []*hop {
	a.byProxy = true
	if ip, err := netip.ParseAddr(name); err == nil {
		return a.toAddress(ip, port)
	}
	hops := a.toName(name, namespace, port)
	hops[0].canonical = "" // The caller has asked for another name.
	return hops
}

// meshAnswer returns the service with which the caller's ztunnel answers a query, or nil. ztunnel also tries the name
// without its search domain, and each wildcard that covers it.
func (a attempt) meshAnswer(query, namespace string) *Service {
	domains := a.searchDomains(namespace)
	names := []string{query}
	for _, domain := range slices.Concat([]string{""}, domains) {
		if short, cut := strings.CutSuffix(query, "."+domain); cut || domain == "" {
			names = append(names, short, short+"."+domains[0], short+"."+domains[1], short+"."+domains[2])
		}
	}
	for _, name := range names {
		for pattern, rest, more := name, name, true; more; pattern = "*." + rest {
			if s := a.meshService(pattern); s != nil {
				return s
			}
			_, rest, more = strings.Cut(rest, ".")
		}
	}
	return nil
}

// meshService returns the service that the caller's ztunnel has an address for under a hostname, or nil.
func (a attempt) meshService(hostname string) *Service {
	if a.byProxy || !a.is(trait{attribute: hasMeshDNS}) {
		return nil
	}
	_, inCluster := a.Install.ServiceAt(hostname)
	return a.choose(slices.DeleteFunc(slices.Clone(a.byHost[hostname]), func(s *Service) bool {
		return len(s.blocks) == 0 && !inCluster
	}))
}

// toHost calls the exact hostname of a service, which need not exist.
func (a attempt) toHost(hostname string, port uint16) []*hop {
	if s := a.meshService(hostname); s != nil {
		return a.toService(s, port)
	}
	if hops := a.clusterAnswer(hostname, port); hops != nil {
		return hops
	}
	return a.outsideAnswer(hostname, port)
}

// toService calls the addresses that DNS gives for a service.
func (a attempt) toService(s *Service, port uint16) (hops []*hop) {
	single := slices.DeleteFunc(slices.Clone(s.blocks), func(block netip.Prefix) bool { return !block.IsSingleIP() })
	switch {
	case len(single) > 0:
		hops = a.toAddress(a.callable(single), port)
	case len(s.blocks) > 0:
		hops = a.toAddress(a.callable(s.blocks), port)
		for _, h := range hops {
			h.ok = and(h.ok, outsideServerAdmits(s.Hostname))
		}
		return noting(hops, "%s has only address ranges, so ztunnel does not answer for %s. This path assumes that "+
			"DNS gives an address in %s.", s.id(), s.Hostname, s.blocks[0])
	default:
		hops = a.toHeadless(s, port)
	}
	if !s.Entry {
		hops[0].canonical = s.Ref()
	}
	return hops
}

// toHeadless follows DNS, which gives the members' own addresses. So the port is not mapped.
func (a attempt) toHeadless(s *Service, port uint16) (hops []*hop) {
	for _, w := range s.members {
		if len(w.addresses) > 0 && s.publishes(w) && (w.inKubernetes() || a.meshService(s.Hostname) == s) {
			hops = append(hops, a.toWorkload(w, port)...)
		}
	}
	if hops == nil {
		hops = a.deadEnd(s.Ref(), port, because(no, "%s has no ready endpoint", s.Ref()))
	}
	return calling(s, hops)
}

func (s *Service) publishes(w *Workload) bool {
	return w.Status == api.WorkloadStatus_HEALTHY || s.LoadBalancing.GetHealthPolicy() == api.LoadBalancing_ALLOW_ALL
}

// inKubernetes is false for a WorkloadEntry, which the cluster's DNS and kube-proxy do not know.
func (w *Workload) inKubernetes() bool { return !strings.HasPrefix(w.Ref, "workloadentry/") }

// kubernetesService returns nil if the mesh has no such Service.
func (m *Mesh) kubernetesService(key model.Key) *Service {
	if s := m.byKey[key.Namespace+"/"+m.Install.Hostname(key)]; s != nil && !s.Entry {
		return s
	}
	return nil
}

// clusterAnswer calls what the cluster's DNS gives for a full name. It returns nil if there is no such name.
func (a attempt) clusterAnswer(name string, port uint16) []*hop {
	short, inDomain := strings.CutSuffix(name, "."+a.Install.Domain)
	labels := strings.Split(short, ".")
	last := len(labels) - 1
	switch {
	case !inDomain || last < 2 || last > 3:
		return nil
	case last == 2 && labels[last] == "pod":
		if ip, is := undashed(labels[0]); is {
			return a.dial(ip, port)
		}
		return nil
	case labels[last] != "svc":
		return nil
	}
	key := model.Key{Namespace: labels[last-1], Name: labels[last-2]}
	switch s := a.kubernetesService(key); {
	case a.Cluster.UnwatchedServices[a.Install.Hostname(key)]:
		return a.toUnwatched(key, port)
	case s != nil && last == 2:
		return a.toService(s, port)
	case s != nil:
		return a.toEndpointName(s, labels[0], port)
	case a.Cluster.Aliases[name] != "":
		hops := a.toAlias(name, port)
		hops[0].canonical = serviceRef(key)
		return hops
	}
	return nil
}

// undashed reads 10-1-2-3 or fd00--1.
func undashed(label string) (netip.Addr, bool) {
	for _, separator := range []string{".", ":"} {
		if ip, err := netip.ParseAddr(strings.ReplaceAll(label, "-", separator)); err == nil {
			return ip.Unmap(), true
		}
	}
	return netip.Addr{}, false
}

// toEndpointName calls one endpoint of a Service, by its hostname or its address with dashes.
func (a attempt) toEndpointName(s *Service, label string, port uint16) (hops []*hop) {
	for _, ip := range a.Cluster.Endpoints[label+"."+s.Hostname] {
		hops = append(hops, a.toAddress(ip, port)...)
	}
	ip, isAddress := undashed(label)
	var unready *Workload
	for _, w := range s.members {
		named := len(w.addresses) > 0 && w.Spec.answersTo(label, s.Name)
		switch {
		case !w.inKubernetes():
		case isAddress && w.unplaced():
			return a.dial(ip, port)
		case !named && !slices.Contains(w.addresses, only(ip)):
		case !s.publishes(w):
			unready = w
		case named:
			hops = append(hops, a.dial(a.callable(w.addresses), port, w)...)
		case w.Pod:
			return a.dial(ip, port)
		default:
			return a.toAddress(ip, port)
		}
	}
	if hops == nil && unready != nil {
		return a.deadEnd(unready.Ref, port, because(no, "%s is not ready, so DNS has no record for it", unready.Ref))
	}
	return hops
}

// toAlias follows an ExternalName. The cluster's DNS looks the target up itself, so neither the caller's search domains
// nor its ztunnel have a part in that.
func (a attempt) toAlias(hostname string, port uint16) []*hop {
	key, _ := a.Install.ServiceAt(hostname)
	alias, target, seen := serviceRef(key), hostname, map[string]bool{}
	for ; a.Cluster.Aliases[target] != ""; target = a.Cluster.Aliases[target] {
		if seen[target] {
			return a.deadEnd(alias, port, because(no, "the ExternalName of %s leads to a loop at %s", alias, target))
		}
		seen[target] = true
	}
	if _, err := netip.ParseAddr(target); err == nil {
		return a.deadEnd(alias, port, because(no, "the ExternalName of %s is the IP address %s, which DNS takes for a "+
			"name: use a Service with an EndpointSlice instead", alias, target))
	}
	hops := a.clusterAnswer(target, port)
	if hops == nil {
		hops = a.outsideAnswer(target, port)
		hops[0].noSuchName = false
		if s := a.meshAnswer(target, key.Namespace); s != nil && s.Entry {
			noting(hops, "The cluster's DNS resolves an ExternalName without ztunnel, so the caller does not get the "+
				"address of %s. To use that ServiceEntry, call %s directly.", s.id(), target)
		} else if s != nil {
			noting(hops, "Search domains do not apply to an ExternalName. For %s, write %s.", s.Ref(), s.Hostname)
		}
	}
	return noting(hops, "%s is an ExternalName for %s. The port is not mapped.", alias, target)
}

// outsideAnswer calls a name that neither ztunnel nor the cluster's DNS has a record for.
func (a attempt) outsideAnswer(name string, port uint16) (hops []*hop) {
	switch exposures := a.byBalancerHost[name]; {
	case name == "localhost":
		return a.dial(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	case strings.HasSuffix(name, "."+a.Install.Domain):
		hops = a.deadEnd(name, port, because(no, "the cluster's DNS has no record for %s", name))
		hops[0].noSuchName = true
		return hops
	case exposures != nil:
		e := exposures[max(0, slices.IndexFunc(exposures, func(e *Exposure) bool { return a.serves(e, port) }))]
		return a.toBalancer(e, netip.Addr{}, port)
	case a.Cluster.NodeNames[name] != nil:
		return a.dial(a.Cluster.NodeNames[name][0], port)
	case a.byProxy:
		return []*hop{{from: a.party, name: name, port: port, sent: true, unresolved: true,
			decision: because(yes, "%s is assumed to be outside the mesh, so no policy applies", name)}}
	}
	return a.toUnresolved(name, port)
}

func (a attempt) toUnresolved(name string, port uint16) []*hop {
	hops := a.deadEnd(name, port, because(outsideServerAdmits(name),
		"the mesh has no address for %s, so the connection goes wherever DNS says", name))
	hops[0].unresolved = true
	return hops
}

func outsideServerAdmits(name string) *cond {
	return maybe(topic{
		name: "the server that DNS gives for " + name,
		hint: "can-reach makes no DNS queries. Look the name up, and ask about the IP address.",
	}, admits, "the caller")
}
