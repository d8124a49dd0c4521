package ir

import (
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// RouteTable says what becomes of the requests on a chain. With no virtual host, it admits nothing.
type RouteTable struct {
	VirtualHosts []VirtualHost
}

// VirtualHost has the routes for some hostnames.
type VirtualHost struct {
	// Name is set at an ingress gateway.
	Name string
	// Hostnames may start with a wildcard, and "*" stands for all.
	Hostnames []string
	// Routes are tried in order. The last one matches every request, except at an ingress gateway, which answers
	// the rest with 404.
	Routes []Route
	// Filters replace the settings of the chain's filters of the same kinds.
	Filters []Filter
	// RequireTLS answers a request whose scheme is not https with 301, whatever the routes say.
	RequireTLS bool
}

// Route is one match, and what becomes of the requests that meet it. Of Forward, Redirect and Status, one is set.
type Route struct {
	// Source is the user's route. It is zero for the last route, which takes the rest.
	Source model.ID
	// Field is the path of the rule in Source, and Name and StatPrefix are those that its author gave. Only a
	// VirtualService's routes have Field and StatPrefix. The Gateway API's always have a Name.
	Field, Name, StatPrefix string

	Match RouteMatch
	// Headers are edits of the request and of the response.
	Headers []model.HeaderEdit
	// Filters replace the settings of the chain's filters of the same kinds.
	Filters []Filter

	Forward  *Forward
	Redirect *Redirect
	// Status is the answer that the proxy gives by itself, with Body.
	Status uint32
	Body   string
}

// MaxBody is the most bytes that a route's Body has.
const MaxBody = 1 << 20

// OnlyUpstream returns where the last route of a table sends its requests, if it sends them on.
func (r Route) OnlyUpstream() (Upstream, bool) {
	if r.Source != (model.ID{}) || r.Forward == nil || len(r.Forward.Backends) != 1 || r.Forward.Backends[0].Invalid {
		return Upstream{}, false
	}
	return r.Forward.Backends[0].Upstream, true
}

// RouteMatch holds for a request that meets all its parts.
type RouteMatch struct {
	Path StringMatch
	// Headers include :method, :scheme and :authority.
	Headers, Query []NamedMatch
	// WithoutHeaders must each fail. An absent header counts as an empty one, except for [MatchPresent].
	WithoutHeaders []NamedMatch
	// Claims need [RouteAgain] in the chain.
	Claims []ClaimMatch
}

// OnlyPath reports whether the path is all that it tests.
func (m RouteMatch) OnlyPath() bool {
	return len(m.Headers)+len(m.Query)+len(m.WithoutHeaders)+len(m.Claims) == 0
}

// CatchesAll reports whether it is one of the usual ways to match every request.
func (m RouteMatch) CatchesAll() bool {
	switch m.Path.Kind {
	case MatchPrefix, MatchPathPrefix:
		return m.OnlyPath() && (m.Path.Value == "" || m.Path.Value == "/")
	case MatchRegex:
		return m.OnlyPath() && m.Path.Value == ".*"
	default:
		return false
	}
}

// AnyRequest matches every request.
var AnyRequest = RouteMatch{Path: Prefix("")}

// Forward sends requests to backends.
type Forward struct {
	// Backends has at least one.
	Backends []Backend
	// InvalidStatus is the answer to the requests that fall to an invalid backend. It is 500 or 503.
	InvalidStatus uint32
	Mirrors       []Mirror
	// Hostname, if set, replaces the request's host.
	Hostname string
	Path     *PathRewrite
	// Timeout bounds a whole request, unless it is 0.
	Timeout time.Duration
	// Retry is nil if no request is tried again.
	Retry *Retry
	// HashKeys pick the endpoint of a backend that is balanced by consistent hash.
	HashKeys []HashKey
}

// ForwardTo sends every request to one upstream.
func ForwardTo(u Upstream) *Forward { return &Forward{Backends: []Backend{{Upstream: u, Weight: 1}}} }

// Backend gets a share of a route's requests.
type Backend struct {
	Upstream Upstream
	// Invalid means that the route's reference cannot be used, so this share of the requests fails.
	Invalid bool
	// Weight is above 0.
	Weight  uint32
	Headers []model.HeaderEdit
	// Hostname is as in [Forward], and counts only if that has none.
	Hostname string
}

// Mirror sends a copy of some requests to an upstream, and drops the answers.
type Mirror struct {
	Upstream   Upstream
	PerMillion uint32
}

// PathRewrite replaces what an RE2 expression matches of the path. With no Regex, it replaces the prefix that the route
// matched, or the whole path if the route tests no prefix.
type PathRewrite struct {
	// With a Regex, \1 in Replacement stands for its first group, and a backslash is written twice.
	Regex, Replacement string
}

// Redirect answers with another URL. A part that is zero stays as it is in the request.
type Redirect struct {
	Status           int
	Scheme, Hostname string
	Port             uint16
	Path             *PathRewrite
	// Target, in place of Path, replaces the whole path. If it has a query, it replaces that too.
	Target string
}

// Retry says how a request that failed is tried again.
type Retry struct {
	Attempts uint32
	// AfterSending allows a retry of a request that a server may have seen: after a reset, or one of Statuses.
	AfterSending bool
	Statuses     []uint32
	// On, in place of AfterSending, lists what is tried again, in the words of Envoy's retry_on.
	On string
	// SameEndpoint allows a retry on an endpoint that has been tried. OtherLocalities allows one at a lower priority.
	SameEndpoint, OtherLocalities bool
	// AttemptTimeout is 0 for no limit, and Backoff is 0 for the proxy's default.
	AttemptTimeout, Backoff time.Duration
}

// HashKey is what of a request is hashed. One field is set.
type HashKey struct {
	Header, QueryParameter string
	SourceIP               bool
	Cookie                 *Cookie
}

// Cookie is one that is hashed. With a TTL, the proxy sets it on a request that lacks it.
type Cookie struct {
	Name, Path string
	TTL        *time.Duration
	Attributes []CookieAttribute
}

// CookieAttribute is one such as Secure, or SameSite with a value.
type CookieAttribute struct{ Name, Value string }

// Equal reports whether the two hash the same thing in the same way.
func (k HashKey) Equal(other HashKey) bool {
	a, b := k.Cookie, other.Cookie
	if a == nil || b == nil {
		return k == other
	}
	sameTTL := a.TTL == b.TTL || a.TTL != nil && b.TTL != nil && *a.TTL == *b.TTL
	return a.Name == b.Name && a.Path == b.Path && sameTTL && slices.Equal(a.Attributes, b.Attributes)
}

// Upstreams yields each upstream that a route sends to, so that the caller may change it.
func (r Route) Upstreams(yield func(*Upstream) bool) {
	if r.Forward == nil {
		return
	}
	for i := range r.Forward.Backends {
		if b := &r.Forward.Backends[i]; !b.Invalid && !yield(&b.Upstream) {
			return
		}
	}
	for i := range r.Forward.Mirrors {
		if !yield(&r.Forward.Mirrors[i].Upstream) {
			return
		}
	}
}
