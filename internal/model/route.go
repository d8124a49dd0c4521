package model

import (
	"slices"
	"time"
)

// Route is an HTTPRoute or a GRPCRoute that attaches to services. Both kinds are put in HTTP's terms.
type Route struct {
	// Created is as in [Meta].
	Created int64
	// Parents is never empty.
	Parents []RouteParent
	Rules   []RouteRule
}

// RouteParent is a service that a route attaches to. A port's number or name, if set, narrows that to one port.
type RouteParent struct {
	Service  ServiceRef
	Port     uint16
	PortName string
}

// RouteRule says what becomes of the requests that any of its matches holds for.
type RouteRule struct {
	Matches  []RouteMatch
	Backends []RouteBackend
	// Filters are the types of its filters, and of its backends'.
	Filters []string
	// Timeout bounds a whole request, unless it is zero.
	Timeout time.Duration
}

// RouteMatch holds for a request that meets all its parts.
type RouteMatch struct {
	Path TextMatch
	// Method is empty for any.
	Method         string
	Headers, Query []FieldMatch
	// Rank is the Gateway API's precedence among the matches of one kind of route: the greater list goes first.
	Rank [5]int
}

// FieldMatch tests a header or a query parameter.
type FieldMatch struct {
	Name string
	TextMatch
}

// TextMatch tests a path or a value.
type TextMatch struct {
	Kind  MatchKind
	Value string
}

// MatchKind says how a [TextMatch] compares.
type MatchKind uint8

// The kinds.
const (
	MatchExact MatchKind = iota
	// MatchSegments holds for a path and all below it. Its value has no final slash, so the root is empty.
	MatchSegments
	// MatchRegex holds if an RE2 expression matches the whole text.
	MatchRegex
)

// RouteBackend gets a share of a rule's requests. If it has neither a Service nor a Hostname, that share fails.
type RouteBackend struct {
	Service  Key
	Hostname string
	Port     uint16
	// Weight is above 0.
	Weight uint32
}

// Equal reports whether the two are the same in every field.
func (r *Route) Equal(other *Route) bool {
	return r.Created == other.Created && slices.Equal(r.Parents, other.Parents) && slices.EqualFunc(r.Rules, other.Rules, RouteRule.equal)
}

func (r RouteRule) equal(other RouteRule) bool {
	return r.Timeout == other.Timeout && slices.Equal(r.Backends, other.Backends) && slices.Equal(r.Filters, other.Filters) &&
		slices.EqualFunc(r.Matches, other.Matches, RouteMatch.equal)
}

func (m RouteMatch) equal(other RouteMatch) bool {
	return m.Path == other.Path && m.Method == other.Method && m.Rank == other.Rank &&
		slices.Equal(m.Headers, other.Headers) && slices.Equal(m.Query, other.Query)
}
