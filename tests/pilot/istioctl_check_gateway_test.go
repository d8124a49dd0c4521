package pilot

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// stallingSecret returns a kubeconfig under which requests for one Secret get no answer until release is closed.
func stallingSecret(t *testing.T, c *harness.Cluster, name string, release <-chan struct{}) string {
	api := c.Proxy(t)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/secrets") && strings.Contains(r.URL.String(), name) {
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		api.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	kubeconfig, err := harness.WriteKubeconfig(t.TempDir(), server.Listener.Addr().String(), c.AdminToken)
	must(t, err)
	return kubeconfig
}

// The Gateway is deployed by its owner, so only its Service says which pods are its proxies.
func TestCheckAndProxyStatusCoverAGateway(t *testing.T) {
	t.Parallel()
	c, release := harness.OwnCluster(t), make(chan struct{})
	plane := harness.StartPlane(t, harness.PlaneOptions{
		Args: []string{"--kubeconfig=" + stallingSecret(t, c, "slow", release)},
	}).AwaitReady(t)
	bed, ca := harness.NewWaypointBed(t, &harness.Mesh{Plane: plane, Cluster: c}), certtest.NewAuthority(t)
	kubelet := harness.NewForwarder(t, c)
	reachPlane(kubelet, plane)
	serve := func(secret string, days int) {
		pair := ca.IssueUntil(t, "shop.example", time.Now().AddDate(0, 0, days))
		bed.Become(harness.ServiceAccount("istio-system", "default"), istiodPod,
			harness.TLSSecret("shop", secret, pair.Certificate, pair.Key, ""),
			`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: door},
  spec: {selector: {app: edge-istio}, ports: [{port: 443}]}}`,
			harness.Ingress("addresses: [{type: Hostname, value: door}], listeners: [{name: https, port: 443, "+
				"protocol: HTTPS, tls: {certificateRefs: [{name: "+secret+"}]}}]"))
	}
	says := func(want string) string {
		t.Helper()
		return awaitIstioctl(t, kubelet.Kubeconfig, "x check -o yaml", 1, strings.ReplaceAll(want, " ", `\s+`))
	}

	serve("cert", -1)
	says(`a proxy is not connected to the control plane[^-]*- edge-istio-1.shop`)
	kubelet.Pod(harness.IngressPod.Name, bed.StartIngress("").Netns.DialOwn)
	awaitIstioctl(t, kubelet.Kubeconfig, "proxy-status", 0, `edge-istio-1.shop .*\(CDS,ECDS,LDS,RDS,SDS\)`)
	says(`level: error message: a gateway's certificate for shop.example expired at \S+ subjects: - edge-istio-1.shop`)
	serve("cert", 10)
	output := says(`level: warning message: a gateway's certificate for shop.example expires at`)
	for text, want := range map[string]bool{
		"expired": false, "cannot check": false, "a gateway has only one pod": true,
		"is not programmed (Pending)": true,
	} {
		if strings.Contains(output, text) != want {
			t.Errorf("want %q to be said: %v", text, want)
		}
	}

	serve("slow", 80)
	says(`a gateway cannot use its listener \S+443: the gateway has not received its secret \S+slow`)
	close(release)
	says(`check: proxies level: ok`)
}
