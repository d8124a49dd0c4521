package istioapi

import (
	"fmt"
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
	if len(spec.GetSubsets()) == 0 && proto.Size(spec.GetTrafficPolicy()) == 0 && rule.Unreadable == "" {
		notes = append(notes, diag.NoEffect("spec.trafficPolicy", "This rule sets nothing in spec.trafficPolicy.").
			Quietly())
	}
	if len(spec.GetWorkloadSelector().GetMatchLabels()) > 0 && slices.ContainsFunc(spec.GetExportTo(),
		func(to string) bool { return to != "." }) {
		notes = append(notes, diag.NoEffect("spec.exportTo",
			"spec.exportTo has no effect: a rule with a workloadSelector applies only in its own namespace."))
	}
	var unused []diag.Diagnostic
	if len(sections) == 0 {
		notes = append(notes, obstacles(rule.Unreadable, Section{})...)
	}
	for _, s := range sections {
		if ports := s.Policy.GetPortLevelSettings(); len(ports) >= len(sectionsOf("", s.Policy)) {
			field := s.Field + ".portLevelSettings"
			notes = append(notes,
				diag.NoEffect(field, "%s: an item that repeats a port, or has none, has no effect.", field))
		}
		notes, unused = append(notes, obstacles(rule.Unreadable, s)...), append(unused, s.unused()...)
	}
	return diag.Standalone(
		slices.Concat(diag.Abridge(slices.Compact(notes)), diag.Abridge(unused), diagnoseSubsets(spec))...)
}

// Possible reports whether a waypoint can connect as the rules demand. If not, it must not connect at all.
func (a Applied) Possible() bool {
	return !a.Undefined && len(obstacles(a.Unreadable, Section{Policy: a.Policy})) == 0
}

// obstacles has each reason why a waypoint cannot apply a policy.
func obstacles(unreadable string, s Section) (found []diag.Diagnostic) {
	policy, field, what := s.Policy, "spec.trafficPolicy", "this host"
	if s.Subset != "" && unreadable == "" {
		field, what = s.Field, fmt.Sprintf("subset %.63s", s.Subset)
	}
	check := func(fails bool, cause string) {
		if fails {
			found = append(found,
				diag.Differs(field, "Waypoints and gateways send nothing to %s, since %s.", what, cause))
		}
	}
	lacks := func(used bool, field, remark string) {
		check(used, "Mizzen does not implement "+field+remark)
		if used {
			found[len(found)-1].Feature = "DestinationRule with " + field
		}
	}
	check(unreadable != "", "the spec is not understood, and may ask for TLS: "+unreadable)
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
