package ingress

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports what becomes of a VirtualService on the pods of its Gateways: whether they can see it, where its
// destinations lead, and which of its matches another VirtualService takes.

// claim is the matches of a [Share]. An edit of what a rule does leaves it as it was.
type claim struct {
	Standing
	service   virtualservice.Key
	hostnames []string
	matches   []virtualservice.Written
	streams   []Stream
}

func (c *claim) equal(other *claim) bool {
	return c.Standing == other.Standing && slices.Equal(c.hostnames, other.hostnames) &&
		slices.Equal(c.matches, other.matches) && slices.EqualFunc(c.streams, other.streams, func(a, b Stream) bool {
		return a.Field == b.Field && slices.Equal(a.ServerNames, b.ServerNames)
	})
}

// arena is where claims compete: a virtual host of a proxy, or a socket.
type arena struct {
	proxy  ir.Proxy
	host   TableHost
	socket netip.AddrPort
}

type (
	serverOn = krt.Part[ir.Proxy, istiogateway.ServerKey]
	claimKey = krt.Part[virtualservice.Key, serverOn]
)

// findShareFaults returns the services that VirtualServices have gateways send to.
func (t *Translator) findShareFaults() *krt.Collection[gatewayapi.Use, struct{}] {
	claims := krt.Expand("matches at gateways", t.from.IstioGateways.Attached, (*claim).equal, t.claimsOf)
	byArena := krt.NewIndex(claims, func(key claimKey, c *claim) (list []arena) {
		for _, hostname := range c.hostnames {
			list = append(list, arena{proxy: key.Name.Of, host: TableHost{c.Seat.Table, hostname}})
		}
		if c.streams != nil {
			list = append(list, arena{proxy: key.Name.Of, socket: c.Seat.Socket})
		}
		return list
	})
	same := func(a, b map[model.ID][]diag.Diagnostic) bool { return maps.EqualFunc(a, b, slices.Equal) }
	t.rivalries = krt.NewIndex(
		krt.Expand("shadowed VirtualServices", krt.Group("rival matches at gateways", byArena, same, t.judge),
			slices.Equal,
			func(_ *krt.Context, _ arena, found map[model.ID][]diag.Diagnostic) map[model.ID][]diag.Diagnostic {
				return maps.Clone(found)
			}),
		func(key krt.Part[arena, model.ID], _ []diag.Diagnostic) []model.ID { return []model.ID{key.Name} })

	type use = krt.Part[virtualservice.Key, gatewayapi.Use]
	uses := krt.Expand("destinations of VirtualServices at gateways", t.from.IstioGateways.Attached, krt.Same,
		func(ctx *krt.Context, _ virtualservice.Key, a *istiogateway.Attached) map[gatewayapi.Use]struct{} {
			found := map[gatewayapi.Use]struct{}{}
			for o := range t.outcomes(ctx, a) {
				if o.Service != (model.ServiceRef{}) && o.running {
					found[gatewayapi.Use{Gateway: o.gateway, Service: o.Service}] = struct{}{}
				}
			}
			return found
		})
	return krt.Group("services behind Istio's Gateways",
		krt.NewIndex(uses, func(key use, _ struct{}) []gatewayapi.Use { return []gatewayapi.Use{key.Name} }), krt.Same,
		func(*krt.Context, gatewayapi.Use, iter.Seq2[use, struct{}]) (struct{}, bool) { return struct{}{}, true })
}

func (t *Translator) claimsOf(ctx *krt.Context, key virtualservice.Key, a *istiogateway.Attached) map[serverOn]*claim {
	found := map[serverOn]*claim{}
	for _, place := range a.Places {
		for on, seat := range t.seats.Fetch(ctx, place.Server) {
			if !a.Exports.Cover(on.Of.Namespace) {
				continue
			}
			c := &claim{Standing: standingOf(on.Of, a, place, seat), service: key}
			if place.Mode.ReadsHTTP() {
				for rule, match := range a.Matches(placeOn(on.Of, place, seat)) {
					c.hostnames, c.matches = place.Hostnames, append(c.matches, rule.Written(match))
				}
			}
			for _, stream := range streamsOf(a, place) {
				c.streams = append(c.streams, stream)
			}
			found[on] = c
		}
	}
	return found
}

// acmePath starts that of the challenge by which an ACME issuer checks who has a hostname.
const acmePath = "/.well-known/acme-challenge"

