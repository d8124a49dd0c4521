package istioapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	host     = "host: pay.shop.svc.cluster.local, "
	wildcard = "host: '*.local', "
	tls      = "trafficPolicy: {tls: {mode: SIMPLE}}, "
	random   = "trafficPolicy: {loadBalancer: {simple: RANDOM}}, "
	selects  = "workloadSelector: {matchLabels: {app: web}}, "
)

// Each rule is "NAMESPACE/NAME SPEC", and is older than the next. The service is in namespace shop.
func TestWhichPolicyCountsAndWhatIsDropped(t *testing.T) {
	for _, c := range []struct {
		what, caller, want string
		rules              []string
		// dropped has, by a rule's name, a part of its warning. The others must have none.
		dropped map[string]string
	}{
		{"the first that has one", "shop", "b", []string{"shop/a " + host, "shop/b " + host + tls}, nil},
		{"a later rule with none", "shop", "a", []string{"shop/a " + host + tls, "shop/b " + host}, nil},
		{"a short host is the same host", "bank", "b", []string{"shop/a " + host, "shop/b host: pay, " + tls}, nil},
		{"wildcards merge too", "shop", "b",
			[]string{"istio-system/a " + wildcard, "istio-system/b " + wildcard + tls}, nil},
		{"age before name, and never field by field", "shop", "z",
			[]string{"shop/c " + host, "shop/z " + host + random, "shop/a " + host + tls},
			map[string]string{
				"a": "no effect: DestinationRule shop/z has the same host, and only one trafficPolicy counts for a " +
					"host. That rule has no tls",
			}},
		{"an empty policy is one", "shop", "a", []string{
			"shop/a " + host + "trafficPolicy: {}", "shop/b " + host + tls,
		}, map[string]string{"b": "shop/a"}},
		{"a narrower host inherits nothing", "shop", "b", []string{"shop/a " + wildcard + tls, "shop/b " + host}, nil},
		{"namespaces do not merge", "bank", "b", []string{"shop/a " + host + tls, "bank/b " + host}, nil},

		{"a rule that is not exported", "bank", "b",
			[]string{"shop/a " + host + random + "exportTo: [.]", "shop/b " + host + tls + "exportTo: [bank]"}, nil},
		{"a wider exportTo merges", "bank", "a", []string{
			"shop/a " + host + random + "exportTo: [bank]", "shop/b " + host + random + "exportTo: [mall, bank]",
		},
			map[string]string{"b": "for callers in namespace bank"}},
		{"and still holds for the rest", "mall", "b",
			[]string{"shop/a " + host + "exportTo: [bank]", "shop/b " + host + tls + "exportTo: [mall, bank]"}, nil},
		{"another exportTo replaces", "shop", "b",
			[]string{"shop/a " + host + tls, "shop/b " + host + random + "exportTo: [.]"},
			map[string]string{"a": "for callers in namespace shop"}},
		{"but not with nothing", "shop", "a",
			[]string{"shop/a " + host + tls, "shop/b " + host + "exportTo: ['*']"}, nil},

		{"a selector comes first", "shop", "b",
			[]string{"shop/a " + host + random, "shop/b " + host + tls + selects}, nil},
		{"unless it has no policy", "shop", "a", []string{"shop/a " + host + tls, "shop/b " + host + selects}, nil},
		{"or is in another namespace", "bank", "b",
			[]string{"shop/a " + host + random + selects, "shop/b " + host + tls}, nil},
		{"equal selectors merge", "shop", "b", []string{
			"shop/a " + host + selects, "shop/b " + host + tls + selects, "shop/c " + host + random + selects,
		},
			map[string]string{"c": "shop/b"}},

		{"the mesh's defaults come last in the root namespace too", "istio-system", "b",
			[]string{"istio-system/a " + host + random, "shop/b " + wildcard + tls}, nil},
		{"its private rules come first", "istio-system", "a", []string{
			"istio-system/a " + host + random + "exportTo: [.]", "istio-system/b " + host + random,
			"shop/c " + host + tls,
		},
			map[string]string{"b": "for callers in namespace istio-system"}},
	} {
		t.Run(c.what, func(t *testing.T) {
			var text string
			for i, rule := range c.rules {
				name, spec, _ := strings.Cut(rule, " ")
				namespace, name, _ := strings.Cut(name, "/")
				text += fmt.Sprintf(`---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {namespace: %s, name: %s, creationTimestamp: "202%d-01-01T00:00:00Z"}, spec: {%s}}
`, namespace, name, i, spec)
			}
			file, err := manifest.Parse("test.yaml", []byte(text), model.DefaultInstall())
			if err != nil {
				t.Fatal(err)
			}
			in := model.NewInputs()
			mesh := settings.New(in, model.DefaultInstall())
			rules, merges := istioapi.New(in, mesh, func(*model.DestinationRule) bool {
				return true
			}), istioapi.NewMerges(in, mesh)
			manifest.Clear(in)
			for _, object := range file.Objects {
				object.Set(in)
			}
			in.Graph.Flush()
			in.Graph.Read(func(ctx *krt.Context) {
				caller := krt.Scoped{Scope: c.caller, Labels: krt.NewLabels(map[string]string{"app": "web"})}
				if got := rules.For(ctx, "pay.shop.svc.cluster.local", "shop", caller); got.Name != c.want {
					t.Errorf("got %q, want %s", got, c.want)
				}
				for key, object := range in.DestinationRules.All(ctx) {
					got, want := "", c.dropped[key.Name]
					list, _ := merges.Diagnose(ctx, key, object)
					for _, d := range list {
						if d.Code == diag.NotAsWritten { // Some rules here set nothing, and are told so.
							got += d.Message
						}
					}
					if !strings.Contains(got, want) || want == "" && got != "" {
						t.Errorf("%s has the warning %q, want %q", key, got, want)
					}
				}
			})
		})
	}
}
