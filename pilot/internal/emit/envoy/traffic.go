package envoy

import (
	"cmp"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file writes how a cluster balances, pools connections and ejects endpoints.

func percent(value *float64) *typev3.Percent {
	if value == nil {
		return nil
	}
	return &typev3.Percent{Value: *value}
}

func applyPolicy(c *clusterv3.Cluster, policy *ir.TrafficPolicy, names *corev3.UpstreamHttpProtocolOptions) {
	// Without this, Envoy would send to ejected endpoints once they were half of all.
	c.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: percent(&policy.PanicPercent)}
	if c.GetLbPolicy() != clusterv3.Cluster_CLUSTER_PROVIDED {
		balance(c, policy.Balancer)
	}
	if policy.ByLocality {
		c.CommonLbConfig.LocalityConfigSpecifier = &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig_{
			LocalityWeightedLbConfig: &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig{},
		}
	}
	c.OutlierDetection = outliers(policy.Outliers)

	limits := c.GetCircuitBreakers().GetThresholds()[0]
	limits.MaxConnections = cmp.Or(optionalCount(policy.MaxConnections), limits.GetMaxConnections())
	limits.MaxPendingRequests = cmp.Or(optionalCount(policy.MaxPendingRequests), limits.GetMaxPendingRequests())
	limits.MaxRequests = cmp.Or(optionalCount(policy.MaxRequests), limits.GetMaxRequests())
	limits.MaxRetries = cmp.Or(optionalCount(policy.MaxRetries), limits.GetMaxRetries())
	if budget := policy.RetryBudget; budget != nil {
		limits.RetryBudget = &clusterv3.CircuitBreakers_Thresholds_RetryBudget{
			BudgetPercent: percent(budget.Percent), MinRetryConcurrency: optionalCount(budget.MinConcurrency),
		}
	}
	c.ConnectTimeout = cmp.Or(optionalDuration(policy.ConnectTimeout), c.GetConnectTimeout())
	if probes := policy.TCPKeepalive; probes != nil {
		c.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{TcpKeepalive: &corev3.TcpKeepalive{
			KeepaliveProbes: optionalCount(probes.Probes), KeepaliveTime: optionalCount(probes.Time),
			KeepaliveInterval: optionalCount(probes.Interval),
		}}
	}
	options := protocol(policy)
	options.UpstreamHttpProtocolOptions = names
	speak(c, options, &corev3.HttpProtocolOptions{
		IdleTimeout:              nullableDuration(policy.IdleTimeout),
		MaxConnectionDuration:    optionalDuration(policy.MaxConnectionDuration),
		MaxRequestsPerConnection: optionalCount(policy.MaxRequestsPerConnection),
	})
}

func protocol(policy *ir.TrafficPolicy) *httpv3.HttpProtocolOptions {
	h2 := &corev3.Http2ProtocolOptions{MaxConcurrentStreams: optionalCount(policy.MaxConcurrentStreams)}
	if ping := policy.Ping; ping != nil {
		h2.ConnectionKeepalive = &corev3.KeepaliveSettings{
			Interval: optionalDuration(ping.Interval), Timeout: durationpb.New(ping.Timeout),
		}
	}
	switch policy.Protocol {
	case ir.HTTP2:
		return http2(h2)
	case ir.HTTP1:
		return &httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
			ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{
					HttpProtocolOptions: &corev3.Http1ProtocolOptions{},
				},
			},
		}}
	}
	return downstreamProtocol(h2)
}

func http2(settings *corev3.Http2ProtocolOptions) *httpv3.HttpProtocolOptions {
	return &httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{
		ExplicitHttpConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{
				Http2ProtocolOptions: settings,
			},
		},
	}}
}

func downstreamProtocol(h2 *corev3.Http2ProtocolOptions) *httpv3.HttpProtocolOptions {
	return &httpv3.HttpProtocolOptions{UpstreamProtocolOptions: &httpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
		UseDownstreamProtocolConfig: &httpv3.HttpProtocolOptions_UseDownstreamHttpConfig{
			HttpProtocolOptions:  &corev3.Http1ProtocolOptions{},
			Http2ProtocolOptions: cmp.Or(h2, &corev3.Http2ProtocolOptions{}),
		},
	}}
}

