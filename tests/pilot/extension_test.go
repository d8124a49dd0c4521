package pilot

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/crane"
	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
	"github.com/mizzen-mesh/mizzen/tests/internal/wasm"
)

const (
	targetsCart = `targetRefs: [{group: "", kind: Service, name: cart}], `
	targetsEdge = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}], "
)

func extensionObject(kind, namespace, name, spec string) string {
	return fmt.Sprintf(
		"{apiVersion: extensions.istio.io/v1alpha1, kind: %s, metadata: {namespace: %s, name: %s}, spec: {%s}}",
		kind, namespace, name, spec)
}

func wasmPlugin(spec string) string { return extensionObject("WasmPlugin", "shop", "plugin", spec) }

// luaStep adds its own name to the header X-Steps.
func luaStep(namespace, name, spec string) string {
	return extensionObject("TrafficExtension", namespace, name, spec+fmt.Sprintf(`lua: {inlineCode: %q}`,
		`function envoy_on_request(r) r:headers():add("x-steps", "`+name+`") end`))
}

func TestExtensions(t *testing.T) {
	t.Parallel()
	e, dir := newEdge(t, ""), t.TempDir()
	e.mayReject = true
	harness.WriteFile(t, filepath.Join(dir, "plugin.wasm"), string(wasm.Plugin()))
	harness.WriteFile(t, filepath.Join(dir, "broken.wasm"), "not a module")
	module, broken := "url: 'file://"+dir+"/plugin.wasm', ", "url: 'file://"+dir+"/broken.wasm', "
	with := func(what string, documents ...string) {
		t.Helper()
		e.with(what, append(documents, listeners(httpListener), everythingToNext)...)
	}
	visitor, get, enter := e.visitor(), "GET "+cartURL+"/", "GET http://shop.example.com/"

	with("a module at a waypoint and at a gateway", wasmPlugin(targetsCart+module+"pluginConfig: {at: waypoint}"),
		extensionObject("TrafficExtension", "shop", "edge",
			targetsEdge+"wasm: {"+module+"pluginConfig: {at: gateway}}"))
	e.alice.gets(get+" X-Plugin=forged", `^200 .*X-Plugin={"at":"waypoint"}`)
	visitor.gets(enter, `^200 .*X-Plugin={"at":"gateway"}`)

	updates := e.stat("listener_manager.listener_modified")
	with("an edit of its settings", wasmPlugin(targetsCart+module+"pluginConfig: {at: again}"))
	e.alice.gets(get, `^200 .*X-Plugin={"at":"again"}`)
	visitor.gets(enter, `^200 .*attempt=\d+ X-Forwarded-For=\S+$`)

	with("a module that does not load, in the place of one that did", wasmPlugin(targetsCart+broken))
	e.alice.gets(get, `^403 `)
	with("the same, with FAIL_OPEN", wasmPlugin(targetsCart+broken+"failStrategy: FAIL_OPEN"))
	e.alice.gets(get, `^200 .*attempt=\d+ $`)
	if now := e.stat("listener_manager.listener_modified"); now != updates {
		t.Errorf("edits of a plugin changed the waypoint's listener %d times", now-updates)
	}

	with("a script that does not compile",
		extensionObject("TrafficExtension", "shop", "typo", targetsEdge+"lua: {inlineCode: 'function ('}"))
	visitor.gets(enter, `^403 `)
	stop := e.alice.keepCalling(get, `^200 `)
	with("phases and priorities",
		luaStep("shop", "none", targetsCart+"priority: 9, "), luaStep("shop", "stats", targetsCart+"phase: STATS, "),
		luaStep("shop", "low", targetsCart+"phase: AUTHZ, priority: -1, "),
		luaStep("shop", "high", targetsCart+"phase: AUTHZ, priority: 5, "),
		luaStep("shop", "authn", targetsCart+"phase: AUTHN, "),
		luaStep("shop", "other-port", targetsCart+"match: [{ports: [{number: 81}]}], "),
		luaStep("shop", "client", targetsCart+"match: [{mode: CLIENT}], "))
	e.alice.gets(get, `^200 .*X-Steps=authn,high,low,stats,none$`)
	e.alice.gets("GET "+cartURL+":81/", `^200 .*X-Steps=authn,high,low,stats,none,other-port$`)
	with("no extensions")
	e.alice.gets(get, `^200 .*attempt=\d+ $`)
	stop()

	byHeader := onCart("AuthorizationPolicy", "steps",
		"rules: [{when: [{key: 'request.headers[x-steps]', values: [early]}]}]")
	with("a script after authorization", byHeader, luaStep("shop", "early", targetsCart+"phase: STATS, "))
	e.alice.gets(get, `^403 `)
	with("a script before it", byHeader, luaStep("shop", "early", targetsCart+"phase: AUTHZ, "))
	e.alice.gets(get, `^200 .*X-Steps=early`)

	with("a module for connections", wasmPlugin(targetsCart+module+"type: NETWORK, pluginConfig: {at: tcp}"))
	eventually(t, func() error {
		got := e.alice.netns.Call(cartVIP + ":90")
		return unless(strings.HasPrefix(got, `{"at":"tcp"}cart-1`), "the TCP port says %q", got)
	})

	const guestURL = "GET http://10.96.0.30/"
	guestPod := harness.Pod{Name: "till-1", Namespace: "guest", App: "till", IPs: []string{"10.1.0.3"}}
	guest := []string{harness.Namespace("guest", ""), guestPod.YAML(),
		`{apiVersion: v1, kind: Service, metadata: {name: till, namespace: guest, labels: {` +
			harness.UseWaypoint + `}},
  spec: {clusterIP: 10.96.0.30, selector: {app: till}, ports: [{name: http, port: 80, targetPort: 8080}]}}`,
		luaStep("guest", "guest", `targetRefs: [{group: "", kind: Service, name: till}], `)}
	with("a guest's script, with the owner's grant", append(guest,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: guest, namespace: shop}, spec: {
  from: [{group: extensions.istio.io, kind: TrafficExtension, namespace: guest}],
  to: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}]}}`)...)
	serveEcho(t, e.Run(guestPod), "till-1")
	e.alice.gets(guestURL, `^200 .*till-1 .*X-Steps=guest`)
	with("the same with no grant", guest...)
	e.alice.gets(guestURL, `^403 `)
	e.alice.gets(get, `^200 .*attempt=\d+ $`)
	eventually(t, func() error {
		dump, err := e.Envoy.Get("/config_dump")
		return cmp.Or(err, unless(!strings.Contains(dump, "x-steps"), "the waypoint still has the guest's script"))
	})
}

func TestPilotAgentDownloadsModules(t *testing.T) {
	t.Parallel()
	harness.Peer(t, "PILOT_AGENT_BIN")
	s := newStorefront(t)
	with := func(what string, documents ...string) {
		t.Helper()
		s.with(what, append(documents, listeners(httpListener), everythingToNext)...)
	}
	with("a gateway with no extensions")
	pod := s.Network.Host(t, harness.IngressIP)
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{
		Plane: s.Plane, Roots: s.Roots, Token: s.Token("shop", harness.IngressPod.App, harness.IngressPod.Name),
		Netns: pod, Pod: harness.IngressPod.Name, Namespace: "shop", Gateway: "edge", Ingress: true, Agent: true,
	})
	outside := s.Network.Host(t, visitorIP)
	visitor, enter := shopper{t, "visitor", outside, outside.EdgeClient(harness.IngressIP, nil)},
		"GET http://shop.example.com/"

	// One server in the pod is a web server and a registry that wants a password.
	const server, password = "127.0.0.1:5000", "correct-horse"
	images, routes := registry.New(registry.Logger(log.New(io.Discard, "", 0))), http.NewServeMux()
	routes.HandleFunc("/plugin.wasm", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(wasm.Plugin()) })
	routes.HandleFunc("/v2/", func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="https://registry.invalid/"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	})
	listener := pod.Listen(t, server)
	go func() { _ = http.Serve(listener, routes) }()
	image, err := crane.Image(map[string][]byte{"plugin.wasm": wasm.Plugin()})
	must(t, err)
	must(t, crane.Push(image, server+"/plugin:1", crane.WithTransport(pod.HTTPClient(false).Transport),
		crane.WithAuth(&authn.Basic{Username: "me", Password: password})))

	byHTTP := targetsEdge + "url: 'http://" + server + "/plugin.wasm', "
	with("a module on a web server",
		wasmPlugin(byHTTP+fmt.Sprintf("sha256: %x, pluginConfig: {by: http}", sha256.Sum256(wasm.Plugin()))))
	visitor.gets(enter, `^200 .*X-Plugin={"by":"http"}`)
	wrong := byHTTP + "sha256: " + strings.Repeat("a", 64)
	with("the wrong checksum", wasmPlugin(wrong))
	visitor.gets(enter, `^403 `)
	with("the same, with FAIL_OPEN", wasmPlugin(wrong+", failStrategy: FAIL_OPEN"))
	visitor.gets(enter, `^200 .*attempt=\d+ X-Forwarded-For=\S+$`)

	credentials := func(password string) string {
		return base64.StdEncoding.EncodeToString([]byte("me:" + password))
	}
	pulled := func(password string) []string {
		return []string{
			wasmPlugin(targetsEdge + "url: 'oci://" + server +
				"/plugin:1', imagePullSecret: pull, pluginConfig: {by: oci}"),
			fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: pull},
  stringData: {.dockerconfigjson: '{"auths": {%q: {"auth": %q}}}'}}`, server, credentials(password)),
		}
	}
	with("an image, with the wrong password", pulled("wrong")...)
	visitor.gets(enter, `^403 `)
	with("the Secret is corrected", pulled(password)...)
	visitor.gets(enter, `^200 .*X-Plugin={"by":"oci"}`)
	dump, err := envoy.Get("/config_dump")
	must(t, err)
	if strings.Contains(dump+s.Log(), credentials(password)) {
		t.Error("the password is in Envoy's configuration, or in the control plane's log")
	}
}
