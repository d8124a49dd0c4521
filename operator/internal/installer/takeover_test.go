package installer

import (
	"context"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/manifests"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
)

// likeIstio renders our own charts, relabelled and with a setting that ours lack, to stand in for Istio's.
func likeIstio(t *testing.T, words ...string) (objects []*unstructured.Unstructured) {
	var text strings.Builder
	must(Generate(&text, input(t, slices.Concat(words, noCRDs, []string{"values.pilot.env.PILOT_TRACE_SAMPLING=1"})...),
		false))(t)
	relabelled := strings.NewReplacer("part-of: mizzen", "part-of: istio", "failurePolicy: Fail",
		"failurePolicy: Ignore").Replace(text.String())
	return objectsIn(t, relabelled+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: values, namespace: istio-system, labels: {"+
		labelPartOf+": istio}}}")
}

// applyAs installs objects as another tool would, and gives the mesh a root.
func (w *fixture) applyAs(manager string, objects []*unstructured.Unstructured) {
	client := must(cluster.New(w.config))(w)
	w.create(`{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}`)
	for _, object := range objects {
		if ref := cluster.RefOf(object); !ref.IsCRD() {
			if manager == "helm" {
				object = object.DeepCopy()
				object.SetAnnotations(map[string]string{helmRelease: "mesh"})
			}
			resource := w.dynamic.Resource(must(client.Resource(ref, object.GroupVersionKind().Version))(w)).
				Namespace(ref.Namespace)
			must(resource.Apply(w.Context(), ref.Name, object,
				metav1.ApplyOptions{FieldManager: manager, Force: true}))(w)
		}
	}
	w.rollOut(system, "daemonsets", "istio-cni-node")
	w.check(w.patchPod(`{"metadata": {"labels": {"istio.io/dataplane-mode": "ambient"}}}`))
	w.giveRoot()
}

func (w *fixture) giveRoot() {
	if w.get("ConfigMap", "istio-system/istio-ca-root-cert") != nil {
		return
	}
	root := must(pki.NewRoot(pkix.Name{Organization: []string{"cluster.local"}}))(w)
	secrets := w.typed.CoreV1().Secrets(system)
	_ = secrets.Delete(w.Context(), pki.SelfSignedSecret, metav1.DeleteOptions{}) // An earlier test's.
	must(secrets.Create(w.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: pki.SelfSignedSecret}, Data: root,
	}, metav1.CreateOptions{}))(w)
	w.create(
		fmt.Sprintf(
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-ca-root-cert, namespace: istio-system}, data: {root-cert.pem: %q}}`, root[pki.RootFile]))
}

func (w *fixture) patchPod(patch string) error {
	_, err := w.typed.CoreV1().Pods(metav1.NamespaceDefault).
		Patch(w.Context(), "app", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// takeOverAndGoBack checks that a takeover ends as a fresh install does, and that going back restores what Istio had.
func (w *fixture) takeOverAndGoBack(from string, installIstio func()) {
	w.do("install")
	fresh := w.state()
	w.reset()
	installIstio()
	istio := w.state()

	plan := w.do("install")
	t := plan.Takeover
	wantText(w, fmt.Sprintln(t.From, t.Kept), from, "the root in Secret istio-system/istio-ca-secret",
		"1 pods in the mesh")
	wantText(w, strings.Join(t.Replaced, ","), istiod, agent, ztunnel)
	wantText(w, strings.Join(t.Left, ","), "ConfigMap istio-system/values")
	now := w.state()
	for name, object := range fresh {
		if !strings.Contains(name, "mizzen-install") {
			same(w, name+", taken over", object, now[name])
		}
	}
	same(w, "a second install is idle", true, w.do("install").Empty())

	installIstio()
	w.writes = nil
	plan = w.do("uninstall")
	same(w, "pods are released on the way back", false, plan.Releases)
	wantText(w, strings.Join(w.writes, "\n"), "PATCH /apis/apps/v1/namespaces/istio-system/daemonsets/mizzen-hand-back",
		"DELETE /apis/apps/v1/namespaces/istio-system/daemonsets/mizzen-hand-back")
	now = w.state()
	for name := range now {
		if istio[name] == nil {
			w.Errorf("%s is left", name)
		}
	}
	for name, object := range istio {
		if now[name] == nil {
			w.Errorf("Istio's %s is gone", name)
		}
		same(w, name+", given back", tree.Get[any](object, "spec", "template"),
			tree.Get[any](now[name], "spec", "template"))
	}
}

func TestTakeoverAndTheWayBack(t *testing.T) {
	w := newFixture(t)
	objects, manager := likeIstio(t), "helm"
	w.takeOverAndGoBack("installed by Helm as mesh", func() {
		w.applyAs(manager, objects)
		manager = cluster.FieldManager
	})
}

func TestTakeoverFromIstiosOwnCharts(t *testing.T) {
	t.Run("istioctl", func(t *testing.T) {
		if os.Getenv("ISTIOCTL_BIN") == "" {
			t.Skip("needs Istio: set ISTIOCTL_BIN")
		}
		w := newFixture(t)
		objects := objectsIn(t,
			string(must(exec.Command(os.Getenv("ISTIOCTL_BIN"), "manifest", "generate", "--set", "profile=ambient").
				Output())(t)))
		w.takeOverAndGoBack("installed by istioctl", func() { w.applyAs(cluster.FieldManager, objects) })
	})
	// Helm 3 has only the second way.
	for name, serverSide := range map[string]string{
		"helm with server-side apply": "true", "helm with patches": "false",
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := exec.LookPath("helm"); err != nil || os.Getenv("ISTIO_SOURCE") == "" {
				t.Skip("needs Istio's charts and helm 4: set ISTIO_SOURCE")
			}
			w := newFixture(t)
			kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
			admin := must(server.AddUser(envtest.User{Name: "helm", Groups: []string{"system:masters"}}, nil))(t)
			w.check(os.WriteFile(kubeconfig, must(admin.KubeConfig())(t), 0o600))
			w.create(`{apiVersion: v1, kind: Namespace, metadata: {name: istio-system}}`)
			w.check(w.typed.CoreV1().Secrets(system).
				DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			crds := strings.Join(must(render.IstioCRDs(manifests.FS))(t), ",")
			verb := []string{"install", "--server-side=" + serverSide}
			w.takeOverAndGoBack("installed by Helm as istio-base, istio-cni, istiod, ztunnel", func() {
				for release, chart := range map[string]string{
					"istio-base": "base", "istiod": "istio-control/istio-discovery", "istio-cni": "istio-cni",
					"ztunnel": "ztunnel",
				} {
					helm := exec.Command("helm",
						append(verb, release, filepath.Join(os.Getenv("ISTIO_SOURCE"), "manifests/charts", chart),
							"--kubeconfig", kubeconfig, "-n", system, "--set",
							"profile=ambient,base.excludedCRDs={"+crds+"}")...)
					if output, err := helm.CombinedOutput(); err != nil {
						t.Fatalf("%s: %v\n%s", helm, err, output)
					}
				}
				w.applyAs("", nil)
				verb = []string{"upgrade", "--force-replace", "--server-side=false"}
			})
		})
	}
}

func TestATakeoverThatWouldBreakSomethingIsRefused(t *testing.T) {
	w := newFixture(t)
	w.define(networking, "Sidecar", "sidecars")
	w.define(networking, "EnvoyFilter", "envoyfilters")
	w.define(security, "AuthorizationPolicy", "authorizationpolicies")
	w.define(gatewayAPI, "Gateway", "gateways")
	w.applyAs(cluster.FieldManager, likeIstio(t, "meshConfig.trustDomain=example.com", "values.cni.cniBinDir=/bin"))
	w.refused([]string{"install"}, `meshConfig.trustDomain from "example.com" to "cluster.local"`,
		`values.cni.cniBinDir from "/bin"`)
	install := []string{"install", "meshConfig.trustDomain=example.com", "values.cni.cniBinDir=/bin"}
	w.refused(append(install, `{spec: {values: {cni: {excludeNamespaces: [default]}}}}`),
		"would leave it: default/app (its namespace is excluded)")

	const pod = `spec: {containers: [{name: main, image: main}]}`
	filter := func(name, patch string) string {
		return `{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: ` + name +
			`, namespace: default},
  spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}], configPatches: [` +
			patch + `]}}`
	}
	for _, text := range []string{
		`{apiVersion: v1, kind: Namespace, metadata: {name: legacy, labels: {istio-injection: enabled}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: old, namespace: default, annotations: {sidecar.istio.io/status: "{}"}}, ` + pod + `}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: edge, namespace: default, labels: {operator.istio.io/component: IngressGateways}}, ` + pod + `}`,
		`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shy, namespace: default}, spec: {selector: {matchLabels: {app: shy}}, template: {
			metadata: {labels: {app: shy, istio.io/dataplane-mode: ambient}, annotations: {ambient.istio.io/redirection: disabled}}, ` + pod + `}}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: remote, namespace: istio-system, labels: {istio/multiCluster: "true"}}}`,
		`{apiVersion: networking.istio.io/v1, kind: Sidecar, metadata: {name: web, namespace: default}, spec: {}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: ask, namespace: default}, spec: {action: CUSTOM, rules: [{}]}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: fine, namespace: default}, spec: {action: DENY}}`,
		filter("idle", "{applyTo: CLUSTER, match: {cluster: {name: none}}, patch: {operation: REMOVE}}"),
		filter("port", "{applyTo: LISTENER, patch: {operation: ADD, value: {name: more}}}"),
		gateway("east", "istio-east-west"), gateway("waypoint", waypointClass), gateway("theirs", "another-vendor"),
	} {
		w.create(text)
		defer func() {
			object := objectsIn(t, text)[0]
			// Nothing here would finish its deletion.
			if client := must(cluster.New(w.config))(t); object.GetKind() == "Namespace" {
				w.check(client.Patch(t.Context(), object, []byte(`{"metadata": {"labels": null}}`)))
			} else {
				w.check(client.Delete(t.Context(), must(client.Get(t.Context(), cluster.RefOf(object)))(t),
					cluster.Real))
			}
		}()
	}
	w.refused(install, "does not implement", "--force")
	plan := must(w.plan(install[0], append(install[1:], "--force")...))(t)
	w.check(plan.Err())
	same(t, "what is not implemented", []string{
		"Gateways of the class istio-east-west: default/east",
		"Sidecar.networking.istio.io: default/web",
		"a CUSTOM policy that ztunnel ignores: default/ask",
		"an EnvoyFilter with a patch that Mizzen cannot apply: default/port",
		"other clusters, in the Secrets: istio-system/remote",
		"sidecar injection, in the namespaces: legacy",
		"sidecars: default/old",
		"staying in the mesh in spite of ambient.istio.io/redirection=disabled, in the Deployments: default/shy",
	}, plan.Takeover.Unimplemented)
	wantText(t, strings.Join(plan.Takeover.Kept, "\n"), "2 AuthorizationPolicy", "1 waypoints")
	wantText(t, strings.Join(plan.Warnings, "\n"), "default/idle: spec.configPatches[0] matches nothing")

	secrets := w.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Namespace(system)
	w.check(secrets.Delete(t.Context(), pki.SelfSignedSecret, metav1.DeleteOptions{}))
	w.refused(install, "a root that no proxy trusts")
}

func TestATakeoverKeepsAnExternalCA(t *testing.T) {
	w := newFixture(t)
	const external = `{spec: {values: {global: {caAddress: "csr.cert-manager.svc:443"},
  pilot: {env: {ENABLE_CA_SERVER: false}}}}}`
	w.applyAs(cluster.FieldManager, likeIstio(t, external))
	secrets := w.dynamic.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).Namespace(system)
	w.check(secrets.Delete(t.Context(), pki.SelfSignedSecret, metav1.DeleteOptions{}))
	w.refused([]string{"install"}, `ENABLE_CA_SERVER from "false" to "true"`,
		`caAddress from "csr.cert-manager.svc:443" to ""`)
	plan := must(w.plan("install", external))(t)
	w.check(plan.Err())
	wantText(t, fmt.Sprint(plan.Takeover.Kept), "the external CA")
}

func TestATakeoverKeepsTheSettingsThatPoliciesRelyOn(t *testing.T) {
	w := newFixture(t)
	const strict = `{spec: {meshConfig: {pathNormalization: {normalization: MERGE_SLASHES}, serviceEntryVisibility: {defaultVisibility: NAMESPACE},
  localityLbSetting: {enabled: false}, defaultVirtualServiceExportTo: ["."], accessLogFile: /dev/stdout, extensionProviders: [
    {name: login, envoyExtAuthzHttp: {service: a.example.com, port: 80}}, {name: spans, zipkin: {service: b.example.com, port: 80}}]}, values: {pilot: {env: {PILOT_SCOPE_GATEWAY_TO_NAMESPACE: true}}}}}`
	w.applyAs(cluster.FieldManager, likeIstio(t, strict))
	w.refused([]string{"install"}, `ExportTo from "." to "*"`, `TO_NAMESPACE from "true" to "false"`,
		`normalization from "MERGE_SLASHES" to "BASE"`, `localityLbSetting from`,
		`serviceEntryVisibility from "{\"defaultVisibility\":\"NAMESPACE\"}" to ""`)
	w.refused([]string{"install"}, `extensionProviders.login.service from "a.example.com" to ""`)
	wantText(t, strings.Join(must(w.plan("install"))(t).Warnings, "\n"),
		`has accessLogFile, the provider "spans", and the plan does not`)
	plan := must(w.plan("install", strict))(t)
	w.check(plan.Err())
	if warnings := strings.Join(plan.Warnings, "\n"); strings.Contains(warnings, "accessLogFile") {
		t.Errorf("with the same settings, the plan warns: %s", warnings)
	}
}

func TestATakeoverKeepsAClasssPatchForServices(t *testing.T) {
	w := newFixture(t)
	const internal = "values.gatewayClasses.istio.service.spec.type=ClusterIP"
	w.applyAs(cluster.FieldManager, likeIstio(t, internal))
	w.refused([]string{"install"},
		`values.gatewayClasses.istio.service from "{\"spec\":{\"type\":\"ClusterIP\"}}" to ""`)
	w.check(must(w.plan("install", internal))(t).Err())
}

// define makes a kind known for the length of the test, which is far quicker without its schema.
func (w *fixture) define(group, kind, plural string) {
	name := plural + "." + group
	if w.get("CustomResourceDefinition.apiextensions.k8s.io", name) != nil {
		return
	}
	older := "v1beta1"
	if kind == "EnvoyFilter" {
		older = "v1alpha3"
	}
	w.create(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: %s, annotations: {api-approved.kubernetes.io: unapproved}},
		spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [
			{name: v1, served: true, storage: true, %s}, {name: %[6]s, served: true, storage: false, %[5]s}]}}`,
		name, group, kind, plural,
		"schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}", older))
	w.await(kind+" is served", func() bool {
		_, err := must(cluster.New(w.config))(w).Resource(cluster.Ref{Group: group, Kind: kind})
		return err == nil
	})
	definition := w.get("CustomResourceDefinition.apiextensions.k8s.io", name)
	w.Cleanup(func() { w.check(must(cluster.New(w.config))(w).Delete(context.Background(), definition, cluster.Real)) })
}

func gateway(name, class string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: %s, namespace: default},
		spec: {gatewayClassName: %s, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}}`, name, class)
}
