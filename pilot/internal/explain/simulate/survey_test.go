package simulate

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestAClustersUnimplementedObjectsAreRead(t *testing.T) {
	const edge = `{"metadata": {"namespace": "shop", "name": "edge"}}`
	const ofOtherRevision = `{"metadata": {"namespace": "shop", "name": "b", "labels": {"istio.io/rev": "b"}}}`
	const forService = `{"metadata": {"namespace": "shop", "name": "db"}, "spec": {"parentRefs": [{"kind": "Service"}]}}`
	items := map[string]string{
		"/apis/networking.istio.io/v1/workloadgroups": edge + "," + ofOtherRevision,
		// The first may be an ingress controller's. The cluster serves only an older version.
		"/apis/gateway.networking.k8s.io/v1alpha2/udproutes": edge + "," + forService,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/apis/networking.istio.io/v1/sidecars" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		if r.URL.Path == "/apis/gateway.networking.k8s.io/v1/udproutes" {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadataList",
			"metadata": {"resourceVersion": "1"}, "items": [%s]}`, items[r.URL.Path])
	}))
	defer server.Close()
	w := newWorld(model.DefaultInstall(), "shop")
	manifest.Clear(w.Inputs)
	config := &rest.Config{Host: server.URL, QPS: -1}
	w.cluster = &cluster{metadata: metadata.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config)}

	if err := w.ReadUnread(t.Context()); err != nil {
		t.Fatal(err)
	}
	var got []string
	w.Graph.Read(func(ctx *krt.Context) {
		for id := range w.Unimplemented.All(ctx) {
			got = append(got, id.String())
		}
	})
	slices.Sort(got)
	got = append(got, w.Warnings...)
	if want := []string{
		"UDPRoute shop/db", "WorkloadGroup shop/edge",
		"there is no permission to read sidecars.networking.istio.io, so they are not analyzed",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
