package ir

// StringMatch tests a text.
type StringMatch struct {
	Kind       MatchKind
	Value      string
	IgnoreCase bool
}

// MatchKind says how a [StringMatch] compares.
type MatchKind uint8

// The kinds of match.
const (
	MatchExact MatchKind = iota
	MatchPrefix
	MatchSuffix
	// MatchRegex holds if an RE2 expression matches the whole text.
	MatchRegex
	// MatchNotEmpty has no value.
	MatchNotEmpty
	// MatchPathPrefix is for a route's path. It holds for that path and all below it. The value has no final slash, so
	// the root is empty.
	MatchPathPrefix
	// MatchPresent is for a route's headers, query parameters and claims. It holds for any text, even the empty one.
	MatchPresent
)

// Exact holds for one text.
func Exact(text string) StringMatch { return StringMatch{Kind: MatchExact, Value: text} }

// Prefix holds for each text that starts so.
func Prefix(text string) StringMatch { return StringMatch{Kind: MatchPrefix, Value: text} }

// Suffix holds for each text that ends so.
func Suffix(text string) StringMatch { return StringMatch{Kind: MatchSuffix, Value: text} }

// Regex holds for each text that an RE2 expression matches whole.
func Regex(expression string) StringMatch { return StringMatch{Kind: MatchRegex, Value: expression} }

// NotEmpty holds for any text but the empty one.
var NotEmpty = StringMatch{Kind: MatchNotEmpty}

// NamedMatch tests a header or a query parameter, and fails if that is absent.
type NamedMatch struct {
	Name string
	StringMatch
}

// ClaimMatch tests a claim of a request's first token, or each item of a claim that is a list. It fails if there is no
// such claim, unless it is Inverted.
type ClaimMatch struct {
	Path []string
	StringMatch
	Inverted bool
}
