package proxyless

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file cuts a VirtualService down to what gRPC can apply.

func placeOf(u ir.Upstream, caller krt.Scoped) virtualservice.Place {
	return virtualservice.Place{Gateway: virtualservice.Mesh, Caller: caller, Port: u.Port}
}

// virtualServices lists those that have a rule for a client's calls to a port. As in Istio only the first counts, and
// the narrowest host goes first. Unlike in Istio, a third namespace cannot route the calls, unless it is the root one.
func (t *Translator) virtualServices(ctx *krt.Context, u ir.Upstream, caller krt.Scoped) []*virtualservice.Service {
	var found []*virtualservice.Service
	fit := map[*virtualservice.Service]int{}
	namespaces := []string{caller.Scope, u.Service.Key.Namespace, t.from.Settings.Fetch(ctx).Root}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		for _, v := range t.from.Hosts.On(ctx, namespace, u.Hostname) {
			if !v.Exports.Cover(caller.Scope) {
				continue
			}
			for range v.Matches(placeOf(u, caller)) {
				found, fit[v] = append(found, v), closestFit(v.Hosts, u.Hostname)
				break
			}
		}
	}
	slices.SortFunc(found, func(a, b *virtualservice.Service) int {
		return cmp.Or(cmp.Compare(fit[b], fit[a]), a.RankFor(caller.Scope).Compare(b.RankFor(caller.Scope)))
	})
	return found
}

// closestFit is greatest for the host itself, and next for the longest wildcard.
func closestFit(patterns []string, host string) (fit int) {
	for _, pattern := range patterns {
		if pattern == host {
			return len(host) + 2
		} else if virtualservice.Covers(pattern, host) {
			fit = max(fit, len(pattern))
		}
	}
	return fit
}

// passedOver reports VirtualServices that a client does not apply, because another object goes first.
func passedOver(others []*virtualservice.Service, u ir.Upstream, first string) (notes []diag.Diagnostic) {
	for _, v := range others {
		notes = append(notes,
			warning(v.Key.ID, "Proxyless gRPC clients do not apply this VirtualService to port %d of "+
				"%s, because %s goes first.", u.Port, u.Hostname, first))
	}
	return notes
}

// virtualRoutes translates the rules of one VirtualService.
func (t *Translator) virtualRoutes(
	ctx *krt.Context, v *virtualservice.Service, key RoutesKey,
) (routes []ir.Route, notes []diag.Diagnostic) {
	if v.Weight > limit.RouteMatches {
		return nil, []diag.Diagnostic{warning(v.Key.ID, "The calls of proxyless gRPC clients fail, because this "+
			"VirtualService has more than the limit of %d matches.", limit.RouteMatches)}
	}
	at := placeOf(key.upstream, key.caller)
	at.Resolve = func(source model.ID, d virtualservice.Destination) (ir.Upstream, bool) {
		found := t.from.VirtualServices.Resolve(ctx, source, d, key.caller.Scope, at.Port)
		if u := found.Upstream; found.Cause == "" && u.Subset != "" &&
			!t.from.Rules.HasSubset(ctx, u.Hostname, u.Service.Key.Namespace, key.caller, u.Subset) {
			found = virtualservice.UnknownSubset(u)
		}
		if found.Cause != "" {
			note := found.Diagnose(d)
			note.Object, note.Quiet = source, false
			notes = append(notes, note)
		}
		return found.Upstream, found.Cause == ""
	}
	for rule, match := range v.Matches(at) {
		written := rule.Route(match, at)
		route, skipped := callRoute(written, rule)
		matches, unmatched := callMatches(written.Match)
		if len(matches) > maxVariants {
			route.Forward, route.Filters, route.Status = nil, nil, http.StatusServiceUnavailable
			matches[0].WithoutHeaders = nil
			matches, unmatched = matches[:1], "has too many withoutHeaders for proxyless gRPC, so the calls that meet "+
				"its other conditions fail"
		}
		if unmatched != "" {
			notes = append(notes, warning(rule.Source, "%s %s.", match.Field, unmatched))
		}
		for _, route.Match = range matches {
			routes = append(routes, route)
		}
		if len(matches) > 0 {
			notes = append(notes, skipped...)
		}
	}
	return routes, diag.Abridge(slices.Compact(notes))
}

