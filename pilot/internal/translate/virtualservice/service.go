// Package virtualservice parses each VirtualService once, and says in the IR what its rules do at a [Place].
//
// It does not know which proxies read a VirtualService. Package istiogateway attaches one to a gateway's servers, and
// the packages waypoint and proxyless to a service.
//
// An object can reach a cluster without passing the webhook, so nothing here relies on validation. It serves whatever
// Istio would, unless a proxy would refuse that. One tenant's rule could otherwise freeze a route table for all.
package virtualservice

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The kinds, as a [model.ID] has them.
const (
	Kind        = "VirtualService"
	KindGateway = "Gateway." + model.NetworkingGroup
)

// Mesh stands for the gateway of that name: waypoints and gRPC clients.
var Mesh model.ID

// Key names a [Service]. Part tells apart those that come from one object.
type Key struct {
	model.ID
	Part string
}

// Service is a VirtualService with its names in full, and with the rules of its delegates in place.
type Service struct {
	Key     Key
	Created int64
	// Hosts is empty for a delegate, which has no effect by itself. They keep the case that they were written in.
	Hosts []string
	// Gateways has each once.
	Gateways []model.ID
	Exports  Exports

	HTTP     []Rule
	TLS, TCP []StreamRule
	// Weight counts its matches, and large actions as several.
	Weight int

	// Flaws follow from the object alone. Delegations has a note for each rule that lost something in a merge.
	Flaws       []diag.Diagnostic
	Delegations []Delegation
}

// Exports lists the namespaces that can see an object. It has "*" for all.
type Exports []string

// NewExports reads an exportTo of an object in a namespace, or the mesh's default if that is empty.
func NewExports(namespace string, written, byDefault []string) Exports {
	if len(written) == 0 {
		written = byDefault
	}
	switch {
	case len(written) == 0 || slices.Contains(written, "*"):
		return everywhere
	case slices.Contains(written, "~"):
		return nil
	}
	exports := slices.Clone(written)
	for i, to := range exports {
		if to == "." {
			exports[i] = namespace
		}
	}
	return exports
}

var everywhere = Exports{"*"}

// All reports whether every namespace is covered.
func (e Exports) All() bool { return len(e) == 1 && e[0] == "*" }

// Cover reports whether a namespace is.
func (e Exports) Cover(namespace string) bool { return e.All() || slices.Contains(e, namespace) }

// Rank orders the VirtualServices on one host. It is a text that sorts, since a host can have thousands.
type Rank string

// RankFor returns a VirtualService's place among those that the proxies of a namespace see. Those that are private to
// that namespace go first, and those that all can see last.
func (s *Service) RankFor(namespace string) Rank {
	reach := Rank("0")
	if s.Exports.All() {
		reach = "2"
	} else if s.Key.Key.Namespace != namespace {
		reach = "1"
	}
	return reach + RankByAge(s.Created, s.Key.ID) + Rank(s.Key.Part)
}

// RankByAge sorts as creation times do, and then as [CompareNames] does. No result is a prefix of another.
func RankByAge(created int64, id model.ID) Rank {
	const sign = 1 << 63
	return Rank(string(binary.BigEndian.AppendUint64(nil, uint64(created)^sign)) +
		id.Key.Name + "\x00" + id.Key.Namespace + "\x00" + id.Kind + "\x00")
}

// Compare is negative if r goes first.
func (r Rank) Compare(other Rank) int { return strings.Compare(string(r), string(other)) }

// CompareNames orders objects of one age as Istio does: by name first, and then by namespace.
func CompareNames(a, b model.ID) int {
	if a.Key.Name != b.Key.Name {
		return strings.Compare(a.Key.Name, b.Key.Name)
	}
	return cmp.Or(strings.Compare(a.Key.Namespace, b.Key.Namespace), strings.Compare(a.Kind, b.Kind))
}

// Services has the VirtualServices of the namespaces that count.
type Services struct {
	// All has the delegates too.
	All *krt.Collection[model.Key, *Service]

	in        *model.Inputs
	mesh      *settings.Settings
	entries   *entries.Entries
	endpoints *endpoints.Endpoints
	roots     *krt.Index[model.Key, krt.Part[model.Key, model.Key], []diag.Diagnostic]
}

// New adds the VirtualServices to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings, e *entries.Entries, services *endpoints.Endpoints) *Services {
	s := &Services{in: in, mesh: mesh, entries: e, endpoints: services}
	s.All = krt.Map("parsed VirtualServices", in.VirtualServices.Collection, krt.Same, s.parse)
	s.findRoots()
	return s
}

func (s *Services) parse(ctx *krt.Context, key model.Key, object *model.VirtualService) (*Service, bool) {
	if !s.mesh.Discovers(ctx, key.Namespace) {
		return nil, false
	}
	mesh, spec := s.mesh.Fetch(ctx), s.inFull(key.Namespace, object.Spec)
	out := &Service{
		Key: Key{ID: model.ID{Kind: Kind, Key: key}}, Created: object.Created, Gateways: gatewayIDs(spec.GetGateways()),
		Exports: NewExports(key.Namespace, spec.GetExportTo(), mesh.VirtualServiceExportTo),
	}
	if len(out.Gateways) == 0 {
		out.Gateways = []model.ID{Mesh}
	}
	p := newParser(out.Key.ID, object, mesh.DefaultRetry)
	out.Hosts = p.hosts(spec.GetHosts())
	for i, rule := range spec.GetHttp() {
		switch parsed := p.rule(i, rule); {
		case rule.GetDelegate() == nil:
			out.add(parsed)
		case len(spec.GetHosts()) == 0:
			p.fail(parsed.Field+".delegate", "a delegate cannot delegate in its turn")
		default:
			s.addDelegate(ctx, out, parsed, rule)
		}
	}
	out.addStreams(p, spec)
	out.Flaws = diag.Standalone(diag.Abridge(p.flaws)...)
	return out, true
}

func (s *Service) add(rule Rule) { s.HTTP, s.Weight = append(s.HTTP, rule), s.Weight+rule.weight }

// hosts leaves out those that no proxy would take.
func (p *parser) hosts(written []string) (hosts []string) {
	for i, host := range written {
		if !IsHost(host) {
			field := index("spec.hosts", i)
			p.flaws = append(p.flaws, diag.NoEffect(field, "%s: %.300q has no effect, because it is not a hostname.",
				field, host))
		} else {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
