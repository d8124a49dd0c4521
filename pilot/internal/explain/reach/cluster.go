package reach

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Cluster is what Kubernetes does with names and addresses, beyond what the proxies are told.
type Cluster struct {
	// Aliases has the target of each ExternalName Service, by the Service's hostname.
	Aliases map[string]string
	// Endpoints has the ready addresses that EndpointSlices give a hostname, by their name in full.
	Endpoints map[string][]netip.Addr
	Exposures []*Exposure

	// Nodes has the name of the node at each address. NodeNames has the addresses of each node's DNS names.
	Nodes     map[netip.Addr]string
	NodeNames map[string][]netip.Addr
	// AllNodes is false if Nodes may be incomplete, as it is for manifests without Node objects.
	AllNodes bool

	// Ranges are the cluster's own addresses, so one among them that nothing is known to have is not an outside one.
	Ranges []Range
	// UnwatchedPods and UnwatchedServices are in namespaces that discoverySelectors leave out. The second has
	// hostnames.
	UnwatchedPods     map[netip.Addr]bool
	UnwatchedServices map[string]bool
}

// Range is a block of addresses. Owner completes the sentence "The address is ...".
type Range struct {
	Block netip.Prefix
	Owner string
}

// Exposure is the ways into a Service that do not use its cluster IP.
type Exposure struct {
	Service     model.Key
	ExternalIPs []netip.Addr
	// Balancer is nil unless the Service is of type LoadBalancer.
	Balancer *Balancer
	// NodePorts is keyed by the Service's port. A value of 0 is one that the cluster has yet to choose.
	NodePorts map[uint16]uint16
	// Local is true for externalTrafficPolicy: Local, which keeps the caller's address.
	Local bool
}

// Balancer is a Service's load balancer. If it has neither IPs nor hostnames, its address is not known yet.
type Balancer struct {
	IPs       []netip.Addr
	Hostnames []string
	// Proxies is true for ipMode: Proxy. Callers in the cluster then go through the load balancer itself.
	Proxies      bool
	SourceRanges []netip.Prefix
}

// PodSpec is what a pod's spec says about names and addresses. Most pods have the zero value.
type PodSpec struct {
	Hostname, Subdomain string
	// Ordinals is set for the template of a StatefulSet or an indexed Job. Its pods' hostnames are Hostname, a dash
	// and one of the ordinals.
	Ordinals  *Ordinals
	HostPorts []HostPort

	// HostAliases and Searches add to how the pod looks names up.
	HostAliases map[string]netip.Addr
	Searches    []string
	// NoClusterDNS means that the pod's queries go to another server. NoMeshDNS means that ztunnel does not get them.
	NoClusterDNS, NoMeshDNS bool
}

// Ordinals are the numbers from First to Last, without those in Except.
type Ordinals struct {
	First, Last int
	Except      []int
}

// Has reports whether n is one of the numbers.
func (o Ordinals) Has(n int) bool {
	return o.First <= n && n <= o.Last && !slices.Contains(o.Except, n)
}

// HostPort is a port of a node that leads to a port of a pod. IP is not valid if every address of the node has it.
type HostPort struct {
	IP              netip.Addr
	Host, Container uint16
}

// answersTo reports whether the pod has a hostname in a subdomain.
func (p PodSpec) answersTo(hostname, subdomain string) bool {
	if p.Subdomain != subdomain || p.Ordinals == nil {
		return p.Subdomain == subdomain && p.Hostname == hostname
	}
	digits, _ := strings.CutPrefix(hostname, p.Hostname+"-")
	n, _ := strconv.Atoi(digits)
	return hostname == p.Hostname+"-"+strconv.Itoa(n) && p.Ordinals.Has(n)
}