// callRoute leaves out what does not change a call's destination or admission, and fails the calls for anything else
// that gRPC cannot do.
func callRoute(written ir.Route, rule *virtualservice.Rule) (route ir.Route, notes []diag.Diagnostic) {
	route = ir.Route{Source: written.Source, Status: http.StatusServiceUnavailable}
	f := written.Forward
	fatal := func(field string) (ir.Route, []diag.Diagnostic) {
		return route, []diag.Diagnostic{warning(rule.Source, "%s: proxyless gRPC cannot apply %s, so the calls that "+
			"the rule matches fail.", rule.Field, field)}
	}
	switch {
	case written.Redirect != nil:
		return fatal("a redirect")
	case f == nil:
		return fatal("a rule with no route")
	case f.Path != nil || f.Hostname != "" ||
		slices.ContainsFunc(f.Backends, func(b ir.Backend) bool { return b.Hostname != "" }):
		return fatal("a rewrite")
	}
	skip := func(set bool, field string) {
		if set {
			notes = append(notes,
				warning(rule.Source, "%s: proxyless gRPC cannot apply %s, and sends calls on without "+
					"that.", rule.Field, field))
		}
	}
	skip(len(written.Headers) > 0 ||
		slices.ContainsFunc(f.Backends, func(b ir.Backend) bool { return b.Headers != nil }),
		"headers")
	skip(len(rule.Mirrors) > 0, "mirrors")
	for _, filter := range written.Filters {
		if filter.Kind() == ir.KindFault {
			route.Filters = append(route.Filters, filter)
		}
		skip(filter.Kind() == ir.KindCORS, "corsPolicy")
	}
	route.Status, route.Forward = 0, &ir.Forward{
		Backends: callBackends(f.Backends), InvalidStatus: f.InvalidStatus, Timeout: f.Timeout,
		Retry: callRetry(f.Retry),
	}
	if f.Retry != nil {
		skip(f.Retry.AttemptTimeout > 0, "retries.perTryTimeout")
		skip(route.Forward.Retry == nil, "any condition in retries.retryOn")
	}
	return route, notes
}

// callConditions are those of a retry that gRPC knows.
var callConditions = []string{"cancelled", "deadline-exceeded", "internal", "resource-exhausted", "unavailable"}

// callRetry is nil if no call would be tried again.
func callRetry(written *ir.Retry) *ir.Retry {
	if written == nil {
		return nil
	}
	on := slices.DeleteFunc(strings.Split(written.On, ","), func(condition string) bool {
		return !slices.Contains(callConditions, condition)
	})
	if len(on) == 0 {
		return nil
	}
	return &ir.Retry{Attempts: written.Attempts, On: strings.Join(on, ","), Backoff: written.Backoff}
}

// maxVariants is how many routes one match can become.
const maxVariants = 16

// callMatches returns the matches of which a call must meet one. If a condition cannot be tested, it also says so.
func callMatches(m ir.RouteMatch) (matches []ir.RouteMatch, untested string) {
	if len(m.Query) > 0 { // No call has one.
		return nil, ""
	}
	if len(m.Claims) > 0 {
		untested = "tests a claim, and proxyless gRPC takes every call to have none"
		if slices.ContainsFunc(m.Claims, func(c ir.ClaimMatch) bool { return !c.Inverted }) {
			return nil, untested
		}
	}
	base := ir.RouteMatch{Path: m.Path}
	for _, header := range m.Headers {
		switch {
		case !strings.HasPrefix(header.Name, ":"):
			base.Headers = append(base.Headers, header)
		case header.Name != ":method":
			return nil, "matches no call, because proxyless gRPC cannot test " + header.Name[1:]
		case !holds(header.StringMatch, http.MethodPost):
			return nil, ""
		}
	}
	// For gRPC no test of a value holds of an absent header, even an inverted one. So that case needs its own route.
	matches = []ir.RouteMatch{base}
	for _, header := range m.WithoutHeaders {
		cases := []ir.NamedMatch{header}
		if header.Kind != ir.MatchPresent && !holds(header.StringMatch, "") {
			cases = append(cases, ir.NamedMatch{Name: header.Name, StringMatch: ir.StringMatch{Kind: ir.MatchPresent}})
		}
		var next []ir.RouteMatch
		for _, match := range matches {
			for _, one := range cases {
				variant := match
				variant.WithoutHeaders = append(slices.Clip(match.WithoutHeaders), one)
				next = append(next, variant)
			}
		}
		if matches = next; len(matches) > maxVariants {
			break
		}
	}
	return matches, untested
}

// holds takes the kinds of test that a VirtualService can have.
func holds(m ir.StringMatch, text string) bool {
	switch m.Kind {
	case ir.MatchExact:
		return text == m.Value
	case ir.MatchPrefix:
		return strings.HasPrefix(text, m.Value)
	case ir.MatchRegex:
		matched, _ := regexp.MatchString("^(?:"+m.Value+")$", text) // It has been checked.
		return matched
	default:
		return m.Kind == ir.MatchPresent
	}
}
