// Package reach says what becomes of a connection. It reads the resources that ztunnel is sent and the IR of waypoints
// and ingress gateways, and follows what ztunnel and Envoy do with them. It is the product's only evaluator. Tests hold
// it to real proxies.
//
// What cannot be known is never guessed: it stays in the result, as a condition. So does any part of the IR that this
// package has no code for.
package reach

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// StandIns is the reserved block from which pods and Services that do not exist yet get their addresses. Nothing is
// concluded from the value of such an address.
var StandIns = netip.MustParsePrefix("241.0.0.0/8")

// Workload is a Workload, and what users know it by.
type Workload struct {
	*api.Workload
	// Ref names it, and Group its Deployment or the like, as TYPE/NAME.NAMESPACE. They are equal for a bare pod, and
	// for one that stands for a whole template.
	Ref, Group string
	Labels     krt.Labels
	// Pod is false for an entry's or a slice's endpoint.
	Pod bool
	// Template marks one that stands for all the replicas of a pod template, which may call each other.
	Template bool
	// Captured means that a ztunnel has its traffic.
	Captured bool
	// Gateway is the waypoint that it is a pod of, if any.
	Gateway model.Key
	// Ingress is the configuration of an ingress gateway's pod.
	Ingress *Ingress
	// Strict is the PeerAuthentication that makes it require mTLS on every port, if one does.
	Strict model.Key
	Spec   PodSpec

	party
	guard *guard
	// shared says that an entry's or a slice's endpoint has its address too.
	shared bool
}

// Service is a Service, and what users know it by.
type Service struct {
	*api.Service
	// Entry marks a ServiceEntry's host, which only the mesh knows.
	Entry bool
	// Datagram lists the ports that are not for TCP.
	Datagram []uint16

	blocks  []netip.Prefix
	members []*Workload
}

// Key is its resource name.
func (s *Service) Key() string { return s.Namespace + "/" + s.Hostname }

// Ref names it as a destination.
func (s *Service) Ref() string {
	if s.Entry {
		return s.Hostname
	}
	return serviceRef(model.Key{Namespace: s.Namespace, Name: s.Name})
}

func serviceRef(key model.Key) string { return "svc/" + key.Name + "." + key.Namespace }

// externalRef names a Service as it is called at its load balancer, external IP or node port.
func externalRef(key model.Key) string { return "external/" + key.Name + "." + key.Namespace }

// id names the object that defines the service. It is zero for nil.
func (s *Service) id() model.ID {
	if s == nil {
		return model.ID{}
	}
	return attach.ServiceID(s.object())
}

func (s *Service) object() model.ServiceRef {
	return model.ServiceRef{Key: model.Key{Namespace: s.Namespace, Name: s.Name}, Entry: s.Entry}
}

// Members lists its Workloads, healthy or not.
func (s *Service) Members() []*Workload { return s.members }

// Policy is an Authorization, and the object that it comes from.
type Policy struct {
	*security.Authorization
	// Origin has no name for the policy that stands for every STRICT mode.
	Origin report.Rule
	// RuleOf has, for each group, the index of the user's rule.
	RuleOf []int
	// Notes says where ztunnel's enforcement differs from the user's text.
	Notes []string
}

// PolicyRule names a rule of an AuthorizationPolicy.
type PolicyRule struct {
	Policy model.Key
	Index  int
}

