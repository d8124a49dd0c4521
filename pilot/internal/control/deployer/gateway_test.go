package deployer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

var (
	edge   = model.Key{Namespace: "shop", Name: "edge"}
	params = model.Key{Namespace: "shop", Name: "params"}
)

// fixture has the Gateway shop/edge, with these of its parts in YAML.
type fixture struct {
	meta, spec, values, mesh string
	patches                  map[string]string
	// listeners makes it an ingress gateway.
	listeners string

	revision, namespaceRevision, defaultRevision string
}

func (w fixture) start(t *testing.T) *Gateways {
	t.Helper()
	install := model.DefaultInstall()
	install.Revision = cmp.Or(w.revision, install.Revision)
	mesh := derive.New(install, policy.Options{})
	in := mesh.Inputs
	g := New(Sources{in, mesh.Settings, mesh.Cache, mesh.Ingresses},
		Options{Deploy: true, CopyMetadata: true, RootConfigMap: "roots"})
	manifest.Clear(in)
	in.Namespaces.Set(model.Key{Name: "shop"},
		model.Namespace{Labels: krt.NewLabels(map[string]string{config.LabelRevision: w.namespaceRevision})})
	meshSettings, err := config.ParseMesh(w.mesh)
	if err != nil {
		t.Fatal(err)
	}
	in.Mesh.Set(install.MeshConfigMap(), meshSettings)
	if w.defaultRevision != "" {
		g.DefaultRevision.Set(model.Key{}, w.defaultRevision)
	}
	if w.patches != nil {
		w.spec = "infrastructure: {parametersRef: {group: '', kind: ConfigMap, name: params}}"
		g.Parameters.Set(params,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "params"}, Data: w.patches})
	}
	g.System.Set(proxypod.ValuesConfigMaps(install)[1],
		&corev1.ConfigMap{Data: map[string]string{"values": cmp.Or(w.values, "global: {proxy: {image: a/b}}")}})
	gateway, class := &gatewayv1.Gateway{}, "istio"
	if w.listeners == "" {
		class, w.listeners = "istio-waypoint", "{name: mesh, port: 15008, protocol: HBONE}"
	}
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {namespace: shop, name: edge, uid: u, %s},
  spec: {gatewayClassName: %s, listeners: [%s], %s}}`, w.meta, class, w.listeners, w.spec), gateway); err != nil {
		t.Fatal(err)
	}
	g.Gateways.Set(edge, gateway)
	seen, _ := model.NewGateway(gateway)
	in.Gateways.Set(edge, seen)
	return g
}

func result[V any](g *Gateways, from *krt.Collection[model.Key, V]) (value V, present bool) {
	g.mesh.Inputs.Graph.Flush()
	g.mesh.Inputs.Graph.Read(func(ctx *krt.Context) { value, present = from.Fetch(ctx, edge) })
	return value, present
}

const web = "{name: web, port: 80, protocol: HTTP}"

func TestWhatShapesTheObjects(t *testing.T) {
	// Each wants text in the JSON of a kind or, after a "!", its absence.
	type has = map[*Kind][]string
	scraped := has{deployments: {
		`"prometheus.io/path":"/stats/prometheus","prometheus.io/port":"15020","prometheus.io/scrape":"true"`,
		`"containerPort":15020`, `"containerPort":15090,"name":"http-envoy-prom"`, `"service.istio.io/canonical-name"`,
	}}
	for name, c := range map[string]struct {
		fixture
		want has
	}{
		"nothing": {want: has{
			deployments: {`"sleep":{"seconds":2}`, "EXIT_ON_ZERO", "istiod.istio-system.svc:15012", `"name":"roots"`,
				"!replicas", `"runAsUser":1337`},
			services: {"PreferClose", `"port":15008`, `"uid":"u"`}, autoscalers: {"!name"}, budgets: {"!name"},
		}},
		"a waypoint can be scraped":         {want: scraped},
		"an ingress gateway can be scraped": {fixture{listeners: web}, scraped},
		"the values of Istio's chart": {
			fixture{values: `{"global": {"hub": "h", "tag": 1.5, "variant": "distroless", "proxy": {"image": "proxyv2"}, "platform": "openshift", "network": "east",
			"waypoint": {"resources": {"limits": {"cpu": null, "memory": "1Gi"}, "requests": {"cpu": 0}}}}, "pilot": {}}`},
			has{deployments: {`"h/proxyv2:1.5-distroless"`, `"limits":{"memory":"1Gi"},"requests":{"cpu":"0"}`,
				"!runAsUser", `"ISTIO_META_NETWORK","value":"east"`}},
		},
		"the mesh settings": {
			fixture{
				revision: "b", meta: "labels: {istio.io/rev: b}",
				mesh: `{trustDomain: td, defaultConfig: {terminationDrainDuration: 9s, proxyMetadata: {A: 'b: "c', POD_NAME: x}}}`,
			},
			has{deployments: {`"TRUST_DOMAIN","value":"td"`, `"A","value":"b: \"c"`, `!"value":"x"`, "!EXIT_ON_ZERO",
				`\"9s\"`, `\"istiod-b.istio-system.svc:15012\"`}},
		},
		"Envoy's runtime flag": {
			want: has{
				deployments: {
					`\"runtimeValues\":{\"envoy.reloadable_features.enable_send_rst_on_user_space_socket\":\"false\"}`,
				},
			},
		},
		"the mesh's runtime values join it": {
			fixture{mesh: `defaultConfig: {runtimeValues: {a: "1"}, runtime_values: {b: "2"}}`},
			has{deployments: {`{\"a\":\"1\",\"b\":\"2\",\"envoy.reloadable_features.enable_send_rst`,
				"!runtime_values"}},
		},
		"the Gateway's own metadata": {
			fixture{
				meta: "labels: {team: a}, annotations: {note: b, gateway.istio.io/name-override: other, " +
					"gateway.istio.io/service-account: acct, sidecar.istio.io/proxyImage: c/d}",
			},
			has{deployments: {`"team":"a"`, `"note":"b"`, "!name-override", `"name":"other"`,
				`"serviceAccountName":"acct"`, `"image":"c/d"`}, serviceAccounts: {`"name":"acct"`}},
		},
		"infrastructure replaces it": {
			fixture{
				meta: "labels: {team: a}, annotations: {note: b}",
				spec: "infrastructure: {labels: {tier: c, gateway.networking.k8s.io/gateway-name: x}}",
			},
			has{services: {"!team", `"tier":"c"`, `"note":"b"`, `!"x"`}},
		},
		"an ingress gateway": {
			fixture{
				listeners: web, spec: "addresses: [{value: 192.0.2.1}]",
				values: `{global: {network: east, proxy: {image: a/b, resources: {limits: {cpu: 3, memory: null}}},
					waypoint: {nodeSelector: {pool: mesh}}}}`,
			},
			has{
				deployments: {`"name":"edge-istio"`, `"proxy","router"`, "!serviceCluster", `"limits":{"cpu":"3"}`,
					"!pool",
					"ip_unprivileged_port_start", `"sleep":{"seconds":5}`, "EXIT_ON_ZERO", "!topology.istio.io/network",
					`"serviceAccountName":"edge-istio"`},
				services: {`"type":"LoadBalancer"`, `"loadBalancerIP":"192.0.2.1"`, "!PreferClose", "!15008",
					"!nodePort",
					`managed":"istio.io-gateway-controller"`, `dataplane-mode":"none"`,
					`{"appProtocol":"http","name":"web","port":80,"protocol":"TCP","targetPort":80}`},
			},
		},
		"an ingress gateway's settings": {
			fixture{
				listeners: web, spec: "addresses: [{value: 192.0.2.1}]",
				meta: "labels: {istio.io/dataplane-mode: ambient}, annotations: {networking.istio.io/service-type: " +
					"NodePort, proxy.istio.io/config: 'gatewayTopology: {numTrustedProxies: 2}'}",
				values: "{global: {proxy: {image: a/b}}, gateways: {securityContext: {fsGroup: 7}}}",
			},
			has{
				deployments: {"numTrustedProxies: 2", "EXIT_ON_ZERO", `"fsGroup":7`, "!sysctls", `!mode":"none"`},
				services:    {`"type":"NodePort"`, "!loadBalancerIP"},
			},
		},
		"an ingress gateway's own time to drain": {
			fixture{listeners: web, meta: "annotations: {proxy.istio.io/config: 'terminationDrainDuration: 1m'}"},
			has{deployments: {"!EXIT_ON_ZERO"}},
		},
		"the ports of listeners": {
			fixture{listeners: `{name: a.b, port: 443, protocol: HTTPS}, {name: second, port: 443, protocol: TLS},
				{name: a-b, port: 444, protocol: TCP}, {name: status-port, port: 445, protocol: TCP},
				{name: metrics, port: 15020, protocol: HTTP}, {name: health, port: 15021, protocol: HTTP},
				{name: ` + strings.Repeat("x", 62) + `.y, port: 446, protocol: TCP}`},
			has{services: {`"a-b","port":443`, "!second", `"a-b-444"`, `"status-port-445"`, "!15020", "!health",
				`"` + strings.Repeat("x", 62) + `"`}},
		},
		"patches": {
			fixture{patches: map[string]string{
				"deployment": "\ufeffspec:\r\n  replicas: 2\r\n  template: {spec: {containers: [{name: istio-proxy, " +
					"lifecycle: {preStop: {exec: {command: [x]}}}}]}}\r\n",
				"service": `{"spec": {"ports": [{"$patch": "delete", "port": 15021}]}}`, "podDisruptionBudget": "",
				"horizontalPodAutoscaler": "spec: {maxReplicas: 5}",
			}},
			has{deployments: {`"replicas":2`, `"image":"a/b"`, "!sleep"}, services: {"!15021", "15008"}, budgets: {
				"matchLabels",
			}, autoscalers: {`"maxReplicas":5`}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := c.start(t)
			plan, _ := result(g, g.Plans)
			texts := map[*Kind]string{}
			for _, object := range plan.objects {
				texts[object.Kind] = object.JSON
			}
			for kind, parts := range c.want {
				for _, part := range parts {
					if text, lacks := strings.CutPrefix(part, "!"); strings.Contains(texts[kind], text) == lacks {
						t.Errorf("the %s fails %s: %s%v", kind.Name, part, texts[kind], plan.Fault)
					}
				}
			}
		})
	}
}

