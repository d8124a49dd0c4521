package authz

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Attribute is what a condition tests, whether that is written as a field or as a key of "when".
type Attribute uint8

// The attributes of the caller.
const (
	Principal Attribute = iota
	Namespace
	ServiceAccount
	TrustDomain
	SourceIP
	RemoteIP
	RequestPrincipal
	Claim
)

// The attributes of what is called.
const (
	DestinationPort = Claim + 1 + iota
	DestinationIP
	ServerName
	Host
	Method
	Path
	Header
	// Unknown is a key that no enforcer can test.
	Unknown
)

// OfCaller reports whether it is about who calls.
func (a Attribute) OfCaller() bool { return a <= Claim }

// OfIdentity reports whether it is read from the caller's certificate.
func (a Attribute) OfIdentity() bool { return a <= TrustDomain }

// OfToken reports whether it is read from a token.
func (a Attribute) OfToken() bool { return a == RequestPrincipal || a == Claim }

// NeedsHTTP reports whether only a request has it.
func (a Attribute) NeedsHTTP() bool { return a.OfToken() || a >= Host && a <= Header }

// Condition matches if the attribute has one of Values, or there are none, and has none of NotValues.
type Condition struct {
	Attribute         Attribute
	Values, NotValues []Value
	// Header is a header's name in lower case, and Claim the path to a claim.
	Header string
	Claim  []string
	// Field is the name of the list of values, such as "principals". Key is set for an entry of "when".
	Field, Key string
}

// Name is what the user calls it: its key in "when", or else the first of its two fields that has values.
func (c Condition) Name() string {
	if !c.InWhen() && len(c.Values) == 0 {
		return c.NotField()
	}
	return cmp.Or(c.Key, c.Field)
}

// InWhen reports whether it is an entry of "when".
func (c Condition) InWhen() bool { return c.Field == whenField }

const whenField = "values"

// NotField is the name of the list of negated values, such as "notPrincipals".
func (c Condition) NotField() string { return "not" + strings.ToUpper(c.Field[:1]) + c.Field[1:] }

var attributesByKey = map[string]Attribute{
	"source.principal": Principal, "source.namespace": Namespace, "source.serviceAccount": ServiceAccount,
	"source.trustDomain": TrustDomain, "source.ip": SourceIP, "remote.ip": RemoteIP,
	"request.auth.principal": RequestPrincipal,
	"destination.port":       DestinationPort, "destination.ip": DestinationIP, "connection.sni": ServerName,
}

var (
	claimKey = regexp.MustCompile(`^request\.auth\.claims\[([^\[\]]+(?:\]\[[^\[\]]+)*)\]$`)
	// headerKey leaves out the names that no header has.
	headerKey = regexp.MustCompile(`^request\.headers\[(:?[-a-z0-9_.]+)\]$`)
)

func parseKey(key string) Condition {
	c := Condition{Attribute: Unknown, Field: whenField, Key: key}
	attribute, plain := attributesByKey[key]
	claim, header := claimKey.FindStringSubmatch(key), headerKey.FindStringSubmatch(strings.ToLower(key))
	switch {
	case plain:
		c.Attribute = attribute
	case key == "request.auth.audiences":
		c.Attribute, c.Claim = Claim, []string{"aud"}
	case key == "request.auth.presenter":
		c.Attribute, c.Claim = Claim, []string{"azp"}
	case claim != nil:
		c.Attribute, c.Claim = Claim, strings.Split(claim[1], "][")
	case header == nil:
	case header[1] == "host" || header[1] == ":authority":
		c.Attribute = Host
	case header[1] == ":method":
		c.Attribute = Method
	default:
		c.Attribute, c.Header = Header, header[1]
	}
	return c
}

// Value is one value of a condition. Its attribute says which of the last fields is set.
type Value struct {
	// Text is as the user wrote it. Err says why it has no meaning, as the rest of a sentence that starts with it.
	Text string
	Err  error

	Block   netip.Prefix
	Port    uint16
	Account identity.Account
	// InMesh is set for a principal or a trust domain that is the mesh's own. It has the matching principals in the
	// mesh's trust domain and in each alias, since those stand for each other.
	InMesh []Pattern
}

// Pattern reads the wildcard in the value's text.
func (v Value) Pattern() Pattern { return ParsePattern(v.Text) }

// Pattern is a text with a wildcard at one end, or with none.
type Pattern struct {
	Kind PatternKind
	// Text is without the wildcard.
	Text string
}

// PatternKind says where a pattern has its wildcard.
type PatternKind uint8

// The kinds of pattern. Present is a wildcard alone, and matches any text that is not empty.
const (
	Exact PatternKind = iota
	Prefix
	Suffix
	Present
)

// ParsePattern takes a star at the start or else at the end for a wildcard. Any other star is an ordinary character.
func ParsePattern(text string) Pattern {
	if text == "*" {
		return Pattern{Kind: Present}
	} else if suffix, ok := strings.CutPrefix(text, "*"); ok {
		return Pattern{Suffix, suffix}
	} else if prefix, ok := strings.CutSuffix(text, "*"); ok {
		return Pattern{Prefix, prefix}
	}
	return Pattern{Exact, text}
}

// Matches reports whether the pattern holds for a text.
func (p Pattern) Matches(text string) bool {
	switch p.Kind {
	case Prefix:
		return strings.HasPrefix(text, p.Text)
	case Suffix:
		return strings.HasSuffix(text, p.Text)
	case Present:
		return text != ""
	}
	return text == p.Text
}

func (p *Policy) parseValues(attribute Attribute, texts []string) []Value {
	values := make([]Value, len(texts))
	for i, text := range texts {
		values[i] = p.parseValue(attribute, text)
	}
	return values
}

func (p *Policy) parseValue(attribute Attribute, text string) Value {
	v := Value{Text: text, Err: literal.CheckNotEmpty(text)}
	switch attribute {
	case SourceIP, RemoteIP, DestinationIP:
		v.Block, v.Err = literal.ParseBlock(text)
	case DestinationPort:
		v.Port, v.Err = literal.ParsePort(text)
	case ServiceAccount:
		v.Account.Namespace, v.Account.ServiceAccount, v.Err = literal.ParseServiceAccount(text)
		v.Account.Namespace = cmp.Or(v.Account.Namespace, p.Key.Namespace)
	case Principal:
		// In a principal, the API lets the default trust domain stand for the mesh's own.
		domain, path, found := strings.Cut(text, "/")
		if found && (slices.Contains(p.trustDomains, domain) || domain == config.DefaultTrustDomain) {
			v.InMesh = p.inEachTrustDomain(path)
		}
	case TrustDomain:
		v.Err = literal.CheckTrustDomainPattern(text)
		if slices.Contains(p.trustDomains, text) {
			v.InMesh = p.inEachTrustDomain("*")
		}
	}
	return v
}

func (p *Policy) inEachTrustDomain(path string) (patterns []Pattern) {
	for _, domain := range p.trustDomains {
		patterns = append(patterns, ParsePattern(domain+"/"+path))
	}
	return patterns
}
