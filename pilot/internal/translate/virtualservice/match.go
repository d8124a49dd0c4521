package virtualservice

import (
	"maps"
	"math"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Match is one way in which a request can meet a rule.
type Match struct {
	ir.RouteMatch
	Scope
	// Field is its path in its rule's object. It is the rule's if that has no matches.
	Field            string
	Name, StatPrefix string
	// Broken means that a condition could not be read and was left out. The requests that meet the others fail.
	Broken bool
}

// Scope is the part of a match that a proxy tests of itself, and not of a request.
type Scope struct {
	// Port is 0 for any.
	Port uint32
	// Gateways is empty for all those of the VirtualService.
	Gateways []model.ID
	// Source selects callers. Its Scope is empty for every namespace.
	Source krt.Scoped
}

// Reaches reports whether a place has the port and one of the gateways.
func (s Scope) Reaches(at Place) bool {
	return (s.Port == 0 || s.Port == uint32(at.Port)) &&
		(len(s.Gateways) == 0 || slices.Contains(s.Gateways, at.Gateway))
}

// Admits is [Scope.Reaches] with the test of the caller. As in Istio, a list of gateways turns that test off.
func (s Scope) Admits(at Place) bool {
	return s.Reaches(at) && (len(s.Gateways) > 0 || s.Source.Labels.Selects(at.Caller.Labels) &&
		(s.Source.Scope == "" || s.Source.Scope == at.Caller.Scope))
}

// scoped is a match of any of the three kinds.
type scoped interface {
	GetPort() uint32
	GetGateways() []string
	GetSourceLabels() map[string]string
	GetSourceNamespace() string
}

func (p *parser) scope(field string, written scoped) Scope {
	s := Scope{
		Port: written.GetPort(), Gateways: gatewayIDs(written.GetGateways()),
		Source: krt.Scoped{Scope: written.GetSourceNamespace(), Labels: krt.NewLabels(written.GetSourceLabels())},
	}
	if s.Port > math.MaxUint16 {
		p.unused(field, "there is no such port")
	}
	return s
}

func (p *parser) match(field string, written *networkingapi.HTTPMatchRequest) Match {
	m := Match{
		Field: field, Scope: p.scope(field, written), Name: written.GetName(), StatPrefix: written.GetStatPrefix(),
	}
	if len(m.Gateways) > 0 && m.Source != (krt.Scoped{}) {
		p.partlyUnused(field, "a match that lists gateways tests neither sourceLabels nor sourceNamespace")
	}
	m.Broken = p.failsIn(func() {
		m.Path = p.path(field+".uri", written)
		p.addHeaders(&m, field+".headers", written.GetHeaders(), false)
		p.addHeaders(&m, field+".withoutHeaders", written.GetWithoutHeaders(), true)
		for _, part := range [...]struct {
			name  string
			match *networkingapi.StringMatch
		}{{"method", written.GetMethod()}, {"authority", written.GetAuthority()}, {"scheme", written.GetScheme()}} {
			if test, valid := p.stringMatch(field+"."+part.name, part.match); valid && part.match != nil {
				m.Headers = append(m.Headers, ir.NamedMatch{Name: ":" + part.name, StringMatch: test})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(written.GetQueryParams())) {
			const maxName = 1024
			if name == "" || len(name) > maxName {
				p.fail(field+".queryParams", "a name is empty, or has more than %d bytes", maxName)
			} else if test, valid := p.stringMatch(field+".queryParams", written.GetQueryParams()[name]); valid {
				m.Query = append(m.Query, ir.NamedMatch{Name: name, StringMatch: test})
			}
		}
	})
	if cause := neverMatches(m.Path, written.GetMethod().GetExact()); cause != "" {
		p.flaws = append(p.flaws,
			diag.New(diag.NeverMatches, diag.Warning, "%s is unlikely to match, because %s.", field,
				cause).At(field))
	}
	return m
}

// neverMatches has a cause for the usual slips in a path or a method.
func neverMatches(path ir.StringMatch, method string) string {
	switch {
	case method != strings.ToUpper(method):
		return "clients send a method in upper case"
	case path.Kind == ir.MatchRegex || path == ir.Prefix(""):
		return ""
	case strings.Contains(path.Value, "*"):
		return "* is a wildcard neither in an exact path nor in a prefix"
	case !strings.HasPrefix(path.Value, "/"):
		return "a request's path starts with a slash"
	case strings.Contains(path.Value, "?"):
		return "the path is tested without its query; use queryParams"
	}
	return ""
}

func (p *parser) path(field string, written *networkingapi.HTTPMatchRequest) ir.StringMatch {
	path := ir.Prefix("/")
	switch uri := written.GetUri().GetMatchType().(type) {
	case *networkingapi.StringMatch_Exact:
		path = ir.Exact(uri.Exact)
	case *networkingapi.StringMatch_Prefix:
		path = ir.Prefix(uri.Prefix)
	case *networkingapi.StringMatch_Regex:
		if written.GetIgnoreUriCase() {
			p.unused(strings.TrimSuffix(field, "uri")+"ignoreUriCase", "a regular expression needs (?i) for that")
		}
		if test, valid := p.regex(field, uri.Regex); valid {
			return test
		}
		return path
	}
	path.IgnoreCase = written.GetIgnoreUriCase()
	return path
}

func (p *parser) addHeaders(m *Match, field string, written map[string]*networkingapi.StringMatch, inverted bool) {
	for _, name := range slices.Sorted(maps.Keys(written)) {
		test, valid := p.stringMatch(field, written[name])
		switch path := claimPath(name); {
		case !valid:
		case name == "" || slices.Contains(path, "") || strings.ContainsAny(name, "\x00\r\n"):
			p.fail(field, "%.100q is not the name of a header or of a claim", name)
		case path != nil:
			m.Claims = append(m.Claims, ir.ClaimMatch{Path: path, StringMatch: test, Inverted: inverted})
		case inverted:
			m.WithoutHeaders = append(m.WithoutHeaders, ir.NamedMatch{Name: strings.ToLower(name), StringMatch: test})
		default:
			m.Headers = append(m.Headers, ir.NamedMatch{Name: strings.ToLower(name), StringMatch: test})
		}
	}
}

// claimPath reads @request.auth.claims.a.b or @request.auth.claims[a][b]. It is nil for the name of a header.
func claimPath(name string) []string {
	const prefix = "@request.auth.claims"
	if len(name) <= len(prefix)+1 || !strings.EqualFold(name[:len(prefix)], prefix) {
		return nil
	}
	switch rest := name[len(prefix):]; {
	case rest[0] == '.':
		return strings.Split(rest[1:], ".")
	case rest[0] == '[' && strings.HasSuffix(rest, "]"):
		return strings.Split(rest[1:len(rest)-1], "][")
	}
	return nil
}

// stringMatch reads the test of a header or a parameter.
func (p *parser) stringMatch(field string, written *networkingapi.StringMatch) (_ ir.StringMatch, valid bool) {
	switch test := written.GetMatchType().(type) {
	case *networkingapi.StringMatch_Exact:
		return ir.Exact(test.Exact), true
	case *networkingapi.StringMatch_Prefix:
		if test.Prefix != "" {
			return ir.Prefix(test.Prefix), true
		}
	case *networkingapi.StringMatch_Regex:
		if test.Regex != "*" { // Istio takes that for any value.
			return p.regex(field, test.Regex)
		}
	}
	return ir.StringMatch{Kind: ir.MatchPresent}, true
}

func (p *parser) regex(field, expression string) (_ ir.StringMatch, valid bool) {
	if expression == "" { // Envoy refuses that.
		return ir.Exact(""), true
	}
	if err := p.expressions.Check(expression); err != nil {
		p.fail(field, "%.300v", err)
		return ir.StringMatch{}, false
	}
	return ir.Regex(expression), true
}
