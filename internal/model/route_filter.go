package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// RouteFilters is what a rule does to a request beside choosing a backend.
type RouteFilters struct {
	// Types lists the types of the rule's filters, including those on its backends.
	Types   []string
	Headers []HeaderEdit
	// Redirect is in use if it has a Code.
	Redirect Redirect
	Rewrite  Rewrite
	Mirrors  []Mirror
	CORS     *CORS
	// Unusable says why one of them cannot be applied. The rule's requests then have to fail.
	Unusable string
}

// HeaderEdit changes one header.
type HeaderEdit struct {
	Response    bool
	Action      HeaderAction
	Name, Value string
	// Variables means that Value is in Envoy's format, where %NAME% is a variable and %% a percent sign. A value that
	// comes out empty is then left out.
	Variables bool
}

// HeaderAction is what a [HeaderEdit] does.
type HeaderAction uint8

// The actions.
const (
	HeaderSet HeaderAction = iota
	HeaderAdd
	HeaderRemove
)

// Rewrite changes a request's host and path. An empty field keeps that part of the URL.
type Rewrite struct {
	Hostname string
	// Path replaces the whole path or, with Prefix, the part that matched. It starts with a slash.
	Path   string
	Prefix bool
}

// Redirect answers with another URL. An empty field keeps that part of the URL.
type Redirect struct {
	Rewrite
	Code   int
	Scheme string
	Port   uint16
}

// Mirror sends a copy of some requests to a backend, and drops the answers.
type Mirror struct {
	To         BackendRef
	PerMillion uint32
}

// CORS answers preflight requests, and marks responses for browsers.
type CORS struct {
	Origins []string
	// Methods, Headers and Exposed are header values.
	Methods, Headers, Exposed string
	Credentials               bool
	MaxAge                    int32
}

func (f RouteFilters) equal(other RouteFilters) bool {
	return f.Redirect == other.Redirect && f.Rewrite == other.Rewrite && f.Unusable == other.Unusable &&
		f.CORS.equal(other.CORS) && slices.Equal(f.Types, other.Types) &&
		slices.Equal(f.Headers, other.Headers) && slices.Equal(f.Mirrors, other.Mirrors)
}

func (c *CORS) equal(other *CORS) bool {
	if c == nil || other == nil {
		return c == other
	}
	return slices.Equal(c.Origins, other.Origins) && c.Methods == other.Methods && c.Headers == other.Headers &&
		c.Exposed == other.Exposed && c.Credentials == other.Credentials && c.MaxAge == other.MaxAge
}

// fromGRPC puts a GRPCRoute's filters in HTTP's terms.
func fromGRPC(filters []gatewayv1.GRPCRouteFilter) (list []gatewayv1.HTTPRouteFilter) {
	for _, f := range filters {
		list = append(list, gatewayv1.HTTPRouteFilter{
			Type: gatewayv1.HTTPRouteFilterType(f.Type), RequestMirror: f.RequestMirror,
			RequestHeaderModifier: f.RequestHeaderModifier, ResponseHeaderModifier: f.ResponseHeaderModifier,
		})
	}
	return list
}

func (c *routeConverter) filters(path string, spec []gatewayv1.HTTPRouteFilter) (out RouteFilters) {
	for i, f := range spec {
		path, before := fmt.Sprintf("%s.filters[%d]", path, i), len(c.problems)
		out.Types = append(out.Types, string(f.Type))
		switch {
		case f.Type == gatewayv1.HTTPRouteFilterRequestHeaderModifier && f.RequestHeaderModifier != nil:
			c.editHeaders(&out, path+".requestHeaderModifier", f.RequestHeaderModifier, false)
		case f.Type == gatewayv1.HTTPRouteFilterResponseHeaderModifier && f.ResponseHeaderModifier != nil:
			c.editHeaders(&out, path+".responseHeaderModifier", f.ResponseHeaderModifier, true)
		case f.Type == gatewayv1.HTTPRouteFilterRequestRedirect && f.RequestRedirect != nil:
			out.Redirect = c.redirect(path+".requestRedirect", f.RequestRedirect)
		case f.Type == gatewayv1.HTTPRouteFilterURLRewrite && f.URLRewrite != nil:
			host := out.Rewrite.Hostname // From an earlier change of headers.
			out.Rewrite = c.rewrite(path+".urlRewrite", f.URLRewrite.Hostname, f.URLRewrite.Path)
			out.Rewrite.Hostname = cmp.Or(out.Rewrite.Hostname, host)
		case f.Type == gatewayv1.HTTPRouteFilterRequestMirror && f.RequestMirror != nil:
			out.Mirrors = append(out.Mirrors, c.mirror(path+".requestMirror", f.RequestMirror))
		case f.Type == gatewayv1.HTTPRouteFilterCORS && f.CORS != nil:
			out.CORS = c.cors(path+".cors", f.CORS)
		case f.Type == gatewayv1.HTTPRouteFilterExtensionRef || f.Type == gatewayv1.HTTPRouteFilterExternalAuth:
			out.Unusable = fmt.Sprintf("%s: Mizzen does not implement %s", path, f.Type)
		default:
			c.errorf(path+".type", "%q is not a type of filter, or its settings are missing", f.Type)
		}
		if len(c.problems) > before {
			out.Unusable = c.problems[before].Error()
		}
	}
	return out
}

