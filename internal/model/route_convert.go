package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// The Gateway API's limits on a backend's weight, and on any text in a rule.
const (
	maxWeight = 1_000_000
	maxText   = 4096
)

// These bound quadratic work: each parent is checked against every rule, and each header or query parameter of a match
// against the others. They are several times the limits in the CRDs, so only a file can exceed them.
const (
	maxParents = 128
	maxRules   = 256
	maxFields  = 64

	// maxHostnames is the limit in the CRD of TLSRoute.
	maxHostnames = 1024
)

// NewHTTPRoute makes the model of route, or nil if it has no parent that the mesh knows. An error describes parents
// and matches that were left out, and rules and backends that fail; the model is usable all the same.
func NewHTTPRoute(route *gatewayv1.HTTPRoute) (*Route, error) {
	c := newRouteConverter(route, route.Spec.CommonRouteSpec, route.Status.RouteStatus)
	c.setHostnames(route.Spec.Hostnames)
	c.ignoreHostnames()
	for i, spec := range orOneEmpty(truncate(c, "spec.rules", maxRules, route.Spec.Rules)) {
		path := fmt.Sprintf("spec.rules[%d]", i)
		rule := RouteRule{Filters: c.filters(path, spec.Filters), Retry: c.retry(path+".retry", spec.Retry)}
		rule.Name = ruleName(route, i, spec.Name)
		for j, match := range orOneEmpty(spec.Matches) {
			matchPath := fmt.Sprintf("%s.matches[%d]", path, j)
			c.addMatchIfValid(&rule, j, func() RouteMatch { return c.httpMatch(matchPath, match) })
		}
		for j, backend := range spec.BackendRefs {
			backendPath := fmt.Sprintf("%s.backendRefs[%d]", path, j)
			c.addBackend(&rule, backendPath, backend.BackendRef, backend.Filters)
		}
		timeouts := deref(spec.Timeouts)
		rule.Timeout = c.duration(path+".timeouts.request", timeouts.Request)
		rule.TryTimeout = c.duration(path+".timeouts.backendRequest", timeouts.BackendRequest)
		c.addRule(path, rule, spec.SessionPersistence)
	}
	return c.result()
}

func ruleName(route metav1.Object, index int, own *gatewayv1.SectionName) string {
	return cmp.Or(string(deref(own)), fmt.Sprintf("%s.%s.%d", route.GetNamespace(), route.GetName(), index))
}

// NewGRPCRoute is [NewHTTPRoute] for a GRPCRoute.
func NewGRPCRoute(route *gatewayv1.GRPCRoute) (*Route, error) {
	c := newRouteConverter(route, route.Spec.CommonRouteSpec, route.Status.RouteStatus)
	c.setHostnames(route.Spec.Hostnames)
	c.ignoreHostnames()
	for i, spec := range truncate(c, "spec.rules", maxRules, route.Spec.Rules) {
		path := fmt.Sprintf("spec.rules[%d]", i)
		rule := RouteRule{Filters: c.filters(path, fromGRPC(spec.Filters)), Name: ruleName(route, i, spec.Name)}
		for j, match := range orOneEmpty(spec.Matches) {
			matchPath := fmt.Sprintf("%s.matches[%d]", path, j)
			c.addMatchIfValid(&rule, j, func() RouteMatch { return c.grpcMatch(matchPath, match) })
		}
		for j, backend := range spec.BackendRefs {
			backendPath := fmt.Sprintf("%s.backendRefs[%d]", path, j)
			c.addBackend(&rule, backendPath, backend.BackendRef, fromGRPC(backend.Filters))
		}
		c.addRule(path, rule, spec.SessionPersistence)
	}
	return c.result()
}

func (c *routeConverter) setHostnames(hostnames []gatewayv1.Hostname) {
	if len(hostnames) > 0 {
		c.Hostnames = []string{}
	}
	for i, hostname := range truncate(c, "spec.hostnames", maxHostnames, hostnames) {
		if isHostname(string(hostname)) {
			c.Hostnames = append(c.Hostnames, string(hostname))
		} else {
			c.errorf(fmt.Sprintf("spec.hostnames[%d]", i), "%.300q "+notHostname, hostname)
		}
	}
}

func (c *routeConverter) ignoreHostnames() {
	if c.Hostnames != nil && len(c.OtherParents) == 0 {
		c.unusedf("spec.hostnames", "routes on a service apply to every Host header")
	}
}

