package installer

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

const (
	istiod  = "Deployment istio-system/istiod"
	agent   = "DaemonSet istio-system/istio-cni-node"
	ztunnel = "DaemonSet istio-system/ztunnel"
)

func objectsIn(t testing.TB, text string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		objects = append(objects, &object)
	}
}

func container(workload *unstructured.Unstructured) tree.Map {
	return tree.Get[[]any](workload.Object, "spec", "template", "spec", "containers")[0].(tree.Map)
}

func envOf(workload *unstructured.Unstructured) tree.Map {
	values := tree.Map{}
	for _, variable := range container(workload)["env"].([]any) {
		values[variable.(tree.Map)["name"].(string)] = variable.(tree.Map)["value"]
	}
	return values
}

func everySetting(t testing.TB) string {
	return string(must(os.ReadFile("testdata/every-setting.yaml"))(t))
}

// rendered maps each object's name to its JSON, in which a test can look for text.
func rendered(t testing.TB, platform string, words ...string) (objects map[string]string, warnings string) {
	t.Helper()
	manifest := must(generate(input(t, append(words, noCRDs...)...), false, spec.Platform{Name: platform}))(t)
	objects = map[string]string{}
	for _, object := range manifest.Objects {
		objects[cluster.RefOf(object.Content).String()] = string(must(json.Marshal(object.Content.Object))(t))
	}
	return objects, strings.Join(manifest.Warnings, "\n")
}

func TestDefaultManifest(t *testing.T) {
	var text bytes.Buffer
	same(t, "warnings", nil, must(Generate(&text, input(t), false))(t))
	var names []string
	for _, object := range objectsIn(t, text.String()) {
		if ref := cluster.RefOf(object); !ref.IsCRD() || !strings.HasSuffix(ref.Name, ".istio.io") {
			names = append(names, ref.String())
		}
	}
	same(t, "objects", []string{
		"ServiceAccount istio-system/istio-cni", "ServiceAccount istio-system/istio-cni-plugin",
		"ServiceAccount istio-system/istiod",
		"ServiceAccount istio-system/ztunnel", "ClusterRole istio-cni", "ClusterRole istio-cni-plugin",
		"ClusterRole istiod-clusterrole-istio-system",
		"Role istio-system/istio-cni", "Role istio-system/istiod", "ClusterRoleBinding istio-cni",
		"ClusterRoleBinding istio-cni-plugin",
		"ClusterRoleBinding istiod-clusterrole-istio-system", "RoleBinding istio-system/istio-cni",
		"RoleBinding istio-system/istiod",
		"MutatingWebhookConfiguration mizzen-gateway-injector-istio-system",
		"ValidatingWebhookConfiguration istio-validator-istio-system",
		"ValidatingWebhookConfiguration istiod-default-validator",
		"ConfigMap istio-system/istio", "ConfigMap istio-system/istio-cni-config",
		"ConfigMap istio-system/mizzen-waypoint", agent, ztunnel, istiod,
		"HorizontalPodAutoscaler istio-system/istiod", "Service istio-system/istiod",
	}, names)
	same(t, "Istio's CRDs", 15, strings.Count(text.String(), "\nkind: CustomResourceDefinition\n"))
	if strings.Contains(text.String(), "15010") {
		t.Error("the plaintext port is on")
	}
}

