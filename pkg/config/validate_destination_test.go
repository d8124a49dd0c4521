package config_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	networkingapi "istio.io/api/networking/v1alpha3"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

func TestAdmitDestinationRule(t *testing.T) {
	policy := func(text string) string { return "trafficPolicy: {" + text + "}" }
	balancer := func(text string) string { return policy("loadBalancer: {" + text + "}") }
	locality := func(text string) string { return balancer("localityLbSetting: {" + text + "}") }
	for _, c := range [][2]string{
		{"subsets: [{name: V1, labels: {example.com/a: b}}, {name: v1}]", ""},
		{"subsets: [{name: a}, {name: a}]", "subsets[1].name"},
		{"subsets: [{name: a|b}]", "subsets[0].name"},
		{"subsets: [{name: a, labels: {a: b c}}]", "subsets[0].labels"},
		{"subsets: [{name: a, trafficPolicy: {}}]", "subsets[0].trafficPolicy: is empty"},
		{"exportTo: ['*', a]", "only item"},
		{"exportTo: [., shop]", "twice"},
		{"exportTo: ['~']", "only for a ServiceEntry"},
		{"exportTo: ['*'], workloadSelector: {matchLabels: {a: b}}", "only in its own namespace"},
		{policy("portLevelSettings: [{port: {number: 80}}]"), "needs one of"},
		{policy("portLevelSettings: [{port: {number: 80}, connectionPool: {}}]"),
			"[0].connectionPool: needs tcp or http"},
		{policy("connectionPool: {tcp: {idleTimeout: 0s}, http: {idleTimeout: 0s}}"), ""},
		{policy("connectionPool: {tcp: {connectTimeout: 0.0015s}}"), "connectTimeout"},
		{policy("connectionPool: {http: {maxRetries: -1}}"), "maxRetries"},
		{policy("connectionPool: {http: {useClientProtocol: true, h2UpgradePolicy: UPGRADE}}"), "only one"},
		{policy("connectionPool: {http: {http2KeepAlive: {interval: 1s}}}"), "needs both"},
		{policy("outlierDetection: {}"), ""},
		{policy("outlierDetection: {maxEjectionPercent: 101}"), "maxEjectionPercent"},
		{policy("outlierDetection: {consecutiveLocalOriginFailures: 1}"), "splitExternalLocalOriginErrors"},
		{policy("tls: {mode: MUTUAL}"), "needs credentialName"},
		{policy("tls: {mode: MUTUAL, credentialName: a, insecureSkipVerify: true}"), ""},
		{policy("tls: {mode: SIMPLE, credentialName: a, insecureSkipVerify: true}"), "insecureSkipVerify"},
		{policy("tls: {mode: SIMPLE, credentialName: a, caCertificates: /a}"), "credentialName: rules out"},
		{policy("tunnel: {protocol: GET, targetHost: a, targetPort: 1}"), "tunnel.protocol"},
		{balancer("consistentHash: {httpCookie: {name: a, attributes: [{name: b}, {name: b}]}}"), "attributes[1]"},
		{balancer("consistentHash: {maglev: {tableSize: 100}}"), "tableSize"},
		{balancer("warmup: {aggression: 1}"), "warmup.duration"},
		{locality("distribute: [{from: a/b/*, to: {a/*: 80, b: 20}}, {from: '*', to: {a: 100}}]"), ""},
		{locality("distribute: [{from: a, to: {a: 99}}]"), "add up to 99"},
		{locality("distribute: [{from: a, to: {a: 100}}, {from: a/b, to: {a: 100}}]"), "overlaps"},
		{locality("distribute: [{from: a/*/c, to: {a: 100}}]"), "wildcard only at the end"},
		{locality("distribute: [{from: a, to: {a: 100}}], failover: [{from: a, to: b}]"), "together with distribute"},
		{locality("failover: [{from: a, to: b/c}]"), "failover[0]"},
		{locality("failover: [{from: a, to: b}], failoverPriority: [topology.kubernetes.io/zone]"), "failoverPriority"},
	} {
		text, err := yaml.YAMLToJSON([]byte("{host: a, " + c[0] + "}"))
		if err != nil {
			t.Fatal(err)
		}
		var spec networkingapi.DestinationRule
		if err := protojson.Unmarshal(text, &spec); err != nil {
			t.Fatal(c[0], err)
		}
		err = config.AdmitDestinationRule("shop", &spec)
		if (err == nil) != (c[1] == "") || err != nil && !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: got %v, want %q", c[0], err, c[1])
		}
	}
}
