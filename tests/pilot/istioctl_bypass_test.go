package pilot

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// awaitIstioctl repeats a command until it ends with the status and its output matches, and returns that output.
func awaitIstioctl(t *testing.T, kubeconfig, line string, status int, want string) (output string) {
	t.Helper()
	eventually(t, func() error {
		command := exec.Command(istioctl(t), append([]string{"-c", kubeconfig}, strings.Fields(line)...)...)
		command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
		out, _ := command.CombinedOutput()
		output = string(out)
		return unless(command.ProcessState.ExitCode() == status && regexp.MustCompile(want).MatchString(output),
			"%s: %v:\n%s\nwant status %d and\n%s", line, command.ProcessState, output, status, want)
	})
	t.Logf("istioctl %s\n%s", line, output)
	return output
}

// statusOn sends a request on a connection that stays open.
func statusOn(t *testing.T, conn net.Conn) int {
	t.Helper()
	_, err := io.WriteString(conn, "GET / HTTP/1.1\r\nHost: cart\r\n\r\n")
	must(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	must(t, err)
	return reply.StatusCode
}

func TestWaypointApplyCountsTheConnectionsThatBypassIt(t *testing.T) {
	t.Parallel()
	harness.Peer(t, "ZTUNNEL_BIN")
	bed := harness.NewWaypointBed(t, harness.OnOwnCluster(t, harness.PlaneOptions{}))
	kubelet := harness.NewForwarder(t, bed.Cluster)
	for node, proxy := range bed.Ztunnels {
		kubelet.Pod("ztunnel-"+node, proxy.(*harness.Ztunnel).DialOwn)
	}
	pods := []harness.Pod{
		{Name: "cart-1", App: "cart", IPs: []string{"10.1.0.1"}},
		{Name: "alice-h-1", App: "alice", Node: "node-b", IPs: []string{"10.1.1.1"}, Labels: "pod-template-hash: h"},
		{Name: "bob", App: "bob", IPs: []string{"10.1.0.2"}},
	}
	service := func(name, ip, labels string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: shop, labels: {%s}},
  spec: {clusterIP: %s, selector: {app: cart}, ports: [{name: http, port: 80, targetPort: 8080}]}}`, name, labels, ip)
	}
	bed.Become(pods[0].YAML(), pods[2].YAML(),
		strings.Replace(pods[1].YAML(), "metadata: {", "metadata: {ownerReferences: "+
			"[{apiVersion: apps/v1, kind: ReplicaSet, name: alice-h, uid: a, controller: true}], ", 1),
		service("cart", cartVIP, ""), service("direct", "10.96.0.22", "istio.io/use-waypoint: none"),
		networking("ServiceEntry", "name: block", "{hosts: [block.example], addresses: [192.0.2.0/24], "+
			"ports: [{name: http, number: 8080, protocol: HTTP}], resolution: NONE}"),
		harness.Namespace("bank", ""), `{apiVersion: networking.istio.io/v1, kind: ServiceEntry,
  metadata: {namespace: bank, name: vault}, spec: {hosts: [vault.example], addresses: [198.51.100.1],
    ports: [{name: http, number: 8080, protocol: HTTP}], resolution: NONE}}`,
		onCart("AuthorizationPolicy", "deny", "action: DENY, rules: [{}]"))
	serveEcho(t, bed.Run(pods[0]), "cart-1")
	serveEcho(t, bed.Network.Host(t, "192.0.2.1"), "outside")
	alice, bob := newShopper(t, "alice", bed.Run(pods[1])), newShopper(t, "bob", bed.Run(pods[2]))
	open := func(caller shopper, address string, want int) net.Conn {
		t.Helper()
		probe := newShopper(t, caller.name, caller.netns)
		probe.client.Transport.(*http.Transport).DisableKeepAlives = true
		probe.gets("GET http://"+address+"/", fmt.Sprint("^", want))
		conn, err := caller.netns.Dial("tcp", address)
		must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		must(t, unless(statusOn(t, conn) == want, "%s does not get %d from %s", caller.name, want, address))
		return conn
	}
	apply := func(flags, want string) {
		t.Helper()
		awaitIstioctl(t, kubelet.Kubeconfig, "waypoint apply -n shop "+flags, 0, want)
	}
	early := []net.Conn{
		open(alice, cartVIP+":80", 200), open(alice, cartVIP+":80", 200), open(alice, "192.0.2.1:8080", 200),
		open(bob, cartVIP+":80", 200), open(bob, "10.1.0.1:8080", 200), open(bob, "10.96.0.22:80", 200),
	}

	apply("--for all", "applied\nNothing uses waypoint shop/waypoint yet.*\n.*already open .* will bypass")
	const fromAlice = "  3 from Deployment shop/alice to Service shop/cart, ServiceEntry shop/block\n"
	const all = "Warning: 5 connections that are already open bypass waypoint shop/waypoint and its policies.*\n" +
		fromAlice + "  2 from Pod shop/bob to Pod shop/cart-1, Service shop/cart\n" +
		"Restart these callers.* kubectl rollout restart -n shop deployment/alice\n"
	apply("--for all --enroll-namespace", all)

	// The warning is true: a new connection is denied, and an early one is not. The new one is not counted.
	open(alice, cartVIP+":80", 403)
	must(t, unless(statusOn(t, early[0]) == 200, "a connection that was already open met the waypoint's policy"))
	apply("--for all", all)

	// For a second waypoint, the connection through the first is a bypass too.
	apply("--name next --enroll-namespace --overwrite", "Warning: 5 connections.*\n  4 from Deployment shop/alice .*\n"+
		"  1 from Pod shop/bob to Service shop/cart\n.*\nThe waypoint is not ready yet")
	label := func(kind *kinds.Kind, namespace, name, labels string) {
		_, err := bed.Cluster.Dynamic.Resource(kind.Resource).Namespace(namespace).Patch(t.Context(), name,
			types.MergePatchType, []byte(`{"metadata": {"labels": {`+labels+`}}}`), metav1.PatchOptions{})
		must(t, err)
	}
	// That is no longer so once the first is the canary.
	label(kinds.Namespace, "", "shop", `"istio.io/use-waypoint-canary": "waypoint"`)
	apply("--name next", "Warning: 4 connections.*\n  3 from Deployment shop/alice ")
	label(kinds.Namespace, "", "shop", `"istio.io/use-waypoint-canary": null`)
	apply("--name next --for workload", "Warning: 1 connection that is.*\n  1 from Pod shop/bob to Pod shop/cart-1\n")
	apply("--name next --for none", "^waypoint shop/next applied\n$")

	kubelet.Pod("ztunnel-node-a", nil)
	apply("--for all --enroll-namespace --overwrite", "Warning: at least 3 connections.*\n"+fromAlice+
		".*\n1 of 2 ztunnels could not be asked.*\n  node node-a: .*\nTo be sure, restart every caller")
	for _, conn := range early {
		must(t, conn.Close())
	}
	apply("--for all", "Warning: connections that are already open bypass.*\n1 of 2 ztunnels could not be asked")
	kubelet.Pod("ztunnel-node-a", bed.Ztunnels["node-a"].(*harness.Ztunnel).DialOwn)
	apply("--for all", "is not ready yet.*\nThere are 0 such connections now")
	programmed := []byte(`{"status": {"conditions": [{"type": "Programmed", "status": "True", "reason": "Programmed",
  "message": "", "observedGeneration": 1, "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`)
	_, err := bed.Cluster.Dynamic.Resource(gatewayAPI.WithResource("gateways")).Namespace("shop").
		Patch(t.Context(), "waypoint", types.MergePatchType, programmed, metav1.PatchOptions{}, "status")
	must(t, err)
	apply("--for all", "applied\nno open connection bypasses waypoint shop/waypoint\n$")

	// A label that is set later, in another namespace that the waypoint admits.
	serveEcho(t, bed.Network.Host(t, "198.51.100.1"), "vault")
	open(bob, "198.51.100.1:8080", 200)
	label(kinds.ServiceEntry, "bank", "vault",
		`"istio.io/use-waypoint": "waypoint", "istio.io/use-waypoint-namespace": "shop"`)
	apply("--for all", "Warning: 1 connection .*\n  1 from Pod shop/bob to ServiceEntry bank/vault\n")
}
