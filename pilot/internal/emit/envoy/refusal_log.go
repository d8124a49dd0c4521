package envoy

import (
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/cel"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file says which requests and connections are in the refusal log, and what a line has. Programs read those
// lines, so the names of their fields never change. refusal_rate.go bounds their number.

// logField is a name and a format. Of several with one name, at most one has a value.
type logField struct{ name, format string }

const (
	// ownFailure leaves out the backend's answers and callers that hang up. A refusal of gRPC has status 200.
	ownFailure = "response.code_details!='via_upstream'&&" +
		"!(response.code_details in['downstream_remote_disconnect','http2.remote_reset'])&&" +
		"(response.code>=400||response.flags!=0||'grpc-status'in response.headers)"
	inRefusalChain = "xds.filter_chain_name.startsWith('" + refused + "')"
	// refusedConnection also holds for a failed handshake.
	refusedConnection = inRefusalChain + "||connection.termination_details.startsWith('rbac_')||" +
		"connection.transport_failure_reason.contains('TLS_error')"
)

// connectionFailures are the flags for a connection that reaches no chain or backend, or that a provider refuses.
var connectionFailures = []string{"UH", "UF", "UO", "URX", "NC", "NR", "UAEX"}

func commonFields(log *ir.RefusalLog) []logField {
	fields := []logField{
		{"time", "%START_TIME%"}, {"chain", "%FILTER_CHAIN_NAME%"}, {"destination", "%DOWNSTREAM_LOCAL_ADDRESS%"},
		{"flags", "%RESPONSE_FLAGS%"}, {"details", "%RESPONSE_CODE_DETAILS%"}, {"upstream", "%UPSTREAM_CLUSTER_RAW%"},
		{"endpoint", "%UPSTREAM_HOST%"}, {"error", "%UPSTREAM_TRANSPORT_FAILURE_REASON%"},
	}
	switch log.Caller {
	case ir.ByTunnel: // Here the remote address is whatever X-Forwarded-For says.
		return append(fields, logField{"caller", "%FILTER_STATE(" + peerIdentity + ":PLAIN)%"},
			logField{"caller_address", "%FILTER_STATE(" + peerAddress + ":PLAIN)%"})
	case ir.ByCertificate:
		fields = append(fields, logField{"caller", "%DOWNSTREAM_PEER_URI_SAN%"})
	}
	return append(fields, logField{"caller_address", "%DOWNSTREAM_REMOTE_ADDRESS%"})
}

func requestRefusals(log *ir.RefusalLog) *accesslogv3.AccessLog {
	// The path is not taken from X-Envoy-Original-Path, which a caller can set.
	fields := append(commonFields(log), []logField{
		{"method", "%REQ(:METHOD):32%"}, {"host", "%REQ(:AUTHORITY):256%"}, {"path", "%PATH(NQ:PATH):256%"},
		{"request_id", "%REQ(X-REQUEST-ID):64%"}, {"route", "%ROUTE_NAME%"}, {"code", "%RESPONSE_CODE%"},
		{"audit", httpAudit}, {"dry_run_deny", httpDryDeny}, {"dry_run_allow", httpDryAllow},
		{"dry_run_custom", httpDryCustom},
	}...)
	authentications := strings.Join(xdsproto.Each(log.Authentications, model.Key.String), ",")
	if log.Relayed { // The script picks the policy, since each CEL expression costs Envoy some 10 KB in each chain.
		fields = append(fields, logField{"if_unmatched", httpAllowing}, logField{"if_custom", httpCustom},
			logField{"if_token", authentications})
	} else {
		const details = "response.code_details"
		fields = append(fields, logField{"policy", "%CEL(" + details + ".startsWith('jwt_authn')?" +
			cel.Quote(authentications) + ":" + decidingPolicy(details, httpMetadata) + ")%"})
	}
	return boundedLog(log, fields,
		logIfAny(append(observed(httpVerdicts, auditPrefix+enforcedRule), logIf(ownFailure))...))
}

func connectionRefusals(log *ir.RefusalLog) *accesslogv3.AccessLog {
	fields := append(commonFields(log), []logField{
		{"server_name", "%REQUESTED_SERVER_NAME%"}, {"details", "%CONNECTION_TERMINATION_DETAILS%"},
		{"error", "%DOWNSTREAM_TRANSPORT_FAILURE_REASON%"},
		{"policy", "%CEL(" + inRefusalChain + `?re.extract(xds.filter_chain_name,'\\|(.*)','\\1'):` +
			decidingPolicy("(has(connection.termination_details)?connection.termination_details:response.code_details)",
				tcpMetadata) + ")%"},
		{"audit", tcpAudit}, {"dry_run_deny", tcpDryDeny}, {"dry_run_allow", tcpDryAllow},
		{"dry_run_custom", tcpDryCustom},
	}...)
	failed := logIfFlag(connectionFailures...)
	return boundedLog(log, fields,
		logIfAny(append(observed(tcpVerdicts, auditPrefix+shadowRule), failed, logIf(refusedConnection))...))
}

// decidingPolicy is CEL, as are Envoy's details of a refusal and the metadata of verdicts. It has no value if no
// AuthorizationPolicy refused.
func decidingPolicy(details, metadata string) string {
	return details + ".endsWith('[none]')?" + metadata + allowingPrefix + shadowRule + ":" +
		details + ".startsWith('ext_authz')?" + metadata + customPrefix + shadowRule + ":" +
		"re.extract(" + details + `,'^rbac_[a-z_]*.(.*).$','\\1')`
}

// observed has a filter for an AUDIT policy that matched, and one for each kind of dry run that would have acted.
func observed(namespace, auditKey string) (filters []*accesslogv3.AccessLogFilter) {
	add := func(key string, value *matcherv3.ValueMatcher) {
		filters = append(filters, &accesslogv3.AccessLogFilter{
			FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{MetadataFilter: &accesslogv3.MetadataFilter{
				MatchIfKeyNotFound: wrapperspb.Bool(false),
				Matcher: &matcherv3.MetadataMatcher{
					Filter: namespace,
					Path: []*matcherv3.MetadataMatcher_PathSegment{
						{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: key}},
					},
					Value: value,
				},
			}},
		})
	}
	for _, key := range []string{auditKey, dryDenyPrefix + shadowRule, dryCustomPrefix + shadowRule} {
		add(key, &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_PresentMatch{PresentMatch: true}})
	}
	add(dryAllowPrefix+shadowResult, &matcherv3.ValueMatcher{
		MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: xdsproto.StringMatch(ir.Exact("denied"))},
	})
	return filters
}
