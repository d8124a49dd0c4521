package validation_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	_ "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3" // A patch's value is checked by its type.
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/validation"
)

var rows = map[string]*kinds.Kind{
	"Gateway": kinds.IstioGateway, "VirtualService": kinds.VirtualService, "EnvoyFilter": kinds.EnvoyFilter,
}

func (c testCase) object(t *testing.T, metadata string) []byte {
	t.Helper()
	version := "v1"
	if c.kind == "EnvoyFilter" {
		version = "v1alpha3"
	}
	object, err := yaml.YAMLToJSON(fmt.Appendf(nil,
		"{apiVersion: networking.istio.io/%s, kind: %s, metadata: {namespace: shop, %s}, spec: %s}",
		version, c.kind, metadata, strings.ReplaceAll(c.spec, "\t", " ")))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// verdict is what is said of an object, in the form of [testCase.want].
func verdict(kind, name string, object []byte) string {
	row := rows[kind]
	value, err := row.Input.Parse(kinds.Document{Meta: &metav1.ObjectMeta{Namespace: "shop", Name: name}, JSON: object})
	if err != nil {
		return "error: " + err.Error()
	}
	var warnings []diag.Diagnostic
	switch row {
	case kinds.IstioGateway:
		warnings = validation.GatewayWarnings(kinds.ModelOf[*model.IstioGateway](value).Spec)
	case kinds.VirtualService:
		warnings = validation.VirtualServiceWarnings(kinds.ModelOf[*model.VirtualService](value).Spec)
	}
	text := ""
	for _, d := range warnings {
		text += "warning: " + d.Message + " " + d.Remedy
	}
	return text
}

func expect(t *testing.T, c testCase, got string) {
	t.Helper()
	gotClass, _, _ := strings.Cut(got, ": ")
	if class, text, _ := strings.Cut(c.want, ": "); gotClass != class || !strings.Contains(got, text) {
		t.Errorf("%s %.300s:\ngot  %.500q\nwant %q", c.kind, c.spec, got, c.want)
	}
}

func TestErrorsAndWarningsNameTheField(t *testing.T) {
	for _, c := range slices.Concat(full, cases) {
		expect(t, c, verdict(c.kind, "a", c.object(t, "name: a")))
	}
}

func TestMetadata(t *testing.T) {
	c := https(`mode: ISTIO_MUTUAL`, "error: metadata.name")
	expect(t, c, verdict(c.kind, "a.b", c.object(t, "name: a.b")))
	c = route(to, "error: istio.io/dry-run is only for")
	expect(t, c, verdict(c.kind, "a", c.object(t, `name: a, annotations: {istio.io/dry-run: "true"}`)))
}

func TestLimits(t *testing.T) {
	list := func(count int, format string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	hosts := func(count int) string { return "hosts: " + list(count, "h%d.example.com") }
	const port = `port: {name: a, number: 80, protocol: HTTP}`
	matches := `, http: [{` + to + `, match: ` + list(100, "{uri: {exact: /%d}}") + `}]`
	body := `, http: [{directResponse: {status: 200, body: {string: ` + strings.Repeat("a", 100_000) + `}}}]`
	for _, c := range []testCase{
		{"Gateway", `{servers: [{` + port + `, ` + hosts(10_000) + `}]}`, ""},
		{"Gateway", `{servers: [{` + port + `, ` + hosts(10_001) + `}]}`, "error: limit of 10000 hosts"},
		service(hosts(500)+matches, ""),
		service(hosts(501)+matches, "error: 501 hosts times 1 gateways times 100 matches"),
		service(hosts(300)+body, ""),
		service(hosts(400)+body, "error: limit of 32 MiB"),
		route(to+`, match: `+list(1001, `{uri: {regex: '\pL%d'}}`), "error: too many Unicode classes"),
		route(to+`, match: `+list(20, `{port: 7000%d}`), "error: ; and 4 more"),
	} {
		expect(t, c, verdict(c.kind, "a", c.object(t, "name: a")))
	}
}
