package manifest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

const (
	pod     = "apiVersion: v1\nkind: Pod\nmetadata: {name: web, namespace: shop}\nstatus:\n  podIP: 10.0.0.1\n"
	node    = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\n"
	podJSON = `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, ` +
		`"status": {"podIP": "10.0.0.1"}}`
	nodeJSON = "{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"Node\",\n\t\"metadata\": {\"name\": \"a\"}\n}"
)

func parse(t *testing.T, name, text string) File {
	t.Helper()
	file, err := Parse(name, []byte(text), model.DefaultInstall())
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	clean := pod + "---\n" + node
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	list := `{"apiVersion": "v1", "items": [` + podJSON + "," + nodeJSON + `], "kind": "List"}`
	withEmpty := "---\n# Source: chart\n---\n\n" + pod + "--- # next\n---\nnull\n---\n" + node + "...\n---"
	unrelated := "---\n{apiVersion: apps/v1, kind: Deployment, spec: 7}\n" +
		"---\n{apiVersion: serving.knative.dev/v1, kind: Service}\n" +
		"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: s}}"
	yamlList := "apiVersion: v1\nitems:\n- " + podJSON +
		"\n- {apiVersion: v1, kind: Node, metadata: {name: a}}\nkind: List\n"
	podList := "{apiVersion: v1, kind: PodList, " +
		"items: [{metadata: {name: web, namespace: shop}, status: {podIPs: [{ip: 10.0.0.1}]}}]}"
	merged := strings.Replace(clean, "{name: web, namespace: shop}",
		"{<<: {name: other, namespace: shop}, name: web}", 1)
	same := func(a, b Object) bool { return a.ID == b.ID && a.Equal(b) }
	want := parse(t, "clean.yaml", clean).Objects
	for name, text := range map[string]string{
		"crlf.yaml":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"cr.yaml":                  strings.ReplaceAll(clean, "\n", "\r"),
		"bom.yaml":                 "\ufeff---\n" + clean,
		"powershell.yaml":          utf16,
		"empty.yaml":               withEmpty,
		"unrelated.yaml":           clean + unrelated,
		"list.yaml":                yamlList,
		"typed-list.yaml":          podList + "\n---\n" + node,
		"list.json":                "\ufeff" + list,
		"json-in.yaml":             list,
		"stream on standard input": podJSON + "\n" + nodeJSON,
		"merge.yaml":               merged,
		"stream.JSON":              podJSON + "\r\n" + nodeJSON,
	} {
		file := parse(t, name, text)
		if len(want) != 2 || !slices.EqualFunc(file.Objects, want, same) || len(file.Warnings) > 0 {
			t.Errorf("%s: got %v with warnings %q", name, file.Objects, file.Warnings)
		}
	}
}

func TestNothingAfterADocumentIsLostSilently(t *testing.T) {
	for _, text := range []string{podJSON + "\n" + podJSON, pod + "...\n" + node} {
		if file, err := Parse("f.yaml", []byte(text), model.DefaultInstall()); err == nil && len(file.Objects) != 2 {
			t.Errorf("%q gives %d objects and no error", text, len(file.Objects))
		}
	}
}

func TestDefaultsAreTheAPIServers(t *testing.T) {
	for _, c := range [][2]string{{
		`{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: "fd00::1", ports: [{port: 80}]}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: s, namespace: default},
			spec: {clusterIPs: ["fd00::1"], ipFamilies: [IPv6], ports: [{port: 80, targetPort: 80, protocol: TCP}]}}`,
	}, {
		`{apiVersion: v1, kind: Pod, metadata: {name: p},
			spec: {serviceAccount: old, containers: [{ports: [{name: a, containerPort: 1}]}]}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: p}, status: {phase: Pending},
			spec: {serviceAccountName: old, containers: [{ports: [{name: a, containerPort: 1, protocol: TCP}]}]}}`,
	}, {
		`{apiVersion: v1, kind: Namespace, metadata: {name: a}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {kubernetes.io/metadata.name: a}}}`,
	}} {
		short, full := c[0], c[1]
		a, b := parse(t, "a.yaml", short).Objects[0], parse(t, "b.yaml", full).Objects[0]
		if a.ID != b.ID || !a.Equal(b) {
			t.Errorf("%s\ndiffers from\n%s", short, full)
		}
	}
}

func policy(kind, rest string) string {
	return fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: %s, metadata: {name: p}, %s}", kind, rest)
}

