package reach

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	meshidentity "github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file has a proxy's tests of callers and requests.

func (p *proxy) matches(m ir.StringMatch, text string) bool {
	if m.IgnoreCase {
		m.Value, text = strings.ToLower(m.Value), strings.ToLower(text)
	}
	switch m.Kind {
	case ir.MatchRegex:
		return p.matchesWhole(m.Value, text)
	case ir.MatchPrefix:
		return strings.HasPrefix(text, m.Value)
	case ir.MatchSuffix:
		return strings.HasSuffix(text, m.Value)
	case ir.MatchNotEmpty:
		return text != ""
	case ir.MatchPresent:
		return true
	}
	return text == m.Value
}

func (p *proxy) matchesWhole(expression, text string) bool {
	compiled, done := p.expressions[expression]
	if !done {
		compiled, _ = regexp.Compile("^(?:" + expression + ")$") // Envoy is sent none that fails.
		p.expressions[expression] = compiled
	}
	return compiled != nil && compiled.MatchString(text)
}

// certified asks whether the identity in a party's certificate matches.
type certified struct {
	proxy   *proxy
	matcher ir.StringMatch
}

func (c certified) ask(p *party) outcome {
	return outcomeOf(c.proxy.matches(c.matcher, meshidentity.Scheme+p.identity.principal))
}

func (p passage) holds(predicate ir.Predicate) *cond {
	switch test := predicate.(type) {
	case ir.Constant:
		return known(bool(test))
	case ir.AllOf:
		return allOf(test, p.holds)
	case ir.AnyOf:
		return anyOf(test, p.holds)
	case ir.Not:
		return not(p.holds(test.Predicate))
	case ir.PeerIdentity:
		return known(p.is(certified{p.proxy, test.Match}))
	case ir.SourceIP:
		return p.from(test.Block, p.ip.Is6())
	case ir.SocketIP:
		return p.from(test.Block, p.ip.Is6())
	case ir.ClientIdentity:
		return p.hasClientName(test.Match)
	case ir.ForwardedIP:
		return p.forwardedFor(test.Block)
	case ir.HasToken:
		return p.carries(p.token(test.Token))
	case ir.Claim:
		return p.hasClaim(test)
	case ir.DestinationPort:
		return known(test.Port == p.port)
	case ir.DestinationIP:
		return p.to(test.Block)
	case ir.ServerName:
		if name := p.request.serverName; name != nil {
			return known(p.matches(test.Match, *name))
		}
		return p.request.serverTopic().matching(test.Match)
	case ir.Path:
		return p.hasPath(test.Match)
	case ir.Header:
		return p.hasHeader(ir.NamedMatch(test))
	case ir.HasHeader:
		return p.request.has(test.Name)
	}
	return maybe(topic{name: fmt.Sprintf("a test of type %T", predicate),
		hint: "This command cannot judge such a test."},
		verb{"holds", "fails"}, "")
}

// forwardedFor tests the last address in X-Forwarded-For, and with none the caller's own.
func (p passage) forwardedFor(block netip.Prefix) *cond {
	if p.client != nil {
		return p.client(block)
	} else if p.request.lastForwarded != nil {
		return p.request.lastForwarded(block)
	}
	const name = headerForwardedFor
	own := p.from(block, p.ip.Is6())
	if list, given := p.request.headers[name]; given {
		if ip, err := netip.ParseAddr(strings.TrimSpace(list[strings.LastIndexByte(list, ',')+1:])); err == nil {
			return known(block.Contains(ip))
		}
		return own
	}
	endsIn := verb{"ends with an address in", "does not end with an address in"}
	return ifElse(p.request.has(name), maybe(p.request.header(name), endsIn, block.String()), own)
}

func (p passage) hasHeader(m ir.NamedMatch) *cond {
	if p.request.has(m.Name) == no {
		return no
	}
	if m.Kind == ir.MatchPresent {
		return p.request.has(m.Name)
	}
	if value, given := p.request.headers[m.Name]; given {
		return known(p.matches(m.StringMatch, value))
	}
	if m.Name == ":authority" && p.request.outsideDomain(m.StringMatch) {
		return no
	}
	return p.request.header(m.Name).matching(m.StringMatch)
}

func (p passage) hasPath(m ir.StringMatch) *cond {
	switch whole, given := p.request.headers[":path"]; {
	case m.Kind == ir.MatchPathPrefix && m.Value == "", m == ir.Regex(".*"):
		return yes
	case m.Kind == ir.MatchPathPrefix && given:
		return or(p.hasPath(ir.Exact(m.Value)), p.hasPath(ir.Prefix(m.Value+"/")))
	case given:
		path, _, _ := strings.Cut(whole, "?")
		return known(p.matches(m, path))
	case m.Kind == ir.MatchPrefix && len(m.Value) <= 1:
		return known(m.Value == "" || m.Value == "/")
	case m.IgnoreCase: // That is another fact than the same test with case.
		m.Value += " in any case"
	}
	return p.request.about(":path", thePath).matching(m)
}

// parameter returns the first value of a query parameter as it is written, and whether there is one.
func (p passage) parameter(name string) (value string, present *cond) {
	whole, given := p.request.headers[":path"]
	if !given {
		return "", maybe(parameterTopic(name), isSent, "")
	}
	_, query, _ := strings.Cut(whole, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value, yes
		}
	}
	return "", no
}

func (p passage) inDomain(domain string) *cond {
	host, given := p.request.headers[":authority"]
	host, _, _ = strings.Cut(strings.ToLower(host), ":")
	switch suffix, wild := strings.CutPrefix(domain, "*"); {
	case domain == "*":
		return yes
	case !given:
		return maybe(p.request.header(":authority"), is, domain)
	case wild:
		return known(strings.HasSuffix(host, suffix))
	}
	return known(host == domain)
}

func (p passage) hasParameter(m ir.NamedMatch) *cond {
	value, present := p.parameter(m.Name)
	if present.op != constant {
		return parameterTopic(m.Name).matching(m.StringMatch)
	}
	return and(present, known(p.matches(m.StringMatch, value)))
}