func TestBadInputPlansNothingAndSaysWhy(t *testing.T) {
	patch := func(key, text string) fixture { return fixture{patches: map[string]string{key: text}} }
	for want, w := range map[string]fixture{
		"data.deployments: is not one of":               patch("deployments", "{}"),
		`data.deployment: unknown field "spec.replica"`: patch("deployment", "spec: {replica: 2}"),
		"spec.replicas of type int32":                   patch("deployment", "spec: {replicas: two}"),
		"ConfigMap shop/params: data.service: yaml:":    patch("service", "spec: {"),
		"expected a part of a Service":                  patch("service", "- a"),
		"64 KiB at most":                                patch("service", strings.Repeat("#\n", maxPatch)),
		"data.service: a patch may not change":          patch("service", "metadata: {namespace: kube-system}"),
		"data.serviceAccount: a patch may not change":   patch("serviceAccount", "kind: Secret"),
		"data.deployment: a patch may not change": patch("deployment",
			"metadata: {ownerReferences: null}"),
		"data.service: metadata.labels: a patch may not": patch("service", "metadata: {labels: null}"),
		"spec.template.metadata.labels: a patch may not": patch("deployment",
			"spec: {template: {metadata: {labels: {gateway.networking.k8s.io/gateway-name: x}}}}"),
		"data.deployment: cannot be merged": patch("deployment",
			"spec: {template: {spec: {containers: [{name: {}}, {name: {}}]}}}"),
		"parametersRef: expected group": {
			spec: "infrastructure: {parametersRef: {group: '', kind: Secret, name: params}}",
		},
		"spec.addresses[0]: expected either one": {listeners: web, spec: "addresses: [{type: NamedAddress, value: a}]"},
		"spec.addresses[1]: expected either one": {
			listeners: web, spec: "addresses: [{type: Hostname, value: a}, {value: 192.0.2.1}]",
		},
		"proxy.istio.io/config: expected settings": {listeners: web, meta: "annotations: {proxy.istio.io/config: a}"},
		"proxy.istio.io/config: gatewayTopology": {
			listeners: web, meta: "annotations: {proxy.istio.io/config: 'gatewayTopology: {numTrustedProxies: two}'}",
		},
		"istio-sidecar-injector: data.values: global.proxy.im": {values: "global: {hub: h}"},
		"mesh settings: defaultConfig":                         {mesh: "defaultConfig: {proxyMetadata: [a]}"},
	} {
		g := w.start(t)
		plan, _ := result(g, g.Plans)
		if _, works := result(g, g.Work); works || !strings.Contains(plan.Fault.Message, want) {
			t.Errorf("got work %v and the fault %q, want %q", works, plan.Fault.Message, want)
		}
	}
}