func (c *routeConverter) addRule(path string, rule RouteRule, persistence *gatewayv1.SessionPersistence) {
	notPrefix := func(m RouteMatch) bool { return m.Path.Kind != MatchSegments }
	if (rule.Filters.Rewrite.Prefix || rule.Filters.Redirect.Prefix) && slices.ContainsFunc(rule.Matches, notPrefix) {
		c.errorf(path, "ReplacePrefixMatch needs a match of type PathPrefix")
		rule.Filters.Unusable = c.problems[len(c.problems)-1].Error()
	}
	if cause := rule.Filters.Unusable; cause != "" {
		c.flaws = slices.DeleteFunc(c.flaws, func(flaw string) bool { return flaw == cause })
		c.flaws = append(c.flaws, cause+", so the rule's requests fail")
	}
	if persistence != nil {
		c.unusedf(path+".sessionPersistence", "Mizzen does not implement it; use consistentHash in a DestinationRule")
	}
	forwards := len(rule.Backends)+len(rule.Filters.Mirrors) > 0 || rule.Timeout+rule.TryTimeout > 0 ||
		rule.Retry != nil || rule.Filters.Rewrite != Rewrite{}
	if rule.Filters.Redirect.Code != 0 && forwards {
		c.unusedf(path+": a backend, mirror, rewrite, timeout or retry", "the rule answers with a redirect")
	}
	c.Rules = append(c.Rules, rule)
}

func (c *routeConverter) result() (*Route, error) {
	// Another controller's Gateway may understand what we do not. At one of ours, the flaws become diagnostics.
	if len(c.Parents) == 0 {
		c.problems = c.problems[:c.parentProblems]
	}
	if len(c.Parents)+len(c.OtherParents) == 0 && !c.hasStatus {
		return nil, errors.Join(c.problems...)
	}
	c.Flaws, c.Unused = strings.Join(c.flaws, "\n"), strings.Join(c.unused, "\n")
	return c.Route, errors.Join(c.problems...)
}

// truncate cuts a list that is over its limit, and records that as an error.
func truncate[T any](c *routeConverter, path string, limit int, list []T) []T {
	if len(list) > limit {
		c.errorf(path, "has %d items, and the limit is %d", len(list), limit)
	}
	return list[:min(len(list), limit)]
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
	hasStatus bool // Its status has an entry that the mesh wrote.
	problems  []error
	// parentProblems counts those that are about parentRefs, which come first.
	parentProblems int
	flaws          []string // The problems, and what is valid and not implemented.
	unused         []string

	expressions RegexChecker
}

func newRouteConverter(
	route metav1.Object, spec gatewayv1.CommonRouteSpec, status gatewayv1.RouteStatus,
) *routeConverter {
	meta := NewMeta(route)
	c := &routeConverter{
		Route:     &Route{Created: meta.Created, Annotations: meta.Annotations, State: newState(route, status)},
		namespace: route.GetNamespace(), hasStatus: slices.ContainsFunc(status.Parents, IsMeshStatus),
	}
	for i, parent := range truncate(c, "spec.parentRefs", maxParents, spec.ParentRefs) {
		path := fmt.Sprintf("spec.parentRefs[%d]", i)
		group, kind := deref(parent.Group), deref(parent.Kind)
		// A parent's group defaults to the Gateway API's own, so a Service's has to be written out.
		defaulted := parent.Group == nil || group == gatewayv1.GroupName
		listens := defaulted && (kind == "" || kind == "Gateway" || kind == "ListenerSet")
		service := kind == "Service" && isCore(group)
		entry := kind == "ServiceEntry" && group == NetworkingGroup
		key := Key{cmp.Or(string(deref(parent.Namespace)), c.namespace), string(parent.Name)}
		switch {
		case listens && parent.Port != nil && !isPort(*parent.Port):
			c.refuseParent(parent, fmt.Sprintf("%s.port: %d is not a port number from 1 to 65535", path, *parent.Port))
		case listens:
			c.OtherParents = append(c.OtherParents, OtherParent{
				ID: ID{string(cmp.Or(kind, "Gateway")), key}, Listener: string(deref(parent.SectionName)),
				Port: uint16(deref(parent.Port)), asJSON: toJSON(parent),
			})
		case defaulted && kind == "Service":
			c.refuseParent(parent, path+`.group: a Service needs group: ""`)
		case defaulted && kind == "ServiceEntry":
			c.refuseParent(parent, path+".group: a ServiceEntry needs group: "+NetworkingGroup)
		case kind != "Service" && strings.EqualFold(string(kind), "Service"):
			fault := fmt.Sprintf("%s.kind: %q is not Service", path, kind)
			c.OtherParents = append(c.OtherParents, OtherParent{Fault: fault, asJSON: toJSON(parent)})
		case !service && !entry:
		case parent.Port != nil && !isPort(*parent.Port):
			c.errorf(path+".port", "%d is not a port number from 1 to 65535", *parent.Port)
		default:
			c.Parents = append(c.Parents, RouteParent{
				Service: ServiceRef{key, entry}, Port: uint16(deref(parent.Port)),
				PortName: string(deref(parent.SectionName)), asJSON: toJSON(parent),
			})
		}
	}
	c.parentProblems = len(c.problems)
	if spec.UseDefaultGateways == gatewayv1.GatewayDefaultScopeAll {
		c.unusedf("spec.useDefaultGateways", "Mizzen has no default Gateways; name each Gateway in parentRefs")
	}
	return c
}

