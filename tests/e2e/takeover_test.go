//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// listRules prints which of the backends have rules in a network namespace, and whether we do.
const listRules = `sh -ec 'for flavour in nft legacy; do
		if { iptables-$flavour-save; ip6tables-$flavour-save; } 2>/dev/null | grep -q ISTIO_; then echo iptables-$flavour; fi
	done; nft list tables | sed -n "s/.*istio-ambient-nat/nftables/p; s/.* mizzen$/mizzen/p"'`

func awaitRules(t *testing.T, want string, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		eventually(t, p.Name+" and its node have the rules of "+want, func() error {
			inPod, onHost := must(p.run("%s", listRules))(t), must(onNode(p.Spec.NodeName, "%s", listRules))(t)
			return expect(inPod == want && onHost == want, "it has %q, and its node %q", inPod, onHost)
		})
	}
}

const connectionReset = "connection reset by peer"

// resetAsZtunnelStopped excuses one reset for each ztunnel that is told to stop from now on, if it comes within a
// second of that, or of the end of its drain. The stock ztunnel can reset a connection that arrives as it starts to
// drain, or leave it unanswered until it exits, under Istio too. The text of such a failure ends in reset.
func resetAsZtunnelStopped(t *testing.T, reset string) func(failures []string) bool {
	const watchDelay = 100 * time.Millisecond // kubelet may hear of a stop before the test does.
	const drain = 5 * time.Second             // A second less than the grace period that the suite gives ztunnel.
	soonAfter := func(at, moment time.Time) bool {
		return at.After(moment.Add(-watchDelay)) && at.Sub(moment) < time.Second
	}
	// Without a version, a watch waits for the API server's cache to catch up, and with an old etcd it gives up.
	changes := must(client.CoreV1().Pods(systemNamespace).
		Watch(context.Background(), metav1.ListOptions{LabelSelector: ztunnels, ResourceVersion: "0"}))(t)
	t.Cleanup(changes.Stop) // The test's context would end it before a cleanup could judge the failures.
	stops := map[types.UID]time.Time{}
	var last watch.Event
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for last = range changes.ResultChan() {
			if p, ok := last.Object.(*corev1.Pod); ok && p.DeletionTimestamp != nil && stops[p.UID].IsZero() {
				stops[p.UID] = time.Now()
			}
		}
	}()
	return func(failures []string) bool {
		select {
		case <-ended:
			t.Errorf("the watch of the ztunnels ended early: %v", last.Object)
		default:
			changes.Stop()
			<-ended
		}
		unused := slices.SortedFunc(maps.Values(stops), time.Time.Compare)
		t.Logf("ztunnels were told to stop at %v", unused)
		for _, failure := range failures {
			stamp, cause, _ := strings.Cut(failure, ": ")
			at, err := time.Parse(time.RFC3339Nano, stamp)
			i := slices.IndexFunc(unused, func(stop time.Time) bool {
				return soonAfter(at, stop) || soonAfter(at, stop.Add(drain))
			})
			if err != nil || i < 0 || !strings.HasSuffix(cause, reset) {
				return false
			}
			unused = slices.Delete(unused, i, i+1)
		}
		return len(failures) > 0 && len(failures) < 5
	}
}

// underLoad runs work while pods call each other, and the node probes one. Under STRICT, a request that missed
// capture at either end fails.
func underLoad(t *testing.T, name string, caller, server *pod, service string, work func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		defer startClient(t, "load", node1, caller, "http://"+service, "server saw "+caller.Status.PodIP,
			resetAsZtunnelStopped(t, connectionReset))()
		defer startLoad(t, node2, nil, server.url(), "server saw "+probeSource)()
		work(t)
	})
}

func TestTakeover(t *testing.T) {
	if !haveIstio {
		t.Skip("needs Istio: set ZTUNNEL_BIN, ISTIOD_BIN, ISTIOCTL_BIN and ISTIO_CNI_DIR")
	}
	backends := strings.Split(cmp.Or(os.Getenv("E2E_ISTIO_BACKENDS"), "iptables-nft,nftables,iptables-legacy"), ",")
	startOverWithIstio(t, backends[0])
	caller, server, service := strictPair(t)
	leaver := createPod(t, caller.Namespace, "leaver", node2)
	awaitReady(t, leaver)
	defer stayEnrolled(t, caller, server)()
	awaitRules(t, backends[0], caller, server, leaver)
	root := func() string {
		return must(kubectl("", "-n", systemNamespace, "get", "configmap/istio-ca-root-cert", "-o",
			"jsonpath={.data}"))(t)
	}
	istiosRoot := root()

	t.Cleanup(func() { check(t, installMesh()) })
	useDefaultZtunnel(t)
	page := openPage(t, "docs/tasks/takeover.md")
	check(t, os.MkdirAll(page.folder+"/istio/bin", 0o700))
	check(t, os.Symlink(absolute(os.Getenv("ISTIOCTL_BIN")), page.folder+"/istio/bin/istioctl"))
	page.save(t, "istio.yaml", istioInput(backends[0]))
	page.followUntil(t, "3. Take over")
	// From here on the input is the suite's, as resetAsZtunnelStopped goes by its grace period.
	page.save(t, "mesh.yaml", string(must(os.ReadFile("testdata/mesh.yaml"))(t)))

	underLoad(t, "our pilot under Istio's chart", caller, server, service, func(t *testing.T) {
		page.follow(t, "The control plane alone")
		awaitIstio(t)
		eventually(t, "a pod that asks for a sidecar is refused", func() error {
			_, err := kubectl("", "-n", caller.Namespace, "run", "sidecar", "--image=none",
				"--labels=sidecar.istio.io/inject=true", "--dry-run=server")
			return expect(err != nil && strings.Contains(err.Error(), "asks for a sidecar"), "got %v", err)
		})
		late := createPod(t, caller.Namespace, "late", node2)
		awaitReady(t, late)
		awaitMeshed(t, caller, late, late.url())
		installIstio(t, backends[0])
	})

	for n, backend := range backends {
		if n > 0 {
			underLoad(t, "back to Istio with "+backend, caller, server, service, func(t *testing.T) {
				page.save(t, "istio.yaml", istioInput(backend))
				page.follow(t, "Undo")
				awaitRules(t, backend, caller, server)
			})
		}
		underLoad(t, "takeover from "+backend, caller, server, service, func(t *testing.T) {
			page.follow(t, "3. Take over")
			awaitRules(t, "mizzen", caller, server)
			for _, node := range nodes {
				awaitAgreement(t, node)
			}
		})
	}
	if len(backends) == 1 {
		page.leaveOut(t, "Undo", "the way back needs a second backend in E2E_ISTIO_BACKENDS")
	}
	if root() != istiosRoot {
		t.Error("the root has changed")
	}

	// Nothing of Istio's is left to redirect a pod that leaves.
	leaver.set(t, "labels", "istio.io/dataplane-mode", "none")
	eventually(t, "the pod is reached in plaintext", func() error {
		answer, err := onNode(node1, "%s get %s", testapp, leaver.url())
		return expect(err == nil, "%q, %v", answer, err)
	})
}
