package virtualservice

import (
	"cmp"
	"math"
	"net/http"
	"regexp"
	"regexp/syntax"
	"slices"

	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Rule says what becomes of the requests that meet any of its matches.
type Rule struct {
	// Source is the object that it is written in, which may be a delegate, and Field its path there.
	Source      model.ID
	Field, Name string
	// Matches has at least one.
	Matches []Match

	// Action lacks what depends on the place: its match, its backends and mirrors, and the port of a redirect.
	Action   ir.Route
	Backends []Backend
	Mirrors  []Mirror

	// fixesPort and portOfRequest say that a redirect names a port, and that this is the one that was called.
	fixesPort, portOfRequest bool
	// choosesEndpoint means that its retries say whether they may go to the same endpoint.
	choosesEndpoint bool
	// broken means that its action cannot be applied.
	broken bool
	weight int
}

// Destination is a host as it was written, in full.
type Destination struct {
	Host, Subset string
	// Port is 0 if it was left out.
	Port uint16
	// Field is its path in its rule's object.
	Field string
}

// Backend gets a share of a rule's traffic.
type Backend struct {
	Destination
	// Share has no upstream.
	Share ir.Backend
}

// Mirror gets a copy of some requests.
type Mirror struct {
	Destination
	PerMillion uint32
}

// failing is the action of a rule that cannot be applied.
var failing = ir.Route{Status: http.StatusServiceUnavailable}

// bytesOfMatch is how much of a rule counts for one match.
const bytesOfMatch = 512

func (p *parser) rule(i int, written *networkingapi.HTTPRoute) Rule {
	r := Rule{Source: p.source, Field: index("spec.http", i), Name: written.GetName()}
	for j, match := range written.GetMatch() {
		r.Matches = append(r.Matches, p.match(index(r.Field+".match", j), match))
	}
	if len(r.Matches) == 0 {
		r.Matches = []Match{{RouteMatch: ir.RouteMatch{Path: ir.Prefix("/")}, Field: r.Field}}
	}
	if r.broken = p.failsIn(func() { p.action(&r, written) }); r.broken {
		r.Action, r.Backends, r.Mirrors = failing, nil, nil
	}
	r.weight = weightOf(written)
	return r
}

// weightOf counts the action once for each match, since each becomes a route.
func weightOf(written *networkingapi.HTTPRoute) int {
	matches := 0
	for _, match := range written.GetMatch() {
		matches += proto.Size(match)
	}
	// Each destination can get a copy of the rule's headers.
	action := proto.Size(written) - matches + max(0, len(written.GetRoute())-1)*proto.Size(written.GetHeaders())
	return matches/bytesOfMatch + max(1, len(written.GetMatch()))*(1+action/bytesOfMatch)
}

func (p *parser) action(r *Rule, written *networkingapi.HTTPRoute) {
	headers := p.headers(r.Field+".headers", written.GetHeaders())
	r.Action.Headers = headers.edits
	if fault := p.fault(r.Field+".fault", written.GetFault()); fault != (ir.Fault{}) {
		r.Action.Filters = append(r.Action.Filters, fault)
	}
	if cors := written.GetCorsPolicy(); cors != nil {
		r.Action.Filters = append(r.Action.Filters, ir.CORS{Policy: p.cors(r.Field+".corsPolicy", cors)})
	}
	switch {
	case written.GetRedirect() != nil:
		p.redirect(r, written.GetRedirect())
		p.notForwarded(r.Field, written, "the rule redirects")
	case written.GetDirectResponse() != nil:
		p.respond(r, written.GetDirectResponse())
		p.notForwarded(r.Field, written, "the rule has a directResponse")
	default:
		p.forward(r, written, headers)
	}
	tooMany := func(b Backend) bool { return len(b.Share.Headers) > maxEdits }
	if len(r.Action.Headers) > maxEdits || slices.ContainsFunc(r.Backends, tooMany) {
		p.fail(r.Field+".headers", "with those of a destination, there are more than %d edits", maxEdits)
	}
}

// notForwarded reports what only a rule that forwards can use.
func (p *parser) notForwarded(field string, written *networkingapi.HTTPRoute, cause string) {
	for _, part := range [...]struct {
		name string
		set  bool
	}{
		{"route", len(written.GetRoute()) > 0}, {"rewrite", written.GetRewrite() != nil},
		{"timeout", written.GetTimeout() != nil}, {"retries", written.GetRetries() != nil},
		{"mirror", written.GetMirror() != nil}, {"mirrors", len(written.GetMirrors()) > 0},
	} {
		if part.set {
			p.unused(field+"."+part.name, cause)
		}
	}
}

func (p *parser) redirect(r *Rule, written *networkingapi.HTTPRedirect) {
	field := r.Field + ".redirect"
	out := &ir.Redirect{
		Status: int(cmp.Or(written.GetRedirectCode(), http.StatusMovedPermanently)),
		Scheme: p.text(field+".scheme", written.GetScheme()), Port: uint16(written.GetPort()),
		Hostname: p.text(field+".authority", written.GetAuthority()),
	}
	if prefix := p.text(field+".prefixRewrite", written.GetPrefixRewrite()); prefix != "" {
		out.Path = &ir.PathRewrite{Replacement: prefix}
	} else {
		out.Target = p.text(field+".uri", written.GetUri())
	}
	if !slices.Contains([]int{301, 302, 303, 307, 308}, out.Status) {
		p.fail(field+".redirectCode", "%d is not 301, 302, 303, 307 or 308", out.Status)
	}
	if written.GetPort() > math.MaxUint16 {
		p.fail(field+".port", "%d is not a port", written.GetPort())
	}
	r.Action.Redirect, r.fixesPort = out, written.GetRedirectPort() != nil
	r.portOfRequest = written.GetDerivePort() == networkingapi.HTTPRedirect_FROM_REQUEST_PORT
}

func (p *parser) respond(r *Rule, written *networkingapi.HTTPDirectResponse) {
	r.Action.Status = p.status(r.Field+".directResponse.status", int64(written.GetStatus()))
	r.Action.Body = written.GetBody().GetString_() + string(written.GetBody().GetBytes())
	if len(r.Action.Body) > ir.MaxBody {
		p.fail(r.Field+".directResponse.body", "it has more than %d bytes", ir.MaxBody)
	}
}

func (p *parser) status(field string, status int64) uint32 {
	if status < 200 || status > 599 {
		p.fail(field, "%d is not a status from 200 to 599", status)
	}
	return uint32(status)
}

func (p *parser) forward(r *Rule, written *networkingapi.HTTPRoute, headers headerEdits) {
	retries := cmp.Or(written.GetRetries(), p.defaultRetry)
	f := &ir.Forward{
		InvalidStatus: http.StatusServiceUnavailable, Timeout: p.duration(r.Field+".timeout", written.GetTimeout()),
		Retry: Retry(retries), Path: p.rewrite(r.Field+".rewrite", written.GetRewrite()),
		Hostname: cmp.Or(p.text(r.Field+".rewrite.authority", written.GetRewrite().GetAuthority()), headers.host),
	}
	r.Action.Forward, r.choosesEndpoint = f, retries.GetRetryIgnorePreviousHosts() != nil
	p.checkRetries(r.Field+".retries", written.GetRetries())
	p.addMirrors(r, written)
	if written.GetDelegate() != nil {
		return
	}
	var own []headerEdits
	r.Backends = backends(p, r.Field, written.GetRoute(),
		func(field string, share *networkingapi.HTTPRouteDestination) {
			own = append(own, p.headers(field+".headers", share.GetHeaders()))
		})
	switch {
	case len(written.GetRoute()) == 1:
		r.Action.Headers, f.Hostname = append(r.Action.Headers, own[0].edits...), cmp.Or(f.Hostname, own[0].host)
	case len(r.Backends)*len(headers.edits) > 10*maxEdits:
		p.fail(r.Field+".headers", "its edits times the destinations come to more than %d", 10*maxEdits)
	case slices.ContainsFunc(own, func(h headerEdits) bool { return h.edits != nil || h.host != "" }):
		// In Istio the rule's edits come after a backend's, and our route tables have it the other way round.
		r.Action.Headers = nil
		for i := range r.Backends {
			r.Backends[i].Share.Headers, r.Backends[i].Share.Hostname = own[i].then(headers), own[i].host
		}
	}
}

// weighted is a destination of any kind of rule.
type weighted interface {
	GetDestination() *networkingapi.Destination
	GetWeight() int32
}

// backends leaves out those with no weight, unless there is only one. It calls each for those that it keeps.
func backends[W weighted](p *parser, rule string, written []W, each func(field string, share W)) (list []Backend) {
	var total int64
	for i, share := range written {
		field, weight := index(rule+".route", i), share.GetWeight()
		if len(written) == 1 {
			weight = 1
		}
		if weight < 0 {
			p.fail(field+".weight", "it is negative")
		} else if weight > 0 {
			total += int64(weight)
			list = append(list, Backend{
				p.destination(field+".destination", share.GetDestination()), ir.Backend{Weight: uint32(weight)},
			})
			each(field, share)
		}
	}
	if total == 0 {
		p.fail(rule+".route", "there is no destination with a weight above 0")
	} else if total > math.MaxUint32 {
		p.fail(rule+".route", "the weights add up to more than %d", uint32(math.MaxUint32))
	}
	return list
}

func (p *parser) destination(field string, written *networkingapi.Destination) Destination {
	port := written.GetPort().GetNumber()
	if port > math.MaxUint16 {
		p.fail(field+".port.number", "%d is not a port", port)
	}
	return Destination{Host: written.GetHost(), Subset: written.GetSubset(), Port: uint16(port), Field: field}
}

func (p *parser) addMirrors(r *Rule, written *networkingapi.HTTPRoute) {
	add := func(field string, to *networkingapi.Destination, share *networkingapi.Percent, otherwise float64) {
		if share != nil {
			otherwise = share.GetValue()
		}
		if to != nil && perMillion(otherwise) > 0 {
			r.Mirrors = append(r.Mirrors, Mirror{p.destination(field, to), perMillion(otherwise)})
		}
	}
	percent := 100.0
	if old := written.GetMirrorPercent(); old != nil { //nolint:staticcheck // Objects still have it.
		percent = float64(old.GetValue())
	}
	add(r.Field+".mirror", written.GetMirror(), written.GetMirrorPercentage(), percent)
	for i, mirror := range written.GetMirrors() {
		add(index(r.Field+".mirrors", i)+".destination", mirror.GetDestination(), mirror.GetPercentage(), 100)
	}
}

var escapes = regexp.MustCompile(`(?s)\\.?`)

func (p *parser) rewrite(field string, written *networkingapi.HTTPRewrite) *ir.PathRewrite {
	byRegex := written.GetUriRegexRewrite()
	if byRegex == nil {
		if uri := p.text(field+".uri", written.GetUri()); uri != "" {
			return &ir.PathRewrite{Replacement: uri}
		}
		return nil
	}
	field += ".uriRegexRewrite"
	out := &ir.PathRewrite{Regex: byRegex.GetMatch(), Replacement: p.text(field+".rewrite", byRegex.GetRewrite())}
	if out.Regex == "" {
		p.fail(field+".match", "it is empty")
	} else if _, valid := p.regex(field+".match", out.Regex); valid {
		parsed, _ := syntax.Parse(out.Regex, syntax.Perl)
		for _, escape := range escapes.FindAllString(out.Replacement, -1) {
			if escape != `\\` && (escape < `\0` || escape > `\9` || int(escape[1]-'0') > parsed.MaxCap()) {
				p.fail(field+".rewrite", "%q stands for no group of the expression", escape)
				break
			}
		}
	}
	return out
}
