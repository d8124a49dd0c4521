package config_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

func TestParseMesh(t *testing.T) {
	m, err := config.ParseMesh(
		"\ufeffrootNamespace: policy\r\ntrust_domain: example.com\r\ntrustDomainAliases: [old.example]\r\n" +
			"discoverySelectors:\r\n- matchExpressions: [{key: team, operator: NotIn, values: " +
			"[b]}]\r\nproxyListenPort: " +
			"15001\r\n" +
			"defaultConfig: {discoveryAddress: 'mesh.example:15012'}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	if m.RootNamespace != "policy" || m.TrustDomain != "example.com" ||
		!slices.Equal(m.TrustDomainAliases, []string{"old.example"}) ||
		m.DiscoveryAddress != "mesh.example:15012" || !slices.Equal(m.Ignored, []string{"proxyListenPort"}) {
		t.Errorf("got %+v", m)
	}
	if s := m.DiscoverySelectors; len(s) != 1 || !s[0].Matches(labels.Set{"team": "a"}) ||
		s[0].Matches(labels.Set{"team": "b"}) {
		t.Errorf("got selectors %v", s)
	}
	for _, text := range []string{"", "# nothing", "{}", "trustDomain: ''", "rootNamespace: null"} {
		if m, err := config.ParseMesh(text); err != nil || m.TrustDomain != "cluster.local" || m.RootNamespace != "" {
			t.Errorf("%q gives %+v, %v; want the defaults", text, m, err)
		}
	}
}

func TestParseMeshNamesWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		"trustDomain: Example.com/a":                                         "trustDomain",
		"trustDomainAliases: ['*']":                                          "trustDomainAliases",
		"rootNamespace: a.b":                                                 "rootNamespace",
		"discoverySelectors: {matchLabels: {}}":                              "discoverySelectors",
		"discoverySelectors: [{matchLabel: {a: b}}]":                         `unknown field "matchLabel"`,
		"discoverySelectors: [{matchExpressions: [{key: a, operator: Is}]}]": "selector 1",
		"trustDomain: a\ntrustDomain: b":                                     "already defined",
		"localityLbSetting: {failover: [{from: a, to: a}]}":                  "localityLbSetting: failover[0]",
		"just words": "expected a mapping",
	} {
		if _, err := config.ParseMesh(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
