package model

import (
	"slices"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Route is a route of any kind. A GRPCRoute is put in HTTP's terms. A TLSRoute or a TCPRoute has at most one rule, with
// only backends.
type Route struct {
	// Created and Annotations are as in [Meta].
	Created     int64
	Annotations krt.Labels
	// Parents are the services among its parents. OtherParents are the others that may concern the mesh.
	Parents      []RouteParent
	OtherParents []OtherParent
	// Hostnames is nil for every host. It is empty if all that were written are invalid.
	Hostnames []string
	Rules     []RouteRule
	// Flaws has a line for each part that is invalid or not implemented, and so was dropped.
	Flaws string
	// Unused has a line for each part that is valid and has no effect.
	Unused string
	State  State[gatewayv1.RouteStatus]
}

// RouteParent is a service that a route attaches to. A port's number or name, if set, narrows that to one port.
type RouteParent struct {
	Service  ServiceRef
	Port     uint16
	PortName string

	asJSON string // The parentRef as the user wrote it.
}

// OtherParent is a Gateway or a ListenerSet that a route attaches to, unless it has a Fault.
type OtherParent struct {
	ID
	// Listener and Port, if set, narrow that to some listeners.
	Listener string
	Port     uint16
	// Fault says why a parent that is meant to be a service is not one.
	Fault string

	asJSON string // The parentRef as the user wrote it.
}

// RouteRule says how to handle the requests that satisfy any of its matches.
type RouteRule struct {
	// Name is its own, or else istiod's NAMESPACE.ROUTE.INDEX. Access logs show it, and EnvoyFilters match it.
	Name     string
	Matches  []RouteMatch
	Backends []RouteBackend
	Filters  RouteFilters
	// Timeout bounds a whole request and TryTimeout each attempt at it, unless they are zero.
	Timeout, TryTimeout time.Duration
	// Retry is nil for the default.
	Retry *Retry
}

// Retry says how a request that failed is tried again.
type Retry struct {
	Attempts uint32
	// Backoff is zero for the default.
	Backoff time.Duration
	// Codes are the statuses that count as failure, beside a broken connection.
	Codes []uint32
}

// RouteMatch matches a request that meets all its conditions.
type RouteMatch struct {
	Path TextMatch
	// Method is empty for any.
	Method         string
	Headers, Query []FieldMatch
	// Rank is the Gateway API's precedence among the matches of one kind of route: the greater goes first,
	// comparing element by element.
	Rank [5]int
	// Index is its place among the rule's matches as they were written.
	Index int
}

// HTTPRank is the Rank of such a match in an HTTPRoute.
func (m RouteMatch) HTTPRank() [5]int {
	// The API leaves the precedence of regular expressions open. Here they go after prefixes, as in Istio.
	order := [...]int{MatchExact: 2, MatchSegments: 1, MatchRegex: 0}
	return [...]int{order[m.Path.Kind], len(m.Path.Value), min(len(m.Method), 1), len(m.Headers), len(m.Query)}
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
	// MatchSegments matches a path and all below it. Its value has no final slash, so the root is empty.
	MatchSegments
	// MatchRegex matches the whole text against an RE2 expression.
	MatchRegex
)

// BackendRef names where requests go. With neither a Service nor a Hostname, it is of a kind that cannot be used.
type BackendRef struct {
	Service  Key
	Hostname string
	Port     uint16
}

// RouteBackend gets a share of a rule's requests.
type RouteBackend struct {
	BackendRef
	// Weight is above 0.
	Weight  uint32
	Headers []HeaderEdit
}

// Metadata returns what the model keeps of it.
func (r *Route) Metadata() Meta { return Meta{Created: r.Created, Annotations: r.Annotations} }

// Equal reports whether the two are the same in every field.
func (r *Route) Equal(other *Route) bool {
	return r.Created == other.Created && r.Annotations == other.Annotations &&
		r.Flaws == other.Flaws && r.Unused == other.Unused &&
		r.State == other.State && slices.Equal(r.OtherParents, other.OtherParents) &&
		slices.Equal(r.Hostnames, other.Hostnames) && (r.Hostnames == nil) == (other.Hostnames == nil) &&
		slices.Equal(r.Parents, other.Parents) && slices.EqualFunc(r.Rules, other.Rules, RouteRule.equal)
}

func (r RouteRule) equal(other RouteRule) bool {
	return r.Timeout == other.Timeout && r.TryTimeout == other.TryTimeout && r.Retry.equal(other.Retry) &&
		r.Filters.equal(other.Filters) &&
		slices.EqualFunc(r.Backends, other.Backends, RouteBackend.equal) &&
		slices.EqualFunc(r.Matches, other.Matches, RouteMatch.equal)
}

func (r *Retry) equal(other *Retry) bool {
	if r == nil || other == nil {
		return r == other
	}
	return r.Attempts == other.Attempts && r.Backoff == other.Backoff && slices.Equal(r.Codes, other.Codes)
}

func (b RouteBackend) equal(other RouteBackend) bool {
	return b.BackendRef == other.BackendRef && b.Weight == other.Weight && slices.Equal(b.Headers, other.Headers)
}

func (m RouteMatch) equal(other RouteMatch) bool {
	return m.Path == other.Path && m.Method == other.Method && m.Rank == other.Rank && m.Index == other.Index &&
		slices.Equal(m.Headers, other.Headers) && slices.Equal(m.Query, other.Query)
}
