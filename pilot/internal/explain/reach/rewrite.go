package reach

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file says what a proxy changes in a request, since the next proxy decides by the result.

const headerForwardedFor = "x-forwarded-for"

// The keys of [request.altered] that are no header.
const (
	alteredTokens = "the tokens"
	alteredServer = "the server name"
)

// tokenPlace is a header, with its name in lower case, or a query parameter.
type tokenPlace struct {
	header    ir.TokenHeader
	parameter string
}

// about returns the topic for a part of the request as it is now.
func (r request) about(part string, sent topic) topic {
	if where := r.altered[part]; where != "" {
		sent.name += where
	}
	return sent
}

func (r request) header(name string) topic { return r.about(name, headerTopic(name)) }
func (r request) serverTopic() topic       { return r.about(alteredServer, theServer) }

// editor changes a copy of a request. where ends the names of the parts whose values are then not known.
type editor struct {
	request
	where string
}

func (r request) edit(where string) *editor {
	e := &editor{r, where}
	e.headers, e.altered = map[string]string{}, map[string]string{}
	e.absent, e.stripped = slices.Clone(r.absent), slices.Clone(r.stripped)
	maps.Copy(e.headers, r.headers)
	maps.Copy(e.altered, r.altered)
	return e
}

func (e *editor) forget(name string) {
	delete(e.headers, name)
	e.absent = slices.DeleteFunc(e.absent, func(other string) bool { return other == name })
	e.stripped = slices.DeleteFunc(e.stripped, func(place tokenPlace) bool { return place.header.Name == name })
	if name == headerForwardedFor {
		e.lastForwarded = nil
	}
}

func (e *editor) alter(name string) {
	if e.forget(name); !strings.HasSuffix(e.altered[name], e.where) {
		e.altered[name] += e.where
	}
}

func (e *editor) set(name, value string) {
	e.forget(name)
	e.headers[name] = value
}

func (e *editor) remove(name string) {
	e.forget(name)
	e.absent = append(e.absent, name)
}

// apply makes the edits of a route or of a backend. Envoy removes headers first, then sets them, and then adds.
func (e *editor) apply(edits []model.HeaderEdit) {
	for _, action := range [...]model.HeaderAction{model.HeaderRemove, model.HeaderSet, model.HeaderAdd} {
		for _, edit := range edits {
			if !edit.Response && edit.Action == action {
				e.applyOne(edit)
			}
		}
	}
}

func (e *editor) applyOne(edit model.HeaderEdit) {
	name, value, varies := strings.ToLower(edit.Name), edit.Value, false
	if edit.Variables {
		value, varies = strings.ReplaceAll(value, "%%", "%"), strings.Contains(strings.ReplaceAll(value, "%%", ""), "%")
	}
	switch old, given := e.headers[name]; {
	case edit.Action == model.HeaderRemove:
		e.remove(name)
	case edit.Variables && value == "": // Envoy skips it.
	case !varies && (edit.Action == model.HeaderSet || e.has(name) == no):
		e.set(name, value)
	case !varies && given:
		e.set(name, old+","+value)
	default:
		e.alter(name)
	}
}

func (e *editor) rewrite(route *ir.Route, share ir.Backend) {
	if host := cmp.Or(route.Forward.Hostname, share.Hostname); host != "" {
		e.set(":authority", host)
		e.set("host", host)
		e.anyPort = false
	}
	if route.Forward.Path == nil {
		return
	}
	whole, given := e.headers[":path"]
	path, _, _ := strings.Cut(whole, "?")
	if next := rewritten(path, route); given && strings.HasPrefix(next, "/") {
		e.set(":path", next+whole[len(path):])
	} else {
		e.alter(":path")
	}
}

// groupReference finds what is special in the replacement of a [ir.PathRewrite], or in a template of package regexp.
var groupReference = regexp.MustCompile(`\\[\\0-9]|\$`)

// rewritten returns a path that has matched a route, as the route passes it on. It is empty if that cannot be told.
func rewritten(path string, route *ir.Route) string {
	how, match := route.Forward.Path, route.Match.Path
	if how.Regex == "" && (match.Kind == ir.MatchPrefix || match.Kind == ir.MatchPathPrefix) {
		return how.Replacement + path[min(len(path), len(match.Value)):]
	} else if how.Regex == "" {
		return how.Replacement
	}
	expression, err := regexp.Compile(how.Regex)
	if err != nil {
		return ""
	}
	return expression.ReplaceAllString(path,
		groupReference.ReplaceAllStringFunc(how.Replacement, func(s string) string {
			switch s {
			case "$":
				return "$$"
			case `\\`:
				return `\`
			}
			return "${" + s[1:] + "}"
		}))
}

// headersFromClaims names those that a provider sets, in lower case.
func headersFromClaims(provider ir.JWTProvider) (names []string) {
	for _, claim := range provider.ClaimHeaders {
		names = append(names, strings.ToLower(claim.Name))
	}
	if provider.PayloadHeader != "" {
		names = append(names, strings.ToLower(provider.PayloadHeader))
	}
	return names
}

// afterJWT takes out the tokens that a filter does not forward, and puts in the headers that it makes of claims.
func (e *editor) afterJWT(f ir.JWT) {
	forwarded := map[tokenPlace]bool{}
	for _, t := range f.Tokens {
		e.alter(alteredTokens)
		for _, provider := range t.Providers {
			headers, parameters := placesOf(provider)
			for _, h := range headers {
				h.Name = strings.ToLower(h.Name)
				forwarded[tokenPlace{header: h}] = forwarded[tokenPlace{header: h}] || provider.Forward
				value, given := e.headers[h.Name]
				if !provider.Forward && e.has(h.Name) != no && (!given || strings.Contains(value, h.Prefix)) {
					e.alter(h.Name)
				}
			}
			for _, name := range parameters {
				forwarded[tokenPlace{parameter: name}] = forwarded[tokenPlace{parameter: name}] || provider.Forward
			}
			for _, name := range headersFromClaims(provider) {
				e.alter(name)
			}
		}
	}
	for place, kept := range forwarded {
		if !kept {
			e.stripped = append(e.stripped, place)
		}
	}
}

// leaving returns the request as the proxy sends it to a cluster.
func (p passage) leaving(cluster ir.Cluster) request {
	e := p.afterProviders().edit(" behind the " + p.role)
	if p.http != nil {
		e.given, e.scheme, e.serverName, e.certificate = true, report.SchemeHTTP, new(""), report.NoCertificate
		e.afterJWT(filterOf[ir.JWT](p.chain))
	}
	if p.taken != nil {
		e.apply(p.taken.Headers)
		e.apply(p.share.Headers)
		e.rewrite(p.taken, p.share)
	}
	if tls := cluster.TLS; tls != nil {
		if e.scheme, e.serverName, e.certificate = report.SchemeTLS, &tls.SNI, ""; tls.SNIFromHost {
			e.serverName = e.hostname()
			e.alter(alteredServer)
		}
	}
	return e.request
}
