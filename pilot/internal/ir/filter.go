package ir

import (
	"cmp"
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Filter is the settings of one HTTP filter, in a chain or on a virtual host or a route.
type Filter interface {
	Kind() FilterKind
}

// FilterKind says what a filter does, and so where it runs.
type FilterKind uint8

// The kinds of filter, in the order in which they see a request.
const (
	KindExternalAuthorization FilterKind = iota
	KindBeforeTokens
	KindJWT
	KindRouteAgain
	KindBeforeAuthorization
	KindAuthorization
	KindAfterAuthorization
	KindFault
	KindCORS
	KindGRPCWeb
	KindForwardProxy
	KindMetrics
	KindLogs
	KindTracing
	KindExtended

	// FilterKinds is their number.
	FilterKinds
)

// InOrder sorts filters into the order in which they run, and returns them.
func InOrder(filters []Filter) []Filter {
	slices.SortStableFunc(filters, func(a, b Filter) int { return cmp.Compare(a.Kind(), b.Kind()) })
	return filters
}

// UpstreamUser is a filter that calls upstreams of its own. The proxy is sent a cluster for each.
type UpstreamUser interface {
	Upstreams() []Upstream
}

// UpstreamsOf lists those that some filters call.
func UpstreamsOf(filters []Filter) (all []Upstream) {
	for _, filter := range filters {
		if user, is := filter.(UpstreamUser); is {
			all = append(all, user.Upstreams()...)
		}
	}
	return all
}

// Extended is sent to no proxy. It says that the chain also runs users' own code or settings, whose verdict on a
// request is not known. A chain can have several.
type Extended struct {
	Source model.ID
	// Opens means that it could also let a request pass that the other filters would refuse.
	Opens bool
	// Rewrites means that it could change a request, and so which route that takes.
	Rewrites bool
}

// JWT checks the tokens of a request, and keeps their claims for [Authorization]. It lets CORS preflights by.
type JWT struct {
	// Tokens has an entry for each token that a request can have.
	Tokens []Token
}

// Token is valid if one of its providers accepts it. An invalid one gets a 401.
type Token struct {
	// Required means that a request without it gets a 401 too.
	Required  bool
	Providers []JWTProvider
}

// JWTProvider is one issuer.
type JWTProvider struct {
	// Source and Rule are the RequestAuthentication and the index in its jwtRules.
	Source model.Key
	Rule   int
	// Issuer is empty for any.
	Issuer    string
	Audiences []string
	// Keys is a JSON Web Key Set, unless they are fetched from Remote.
	Keys   string
	Remote *RemoteKeys

	// With none of these, a token is in the header Authorization or the parameter access_token.
	FromHeaders             []TokenHeader
	FromParams, FromCookies []string

	// Forward leaves the token in the request. PayloadHeader and ClaimHeaders add headers to it.
	Forward       bool
	PayloadHeader string
	ClaimHeaders  []ClaimHeader
	// SpaceDelimitedClaims are those whose text is split into a list.
	SpaceDelimitedClaims []string
}

// RemoteKeys says where a key set is fetched from.
type RemoteKeys struct {
	URL               string
	Upstream          Upstream
	Timeout, CacheFor time.Duration
}

// TokenHeader is a header that holds a token after a prefix.
type TokenHeader struct{ Name, Prefix string }

// ClaimHeader is a header that gets the value of a claim.
type ClaimHeader struct{ Name, Claim string }

// Upstreams lists the key servers.
func (f JWT) Upstreams() (servers []Upstream) {
	for _, token := range f.Tokens {
		for _, provider := range token.Providers {
			if provider.Remote != nil {
				servers = append(servers, provider.Remote.Upstream)
			}
		}
	}
	return servers
}

// RouteAgain matches the routes a second time, after [JWT] has read the claims and set their headers.
type RouteAgain struct{}

// CORS answers preflight requests, and marks responses for browsers. With no policy it does nothing.
type CORS struct{ Policy *CORSPolicy }

// CORSPolicy says which origins may read a route's responses.
type CORSPolicy struct {
	Origins []StringMatch
	// Methods, Headers, Exposed and MaxAge are header values. An empty one is not sent.
	Methods, Headers, Exposed, MaxAge string
	Credentials                       bool
	// ForwardUnmatched sends the preflights of other origins to the backend. Otherwise the proxy answers them.
	ForwardUnmatched bool
}

// Fault holds back some of a route's requests, and then answers some in the backend's place. The zero value, which a
// chain has, does nothing.
type Fault struct {
	Delay                            time.Duration
	DelayPerMillion, AbortPerMillion uint32
	// Status is the answer to an aborted request. With GRPC it is one of gRPC's codes.
	Status uint32
	GRPC   bool
}

// GRPCWeb turns gRPC-Web requests into gRPC.
type GRPCWeb struct{}

// ForwardProxy looks up the host of each request in DNS, without any port that the host has.
type ForwardProxy struct {
	// Port is where the requests go.
	Port  uint16
	Cache DNSCache
}

// Kind implements [Filter].
func (JWT) Kind() FilterKind { return KindJWT }

// Kind implements [Filter].
func (RouteAgain) Kind() FilterKind { return KindRouteAgain }

// Kind implements [Filter].
func (Authorization) Kind() FilterKind { return KindAuthorization }

// Kind implements [Filter].
func (Fault) Kind() FilterKind { return KindFault }

// Kind implements [Filter].
func (CORS) Kind() FilterKind { return KindCORS }

// Kind implements [Filter].
func (GRPCWeb) Kind() FilterKind { return KindGRPCWeb }

// Kind implements [Filter].
func (ForwardProxy) Kind() FilterKind { return KindForwardProxy }

// Kind implements [Filter].
func (Extended) Kind() FilterKind { return KindExtended }