func speak(c *clusterv3.Cluster, options *httpv3.HttpProtocolOptions, common *corev3.HttpProtocolOptions) {
	options.CommonHttpProtocolOptions = common
	c.TypedExtensionProtocolOptions = map[string]*anypb.Any{string(proto.MessageName(options)): resource.Pack(options)}
}

func balance(c *clusterv3.Cluster, b ir.Balancer) {
	switch b.Algorithm {
	case ir.Maglev:
		c.LbPolicy = clusterv3.Cluster_MAGLEV
		if b.TableSize > 0 {
			settings := &clusterv3.Cluster_MaglevLbConfig{TableSize: wrapperspb.UInt64(b.TableSize)}
			c.LbConfig = &clusterv3.Cluster_MaglevLbConfig_{MaglevLbConfig: settings}
		}
	case ir.RingHash:
		settings := &clusterv3.Cluster_RingHashLbConfig{MinimumRingSize: wrapperspb.UInt64(b.TableSize)}
		c.LbPolicy, c.LbConfig = clusterv3.Cluster_RING_HASH, &clusterv3.Cluster_RingHashLbConfig_{
			RingHashLbConfig: settings,
		}
	case ir.Random:
		c.LbPolicy = clusterv3.Cluster_RANDOM
	case ir.RoundRobin:
		settings := &clusterv3.Cluster_RoundRobinLbConfig{SlowStartConfig: slowStart(b.Warmup)}
		c.LbPolicy, c.LbConfig = clusterv3.Cluster_ROUND_ROBIN, &clusterv3.Cluster_RoundRobinLbConfig_{
			RoundRobinLbConfig: settings,
		}
	case ir.LeastRequest:
		settings := &clusterv3.Cluster_LeastRequestLbConfig{SlowStartConfig: slowStart(b.Warmup)}
		c.LbPolicy, c.LbConfig = clusterv3.Cluster_LEAST_REQUEST, &clusterv3.Cluster_LeastRequestLbConfig_{
			LeastRequestLbConfig: settings,
		}
	}
}

func slowStart(w *ir.Warmup) *clusterv3.Cluster_SlowStartConfig {
	if w == nil {
		return nil
	}
	out := &clusterv3.Cluster_SlowStartConfig{
		SlowStartWindow: durationpb.New(w.Window), MinWeightPercent: percent(w.MinPercent),
	}
	if w.Aggression > 0 {
		out.Aggression = &corev3.RuntimeDouble{DefaultValue: w.Aggression, RuntimeKey: "mizzen.warmup_aggression"}
	}
	return out
}

func outliers(o *ir.OutlierDetection) *clusterv3.OutlierDetection {
	if o == nil {
		return nil
	}
	// Envoy takes a threshold, and the percentage of its findings to act on.
	threshold := func(n uint32) (limit, enforcing *wrapperspb.UInt32Value) {
		if n == 0 {
			return nil, wrapperspb.UInt32(0)
		}
		return wrapperspb.UInt32(n), wrapperspb.UInt32(100)
	}
	out := &clusterv3.OutlierDetection{
		Interval: optionalDuration(o.Interval), BaseEjectionTime: optionalDuration(o.BaseEjectionTime),
		MaxEjectionPercent: optionalCount(o.MaxEjectionPercent), EnforcingSuccessRate: wrapperspb.UInt32(0),
	}
	out.ConsecutiveGatewayFailure, out.EnforcingConsecutiveGatewayFailure = threshold(o.ConsecutiveGatewayErrors)
	out.Consecutive_5Xx, out.EnforcingConsecutive_5Xx = threshold(o.Consecutive5xx)
	out.FailurePercentageThreshold, out.EnforcingFailurePercentage = threshold(o.FailurePercent)
	if o.ConsecutiveLocalFailures > 0 {
		out.SplitExternalLocalOriginErrors, out.EnforcingLocalOriginSuccessRate = true, wrapperspb.UInt32(0)
		out.ConsecutiveLocalOriginFailure, out.EnforcingConsecutiveLocalOriginFailure = threshold(
			o.ConsecutiveLocalFailures)
	}
	return out
}
