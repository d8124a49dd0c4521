package deployer

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// FuzzParameters checks that no patch, and no chart's values, make an object that is not the Gateway's own.
func FuzzParameters(f *testing.F) {
	const values = "global: {hub: h, tag: 1.5, proxy: {image: p}, waypoint: {resources: {limits: {cpu: 1}}}}"
	f.Add(uint8(1),
		"spec: {template: {spec: {containers: [&a {name: istio-proxy, env: [{name: A, $patch: delete}]}, {<<: *a, "+
			"name: b}]}}}", values)
	f.Add(uint8(2),
		`{"metadata": {"$patch": "replace", "name": "x"}, "spec": {"$setElementOrder/ports": [{"port": 15008}]}}`,
		values)
	f.Add(uint8(0), "{$retainKeys: [metadata], metadata: {labels: {a: b}}}", values)
	f.Fuzz(func(t *testing.T, kind uint8, patch, values string) {
		g := fixture{values: values, patches: map[string]string{Kinds[int(kind)%len(Kinds)].patchKey: patch}}.start(t)
		plan, _ := result(g, g.Plans)
		if (plan.Fault == Fault{}) == (len(plan.objects) == 0) {
			t.Fatalf("%d objects, and the fault %v", len(plan.objects), plan.Fault)
		}
		for _, object := range plan.objects {
			var got metav1.PartialObjectMetadata
			if err := json.Unmarshal([]byte(object.JSON), &got); err != nil || got.Kind != object.Kind.Name ||
				got.Namespace != edge.Namespace ||
				got.Name != object.Name || Owner(&got) != edge.Name ||
				got.Labels[config.LabelGatewayManaged] != attach.ManagedBy {
				t.Fatalf("%v: %s", err, object.JSON)
			}
		}
	})
}