// Mesh is what the proxies hold at one moment. Fill the exported fields and call [Mesh.Index]; it is then read-only.
type Mesh struct {
	Install model.Install
	// Network is the cluster's own.
	Network   string
	Workloads []*Workload
	Services  []*Service
	// Policies is keyed by resource name.
	Policies map[string]*Policy
	// Taken has the name of every AuthorizationPolicy, sent or not.
	Taken map[string]bool
	// Created has the time of each AuthorizationPolicy that an API server has stored.
	Created map[model.Key]time.Time
	// NeedsHTTP has the rules of AuthorizationPolicies that test something that only an HTTP request has.
	NeedsHTTP map[PolicyRule]bool
	// Named has the service accounts that policies name as callers. The name [AnyAccount] stands for a whole namespace.
	Named map[model.Key]bool
	// TrustDomain is the mesh's own.
	TrustDomain string
	// Waypoints has the configuration of each waypoint that this control plane serves.
	Waypoints map[model.Key]*Waypoint
	// Sites has the ingress gateways that this control plane serves, in order of their keys.
	Sites []*Site
	// AllPods is false for files, which often have a Gateway of Istio's and not the pods that it selects.
	AllPods bool
	// ByRouteHost has the VirtualServices and Ingresses for each of their hosts, in lower case.
	ByRouteHost map[string][]model.ID
	// Missing has, for some of those in files, the Gateway or the IngressClass that they name and that the files lack.
	Missing map[model.ID]model.ID
	// Problems has the control plane's warnings about routes and services.
	Problems map[model.ID][]string
	Cluster  Cluster

	exposed
	byUID     map[string]*Workload
	byName    map[string][]*Workload // By Ref and by Group.
	byAddress map[networkAddress]*Workload
	outranked map[networkAddress][]*Workload // The others that have an address of byAddress.
	byKey     map[string]*Service
	byHost    map[string][]*Service
	byVIP     map[netip.Addr][]*Service
	ranged    []*Service // Those with a block of addresses.
	networks  []string
	// distinct has one enrolled workload or proxy of each group.
	distinct []*Workload
}

type networkAddress struct {
	network string
	ip      netip.Addr
}

// Index prepares the mesh for questions.
func (m *Mesh) Index() {
	slices.SortFunc(m.Workloads, func(a, b *Workload) int { return strings.Compare(a.Uid, b.Uid) })
	slices.SortFunc(m.Services, func(a, b *Service) int {
		return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Hostname, b.Hostname))
	})
	m.byKey, m.byHost, m.byVIP = map[string]*Service{}, map[string][]*Service{}, map[netip.Addr][]*Service{}
	for _, s := range m.Services {
		m.indexService(s)
	}
	broad := map[string][]*Policy{} // Global ones are under no namespace.
	for _, name := range slices.Sorted(maps.Keys(m.Policies)) {
		switch p := m.Policies[name]; p.Scope {
		case security.Scope_GLOBAL:
			broad[""] = append(broad[""], p)
		case security.Scope_NAMESPACE:
			broad[p.Namespace] = append(broad[p.Namespace], p)
		}
	}
	guards := map[string]*guard{}
	m.outranked = map[networkAddress][]*Workload{}
	m.byUID, m.byName, m.byAddress = make(map[string]*Workload,
		len(m.Workloads)), map[string][]*Workload{}, map[networkAddress]*Workload{}
	for _, w := range m.Workloads {
		key := w.Namespace + " " + strings.Join(w.AuthorizationPolicies, " ")
		if guards[key] == nil {
			guards[key] = m.newGuard(w, slices.Concat(broad[w.Namespace], broad[""]))
		}
		w.guard = guards[key]
		m.indexWorkload(w)
	}
	m.indexExposed()
	m.indexSites()
	seen := map[string]bool{}
	for _, w := range m.Workloads {
		if (w.Captured || w.IsProxy()) && !seen[w.Group] {
			seen[w.Group], m.distinct = true, append(m.distinct, w)
		}
		for _, address := range w.addresses {
			if owner := m.byAddress[networkAddress{w.Network, address.Addr()}]; owner != nil && !w.Pod && owner != w {
				owner.shared = true
			}
		}
	}
}

