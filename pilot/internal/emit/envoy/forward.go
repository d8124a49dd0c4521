package envoy

import (
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	previousv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	prioritiesv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// nowhere names no cluster. It gets the share of a backend that cannot be used.
const nowhere = "invalid-backend"

func forward(r ir.Route) *routev3.RouteAction {
	f := r.Forward
	action := &routev3.RouteAction{
		Timeout: durationpb.New(f.Timeout), RetryPolicy: retryPolicy(f.Retry),
		HashPolicy: xdsproto.Each(f.HashKeys, hashPolicy), RequestMirrorPolicies: xdsproto.Each(f.Mirrors, mirror),
	}
	if upstream, is := r.OnlyUpstream(); is {
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: ClusterName(upstream)}
	} else if only := f.Backends[0]; len(f.Backends) == 1 && only.Upstream.Outbound && only.Headers == nil &&
		only.Hostname == "" {
		// A gateway has thousands of routes, and Envoy builds this form faster.
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: ClusterName(only.Upstream)}
	} else {
		split := &routev3.WeightedCluster{Clusters: xdsproto.Each(f.Backends, clusterWeight)}
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: split}
	}
	if f.InvalidStatus == http.StatusInternalServerError {
		action.ClusterNotFoundResponseCode = routev3.RouteAction_INTERNAL_SERVER_ERROR
	}
	if f.Hostname != "" {
		action.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: f.Hostname}
	}
	switch {
	case f.Path == nil:
	case f.Path.Regex == "":
		action.PrefixRewrite = f.Path.Replacement
	default:
		action.RegexRewrite = substitute(f.Path.Regex, f.Path.Replacement)
	}
	return action
}

func backendName(backend ir.Backend) string {
	if backend.Invalid {
		return nowhere
	}
	return ClusterName(backend.Upstream)
}

func clusterWeight(backend ir.Backend) *routev3.WeightedCluster_ClusterWeight {
	share := &routev3.WeightedCluster_ClusterWeight{
		Name: backendName(backend), Weight: wrapperspb.UInt32(backend.Weight),
	}
	if backend.Hostname != "" {
		share.HostRewriteSpecifier = &routev3.WeightedCluster_ClusterWeight_HostRewriteLiteral{
			HostRewriteLiteral: backend.Hostname,
		}
	}
	share.RequestHeadersToAdd, share.RequestHeadersToRemove = headerEdits(backend.Headers, false)
	share.ResponseHeadersToAdd, share.ResponseHeadersToRemove = headerEdits(backend.Headers, true)
	return share
}

func mirror(m ir.Mirror) *routev3.RouteAction_RequestMirrorPolicy {
	return &routev3.RouteAction_RequestMirrorPolicy{
		Cluster: ClusterName(m.Upstream), DisableShadowHostSuffixAppend: true,
		RuntimeFraction: &corev3.RuntimeFractionalPercent{DefaultValue: xdsproto.PerMillion(m.PerMillion)},
	}
}

// otherHost sends a retry to an endpoint that has not been tried.
var otherHost = &routev3.RetryPolicy_RetryHostPredicate{
	Name: "envoy.retry_host_predicates.previous_hosts",
	ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{
		TypedConfig: resource.Pack(&previousv3.PreviousHostsPredicate{}),
	},
}

// otherLocality moves on to the next priority after two attempts.
var otherLocality = &routev3.RetryPolicy_RetryPriority{
	Name: "envoy.retry_priorities.previous_priorities",
	ConfigType: &routev3.RetryPolicy_RetryPriority_TypedConfig{
		TypedConfig: resource.Pack(&prioritiesv3.PreviousPrioritiesConfig{UpdateFrequency: 2}),
	},
}

func retryPolicy(r *ir.Retry) *routev3.RetryPolicy {
	if r == nil {
		return nil
	}
	policy := &routev3.RetryPolicy{
		RetryOn: "connect-failure,refused-stream,reset-before-request", RetriableStatusCodes: r.Statuses,
		NumRetries: wrapperspb.UInt32(r.Attempts), PerTryTimeout: optionalDuration(r.AttemptTimeout),
		HostSelectionRetryMaxAttempts: 5, RetryHostPredicate: []*routev3.RetryPolicy_RetryHostPredicate{otherHost},
	}
	if r.AfterSending {
		policy.RetryOn = "connect-failure,refused-stream,reset,retriable-status-codes"
	}
	if r.On != "" {
		policy.RetryOn = r.On
	}
	if r.SameEndpoint {
		policy.RetryHostPredicate = nil
	}
	if r.OtherLocalities {
		policy.RetryPriority = otherLocality
	}
	if r.Backoff > 0 {
		policy.RetryBackOff = &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(r.Backoff)}
	}
	return policy
}

func hashPolicy(key ir.HashKey) *routev3.RouteAction_HashPolicy {
	out := &routev3.RouteAction_HashPolicy{}
	switch {
	case key.Header != "":
		header := &routev3.RouteAction_HashPolicy_Header{HeaderName: key.Header}
		out.PolicySpecifier = &routev3.RouteAction_HashPolicy_Header_{Header: header}
	case key.QueryParameter != "":
		parameter := &routev3.RouteAction_HashPolicy_QueryParameter{Name: key.QueryParameter}
		out.PolicySpecifier = &routev3.RouteAction_HashPolicy_QueryParameter_{QueryParameter: parameter}
	case key.SourceIP:
		connection := &routev3.RouteAction_HashPolicy_ConnectionProperties{SourceIp: true}
		out.PolicySpecifier = &routev3.RouteAction_HashPolicy_ConnectionProperties_{ConnectionProperties: connection}
	default:
		cookie := &routev3.RouteAction_HashPolicy_Cookie{
			Name: key.Cookie.Name, Path: key.Cookie.Path, Ttl: nullableDuration(key.Cookie.TTL),
		}
		for _, a := range key.Cookie.Attributes {
			cookie.Attributes = append(cookie.Attributes,
				&routev3.RouteAction_HashPolicy_CookieAttribute{Name: a.Name, Value: a.Value})
		}
		out.PolicySpecifier = &routev3.RouteAction_HashPolicy_Cookie_{Cookie: cookie}
	}
	return out
}
