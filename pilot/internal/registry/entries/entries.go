// Package entries derives what ServiceEntries and WorkloadEntries add to the mesh: which entry serves each host, at
// which addresses, and why one does not.
//
// Where several objects claim a host in one namespace, a Kubernetes Service wins, and then the oldest entry. The
// outcome follows from the current objects alone, so a loser is back as soon as its rival goes.
package entries

import (
	"cmp"
	"iter"
	"net/netip"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Entries are the derived entries.
type Entries struct {
	// Services has the ServiceEntries that are fit to serve, whether or not they win a host.
	Services *krt.Collection[model.Key, *Service]
	// Hosts has the winner of each host. The key's name is the hostname.
	Hosts *krt.Collection[model.Key, *Service]
	// Workloads has the WorkloadEntries, and WorkloadsBySelector finds them within a namespace.
	Workloads           *krt.Collection[model.Key, *Workload]
	WorkloadsBySelector *krt.LabelIndex[model.Key, *Workload]

	in   *model.Inputs
	mesh *settings.Settings
	// canonical has, for a hostname, the entry that other namespaces get.
	canonical *krt.Collection[string, *Service]
	// byHostname finds the winners of a host in all namespaces.
	byHostname *krt.Index[string, model.Key, *Service]
	vips       *krt.Collection[vipKey, netip.Addr]
	// byClusterIP finds Kubernetes Services.
	byClusterIP *krt.Index[netip.Addr, model.Key, *model.Service]
	byVIP       *krt.Index[netip.Addr, vipKey, netip.Addr]
}

// Service is a ServiceEntry without its status.
type Service struct {
	model.Age
	Labels, Annotations krt.Labels
	Spec                *networkingapi.ServiceEntry
	// Private means that only its own namespace sees it.
	Private bool

	// Addresses are those of Spec, less any that another entry has as an automatic address.
	Addresses []netip.Prefix
	// These follow from Spec.
	Ports    []model.ServicePort
	Selector krt.Labels
	// TooLarge means that it is past a limit. Its hosts then have no endpoints, so that calls to them fail. To leave
	// the entry out would let those calls skip its waypoint.
	TooLarge bool
}

func (s *Service) equal(other *Service) bool {
	return s.Age == other.Age && s.Labels == other.Labels && s.Annotations == other.Annotations &&
		s.Private == other.Private &&
		slices.Equal(s.Addresses, other.Addresses) && proto.Equal(s.Spec, other.Spec)
}

// Passthrough reports whether connections keep the destination that the caller chose.
func (s *Service) Passthrough() bool {
	return s.Spec.GetResolution() == networkingapi.ServiceEntry_NONE && !s.TooLarge
}

// Races reports whether a waypoint is to try all of a host's addresses at once.
func (s *Service) Races() bool {
	return strings.EqualFold(s.Annotations.Get(config.AnnotationConnectStrategy), raceStrategy)
}

const raceStrategy = "RACE_FIRST_TCP_CONNECT"

// ResolvesHosts reports whether each host is its own endpoint, to be looked up in DNS.
func (s *Service) ResolvesHosts() bool {
	return !s.TooLarge && !s.Passthrough() && s.Spec.GetResolution() != networkingapi.ServiceEntry_STATIC &&
		len(s.Spec.GetEndpoints()) == 0 && s.Spec.GetWorkloadSelector() == nil
}

// MayTunnel reports whether some of its endpoints may take HBONE.
func (s *Service) MayTunnel() bool {
	return !s.Selector.Empty() || model.Redirected(s.Annotations) || model.EndsTunnel(s.Labels) ||
		slices.ContainsFunc(s.Spec.GetEndpoints(), func(e *networkingapi.WorkloadEntry) bool {
			return model.EndsTunnel(krt.NewLabels(e.GetLabels()))
		})
}

// Distribution is its own preference for nearby endpoints.
func (s *Service) Distribution() model.Distribution {
	return model.ParseDistribution(s.Annotations.Get(config.AnnotationTrafficDistribution))
}

// New adds the entries to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings) *Entries {
	e := &Entries{in: in, mesh: mesh}
	e.byClusterIP = krt.NewIndex(in.Services.Collection, func(_ model.Key, s *model.Service) []netip.Addr {
		return s.VIPs
	})
	e.vips = allocate(in, mesh, e.byClusterIP)
	e.byVIP = krt.NewIndex(e.vips, func(_ vipKey, ip netip.Addr) []netip.Addr { return []netip.Addr{ip} })
	// A collection keeps its old pointer for an equal value, so from here on pointers tell whether an entry changed.
	e.Services = krt.Map("service entries", in.ServiceEntries.Collection, (*Service).equal, e.service)
	claims := krt.Expand("claims to hosts", e.Services, krt.Same,
		func(_ *krt.Context, _ model.Key, s *Service) map[string]*Service {
			claims := map[string]*Service{}
			for _, host := range s.Spec.GetHosts() {
				claims[host] = s
			}
			return claims
		})
	byHost := krt.NewIndex(claims, func(claim krt.Part[model.Key, string], _ *Service) []model.Key {
		return []model.Key{{Namespace: claim.Of.Namespace, Name: claim.Name}}
	})
	e.Hosts = krt.Group("entry hosts", byHost, krt.Same,
		func(ctx *krt.Context, host model.Key, rivals iter.Seq2[krt.Part[model.Key, string], *Service]) (*Service, bool) {
			service, taken := e.kubernetesService(ctx, host.Name)
			return oldest(rivals), !taken || service.Namespace != host.Namespace
		})
	e.byHostname = krt.NewIndex(e.Hosts, func(host model.Key, _ *Service) []string { return []string{host.Name} })
	public := krt.NewIndex(e.Hosts, func(host model.Key, s *Service) []string {
		if s.Private {
			return nil
		}
		return []string{host.Name}
	})
	e.canonical = krt.Group("canonical hosts", public, krt.Same,
		func(ctx *krt.Context, hostname string, rivals iter.Seq2[model.Key, *Service]) (*Service, bool) {
			_, taken := e.kubernetesService(ctx, hostname)
			return oldest(rivals), !taken
		})

	e.Workloads = krt.Map("workload entries", in.WorkloadEntries.Collection, (*Workload).equal, e.workload)
	e.WorkloadsBySelector = krt.NewLabelIndex(e.Workloads, func(key model.Key, w *Workload) (krt.Scoped, bool) {
		return krt.Scoped{Scope: key.Namespace, Labels: w.Labels}, true
	})
	return e
}