func (c *routeConverter) refuseParent(parent gatewayv1.ParentReference, fault string) {
	c.problems = append(c.problems, errors.New(fault))
	c.OtherParents = append(c.OtherParents, OtherParent{Fault: fault, asJSON: toJSON(parent)})
}

func isCore(group gatewayv1.Group) bool { return group == "" || group == "core" }

// errorf records what is wrong with the field at path.
func (c *routeConverter) errorf(path, format string, args ...any) {
	text := path + ": " + fmt.Sprintf(format, args...)
	c.problems, c.flaws = append(c.problems, errors.New(text)), append(c.flaws, text)
}

// unusedf records why the field at path has no effect.
func (c *routeConverter) unusedf(path, format string, args ...any) {
	c.unused = append(c.unused, path+" has no effect: "+fmt.Sprintf(format, args...))
}

// addMatchIfValid drops the whole match if any part is invalid, since the rest would match more than was meant.
func (c *routeConverter) addMatchIfValid(rule *RouteRule, index int, convert func() RouteMatch) {
	before := len(c.problems)
	match := convert()
	match.Index = index
	if len(c.problems) == before {
		rule.Matches = append(rule.Matches, match)
	}
}

// methods are those that the Gateway API lets a route match.
var methods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}

func (c *routeConverter) httpMatch(path string, spec gatewayv1.HTTPRouteMatch) RouteMatch {
	m := RouteMatch{Method: string(deref(spec.Method))}
	if m.Method != "" && !slices.Contains(methods, m.Method) {
		c.errorf(path+".method", "%q is not one of %s", m.Method, strings.Join(methods, ", "))
	}
	kind, value := deref(deref(spec.Path).Type), cmp.Or(deref(deref(spec.Path).Value), "/")
	if kind == "" || kind == gatewayv1.PathMatchPathPrefix {
		m.Path = TextMatch{MatchSegments, strings.TrimSuffix(value, "/")}
	} else {
		m.Path = c.text(path+".path", string(kind), value)
	}
	malformed := !strings.HasPrefix(value, "/") || strings.ContainsAny(value, "?#") || strings.Contains(value, "//")
	if m.Path.Kind != MatchRegex && malformed {
		c.errorf(path+".path.value", "%q does not start with a slash, or has //, ? or #", value)
	}
	for i, h := range truncate(c, path+".headers", maxFields, spec.Headers) {
		path := fmt.Sprintf("%s.headers[%d]", path, i)
		m.Headers = c.addField(m.Headers, path, strings.ToLower(string(h.Name)), string(deref(h.Type)), h.Value)
	}
	for i, q := range truncate(c, path+".queryParams", maxFields, spec.QueryParams) {
		path := fmt.Sprintf("%s.queryParams[%d]", path, i)
		m.Query = c.addField(m.Query, path, string(q.Name), string(deref(q.Type)), q.Value)
	}
	m.Rank = m.HTTPRank()
	return m
}

func (c *routeConverter) grpcMatch(path string, spec gatewayv1.GRPCRouteMatch) RouteMatch {
	var m RouteMatch
	named := deref(spec.Method)
	service, method := deref(named.Service), deref(named.Method)
	const anyName = "[^/]+"
	switch kind := string(deref(named.Type)); {
	case kind != "" && kind != string(gatewayv1.GRPCMethodMatchExact):
		m.Path = c.text(path+".method", kind, "/(?:"+cmp.Or(service, anyName)+")/(?:"+cmp.Or(method, anyName)+")")
	case method == "":
		m.Path = TextMatch{MatchSegments, strings.TrimSuffix("/"+service, "/")}
	case service == "":
		m.Path = TextMatch{MatchRegex, "/" + anyName + "/" + regexp.QuoteMeta(method)}
	default:
		m.Path = TextMatch{MatchExact, "/" + service + "/" + method}
	}
	for i, h := range truncate(c, path+".headers", maxFields, spec.Headers) {
		path := fmt.Sprintf("%s.headers[%d]", path, i)
		m.Headers = c.addField(m.Headers, path, strings.ToLower(string(h.Name)), string(deref(h.Type)), h.Value)
	}
	m.Rank = [5]int{len(service), len(method), len(m.Headers)}
	return m
}

