package waypoint_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const providers = `extensionProviders: [{name: a, envoyFileAccessLog: {path: /a}},
  {name: b, envoyFileAccessLog: {path: /b}},
  {name: spans, zipkin: {service: cart.shop.svc.cluster.local, port: 80}}]`

// observe describes the logs and the tracing of the port of a Service in namespace guest. Layers has a Telemetry's
// spec after each namespace, and one with targetRefs has "own" for its namespace.
func observe(t *testing.T, settings string, layers ...string) (logs string, tracing ir.Tracing) {
	t.Helper()
	documents := []string{
		gateway, cartService, service("namespace: guest, name: app, "+bound, 2, "{name: http, port: 80}"),
		"{apiVersion: v1, kind: Namespace, metadata: {name: guest}}",
		fmt.Sprintf(
			"{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, data: {mesh: %q}}",
			"{"+providers+", "+settings+"}"),
	}
	for i := 0; i < len(layers); i += 2 {
		namespace, spec := layers[i], layers[i+1]
		if namespace == "own" {
			namespace, spec = "guest", "targetRefs: [{kind: Service, name: app}], "+spec
		}
		documents = append(documents,
			object("telemetry.istio.io/v1", "Telemetry", fmt.Sprint("namespace: ", namespace, ", name: t", i),
				"{"+spec+"}"))
	}
	m := meshtest.New(t)
	m.Become(documents...)
	configure(t, m)
	m.Graph.Read(func(ctx *krt.Context) {
		for _, d := range m.Waypoint(ctx, model.Key{Namespace: "shop", Name: "edge"}).Services.Destinations {
			for _, filter := range d.Ports[0].HTTP.Filters {
				if d.Ports[0].HTTP.Routes.Service.Key.Namespace != "guest" {
					continue
				}
				switch f := filter.(type) {
				case ir.Tracing:
					tracing = f
				case ir.Logs:
					if f.Refusals != nil {
						logs = "refusals"
					}
					for _, log := range f.Access {
						logs = strings.TrimSpace(logs + " " + log.Path + " " + log.Filter)
					}
				}
			}
		}
	})
	return logs, tracing
}

func TestLayersChooseTheLogs(t *testing.T) {
	const (
		file, byDefault = "accessLogFile: /file", "accessLogFile: /file, defaultProviders: {accessLogging: [a]}"
		toA, toB        = "accessLogging: [{providers: [{name: a}]}]", "accessLogging: [{providers: [{name: b}]}]"
		filtered        = "accessLogging: [{providers: [{name: a}], filter: {expression: response.code>1}}]"
		toBoth          = "accessLogging: [{providers: [{name: a}, {name: b}]}]"
		off             = "accessLogging: [{disabled: true}]"
	)
	for _, c := range []struct {
		want, settings string
		layers         []string
	}{
		{"refusals", "", nil},
		{"refusals /file", file, nil},
		{"refusals /a", byDefault, nil},
		{"refusals /b", byDefault, []string{"shop", toB}},
		{"refusals /a", "", []string{"shop", toBoth, "guest", toA}},
		{"refusals /b", "", []string{"shop", toBoth, "guest", toA, "own", toB}},
		// A guest cannot have the waypoint open a file.
		{"refusals", "", []string{"shop", toB, "guest", toA}},
		{"refusals /dev/stdout", "", []string{"guest", "accessLogging: [{providers: [{name: envoy}]}]"}},
		{"", byDefault, []string{"own", off}},
		{"/file", file, []string{"own", off}},
		{"refusals /a", "", []string{"istio-system", toA, "guest", off, "own", "accessLogging: [{disabled: false}]"}},
		{"refusals", "", []string{"istio-system", toA, "shop", off, "own", "accessLogging: [{disabled: false}]"}},
		{"refusals", file, []string{"own", "accessLogging: [{providers: [{name: a}], disabled: true}]"}},
		{"refusals /file", file, []string{"own", "accessLogging: [{providers: [{name: a}], match: {mode: CLIENT}}]"}},
		{"refusals /file", file, []string{"own", "accessLogging: [{providers: [{name: typo}]}]"}},
		{"refusals /a response.code > 1", "", []string{"shop", filtered, "own", "accessLogging: [{}]"}},
		{"refusals /a", "", []string{"shop", filtered, "own", toA}},
		{"refusals /a", "", []string{"shop", "accessLogging: [{providers: [{name: a}, {name: A}]}]"}},
	} {
		if got, _ := observe(t, c.settings, c.layers...); got != c.want {
			t.Errorf("with %q and %q: got %q, want %q", c.settings, c.layers, got, c.want)
		}
	}
}

