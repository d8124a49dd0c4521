package pilot

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// istioctlWaypoint runs a subcommand in namespace shop, and checks its exit status and all that it prints.
func (c controlled) istioctlWaypoint(line string, succeeds bool, want string) {
	c.t.Helper()
	command := exec.Command(istioctl(c.t),
		append([]string{"waypoint", "-c", c.Kubeconfig, "-n", "shop"}, strings.Fields(line)...)...)
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	out, err := command.CombinedOutput()
	if succeeds != (err == nil) || !regexp.MustCompile("^"+want+"\n$").Match(out) {
		c.t.Errorf("%s: %v:\n%s\nwant\n%s", line, err, out, want)
	}
}

func TestIstioctlWaypoint(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	run := c.istioctlWaypoint
	base := harness.Documents(waypointValues, webService, readyEdge.YAML(),
		strings.Replace(undeployed("ingress", "", ""), "istio-waypoint", "istio", 1))
	c.become(base)
	const uncounted = "Warning: connections that are already open bypass waypoint shop/edge.*\n" +
		"They could not be counted: no ztunnel is running.*\nTo be sure, restart every caller.*"
	run("list", true, "No waypoints found.")
	run("apply --name edge --enroll-namespace --wait", true,
		`Warning: namespace shop does not have the label istio.io/dataplane-mode=ambient.*
waypoint shop/edge applied
waypoint shop/edge is ready
namespace shop labeled with "istio.io/use-waypoint: edge"
`+uncounted)
	run("apply --name other --enroll-namespace", true,
		"Warning: nothing was applied: .*istio.io/use-waypoint=edge. Add --overwrite.*")
	run("apply --name ingress", false, "Error: .*Gateway shop/ingress of class istio already exists.*")
	run("apply --name web --wait", false,
		"waypoint shop/web applied\nError: waypoint shop/web is not ready: NameInUse: Service web exists.*")
	run("apply --name next -r canary --for all -w --waypoint-timeout 1ms", false,
		"waypoint shop/next applied\nError: .*istiod of its revision is running.")
	run("list -A", true, `NAMESPACE +NAME +REVISION +TRAFFIC TYPE +PROGRAMMED
shop +edge +default +service +True
shop +next +canary +all +Unknown
shop +web +default +service +False`)
	run("delete -r canary", true, "waypoint shop/next deleted")
	const statuses = "NAME +STATUS +TYPE +REASON +MESSAGE\nedge +True +Programmed +Programmed .*\nweb +False " +
		"+Accepted +NameInUse .*"
	run("status --wait=false", true, statuses)
	run("status", false, statuses+"\nError: waypoint shop/web is not ready.*")

	admit := func(account string) {
		c.become(base, webPod("web-1", "10.1.0.1"), authorization("callers",
			"{rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/"+account+"]}}]}]}"))
	}
	admit("cart")
	run("apply --name edge", true, `waypoint shop/edge applied
Warning: these workloads would deny connections from waypoint shop/edge.*
  pod/web-1.shop:8080: no rule allows it in AuthorizationPolicy shop/callers
A workload behind.*
Allow service account shop/edge.*
`+uncounted)
	admit("edge")
	run("apply --name edge", true, "waypoint shop/edge applied\n"+uncounted)

	c.become(base, harness.Pod{Name: "web-1", Labels: "istio.io/use-waypoint: edge"}.YAML(),
		harness.Pod{
			Name: "web-2", Labels: "istio.io/use-waypoint: edge, istio.io/use-waypoint-namespace: elsewhere",
		}.YAML(),
		authorization("by-service", "{targetRefs: [{group: '', kind: Service, name: web}]}"),
		authorization("only-edge", "{rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/edge]}}]}]}"),
		authorization("unrelated", "{targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: ingress}]}"),
		harness.Security("RequestAuthentication", "shop", "jwt",
			"{targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]}"))
	run("delete edge ingress", true, `waypoint shop/ingress not found
waypoint shop/edge deleted
Warning: .* waypoint shop/edge in the label istio.io/use-waypoint: Namespace shop, Pod shop/web-1. .*goes direct.*
Warning: AuthorizationPolicy shop/by-service is no longer enforced.*
Warning: AuthorizationPolicy shop/only-edge allows the identity of waypoint shop/edge.*
Warning: RequestAuthentication shop/jwt is no longer enforced.*`)
	run("delete --all", true, "waypoint shop/web deleted")
	c.awaitStatus("ingress", "mesh:UnsupportedProtocol$") // It is still there.
}
