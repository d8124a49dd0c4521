package folder

import (
	"slices"
	"testing"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestObjectsOfUnimplementedKindsFollowTheirFile(t *testing.T) {
	f := newFixture(t)
	expect := func(want ...string) {
		t.Helper()
		f.expect("", "")
		var got []string
		f.source.inputs.Graph.Read(func(ctx *krt.Context) {
			for id := range f.source.inputs.Unimplemented.All(ctx) {
				got = append(got, id.String())
			}
		})
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	f.write("a.yaml", `---
{apiVersion: networking.istio.io/v1, kind: WorkloadGroup, metadata: {name: edge, namespace: shop}}
---
{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: web}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: UDPRoute, metadata: {name: mesh},
 spec: {parentRefs: [{group: "", kind: Service, name: db}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: UDPRoute, metadata: {name: ingress},
 spec: {parentRefs: [{name: edge}]}}
`)
	expect("Sidecar default/web", "UDPRoute default/mesh", "WorkloadGroup shop/edge")
	f.write("a.yaml", "") // It had nothing that is served, so it does not count as half-written.
	expect()
}
