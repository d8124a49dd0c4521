package kubeingress

import (
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// path is one entry of an Ingress's http.paths.
type path struct {
	rule virtualservice.Rule
	// rank is highest for the path that is tried first: the longest, and of two as long the exact one.
	rank int
}

// weight is 1, and more for a very long path.
func (p *path) weight() int { return 1 + len(p.rule.Matches[0].Path.Value)/512 }

// parser reads one Ingress, and gathers its flaws.
type parser struct {
	*Ingresses
	ctx    *krt.Context
	source model.ID
	flaws  []diag.Diagnostic
}

// path reports false for one that cannot be served. As in Istio, its requests then go to the next path that matches.
func (p *parser) path(field string, written networkingv1.HTTPIngressPath) (path, bool) {
	text, exact := p.pathText(field, written)
	match, rank := ir.StringMatch{Kind: ir.MatchPathPrefix, Value: strings.TrimSuffix(text, "/")}, 2*len(text)
	switch {
	case strings.ContainsAny(text, "?#") || !utf8.ValidString(text) || !exact && strings.HasSuffix(text, "//"):
		p.flaws = append(p.flaws, diag.New(diag.NeverMatches, diag.Warning, "%s.path has no effect, because it has a "+
			"?, a #, a final // or a byte that is not text.", field).At(field+".path").
			WithRemedy("Write a plain path. To match a query or a regular expression, use an HTTPRoute."))
		return path{}, false
	case exact:
		match, rank = ir.Exact(text), rank+1
	case match.Value == "":
		match = ir.Prefix("/")
	}
	to, usable := p.destination(field+".backend", written.Backend)
	return path{rank: rank, rule: virtualservice.Rule{
		Source: p.source, Field: field,
		Matches: []virtualservice.Match{{RouteMatch: ir.RouteMatch{Path: match}, Field: field}},
		Action: ir.Route{Forward: &ir.Forward{
			InvalidStatus: http.StatusServiceUnavailable, Retry: virtualservice.Retry(p.mesh.Fetch(p.ctx).DefaultRetry),
		}},
		Backends: []virtualservice.Backend{{Destination: to, Share: ir.Backend{Weight: 1}}},
	}}, usable
}

// pathText applies the path's type. An ImplementationSpecific one is exact, unless it is empty or ends in a wildcard.
func (p *parser) pathText(field string, written networkingv1.HTTPIngressPath) (text string, exact bool) {
	if kind := written.PathType; kind != nil && *kind != networkingv1.PathTypeImplementationSpecific {
		return written.Path, *kind == networkingv1.PathTypeExact
	}
	text, exact = written.Path, written.Path != ""
	if strings.HasSuffix(text, "/*") || strings.HasSuffix(text, ".*") {
		text, exact = text[:len(text)-2], false
	}
	if strings.ContainsAny(text, `*([\$|`) {
		p.flaws = append(p.flaws, diag.Differs(field+".path", "%s.path is matched as plain text, and not as a regular "+
			"expression.", field).WithRemedy("Use the pathType Prefix, or an HTTPRoute."))
	}
	return text, exact
}

func (p *parser) destination(field string, backend networkingv1.IngressBackend) (virtualservice.Destination, bool) {
	if backend.Service == nil {
		p.flaws = append(p.flaws, diag.NoEffect(field, "%s is not a Service, so its path has no effect.", field).
			WithRemedy("Name a Service."))
		return virtualservice.Destination{}, false
	}
	key, port := model.Key{Namespace: p.source.Key.Namespace, Name: backend.Service.Name}, backend.Service.Port
	to := virtualservice.Destination{Host: p.mesh.Hostname(key), Port: uint16(port.Number), Field: field + ".service"}
	if to.Port != 0 {
		return to, true
	}
	cause := fmt.Sprintf("there is no Service %s with ports", key)
	if service, exists := p.in.Services.Fetch(p.ctx, key); exists {
		for _, candidate := range service.Ports {
			if candidate.Name == port.Name {
				to.Port = candidate.Number
				return to, true
			}
		}
		cause = fmt.Sprintf("Service %s has no port named %q", key, port.Name)
	}
	p.flaws = append(p.flaws,
		diag.New(diag.NotFound, diag.Error, "%s: %s, so its path has no effect.", to.Field, cause).
			At(to.Field).WithRemedy("Correct the name, or give the port by its number.").Quietly())
	return to, false
}
