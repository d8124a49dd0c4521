//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// installIstio runs Istio's own installer, with its agent on one of its backends and a control plane of this image.
func installIstio(t *testing.T, backend, pilot string) {
	t.Helper()
	path := "/usr/local/bin:/" + backend
	args := []string{"install", "-y", "--readiness-timeout", (2 * patience).String()}
	for _, setting := range []string{
		"profile=ambient", "values.global.imagePullPolicy=Never", "values.global.nativeNftables=" + fmt.Sprint(backend == "nftables"),
		"values.pilot.image=" + hub + "/" + pilot + ":" + tag, "values.pilot.resources.requests.cpu=10m", "values.pilot.resources.requests.memory=100Mi",
		"values.cni.image=" + hub + "/istio-cni:" + tag, "values.cni.env.PATH=" + path,
		"values.ztunnel.image=" + hub + "/ztunnel:" + tag, "values.ztunnel.terminationGracePeriodSeconds=6",
	} {
		args = append(args, "--set", setting)
	}
	must(output(outside(os.Getenv("ISTIOCTL_BIN"), args...)))(t)
	check(t, awaitRollout("deployment/istiod", "daemonset/istio-cni-node", "daemonset/ztunnel"))
}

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

// underLoad runs work while pods call each other, and the node probes one. Under STRICT, a request that missed
// capture at either end fails.
func underLoad(t *testing.T, name string, caller, server *pod, service string, work func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		defer startLoad(t, node1, caller, "http://"+service, "server saw "+caller.Status.PodIP)()
		defer startLoad(t, node2, nil, server.url(), "server saw "+probeSource)()
		work(t)
	})
}

func strictPair(t *testing.T) (caller, server *pod, service string) {
	ns := newNamespace(t, "ambient")
	must(kubectl(`{"apiVersion": "security.istio.io/v1", "kind": "PeerAuthentication", "metadata": {"name": "strict"},
		"spec": {"mtls": {"mode": "STRICT"}}}`, "-n", ns, "apply", "-f", "-"))(t)
	caller, server, service = createPod(t, ns, "caller", node1), createPod(t, ns, "server", node2), createService(t, ns, "server")
	awaitReady(t, caller, server)
	awaitMeshed(t, caller, server, "http://"+service)
	return caller, server, service
}

func TestTakeover(t *testing.T) {
	if !stock || os.Getenv("ISTIOD_BIN") == "" || os.Getenv("ISTIOCTL_BIN") == "" || os.Getenv("ISTIO_CNI_DIR") == "" {
		t.Skip("needs Istio: set ZTUNNEL_BIN, ISTIOD_BIN, ISTIOCTL_BIN and ISTIO_CNI_DIR")
	}
	var loading errgroup.Group
	for _, node := range nodes {
		loading.Go(func() error {
			return feed(node, map[string]string{"e2e/istiod.tar": importImage, "e2e/istio-cni.tar": importImage})
		})
	}
	must(istioctl("uninstall", "-y"))(t)
	must(kubectl("", "-n", systemNamespace, "delete", "secret/istio-ca-secret", "configmap/istio-ca-root-cert"))(t)
	check(t, loading.Wait())

	backends := strings.Split(cmp.Or(os.Getenv("E2E_ISTIO_BACKENDS"), "iptables-nft,nftables,iptables-legacy"), ",")
	installIstio(t, backends[0], "istiod")
	caller, server, service := strictPair(t)
	leaver := createPod(t, caller.Namespace, "leaver", node2)
	awaitReady(t, leaver)
	defer stayEnrolled(t, caller, server)()
	awaitRules(t, backends[0], caller, server, leaver)
	root := func() string {
		return must(kubectl("", "-n", systemNamespace, "get", "configmap/istio-ca-root-cert", "-o", "jsonpath={.data}"))(t)
	}
	istiosRoot := root()

	underLoad(t, "our pilot under Istio's chart", caller, server, service, func(t *testing.T) {
		installIstio(t, backends[0], "pilot")
		eventually(t, "a pod that asks for a sidecar is refused", func() error {
			_, err := kubectl("", "-n", caller.Namespace, "run", "sidecar", "--image=none", "--labels=sidecar.istio.io/inject=true", "--dry-run=server")
			return expect(err != nil && strings.Contains(err.Error(), "asks for a sidecar"), "got %v", err)
		})
		late := createPod(t, caller.Namespace, "late", node2)
		awaitReady(t, late)
		awaitMeshed(t, caller, late, late.url())
		installIstio(t, backends[0], "istiod")
	})

	for n, backend := range backends {
		if n > 0 {
			underLoad(t, "back to Istio with "+backend, caller, server, service, func(t *testing.T) {
				installIstio(t, backend, "istiod")
				matches(t, must(istioctl("uninstall", "-y"))(t), "Return to Istio")
				awaitRules(t, backend, caller, server)
			})
		}
		underLoad(t, "takeover from "+backend, caller, server, service, func(t *testing.T) {
			check(t, installMesh())
			awaitRules(t, "mizzen", caller, server)
			for _, node := range nodes {
				awaitAgreement(t, node)
			}
		})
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

func TestRootRotation(t *testing.T) {
	if !stock {
		t.Skip("only the stock ztunnel uses its certificates; set ZTUNNEL_BIN")
	}
	// ztunnel renews halfway through a life that starts two minutes in the past: so every 5 s.
	check(t, installMesh("--set", "values.ztunnel.env.SECRET_TTL=130s"))
	defer func() { check(t, installMesh()) }()
	caller, server, service := strictPair(t)
	signer := func() string {
		return regexp.MustCompile(`(?m)^Signs with:.*`).FindString(must(istioctl("x", "ca", "status"))(t))
	}
	before := signer()
	underLoad(t, "rotate", caller, server, service, func(t *testing.T) {
		t.Log(must(istioctl("x", "ca", "rotate", "-y", "--timeout", patience.String()))(t))
		// kubelet may not have updated ztunnel's file of roots yet.
		must(kubectl("", "-n", systemNamespace, "rollout", "restart", "deployment/istiod"))(t)
		check(t, awaitRollout("deployment/istiod"))
		late := createPod(t, caller.Namespace, "late", node2)
		awaitReady(t, late)
		awaitMeshed(t, caller, late, late.url())
	})
	if after := signer(); after == before {
		t.Errorf("before and after: %q", after)
	}
}