func (c *routeConverter) editHeaders(
	into *RouteFilters, path string, spec *gatewayv1.HTTPHeaderFilter, response bool,
) {
	edit := func(field string, action HeaderAction, name, value string) {
		name = strings.ToLower(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			c.errorf(path+field, "%q is not the name of a header", name)
		case !httpguts.ValidHeaderFieldValue(value) || len(value) > maxText:
			c.errorf(path+field, "the value of %s has a control character, or more than %d bytes", name, maxText)
		case name == "host" && action == HeaderSet && !response:
			into.Rewrite.Hostname = value
		case name == "host":
			c.errorf(path+field, "the Host header can only be set, and only on a request")
		default:
			into.Headers = append(into.Headers,
				HeaderEdit{Response: response, Action: action, Name: name, Value: value})
		}
	}
	for _, h := range spec.Set {
		edit(".set", HeaderSet, string(h.Name), h.Value)
	}
	for _, h := range spec.Add {
		edit(".add", HeaderAdd, string(h.Name), h.Value)
	}
	for _, name := range spec.Remove {
		edit(".remove", HeaderRemove, name, "")
	}
}

func (c *routeConverter) rewrite(
	path string, hostname *gatewayv1.PreciseHostname, spec *gatewayv1.HTTPPathModifier,
) Rewrite {
	r := Rewrite{Hostname: string(deref(hostname))}
	if !httpguts.ValidHostHeader(r.Hostname) {
		c.errorf(path+".hostname", "%q is not a hostname", r.Hostname)
	}
	switch {
	case spec == nil:
	case spec.Type == gatewayv1.FullPathHTTPPathModifier && spec.ReplaceFullPath != nil:
		r.Path = "/" + strings.TrimPrefix(*spec.ReplaceFullPath, "/")
	case spec.Type == gatewayv1.PrefixMatchHTTPPathModifier && spec.ReplacePrefixMatch != nil:
		r.Path, r.Prefix = "/"+strings.Trim(*spec.ReplacePrefixMatch, "/"), true
	default:
		c.errorf(path+".path", "needs the type ReplaceFullPath or ReplacePrefixMatch, and the field of that name")
	}
	if strings.ContainsFunc(r.Path, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
		c.errorf(path+".path", "%q has a space or a control character", r.Path)
	}
	return r
}

func (c *routeConverter) redirect(path string, spec *gatewayv1.HTTPRequestRedirectFilter) Redirect {
	r := Redirect{
		Rewrite: c.rewrite(path, spec.Hostname, spec.Path), Code: 302,
		Scheme: deref(spec.Scheme), Port: uint16(deref(spec.Port)),
	}
	if spec.StatusCode != nil {
		r.Code = *spec.StatusCode
	}
	switch {
	case !slices.Contains([]int{301, 302, 303, 307, 308}, r.Code):
		c.errorf(path+".statusCode", "%d is not 301, 302, 303, 307 or 308", r.Code)
	case r.Scheme != "" && r.Scheme != "http" && r.Scheme != "https":
		c.errorf(path+".scheme", "%q is not http or https", r.Scheme)
	case spec.Port != nil && !isPort(*spec.Port):
		c.errorf(path+".port", "%d is not a port number from 1 to 65535", *spec.Port)
	}
	return r
}

func (c *routeConverter) mirror(path string, spec *gatewayv1.HTTPRequestMirrorFilter) Mirror {
	const million = 1_000_000
	part, whole := int64(100), int64(100)
	if spec.Fraction != nil {
		part = int64(spec.Fraction.Numerator)
		if spec.Fraction.Denominator != nil {
			whole = int64(*spec.Fraction.Denominator)
		}
	} else if spec.Percent != nil {
		part = int64(*spec.Percent)
	}
	if part < 0 || part > whole || whole == 0 {
		c.errorf(path, "%d of %d is not a share of the requests", part, whole)
		part, whole = 0, 1
	}
	return Mirror{c.backendRef(path+".backendRef", spec.BackendRef), uint32(part * million / whole)}
}

func (c *routeConverter) cors(path string, spec *gatewayv1.HTTPCORSFilter) *CORS {
	out := &CORS{
		Methods: commaSeparated(spec.AllowMethods), Headers: commaSeparated(spec.AllowHeaders),
		Exposed:     commaSeparated(spec.ExposeHeaders),
		Credentials: deref(spec.AllowCredentials), MaxAge: spec.MaxAge,
	}
	if out.MaxAge <= 0 {
		out.MaxAge = 5
	}
	for _, origin := range spec.AllowOrigins {
		out.Origins = append(out.Origins, string(origin))
	}
	if slices.Contains(out.Origins, "") || !httpguts.ValidHeaderFieldValue(out.Methods+out.Headers+out.Exposed) {
		c.errorf(path, "has an empty origin or a control character")
	}
	return out
}

func commaSeparated[T ~string](list []T) string {
	texts := make([]string, len(list))
	for i, text := range list {
		texts[i] = string(text)
	}
	return strings.Join(texts, ",")
}
