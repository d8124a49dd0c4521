package installer

import (
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

// threeGateways is an input that Istio's installer takes too.
const threeGateways = `{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator, spec: {profile: ambient,
  components: {
    ingressGateways: [{name: istio-ingressgateway, enabled: true},
      {name: inner, namespace: default, label: {istio: inner, tier: "1"}, k8s: {
        serviceAnnotations: {example.com/internal: "true"}, hpaSpec: {minReplicas: 2, maxReplicas: 3},
        service: {ports: [{name: web, port: 8000, targetPort: 8080}], loadBalancerSourceRanges: [10.0.0.0/8]}}}],
    egressGateways: [{name: out, enabled: true}]}}}`

func TestGatewayInputReachesObjects(t *testing.T) {
	const ingress, inner = "Deployment istio-system/istio-ingressgateway", "Deployment default/inner"
	type has = map[string][]string
	for name, c := range map[string]struct {
		words []string
		want  has
	}{
		"names, labels and ports are Istio's": {[]string{threeGateways}, has{
			ingress: {`"matchLabels":{"app":"istio-ingressgateway","istio":"ingressgateway"}`, `"proxy","router"`,
				"docker.io/istio/proxyv2:1.32.0-distroless", `"sidecar.istio.io/inject":"false"`, "!templates",
				"istio-ingressgateway-service-account", "UNPRIVILEGED_POD", "istio-ingressgateway-ca-certs", "preStop"},
			inner: {`"matchLabels":{"app":"istio-ingressgateway","istio":"inner","tier":"1"}`, `"containerPort":8080`},
			"Service istio-system/istio-ingressgateway": {"LoadBalancer",
				`"port":443,"protocol":"TCP","targetPort":8443`},
			"Service default/inner":                 {`"port":8000`, "!443", "10.0.0.0/8", "example.com/internal"},
			"Service istio-system/out":              {"ClusterIP", `"istio":"egressgateway"`, "!15021"},
			"PodDisruptionBudget default/inner":     {`"minAvailable":1`, `"tier":"1"`},
			"HorizontalPodAutoscaler default/inner": {`"maxReplicas":3`},
			"RoleBinding default/inner-sds":         {"inner-service-account"},
		}},
		"the mesh's settings, with no control plane in the input": {[]string{`{spec: {profile: empty, revision: blue,
  meshConfig: {trustDomain: example.com, defaultConfig: {gatewayTopology: {numTrustedProxies: 2}}},
  components: {ingressGateways: [{tag: "1.31.2"}]},
  values: {global: {istioNamespace: istio-system, multiCluster: {clusterName: east}, imagePullSecrets: [registry]}}}}`},
			has{ingress: {"istiod-blue.istio-system.svc:15012", `"TRUST_DOMAIN","value":"example.com"`,
				`"value":"east"`,
				"numTrustedProxies", "proxyv2:1.31.2-distroless", `{"name":"registry"}`, `"name":"istio-blue"`}}},
		"values": {[]string{`{spec: {profile: empty, values: {gateways: {istio-ingressgateway: {enabled: true,
  type: NodePort, autoscaleEnabled: false, replicaCount: 3, runAsRoot: true, env: {A: 1}, rollingMaxSurge: 2,
  resources: {limits: {cpu: 3}}, ingressPorts: [{name: more, port: 9}], serviceAccount: {annotations: {a: b}},
  secretVolumes: [{name: own, secretName: keys, mountPath: /keys}], configVolumes: [{name: c, configMapName: map}]}}}}}`},
			has{
				ingress: {`"replicas":3`, `"runAsUser":0`, "!UNPRIVILEGED_POD", `"A","value":"1"`, `"maxSurge":2`,
					`"limits":{"cpu":"3","memory":"1Gi"}`, `"/keys"`, "!-ca-certs", `"name":"map"`},
				"Service istio-system/istio-ingressgateway": {"NodePort", `"port":9`,
					`"port":80`},
				"ServiceAccount istio-system/istio-ingressgateway-service-account": {`"a":"b"`},
			}},
		"k8s fields and overlays": {[]string{`{spec: {profile: empty, components: {ingressGateways: [{k8s: {
  env: [{name: CA_ADDR, value: mine}], readinessProbe: {failureThreshold: 7},
  podAnnotations: {proxy.istio.io/config: "terminationDrainDuration: 9s"},
  overlays: [{kind: Deployment, name: istio-ingressgateway, patches: [
    {path: "spec.template.spec.containers.[name:istio-proxy].args[-1]", value: --concurrency=1},
    {path: "spec.template.spec.containers.[name:istio-proxy].ports.[containerPort:8080].hostPort", value: 80},
    {path: "spec.template.spec.containers[0].lifecycle.preStop.exec.command", value: [wait]}]}]}}]}}}`},
			has{ingress: {`"CA_ADDR","value":"mine"`, `!"CA_ADDR","value":"istiod`, `"failureThreshold":7,"httpGet"`,
				"!EXIT_ON_ZERO", `"default:info","--concurrency=1"`, `"hostPort":80`, `"wait"`, "!sleep"}}},
		"an external CA": {[]string{"profile=ambient", "components.ingressGateways[0].enabled=true",
			"values.global.caAddress=csr.example:443", "values.pilot.env.ENABLE_CA_SERVER=false"},
			has{
				ingress:                          {`"CA_ADDR","value":"csr.example:443"`},
				"DaemonSet istio-system/ztunnel": {`"CA_ADDRESS","value":"csr.example:443"`},
				"Deployment istio-system/istiod": {`"secretName":"istiod-tls"`, `"/var/run/secrets/istiod/ca"`},
			}},
		"injection": {[]string{"profile=empty", "components.ingressGateways[0].enabled=true",
			"values.gateways.istio-ingressgateway.injectionTemplate=gateway"},
			has{ingress: {`"image":"auto"`, `"inject.istio.io/templates":"gateway"`, `!inject":"false"`, "!CA_ADDR"}}},
	} {
		t.Run(name, func(t *testing.T) {
			objects, warnings := rendered(t, "", c.words...)
			same(t, "warnings", "", warnings)
			for object, parts := range c.want {
				for _, part := range parts {
					if text, lacks := strings.CutPrefix(part, "!"); objects[object] == "" ||
						strings.Contains(objects[object], text) == lacks {
						t.Errorf("%s fails %s: %s", object, part, objects[object])
					}
				}
			}
		})
	}
}

func TestBadGatewayInput(t *testing.T) {
	for fields, want := range map[string]string{
		"{name: a}, {name: a}": "components.ingressGateways[name:a]: there are two gateways of that name",
		"{name: A.b}":          "components.ingressGateways[name:A.b].name: must be",
		"{namespace: A}":       "components.ingressGateways[name:istio-ingressgateway].namespace",
		"{name: a, k8s: {hpaSpec: {minReplicas: 8}}}": "[name:a].k8s.hpaSpec: minReplicas is 8, which is more " +
			"than the maxReplicas of 5",
		"{name: a, k8s: {overlays: [{kind: Service, name: b}]}}": "ingressGateways[name:a] has no Service b",
		"{name: a, k8s: {podAnnotations: {proxy.istio.io/config: x}}}": "[name:a]: the annotation " +
			"proxy.istio.io/config",
	} {
		_, err := Generate(io.Discard,
			input(t, "{spec: {profile: empty, components: {ingressGateways: ["+fields+"]}}}"),
			false)
		wantError(t, err, want)
	}
	_, err := Generate(io.Discard, input(t, "profile=empty", "values.gateways.istio-egressgateway.enabled=true",
		"values.gateways.istio-egressgateway.injectionTemplate=mine"), false)
	wantError(t, err, `injectionTemplate: Mizzen has only the template "gateway"`)
}

func TestDoubtfulGatewayInput(t *testing.T) {
	for fields, want := range map[string]string{
		"{name: a, k8s: {service: {ports: [{name: web, port: 80}]}}}": "[name:a].k8s.service.ports: port 80 leads to",
		"{name: a}, {name: b}":                   "[name:b].label: the gateways a and b in namespace istio-system",
		"{name: a, label: {tier: x}}, {name: b}": "share pods",
	} {
		_, warnings := rendered(t, "", "{spec: {profile: empty, components: {ingressGateways: ["+fields+"]}}}")
		wantText(t, warnings, want)
	}
}

func TestGatewaysComeAndGo(t *testing.T) {
	w := newFixture(t)
	exists := func(name string) bool { return w.get("Deployment.apps", name) != nil }
	w.stuck, w.timeout = []string{"inner"}, time.Millisecond
	_, err := w.try("install", threeGateways)
	wantError(t, err, "Ingress gateways: gave up", "Deployment default/inner")
	wantText(t, w.progress(), "finished ztunnel: true", "skipped Egress gateways")
	w.stuck, w.timeout = nil, testTimeout
	w.do("upgrade")
	w.refused([]string{"upgrade", "components.ingressGateways[name:inner].label.tier=2"},
		"selects its pods by app=istio-ingressgateway,istio=inner,tier=1", "[name:inner].label")
	plan := w.do("upgrade", "components.ingressGateways[name:inner].enabled=false")
	wantText(t, changes(plan), "prune Deployment default/inner", "prune Service default/inner")
	same(t, "warnings", nil, plan.Warnings)

	// Files of gateways alone change neither the mesh nor one another.
	file := func(name, fields string) string {
		return fmt.Sprintf(`{spec: {profile: empty, components: {ingressGateways: [{name: %s, %s}]}}}`, name, fields)
	}
	mesh := w.versions()
	w.do("install", file("a", "namespace: doors"))
	w.do("install", file("b", "namespace: doors"))
	same(t, "a second install is idle", true, w.do("install", file("a", "namespace: doors")).Empty())
	same(t, "an upgrade of the mesh is idle", true, w.do("upgrade").Empty())
	w.do("uninstall", file("a", "namespace: doors"))
	same(t, "what exists", []bool{false, true}, []bool{exists("doors/a"), exists("doors/b")})
	w.do("install", file("b", "namespace: doors, enabled: false"))
	same(t, "a gateway that is turned off exists", false, exists("doors/b"))
	now := w.versions()
	maps.DeleteFunc(now, func(name, _ string) bool { return strings.Contains(name, "mizzen-install.") })
	same(t, "the mesh's objects", mesh, now)
	w.do("uninstall")
	w.wantNothingLeft()
}

func TestATakeoverKeepsTheAddressesOfGateways(t *testing.T) {
	run := func(t *testing.T, theirs []*unstructured.Unstructured) {
		w := newFixture(t)
		w.applyAs(cluster.FieldManager, theirs)
		addresses := func() (all []any) {
			for _, name := range []string{"istio-system/istio-ingressgateway", "default/inner", "istio-system/out"} {
				service := w.get("Service", name)
				all = append(all, service.GetUID(), service.Object["spec"],
					tree.Get[any](w.get("Deployment.apps", name).Object, "spec", "selector"))
			}
			return all
		}
		before := addresses()
		w.refused([]string{"install", threeGateways, "components.ingressGateways[1].k8s=null"},
			`the annotation example.com/internal of Service default/inner from "true" to ""`,
			`the loadBalancerSourceRanges of Service default/inner`, `from "web 8000:8080" to "http2 80:8080`)

		without := must(w.plan("install"))(t)
		w.check(without.Err())
		wantText(t, strings.Join(without.Takeover.Kept, ","), "the gateway in Deployment default/inner")
		same(t, "whether a gateway is listed as a leftover", false,
			strings.Contains(strings.Join(without.Takeover.Left, ","), "inner"))

		plan := w.do("install", threeGateways)
		wantText(t, strings.Join(plan.Takeover.Replaced, ","), "Deployment default/inner", "Service istio-system/out")
		same(t, "the Services and the selectors", before, addresses())

		w.applyAs(cluster.FieldManager, theirs)
		w.do("uninstall")
		same(t, "the Services and the selectors, given back", before, addresses())
	}
	t.Run("from a stand-in", func(t *testing.T) { run(t, likeIstio(t, threeGateways)) })
	t.Run("from Istio's istioctl", func(t *testing.T) {
		if os.Getenv("ISTIOCTL_BIN") == "" {
			t.Skip("needs Istio: set ISTIOCTL_BIN")
		}
		file := filepath.Join(t.TempDir(), "istio.yaml")
		if err := os.WriteFile(file, []byte(threeGateways), 0o600); err != nil {
			t.Fatal(err)
		}
		run(t, objectsIn(t,
			string(must(exec.Command(os.Getenv("ISTIOCTL_BIN"), "manifest", "generate", "-f", file).Output())(t))))
	})
}

func TestATakeoverKeepsInjectedGateways(t *testing.T) {
	w := newFixture(t)
	w.applyAs(cluster.FieldManager, likeIstio(t))
	w.create(`{apiVersion: v1, kind: Namespace, metadata: {name: injecting}}`)
	client, namespace := must(cluster.New(w.config))(t), w.get("Namespace", "injecting")
	w.check(client.Patch(t.Context(), namespace, []byte(`{"metadata": {"labels": {"istio-injection": "enabled"}}}`)))
	defer func() { w.check(client.Patch(t.Context(), namespace, []byte(`{"metadata": {"labels": null}}`))) }()
	putGateway := func(name, templates, tag string) {
		w.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: injecting,
  annotations: {inject.istio.io/templates: %q, sidecar.istio.io/status: "{}"}},
  spec: {containers: [{name: istio-proxy, image: "docker.io/istio/proxyv2:%s"}]}}`, name, templates, tag))
	}
	putGateway("plain", "gateway", "1.32.0")
	plan := must(w.plan("install"))(t)
	w.check(plan.Err())
	wantText(t, strings.Join(plan.Takeover.Kept, "\n"), "1 pods of gateways that you deploy")

	putGateway("custom", "gateway,spire", "1.26.0")
	w.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: idle, namespace: injecting}, spec: {replicas: 0,
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)
	w.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-sidecar-injector, namespace: istio-system,
  labels: {` + labelPartOf + `: istio}}, data: {values: "sidecarInjectorWebhook: {templates: {gateway: mine}}"}}`)
	plan = must(w.plan("install"))(t)
	wantError(t, plan.Err(), "proxyv2:1.26.0 is older than")
	same(t, "what is not implemented", []string{
		"sidecar injection, in the Deployments: injecting/idle", `the injection template "spire": injecting/custom`,
		"the template for gateways in ConfigMap istio-system/istio-sidecar-injector: injecting/custom, injecting/plain",
	}, plan.Takeover.Unimplemented)
}