func TestInputReachesObjects(t *testing.T) {
	digest := "sha256:" + strings.Repeat("0", 64)
	overlay := func(component, kind, name, patches string) string {
		return "{spec: {components: {" + component + ": {k8s: {overlays: [{kind: " + kind + ", name: " + name +
			", patches: [" + patches + "]}]}}}}}"
	}
	type has = map[string][]string
	for name, c := range map[string]struct {
		platform string
		words    []string
		// want gives text that each object must have or, after a "!", must lack.
		want has
	}{
		"selectors are Istio's": {want: has{
			istiod:  {`"selector":{"matchLabels":{"istio":"pilot"}}`},
			agent:   {`"selector":{"matchLabels":{"k8s-app":"istio-cni-node"}}`},
			ztunnel: {`"selector":{"matchLabels":{"app":"ztunnel"}}`},
		}},
		"replicas without the autoscaler": {words: []string{
			"values.pilot.replicaCount=3", "values.pilot.autoscaleEnabled=false",
		}, want: has{istiod: {`"replicas":3`}}},
		"a mesh setting of our own": {words: []string{"meshConfig.waypointFlushTimeout=0s"},
			want: has{"ConfigMap istio-system/istio": {"waypointFlushTimeout: 0s"}}},
		"a revision": {words: []string{"revision=1-2"}, want: has{
			istiod + "-1-2":                    {`"matchLabels":{"app":"istiod","istio.io/rev":"1-2"}`},
			ztunnel:                            {"istiod-1-2.istio-system.svc:15012"},
			"ConfigMap istio-system/istio-1-2": {"istiod-1-2.istio-system.svc"},
		}},
		"a tag that looks like a number": {words: []string{"{spec: {tag: 1.10}}", "values.ztunnel.tag=1.30"},
			want: has{istiod: {"pilot:1.10"}, ztunnel: {"ztunnel:1.30-distroless"}}},
		"ztunnel keeps its own image": {words: []string{"hub=h", "tag=t", "values.global.variant="}, want: has{
			agent: {`"h/install-cni:t"`}, ztunnel: {`"docker.io/istio/ztunnel:1.32.0"`},
		}},
		"waypoints keep their own image": {words: []string{
			"hub=h", "tag=t", "values.global.proxy.tag=1.30", "values.global.waypoint.nodeSelector.pool=mesh",
		}, want: has{
			"ConfigMap istio-system/mizzen-waypoint": {"image: docker.io/istio/proxyv2:1.30-distroless", "pool: mesh",
				"memory: 1Gi"},
		}},
		"the settings of ingress gateways": {words: []string{
			"values.global.proxy.resources.limits.cpu=7", "values.gateways.securityContext.fsGroup=9",
			"values.gatewayClasses.istio.service.spec.type=ClusterIP",
			"{spec: {values: {gatewayClasses: {istio: {deployment: {spec: {replicas: 2, paused: false}}}}}}}",
		}, want: has{
			"ConfigMap istio-system/mizzen-waypoint": {"cpu: ", "7", "fsGroup: 9"},
			"ConfigMap istio-system/istio-default-gatewayclass-istio": {
				"type: ClusterIP", "replicas: 2", "paused: false", "defaults-for-class",
			},
		}},
		"no rights to deploy without the controller": {words: []string{
			"values.pilot.env.PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER=false",
		}, want: has{
			"ClusterRole istiod-clusterrole-istio-system": {"!deployments", "gateways/status"},
		}},
		"values beat the fields that stand for them": {words: []string{
			"values.global.hub=v", "hub=h", "components.cni.hub=c", "values.pilot.image=a/b@" + digest,
		}, want: has{
			agent: {`"c/install-cni:`}, istiod: {`"a/b@` + digest + `"`},
		}},
		"later files win, and --set wins over all": {
			words: []string{
				"values.pilot.env.C=set", "{spec: {values: {pilot: {env: {A: one, B: one, C: one}}}}}",
				"{spec: {values: {pilot: {env: {B: two}}}}}",
			},
			want: has{istiod: {`"A","value":"one"`, `"B","value":"two"`, `"C","value":"set"`}},
		},
		"a key without a value keeps its default, unless it is of resources": {
			words: []string{
				"{spec: {values: {pilot: {taint: , autoscaleEnabled: , resources: {requests: {cpu: }}}, cni: " +
					"{ambient: {enabled: }}, ztunnel: {resources: }}}}",
			},
			want: has{
				agent: {`"AMBIENT_ENABLED","value":"true"`}, istiod: {"!replicas", `"requests":{"memory"`},
				ztunnel: {"!requests"},
			},
		},
		"tolerations without a value": {
			words: []string{"{spec: {values: {pilot: {tolerations: }, cni: {tolerations: }}}}"},
			want:  has{istiod: {`"tolerations":[{"key":"cni.istio.io/not-ready"`}, agent: {"!tolerations"}},
		},
		"unvalidated values": {words: []string{
			"values.pilot.image=a", "unvalidatedValues.pilot.image=b", "unvalidatedValues.x=1",
		}, want: has{istiod: {"/b:"}}},
		"--set on lists": {
			words: []string{
				"values.cni.excludeNamespaces={a,b}", "values.cni.excludeNamespaces[0]=c",
				"values.cni.excludeNamespaces.[7]=d", `values.cni.podAnnotations.a\.b/c=x\,y=z`,
			},
			want: has{"ConfigMap istio-system/istio-cni-config": {`"c,b,d"`}, agent: {`"a.b/c":"x,y=z"`}},
		},
		"a stanza enables its component": {words: []string{"profile=minimal", "components.cni.namespace=kube-system"},
			want: has{"DaemonSet kube-system/istio-cni-node": {"istio-cni-config"}}},
		"istiod trusts ztunnel wherever it is": {words: []string{
			"components.ztunnel.namespace=nodes", "values.ztunnel.resourceName=z",
		}, want: has{
			istiod: {`"nodes/z"`}, "DaemonSet nodes/z": {"istiod.istio-system.svc"},
		}},
		"every setting": {words: []string{everySetting(t)}, want: has{
			istiod + "-blue": {`"NUMBER","value":"1000000"`, `"value":"a: b\n- \"c\" {{ .d }}"`, `"defaultMode":288`,
				"--grpcAddr=:15010", `"number":"1"`},
			"ConfigMap istio-system/istio-cni-config": {`"AMBIENT_DNS_CAPTURE":"false"`, `"kube-system,123"`,
				`"CHAINED_CNI_PLUGIN":"false"`},
			"DaemonSet istio-system/tunnel": {"example.com/ztunnel/ztunnel:3.0-debug",
				`"updateStrategy":{"type":"OnDelete"}`, `"value":"east"`},
		}},
		"k3s": {words: []string{"values.global.platform=k3s", "values.cni.cniBinDir=/mine"},
			want: has{agent: {"/var/lib/rancher/k3s/agent/etc/cni/net.d", `"/mine"`}}},
		"GKE, detected": {platform: "gke", want: has{
			"DaemonSet kube-system/istio-cni-node": {"/home/kubernetes/bin"},
			"ResourceQuota istio-system/ztunnel":   {"system-node-critical"},
		}},
		"a named platform beats a detected one": {platform: "gke", words: []string{"values.global.platform=k3d"},
			want: has{agent: {`"path":"/var/lib/rancher/k3s/data/cni"`}}},
		"OpenShift": {words: []string{"profile=openshift-ambient"}, want: has{
			istiod: {`"kube-system/ztunnel"`, "!runAsUser"}, "DaemonSet kube-system/ztunnel": {"spc_t"},
			"ClusterRole ztunnel":                           {"securitycontextconstraints"},
			"ConfigMap kube-system/istio-cni-config":        {`"CHAINED_CNI_PLUGIN":"false"`, "istio-cni.conf"},
			"NetworkAttachmentDefinition default/istio-cni": {"k8s.cni.cncf.io"},
		}},
		"k8s fields": {
			words: []string{"values.pilot.autoscaleMin=2", "values.ztunnel.multiCluster.clusterName=7",
				`{spec: {components: {ztunnel: {k8s: {strategy: {type: OnDelete}}}, pilot: {k8s: {
  env: [{name: CLUSTER_ID, value: 7}, {name: NEW, value: x}], resources: {limits: {cpu: 1}}, podDisruptionBudget: {maxUnavailable: 1},
  hpaSpec: {maxReplicas: 9}, volumes: [{name: more, emptyDir: {}}], service: {ports: [{name: more, port: 1}]}, serviceAnnotations: {a: b}}}}}}`},
			want: has{
				istiod: {`"CLUSTER_ID","value":"7"`, `"NEW"`, `"REVISION"`, `"limits":{"cpu":1},"requests"`, `"more"`,
					`"cacerts"`}, ztunnel: {`"updateStrategy":{"type":"OnDelete"}`},
				"PodDisruptionBudget istio-system/istiod":     {`"maxUnavailable":1`, "!minAvailable"},
				"HorizontalPodAutoscaler istio-system/istiod": {`"maxReplicas":9`},
				"Service istio-system/istiod":                 {`"more"`, "15012", `"a":"b"`},
			},
		},
		"overlays": {
			words: []string{"values.ztunnel.env.CLUSTER_DOMAIN=x", overlay("pilot", "Deployment", "istiod", `
  {path: "spec.template.spec.containers.[name:discovery].args.[--domain=.*]", value: --domain=x},
  {path: "spec.template.spec.containers[0].args[-1]", value: 5},
  {path: "spec.template.spec.containers[0].env.[name:CLUSTER_ID]"},
  {path: metadata.labels.version, value: 1.10},
  {path: 'metadata.annotations.a\.b', value: "c: d"},
  {path: spec.template.spec.dnsConfig, value: "nameservers: [192.0.2.1]"}`)},
			want: has{
				istiod: {`"--domain=x"`, `"5"]`, "!CLUSTER_ID", `"version":"1.10"`, `"a.b":"c: d"`,
					`"dnsConfig":{"nameservers":["192.0.2.1"]}`},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects, warnings := rendered(t, c.platform, c.words...)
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

	t.Run("detection enables nothing", func(t *testing.T) {
		objects, _ := rendered(t, "openshift", "profile=minimal")
		for name := range objects {
			if strings.HasPrefix(name, "DaemonSet") {
				t.Error(name)
			}
		}
	})
	t.Run("an overlay on the agent's settings rolls its pods", func(t *testing.T) {
		plain, _ := rendered(t, "")
		edited, _ := rendered(t, "",
			overlay("cni", "ConfigMap", "istio-cni-config", "{path: data.AMBIENT_IPV6, value: false}"))
		wantText(t, edited["ConfigMap istio-system/istio-cni-config"], `"AMBIENT_IPV6":"false"`)
		if plain[agent] == edited[agent] {
			t.Error("the DaemonSet is the same")
		}
	})
}

func TestBadInput(t *testing.T) {
	patch := func(text string) string {
		return "{spec: {components: {pilot: {k8s: {overlays: [{kind: Deployment, name: istiod, patches: [" + text +
			"]}]}}}}}"
	}
	for word, want := range map[string]string{
		"{spec: {componets: {}}}":            `mesh.yaml: componets: unknown field; the nearest valid name is "components"`,
		"{sepc: {}}":                         `mesh.yaml: sepc: unknown field; the nearest valid name is "spec"`,
		"{kind: Deployment}":                 "mesh.yaml: kind: must be IstioOperator, not Deployment",
		"{spec: {tag: a, tag: b}}":           `mapping key "tag" already defined`,
		`{"spec": {"tag": "a", "tag": "b"}}`: `mapping key "tag" already defined`,
		"{profile: minimal}":                 "mesh.yaml: profile: belongs under spec",
		"{global: {hub: a}}":                 "mesh.yaml: global: belongs under spec.values",
		"hub=https://example.com":            `"https://example.com/pilot:`,
		"hub=example.com/":                   "no trailing slash",
		"{spec: {tag: “1.10”}}":              "is not a valid image name",
		"tag=v1+x":                           "is not a valid image name",
		"hub=<your-registry>":                "is not a valid image name",
		"hub=example.com/MyOrg":              "no capitals in its path",
		"{spec: {tag: '1 '}}":                "is not a valid image name",
		"{spec: {meshConfig: {discoverySelectors: [{matchLabels: {a: }}]}}}": "meshConfig.discoverySelectors[0].matchLabels.a: has no value",
		"{spec: [":                                          "mesh.yaml: yaml: line 1",
		"{spec: &a {values: *a}}":                           "contains itself",
		"{spec: {}}\n---\n{spec: {}}":                       "mesh.yaml: has 2 objects",
		"#":                                                 "mesh.yaml: has 0 objects",
		"#" + strings.Repeat("x", 1<<20):                    "mesh.yaml: is larger than 1 MiB",
		"profile":                                           "must have the form PATH=VALUE",
		"a..b=1":                                            "empty element",
		"profile=ambiant":                                   `the nearest valid name is "ambient"`,
		"profile=demo":                                      `does not implement Istio's "demo"`,
		"revision=A_b":                                      `revision: "A_b" must be`,
		"values.global.platform=k3":                         `values.global.platform: there is no "k3"`,
		"values.ztunnel.loglevel=x":                         `the nearest valid name is "logLevel"`,
		"values.ztunnel.loglevel=null":                      `the nearest valid name is "logLevel"`,
		"values.cni.ambient.ipv6=maybe":                     `values.cni.ambient.ipv6: must be true or false, not "maybe"`,
		"values.pilot.autoscaleMin=-1":                      "must be a whole number, 0 or more",
		"values.cni.excludeNamespaces=a":                    `must be a list, not "a"`,
		"values.pilot.resources.limits.cpu=lots":            `"lots" is not a valid Quantity`,
		"values.pilot.tolerations[0].efect=x":               `values.pilot.tolerations[0].efect: unknown field; the nearest valid name is "effect"`,
		"values.pilot.tolerations[key:a].effect=x":          "matches nothing",
		"meshConfig.defaultConfig.proxyMetadta.A=1":         `the nearest valid name is "proxyMetadata"`,
		"values.meshConfig.waypointFlushTimeout=2h":         "is not a duration from 1s to 1h",
		"meshConfig.waypointFlushTimout=1s":                 `the nearest valid name is "waypointFlushTimeout"`,
		"meshConfig.accessLogEncoding=XML":                  "XML",
		"meshConfig.trustDomain=Not A Domain":               "meshConfig: trustDomain",
		"installPackagePath=/nonexistent":                   "must be a folder with charts/ and profiles/",
		patch("{path: spec.tempalte.x, value: 1}"):          `patches[0]: Deployment istiod: spec.tempalte: unknown field; the nearest valid name is "template"`,
		patch("{path: spec.stratgy}"):                       `spec.stratgy matches nothing; the nearest valid name is "strategy"`,
		patch("{path: 'spec.template.spec.containers[5]'}"): "the list has 1 elements",
		patch("{path: 'spec.template.spec.containers[name:discover].image', value: x}"):       `matches nothing; the nearest valid name is "discovery"`,
		"{spec: {components: {pilot: {k8s: {overlays: [{kind: Deployment, name: istio}]}}}}}": `overlays[0]: pilot has no Deployment istio; the nearest valid name is "Deployment istiod"`,
	} {
		in, err := Read(sources(append([]string{word}, noCRDs...)...))
		if err == nil {
			_, err = Generate(io.Discard, in, false)
		}
		wantError(t, err, want)
	}
	warnings := must(Generate(io.Discard, input(t, "profile=empty", "values.nope=1"), true))(t)
	wantText(t, strings.Join(warnings, "\n"), "values.nope: unknown field")
}

func TestIgnoredSettingsAreNamed(t *testing.T) {
	for word, want := range map[string]string{
		"values.gateways.istio-egressgateway.type=NodePort":           "components.egressGateways enables no gateway",
		"{spec: {components: {ingressGateways: [{enabled: false}]}}}": "",
		"values.profile=ambient":                                      "",
		"values.global.proxy.privileged=true": "values.global.proxy.privileged is a " +
			"setting of Istio's",
		"values.sidecarInjectorWebhook.enableNamespacesByDefault=true":  "values.sidecarInjectorWebhook is",
		"meshConfig.proxyListenPort=15001":                              "meshConfig.proxyListenPort is",
		"compatibilityVersion=1.30":                                     "compatibilityVersion is",
		"values.pilot.replicaCount=3":                                   "values.pilot.replicaCount is ignored",
		"{spec: {meshConfig: {discoverySelectors: [{matchLabels: }]}}}": "every namespace is in the mesh",
		"values.global.network=east": "label namespace istio-system " +
			"topology.istio.io/network=east",
		"namespace=elsewhere": "namespace is ignored",
		"components.pilot.k8s.podDisruptionBudget.minAvailable=1": "pilot has no PodDisruptionBudget",
		"components.cni.k8s.replicaCount=2":                       "cni has no Deployment",
		"components.pilot.k8s.replicaCount=2":                     "until the autoscaler acts",
	} {
		if _, warnings := rendered(t, "", word); !strings.Contains(warnings, want) || want == "" && warnings != "" {
			t.Errorf("%s warns %q, want %q", word, warnings, want)
		}
	}
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	const clean = "apiVersion: install.istio.io/v1alpha1\nkind: IstioOperator\nspec:\n  profile: minimal\n  tag: 1.10\n"
	render := func(text string) string {
		var out strings.Builder
		must(Generate(&out,
			must(Read(installapi.Sources{
				Files: []installapi.File{{Name: "f", Content: strings.NewReader(text)}}, Sets: noCRDs,
			}))(t), false))(t)
		return out.String()
	}
	want := render(clean)
	wantText(t, want, "pilot:1.10")
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark": "\uFEFF" + clean,
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"empty keys":      clean + "  values:\n  meshConfig:\n  components:\n    pilot:\n",
		"JSON": "{\n\t\"kind\": \"IstioOperator\",\n\t\"spec\": {\"profile\": \"minimal\", \"tag\": " +
			"\"1.10\"}\n}",
		"JSON's escapes": `{"apiVersion": "install.istio.io\/v1alpha1", "spec": {"profile": "minimal", "tag": 1.10, "values": null}}`,
		"an empty List":  clean + "---\nkind: List\nitems:\n",
		"a List": `{apiVersion: v1, kind: List, metadata: {resourceVersion: ""}, items: [{kind: IstioOperator, status: {status: HEALTHY},
  metadata: {generation: 2, creationTimestamp: "2024-01-01T00:00:00Z", managedFields: [{fieldsV1: {"f:spec": {}}}]}, spec: {profile: minimal, tag: 1.10}}]}`,
	} {
		same(t, name, want, render(text))
	}
}

func TestSettingsComplete(t *testing.T) {
	same(t, "fields", []string{"values.cni.ambient.", "values.cni.ambient.ipv6=", "meshConfig.trustDomainAliases="},
		[]string{
			spec.Complete("values.cni.am")[0], spec.Complete("values.cni.ambient.i")[0],
			spec.Complete("meshConfig.trustDomainA")[0],
		})
	same(t, "what follows a value", nil, spec.Complete("tag.x"))
}
