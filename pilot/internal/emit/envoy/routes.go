package envoy

import (
	"net/http"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// RouteTable writes a table under the name that a waypoint has asked for.
func RouteTable(name string, table ir.RouteTable) *resource.Resource {
	closed := encode(&routev3.RouteConfiguration{Name: name})
	if len(table.VirtualHosts) == 0 {
		return closed
	}
	out := newTable(name)
	for i, host := range table.VirtualHosts {
		out.VirtualHosts = append(out.VirtualHosts, &routev3.VirtualHost{
			Name: xdsproto.VirtualHostName(name, i), Domains: host.Hostnames, Routes: xdsproto.Each(host.Routes, route),
			TypedPerFilterConfig: overridesOf(host.Filters),
		})
	}
	r := encode(out)
	r.Fallback = closed
	return r
}

func newTable(name string) *routev3.RouteConfiguration {
	return &routev3.RouteConfiguration{
		Name: name, MostSpecificHeaderMutationsWins: true,
		MaxDirectResponseBodySizeBytes: wrapperspb.UInt32(ir.MaxBody),
	}
}

func route(r ir.Route) *routev3.Route {
	out := &routev3.Route{
		Name: RouteName(r), Match: xdsproto.RouteMatch(r.Match), TypedPerFilterConfig: overridesOf(r.Filters),
		StatPrefix: r.StatPrefix,
	}
	out.Match.DynamicMetadata = xdsproto.Each(r.Match.Claims, routeClaim)
	out.RequestHeadersToAdd, out.RequestHeadersToRemove = headerEdits(r.Headers, false)
	out.ResponseHeadersToAdd, out.ResponseHeadersToRemove = headerEdits(r.Headers, true)
	switch {
	case r.Forward != nil:
		out.Action = &routev3.Route_Route{Route: forward(r)}
	case r.Redirect != nil:
		out.Action = &routev3.Route_Redirect{Redirect: redirect(r.Redirect)}
	default:
		answer := &routev3.DirectResponseAction{Status: r.Status}
		if r.Body != "" {
			answer.Body = &corev3.DataSource{Specifier: &corev3.DataSource_InlineBytes{InlineBytes: []byte(r.Body)}}
		}
		out.Action = &routev3.Route_DirectResponse{DirectResponse: answer}
	}
	return out
}

// NoRoute names a route of our own, which answers the requests that no other matches.
const NoRoute = "no route"

// RouteName is what access logs show.
func RouteName(r ir.Route) string {
	switch {
	case r.Name != "":
		return r.Name
	case r.Source != model.ID{}:
		return r.Source.String()
	case r.Forward != nil:
		return "default"
	}
	return NoRoute
}

func headerEdits(edits []model.HeaderEdit, response bool) (add []*corev3.HeaderValueOption, remove []string) {
	for _, edit := range edits {
		option := &corev3.HeaderValueOption{Header: &corev3.HeaderValue{Key: edit.Name, Value: edit.Value}}
		if !edit.Variables { // Envoy would take what stands between percent signs for a variable.
			option.Header.Value, option.KeepEmptyValue = strings.ReplaceAll(edit.Value, "%", "%%"), true
		}
		switch {
		case edit.Response != response:
		case edit.Action == model.HeaderRemove:
			remove = append(remove, edit.Name)
		case edit.Action == model.HeaderSet:
			option.AppendAction = corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD
			fallthrough
		default:
			add = append(add, option)
		}
	}
	return add, remove
}

var redirectCodes = map[int]routev3.RedirectAction_RedirectResponseCode{
	http.StatusMovedPermanently:  routev3.RedirectAction_MOVED_PERMANENTLY,
	http.StatusFound:             routev3.RedirectAction_FOUND,
	http.StatusSeeOther:          routev3.RedirectAction_SEE_OTHER,
	http.StatusTemporaryRedirect: routev3.RedirectAction_TEMPORARY_REDIRECT,
	http.StatusPermanentRedirect: routev3.RedirectAction_PERMANENT_REDIRECT,
}

func redirect(r *ir.Redirect) *routev3.RedirectAction {
	out := &routev3.RedirectAction{
		HostRedirect: r.Hostname, PortRedirect: uint32(r.Port), ResponseCode: redirectCodes[r.Status],
	}
	switch {
	case r.Target != "":
		out.PathRewriteSpecifier = &routev3.RedirectAction_PathRedirect{PathRedirect: r.Target}
	case r.Path == nil:
	case r.Path.Regex == "":
		out.PathRewriteSpecifier = &routev3.RedirectAction_PrefixRewrite{PrefixRewrite: r.Path.Replacement}
	default:
		out.PathRewriteSpecifier = &routev3.RedirectAction_RegexRewrite{
			RegexRewrite: substitute(r.Path.Regex, r.Path.Replacement),
		}
	}
	if r.Scheme != "" {
		out.SchemeRewriteSpecifier = &routev3.RedirectAction_SchemeRedirect{SchemeRedirect: r.Scheme}
	}
	return out
}

func substitute(expression, with string) *matcherv3.RegexMatchAndSubstitute {
	return &matcherv3.RegexMatchAndSubstitute{Pattern: &matcherv3.RegexMatcher{Regex: expression}, Substitution: with}
}