// addField keeps only the first test of each name, as the API says.
func (c *routeConverter) addField(fields []FieldMatch, path, name, kind, value string) []FieldMatch {
	if !httpguts.ValidHeaderFieldName(name) || value == "" {
		c.errorf(path, "needs a name with no spaces or separators, and a value")
	}
	if slices.ContainsFunc(fields, func(f FieldMatch) bool { return f.Name == name }) {
		c.unusedf(path, "only the first test of %.100q counts", name)
		return fields
	}
	return append(fields, FieldMatch{name, c.text(path, kind, value)})
}

func (c *routeConverter) text(path, kind, value string) TextMatch {
	switch kind {
	case "", "Exact":
	case "RegularExpression":
		if err := c.expressions.Check(value); err != nil {
			c.errorf(path, "%v", err)
		}
		return TextMatch{MatchRegex, value}
	default:
		c.errorf(path+".type", "%q is not a type of match", kind)
	}
	return TextMatch{MatchExact, value}
}

func (c *routeConverter) addBackend(
	rule *RouteRule, path string, ref gatewayv1.BackendRef, spec []gatewayv1.HTTPRouteFilter,
) {
	weight := int32(1)
	if ref.Weight != nil {
		weight = *ref.Weight
	}
	if weight < 0 || weight > maxWeight {
		c.errorf(path+".weight", "%d is not from 0 to %d", weight, maxWeight)
	}
	if weight <= 0 {
		return
	}
	filters := c.filters(path, spec)
	if !filters.equal(RouteFilters{Types: filters.Types, Headers: filters.Headers}) {
		rule.Filters.Unusable = cmp.Or(filters.Unusable,
			path+".filters: a backend's own filters can only change headers, and not Host")
	}
	rule.Filters.Types = append(rule.Filters.Types, filters.Types...)
	backend := c.backendRef(path, ref.BackendObjectReference)
	rule.Backends = append(rule.Backends, RouteBackend{backend, uint32(min(weight, maxWeight)), filters.Headers})
}

func (c *routeConverter) backendRef(path string, ref gatewayv1.BackendObjectReference) (b BackendRef) {
	group, kind, port := deref(ref.Group), cmp.Or(deref(ref.Kind), "Service"), deref(ref.Port)
	service, hostname := kind == "Service" && isCore(group), kind == "Hostname" && group == NetworkingGroup
	switch {
	case !service && !hostname:
		c.errorf(path+".kind", "%q of group %q is not a Service, or a Hostname of group %s",
			kind, group, NetworkingGroup)
	case !isPort(port):
		c.errorf(path+".port", "needs a port number from 1 to 65535")
	case service:
		b.Service, b.Port = Key{cmp.Or(string(deref(ref.Namespace)), c.namespace), string(ref.Name)}, uint16(port)
	default:
		b.Hostname, b.Port = string(ref.Name), uint16(port)
	}
	return b
}

func (c *routeConverter) retry(path string, spec *gatewayv1.HTTPRouteRetry) *Retry {
	if spec == nil {
		return nil
	}
	r := &Retry{Attempts: 2, Backoff: c.duration(path+".backoff", spec.Backoff)}
	if spec.Attempts != nil {
		r.Attempts = uint32(min(max(*spec.Attempts, 0), math.MaxInt32))
	}
	for i, code := range spec.Codes {
		if code < 400 || code > 599 {
			c.errorf(fmt.Sprintf("%s.codes[%d]", path, i), "%d is not from 400 to 599", code)
		} else {
			r.Codes = append(r.Codes, uint32(code))
		}
	}
	return r
}

func (c *routeConverter) duration(path string, text *gatewayv1.Duration) time.Duration {
	if text == nil {
		return 0
	}
	d, err := time.ParseDuration(string(*text))
	if err != nil || d < 0 {
		c.errorf(path, "%q is not a duration such as 500ms or 1m30s", *text)
		return 0
	}
	return d
}
