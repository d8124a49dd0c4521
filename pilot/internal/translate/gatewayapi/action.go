package gatewayapi

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// defaultRetries are of requests that no server can have seen.
const defaultRetries = 2

// DefaultRetry is for the requests that no route says more about.
func DefaultRetry() *ir.Retry { return &ir.Retry{Attempts: defaultRetries} }

// Route translates one choice on a port. Usable may refuse a backend that the Gateway API allows.
func (r *Routes) Route(ctx *krt.Context, choice Choice, port Port, usable func(ir.Upstream) bool) ir.Route {
	route := ir.Route{Source: choice.Source, Name: choice.Rule.Name, Match: routeMatch(choice.Match)}
	filters := choice.Rule.Filters
	// The Gateway API asks for 500, or in gRPC for UNAVAILABLE.
	failure := uint32(http.StatusInternalServerError)
	if choice.Source.Kind == KindGRPC {
		failure = http.StatusServiceUnavailable
	}
	if filters.Unusable != "" {
		route.Status = failure
		return route
	}
	route.Headers = filters.Headers
	if filters.CORS != nil {
		route.Filters = []ir.Filter{ir.CORS{Policy: corsPolicy(filters.CORS)}}
	}
	switch {
	case filters.Redirect.Code != 0:
		route.Redirect = redirect(filters.Redirect, choice.Match.Path.Value, port)
	case len(choice.Rule.Backends) == 0:
		route.Status = failure
	default:
		route.Forward = forward(choice, func(ref model.BackendRef) (ir.Upstream, bool) {
			b := r.Backend(ctx, choice.Source, port.Service, ref)
			return b.Upstream, b.Reason == "" && usable(b.Upstream)
		})
		route.Forward.InvalidStatus, route.Forward.Retry = failure, retry(choice.Rule, r.mesh.Fetch(ctx).DefaultRetry)
	}
	return route
}

func corsPolicy(c *model.CORS) *ir.CORSPolicy {
	policy := &ir.CORSPolicy{
		Methods: c.Methods, Headers: c.Headers, Exposed: c.Exposed, MaxAge: strconv.Itoa(int(c.MaxAge)),
		Credentials: c.Credentials,
	}
	for _, origin := range c.Origins {
		policy.Origins = append(policy.Origins, ir.Regex(strings.ReplaceAll(regexp.QuoteMeta(origin), `\*`, ".+")))
	}
	return policy
}

func routeMatch(m model.RouteMatch) ir.RouteMatch {
	match := ir.RouteMatch{Path: stringMatch(m.Path)}
	if m.Method != "" {
		match.Headers = append(match.Headers, ir.NamedMatch{Name: ":method", StringMatch: ir.Exact(m.Method)})
	}
	for _, header := range m.Headers {
		if header.Name == "host" {
			header.Name = ":authority"
		}
		match.Headers = append(match.Headers,
			ir.NamedMatch{Name: header.Name, StringMatch: stringMatch(header.TextMatch)})
	}
	for _, parameter := range m.Query {
		match.Query = append(match.Query,
			ir.NamedMatch{Name: parameter.Name, StringMatch: stringMatch(parameter.TextMatch)})
	}
	return match
}

func stringMatch(m model.TextMatch) ir.StringMatch {
	switch m.Kind {
	case model.MatchRegex:
		return ir.Regex(m.Value)
	case model.MatchSegments:
		return ir.StringMatch{Kind: ir.MatchPathPrefix, Value: m.Value}
	}
	return ir.Exact(m.Value)
}

func forward(choice Choice, resolve func(model.BackendRef) (ir.Upstream, bool)) *ir.Forward {
	rule := choice.Rule
	out := &ir.Forward{
		Backends: make([]ir.Backend, len(rule.Backends)), Timeout: rule.Timeout,
		Hostname: rule.Filters.Rewrite.Hostname, Path: rewritePath(rule.Filters.Rewrite, choice.Match.Path.Value),
	}
	for i, backend := range rule.Backends {
		out.Backends[i] = ir.Backend{Invalid: true, Weight: backend.Weight, Headers: backend.Headers}
		if upstream, valid := resolve(backend.BackendRef); valid {
			out.Backends[i].Upstream, out.Backends[i].Invalid = upstream, false
		}
	}
	for _, mirror := range rule.Filters.Mirrors {
		if upstream, valid := resolve(mirror.To); valid {
			out.Mirrors = append(out.Mirrors, ir.Mirror{Upstream: upstream, PerMillion: mirror.PerMillion})
		}
	}
	return out
}

// retry takes the mesh's default, which may be nil.
func retry(rule *model.RouteRule, ofMesh *networkingapi.HTTPRetry) *ir.Retry {
	if ofMesh != nil && rule.Retry == nil && rule.TryTimeout == 0 {
		return virtualservice.Retry(ofMesh)
	}
	out := DefaultRetry()
	if written := rule.Retry; written != nil {
		out = &ir.Retry{
			Attempts: written.Attempts, AfterSending: true, Statuses: written.Codes, Backoff: written.Backoff,
		}
	}
	// Envoy counts in milliseconds, and refuses a backoff of 0.
	out.AttemptTimeout, out.Backoff = rule.TryTimeout.Truncate(time.Millisecond), out.Backoff.Truncate(time.Millisecond)
	return out
}

// rewritePath is nil if the path stays. Matched is the prefix that the route tested, with no final slash.
func rewritePath(r model.Rewrite, matched string) *ir.PathRewrite {
	path := strings.ReplaceAll(r.Path, `\`, `\\`)
	switch {
	case path == "":
		return nil
	case !r.Prefix:
		return &ir.PathRewrite{Regex: "^.*$", Replacement: path}
	case path == "/":
		return &ir.PathRewrite{Regex: "^" + regexp.QuoteMeta(matched) + "/?", Replacement: path}
	case matched == "":
		return &ir.PathRewrite{Regex: "^/", Replacement: path + "/"}
	}
	return &ir.PathRewrite{Regex: "^" + regexp.QuoteMeta(matched), Replacement: path}
}

func redirect(r model.Redirect, matched string, called Port) *ir.Redirect {
	out := &ir.Redirect{Status: r.Code, Scheme: r.Scheme, Hostname: r.Hostname, Path: rewritePath(r.Rewrite, matched)}
	usualPorts, scheme := map[string]uint16{"http": 80, "https": 443}, "http"
	if called.Secure {
		scheme = "https"
	}
	usual := usualPorts[cmp.Or(r.Scheme, scheme)]
	port := cmp.Or(r.Port, called.Number)
	if r.Scheme != "" {
		port = cmp.Or(r.Port, usual)
	}
	// The usual port goes unsaid, unless it has to replace one in the request's Host.
	if port != usual || r.Hostname == "" && called.Number != usualPorts[scheme] {
		out.Port = port
	}
	return out
}
