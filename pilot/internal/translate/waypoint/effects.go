package waypoint

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out what each VirtualService does to each bound service, whether or not a proxy is connected.

// effect is what one VirtualService does to one service at one waypoint.
type effect struct {
	// hosts has those of the service that it applies to.
	hosts map[string]bool
	// counted has the matches that count on some port.
	counted  map[written]bool
	backends map[model.ServiceRef]bool
	// notes has one for each part and kind of fault, from the first port that shows it.
	notes map[noteKey]diag.Diagnostic
}

// written is a part of a VirtualService or of its delegate.
type written struct {
	source model.ID
	field  string
}

type noteKey struct {
	written
	code diag.Code
}

// effectKey is a bound service, and the key of a VirtualService.
type effectKey = krt.Part[loadKey, model.Key]

func (e *effect) equal(other *effect) bool {
	return maps.Equal(e.hosts, other.hosts) && maps.Equal(e.counted, other.counted) &&
		maps.Equal(e.backends, other.backends) && maps.Equal(e.notes, other.notes)
}

// effects has them by VirtualService.
type effects map[model.Key]*effect

func (all effects) of(v *virtualservice.Service) *effect {
	if all[v.Key.Key] == nil {
		all[v.Key.Key] = &effect{
			map[string]bool{}, map[written]bool{}, map[model.ServiceRef]bool{}, map[noteKey]diag.Diagnostic{},
		}
	}
	return all[v.Key.Key]
}

func (all effects) note(root *virtualservice.Service, source model.ID, d diag.Diagnostic) {
	key, notes := noteKey{written{source, d.Field}, d.Code}, all.of(root).notes
	if _, has := notes[key]; !has {
		notes[key] = root.About(source, d)
	}
}

// findEffects returns the services that VirtualServices have waypoints send to.
func (t *Translator) findEffects() *krt.Collection[serviceUse, struct{}] {
	all := krt.Expand("effects of VirtualServices at waypoints", t.loads, (*effect).equal, t.effectsOn)
	t.effects = krt.NewIndex(all, func(key effectKey, _ *effect) []model.Key { return []model.Key{key.Name} })
	return distinct("backends of VirtualServices",
		krt.NewIndex(all, func(key effectKey, e *effect) (uses []serviceUse) {
			for service := range e.backends {
				uses = append(uses, serviceUse{key.Of.Name.gateway, service})
			}
			return uses
		}))
}

func (t *Translator) effectsOn(ctx *krt.Context, key loadKey, l load) map[model.Key]*effect {
	use, all := key.Name, effects{}
	if !l.routed || t.excess(ctx, use) != "" {
		return nil
	}
	s := Served{Sample(use.gateway), use.service}
	s.Labels, _ = t.usage.labels.Fetch(ctx, use.gateway)
	service := t.from.Endpoints.Service(ctx, use.service)
	for _, host := range t.from.Upstreams.Hostnames(ctx, service) {
		r := t.routing(ctx, s, service, host)
		for _, v := range r.foreign {
			all.note(v, v.Key.ID,
				diag.NoEffect("spec.hosts", "This VirtualService does not apply to the host %s of %s, "+
					"which is not what spec.hosts means in this namespace.", host, use.service).
					WithRemedy("If it should, create a copy in that namespace.").Quietly())
		}
		for _, v := range r.applied {
			all.of(v).hosts[host] = true
		}
		for _, port := range service.Ports {
			r.addEffects(all, port)
		}
	}
	return all
}

func (r *routing) addEffects(all effects, port model.ServicePort) {
	if len(r.applied) == 0 {
		return
	}
	if r.hasHTTP(port) {
		r.addRequestEffects(all, port)
	}
	if r.hasTCP(port) {
		r.addConnectionEffects(all, port)
	}
	for to := range r.destinations(port) {
		if to.Cause != "" {
			all.note(to.root, to.source, to.Diagnose(to.Destination))
		} else if to.Service != r.served.Service {
			all.of(to.root).backends[to.Service] = true
		}
	}
}

func (r *routing) addRequestEffects(all effects, port model.ServicePort) {
	var shadows virtualservice.Shadows
	roots := map[model.ID]*virtualservice.Service{}
	overridden := r.routesRequests(r.ctx, r.served.Service, port)
	for c := range r.choices(port.Number) {
		source, field := c.rule.Source, c.match.Field
		all.of(c.root).counted[written{source, field}] = true
		if overridden {
			all.note(c.root, c.root.Key.ID, r.overridden("spec.http", port, "an HTTPRoute or a GRPCRoute"))
			continue
		}
		if len(c.match.Claims) > 0 && len(r.jwtRules(r.ctx, r.served.use())) == 0 {
			all.note(c.root, source, diag.Differs(field, "%s tests a claim, but no request to %s has one, because no "+
				"RequestAuthentication applies there.", field, r.served.Service).
				WithRemedy("Add a RequestAuthentication whose targetRefs name the service or its waypoint.").Quietly())
		}
		if len(r.applied) == 1 { // What a VirtualService shadows of its own is reported wherever it applies.
			continue
		}
		if roots[source] == nil {
			roots[source] = c.root
		}
		w := c.rule.Written(c.match)
		if earlier, shadowed := shadows.Add(w); shadowed && roots[earlier.Source] != c.root {
			all.note(c.root, source, virtualservice.Shadowed(w, earlier, r.onPort(port)))
		}
	}
}

func (r *routing) addConnectionEffects(all effects, port model.ServicePort) {
	overridden, winners := len(r.from.Routes.Streams(r.ctx, r.served.Service, port)) > 0, r.streams(port)
	for c := range r.streamChoices(port) {
		field, names := c.match.Field, c.names()
		all.of(c.root).counted[written{c.rule.Source, field}] = true
		if port.Traffic() != model.TLS {
			names = []string{anyName}
		}
		switch {
		case overridden:
			all.note(c.root, c.root.Key.ID, r.overridden("spec", port, "a TCPRoute or a TLSRoute"))
		case len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
			return winners[name].rule == c.rule
		}):
		// One rule under tcp that shadows another of its VirtualService is reported wherever they apply.
		case winners[names[0]].root != c.root || winners[names[0]].match.ServerNames != nil:
			first := winners[names[0]]
			all.note(c.root, c.rule.Source,
				diag.New(diag.NeverMatches, diag.Warning, "%s gets no connections%s, because "+
					"%s of %s comes first and takes them all.", field, r.onPort(port), first.match.Field,
					first.rule.Source).
					At(field).WithRemedy("Make that one more specific, or remove one of the two.").Quietly())
		}
	}
}

func (r *routing) onPort(port model.ServicePort) string {
	return fmt.Sprintf(" on port %d of %s", port.Number, r.served.Service)
}

// overridden blocks a takeover, since Istio would apply the rules of both.
func (r *routing) overridden(field string, port model.ServicePort, kinds string) diag.Diagnostic {
	return diag.New(diag.Overridden, diag.Warning, "This VirtualService's rules have no effect%s, because %s is "+
		"attached there, and goes first.", r.onPort(port), kinds).At(field).
		WithRemedy("Route the port with one of the two APIs, and delete the other object.").
		Lacking("a VirtualService and a Gateway API route on one port of a service")
}
