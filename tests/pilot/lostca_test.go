package pilot

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	noNewRoot   = "no proxy would trust a new root"
	unknownRoot = "is not one that proxies trust"
)

func rootConfigMap(t *testing.T, c *harness.Cluster) *corev1.ConfigMap {
	c.Roots(t)
	published, err := c.Typed.CoreV1().ConfigMaps("istio-system").
		Get(t.Context(), "istio-ca-root-cert", metav1.GetOptions{})
	must(t, err)
	return published
}

func caSecret(name string, ca operatorCA) string {
	data, _ := json.Marshal(ca.istioLayout())
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: istio-system, name: %s}, stringData: %s}",
		name, data)
}

// lostCAProcedures returns the blocks of commands of the docs' section, in order.
func lostCAProcedures(t *testing.T) (blocks [][]string) {
	page, err := os.ReadFile("../../docs/reference/identity.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## If the CA is lost\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, strings.Split(block[1], "\n"))
	}
	must(t, unless(len(blocks) == 3, "the section has %d blocks of commands, want a backup, a restore and a new root",
		len(blocks)))
	return blocks
}

func TestALostCAIsRefusedAndTheDocsLeadOut(t *testing.T) {
	c, dir, procedures := harness.SharedCluster(t), t.TempDir(), lostCAProcedures(t)
	path := os.Getenv("KUBEBUILDER_ASSETS") + string(os.PathListSeparator) + os.Getenv("PATH")
	if t.Setenv("PATH", path); exec.Command("sh", "-c", "command -v kubectl").Run() != nil {
		t.Skip("needs kubectl")
	}
	run := func(command string) {
		t.Helper()
		cmd := exec.Command("sh", "-c", command)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+dir)
		output, err := cmd.CombinedOutput()
		must(t, unless(err == nil, "%s: %v\n%s", command, err, output))
	}
	launch := func() *harness.Plane {
		return harness.StartPlane(t, harness.PlaneOptions{Args: []string{"--kubeconfig=" + c.Kubeconfig}})
	}
	forgetCA(t, c)
	const workload = `{apiVersion: apps/v1, kind: %s, metadata: {namespace: istio-system, name: %s},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`
	installed := harness.Documents(fmt.Sprintf(workload, "Deployment", "istiod"),
		fmt.Sprintf(workload, "DaemonSet", "ztunnel"))
	must(t, c.Become(t.Context(), installed))
	running := launch().AwaitReady(t)
	root := c.Roots(t)
	keepsRoot := func() {
		t.Helper()
		must(t, running.Ready())
		must(t, servesUnder(t, running, root))
		must(t, unless(c.Roots(t) == root, "another root is published"))
	}
	const lose = "kubectl -n istio-system delete secret istio-ca-secret"

	run(strings.Join(procedures[0], "\n"))
	run(lose)
	awaitMetric(t, running, "mizzen_ca_problems", 1)
	starting := launch()
	awaitUnready(t, starting, noNewRoot)
	awaitMetric(t, starting, "mizzen_ca_problems", 1)
	keepsRoot()

	must(t, c.Become(t.Context(), harness.Documents(installed, caSecret("istio-ca-secret", newOperatorCA(t)))))
	running.AwaitLog(t, "ERROR", unknownRoot)
	awaitUnready(t, starting, unknownRoot)
	keepsRoot()

	must(t, c.Become(t.Context(), installed))
	run(strings.Join(procedures[1], "\n"))
	must(t, servesUnder(t, starting.AwaitReady(t), root))
	awaitMetric(t, running, "mizzen_ca_problems", 0)
	keepsRoot()

	// The test stands in for the Deployment's controller.
	run(lose)
	replicas := []*harness.Plane{running, starting}
	for _, command := range procedures[2] {
		run(command)
		deployment, err := c.Typed.AppsV1().Deployments("istio-system").Get(t.Context(), "istiod", metav1.GetOptions{})
		must(t, err)
		for ; len(replicas) > int(*deployment.Spec.Replicas); replicas = replicas[1:] {
			_, err := replicas[0].Terminate()
			must(t, err)
		}
		for len(replicas) < int(*deployment.Spec.Replicas) {
			replicas = append(replicas, launch())
		}
	}
	fresh := c.Roots(t)
	must(t, unless(fresh != root && len(replicas) > 0, "there is no new root"))
	for _, p := range replicas {
		must(t, servesUnder(t, p.AwaitReady(t), fresh))
	}
}

func TestAReadyReplicaShowsThatThereIsACA(t *testing.T) {
	c := harness.SharedCluster(t)
	forgetCA(t, c)
	must(t, c.Become(t.Context(), harness.Pod{Name: "istiod-1", Namespace: "istio-system", App: "istiod"}.YAML()))
	p := harness.StartPlane(t, harness.PlaneOptions{Args: []string{"--kubeconfig=" + c.Kubeconfig}})
	awaitUnready(t, p, "the ready replica istiod-1 shows that the mesh has a CA")
	if p.Metric(t, "mizzen_leader") > 0 {
		t.Error("a replica with no CA leads")
	}
	must(t, c.Become(t.Context(), ""))
	p.AwaitReady(t)
}

func TestLostFilesOfACAAreNotReplacedByANewRoot(t *testing.T) {
	for name, lost := range map[string]string{"cluster": "etc/cacerts", "folder": "etc/cacerts", "state": "state/ca"} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			options := harness.PlaneOptions{Dir: dir, Args: []string{"--configDir=" + t.TempDir(), "--stateDir=state"}}
			if name != "state" {
				for file, content := range newOperatorCA(t).istioLayout() {
					harness.WriteFile(t, filepath.Join(dir, lost, file), content)
				}
			}
			published := func() {}
			if name == "cluster" {
				c := harness.SharedCluster(t)
				forgetCA(t, c)
				options.Args, published = []string{"--kubeconfig=" + c.Kubeconfig}, func() { c.Roots(t) }
			}
			running := harness.StartPlane(t, options).AwaitReady(t)
			published()
			root, err := os.ReadFile(filepath.Join(dir, lost, "root-cert.pem"))
			must(t, err)
			must(t, os.Rename(filepath.Join(dir, lost), filepath.Join(dir, "backup")))
			awaitMetric(t, running, "mizzen_ca_problems", 1)
			starting := harness.StartPlane(t, options)
			awaitUnready(t, starting, noNewRoot)
			must(t, servesUnder(t, running, string(root)))

			must(t, os.Rename(filepath.Join(dir, "backup"), filepath.Join(dir, lost)))
			if name != "state" { // A mount is looked for only at start.
				starting = harness.StartPlane(t, options)
			}
			must(t, servesUnder(t, starting.AwaitReady(t), string(root)))
		})
	}
}

func TestACAThatExpiresTakesTheReplicaOutOfService(t *testing.T) {
	dir := t.TempDir()
	program := harness.Program(t, "pilot/cmd/pilot-discovery") // Before the clock starts.
	for file, content := range newOperatorCAFor(t, 4*time.Second).istioLayout() {
		harness.WriteFile(t, filepath.Join(dir, "etc/cacerts", file), content)
	}
	m := harness.OnFolder(t, harness.PlaneOptions{Program: program, Dir: dir})
	awaitUnready(t, m.Plane, "expired on")
	m.AwaitLog(t, "ERROR", "expired on")
	awaitMetric(t, m.Plane, "mizzen_ca_problems", 1)
}
