package model_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
)

func TestACredentialIsWhatEnvoyTakesAndNeverShowsItsKey(t *testing.T) {
	ca := certtest.NewAuthority(t)
	pair, other := ca.Issue(t, "a", "a.example"), ca.Issue(t, "b", "b.example")
	read := func(pairs ...string) *model.Credential {
		data := map[string][]byte{}
		for kv := range slices.Chunk(pairs, 2) {
			data[kv[0]] = []byte(kv[1])
		}
		return model.NewCredential(data)
	}
	clean := read("tls.crt", pair.Certificate, "tls.key", pair.Key, "ca.crt", ca.Root)
	if clean.KeyPair.Key.PEM() != pair.Key || clean.Roots.Certificates != ca.Root {
		t.Fatalf("got %+v", clean)
	}
	asSaved := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, c := range map[string]*model.Credential{
		"Istio's keys": read("cert", pair.Certificate, "key", pair.Key, "cacert", ca.Root, "tls.crt",
			other.Certificate),
		"CRLF and a mark": read("tls.crt", asSaved(pair.Certificate), "tls.key", asSaved(pair.Key),
			"ca.crt", asSaved(ca.Root)),
		"a key among the certificates": read("tls.crt", pair.Key+pair.Certificate, "tls.key", pair.Key,
			"ca.crt", ca.Root+pair.Key),
	} {
		if !c.Equal(clean) {
			t.Errorf("%s: got %+v", name, c)
		}
	}
	for want, c := range map[string]*model.Credential{
		"needs the keys tls.crt and tls.key": read("tls.crt", pair.Certificate),
		"no PEM block of type CERTIFICATE":   read("tls.crt", pair.Key, "tls.key", pair.Certificate),
		"not that of the first certificate":  read("tls.crt", pair.Certificate, "tls.key", other.Key),
		"no PEM block of type PRIVATE KEY":   read("tls.crt", pair.Certificate, "tls.key", pair.Certificate),
		"an encrypted private key in tls.key": read("tls.crt", pair.Certificate,
			"tls.key", "-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n"),
		"needs one with no passphrase": read("tls.crt", pair.Certificate, "tls.key",
			"-----BEGIN RSA PRIVATE KEY-----\n"+
				"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\nAAAA\n-----END RSA PRIVATE KEY-----\n"),
		"RSA of at least 2048 bits": read(selfSigned(t, 1024, x509.Certificate{})...),
		"nor a common name":         read(selfSigned(t, 2048, x509.Certificate{})...),
		"Must-Staple": read(selfSigned(t, 2048, x509.Certificate{
			DNSNames:        []string{"a.example"},
			ExtraExtensions: []pkix.Extension{{Id: []int{1, 3, 6, 1, 5, 5, 7, 1, 24}, Value: []byte{0x30, 3, 2, 1, 5}}},
		})...),
	} {
		if !strings.Contains(c.KeyPair.Fault, want) || c.KeyPair.Key.PEM() != "" {
			t.Errorf("got %+v, want the fault %q", c, want)
		}
	}
	if c := read("ca.crt", ca.Root, "ca.crl", "damaged"); c.Roots.Certificates != "" {
		t.Errorf("CAs are trusted without their revocation list: %+v", c)
	}
	encoded, err := json.Marshal(clean)
	shown := fmt.Sprintf("%v %+v %#v %s %v", clean, *clean, *clean, encoded, err)
	if strings.Contains(shown, strings.Split(pair.Key, "\n")[2]) {
		t.Error("the key is printed")
	}
}

func selfSigned(t *testing.T, bits int, template x509.Certificate) []string {
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return []string{
		"tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		"tls.key",
		string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	}
}