func oldest[K any](rivals iter.Seq2[K, *Service]) (winner *Service) {
	for _, s := range rivals {
		if winner == nil || s.Compare(winner.Age) < 0 {
			winner = s
		}
	}
	return winner
}

func (e *Entries) kubernetesService(ctx *krt.Context, hostname string) (model.Key, bool) {
	key, exists := e.mesh.ServiceAt(hostname)
	if exists {
		_, exists = e.in.Services.Fetch(ctx, key)
	}
	return key, exists && e.mesh.Discovers(ctx, key.Namespace)
}

// visibility hides the entries of a namespace that has not been seen yet, since its labels may well do so.
func (e *Entries) visibility(ctx *krt.Context, namespace string) config.Visibility {
	setting := e.mesh.Fetch(ctx).EntryVisibility
	if setting == nil {
		return config.VisibleToAll
	}
	found, seen := e.mesh.Namespaces.Fetch(ctx, model.Key{Name: namespace})
	visibility := setting.Of(found.Labels)
	if !seen {
		return max(visibility, config.VisibleInNamespace)
	}
	return visibility
}

func (e *Entries) service(ctx *krt.Context, key model.Key, object *model.ServiceEntry) (*Service, bool) {
	visibility := e.visibility(ctx, key.Namespace)
	addresses, sound := parseAddresses(object.Spec)
	if !sound || visibility == config.VisibleToNone || !e.mesh.Discovers(ctx, key.Namespace) {
		return nil, false
	}
	addresses = slices.DeleteFunc(addresses, func(block netip.Prefix) bool {
		_, held := e.holder(ctx, block)
		return held
	})
	s := &Service{
		Age: model.Age{Created: object.Created, Key: key}, Labels: object.Labels, Annotations: object.Annotations,
		Spec:    object.Spec,
		Private: visibility == config.VisibleInNamespace, Addresses: addresses,
		Selector: krt.NewLabels(object.Spec.GetWorkloadSelector().GetLabels()),
	}
	if limit.ServiceEntry(object.Spec) != nil {
		s.TooLarge, s.Selector = true, krt.Labels{}
	}
	for _, port := range object.Spec.GetPorts() {
		p := model.ServicePort{
			Name: port.GetName(), Number: uint16(port.GetNumber()),
			TargetNumber: uint16(cmp.Or(port.GetTargetPort(), port.GetNumber())),
			Protocol:     corev1.ProtocolTCP, AppProtocol: strings.ToLower(port.GetProtocol()), OfEntry: true,
		}
		if p.AppProtocol == "udp" {
			p.Protocol = corev1.ProtocolUDP
		}
		s.Ports = append(s.Ports, p)
	}
	return s, true
}

