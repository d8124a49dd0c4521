package gatewayapi

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// A table is rebuilt whole when one of its routes changes, so the routes on a service are limited, oldest first. And a
// route is judged by a few facts about the others on its service, never by reading them all.

// attachment is a service, and the namespace of some routes on it.
type attachment struct {
	service   model.ServiceRef
	namespace string
}

// spec is a route that does not change with its status.
type spec struct {
	age       model.Age
	parents   []model.RouteParent
	hostnames []string
	rules     []model.RouteRule
	weight    int
	// shares has each service among its parents once, in order.
	shares []share
}

// share counts the parents that name one service: those for all its ports, and those for one.
type share struct {
	service         model.ServiceRef
	whole, narrowed int
}

func (s share) compare(service model.ServiceRef) int {
	if order := strings.Compare(s.service.Key.Name, service.Key.Name); order != 0 || s.service == service {
		return order
	}
	return strings.Compare(s.service.String(), service.String())
}

func newSpec(key model.Key, route *model.Route) *spec {
	s := &spec{
		age: model.Age{Created: route.Created, Key: key}, parents: route.Parents, rules: route.Rules,
		hostnames: route.Hostnames, weight: weigh(route.Rules),
	}
	for _, parent := range route.Parents {
		at, found := slices.BinarySearchFunc(s.shares, parent.Service, share.compare)
		if !found {
			s.shares = slices.Insert(s.shares, at, share{service: parent.Service})
		}
		if parent.Port == 0 && parent.PortName == "" {
			s.shares[at].whole++
		} else {
			s.shares[at].narrowed++
		}
	}
	return s
}

func (s *spec) equal(other *spec) bool {
	return s.asRoute().Equal(other.asRoute())
}

func (s *spec) asRoute() *model.Route {
	return &model.Route{Created: s.age.Created, Parents: s.parents, Hostnames: s.hostnames, Rules: s.rules}
}

// compare orders the routes of one namespace by age.
func (s *spec) compare(other *spec) int {
	if s.age.Created != other.age.Created {
		return cmp.Compare(s.age.Created, other.age.Created)
	}
	return strings.Compare(s.age.Key.Name, other.age.Key.Name)
}

func (s *spec) covers(port Port) bool {
	return slices.ContainsFunc(s.parents, func(p model.RouteParent) bool { return covers(p, port) })
}

// admission is those of an attachment's routes that are within the limit, oldest first.
type admission struct {
	routes []*spec
	// cutoff is the age of the first that is not, or zero.
	cutoff model.Age
	// matches is what the routes put in the service's tables.
	matches int
}

func (a admission) equal(other admission) bool {
	return a.cutoff == other.cutoff && a.matches == other.matches && slices.Equal(a.routes, other.routes)
}

// kind has the routes of one kind.
type kind struct {
	name     string
	specs    *krt.Collection[model.Key, *spec]
	admitted *krt.Collection[attachment, admission]
	cutoffs  *krt.Collection[attachment, model.Age]
	shadows  *krt.Collection[krt.Part[attachment, model.Key], []diag.Diagnostic]
}

func newKind(name string, routes *krt.Collection[model.Key, *model.Route], services *endpoints.Endpoints) kind {
	k := kind{name: name}
	k.specs = krt.Map(name+" specs", routes, (*spec).equal,
		func(_ *krt.Context, key model.Key, route *model.Route) (*spec, bool) {
			if len(route.Parents) == 0 {
				return nil, false
			}
			s := newSpec(key, route)
			if isStream(name) { // Each of its hostnames is a filter chain.
				s.weight = chainWeight * max(1, len(route.Hostnames))
			}
			return s, true
		})
	attachments := krt.NewIndex(k.specs, func(key model.Key, route *spec) (list []attachment) {
		for _, s := range route.shares {
			list = append(list, attachment{s.service, key.Namespace})
		}
		return list
	})
	k.admitted = krt.Group(name+"s on services", attachments, admission.equal,
		func(ctx *krt.Context, at attachment, routes iter.Seq2[model.Key, *spec]) (admission, bool) {
			return admit(routes, tablesOf(services.Service(ctx, at.service), name)), true
		})
	k.cutoffs = krt.Map(name+"s past the limit", k.admitted, krt.Same,
		func(_ *krt.Context, _ attachment, a admission) (model.Age, bool) {
			return a.cutoff, a.cutoff != model.Age{}
		})
	k.findShadows(services)
	return k
}

// tables says how many route tables a service has: one for each host and port.
type tables struct {
	service      model.ServiceRef
	hosts, ports int
}

