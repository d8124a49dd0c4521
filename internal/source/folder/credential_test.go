package folder

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestCertificatesFollowTheirFile(t *testing.T) {
	f := newFixture(t)
	expect := func(want map[string]string) {
		t.Helper()
		f.expect("", "")
		got := map[string]string{}
		f.source.inputs.Graph.Read(func(ctx *krt.Context) {
			for id, c := range f.source.inputs.Credentials.All(ctx) {
				got[id.String()] = cmp.Or(c.Unavailable, fmt.Sprint(c.KeyPair.Hostnames, c.Roots.Certificates != ""))
			}
		})
		if !maps.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	object := func(kind, name, fields string, values ...any) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: "+kind+", metadata: {name: "+name+"}, "+fields+"}\n", values...)
	}
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	certificate, key := certtest.SelfSigned(t, "a.example")
	f.write("a.yaml",
		object("Secret", "both", "data: {tls.crt: %s, tls.key: b2xk}, stringData: {tls.key: %q}",
			encode(certificate), key)+
			object("ConfigMap", "text", "data: {ca.crt: %q}", certificate)+
			object("ConfigMap", "binary", "binaryData: {ca.crt: %s}", encode(certificate))+
			object("Secret", "raw", "data: {tls.key: %q}", key)+
			object("Secret", "list", "stringData: [%q]", key)+
			object("Secret", "encrypted", "data: {tls.key: 'ENC[AES256_GCM]'}, sops: {version: 3.9.0}"))
	expect(map[string]string{
		"Secret default/both": "[a.example] false", "ConfigMap default/text": "[] true",
		"ConfigMap default/binary": "[] true",
		"Secret default/raw":       "is not valid: data.tls.key must be in base64",
		"Secret default/list":      "is not valid: stringData must be a map whose values are text",
	})
	certificate, key = certtest.SelfSigned(t, "b.example")
	f.write("a.yaml", object("Secret", "both", "stringData: {tls.crt: %q, tls.key: %q}", certificate, key))
	expect(map[string]string{"Secret default/both": "[b.example] false"})
}

func TestAServiceIsAnAliasOnlyWhileItIsAnExternalName(t *testing.T) {
	f := newFixture(t)
	const service = "{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {%s}}"
	alias := fmt.Sprintf(service, "type: ExternalName, externalName: DB.example.com.")
	for _, step := range [][2]string{
		{alias, "alias of db.example.com"}, {fmt.Sprintf(service, "clusterIP: None"), "service"},
		{alias, "alias of db.example.com"}, {"# Nothing.", ""},
	} {
		f.write("a.yaml", step[0])
		f.expect("", "")
		got := ""
		f.source.inputs.Graph.Read(func(ctx *krt.Context) {
			for _, target := range f.source.inputs.Aliases.All(ctx) {
				got += "alias of " + target
			}
			for range f.source.inputs.Services.All(ctx) {
				got += "service"
			}
		})
		if got != step[1] {
			t.Errorf("%s: got %q, want %q", step[0], got, step[1])
		}
	}
}
