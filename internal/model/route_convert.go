package model

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// maxWeight is the Gateway API's limit on a backend's weight.
const maxWeight = 1_000_000

// NewHTTPRoute makes the model of route, or nil if it attaches to no service. An error describes matches that were
// left out and backends that fail; the model is usable all the same.
func NewHTTPRoute(route *gatewayv1.HTTPRoute) (*Route, error) {
	c := newRouteConverter(route, route.Spec.ParentRefs)
	if len(c.Parents) == 0 {
		return nil, nil
	}
	for i, written := range orOneEmpty(route.Spec.Rules) {
		path := fmt.Sprintf("spec.rules[%d]", i)
		var rule RouteRule
		for j, match := range orOneEmpty(written.Matches) {
			c.keepIfSound(&rule, func() RouteMatch { return c.httpMatch(fmt.Sprintf("%s.matches[%d]", path, j), match) })
		}
		filters := written.Filters
		for j, backend := range written.BackendRefs {
			c.addBackend(&rule, fmt.Sprintf("%s.backendRefs[%d]", path, j), backend.BackendRef)
			filters = slices.Concat(filters, backend.Filters)
		}
		for _, filter := range filters {
			rule.Filters = append(rule.Filters, string(filter.Type))
		}
		// Nothing is retried, so the limit on one attempt limits the request too.
		timeouts := valueOf(written.Timeouts)
		rule.Timeout = c.duration(path+".timeouts.request", timeouts.Request)
		rule.Timeout = cmp.Or(c.duration(path+".timeouts.backendRequest", timeouts.BackendRequest), rule.Timeout)
		c.Rules = append(c.Rules, rule)
	}
	return c.Route, errors.Join(c.problems...)
}

// NewGRPCRoute is [NewHTTPRoute] for a GRPCRoute.
func NewGRPCRoute(route *gatewayv1.GRPCRoute) (*Route, error) {
	c := newRouteConverter(route, route.Spec.ParentRefs)
	if len(c.Parents) == 0 {
		return nil, nil
	}
	for i, written := range route.Spec.Rules {
		path := fmt.Sprintf("spec.rules[%d]", i)
		var rule RouteRule
		for j, match := range orOneEmpty(written.Matches) {
			c.keepIfSound(&rule, func() RouteMatch { return c.grpcMatch(fmt.Sprintf("%s.matches[%d]", path, j), match) })
		}
		filters := written.Filters
		for j, backend := range written.BackendRefs {
			c.addBackend(&rule, fmt.Sprintf("%s.backendRefs[%d]", path, j), backend.BackendRef)
			filters = slices.Concat(filters, backend.Filters)
		}
		for _, filter := range filters {
			rule.Filters = append(rule.Filters, string(filter.Type))
		}
		c.Rules = append(c.Rules, rule)
	}
	return c.Route, errors.Join(c.problems...)
}

// orOneEmpty gives the default of a list of rules or matches: one that matches everything.
func orOneEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return make([]T, 1)
	}
	return list
}

type routeConverter struct {
	*Route
	namespace string
	problems  []error
}

func newRouteConverter(route metav1.Object, parents []gatewayv1.ParentReference) *routeConverter {
	c := &routeConverter{Route: &Route{Created: NewMeta(route).Created}, namespace: route.GetNamespace()}
	for _, parent := range parents {
		group, kind := valueOf(parent.Group), valueOf(parent.Kind)
		// A parent's group defaults to the Gateway API's own, so a Service's has to be written out.
		service := kind == "Service" && parent.Group != nil && isCore(group)
		entry := kind == "ServiceEntry" && group == NetworkingGroup
		if service || entry {
			key := Key{cmp.Or(string(valueOf(parent.Namespace)), c.namespace), string(parent.Name)}
			c.Parents = append(c.Parents, RouteParent{ServiceRef{key, entry}, uint16(valueOf(parent.Port)), string(valueOf(parent.SectionName))})
		}
	}
	return c
}

func isCore(group gatewayv1.Group) bool { return group == "" || group == "core" }

func (c *routeConverter) fault(path, format string, args ...any) {
	c.problems = append(c.problems, fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...)))
}

// keepIfSound leaves out a whole match for a fault in any part, since the rest would match more than was meant.
func (c *routeConverter) keepIfSound(rule *RouteRule, convert func() RouteMatch) {
	before := len(c.problems)
	if match := convert(); len(c.problems) == before {
		rule.Matches = append(rule.Matches, match)
	}
}

