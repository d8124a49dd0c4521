package ir

import (
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// ExternalAuthorization asks providers about the requests that CUSTOM policies match. The rules are in
// [Authorization.Checks], which travels apart from the listener.
type ExternalAuthorization struct {
	// Providers are asked in this order, until one refuses.
	Providers []AuthorizationProvider
	// DryRuns means that there are rules for [Observed.Custom].
	DryRuns bool
	// Apart is as in [Authorization].
	Apart EdgeRules
}

// Kind implements [Filter].
func (ExternalAuthorization) Kind() FilterKind { return KindExternalAuthorization }

// Upstreams lists the providers' services.
func (f ExternalAuthorization) Upstreams() (servers []Upstream) {
	for _, p := range f.Providers {
		servers = append(servers, p.Upstream)
	}
	return servers
}

// AuthorizationProvider is a service that decides whether a request or a connection may pass.
type AuthorizationProvider struct {
	// Name is a DNS label. ID is that with a hash of the settings that change who decides, so that a chain which is
	// draining does not pass for one with the new settings.
	Name, ID string
	Upstream Upstream
	GRPC     bool
	// Timeout is 0 for none.
	Timeout time.Duration
	// FailOpen lets a call pass if the provider fails. Otherwise a request gets StatusOnError.
	FailOpen      bool
	StatusOnError uint32
	// RouteAgain matches the routes a second time, after the provider has set its headers.
	RouteAgain bool
	// Body is zero if the provider is sent none.
	Body CheckedBody

	// The rest is for HTTP alone. The matches are of header names, in lower case.
	PathPrefix string
	// Sent has the request's headers that the provider gets, besides Host and Authorization. Added has further ones,
	// whose values may have Envoy's variables.
	Sent  []StringMatch
	Added []AddedHeader
	// ToBackend, ToCallerOnAllow and ToCallerOnDeny have the headers of its answer that are passed on. If the last is
	// empty, all are.
	ToBackend, ToCallerOnAllow, ToCallerOnDeny []StringMatch
	// Removed has the headers that a request loses before the provider is asked, since only that may set them.
	Removed []StringMatch
}

// AddedHeader is one that a provider is always sent.
type AddedHeader struct{ Name, Value string }

// CheckedBody says how much of a request's body a provider is sent.
type CheckedBody struct {
	MaxBytes uint32
	// Partial sends the start of a longer one, which otherwise gets a 413. AsBytes is for a gRPC provider.
	Partial, AsBytes bool
}

// Check has a provider decide about the calls that some rules match.
type Check struct {
	Provider AuthorizationProvider
	// Rules are sorted by name. Each name starts with the provider's and a colon.
	Rules []Rule
	// Unchecked is for a request whose chain has not tried these very rules, as one that is draining may not have. They
	// match at least what Rules would have, though other filters may have changed its headers, and refuse that.
	Unchecked []Rule
}

// Observed has the rules that only reach logs and statistics.
type Observed struct {
	Audit []Rule
	// Deny, Allow and Custom are those of dry runs.
	Deny, Allow, Custom []Rule
	// Allowing lists the dry-run ALLOW policies. They would refuse a call that matches no rule of Allow, and none of
	// [Authorization.Allow].
	Allowing []model.Key
}
