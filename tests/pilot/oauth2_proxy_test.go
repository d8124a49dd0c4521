package pilot

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const openIDServer = "http://127.0.0.1:5556"

// serveOpenID takes any code, and gives a token for the user whose name that is.
func serveOpenID(t *testing.T, netns *harness.Netns, keys issuer) {
	routes := http.NewServeMux()
	routes.HandleFunc("/.well-known/openid-configuration", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"issuer": "%[1]s", "authorization_endpoint": "%[1]s/login", "token_endpoint": "%[1]s/token",
  "jwks_uri": "%[1]s/keys", "id_token_signing_alg_values_supported": ["ES256"]}`, openIDServer)
	})
	routes.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, keys.keys()) })
	routes.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		user := r.FormValue("code")
		_, token, _ := strings.Cut(
			keys.header(fmt.Sprintf(`"iss": %q, "aud": "shop", "sub": %q, "email": %q, "exp": %d`,
				openIDServer, user, user+"@example.com", time.Now().Add(time.Hour).Unix())), "Bearer:")
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": "a", "token_type": "Bearer", "id_token": token})
	})
	server := &http.Server{Handler: routes}
	go func(listener net.Listener) { _ = server.Serve(listener) }(netns.Listen(t, "127.0.0.1:5556"))
	t.Cleanup(func() { _ = server.Close() })
}

// signIn does what a browser would, and returns the header with its session.
func (at entrance) signIn(user string) string {
	at.t.Helper()
	find := func(answer, expression string) string {
		at.t.Helper()
		found := regexp.MustCompile(expression).FindStringSubmatch(answer)
		if found == nil {
			at.t.Fatalf("%s: got %q, want %q", at.name, answer, expression)
		}
		return found[1]
	}
	answer := at.send("GET " + at.url + "/private")
	login, err := url.Parse(find(answer, `^302 .*Location=(\S+)`))
	must(at.t, err)
	answer = at.send(fmt.Sprintf("GET %s/oauth2/callback?code=%s&state=%s Cookie=%s", at.url, user,
		url.QueryEscape(login.Query().Get("state")), find(answer, `(_oauth2_proxy_csrf=[^;]+)`)))
	return " Cookie=" + find(answer, `^302 .*Location=/private .*(_oauth2_proxy=[^;]+)`)
}

func TestOAuth2ProxyGuardsAPath(t *testing.T) {
	t.Parallel()
	program := harness.Peer(t, "OAUTH2_PROXY_BIN")
	e := newGuardedEdge(t, `{name: oauth2-proxy, envoyExtAuthzHttp: {`+loginAt+`port: 4180,
  includeRequestHeadersInCheck: [authorization, cookie],
  headersToUpstreamOnAllow: [authorization, path, x-auth-request-user, x-auth-request-email, x-auth-request-groups],
  headersToDownstreamOnAllow: [set-cookie], headersToDownstreamOnDeny: [content-type, set-cookie]}}`)
	keys := newIssuer(t)
	serveOpenID(t, e.login, keys)
	proxy := e.login.Start(t, program, "--http-address=0.0.0.0:4180", "--provider=oidc",
		"--oidc-issuer-url="+openIDServer, "--client-id=shop", "--client-secret=secret", "--email-domain=example.com",
		"--cookie-secret=0123456789abcdef", "--cookie-secure=false", "--upstream=static://200",
		"--skip-provider-button",
		"--set-xauthrequest", "--set-authorization-header")

	e.with("oauth2-proxy signs users in, and an ALLOW policy tests its token", everythingToNext,
		askProvider("oauth2-proxy", onPaths("/private*, /oauth2/*")),
		onBoth("RequestAuthentication", "users",
			fmt.Sprintf("jwtRules: [{issuer: %q, jwks: %q}]", openIDServer, keys.keys())),
		onBoth("AuthorizationPolicy", "users", `rules: [{to: [{operation: {paths: [/public]}}]},
  {when: [{key: "request.auth.claims[email]", values: [ann@example.com]}]}]`))
	e.bothGet("/private", `^302 .*Location=`+openIDServer+`/login\?`)
	e.bothGet("/public", `^200 `)
	e.bothGetNow("/private Cookie=_oauth2_proxy=forged X-Auth-Request-Email=ann@example.com", `^302 `)
	var session string
	for _, at := range e.entrances() {
		session = at.signIn("ann")
		at.getsNow("GET "+at.url+"/private X-Auth-Request-Groups=admins X-Auth-Request-User=root"+session,
			`^200 .*Cookie=\S+ X-Auth-Request-Email=ann@example.com X-Auth-Request-User=ann( |$)`)
		at.getsNow("GET "+at.url+"/private"+at.signIn("bea"), `^403 .*RBAC`)
	}

	proxy.Stop()
	e.bothGetNow("/private"+session, `^403 `)
	e.bothGetNow("/public", `^200 `)
}
