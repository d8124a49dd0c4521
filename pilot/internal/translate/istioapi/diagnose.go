package istioapi

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// diagnoseRule reports each way in which a DestinationRule, by itself, does not do what it says.
func diagnoseRule(rule *model.DestinationRule) (notes []diag.Diagnostic) {
	spec, sections := rule.Spec, Sections(rule.Spec)
	if len(spec.GetSubsets()) > 0 {
		notes = append(notes, diag.NoEffect("spec.subsets", "spec.subsets has no effect, because "+notImplemented+".").
			WithRemedy("Give each version a Service, and split traffic between those with an HTTPRoute."))
	} else if proto.Size(spec.GetTrafficPolicy()) == 0 && rule.Unreadable == "" {
		notes = append(notes, diag.NoEffect("spec.trafficPolicy", "This rule sets nothing in spec.trafficPolicy.").
			Quietly())
	}
	if len(spec.GetWorkloadSelector().GetMatchLabels()) > 0 && slices.ContainsFunc(spec.GetExportTo(),
		func(to string) bool { return to != "." }) {
		notes = append(notes, diag.NoEffect("spec.exportTo",
			"spec.exportTo has no effect: a rule with a workloadSelector applies only in its own namespace."))
	}
	if ports := spec.GetTrafficPolicy().GetPortLevelSettings(); len(ports) >= len(sections) && len(ports) > 0 {
		const field = "spec.trafficPolicy.portLevelSettings"
		notes = append(notes, diag.NoEffect(field, field+": an item that repeats a port, or has none, has no effect."))
	}
	if len(sections) == 0 {
		notes = append(notes, obstacles(rule, nil)...)
	}
	var unused []diag.Diagnostic
	for _, section := range sections {
		notes, unused = append(notes, obstacles(rule, section.Policy)...), append(unused, section.unused()...)
	}
	return diag.Standalone(append(diag.Abridge(slices.Compact(notes)), diag.Abridge(unused)...)...)
}

// CanApply reports whether a waypoint can connect as one port's policy demands. If not, it must not connect at all.
func CanApply(rule *model.DestinationRule, policy *networkingapi.TrafficPolicy) bool {
	return len(obstacles(rule, policy)) == 0
}

// obstacles has each reason why a waypoint cannot apply a policy.
func obstacles(rule *model.DestinationRule, policy *networkingapi.TrafficPolicy) (found []diag.Diagnostic) {
	check := func(fails bool, cause string) {
		if fails {
			found = append(found,
				diag.Differs("spec.trafficPolicy", "Waypoints and gateways send nothing to this host, since %s.",
					cause))
		}
	}
	lacks := func(used bool, field, remark string) {
		check(used, "Mizzen does not implement "+field+remark)
		if used {
			found[len(found)-1].Feature = "DestinationRule with " + field
		}
	}
	check(rule.Unreadable != "", "the spec is not understood, and may ask for TLS: "+rule.Unreadable)
	lacks(policy.GetTunnel() != nil, "tunnel", "")
	tls, mutual := policy.GetTls(), ShowsCertificate(policy)
	if !mutual && tls.GetMode() != networkingapi.ClientTLSSettings_SIMPLE {
		return found
	}
	lacks(tls.GetCaCrl() != "", "tls.caCrl",
		"; put the list in the key ca.crl of a Secret, and name that in credentialName")
	check(len(tls.GetSni()) > 255 || !httpguts.ValidHostHeader(tls.GetSni()), "tls.sni is not a hostname")
	check(slices.ContainsFunc([]string{tls.GetClientCertificate(), tls.GetPrivateKey(), tls.GetCaCertificates()},
		isNoFile),
		"a path in tls has a ~ or a .., or is under /dev, /proc or /sys; name an ordinary file")
	check(mutual && tls.GetCredentialName() == "" && (tls.GetClientCertificate() == "" || tls.GetPrivateKey() == ""),
		"TLS mode MUTUAL needs credentialName, or clientCertificate and privateKey")
	return found
}

// isNoFile tells a path that pilot-agent must not be given. It takes a ~ for the end of a path, and answers a name
// with too many paths with the waypoint's own certificate and key. And it would read a device until memory ran out.
func isNoFile(name string) bool {
	top, _, _ := strings.Cut(path.Clean("/" + name)[1:], "/")
	return strings.Contains(name, "~") || slices.Contains(strings.Split(name, "/"), "..") ||
		slices.Contains([]string{"dev", "proc", "sys"}, top)
}
