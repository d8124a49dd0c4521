package deployer

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
)

func variables(n int) string {
	var list []string
	for i := range n {
		list = append(list, fmt.Sprintf(`{"name": "V%d"}`, i))
	}
	return strings.Join(list, ",")
}

func containers(list string) string {
	return `{"spec": {"template": {"spec": {"containers": [` + list + `]}}}}`
}

func TestAPatchIsRefusedBeforeItCostsMuch(t *testing.T) {
	long := "s: &s '" + strings.Repeat("<", 32_000) + "'\n"
	for _, c := range []struct{ patch, want string }{
		{long + "l: [" + strings.Repeat("*s,", 10_000) + "]", "the aliases stand for more than the limit of 64 KiB"},
		{long + "l: [" + strings.Repeat("*s,", 100_000) + "]", "64 KiB at most"},
		{containers(`{"name": "istio-proxy", "env": [` + variables(3000) + `]}`),
			"500 items in total, but this patch has 3001"},
		{containers(strings.Repeat(`{name: a, env: [{name: b}]},`, 200)), `two items of containers have the name "a"`},
		{containers(`{name: istio-proxy, resources: {limits: {cpu: "1e-999999999"}}}`),
			"cpu: the exponent of a quantity"},
	} {
		g := fixture{patches: map[string]string{"deployment": c.patch}}.start(t)
		var plan *Plan
		cost := work.Of(func() { plan, _ = result(g, g.Plans) })
		if !strings.Contains(plan.Fault.Message, c.want) || len(plan.objects) > 0 || cost.Bytes > 16<<20 {
			t.Errorf("got the fault %q for %d bytes of memory, want %q", plan.Fault.Message, cost.Bytes, c.want)
		}
	}
}

func TestTheLargestPatchIsAppliedAndThenHolds(t *testing.T) {
	g := fixture{
		patches: map[string]string{
			"deployment": containers(`{"name": "istio-proxy", "env": [` + variables(maxPatchItems-1) + `]}`),
		},
	}.start(t)
	plan, _ := result(g, g.Plans)
	if plan.Fault != (Fault{}) {
		t.Fatal(plan.Fault)
	}
	wanted := plan.objects[1].JSON
	satisfies := func(text string) bool {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON([]byte(text)); err != nil {
			t.Fatal(err)
		}
		live, err := deployments.NewLive(&object)
		if err != nil {
			t.Fatal(err)
		}
		return deployments.satisfies(live, wanted)
	}
	if !satisfies(wanted) {
		t.Error("the Deployment differs from itself")
	}
	// Whoever may edit the Deployment can give it lists of any length.
	crowded := strings.Replace(wanted, `"env":[`,
		`"env":[`+strings.ReplaceAll(variables(maxLiveItems), "V", "W")+",", 1)
	if satisfies(crowded) {
		t.Error("a Deployment with too many items was compared")
	}
}
