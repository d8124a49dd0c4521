package pilot

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestANamespaceLeavesAndJoinsTheDiscoverySelectors(t *testing.T) {
	objects := harness.Documents(harness.MeshSettings("discoverySelectors: [{matchLabels: {mesh: a}}]"), webService,
		webPod("web-1", "10.1.0.1"),
		harness.Security("AuthorizationPolicy", "shop", "local", "{}"),
		harness.Security("AuthorizationPolicy", "istio-system", "mesh-wide", "{}"))
	ofShop := []string{"Pod/shop/web-1", "Address shop/web.shop", "Authorization shop/local"}
	harness.OnBothSources(t, func(t *testing.T, m *harness.Mesh) {
		proxy, client := harness.Watch(t, m.XDS, nil), watchEndpoints(t, m.XDS, webCluster)
		for range 2 {
			m.Become(t, harness.Namespace("shop", "mesh: a"), objects)
			proxy.Has(t, append(ofShop, "istio-system/mesh-wide")...)
			client.expect(t, "selected", "10.1.0.1:8080")

			m.Become(t, harness.Namespace("shop", "mesh: b"), objects)
			proxy.Lacks(t, ofShop...)
			client.expect(t, "no longer selected", "")
			expectPodCache(t, m, "no longer selected", "")
			proxy.Has(t, "istio-system/mesh-wide")
		}
	})
}

func TestAPodBeforeItsNamespace(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	proxy, pod := harness.Watch(t, m.XDS, nil), webPod("web-1", "10.1.0.1")
	selectors := harness.MeshSettings("discoverySelectors: [{matchLabels: {kubernetes.io/metadata.name: shop}}]")
	m.Become(t, pod)
	proxy.Has(t, "Pod/shop/web-1")
	m.Become(t, pod, selectors)
	proxy.Lacks(t, "Pod/shop/web-1")
	m.Become(t, pod, selectors, shop)
	proxy.Has(t, "Pod/shop/web-1")
}

func TestMeshSettingsAreLiveAndKeepTheirLastGoodValue(t *testing.T) {
	objects := harness.Documents(shop, webPod("web-1", "10.1.0.1"),
		harness.Security("AuthorizationPolicy", "shop", "p", "{}"))
	harness.OnBothSources(t, func(t *testing.T, m *harness.Mesh) {
		proxy := harness.Watch(t, m.XDS, nil)
		m.Become(t, objects,
			harness.MeshSettings("trustDomain: example.com\nrootNamespace: shop\nenableAutoMtls: true"))
		proxy.Has(t, `"trust_domain":"example.com"`, `Authorization shop/p {"name":"p","namespace":"shop"}`)
		m.AwaitLog(t, "WARN", "no effect", "enableAutoMtls")

		m.Become(t, objects, harness.MeshSettings("trustDomain: Not/One"))
		m.AwaitLog(t, "ERROR", "istio-system/istio", "data.mesh: trustDomain")
		harness.Watch(t, m.XDS, nil).Has(t, `"trust_domain":"example.com"`)
		must(t, m.Ready())

		source := "--configDir=" + m.Folder
		if m.Cluster != nil {
			source = "--kubeconfig=" + m.Cluster.Kubeconfig
		}
		second := harness.StartPlane(t, harness.PlaneOptions{Args: []string{source}})
		awaitUnready(t, second, "data.mesh: trustDomain")

		m.Become(t, objects)
		proxy.Lacks(t, "trust_domain")
		proxy.Has(t, `"scope":"NAMESPACE"`)
		second.AwaitReady(t)
	})
}

func TestAFileOverrulesTheMeshConfigMap(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "mesh")
	harness.WriteFile(t, file, "trustDomain: first.example")
	m := harness.OnFolder(t,
		harness.PlaneOptions{Args: []string{"--meshConfig=" + file, "--domain=corp.example", "--clusterID=east"}})
	m.Become(t, harness.MeshSettings("trustDomain: unused.example"), webService, webPod("web-1", "10.1.0.1"))
	proxy := harness.Watch(t, m.XDS, nil)
	proxy.Has(t, "first.example", "east//Pod/shop/web-1", "shop/web.shop.svc.corp.example")
	harness.WriteFile(t, file, "trustDomain: second.example")
	proxy.Has(t, "second.example")
}

func awaitUnready(t *testing.T, p *harness.Plane, reason string) {
	t.Helper()
	eventually(t, func() error {
		err := p.Ready()
		return unless(err != nil && strings.Contains(err.Error(), "503") && strings.Contains(err.Error(), reason),
			"/ready gives %v, want 503 and %q", err, reason)
	})
}
