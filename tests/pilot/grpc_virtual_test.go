package pilot

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestGRPCFollowsVirtualServicesAndSubsets(t *testing.T) {
	t.Parallel()
	m := harness.OnFolder(t, harness.PlaneOptions{})
	g := newGRPCMesh(t, m)
	one, two := backend("echo", 1), backend("echo", 2)
	one.Labels, two.Labels = "version: v1, istio-locality: west.a", "version: v2, istio-locality: east.a"
	base := []string{
		g.service("echo", ""), one.YAML(), two.YAML(),
		harness.Pod{Name: "client", App: "client", Labels: "istio-locality: east.b"}.YAML(),
		harness.Pod{Name: "tester", App: "tester"}.YAML(),
	}
	with := func(rule, rules string, more ...string) {
		m.Become(t, slices.Concat(base, more, []string{
			networking("DestinationRule", "name: echo", "{host: echo, "+rule+"}"),
			networking("VirtualService", "name: echo", "{hosts: [echo], http: ["+rules+"]}"),
		})...)
	}
	to := func(subset string) string { return "route: [{destination: {host: echo, subset: " + subset + "}}]" }
	on := func(value string) string { return "match: [{headers: {x-case: {exact: " + value + "}}}], " }
	with(cartVersions, `{match: [{sourceLabels: {app: tester}}], `+to("v2")+`},
  {`+on("two")+`headers: {request: {set: {a: b}}}, `+to("v2")+`},
  {`+on("abort")+`fault: {abort: {grpcStatus: DATA_LOSS, percentage: {value: 100}}}, `+to("v1")+`},
  {`+on("slow")+`timeout: 50ms, `+to("v1")+`},
  {`+on("delay")+`fault: {delay: {fixedDelay: 600s, percentage: {value: 100}}}, `+to("v1")+`},
  {`+on("rewrite")+`rewrite: {uri: /other}, `+to("v1")+`}, {`+on("absent")+to("v9")+`},
  {match: [{headers: {x-case: {exact: host}}, authority: {prefix: echo}}], `+to("v2")+`},
  {match: [{headers: {x-case: {exact: without}}, withoutHeaders: {x-track: {exact: stable}}}], `+to("v2")+`},
  {match: [{method: {regex: "P.*"}, uri: {prefix: /GRPC.health}, ignoreUriCase: true}],
   retries: {attempts: 2, retryOn: unavailable, backoff: 5ms}, `+to("v1")+`}`,
		// This one is first by name, but in a third namespace.
		`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: bank, name: a},
  spec: {hosts: [echo.shop.svc.cluster.local], http: [{directResponse: {status: 500}}]}}`)
	g.run(one)
	stopped := g.run(two)
	client := g.dial(grpcClient, "xds:///echo:80")
	client.reaches("echo-1.shop")
	g.dial(program{pod: "tester.shop"}, "xds:///echo:80").reaches("echo-2.shop")
	for _, c := range []struct {
		want    string
		headers []string
	}{
		{"echo-2.shop", []string{"x-case", "two"}}, {codes.DataLoss.String(), []string{"x-case", "abort"}},
		{unavailable, []string{"x-case", "rewrite"}},
		{unavailable, []string{"x-case", "absent"}}, {"echo-1.shop", []string{"x-case", "host"}},
		{"echo-2.shop", []string{"x-case", "without"}},
		{"echo-2.shop", []string{"x-case", "without", "x-track", "new"}},
		{"echo-1.shop", []string{"x-case", "without", "x-track", "stable"}},
	} {
		if got := client.tally(3, c.headers...); got[c.want] != 3 {
			t.Errorf("calls with %q ended as %v, want %s", c.headers, got, c.want)
		}
	}
	client.runsOutOfTime([]string{"x-case", "slow"}, []string{"x-case", "delay"})

	with(cartVersions, "{"+to("v1")+"}", serviceRoute("GRPCRoute", "shop", "[{backendRefs: [{name: echo, port: 80}]}]"))
	client.reaches("echo-1.shop", "echo-2.shop")
	with("subsets: [{name: far, trafficPolicy: {loadBalancer: {localityLbSetting: "+
		"{distribute: [{from: east, to: {west: 100}}]}}}}]", "{"+to("far")+"}")
	client.reaches("echo-1.shop")
	with("trafficPolicy: {outlierDetection: {}}, subsets: [{name: near}]", "{"+to("near")+"}")
	client.reaches("echo-2.shop")
	stopped.Stop()
	client.reaches("echo-1.shop")
	g.noRejections()
}

// runsOutOfTime takes the headers of a route that has a timeout, and of one that has a long delay.
func (c caller) runsOutOfTime(timed, delayed []string) {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(c.t.Context(), timed...), harness.Timeout)
	defer cancel()
	watch, err := c.Watch(ctx, &healthv1.HealthCheckRequest{}) // The server never ends this call.
	for err == nil {
		_, err = watch.Recv()
	}
	if status.Code(err) != codes.DeadlineExceeded || ctx.Err() != nil {
		c.t.Errorf("a call under a timeout ended with %v, and its own context with %v", err, ctx.Err())
	}
	ctx, cancel = context.WithTimeout(metadata.AppendToOutgoingContext(c.t.Context(), delayed...), 200*time.Millisecond)
	defer cancel()
	if _, err := c.Check(ctx, &healthv1.HealthCheckRequest{}); err == nil {
		c.t.Error("a call that is delayed for ten minutes has been answered")
	}
}