func TestNothingIsDecidedBeforeTheParametersAreRead(t *testing.T) {
	g := fixture{patches: map[string]string{}}.start(t)
	g.Parameters.Delete(params)
	_, works := result(g, g.Work)
	if _, reports := result(g, g.Statuses.Conditions); works || reports {
		t.Errorf("work %v, status %v", works, reports)
	}
	g.Parameters.Set(params, nil)
	if gateway, _ := result(g, g.Statuses.Conditions); !strings.Contains(gateway.Status.Conditions[0].Message,
		"ConfigMap shop/params does not exist") {
		t.Error(gateway.Status)
	}
}

func TestWhichRevisionControlsAGateway(t *testing.T) {
	const labelled = "labels: {istio.io/rev: b}"
	for _, c := range []struct {
		fixture
		ours bool
	}{
		{fixture{}, true}, {fixture{revision: "b"}, false},
		{fixture{meta: labelled}, false}, {fixture{meta: labelled, revision: "b", namespaceRevision: "c"}, true},
		{fixture{namespaceRevision: "b"}, false}, {fixture{namespaceRevision: "b", revision: "b"}, true},
		{fixture{defaultRevision: "b"}, false}, {fixture{defaultRevision: "b", revision: "b"}, true},
		{fixture{mesh: "discoverySelectors: [{matchLabels: {a: b}}]"}, false},
	} {
		g := c.start(t)
		if _, planned := result(g, g.Plans); planned != c.ours {
			t.Errorf("%+v: planned is %v", c.fixture, planned)
		}
	}
}