// parseAddresses reports false if one of them has no meaning, or a host would not make a resource name.
func parseAddresses(spec *networkingapi.ServiceEntry) (addresses []netip.Prefix, sound bool) {
	for _, text := range spec.GetAddresses() {
		block, err := literal.ParseBlock(text)
		if err != nil {
			return nil, false
		}
		addresses = append(addresses, block.Masked())
	}
	return addresses, !slices.ContainsFunc(spec.GetHosts(), func(host string) bool {
		return host == "" || strings.Contains(host, "/")
	})
}

// Serves reports whether s has won a host.
func (e *Entries) Serves(ctx *krt.Context, s *Service, hostname string) bool {
	winner, _ := e.Hosts.Fetch(ctx, model.Key{Namespace: s.Key.Namespace, Name: hostname})
	return winner == s
}

// Canonical reports whether s is what a hostname means in the namespaces that do not define it themselves.
func (e *Entries) Canonical(ctx *krt.Context, s *Service, hostname string) bool {
	winner, _ := e.canonical.Fetch(ctx, hostname)
	return winner == s
}

// Resolve returns the service that a hostname means to a caller in a namespace. It chooses as ztunnel does.
func (e *Entries) Resolve(ctx *krt.Context, hostname, namespace string) (model.ServiceRef, bool) {
	s, found := e.Hosts.Fetch(ctx, model.Key{Namespace: namespace, Name: hostname})
	if !found {
		if key, exists := e.kubernetesService(ctx, hostname); exists {
			return model.ServiceRef{Key: key}, true
		}
		s, found = e.canonical.Fetch(ctx, hostname)
		if !found {
			return model.ServiceRef{}, false
		}
	}
	return model.ServiceRef{Key: s.Key, Entry: true}, true
}

// ResolveForMesh returns the service that a hostname means in the mesh settings, or says why it means none. An empty
// namespace stands for the one that defines the host. No tenant's entry can take the place of a Kubernetes
// Service here, or of an entry in the root namespace or in the one that is named.
func (e *Entries) ResolveForMesh(ctx *krt.Context, namespace, hostname string) (_ model.ServiceRef, cause string) {
	if key, exists := e.kubernetesService(ctx, hostname); exists && (namespace == "" || namespace == key.Namespace) {
		return model.ServiceRef{Key: key}, ""
	}
	if key, inCluster := e.mesh.ServiceAt(hostname); inCluster {
		namespace = cmp.Or(namespace, key.Namespace)
	}
	if s, found := e.Hosts.Fetch(ctx,
		model.Key{Namespace: cmp.Or(namespace, e.mesh.Fetch(ctx).Root), Name: hostname}); found {
		return model.ServiceRef{Key: s.Key, Entry: true}, ""
	}
	var only *Service
	if namespace == "" {
		for _, s := range e.byHostname.Fetch(ctx, hostname) {
			if only != nil {
				return model.ServiceRef{}, "several namespaces define " + hostname + ", so it needs NAMESPACE/ in front"
			}
			only = s
		}
	}
	if only == nil {
		return model.ServiceRef{}, "no Service or ServiceEntry has the host " + path.Join(namespace, hostname)
	}
	return model.ServiceRef{Key: only.Key, Entry: true}, ""
}
