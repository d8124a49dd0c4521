package envoy

// This file says where the filters of authorization leave their verdicts, and how an access log reads them. The name of
// a DENY rule that has refused a call is in Envoy's own details of the response, or of the connection's end.

// The namespaces of dynamic metadata, whatever a filter is named.
const (
	httpVerdicts = "envoy.filters.http.rbac"
	tcpVerdicts  = "envoy.filters.network.rbac"
)

// The prefixes of keys in those, and of statistics. The first three are Istio's.
const (
	customPrefix    = "istio_ext_authz_"
	dryDenyPrefix   = "istio_dry_run_deny_"
	dryAllowPrefix  = "istio_dry_run_allow_"
	dryCustomPrefix = "dry_run_custom_"
	auditPrefix     = "audit_"
	allowingPrefix  = "allow_"
)

// What follows a prefix in a key.
const (
	shadowRule   = "shadow_effective_policy_id"
	shadowResult = "shadow_engine_result"
	enforcedRule = "enforced_effective_policy_id"
)

// The formats for a request. Each gives nothing if it does not apply, and none gives a space.
const (
	// httpAllowing lists the ALLOW policies, whether or not one matched.
	httpAllowing = httpVerdict + allowingPrefix + shadowRule + ")%"
	// httpCustom is PROVIDER:NAMESPACE/POLICY/RULE, if a provider was asked. Of several, it is the last.
	httpCustom = httpVerdict + customPrefix + shadowRule + ")%"
	// httpAudit is the AUDIT rule that matched.
	httpAudit = httpVerdict + auditPrefix + enforcedRule + ")%"
	// httpDryDeny is the rule of a dry-run DENY that matched, and httpDryCustom that of a dry-run CUSTOM.
	httpDryDeny   = httpVerdict + dryDenyPrefix + shadowRule + ")%"
	httpDryCustom = httpVerdict + dryCustomPrefix + shadowRule + ")%"
	// httpDryAllow is "allowed" or "denied", if there is a dry-run ALLOW.
	httpDryAllow = httpVerdict + dryAllowPrefix + shadowResult + ")%"

	httpVerdict  = "%DYNAMIC_METADATA(" + httpVerdicts + ":"
	httpMetadata = "metadata.filter_metadata['" + httpVerdicts + "']."
)

// The same for a connection. It has verdicts only once the client has sent something.
const (
	tcpAudit     = tcpVerdict + auditPrefix + shadowRule + ")%"
	tcpDryDeny   = tcpVerdict + dryDenyPrefix + shadowRule + ")%"
	tcpDryCustom = tcpVerdict + dryCustomPrefix + shadowRule + ")%"
	tcpDryAllow  = tcpVerdict + dryAllowPrefix + shadowResult + ")%"

	tcpVerdict  = "%DYNAMIC_METADATA(" + tcpVerdicts + ":"
	tcpMetadata = "metadata.filter_metadata['" + tcpVerdicts + "']."
)
