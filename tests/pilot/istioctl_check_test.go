package pilot

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// replicaPod is the pod istiod-0, which is not ready, with the status of its container as kubelet would write it.
func replicaPod(state string) string {
	pod := harness.Pod{Name: "istiod-0", Namespace: "istio-system", App: "istiod", Unenrolled: true, Unready: true}
	return strings.Replace(pod.YAML(), "status: {",
		"status: {containerStatuses: [{name: app, image: app, imageID: '', ready: false, restartCount: 9, "+state+
			"}], ", 1)
}

// reachPlane lets istioctl forward to a control plane's ports.
func reachPlane(kubelet *harness.Forwarder, p *harness.Plane) {
	kubelet.Pod("istiod-0", func(port string) (net.Conn, error) {
		return net.Dial("tcp", map[string]string{"15012": p.Secure, "15014": p.Monitoring}[port])
	})
}

// No Event is ever written here, and no log is served, so each cause has to come from what lasts.
func TestCheckSaysWhyTheControlPlaneIsNotReady(t *testing.T) {
	t.Parallel()
	c := harness.OwnCluster(t)
	kubelet := harness.NewForwarder(t, c)
	become := func(documents ...string) {
		must(t, c.Become(t.Context(),
			harness.Documents(append([]string{harness.ServiceAccount("istio-system", "istiod")}, documents...)...)))
	}
	says := func(want string) {
		t.Helper()
		awaitIstioctl(t, kubelet.Kubeconfig, "x check", 1, `(?m)^ERROR +control plane +`+want)
	}
	start := func(kubeconfig, dir string) *harness.Plane {
		p := harness.StartPlane(t, harness.PlaneOptions{Dir: dir, Args: []string{"--kubeconfig=" + kubeconfig}})
		reachPlane(kubelet, p)
		return p
	}
	const running = "state: {running: {}}"

	become()
	says("there is no istiod Deployment in namespace istio-system\n +Next: run istioctl install")
	become(`{apiVersion: apps/v1, kind: Deployment,
  metadata: {name: istiod, namespace: istio-system, labels: {app: istiod}},
  spec: {selector: {matchLabels: {a: b}},
    template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}},
  status: {conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]}}`)
	says("the Deployment cannot create pods: exceeded quota")
	become(replicaPod("state: {waiting: {reason: ImagePullBackOff, message: no such tag}}"))
	says("a replica is not ready: ImagePullBackOff: no such tag\n +istiod-0\n +Next: correct the image")

	ca := newOperatorCA(t)
	for want, damage := range map[string]func(files map[string]string){
		"root-cert.pem is missing or empty": func(files map[string]string) { delete(files, "root-cert.pem") },
		"ca-cert.pem and ca-key.pem":        func(files map[string]string) { files["ca-key.pem"] = "broken" },
	} {
		dir, files := t.TempDir(), ca.istioLayout()
		damage(files)
		for name, content := range files {
			harness.WriteFile(t, filepath.Join(dir, "etc", "cacerts", name), content)
		}
		crashed := start(c.Kubeconfig, dir)
		status, err := crashed.Wait()
		must(t, err)
		log, err := json.Marshal(crashed.Log())
		must(t, err)
		become(replicaPod(fmt.Sprintf("state: {waiting: {reason: CrashLoopBackOff}}, "+
			"lastState: {terminated: {exitCode: %d, message: %s}}", status, log)))
		says("a replica is not ready: app exited with status 1: the CA in .*" + want +
			".*\n +istiod-0\n +Next: put a matching ca-cert.pem")
	}

	become(replicaPod(running))
	powerless, err := harness.WriteKubeconfig(t.TempDir(), c.Address, c.Token(t, "istio-system", "istiod", "", ""))
	must(t, err)
	forbidden := start(powerless, "")
	says("a replica is not ready: missing permission to list and watch .*, pods, .*\n" +
		" +istiod-0\n +Next: restore the ClusterRole")
	forbidden.Stop()

	// A replica that was ready before its CA broke is still ready, but the next one would not start.
	become(istiodPod, caSecret("cacerts", ca))
	start(c.Kubeconfig, "").AwaitReady(t)
	become(istiodPod, caSecret("cacerts", operatorCA{cert: ca.cert, key: ca.key}))
	says("a replica is ready, but reports a fault: the CA in Secret istio-system/cacerts: root-cert.pem is missing")
}

