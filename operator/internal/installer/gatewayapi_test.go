package installer

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
)

func TestGatewayAPICRDsAreLeftToWhoeverManagesThem(t *testing.T) {
	w := newFixture(t)
	client := w.installer().client
	ofGatewayAPI := func(visit func(*unstructured.Unstructured)) {
		w.each([]string{"customresourcedefinitions.v1.apiextensions.k8s.io"},
			func(_ schema.GroupVersionResource, crd *unstructured.Unstructured) {
				if strings.HasSuffix(crd.GetName(), gatewayAPI) {
					visit(crd)
				}
			})
	}
	w.await("other tests' CRDs are gone", func() (gone bool) {
		gone = true
		ofGatewayAPI(func(crd *unstructured.Unstructured) {
			gone = false
			_ = client.Delete(t.Context(), crd, cluster.Real) // It may be on its way out already.
		})
		return gone
	})
	created := func(words ...string) (resources []string, warnings string) {
		var text strings.Builder
		all := must(w.installer().Generate(t.Context(), &text,
			input(t, append(words, "profile=minimal", "values.base.enableCRDTemplates=false")...), false))(t)
		for _, object := range objectsIn(t, text.String()) {
			if cluster.RefOf(object).IsCRD() {
				resources = append(resources, strings.TrimSuffix(object.GetName(), "."+gatewayAPI))
			}
		}
		return resources, strings.Join(all, "\n")
	}
	wantNone := func(owner string, words ...string) {
		t.Helper()
		resources, warnings := created(words...)
		same(t, "CRDs created beside "+owner, nil, resources)
		wantText(t, warnings, "are managed by "+owner, "values.base.installGatewayAPI=true")
	}

	all := strings.Fields("backendtlspolicies gatewayclasses gateways grpcroutes httproutes listenersets " +
		"referencegrants tcproutes tlsroutes")
	for _, words := range [][]string{nil, {"values.global.platform=k3s", "values.base.installGatewayAPI=true"}} {
		resources, warnings := created(words...)
		same(t, "CRDs created", all, resources)
		same(t, "warnings", "", warnings)
	}
	wantNone("OpenShift's Ingress Operator", "values.global.platform=openshift")
	wantNone("k3s's Helm release traefik-crd", "values.global.platform=k3s")
	wantNone("k3s's Helm release traefik-crd", "values.global.platform=k3d")

	w.define(gatewayAPI, "HTTPRoute", "httproutes")
	for owner, metadata := range map[string]string{
		"Helm release edge":             `{"labels": null, "annotations": {"` + helmRelease + `": "edge"}}`,
		"the platform's add-on manager": `{"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}, "annotations": {"` + helmRelease + `": null}}`,
	} {
		ofGatewayAPI(func(crd *unstructured.Unstructured) {
			w.check(client.Patch(t.Context(), crd, []byte(`{"metadata": `+metadata+`}`)))
		})
		wantNone(owner)
	}
}