func tablesOf(service endpoints.Service, kind string) tables {
	t := tables{service: service.Ref, hosts: 1}
	if service.Entry != nil {
		t.hosts = len(service.Entry.Spec.GetHosts())
	}
	for _, port := range service.Ports {
		if carries(port, kind) {
			t.ports++
		}
	}
	return t
}

func (t tables) shareOf(route *spec) share {
	at, _ := slices.BinarySearchFunc(route.shares, t.service, share.compare)
	return route.shares[at]
}

func (t tables) matches(route *spec) int {
	s := t.shareOf(route)
	return route.weight * t.hosts * (s.whole*t.ports + s.narrowed)
}

// cost is what a route counts for on the service. Its other parents count too, since an edit rebuilds all their tables.
func (t tables) cost(route *spec) int {
	count := len(route.parents)
	if t.hosts > 1 || t.ports > 1 {
		s := t.shareOf(route)
		count += s.whole*max(0, t.ports*t.hosts-1) + s.narrowed*max(0, t.hosts-1)
	}
	return route.weight * count
}

// admit passes over a route that is too large by itself, so that it shuts no other out.
func admit(routes iter.Seq2[model.Key, *spec], t tables) (a admission) {
	total := 0
	trim := func() {
		slices.SortFunc(a.routes, (*spec).compare)
		for total > limit.RouteMatches {
			last := a.routes[len(a.routes)-1]
			a.routes, a.cutoff, total = a.routes[:len(a.routes)-1], last.age, total-t.cost(last)
		}
	}
	for _, route := range routes {
		if a.cutoff != (model.Age{}) && route.age.Compare(a.cutoff) > 0 {
			continue
		}
		if cost := t.cost(route); cost <= limit.RouteMatches {
			a.routes, total = append(a.routes, route), total+cost
		}
		if total > 2*limit.RouteMatches { // So that those far past the limit are never sorted.
			trim()
		}
	}
	trim()
	for _, route := range a.routes {
		a.matches += t.matches(route)
	}
	return a
}

// Matches counts those that a service's own routes put in its tables. One in a large rule counts for more.
func (r *Routes) Matches(ctx *krt.Context, service model.ServiceRef) (matches int) {
	for _, k := range [...]kind{r.kinds[0], r.kinds[1], r.tls, r.tcp} {
		admitted, _ := k.admitted.Fetch(ctx, attachment{service, service.Key.Namespace})
		matches += admitted.matches
	}
	return matches
}

// weigh counts a route's matches. A table repeats a rule for each of them, so those of a large rule count for more.
func weigh(rules []model.RouteRule) (weight int) {
	const (
		perMatch = 1024
		perPart  = 64
	)
	edits := func(list []model.HeaderEdit) (size int) {
		for _, edit := range list {
			size += perPart + len(edit.Name) + len(edit.Value)
		}
		return size
	}
	for _, rule := range rules {
		f := &rule.Filters
		size := edits(f.Headers) + len(f.Rewrite.Hostname) + len(f.Rewrite.Path) + len(f.Redirect.Hostname) +
			len(f.Redirect.Path)
		size += 2 * perPart * (len(rule.Backends) + len(f.Mirrors))
		for _, backend := range rule.Backends {
			size += edits(backend.Headers)
		}
		if rule.Retry != nil {
			size += 2 * len(rule.Retry.Codes)
		}
		if cors := f.CORS; cors != nil {
			size += len(cors.Methods) + len(cors.Headers) + len(cors.Exposed)
			for _, origin := range cors.Origins {
				size += perPart + len(origin)
			}
		}
		for _, match := range rule.Matches {
			own := len(match.Path.Value)
			for _, field := range slices.Concat(match.Headers, match.Query) {
				own += perPart + len(field.Name) + len(field.Value)
			}
			weight += 1 + (size+own)/perMatch
		}
	}
	return cmp.Or(weight, 1)
}

// section is the port that a parent names by number, by name, or both. Zero is every port.
type section struct {
	number uint16
	name   string
}

// sections are those of a service that some admitted route is on.
type sections map[section]bool

func (s sections) has(port model.ServicePort) bool {
	return s[section{}] || s[section{number: port.Number}] || s[section{name: port.Name}] ||
		s[section{port.Number, port.Name}]
}

func (k kind) sections() *krt.Collection[attachment, sections] {
	return krt.Map("ports with "+k.name+"s", k.admitted, maps.Equal,
		func(_ *krt.Context, at attachment, a admission) (sections, bool) {
			found := sections{}
			for _, route := range a.routes {
				for _, parent := range route.parents {
					if parent.Service == at.service {
						found[section{parent.Port, parent.PortName}] = true
					}
				}
			}
			return found, true
		})
}