// Each remedy is run as it is printed.
func TestCheckNamesAFragileWaypointAndItsRemediesWork(t *testing.T) {
	c := newControlled(t)
	harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	says := func(want string) string {
		t.Helper()
		return awaitIstioctl(t, c.Kubeconfig, "x check", 1, want) // No pod stands for the control plane.
	}
	const sturdy = `OK +waypoints +every waypoint has at least 2 replicas`
	c.become(waypointValues, undeployed("edge", "", ""))
	output := says(`WARNING +waypoints +a waypoint has no PodDisruptionBudget.*\n +edge.shop\n.*\n` +
		`WARNING +waypoints +a waypoint has only one replica.*\n +edge.shop\n`)
	for _, remedy := range regexp.MustCompile(`for example: kubectl (.*)`).FindAllStringSubmatch(output, -1) {
		kubectl := exec.Command(filepath.Join(harness.Peer(t, "KUBEBUILDER_ASSETS"), "kubectl"),
			append(strings.Fields(remedy[1]), "--kubeconfig", c.Kubeconfig, "--cache-dir", t.TempDir())...)
		out, err := kubectl.CombinedOutput()
		must(t, unless(err == nil, "kubectl %s: %v: %s", remedy[1], err, out))
	}
	// The controller writes the Deployment again, and leaves the remedies in place.
	c.become(waypointValues, undeployed("edge", "labels: {edited: once}", ""))
	c.awaitDeployment(func(d *appsv1.Deployment) bool { return d.Labels["edited"] == "once" })
	says(sturdy)

	patches := func(data string) {
		c.become(waypointValues, configMap("shop", "params", "", data), undeployed("edge", "", withParameters))
	}
	patches(`deployment: "spec: {replicas: 1}"`)
	says(`only one replica.*\n +edge.shop\n +Next: set spec.replicas to 2 or more under the key deployment`)
	patches(`horizontalPodAutoscaler: "spec: {maxReplicas: 3}", podDisruptionBudget: "spec: {minAvailable: 1}"`)
	says(`under the key horizontalPodAutoscaler(?s:.*)several PodDisruptionBudgets \(edge, edge-pdb\)`)
	patches(`deployment: "spec: {replicas: 2}"`)
	says(sturdy)
}

// Envoy acknowledges such a cluster in the end, so the control plane sees nothing wrong.
func TestCheckKeepsReportingAClusterWhoseCAFileIsMissing(t *testing.T) {
	t.Parallel()
	bed := harness.NewWaypointBed(t, harness.OnOwnCluster(t, harness.PlaneOptions{}))
	kubelet := harness.NewForwarder(t, bed.Cluster)
	reachPlane(kubelet, bed.Plane)
	kubelet.Pod("waypoint-1", bed.Envoy.Netns.DialOwn)
	label := []byte(`{"metadata": {"labels": {"gateway.istio.io/managed": "istio.io-mesh-controller"}}}`)
	_, err := bed.Cluster.Typed.CoreV1().Pods("shop").Patch(t.Context(), "waypoint-1", types.MergePatchType,
		label, metav1.PatchOptions{})
	must(t, err)
	originate := func(roots string) {
		bed.Become(harness.ServiceAccount("istio-system", "default"), istiodPod,
			boundEntry("pay", "pay.example", "198.51.100.1", "{name: http, number: 80, protocol: HTTP}",
				"resolution: STATIC, endpoints: [{address: 192.0.2.1}]"),
			networking("DestinationRule", "name: pay",
				"{host: pay.example, trafficPolicy: {tls: {mode: SIMPLE, caCertificates: "+roots+"}}}"))
	}
	dir := t.TempDir()
	originate(dir + "/absent.pem")
	want := `ERROR +proxies +a waypoint cannot use its cluster \S+pay.example: ` +
		`the CA file \S+/absent.pem is missing.*\n` +
		` +waypoint-1.shop\n +Next: correct tls.caCertificates`
	awaitIstioctl(t, kubelet.Kubeconfig, "x check", 1, want)
	awaitIstioctl(t, kubelet.Kubeconfig, "proxy-status waypoint-1.shop", 0, `waypoint-1.shop +Kubernetes +SYNCED`)
	awaitIstioctl(t, kubelet.Kubeconfig, "x check", 1, want)

	harness.WriteFile(t, dir+"/roots.pem", newOperatorCA(t).root)
	originate(dir + "/roots.pem")
	awaitIstioctl(t, kubelet.Kubeconfig, "x check", 0, `OK +proxies`)
}
