package kinds_test

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
)

type definition = apiextensionsv1.CustomResourceDefinition

const charts = "../../manifests/charts/"

// render returns the objects of one kind, whose Go type is T, that a chart has by default.
func render[T any](t *testing.T, name, kind string) []T {
	t.Helper()
	return renderWith[T](t, name, kind, nil)
}

func renderWith[T any](t *testing.T, name, kind string, settings map[string]any) (objects []T) {
	t.Helper()
	chart, err := loader.LoadDir(charts + name)
	must(t, err)
	release := common.ReleaseOptions{Name: name, Namespace: "istio-system", IsInstall: true}
	values, err := util.ToRenderValues(chart, settings, release, nil)
	must(t, err)
	files, err := engine.Render(chart, values)
	must(t, err)
	for file, text := range files {
		if path.Base(file) != "NOTES.txt" {
			objects = append(objects, objectsIn[T](t, file, []byte(text), kind)...)
		}
	}
	if len(objects) == 0 {
		t.Fatalf("chart %s has no %s", name, kind)
	}
	return objects
}

func objectsIn[T any](t *testing.T, file string, text []byte, kind string) (objects []T) {
	t.Helper()
	documents, _, err := manifest.Split(file, text)
	must(t, err)
	for _, d := range documents {
		if d.Kind == kind {
			var object T
			must(t, json.Unmarshal(d.JSON, &object))
			objects = append(objects, object)
		}
	}
	return objects
}

// shippedCRDs reads the base chart's files, since whether the chart renders the Gateway API's depends on the cluster.
func shippedCRDs(t *testing.T) (crds []definition) {
	files, err := filepath.Glob(charts + "base/files/*/*.yaml")
	must(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		must(t, err)
		crds = append(crds, objectsIn[definition](t, file, text, "CustomResourceDefinition")...)
	}
	return crds
}

func covers[T ~string](list []T, value T) bool {
	return slices.Contains(list, value) || slices.Contains(list, "*")
}

func TestTheControlPlaneMayListAndWatchTheWatchedKindsOnly(t *testing.T) {
	var rules []rbacv1.PolicyRule
	for _, role := range render[rbacv1.ClusterRole](t, "istiod", "ClusterRole") {
		rules = append(rules, role.Rules...)
	}
	for kind := range kinds.All() {
		for _, verb := range []string{"list", "watch"} {
			allowed := slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
				return covers(rule.APIGroups, kind.Group()) && covers(rule.Resources, kind.Resource.Resource) &&
					covers(rule.Verbs, verb) && len(rule.ResourceNames) == 0
			})
			if want := kind.Support != kinds.Unwatched; allowed != want {
				t.Errorf("istiod may %s %s: %t, want %t", verb, kind.Resource.GroupResource(), allowed, want)
			}
		}
	}
}

func TestTheAccessToSecretsCanBeLimited(t *testing.T) {
	coversSecrets := func(rule rbacv1.PolicyRule) bool { return covers(rule.Resources, "secrets") }
	for scope, want := range map[string][]string{
		"Cluster": {"", "istio-system"}, "Namespaces": {"edge", "istio-system"}, "None": {"istio-system"},
	} {
		access := map[string]any{"scope": scope}
		if scope == "Namespaces" {
			access["namespaces"] = []any{"edge"}
		}
		var got []string
		for _, kind := range []string{"ClusterRole", "Role"} {
			for _, role := range renderWith[rbacv1.Role](t, "istiod", kind, map[string]any{"secretAccess": access}) {
				if slices.ContainsFunc(role.Rules, coversSecrets) {
					got = append(got, role.Namespace)
				}
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("scope %s gives access in %q, want %q", scope, got, want)
		}
	}
}

// The webhook validates the implemented kinds and warns of the rest. The Gateway API's CRDs validate themselves.
func TestTheWebhooksCoverIstiosKindsOnly(t *testing.T) {
	type configuration = admissionv1.ValidatingWebhookConfiguration
	for _, chart := range []string{"base", "istiod"} {
		var rules []admissionv1.RuleWithOperations
		for _, c := range render[configuration](t, chart, "ValidatingWebhookConfiguration") {
			for _, webhook := range c.Webhooks {
				rules = append(rules, webhook.Rules...)
			}
		}
		for kind := range kinds.All() {
			for _, version := range kind.Versions {
				covered := slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
					return covers(rule.APIGroups, kind.Group()) && covers(rule.APIVersions, version) &&
						covers(rule.Resources, kind.Resource.Resource) &&
						covers(rule.Operations, admissionv1.Create) && covers(rule.Operations, admissionv1.Update)
				})
				if want := kinds.IsIstio(kind.Group()); covered != want {
					t.Errorf("chart %s validates %s %s: %t, want %t", chart, kind.GroupKind(), version, covered, want)
				}
			}
		}
	}
}

func TestEachCRDAgreesWithItsRow(t *testing.T) {
	defined := map[*kinds.Kind]bool{}
	for _, crd := range shippedCRDs(t) {
		kind := kinds.Find(func(k *kinds.Kind) bool { return k.Resource.GroupResource().String() == crd.Name })
		if kind == nil {
			t.Errorf("%s has no row", crd.Name)
			continue
		}
		defined[kind] = true
		clusterScoped := crd.Spec.Scope == apiextensionsv1.ClusterScoped
		if !kind.Optional || kind.Name != crd.Spec.Names.Kind || kind.ClusterScoped != clusterScoped {
			t.Errorf("%s defines kind %s with scope %s, and has row %+v",
				crd.Name, crd.Spec.Names.Kind, crd.Spec.Scope, kind)
		}
		var served []string
		for _, version := range crd.Spec.Versions {
			if version.Served {
				served = append(served, version.Name)
			}
		}
		unlisted := func(version string) bool { return !slices.Contains(kind.Versions, version) }
		if !slices.Contains(served, kind.Resource.Version) || slices.ContainsFunc(served, unlisted) {
			t.Errorf("%s serves %v, and its row watches %s of %v",
				crd.Name, served, kind.Resource.Version, kind.Versions)
		}
	}
	for kind := range kinds.All() {
		if kind.Optional && kind.Support != kinds.Unwatched && !defined[kind] {
			t.Errorf("%s is watched, and the base chart has no CRD for it", kind.GroupKind())
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