func (c *routeConverter) httpMatch(path string, written gatewayv1.HTTPRouteMatch) RouteMatch {
	m := RouteMatch{Method: string(valueOf(written.Method))}
	kind, value := valueOf(valueOf(written.Path).Type), cmp.Or(valueOf(valueOf(written.Path).Value), "/")
	if kind == "" || kind == gatewayv1.PathMatchPathPrefix {
		m.Path = TextMatch{MatchSegments, strings.TrimSuffix(value, "/")}
	} else {
		m.Path = c.text(path+".path", string(kind), value)
	}
	if m.Path.Kind != MatchRegex && !strings.HasPrefix(value, "/") {
		c.fault(path+".path.value", "%q does not start with a slash", value)
	}
	for i, h := range written.Headers {
		m.Headers = c.addField(m.Headers, fmt.Sprintf("%s.headers[%d]", path, i), strings.ToLower(string(h.Name)), string(valueOf(h.Type)), h.Value)
	}
	for i, q := range written.QueryParams {
		m.Query = c.addField(m.Query, fmt.Sprintf("%s.queryParams[%d]", path, i), string(q.Name), string(valueOf(q.Type)), q.Value)
	}
	// The API leaves the place of expressions open. Here they go after prefixes, as they do in Istio.
	order := [...]int{MatchExact: 2, MatchSegments: 1, MatchRegex: 0}
	m.Rank = [...]int{order[m.Path.Kind], len(m.Path.Value), min(len(m.Method), 1), len(m.Headers), len(m.Query)}
	return m
}

func (c *routeConverter) grpcMatch(path string, written gatewayv1.GRPCRouteMatch) RouteMatch {
	var m RouteMatch
	named := valueOf(written.Method)
	service, method := valueOf(named.Service), valueOf(named.Method)
	const anyName = "[^/]+"
	switch kind := string(valueOf(named.Type)); {
	case kind != "" && kind != string(gatewayv1.GRPCMethodMatchExact):
		m.Path = c.text(path+".method", kind, "/(?:"+cmp.Or(service, anyName)+")/(?:"+cmp.Or(method, anyName)+")")
	case method == "":
		m.Path = TextMatch{MatchSegments, strings.TrimSuffix("/"+service, "/")}
	case service == "":
		m.Path = TextMatch{MatchRegex, "/" + anyName + "/" + regexp.QuoteMeta(method)}
	default:
		m.Path = TextMatch{MatchExact, "/" + service + "/" + method}
	}
	for i, h := range written.Headers {
		m.Headers = c.addField(m.Headers, fmt.Sprintf("%s.headers[%d]", path, i), strings.ToLower(string(h.Name)), string(valueOf(h.Type)), h.Value)
	}
	m.Rank = [5]int{len(service), len(method), len(m.Headers)}
	return m
}

// addField keeps only the first test of each name, as the API says.
func (c *routeConverter) addField(fields []FieldMatch, path, name, kind, value string) []FieldMatch {
	if name == "" || value == "" {
		c.fault(path, "needs a name and a value")
	}
	if slices.ContainsFunc(fields, func(f FieldMatch) bool { return f.Name == name }) {
		return fields
	}
	return append(fields, FieldMatch{name, c.text(path, kind, value)})
}

func (c *routeConverter) text(path, kind, value string) TextMatch {
	switch kind {
	case "", "Exact":
	case "RegularExpression":
		if _, err := regexp.Compile(value); err != nil {
			c.fault(path, "%v", err)
		}
		return TextMatch{MatchRegex, value}
	default:
		c.fault(path+".type", "%q is not a type of match", kind)
	}
	return TextMatch{MatchExact, value}
}

func (c *routeConverter) addBackend(rule *RouteRule, path string, ref gatewayv1.BackendRef) {
	weight := int32(1)
	if ref.Weight != nil {
		weight = *ref.Weight
	}
	if weight < 0 || weight > maxWeight {
		c.fault(path+".weight", "%d is not from 0 to %d", weight, maxWeight)
	}
	if weight <= 0 {
		return
	}
	b := RouteBackend{Weight: uint32(min(weight, maxWeight))}
	switch group, kind, port := valueOf(ref.Group), cmp.Or(valueOf(ref.Kind), "Service"), valueOf(ref.Port); {
	case !isPort(port):
		c.fault(path+".port", "needs a port number from 1 to 65535")
	case kind == "Service" && isCore(group):
		b.Service, b.Port = Key{cmp.Or(string(valueOf(ref.Namespace)), c.namespace), string(ref.Name)}, uint16(port)
	case kind == "Hostname" && group == NetworkingGroup:
		b.Hostname, b.Port = string(ref.Name), uint16(port)
	default:
		c.fault(path+".kind", "%q of group %q is not a Service, or a Hostname of group %s", kind, group, NetworkingGroup)
	}
	rule.Backends = append(rule.Backends, b)
}

func (c *routeConverter) duration(path string, text *gatewayv1.Duration) time.Duration {
	if text == nil {
		return 0
	}
	d, err := time.ParseDuration(string(*text))
	if err != nil || d < 0 {
		c.fault(path, "%q is not a duration such as 500ms or 1m30s", *text)
		return 0
	}
	return d
}
