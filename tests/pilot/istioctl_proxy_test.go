package pilot

import (
	"archive/tar"
	"compress/gzip"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// Each planted credential has one of these words. One with the second has nothing to give it away, so an operator may
// see it, and an archive must not have it.
const (
	planted = "hushhush"
	opaque  = "opaqueopaque"
)

// inspectedMesh has a waypoint and a gateway, with credentials wherever a user can put one.
func inspectedMesh(certificate, key string) []string {
	const edge = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]"
	const web = "targetRefs: [{group: '', kind: Service, name: web}]"
	symmetric := base64.RawURLEncoding.EncodeToString([]byte(strings.Repeat(planted, 4)))
	return []string{
		harness.ServiceAccount("istio-system", "default"), harness.ServiceAccount("istio-system", "istiod"), istiodPod,
		harness.ServiceAccount("shop", "web"), harness.TLSSecret("shop", "cert", certificate, key, ""),
		strings.Replace(webPod("web-1", "10.1.0.1"), "image: app,",
			"image: app, args: ["+opaque+"], env: [{name: DB, value: "+opaque+"}],", 1),
		harness.Ingress("listeners: [{name: https, port: 443, protocol: HTTPS, " +
			"tls: {certificateRefs: [{name: cert}]}}]"),
		fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, labels: {%s},
  annotations: {example.com/note: %s, kubectl.kubernetes.io/last-applied-configuration: %s}},
  spec: {clusterIP: 10.96.0.10, selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]}}`,
			harness.UseWaypoint, opaque, planted),
		fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web, namespace: shop},
  spec: {parentRefs: [{name: edge}, {group: '', kind: Service, name: web}], hostnames: [shop.example], rules: [{
    matches: [{path: {value: /cart}, headers: [{name: x-api-key, value: %s}]}], backendRefs: [{name: web, port: 80}],
    filters: [{type: RequestHeaderModifier, requestHeaderModifier: {
      set: [{name: authorization, value: %[1]s}, {name: x-partner, value: %s}]}}]}]}}`, planted, opaque),
		fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy,
  metadata: {name: keyed, namespace: shop},
  spec: {%s, rules: [{when: [{key: 'request.headers[x-token]', values: [%s]}]}]}}`, edge, planted),
		fmt.Sprintf(`{apiVersion: security.istio.io/v1, kind: RequestAuthentication,
  metadata: {name: jwt, namespace: shop},
  spec: {%s, jwtRules: [{issuer: me, jwks: '{"keys": [{"kty": "oct", "alg": "HS256", "k": "%s"}]}'}]}}`,
			web, symmetric),
		fmt.Sprintf(`{apiVersion: extensions.istio.io/v1alpha1, kind: WasmPlugin,
  metadata: {name: plugin, namespace: shop},
  spec: {%s, url: 'oci://registry.invalid/plugin:1', imagePullSecret: pull, failStrategy: FAIL_OPEN,
    pluginConfig: {apiKey: %s, word: %s}, vmConfig: {env: [{name: DB_PASS, value: %[2]s}]}}}`, edge, planted, opaque),
		fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: pull},
  stringData: {.dockerconfigjson: '{"auths": {"registry.invalid": {"username": "me", "password": "%s"}}}'}}`, planted),
		fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, data: {mesh:
  '{extensionProviders: [{name: authz, envoyExtAuthzHttp: {service: web.shop.svc.cluster.local, port: 80,
  includeAdditionalHeadersInCheck: {x-caller: %s}}}]}'}}`, opaque),
	}
}

// withLogs returns a kubeconfig under which every pod has one log, but for those of node-b.
func withLogs(t *testing.T, c *harness.Cluster, kubelet *harness.Forwarder, log string) string {
	config, err := clientcmd.BuildConfigFromFlags("", kubelet.Kubeconfig)
	must(t, err)
	next, err := url.Parse(config.Host)
	must(t, err)
	proxy, mux := httputil.NewSingleHostReverseProxy(next), http.NewServeMux()
	proxy.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // It is the test's own.
	mux.Handle("/", proxy)
	mux.HandleFunc("/api/v1/namespaces/{namespace}/pods/{name}/log", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.PathValue("name"), "node-b") {
			http.Error(w, "the node does not answer", http.StatusBadGateway)
			return
		}
		_, _ = io.WriteString(w, log)
	})
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	kubeconfig, err := harness.WriteKubeconfig(t.TempDir(), server.Listener.Addr().String(), c.AdminToken)
	must(t, err)
	return kubeconfig
}

