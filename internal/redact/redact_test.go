package redact

import (
	"encoding/base64"
	"strconv"
	"strings"
	"testing"
)

// Each case has the word hush where a credential is, and the word kept where something useful is.
const key = "-----BEGIN EC PRIVATE KEY-----\nhush\nhush\n-----END EC PRIVATE KEY-----"

func check(t *testing.T, before, after string) {
	t.Helper()
	if strings.Contains(after, "hush") || strings.Count(after, "kept") != strings.Count(before, "kept") {
		t.Errorf("%s\nbecame\n%s", before, after)
	}
}

func TestText(t *testing.T) {
	for _, text := range []string{
		"kept\n" + key + "\nkept\n" + key + "kept",
		"kept " + strconv.Quote(key) + " kept",
		"hush\n-----END PRIVATE KEY-----\nkept",
		"kept\n-----BEGIN RSA PRIVATE KEY-----\nhush",
		"-----BEGIN CERTIFICATE-----\nkept\n-----END CERTIFICATE-----",
		"kept eyJhbGciOiJub25lIn0.eyJhush.hush kept",
		"kept Bearer hush-hush kept",
		"Authorization: Digest user=hush, response=hush\nkept",
		"Cookie: a=hush; b=hush\r\nkept",
		"'x-api-key', 'hush hush'\n':path', '/kept'",
		"'x-kept', 'hush's hush'\n':authority', 'kept'",
		"jwt/0: Parse Jwt hush\tkept", "GET /kept;jsessionid=hush kept",
		"kept: error parsing regexp: missing closing ): `hush((`",
		`{"access_token":"hush \" hush","path":"/kept"}`,
		`msg="{\"password\":\"hush\",\"user\":\"kept\"}"`,
		`level=kept client_secret=hush token="hush hush" peer=kept`,
		"password: hush\nuser: kept",
		`"GET /kept?code=hush&sig=hush HTTP/1.1" 200 kept`,
		`{"path":"/kept?a=hush\u0026b=hush"}`,
		"fetch https://user:hush@kept.example/kept",
		"kept ghp_hush0123456789abcdefghij kept",
		"spiffe://cluster.local/ns/kept/sa/kept read Secret kept/kept",
	} {
		check(t, text, Text(text))
	}
	encoded := base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\nx\n" + key))
	if got := Text("tls.pem " + encoded); got != "tls.pem "+encodedMark {
		t.Errorf("a key in base 64 became %s", got)
	}
}

func TestCredentialsAreHiddenAtEveryLevel(t *testing.T) {
	for _, text := range []string{
		`{"secret":{"name":"kept","tls_certificate":{"private_key":{"inline_bytes":"hush"},
		  "certificate_chain":{"inline_bytes":"kept"},"password":{"inlineString":"hush"}}}}`,
		`{"session_ticket_keys":{"keys":[{"inline_string":"hush"}]},"users":{"inline_string":"hush"}}`,
		`{"initial_metadata":[{"key":"authorization","value":"hush"}],"cluster_name":"kept"}`,
		`{"headers":[{"name":"x-api-key","string_match":{"exact":"hush"}},
		  {"name":":authority","string_match":{"exact":"kept"}}]}`,
		`{"key_values":{"ISTIO_META_WASM_IMAGE_PULL_SECRET":"hush","ISTIO_META_WASM_IMAGE_PULL_POLICY":"kept"}}`,
		`{"configuration":{"@type":"kept","value":"{\"db\":{\"apiKey\":\"hush\"}}"}}`,
		`{"pluginConfig":{"kept":{"alice":["hush"]}}}`,
		`{"jwks":"{\"keys\":[{\"kty\":\"oct\",\"k\":\"hush\",\"kid\":\"kept\"}]}"}`,
		`{"headers":{"request":{"set":{"X-Auth":"hush","name":"x"},"remove":["kept"]}}}`,
		`{"match":[{"headers":{"x-token":{"exact":"hush"}},"uri":{"prefix":"/kept"}}]}`,
		`{"when":[{"key":"request.headers[x-key]","values":["hush"]},
		  {"key":"request.auth.claims[iss]","values":["kept"]}]}`,
		`{"env":[{"name":"DB_PASS","value":"hush"},{"name":"PILOT_X","value":"kept"},
		  {"name":"TOKEN","valueFrom":{"secretKeyRef":{"name":"kept","key":"kept"}}}]}`,
		`{"args":["--token","hush","--password=hush","--domain","kept"]}`,
		`{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"hush","istio.io/dry-run":"kept"}}`,
		`{"data":{"mesh":"# hush\nrootNamespace: kept\nhttp:\n  headers:\n  - {name: api-key, value: hush}"}}`,
		`{"data":{"mesh":"a: [hush"}}`,
		`{"credentials":[{"key":"hush","client":"kept"}]}`,
		`{"imagePullSecret":"kept","credentialName":"kept","secretName":"kept","object_key":"kept"}`,
	} {
		for _, level := range []Level{Credentials, Strict} {
			hidden, err := level.JSON([]byte(text))
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			check(t, text, string(hidden))
		}
	}
}

func TestOnlyStrictHidesWhatUsersWriteFreely(t *testing.T) {
	for _, text := range []string{
		`{"request_headers_to_add":[{"header":{"key":"x-kept","value":"hush"}}]}`,
		`{"requestHeaderModifier":{"add":[{"name":"x-kept","value":"hush"}]}}`,
		`{"headers":{"response":{"add":{"x-kept":"hush"}}}}`,
		`{"when":[{"key":"request.headers[x-kept]","notValues":["hush"]}]}`,
		`{"env":[{"name":"kept","value":"hush"}],"proxyMetadata":{"kept":"hush"}}`,
		`{"annotations":{"example.com/kept":"hush"},"labels":{"app":"kept"}}`,
		`{"filter":{"expression":"hush"},"lua":{"inlineCode":"hush"}}`,
		`{"default_source_code":{"inline_string":"hush"}}`,
	} {
		shown, _ := Credentials.JSON([]byte(text))
		if !strings.Contains(string(shown), "hush") {
			t.Errorf("an operator cannot see all of %s: %s", text, shown)
		}
		hidden, _ := Strict.JSON([]byte(text))
		check(t, text, string(hidden))
	}
}

func TestAnErrorDoesNotQuoteTheText(t *testing.T) {
	if _, err := Strict.JSON([]byte(`{"a": hush}`)); err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}

func TestANumberCanBeACredential(t *testing.T) {
	if got, _ := Credentials.JSON([]byte(`{"pluginConfig":{"pin":4711},"port":80}`)); string(got) !=
		`{"pluginConfig":{"pin":0},"port":80}` {
		t.Errorf("got %s", got)
	}
}