func route(kind, rest string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: r}, `+
		`spec: {parentRefs: [{group: "", kind: Service, name: s}], %s}}`, kind, rest)
}

func TestEmptyFieldsThatMeanWhatTheySay(t *testing.T) {
	for _, spec := range []string{
		"", "{rules: }", "{rules: [{when: , from: [{source: {namespaces: [a], notNamespaces: }}]}]}",
	} {
		file := parse(t, "f.yaml", policy("AuthorizationPolicy", "spec: "+spec+" "))
		if len(file.Objects) != 1 || len(file.Warnings) > 0 {
			t.Errorf("%s: got %v", spec, file)
		}
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	service := func(spec string) string {
		return "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: " + spec + "}"
	}
	rule := func(rule string) string { return policy("AuthorizationPolicy", "spec: {rules: ["+rule+"]}") }
	for _, c := range [][2]string{
		{"kind: Pod\nmetadata: {name: [\n", "yaml: line 6"},
		{pod + pod, `line 10: mapping key "apiVersion" already defined`},
		{"apiVersion: v1\nkind: Pod.", `"Pod." is not the name of a kind`},
		{strings.Replace(rule("{}"), "/v1", "", 1), "AuthorizationPolicy; write security.istio.io/v1"},
		{strings.Replace(rule("{}"), "istio", "isto", 1), "has no kind AuthorizationPolicy"},
		{strings.Replace(rule("{}"), "security", "networking", 1), "has no kind AuthorizationPolicy"},
		{strings.Replace(rule("{}"), "iza", "isa", 1), "Istio has no kind AuthorisationPolicy"},
		{rule("{from: }"), "spec.rules[0].from: is empty"},
		{rule("{to: []}"), "spec.rules[0].to: is empty"},
		{rule("{from: [{source: {namespaces: , ipBlocks: [10.0.0.0/8]}}]}"),
			"spec.rules[0].from[0].source.namespaces: has no value"},
		{policy("AuthorizationPolicy", "spec: {selector: , rules: [{}]}"), "spec.selector: has no value"},
		{policy("AuthorizationPolicy", "spec: {action: , rules: [{}]}"), "spec.action: has no value"},
		{policy("PeerAuthentication", "spec: {mtls: {mode: }}"), "spec.mtls.mode: has no value"},
		{policy("RequestAuthentication", "spec: {jwtRules: [{issuer: a, jwksUri: 'https://a', audiences: }]}"),
			"audiences: has no value"},
		{rule("{to: [{operation: {paths: [/ééééééééé], ports: ['1', 80]}}]}"),
			"operation.ports[1]: must be text, not 80; put it in quotes"},
		{rule("{from: [{source: {namespaces: shop}}]}"), `source.namespaces: cannot be the text "shop"`},
		{service("{ports: [{port: 1}, {port: '80'}]}"),
			`spec.ports[1].port: must be a whole number in range, not the text "80"; take the quotes off`},
		{service("{ports: [{port: 1, targetPort: true}]}"), "spec.ports.targetPort: must be a whole number"},
		{"{apiVersion: v1, kind: List, item: []}", `List: unknown field "item"`},
		{route("HTTPRoute", "rules: [{match: []}]"), `unknown field "spec.rules[0].match"`},
		{strings.Replace(route("HTTPRoute", ""), "networking.", "", 1),
			"has no kind HTTPRoute; write gateway.networking.k8s.io/v1"},
		{"- from: []", "expected a Kubernetes object"},
		{"apiVersion: v1", "apiVersion and kind are required"},
		{"apiVer", "expected a Kubernetes object"},
		{"apiVersion: v1\nitems:\n- " + podJSON, "apiVersion and kind are required"},
		{"apiVersion: v1\nkind: Po", "metadata.name is required"},
		{strings.Replace(pod, "Pod", "pod", 1), "expected kind Pod in version v1"},
		{strings.Replace(pod, "web", "Web", 1), "metadata.name"},
		{strings.Replace(pod, "10.0.0.1", "10.0.0", 1), `Pod shop/web: status.podIP: "10.0.0" is not an IP address`},
		{pod + "  phase: Runn", `status.phase: "Runn"`},
		{pod + "  conditions: [{type: Ready, status: True}]",
			"status.conditions[0].status: must be text, not true; put it in quotes"},
		{`{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Node, metadata: {name: b, labels: {a: 1}}}]}`,
			"item 1: Node b: metadata.labels.a: must be text, not 1; put it in quotes"},
		{service("{ports: [{port: 70000}]}"), "spec.ports[0].port: 70000"},
		{service("{ports: [{port: 80, targetPort: '8080'}]}"), "without quotes"},
		{service("{clusterIP: nowhere, ports: [{port: 80}]}"), "spec.clusterIPs"},
		{service("{}"), "spec.ports: required"},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system}, " +
			"data: {mesh: 'trustDomain: A'}}",
			"data.mesh: trustDomain"},
		{policy("AuthorizationPolicy", "rules: []"), `unknown field "rules"`},
		{policy("AuthorizationPolicy", "spec: {action: DENY}"), "spec.rules: DENY with no rules"},
		{policy("AuthorizationPolicy", "spec: {action: BLOCK}"), "BLOCK"},
		{policy("AuthorizationPolicy", "spec: {action: CUSTOM, rules: [{}]}"), "spec.provider.name"},
		{policy("AuthorizationPolicy", "spec: {selector: {matchLabels: {a: '*'}}}"), "takes no wildcard"},
		{policy("AuthorizationPolicy", "spec: {selector: {}, targetRefs: [{kind: Service, name: a}]}"), "only one of"},
		{rule("{from: [{source: {principal: [a]}}]}"), `unknown field "principal"`},
		{rule("{from: [{source: {}}]}"), "spec.rules[0].from[0].source: is empty"},
		{rule("{from: [{source: {notIpBlocks: [10.0.0.0/33]}}]}"), `source.notIpBlocks[0]: "10.0.0.0/33"`},
		{rule("{from: [{source: {ipBlocks: ['::ffff:10.0.0.1']}}]}"), "write it as IPv4"},
		{rule("{from: [{source: {serviceAccounts: ['a/*']}}]}"), "without wildcards"},
		{rule("{from: [{source: {trustDomains: ['a*b']}}]}"), "trustDomains[0]"},
		{rule("{to: [{operation: {ports: [http]}}]}"), `operation.ports[0]: "http"`},
		{rule("{when: [{key: source.ips, values: [a]}]}"), "not a known attribute"},
		{rule("{when: [{key: destination.port, notValues: ['65536']}]}"), "when[0].notValues[0]"},
		{policy("PeerAuthentication", "spec: {portLevelMtls: {80: {mode: STRICT}}}"), "needs spec.selector"},
	} {
		file, err := Parse("f.yaml", []byte(node+"---\n"+c[0]), model.DefaultInstall())
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml: document 2: ") ||
			!strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "\n") || len(file.Objects) > 0 {
			t.Errorf("%q:\ngot %v\nwant one line with %q", c[0], err, c[1])
		}
	}
}

func TestWhatHasNoEffectGetsAWarning(t *testing.T) {
	for _, c := range [][2]string{
		{pod + "  podIp: 10.0.0.2", `unknown field "status.podIp"`},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: istio}}", "only in namespace istio-system"},
		{"{apiVersion: v1, kind: ConfigMap, metadata: {name: istio, namespace: istio-system}}", "has no data.mesh"},
		{"{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: a}, spec: {hosts: [a.example]}, " +
			"status: {addresses: [{host: a.example, value: x}]}}",
			"status.addresses[0] is ignored"},
		{policy("AuthorizationPolicy", "spec: {rules: [{to: [{operation: {ports: [], methods: [GET]}}]}]}"),
			"operation.ports: is empty"},
		{"{apiVersion: v1, kind: Namespace, metadata: {name: a, lables: {}}}", `unknown field "metadata.lables"`},
		{"{apiVersion: v1, kind: Servce, metadata: {name: a}}", "v1 has no kind Servce"},
		{route("HTPRoute", ""), "has no kind HTPRoute"},
		{"replicas: 3", "not a Kubernetes object"},
		{"{apiVersion: v2, name: tools, version: 0.1.0}", "not a Kubernetes object"},
		{"[{op: remove, path: /spec}]", "not a Kubernetes object"},
		{"{apiVersion: v1, kind: Endpoints, metadata: {name: a}}", "write an EndpointSlice"},
		{"{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator, spec: {meshConfig: {}}}", "ConfigMap istio"},
		{"{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}", "no spec.clusterIP"},
		{"{apiVersion: security.istio.io/v1, kind: PeerAuthentication, metadata: {name: a, labels: {istio.io/rev: b}}}",
			"another revision"},
	} {
		text, want := c[0], c[1]
		if got := parse(t, "f.yaml", text).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