func (t *Translator) judge(
	ctx *krt.Context, at arena, all iter.Seq2[claimKey, *claim],
) (found map[model.ID][]diag.Diagnostic, _ bool) {
	var claims []*claim
	_, redirects := t.redirected.Fetch(ctx, krt.Part[ir.Proxy, TableHost]{Of: at.proxy, Name: at.host})
	for _, c := range all {
		claims, redirects = append(claims, c), redirects || c.Seat.Redirect
	}
	slices.SortFunc(claims, func(a, b *claim) int { return a.Compare(&b.Standing) })
	found = map[model.ID][]diag.Diagnostic{}
	report := func(c *claim, source model.ID, d diag.Diagnostic) {
		id := c.service.ID
		if id.Kind == istiogateway.KindIngress {
			id = source
		}
		if len(found[id]) < diag.MaxAlike {
			found[id] = append(found[id], virtualservice.About(id, source, d))
		}
	}
	if at.host.Table == "" {
		t.judgeStreams(ctx, at, claims, report)
		return found, len(found) > 0
	}
	var shadows virtualservice.Shadows
	shadows.Grow(len(claims))
	for _, late := range [...]bool{false, true} {
		for i, c := range claims {
			for _, w := range c.matches {
				if w.Owner = i; w.CatchesAll() != late {
					continue
				}
				// A VirtualService reports by itself what it shadows of its own.
				if earlier, shadowed := shadows.Add(w); shadowed && claims[earlier.Owner].service != c.service {
					report(c, w.Source, virtualservice.Shadowed(w, earlier, " for "+at.host.Hostname))
				} else if redirects && strings.HasPrefix(w.Path(), acmePath) &&
					strings.HasPrefix(at.host.Table, "http.") {
					report(c, w.Source,
						diag.New(diag.NeverMatches, diag.Warning, "A server with httpsRedirect answers "+
							"every plain request for %s with 301, so this ACME challenge is not served over HTTP.",
							at.host.Hostname).At(w.Field).
							WithRemedy("Redirect in a VirtualService's last rule instead."))
				}
			}
		}
	}
	return found, len(found) > 0
}

func (t *Translator) judgeStreams(
	ctx *krt.Context, at arena, claims []*claim, report func(*claim, model.ID, diag.Diagnostic),
) {
	servers, _ := t.sockets.Fetch(ctx, krt.Part[ir.Proxy, netip.AddrPort]{Of: at.proxy, Name: at.socket})
	byKey, contest := map[istiogateway.ServerKey]*Server{}, newContest(servers)
	for _, s := range servers {
		byKey[s.Key] = s
	}
	for _, c := range claims {
		for _, stream := range c.streams {
			names, rival := contest.enter(byKey[c.Server], c.service.ID, stream)
			if own := stream.Field + " of " + c.service.String(); rival == "" || rival == own {
				continue
			}
			how := "gets no connections"
			if names != nil {
				how = "gets only some of its connections"
			}
			report(c, c.service.ID,
				diag.New(diag.NeverMatches, diag.Warning, "%s %s on port %d, because %s comes first.",
					stream.Field, how, c.Called, rival).At(stream.Field).Quietly().
					WithRemedy(
						"Give each its own server name or port, or put the destinations in one rule with weights."))
		}
	}
}

// outcome is where a destination leads from one kind of pod.
type outcome struct {
	virtualservice.Resolved
	source      model.ID
	destination virtualservice.Destination
	proxy       ir.Proxy
	gateway     model.Key
	// running is false if no pod serves the server, so that the proxy is taken to be beside the VirtualService.
	running bool
}

func (t *Translator) outcomes(ctx *krt.Context, a *istiogateway.Attached) iter.Seq[outcome] {
	type view struct {
		proxy   ir.Proxy
		gateway model.ID
		port    uint16
		mode    istiogateway.Mode
	}
	return func(yield func(outcome) bool) {
		done := map[view]bool{}
		for _, place := range a.Places {
			proxies := map[ir.Proxy]bool{}
			for on := range t.seats.Fetch(ctx, place.Server) {
				proxies[on.Of] = true
			}
			if len(proxies) == 0 {
				proxies[ir.Proxy{Namespace: a.Key.Key.Namespace, Ingress: true}] = false
			}
			for p, running := range proxies {
				v := view{p, place.Server.Gateway, place.Port, place.Mode}
				if done[v] || running && !a.Exports.Cover(p.Namespace) {
					continue
				}
				done[v] = true
				gateway, _ := t.named.Fetch(ctx, p)
				for source, d := range destinationsAt(a, place, p) {
					if !yield(outcome{t.destination(ctx, p, source, d, place.Port), source, d, p, gateway, running}) {
						return
					}
				}
			}
		}
	}
}

func destinationsAt(
	a *istiogateway.Attached, place istiogateway.Place, p ir.Proxy,
) iter.Seq2[model.ID, virtualservice.Destination] {
	return func(yield func(model.ID, virtualservice.Destination) bool) {
		var last *virtualservice.Rule
		for rule := range a.Matches(placeOn(p, place, ServerSeat{})) {
			if !place.Mode.ReadsHTTP() {
				break
			} else if rule == last {
				continue
			}
			last = rule
			for d := range rule.Destinations {
				if !yield(rule.Source, d) {
					return
				}
			}
		}
		for rule := range streamsOf(a, place) {
			for _, backend := range rule.Backends {
				if !yield(rule.Source, backend.Destination) {
					return
				}
			}
		}
	}
}