func (m *Mesh) indexService(s *Service) {
	m.byKey[s.Key()], m.byHost[s.Hostname] = s, append(m.byHost[s.Hostname], s)
	for _, address := range s.Addresses {
		ip, _ := netip.AddrFromSlice(address.Address)
		if address.Length == nil {
			s.blocks, m.byVIP[ip] = append(s.blocks, only(ip)), append(m.byVIP[ip], s)
			continue
		}
		s.blocks = append(s.blocks, netip.PrefixFrom(ip, int(address.GetLength())))
		if len(m.ranged) == 0 || m.ranged[len(m.ranged)-1] != s {
			m.ranged = append(m.ranged, s)
		}
	}
}

func (m *Mesh) indexWorkload(w *Workload) {
	w.party = party{
		name: w.Ref, workload: w, captured: w.Captured, network: w.Network, node: w.Node,
		locality: model.Locality{
			Region: w.Locality.GetRegion(), Zone: w.Locality.GetZone(), Subzone: w.Locality.GetSubzone(),
		},
		identity: newIdentity(w.TrustDomain, w.Namespace, w.ServiceAccount),
	}
	m.byUID[w.Uid], m.byName[w.Ref] = w, append(m.byName[w.Ref], w)
	if w.Group != w.Ref {
		m.byName[w.Group] = append(m.byName[w.Group], w)
	}
	if !slices.Contains(m.networks, w.Network) {
		m.networks = append(m.networks, w.Network)
	}
	for _, raw := range w.Addresses {
		ip, _ := netip.AddrFromSlice(raw)
		w.addresses = append(w.addresses, only(ip))
		at := networkAddress{w.Network, ip}
		switch rival := m.byAddress[at]; {
		case w.NetworkMode != api.NetworkMode_STANDARD:
		case rival == nil:
			m.byAddress[at] = w
		case w.rank() >= rival.rank():
			m.byAddress[at], m.outranked[at] = w, append(m.outranked[at], rival)
		default:
			m.outranked[at] = append(m.outranked[at], w)
		}
	}
	for key := range w.Services {
		if s := m.byKey[key]; s != nil {
			s.members = append(s.members, w)
		}
	}
}

// rank says which of the Workloads on one IP ztunnel takes it to mean.
func (w *Workload) rank() (rank int) {
	if w.Pod {
		rank = 2
	}
	if w.tunnels() {
		rank++
	}
	return rank
}

func (w *Workload) tunnels() bool { return w.TunnelProtocol == api.TunnelProtocol_HBONE }

// IsWaypoint reports whether it is a pod of a waypoint.
func (w *Workload) IsWaypoint() bool { return w.Gateway != model.Key{} }

// IsProxy reports whether it is a pod of a waypoint or of an ingress gateway.
func (w *Workload) IsProxy() bool { return w.IsWaypoint() || w.Ingress != nil }

// role is for a proxy.
func (w *Workload) role() string {
	if w.Ingress != nil {
		return roleGateway
	}
	return roleWaypoint
}

// Principal is its identity as a policy names it.
func (w *Workload) Principal() string { return w.identity.principal }

// Account is its service account.
func (w *Workload) Account() model.Key {
	return model.Key{Namespace: w.Namespace, Name: w.identity.account}
}

// IP is its first address, unless that is not known.
func (w *Workload) IP() (netip.Addr, bool) {
	if len(w.addresses) == 0 || w.unplaced() {
		return netip.Addr{}, false
	}
	return w.addresses[0].Addr(), true
}

// Pods returns the workloads with a Ref or a Group.
func (m *Mesh) Pods(name string) []*Workload { return m.byName[name] }

// Service returns the service with a resource name, or nil.
func (m *Mesh) Service(key string) *Service { return m.byKey[key] }

func only(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// identity is what a certificate says. The zero value is that of a plaintext caller.
type identity struct{ principal, namespace, account string }

func newIdentity(domain, namespace, account string) identity {
	account = cmp.Or(account, "default")
	return identity{
		cmp.Or(domain, config.DefaultTrustDomain) + "/ns/" + namespace + "/sa/" + account, namespace, account,
	}
}
