//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// shop is samples/bookshop, in a namespace of its own.
type shop struct {
	namespace string
	pods      map[string]*pod
}

// shopCall is one request. Its host is the name of a Service.
type shopCall struct{ caller, method, host, path string }

func (c shopCall) String() string { return c.caller + " " + c.method + " " + c.host + c.path }

const shopGateway = "edge-istio"

var (
	shopServices = []string{"web", "catalog", "cart", "orders", "payments", "stock"}
	// shopCalls is what the shop does. Only reports is outside the mesh, and visitor outside the cluster.
	shopCalls = []shopCall{
		{"visitor", "GET", shopGateway, "/"}, {"visitor", "GET", shopGateway, "/books/101"},
		{"web", "GET", "catalog", "/books/102"}, {"web", "GET", "catalog", "/search"}, {"web", "GET", "cart", "/"},
		{"web", "GET", "orders", "/orders/7/status"}, {"web", "POST", "orders", "/checkout"},
		{"cart", "GET", "catalog", "/books/103"}, {"cart", "GET", "stock", "/"}, {"orders", "GET", "payments", "/"},
		{"orders", "GET", "stock", "/"}, {"reports", "GET", "stock", "/"}, {"reports", "GET", "orders", "/"},
	}
)

func openShop(t *testing.T) *shop {
	t.Helper()
	s := &shop{namespace: newNamespace(t, "ambient"), pods: map[string]*pod{}}
	manifest := string(must(os.ReadFile(root + "/samples/bookshop/bookshop.yaml"))(t))
	must(kubectl(strings.ReplaceAll(manifest, "bookshop", s.namespace), "apply", "-f", "-"))(t)
	for _, name := range slices.Concat(shopServices, []string{"visitor", "reports"}) {
		s.pods[name] = awaitOnlyPod(t, s.namespace, "app="+name, nil)
		awaitReady(t, s.pods[name])
	}
	awaitOnlyPod(t, s.namespace, waypointPods, nil)
	awaitOnlyPod(t, s.namespace, gatewayPods, nil)
	s.awaitFailing(t, shopCalls, nil)
	return s
}

// served reports whether the server itself has answered. It knows no POST, and has no page at some paths.
func (s *shop) served(c shopCall) bool {
	status, _ := s.pods[c.caller].run("curl -s --noproxy '*' -m 8 -o /dev/null -w '%%{http_code}' -X %s "+
		"--connect-to ::%s: 'http://%s%s'", c.method, s.address(c.host), c.host, c.path)
	return status == "200" || status == "404" && c.host != shopGateway || status == "501"
}

var clusterIPs sync.Map

func (s *shop) address(service string) string {
	key := s.namespace + "/" + service
	if _, known := clusterIPs.Load(key); !known {
		ip, _ := kubectl("", "-n", s.namespace, "get", "service", service, "-o", "jsonpath={.spec.clusterIP}")
		clusterIPs.Store(key, ip)
	}
	ip, _ := clusterIPs.Load(key)
	return ip.(string)
}

// failing makes some calls, and returns those that the server has not answered.
func (s *shop) failing(calls []shopCall) (failed []string) {
	served := make([]bool, len(calls))
	var calling sync.WaitGroup
	for i, c := range calls {
		calling.Go(func() { served[i] = s.served(c) })
	}
	calling.Wait()
	for i, c := range calls {
		if !served[i] {
			failed = append(failed, c.String())
		}
	}
	return slices.Sorted(slices.Values(failed))
}

// awaitFailing waits until just some of the calls fail.
func (s *shop) awaitFailing(t *testing.T, calls, failing []shopCall) {
	t.Helper()
	var want []string
	for _, c := range failing {
		want = append(want, c.String())
	}
	slices.Sort(want)
	eventually(t, fmt.Sprintf("just %q fail", want), func() error {
		got := s.failing(calls)
		return expect(slices.Equal(got, want), "%q do", got)
	})
}

// apply returns a function that undoes it.
func (s *shop) apply(t *testing.T, documents ...string) (undo func()) {
	t.Helper()
	manifest := strings.Join(documents, "\n---\n")
	must(kubectl(manifest, "-n", s.namespace, "apply", "-f", "-"))(t)
	return func() { must(kubectl(manifest, "-n", s.namespace, "delete", "-f", "-"))(t) }
}

func (s *shop) principal(account string) string {
	return "cluster.local/ns/" + s.namespace + "/sa/" + account
}

// name is as istioctl has it.
func (s *shop) name(kind, name string) string { return kind + "/" + name + "." + s.namespace }

func policy(name, spec string, args ...any) string {
	return fmt.Sprintf(
		"{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: %s}, spec: {%s}}",
		name, fmt.Sprintf(spec, args...))
}

func forPods(app string) string { return "selector: {matchLabels: {app: " + app + "}}" }

func forService(name string) string {
	return `targetRefs: [{group: "", kind: Service, name: ` + name + `}]`
}

const (
	forGateway = "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]"
	logsBy     = `{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {name: logs},
  spec: {accessLogging: [{providers: [{name: %s}]}]}}`
)

// observed is a flow as istioctl prints it.
type observed struct {
	Caller, Destination                                 struct{ Name string }
	Via, Transport, Method, Path, Verdict, Reason, When string
	Status, Count, Open                                 int
	DecidedBy                                           []struct{ Kind, Name string }
}

// observe runs that command on the shop.
func (s *shop) observe(t *testing.T, flags ...string) (flows []observed) {
	t.Helper()
	text := must(istioctl(append([]string{"x", "observe", "-n", s.namespace, "-o", "json"}, flags...)...))(t)
	for line := range strings.Lines(text) {
		flows = append(flows, observed{})
		check(t, json.Unmarshal([]byte(line), &flows[len(flows)-1]))
	}
	return flows
}

// asCall is the call that a flow stands for. A connection has the method and the path of the calls that need none.
func (s *shop) asCall(f observed) shopCall {
	bare := func(name string) string {
		_, name, _ = strings.Cut(strings.TrimSuffix(name, "."+s.namespace), "/")
		return name
	}
	if f.Method == "" {
		f.Method, f.Path = "GET", "/"
	}
	return shopCall{bare(f.Caller.Name), f.Method, bare(f.Destination.Name), f.Path}
}

// saveFlows makes the shop's calls until all are in the logs, and returns a file of the flows.
func (s *shop) saveFlows(t *testing.T) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "flows.jsonl")
	eventually(t, "every call is logged", func() error {
		s.awaitFailing(t, shopCalls, nil)
		must(istioctl("x", "observe", "-n", s.namespace, "--save", file))(t)
		missing := map[shopCall]bool{{shopGateway, "GET", "catalog", "/books/101"}: true}
		for _, c := range shopCalls {
			missing[c] = true
		}
		for _, f := range s.observe(t, "--from", file, "--verdict", "allowed") {
			delete(missing, s.asCall(f))
		}
		return expect(len(missing) == 0, "%v are not in\n%s", slices.Collect(maps.Keys(missing)),
			must(os.ReadFile(file))(t))
	})
	return file
}