// DiagnoseAttached reports on a VirtualService that names some of Istio's Gateways.
func (t *Translator) DiagnoseAttached(ctx *krt.Context, key virtualservice.Key) []diag.Diagnostic {
	a, attached := t.from.IstioGateways.Attached.Fetch(ctx, key)
	if !attached {
		return nil
	}
	var list []diag.Diagnostic
	for _, place := range a.Places {
		for on := range t.seats.Fetch(ctx, place.Server) {
			if namespace := on.Of.Namespace; !a.Exports.Cover(namespace) {
				list = append(list, diag.NoEffect("spec.exportTo", "The proxies of Gateway %s in namespace %s do not "+
					"serve this VirtualService, because it is not exported there.", place.Server.Gateway.Key,
					namespace).
					WithRemedy("Add "+namespace+" to spec.exportTo.").Quietly())
			}
		}
	}
	list = append(list, t.diagnoseConditions(ctx, a)...)
	for o := range t.outcomes(ctx, a) {
		for _, d := range t.diagnoseOutcome(ctx, o) {
			list = append(list, virtualservice.About(key.ID, o.source, d))
		}
	}
	for _, shadowed := range t.rivalries.Fetch(ctx, key.ID) {
		list = append(list, shadowed...)
	}
	return slices.Concat(a.Notes, diag.Abridge(distinct(list)))
}

// diagnoseConditions reports the matches that the pods of no gateway can meet.
func (t *Translator) diagnoseConditions(ctx *krt.Context, a *istiogateway.Attached) (list []diag.Diagnostic) {
	if slices.Contains(a.Gateways, virtualservice.Mesh) {
		return nil
	}
	for _, rule := range a.HTTP {
		for _, m := range rule.Matches {
			testsClaims := slices.ContainsFunc(m.Claims, func(c ir.ClaimMatch) bool { return !c.Inverted })
			if !testsClaims && m.Source == (krt.Scoped{}) {
				continue
			}
			cause, met := "", false
			for _, place := range a.Places {
				for on, seat := range t.seats.Fetch(ctx, place.Server) {
					switch at := placeOn(on.Of, place, seat); {
					case !m.Reaches(at):
					case !m.Admits(at):
						cause = max(cause,
							"sourceLabels and sourceNamespace test the gateway's own pod, and not its clients")
					case testsClaims && len(t.guards(ctx, on.Of, on.Of.Gateway()).tokens) == 0:
						cause = max(cause,
							"no RequestAuthentication applies to the gateway's pods, so no token is read")
					default:
						met = true
					}
				}
			}
			if cause != "" && !met {
				list = append(list, a.About(rule.Source, diag.New(diag.NeverMatches, diag.Warning,
					"%s never matches, because %s.", m.Field, cause).At(m.Field).Quietly()))
			}
		}
	}
	return list
}

func (t *Translator) diagnoseOutcome(ctx *krt.Context, o outcome) (list []diag.Diagnostic) {
	field := o.destination.Field
	if o.Cause != "" {
		return []diag.Diagnostic{o.Diagnose(o.destination)}
	} else if !o.running {
		return nil
	}
	if port, _ := t.from.Endpoints.Service(ctx, o.Service).Port(o.Port); upstream.ReachesProxy(port) {
		if d, found := t.diagnosePort(ctx, virtualservice.Kind, o.gateway, o.Upstream); found {
			d.Message = field + ": " + d.Message
			list = append(list, d.At(field))
		}
	}
	if o.Subset != "" && t.from.Upstreams.ThroughWaypoint(ctx, ir.Proxy{Ingress: true}, o.Upstream).IsValid() {
		list = append(list, diag.NoEffect(field+".subset", "%s.subset narrows nothing: the gateway sends through "+
			"the waypoint of %s, which picks among all of them.", field, o.Service).
			WithRemedy("Choose the subset in a VirtualService for the gateway mesh.").Quietly())
	}
	if reader := t.Reader(ctx, o.proxy, o.Upstream); reader.Name != "" {
		if allowed, known := credentials.MayRead(ctx, t.from.Inputs, reader); known && !allowed {
			list = append(list, virtualservice.Resolved{Remedy: credentials.LetRead,
				Cause: "its DestinationRule has a credentialName, and " + credentials.Forbidden(reader),
			}.Diagnose(o.destination))
		}
	}
	faults, _ := t.ofBackend.Fetch(ctx, gatewayapi.Use{Gateway: o.gateway, Service: o.Service})
	for _, d := range faults {
		if d.Status = (diag.Status{}); d.Severity != diag.None {
			list = append(list, d.At("spec"))
		}
	}
	return list
}
