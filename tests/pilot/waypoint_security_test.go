package pilot

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestWaypointAuthorizes(t *testing.T) {
	t.Parallel()
	s := newStorefront(t)
	s.with("alice may GET, and bob may DELETE", onCart("AuthorizationPolicy", "allow", `rules: [
  {from: [{source: {principals: [cluster.local/ns/shop/sa/alice]}}], to: [{operation: {methods: [GET]}}]},
  {from: [{source: {serviceAccounts: [bob]}}], to: [{operation: {methods: [DELETE]}}]},
  {from: [{source: {serviceAccounts: [bob]}}], to: [{operation: {ports: ["90"]}}]}]`))
	s.alice.gets("DELETE "+cartURL+"/", `^403`)
	s.alice.getsNow("GET "+cartURL+"/", `^200`)
	s.bob.getsNow("DELETE "+cartURL+"/", `^200`)
	s.bob.getsNow("GET "+cartURL+"/", `^403`)
	answers(t, "alice", s.alice.netns, cartVIP+":90", "")
	answers(t, "bob", s.bob.netns, cartVIP+":90", "cart-1")

	connections := s.stat(`http\.inbound\.downstream_cx_total`)
	var running sync.WaitGroup
	for _, c := range []shopper{s.alice, s.bob, s.alice.overHTTP2(), s.bob.overHTTP2()} {
		running.Go(func() {
			for i := range 500 {
				method, want := [...]string{"GET", "DELETE"}[i%2], "403"
				if (method == "GET") == (c.name == "alice") {
					want = "200"
				}
				if got := c.send(method + " " + cartURL + "/"); !strings.HasPrefix(got, want) {
					t.Errorf("%s: %s: got %q, want %s", c.name, method, got, want)
					return
				}
			}
		})
	}
	running.Wait()
	opened := s.stat(`http\.inbound\.downstream_cx_total`) - connections
	t.Logf("  2000 interleaved requests had their callers' own rights, on %d new connections", opened)
	if opened > 20 {
		t.Error("the connections were not kept")
	}

	s.with("a DENY for each kind of field",
		harness.MeshSettings("pathNormalization: {normalization: DECODE_AND_MERGE_SLASHES}"),
		onCart("AuthorizationPolicy", "deny", `action: DENY, rules: [
  {to: [{operation: {paths: ["/admin*", "/user/{*}/keys/{**}"]}}]},
  {to: [{operation: {hosts: ["*.Secret.example"], notMethods: [HEAD]}}]},
  {when: [{key: "request.headers[X-Role]", values: ["guest*"]}]},
  {from: [{source: {ipBlocks: [10.1.1.2]}}], to: [{operation: {paths: [/ip]}}]},
  {from: [{source: {remoteIpBlocks: [10.1.1.2, 192.0.2.0/24]}}], to: [{operation: {paths: [/remote]}}]},
  {to: [{operation: {paths: [/vip]}}], when: [{key: destination.ip, values: [`+cartVIP+
			`]}, {key: source.namespace, values: [shop]}]}]`))
	s.alice.gets("GET "+cartURL+"/a/..//%2fadmin", `^403`)
	s.bob.gets("GET "+cartURL+"//admin", `^403`)
	for request, status := range map[string]string{
		"GET /admin?x=1": "403", "GET /%61dmin": "403", "GET /admin/%ff": "40.", "GET /a/admin": "200",
		"GET /user/7/keys/a/b": "403", "GET /user/7/8/keys/a": "200",
		"GET / Host=A.secret.example": "403", "HEAD / Host=a.secret.example": "200", "GET / X-Role=guest1": "403",
		"GET / X-Role=host":              "200",
		"GET / X-Role=host X-Role=guest": "403", "GET /ip": "200", "GET /remote": "200",
		"GET /remote X-Forwarded-For=192.0.2.1": "403", "GET /vip": "403",
	} {
		s.alice.getsNow(strings.Replace(request, " ", " "+cartURL, 1), "^"+status)
	}
	s.bob.getsNow("GET "+cartURL+"/ip X-Forwarded-For=10.0.0.1", `^403`)
	s.bob.getsNow("GET "+cartURL+"/remote", `^403`)
	answers(t, "bob", s.bob.netns, cartVIP+":90", "") // No test of HTTP can let it in.

	s.with("TCP by address", onCart("AuthorizationPolicy", "allow",
		`rules: [{from: [{source: {ipBlocks: [10.1.1.0/24], notIpBlocks: [10.1.1.1]}}], when: [{key: destination.ip, values: [`+cartVIP+`]}]}]`))
	answers(t, "bob", s.bob.netns, cartVIP+":90", "cart-1")
	answers(t, "alice", s.alice.netns, cartVIP+":90", "")

	s.with("CUSTOM", onCart("AuthorizationPolicy", "ask",
		`action: CUSTOM, provider: {name: login}, rules: [{to: [{operation: {paths: [/private]}}]}]`))
	s.alice.gets("GET "+cartURL+"/private", `^403`)
	s.alice.gets("GET "+cartURL+"/admin", `^200`)
	s.AwaitLog(t, "AuthorizationPolicy shop/ask", "is not in the mesh setting extensionProviders")

	s.with("the server admits the waypoint alone", harness.Security("AuthorizationPolicy", "shop", "l4",
		`{selector: {matchLabels: {app: cart}}, rules: [{from: [{source: {serviceAccounts: [waypoint]}}]}]}`))
	answers(t, "alice", s.alice.netns, "10.1.0.1:9090", "")
	answers(t, "alice", s.alice.netns, cartVIP+":90", "cart-1")
}

