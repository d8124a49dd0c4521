package gatewayapi

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// This file reports what is wrong with the rules of a route, whichever parent it has.

// diagnoseRules reports the parts of a route that have no effect, and the rules that have nowhere to send a request.
func diagnoseRules(from model.ID, route *model.Route) (list []diag.Diagnostic) {
	for line := range strings.Lines(route.Unused) {
		list = append(list, diag.NoEffect("spec", "%s.", strings.TrimSuffix(line, "\n")))
	}
	if len(route.Rules) == 0 {
		list = append(list, diag.Differs("spec.rules", "This route has no rules, so it matches no request.").
			WithRemedy("Add a rule with backendRefs.").Quietly())
	}
	for i, rule := range route.Rules {
		field := fmt.Sprintf("spec.rules[%d]", i)
		if len(rule.Backends) == 0 && isStream(from.Kind) {
			list = append(list, diag.Differs(field,
				"%s closes its connections, because it has no backend with a weight above 0.", field).Quietly())
		} else if len(rule.Backends) == 0 && rule.Filters.Redirect.Code == 0 && rule.Filters.Unusable == "" {
			list = append(list, diag.Differs(field,
				"%s answers its requests with an error, because it has no backend with a weight above 0.", field).
				WithRemedy("Unless that is meant, add backendRefs. A parent Service can be its own backend.").
				Quietly())
		}
		for _, match := range rule.Matches {
			if cause, remedy := unmatchablePath(match.Path); cause != "" {
				field := fmt.Sprintf("%s.matches[%d].path", field, match.Index)
				list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s %s.", field, cause).At(field).
					WithRemedy(remedy))
			}
		}
		if edit, found := headerWithVariable(rule); found {
			list = append(list,
				diag.Differs(field, "%s sends the value of header %s as it is written. Istio would have "+
					"Envoy fill in what stands between the percent signs.", field, edit.Name).
					WithRemedy("Write a fixed value. The client's address is in X-Forwarded-For.").
					Lacking(from.Kind+" with a variable in a header's value"))
		}
		if slices.ContainsFunc(rule.Filters.Mirrors, func(m model.Mirror) bool { return m.PerMillion == 0 }) {
			list = append(list, diag.NoEffect(field, "%s has a mirror that gets 0%% of the requests.", field).Quietly())
		}
	}
	return diag.Abridge(list)
}

// variable matches one of Envoy's format commands, such as %REQ(host)%.
var variable = regexp.MustCompile(`%[A-Z][A-Z0-9_]{2,}(\(.*\))?(:\d+)?%`)

func headerWithVariable(rule model.RouteRule) (model.HeaderEdit, bool) {
	edits := slices.Clone(rule.Filters.Headers)
	for _, backend := range rule.Backends {
		edits = append(edits, backend.Headers...)
	}
	for _, edit := range edits {
		if variable.MatchString(edit.Value) {
			return edit, true
		}
	}
	return model.HeaderEdit{}, false
}

func unmatchablePath(path model.TextMatch) (cause, remedy string) {
	switch start := literalStart(path.Value); {
	case path.Kind != model.MatchRegex && strings.Contains(path.Value, "*"):
		return "matches only a literal *, since that is no wildcard here",
			"Remove the *. The type PathPrefix matches a path and everything below it."
	case path.Kind == model.MatchRegex && start != "" && start[0] != '/':
		return "never matches: a regular expression has to match the whole path, which starts with a slash",
			"Start it with a slash, or with .*"
	}
	return "", ""
}

// missingFilters are those that Istio applies and Mizzen does not.
var missingFilters = []gatewayv1.HTTPRouteFilterType{
	gatewayv1.HTTPRouteFilterExtensionRef, gatewayv1.HTTPRouteFilterExternalAuth,
}

// diagnoseFilters only names those features. [diagnoseFlaws] says what becomes of their rules.
func diagnoseFilters(from model.ID, route *model.Route) (found []diag.Diagnostic) {
	for _, filter := range missingFilters {
		uses := func(rule model.RouteRule) bool { return slices.Contains(rule.Filters.Types, string(filter)) }
		if slices.ContainsFunc(route.Rules, uses) {
			found = append(found, diag.Diagnostic{Feature: from.Kind + " with the filter " + string(filter)})
		}
	}
	return found
}

func diagnoseFlaws(route *model.Route) []diag.Diagnostic {
	if route.Flaws == "" {
		return nil
	}
	d := diag.New(diag.NotAsWritten, diag.Warning, "Dropped Rule: %s.", strings.ReplaceAll(route.Flaws, "\n", "; "))
	return []diag.Diagnostic{
		d.At("spec.rules").Sets(partiallyInvalid, true, string(gatewayv1.RouteReasonUnsupportedValue)),
	}
}
