package policy_test

import (
	"net/netip"
	"strings"
	"testing"

	securityapi "istio.io/api/security/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

var (
	key       = model.Key{Namespace: "shop", Name: "p"}
	plaintext = connection{from: netip.MustParseAddr("10.0.0.1"), to: netip.MustParseAddr("10.0.0.2"), port: 80}
)

func toJSON(t *testing.T, text string) []byte {
	object, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// conditionOf returns a policy's condition ZtunnelAccepted, or zero.
func conditionOf(t *testing.T, object *model.AuthorizationPolicy) diag.Condition {
	m := meshtest.New(t)
	m.AuthorizationPolicies.Set(key, object)
	m.Graph.Flush()
	if c := diag.Conditions(m.Of(m.Diagnostics.AuthorizationPolicies, key.Namespace,
		key.Name))[0]; c.Type == policy.Accepted {
		return c
	}
	return diag.Condition{}
}

func TestWhatCannotBeEnforcedIsSaid(t *testing.T) {
	for _, c := range []struct {
		object, reason, note string
		accepted, admits     bool
	}{
		{`spec: {rules: [{}]}`, policy.ReasonAccepted, "", true, true},
		{`spec: {targetRefs: [{kind: Service, name: web}]}`, "", "", false, true},
		{`spec: {action: DENY, rules: [{from: [{source: {principals: ["spiffe://a/ns/b/sa/c"]}}]}]}`,
			policy.ReasonUnsupported, "never matches", true, true},
		{`spec: {action: DENY, rules: [{from: [{source: {principals: ["*/ns/b/*"]}}]}]}`, policy.ReasonUnsupported,
			"never matches", true, true},
		{`spec: {action: DENY, rules: [{from: [{source: {namespaces: [“a”]}}]}]}`, policy.ReasonUnsupported,
			`namespaces[0]: "“a”" never matches`, true, true},
		{`spec: {action: DENY, rules: [{from: [{source: {serviceAccounts: ["a, b"]}}]}]}`, policy.ReasonUnsupported,
			`it contains ","`, true, true},
		{`spec: {rules: [{to: [{operation: {methods: [GET]}}]}]}`, policy.ReasonUnsupported,
			"rules[0] allows nothing: ztunnel cannot check methods", true, false},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: ["80"], paths: [/a]}}]}]}`, policy.ReasonUnsupported,
			"more than it says", true, false},
		{`spec: {action: DENY, rules: [{to: [{operation: {paths: [/a]}}]}]}`, policy.ReasonUnsupported,
			"rules[0] is not enforced", true, true},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: ["80"]}}], when: [{key: "request.headers[a]", values: [b]}]}]}`,
			policy.ReasonUnsupported, "rules[0] is not enforced", true, true},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: ["81"]}}, {operation: {notHosts: [a]}}]}]}`,
			policy.ReasonUnsupported, "rules[0].to[1].operation is not enforced", true, true},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: [http]}}]}]}`, policy.ReasonInvalid,
			`ports[0]: "http" is not a port number`, false, false},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: [http], paths: [/a]}}]}]}`, policy.ReasonInvalid,
			"denies more", false, false},
		{`spec: {action: DENY, rules: [{from: [{}]}]}`, policy.ReasonInvalid, "source is empty", false, false},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: ["81"]}}, {}]}]}`, policy.ReasonInvalid,
			"operation is empty", false, false},
		{`spec: {rules: [{from: [{}], to: [{}], when: [{}]}]}`, policy.ReasonInvalid, "allows less", false, false},
		{`spec: {rules: [{from: [{source: {ipBlocks: [10.0.0.0/8], notIpBlocks: [10.9]}}]}]}`, policy.ReasonInvalid,
			"refuses every connection", false, false},
		{`spec: {rules: [{from: [{source: {ipBlocks: [10.0.0.0/8], notIpBlocks: ["10.9"]}}]}]}`, policy.ReasonInvalid,
			"allows less", false, false},
		{`spec: {rules: [{from: [{source: {ipBlocks: [10.0.0.0/8], fromTheFuture: [a]}}]}]}`, policy.ReasonInvalid,
			`unknown field "fromTheFuture"`, false, false},
		{`spec: {action: DENY, rules: [{to: [{operation: {ports: ["81"]}}], unless: []}]}`, policy.ReasonInvalid,
			"refuses every connection", false, false},
		{`spec: {action: DENY, selector: {}, rules: [{}]}`, policy.ReasonAccepted, "", true, false},
		{`spec: {selector: {matchLabels: {}}}`, policy.ReasonAccepted, "", true, false},
		{`spec: {action: DENY, rules: [{when: [{key: source.serviceAccount, notValues: [web]}]}]}`,
			policy.ReasonAccepted, "", true, false},
		{`spec: {action: DENY, rules: [{when: [{key: source.serviceAccount, values: ["shop/*"]}]}]}`,
			policy.ReasonInvalid, "without wildcards", false, false},
		{`spec: {action: CUSTOM, rules: [{}]}`, policy.ReasonUnsupported, "takes this policy for a DENY", false, false},
		{`spec: {action: CUSTOM, rules: [{to: [{operation: {paths: [/admin]}}]}]}`, policy.ReasonUnsupported,
			"denies whatever its other fields match", false, false},
		{`spec: {action: AUDIT, rules: [{}]}`, policy.ReasonUnsupported, "has no effect", false, true},
		{`{metadata: {annotations: {istio.io/dry-run: "true"}}, spec: {}}`, policy.ReasonUnsupported,
			"neither enforced nor logged", false, true},
		{`{metadata: {annotations: {istio.io/dry-run: maybe}}, spec: {}}`, policy.ReasonInvalid,
			"so this policy is enforced", false, false},
	} {
		object, err := model.NewCustom[securityapi.AuthorizationPolicy](toJSON(t, c.object))
		if err != nil {
			t.Fatal(err)
		}
		v := conditionOf(t, object)
		admits := ztunnelAdmits(sentTo(t, map[model.Key]*model.AuthorizationPolicy{key: object}, nil), plaintext)
		if v.Reason != c.reason || v.Holds != c.accepted || !strings.Contains(v.Message, c.note) || admits != c.admits {
			t.Errorf("%s:\ngot %+v, and the caller is admitted: %v", c.object, v, admits)
		}
	}
}

func TestABrokenPeerAuthenticationFailsClosed(t *testing.T) {
	for _, text := range []string{
		`spec: {mtls: {mode: PERMISSIVE, fromTheFuture: true}}`,
		`spec: {selector: {matchLabels: {app: web}}, mtls: {mode: STRICT}, portLevelMtls: {65616: {mode: DISABLE}}}`,
	} {
		object, err := model.NewCustom[securityapi.PeerAuthentication](toJSON(t, text))
		if err != nil {
			t.Fatal(err)
		}
		v := derive.Standalone(model.DefaultInstall(), policy.Options{}, *config.DefaultMesh(), func(in *model.Inputs) {
			in.PeerAuthentications.Set(key, object)
		})
		if ztunnelAdmits(sentTo(t, nil, map[model.Key]*model.PeerAuthentication{key: object}), plaintext) ||
			len(v) != 1 || v[0].Severity != diag.Error {
			t.Errorf("%s admits plaintext, or has the diagnostics %+v", text, v)
		}
	}
}