func unpack(t *testing.T, name string) map[string]string {
	file, err := os.Open(name)
	must(t, err)
	defer file.Close()
	plain, err := gzip.NewReader(file)
	must(t, err)
	files, archive := map[string]string{}, tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		text, err := io.ReadAll(archive)
		must(t, err)
		files[strings.TrimPrefix(header.Name, "bug-report/")] = string(text)
	}
}

var inBase64 = regexp.MustCompile(`[A-Za-z0-9+/]{16,}`)

// lacks also looks into what is in base 64.
func lacks(t *testing.T, what, text string, secrets ...string) {
	t.Helper()
	all := text
	for _, encoded := range inBase64.FindAllString(text, -1) {
		decoded, _ := base64.RawStdEncoding.DecodeString(encoded)
		all += string(decoded)
	}
	for _, secret := range secrets {
		if at := strings.Index(all, secret); at >= 0 {
			t.Errorf("%s has a credential: %q", what, all[max(0, at-200):at+len(secret)])
		}
	}
}

func TestInspectingProxiesShowsNoCredential(t *testing.T) {
	t.Parallel()
	m := harness.OnOwnCluster(t, harness.PlaneOptions{})
	bed, kubelet := harness.NewWaypointBed(t, m), harness.NewForwarder(t, m.Cluster)
	pair := certtest.NewAuthority(t).IssueUntil(t, "shop.example", time.Now().AddDate(0, 2, 0))
	bed.Become(inspectedMesh(pair.Certificate, pair.Key)...)
	gateway := bed.StartIngress("")
	reachPlane(kubelet, m.Plane)
	kubelet.Pod("waypoint-1", bed.Envoy.Netns.DialOwn)
	kubelet.Pod(harness.IngressPod.Name, gateway.Netns.DialOwn)
	token := bed.Token("shop", "web", "web-1")
	kubeconfig := withLogs(t, m.Cluster, kubelet, "started\n"+pair.Key+"\ngot "+token+"\n'cookie', '"+planted+
		"'\nGET /cart?code="+planted+"\nstopped\n")
	// The bootstraps have tokens, which start as every JWT does.
	secrets := []string{planted, "PRIVATE KEY", strings.Split(pair.Key, "\n")[1], "eyJhbGci"}
	says := func(t *testing.T, line string, status int, want string) string {
		t.Helper()
		output := awaitIstioctl(t, kubeconfig, line, status, want)
		lacks(t, line, output, secrets...)
		return output
	}
	const cluster = `inbound-vip\|80\|\|web.shop.svc.cluster.local`

	t.Run("proxy-config", func(t *testing.T) {
		says(t, "pc routes gateway/waypoint.shop", 0, `PathPrefix:/cart header:x-api-key +\S+ +`+cluster)
		says(t, "pc listeners waypoint-1 -n shop", 0, `ip=10.96.0.10 port=80 +Route: `+cluster)
		says(t, "pc clusters svc/waypoint.shop --fqdn web --port 80", 0,
			`^SERVICE FQDN.*\nweb.shop.svc.cluster.local +80 +- +inbound-vip +EDS\n$`)
		says(t, "pc ep waypoint-1.shop --address 10.1.0.1 --status healthy", 0,
			`^ENDPOINT.*\nenvoy://connect_originate/10.1.0.1:8080 +HEALTHY +OK +`+cluster+`\n$`)
		says(t, "pc secret gateway/edge.shop", 0, `(?s)ROOTCA +CA +ACTIVE +true.*shop/cert +Cert Chain +ACTIVE +true`)
		says(t, "pc ecds gateway/edge.shop -o json", 0, `(?s)"ecdsFilters".*x-token`)
		dump := filepath.Join(t.TempDir(), "dump.yaml")
		harness.WriteFile(t, dump, says(t, "pc all gateway/edge.shop -o yaml", 0, `(?s)Bearer \[redacted|x-partner`))
		says(t, "pc all -f "+dump, 0, `(?s)Envoy Version: +1\.\d+.*0.0.0.0 +443 .*shop.example.*10.1.0.1:8080`)
		says(t, "pc listeners waypoint-1.shop -o json", 0, `"filterChains"`)

		says(t, "pc log gateway/waypoint.shop --level info,rbac:debug", 0, `(?s)http: info.*rbac: debug`)
		says(t, "pc log waypoint-1.shop --level off,nobody:debug", 1, `no logger "nobody"`)
		says(t, "pc log -n shop -l app=waypoint", 0, `http: info`)
		says(t, "pc log waypoint-1.shop --reset", 0, `(?s)http: warning.*misc: error.*rbac: warning`)
		says(t, "pc routes ztunnel-node-a", 1, `is a ztunnel.* istioctl ztunnel-config`)
		says(t, "pc routes web-1.shop", 1, `has no Envoy.* istioctl x describe pod web-1.shop`)
	})

	t.Run("describe", func(t *testing.T) {
		says(t, "x describe pod web-1.shop", 0,
			`(?s)spiffe://cluster.local/ns/shop/sa/web.*shop/waypoint, with 1 of 1.*`+
				`HTTPRoute shop/web\s+RequestAuthentication shop/jwt.*`+
				`Gateway shop/edge, by HTTPRoute shop/web, for shop.ex`)
	})

	t.Run("debug route", func(t *testing.T) {
		get := func(query string) string {
			reply, err := http.Get("http://" + m.Monitoring + "/debug/resources" + query)
			must(t, err)
			defer reply.Body.Close()
			text, err := io.ReadAll(reply.Body)
			must(t, err)
			return string(text)
		}
		all := get("")
		lacks(t, "/debug/resources", all, secrets...)
		for _, want := range []string{
			`v3.Listener"`, `v3.Cluster"`, `v3.RouteConfiguration"`, `v3.ClusterLoadAssignment"`, `"shop/waypoint"`,
			`"ISTIO_META_WASM_IMAGE_PULL_SECRET": "[redacted]"`, `"x-token"`, opaque,
		} {
			if !strings.Contains(all, want) {
				t.Errorf("/debug/resources lacks %s", want)
			}
		}
		if edge := get("?proxy=shop/edge&type=listener"); !strings.Contains(edge, `"portValue": 443`) ||
			strings.Contains(edge, "main_internal") {
			t.Errorf("the gateway's listeners are:\n%s", edge)
		}
	})

	t.Run("bug-report", func(t *testing.T) {
		dir := t.TempDir()
		const lost = `ztunnel/istio-system/ztunnel-node-b/app.log: .*`
		says(t, "bug-report --duration 1h --output-dir "+dir, 0, `(?s)Warning: `+lost+`Wrote `)
		files := unpack(t, filepath.Join(dir, "bug-report.tar.gz"))
		for name, text := range files {
			lacks(t, name, text, append(secrets, opaque)...)
		}
		for name, want := range map[string]string{
			"missing.txt": lost, "versions.txt": "control plane version", "check.txt": "control plane",
			"analyze.txt":       `\[MZN0004\]`,
			"cluster/pods.yaml": "name: web-1", "cluster/services.yaml": "example.com/note",
			"cluster/configmaps.yaml": "x-caller", "cluster/httproutes.gateway.networking.k8s.io.yaml": "x-partner",
			"cluster/wasmplugins.extensions.istio.io.yaml": "imagePullSecret: pull",
			"istiod/istio-system/istiod-0/syncz.json":      "edge-istio-1.shop",
			"ztunnel/istio-system/ztunnel-node-a/app.log":  `(?s)started.*GET /cart.*stopped`,
			"proxies/shop/edge-istio-1/config_dump.json":   "x-partner",
		} {
			if !regexp.MustCompile(want).MatchString(files[name]) {
				t.Errorf("%s lacks %s:\n%.2000s", name, want, files[name])
			}
		}
		if listed := says(t, "bug-report --dry-run --exclude istio-system/*/ztunnel* --skip-cluster-dump", 0,
			`istiod-0/app.log`); regexp.MustCompile(`ztunnel/|services.yaml`).MatchString(listed) {
			t.Errorf("these are not all wanted:\n%s", listed)
		}
	})
}
