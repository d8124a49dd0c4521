package simulate

import (
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestAChangeAddsAndDeletesObjectsOfUnimplementedKinds(t *testing.T) {
	const (
		namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
		pod       = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web}]}}"
		group     = "{apiVersion: networking.istio.io/v1, kind: WorkloadGroup, metadata: {name: edge}}"
		sidecar   = "{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: all}}"
	)
	files := func(documents ...string) Files {
		return Files{Paths: []string{"-"}, Stdin: strings.NewReader("---\n" + strings.Join(documents, "\n---\n"))}
	}
	w, err := FromFiles(t.Context(), Options{Install: model.DefaultInstall(), Namespace: "shop"},
		files(namespace, pod, group))
	expect := func(err error, want ...string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		w.Graph.Read(func(ctx *krt.Context) {
			for id := range w.Unimplemented.All(ctx) {
				got = append(got, id.String())
			}
		})
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(err, "WorkloadGroup shop/edge")
	expect(w.Change(t.Context(), files(sidecar), files(group)), "Sidecar shop/all")
	expect(w.Change(t.Context(), Files{}, files(namespace)))
}