func TestARenamedGatewayKeepsItsOldPodsUntilTheNewAreReady(t *testing.T) {
	store := func(g *Gateways, o Object, available int64) {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON([]byte(o.JSON)); err != nil {
			t.Fatal(err)
		}
		object.Object["status"] = map[string]any{
			"replicas": int64(1), "updatedReplicas": int64(1), "availableReplicas": available,
		}
		live, err := o.Kind.NewLive(object)
		if err != nil {
			t.Fatal(err)
		}
		g.Live[o.Kind].Set(model.KeyOf(object), live)
	}
	for listeners, want := range map[string][]Leftover{
		"":  {{deployments, "edge", ""}, {services, "edge", ""}},
		web: {{deployments, "edge-istio", ""}}, // Its load balancer stays.
	} {
		before := fixture{listeners: listeners}.start(t)
		g := fixture{listeners: listeners, meta: "annotations: {gateway.istio.io/name-override: other}"}.start(t)
		old, _ := result(before, before.Plans)
		renamed, _ := result(g, g.Plans)
		for _, o := range append(old.objects, renamed.objects...) {
			store(g, o, 0)
		}
		if work, pending := result(g, g.Work); pending {
			t.Fatalf("too early: %+v", work)
		}
		store(g, renamed.objects[1], 1)
		if work, _ := result(g, g.Work); len(work.Apply) > 0 || !slices.Equal(work.Delete, want) {
			t.Errorf("got %+v", work)
		}
	}
}

func TestOneNamespacesListenerSetsCannotTakeEveryNodePort(t *testing.T) {
	g := fixture{listeners: web, spec: "allowedListeners: {namespaces: {from: All}}"}.start(t)
	add := func(namespace string, number int32) {
		set := &gatewayv1.ListenerSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint(number)}}
		set.Spec.ParentRef = gatewayv1.ParentGatewayReference{Namespace: new(gatewayv1.Namespace("shop")), Name: "edge"}
		set.Spec.Listeners = []gatewayv1.ListenerEntry{{Name: "tcp", Port: number, Protocol: "TCP"}}
		seen, _ := model.NewListenerSet(set)
		g.mesh.Inputs.ListenerSets.Set(model.KeyOf(set), seen)
		g.mesh.Inputs.Namespaces.Set(model.Key{Name: namespace}, model.Namespace{})
	}
	for i := range int32(2 * maxSetPorts) {
		add("greedy", 1000+i)
	}
	add("modest", 2000)
	plan, _ := result(g, g.Plans)
	if service := plan.objects[2].JSON; strings.Count(service, `"port":`) != 2+maxSetPorts+1 ||
		!strings.Contains(service, `"port":2000`) {
		t.Error(service)
	}
}

// The counts are paced, and conditions are not.
func TestARouteChangesOnlyTheCounts(t *testing.T) {
	g := fixture{listeners: web, spec: "addresses: [{type: Hostname, value: own}]"}.start(t)
	written, _ := result(g, g.Statuses.Conditions)
	written.ResourceVersion = "2"
	g.Gateways.Set(edge, written)
	route := &gatewayv1.HTTPRoute{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "cart"}}
	route.Spec.ParentRefs = []gatewayv1.ParentReference{{Name: "edge"}}
	seen, _ := model.NewHTTPRoute(route)
	g.mesh.Inputs.HTTPRoutes.Set(model.KeyOf(route), seen)
	counted, _ := result(g, g.Statuses.Counts)
	if _, urgent := result(g, g.Statuses.Conditions); urgent || counted.Status.Listeners[0].AttachedRoutes != 1 {
		t.Errorf("urgent is %v, and the counts are %+v", urgent, counted)
	}
}

func TestTheFeaturesAreSorted(t *testing.T) {
	if !slices.IsSorted(ingressFeatures) {
		t.Error("the Gateway API demands that they are")
	}
}
