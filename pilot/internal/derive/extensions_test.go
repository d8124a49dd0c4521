package derive_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
)

func TestAPullSecretGoesOnlyToTheProxiesOfItsExtension(t *testing.T) {
	const password, name = "c2VzYW1l", "extensions.istio.io/trafficextension/shop.waf~istio-translated-wasmplugin"
	gateway := func(namespace, name string) string {
		return fmt.Sprintf(
			`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: %s, name: %s},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}}`, namespace, name)
	}
	m := meshtest.New(t, gateway("shop", "own"), gateway("shop", "other"), gateway("bank", "own"),
		`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: pull}, stringData: {.dockerconfigjson: '{"auth": "`+password+`"}'}}`,
		`{apiVersion: extensions.istio.io/v1alpha1, kind: WasmPlugin, metadata: {namespace: shop, name: waf}, spec: {
  targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: own}], url: example.com/waf, imagePullSecret: pull}}`)
	ask := func(p ir.Proxy) *resource.Resource {
		return m.Subscribe(resource.Key{TypeURL: resource.ExtensionType, Name: name, Proxy: p})
	}
	own := waypoint.Sample(model.Key{Namespace: "shop", Name: "own"})
	if r := ask(own); !strings.Contains(r.Delta(), password) || !r.Confidential ||
		strings.Contains(r.Fallback.Delta(), password) {
		t.Errorf("its own waypoint gets %+v", r)
	}
	ingress := own
	ingress.Ingress = true
	for _, p := range []ir.Proxy{
		waypoint.Sample(model.Key{Namespace: "shop", Name: "other"}),
		waypoint.Sample(model.Key{Namespace: "bank", Name: "own"}), ingress,
	} {
		if r := ask(p); r.Class != resource.Missing {
			t.Errorf("%+v gets %+v", p, r)
		}
	}
	own.Has = 0
	if r := ask(own); !strings.Contains(r.Delta(), "needs an Envoy that has Wasm") ||
		strings.Contains(r.Delta(), password) {
		t.Errorf("a proxy with no Wasm gets %+v", r)
	}
}
