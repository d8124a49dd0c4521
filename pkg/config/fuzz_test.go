package config

import (
	"testing"
)

func FuzzMesh(f *testing.F) {
	f.Add("trustDomain: example.com\ntrust_domain_aliases: [a.b]\nrootNamespace: mesh\ndefaultConfig: {discoveryAddress: 'a:1'}")
	f.Add("discoverySelectors: [{matchLabels: {a: b}}, {matchExpressions: [{key: a, operator: In, values: [b]}]}]")
	f.Add("serviceEntryVisibility: {defaultVisibility: NONE, policies: [{visibility: PUBLIC, matchingRules: [{namespaceSelector: {}}]}]}")
	f.Fuzz(func(t *testing.T, text string) {
		if m, err := ParseMesh(text); err == nil && checkTrustDomain(m.TrustDomain) != nil {
			t.Fatalf("the trust domain %q was accepted", m.TrustDomain)
		}
	})
}