func TestLayersChooseTheTracing(t *testing.T) {
	const (
		byDefault = "defaultProviders: {tracing: [spans]}"
		legacy    = "defaultConfig: {tracing: {zipkin: {address: 'a:1'}, sampling: 7, customTags: {x: {literal: " +
			"{value: b}}}}}"
		variables = "tracing: [{customTags: {x: {environment: {name: KEY, defaultValue: none}}}}]"
		format    = "tracing: [{customTags: {x: {formatter: {value: '%ENVIRONMENT(KEY)% %CEL(xds.node.id)%'}}}}]"
	)
	for _, c := range []struct {
		want, settings string
		layers         []string
	}{
		{"off", "", nil},
		{"off", legacy + ", enableTracing: false", nil},
		{"bootstrap 7% {x    b}", legacy, nil},
		{"provider 1%", byDefault, nil},
		{"provider 7% {x    b}", byDefault + ", " + legacy, nil},
		{"provider 0% {x    b}", byDefault + ", " + legacy,
			[]string{"own", "tracing: [{randomSamplingPercentage: 0}]"}},
		{"provider 50%", "", []string{
			"shop", "tracing: [{randomSamplingPercentage: 50}]", "own", "tracing: [{providers: [{name: spans}]}]",
		}},
		{"off", byDefault, []string{"own", "tracing: [{disableSpanReporting: true}]"}},
		{"provider 1%", byDefault, []string{"own", "tracing: [{match: {mode: CLIENT}, disableSpanReporting: true}]"}},
		{"provider 1% {x   KEY none}", byDefault, []string{"shop", variables}},
		{"provider 1% {x %ENVIRONMENT(KEY)% -   }", byDefault, []string{"istio-system", format}},
		// A guest cannot read the waypoint's environment.
		{"provider 1% {x    none}", byDefault, []string{"guest", variables}},
		{"provider 1% {x - -   }", byDefault, []string{"shop", variables, "own", format}},
	} {
		_, tracing := observe(t, c.settings, c.layers...)
		got := fmt.Sprint("provider ", tracing.Percent, "%")
		if tracing.Exporter == nil {
			got = strings.Replace(got, "provider", "bootstrap", 1)
		}
		if len(tracing.Tags) == 0 {
			got = "off"
		} else if last := tracing.Tags[len(tracing.Tags)-1]; last.Name == "x" {
			got += fmt.Sprint(" ", last)
		}
		if got != c.want {
			t.Errorf("with %q and %q: got %q, want %q", c.settings, c.layers, got, c.want)
		}
	}
}

func TestAGuestsTelemetryCountsTowardsItsLimit(t *testing.T) {
	var ports []string
	for port := range 200 {
		ports = append(ports, fmt.Sprintf("{name: http-%d, port: %[1]d}", port+1))
	}
	m := meshtest.New(t)
	documents := []string{
		gateway, "{apiVersion: v1, kind: Namespace, metadata: {name: guest}}",
		service("namespace: guest, name: app, "+bound, 2, strings.Join(ports, ", ")),
	}
	if m.Become(documents...); m.Warned("more than the limit") {
		t.Fatal("the service is too large by itself")
	}
	for _, tag := range []string{
		"literal: {value: " + strings.Repeat("a", 12_000) + "}",
		"formatter: {value: '" + strings.Repeat("%REQ(:PATH)%", 100) + "'}",
	} {
		m := meshtest.New(t, append(documents, object("telemetry.istio.io/v1", "Telemetry",
			"namespace: guest, name: large", "{tracing: [{customTags: {a: {"+tag+"}}}]}"))...)
		if !m.Warned("namespace guest", "more than the limit") {
			t.Errorf("with %.30s: got the warnings %q", tag, m.Warnings)
		}
	}
}
