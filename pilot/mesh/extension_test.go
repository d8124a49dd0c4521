package mesh_test

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

func TestAnExtensionMakesUnknownWhatItCouldChange(t *testing.T) {
	const onAPI, api = "targetRefs: [{kind: Service, name: api}], ", "extensions.istio.io/v1alpha1"
	plugin := func(spec string) string { return object(api, "WasmPlugin", spec+"url: example.com/waf") }
	closed, call := allowing(onAPI, "namespaces: [none]"), report.Query{Destination: "api"}
	for _, q := range []question{
		{plugin(onAPI), call, report.Unknown, "WasmPlugin default/it"},
		{plugin(onAPI + "match: [{mode: CLIENT}], "), call, report.Allowed, ""},
		{plugin(onAPI+"phase: STATS, ") + closed, call, report.Refused, "no rule allows it"},
		{plugin(onAPI+"phase: AUTHN, ") + closed, call, report.Unknown, "WasmPlugin default/it could change that"},
		{plugin(onAPI), report.Query{Destination: "web"}, report.Allowed, ""},
	} {
		q.check(t, shop)
	}
	script := object(api, "TrafficExtension", onEdge+"lua: {inlineCode: '-- nothing'}")
	question{script + cartPage, fromInternet(nil), report.Unknown, "TrafficExtension default/it"}.check(t, shop+edge)
	question{script, fromInternet(nil), report.Unknown, "TrafficExtension default/it"}.check(t, shop+edge)
}