// The control plane takes the pod at that address for another than it is.
func TestWaypointChecksTheIdentityOfEachEndpoint(t *testing.T) {
	t.Parallel()
	s := newStorefront(t)
	s.pods = append(s.pods, harness.Pod{
		Name: "ghost", App: "ghost", Account: "bank", UID: "3", IPs: s.pods[0].IPs, Node: "node-c",
	})
	s.with("a route to a pod whose address another has", cartRoute(`[{backendRefs: [{name: ghost, port: 80}]}]`),
		`{apiVersion: v1, kind: Service, metadata: {name: ghost, namespace: shop}, spec: {clusterIP: 10.96.0.22, selector: {app: ghost}, ports: [{name: http, port: 80, targetPort: 8080}]}}`)
	s.alice.gets("GET "+cartURL+"/", `^503`)
	if s.stat(`ssl\.fail_verify_san`) == 0 {
		t.Error("the request failed for another reason than the identity")
	}
}

type issuer struct {
	t   *testing.T
	key jose.JSONWebKey
}

func newIssuer(t *testing.T) issuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return issuer{t, jose.JSONWebKey{Key: key, KeyID: "1", Algorithm: "ES256"}}
}

func (i issuer) keys() string {
	text, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}})
	must(i.t, err)
	return string(text)
}

// header is that of a token with claims.
func (i issuer) header(claims string) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(i.key.Algorithm), Key: i.key}, nil)
	must(i.t, err)
	signed, err := signer.Sign([]byte("{" + claims + "}"))
	must(i.t, err)
	token, err := signed.CompactSerialize()
	must(i.t, err)
	return " Authorization=Bearer:" + token
}

func TestWaypointChecksTokens(t *testing.T) {
	t.Parallel()
	s := newStorefront(t)
	genuine, forger := newIssuer(t), newIssuer(t)
	const claims = `"iss": "https://login.example", "sub": "ann", "aud": ["shop"], "scope": "read write", "org": {"teams": ["red"]}`
	valid, get := genuine.header(claims), "GET "+cartURL
	rule := func(rest string) string {
		return onCart("RequestAuthentication", "login", `jwtRules: [{issuer: "https://login.example", `+rest+`}]`)
	}
	allow := onCart("AuthorizationPolicy", "allow", `rules: [
  {from: [{source: {requestPrincipals: ["https://login.example/ann"]}}], to: [{operation: {paths: [/]}}]},
  {to: [{operation: {paths: [/claims]}}], when: [{key: "request.auth.claims[scope]", values: [write]},
    {key: "request.auth.claims[org][teams]", values: [red]}, {key: request.auth.audiences, values: [shop]}]},
  {to: [{operation: {paths: [/open]}}]}]`)

	byUser := cartRoute(
		`[{backendRefs: [{name: cart, port: 80}]}, {matches: [{path: {value: /open}, headers: [{name: X-User, value: ann}]}], backendRefs: [{name: next, port: 80}]}]`)
	s.with("keys inline", allow, byUser,
		rule(fmt.Sprintf("jwks: %q, audiences: [shop], outputClaimToHeaders: [{header: X-User, claim: sub}]",
			genuine.keys())))
	s.alice.gets(get+"/"+valid, `^200 .*attempt=\d+ X-User=ann$`)
	s.alice.gets(get+"/", `^403`)
	s.alice.getsNow(get+"/"+forger.header(claims), `^401`)
	s.alice.getsNow(get+"/"+genuine.header(claims+`, "exp": 1000`), `^401`)
	s.alice.getsNow(get+"/open"+genuine.header(`"iss": "https://other.example", "sub": "ann"`), `^401`)
	s.alice.getsNow(get+"/"+genuine.header(strings.Replace(claims, "ann", "bea", 1)), `^403`)
	s.alice.getsNow(get+"/claims"+valid, `^200`)
	s.alice.getsNow(get+"/claims"+genuine.header(strings.Replace(claims, "red", "blue", 1)), `^403`)
	s.alice.gets(get+"/open"+valid, `^200 .*next-1`)
	s.alice.getsNow(get+"/open X-User=ann", `^200 .*cart-1 .*attempt=\d+ $`)

	s.with("keys that are no keys", allow, rule(`jwks: '{"keys": [{"kty": "RSA", "n": "!"}]}'`))
	s.alice.gets(get+"/"+valid, `^401`)
	s.AwaitLog(t, "RequestAuthentication shop/login", "no key")

	keys := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, genuine.keys())
		}),
	}
	go func(listener net.Listener) { _ = keys.Serve(listener) }(s.next.netns.Listen(t, ":8081"))
	defer keys.Close()
	s.with("keys from a Service that demands mTLS, and a token is required",
		rule(`jwksUri: "http://keys.shop.svc/keys", presence: REQUIRED`),
		harness.Security("PeerAuthentication", "shop", "default", `{mtls: {mode: STRICT}}`),
		`{apiVersion: v1, kind: Service, metadata: {name: keys, namespace: shop}, spec: {clusterIP: 10.96.0.22, selector: {app: next}, ports: [{port: 80, targetPort: 8081}]}}`)
	s.alice.gets(get+"/"+valid, `^200`)
	s.alice.getsNow(get+"/"+forger.header(claims), `^401`)
	s.alice.getsNow(get+"/open", `^401`)
	answers(t, "alice", s.alice.netns, cartVIP+":90", "")
}
