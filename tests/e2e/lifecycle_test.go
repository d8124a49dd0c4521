//go:build e2e

package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// installedKinds are those that the charts make, and the pods that come of them.
const installedKinds = "pods,deployments,daemonsets,services,configmaps,serviceaccounts,roles,rolebindings,clusterroles," +
	"clusterrolebindings,validatingwebhookconfigurations"

// pair is two pods of an ambient namespace that outlive every installation of a test.
type pair struct {
	caller, server *pod
	service        string
}

// TestLifecycle is one story, in which each part starts where the last ended.
func TestLifecycle(t *testing.T) {
	// A part that fails may leave Helm's objects in the way.
	t.Cleanup(func() { check(t, installMesh("--force")) })
	ns := newNamespace(t, "ambient")
	p := pair{createPod(t, ns, "caller", node1), createPod(t, ns, "server", node2), createService(t, ns, "server")}
	awaitReady(t, p.caller, p.server)
	p.awaitMeshed(t)

	for _, part := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the commands that look at the mesh", p.inspect},
		{"settings, upgrades and rollbacks fail no request", p.changeUnderTraffic},
		{"uninstall leaves the pods working and nothing behind", p.uninstall},
		{"the documented Helm commands install and remove a mesh, and fail no request", p.helm},
		{"a killed install is finished by the next, and then one more changes nothing", p.killedInstall},
	} {
		if !t.Run(part.name, part.run) {
			return
		}
	}
}

func (p pair) awaitMeshed(t *testing.T) {
	t.Helper()
	p.caller.awaitAnnotation(t, enrol.Enabled)
	p.server.awaitAnnotation(t, enrol.Enabled)
	awaitMeshed(t, p.caller, p.server, "http://"+p.service)
}

// wantFreed checks at once, since whatever came before has promised that it is done.
func (p pair) wantFreed(t *testing.T) {
	t.Helper()
	for _, one := range []*pod{p.caller, p.server} {
		check(t, one.refresh())
		left, err := one.leftovers()
		check(t, errors.Join(err, nodeIsClean(one.Spec.NodeName),
			expect(left == "", "%s still has:\n%s", one.Name, left),
			expect(one.annotation() == enrol.Absent, "%s is annotated %q", one.Name, one.annotation()),
			expect(one.Status.ContainerStatuses[0].RestartCount == 0, "%s was restarted", one.Name)))
	}
	must(p.caller.get(p.server.url()))(t)
	must(p.caller.get("http://" + p.service))(t)
}

// matches fails the test unless text matches each pattern.
func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("%q is not in:\n%s", pattern, text)
		}
	}
}

// apply runs one of the commands that change an installation.
func apply(t *testing.T, args ...string) string {
	t.Helper()
	text := must(istioctl(append(args, "-y", "--readiness-timeout", patience.String())...))(t)
	var stages []string
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "✔") {
			stages = append(stages, strings.TrimSpace(line))
		}
	}
	t.Logf("istioctl %s: %s", strings.Join(args, " "), strings.Join(stages, " "))
	return text
}

// objects lists what a selector finds, with what shows a change. Pods and workloads also change in status.
func objects(t *testing.T, selector string) string {
	t.Helper()
	return must(kubectl("", "get", installedKinds, "-A", "-l", selector, "-o",
		`go-template={{range .items}}{{.kind}} {{.metadata.name}} {{.metadata.uid}} `+
			`{{if .metadata.generation}}{{.metadata.generation}}{{else if ne .kind "Pod"}}{{.metadata.resourceVersion}}{{end}}{{"\n"}}{{end}}`))(t)
}

// alias gives an image a second name on every node.
func alias(t *testing.T, image, name string) {
	t.Helper()
	for _, node := range nodes {
		must(onNode(node, "ctr -n k8s.io images tag --force %s %s", image, name))(t)
	}
}

func (p pair) inspect(t *testing.T) {
	ztunnel := daemon(t, ztunnels, node2).Name + "." + systemNamespace
	matches(t, must(istioctl("x", "precheck"))(t), "No problem")
	// The charts grant what the programs use, and set nothing that they ignore.
	for _, selector := range []string{"app=istiod", agents} {
		log := must(kubectl("", "-n", systemNamespace, "logs", "-l", selector, "--tail=-1"))(t)
		if complaints := regexp.MustCompile(`(?i).*(forbidden|ignored|no effect).*`).FindAllString(log, 5); log == "" ||
			complaints != nil {
			t.Errorf("the log of %s: %q", selector, complaints)
		}
	}
	programs := []string{released}
	if peer := os.Getenv("ISTIOCTL_BIN"); peer != "" {
		programs = append(programs, peer)
	} else {
		t.Log("Istio's own istioctl is not tried: set ISTIOCTL_BIN")
	}
	for _, program := range programs {
		text := must(output(outside(program, "version")))(t) + "\n" + must(output(outside(program, "proxy-status")))(t)
		matches(t, text, `control plane version: \d`, fmt.Sprintf(`\(%d proxies\)`, len(nodes)),
			ztunnel+` +Kubernetes +istiod-\S+ .* 2 \(`)
		t.Logf("%s:\n%s", program, text)
	}
	matches(t, must(istioctl("proxy-status", ztunnel))(t), `WADS +WDS`, `SYNCED .* SYNCED`)

	if !stock {
		t.Log("ztunnel-config is not tried, as the stand-in has no such dump: set ZTUNNEL_BIN")
		return
	}
	ns := p.server.Namespace
	text := must(istioctl("ztunnel-config", "all", "server", "-n", ns))(t)
	matches(t, text, ns+` +server +`+p.server.Status.PodIP+`\S* +`+node2+` +None +HBONE`,
		ns+` +server +`+p.service+` +None +1/1`,
		`spiffe://cluster.local/ns/`+ns+`/sa/default +Leaf +Available +true`)
	t.Logf("ztunnel-config all:\n%s", text)
	matches(t, must(istioctl("zc", "log", ztunnel, "--level", "ztunnel::proxy:debug"))(t), "ztunnel::proxy=debug")
	if text := must(istioctl("zc", "log", "--reset"))(t); strings.Contains(text, "debug") ||
		strings.Count(text, "info") < len(nodes) {
		t.Errorf("after a reset:\n%s", text)
	}
}

func (p pair) changeUnderTraffic(t *testing.T) {
	defer stayEnrolled(t, p.caller, p.server)()
	defer startLoad(t, node1, p.caller, "http://"+p.service, "server saw "+p.caller.Status.PodIP)()
	tunnels := objects(t, ztunnels)

	// Nothing listens at the address asked, so only a ztunnel that captures the query can answer.
	capturesDNS := func(want bool) {
		t.Helper()
		eventually(t, fmt.Sprint("DNS capture is ", want), func() error {
			ip, err := p.caller.run("%s resolve %s server.%s.svc.cluster.local.", testapp, p.server.Status.PodIP,
				p.server.Namespace)
			return expect((ip == p.service) == want, "got %q, %v", ip, err)
		})
	}
	capturesDNS(true)
	matches(t, apply(t, "upgrade", "--set", "values.cni.ambient.dnsCapture=false"), `\+  AMBIENT_DNS_CAPTURE: "false"`,
		"istio-cni-node .its pods restart")
	capturesDNS(false)

	runs := func(image string) {
		t.Helper()
		matches(t, must(kubectl("", "-n", systemNamespace, "get", "pods", "-l", "app=istiod", "--sort-by",
			".metadata.creationTimestamp",
			"-o", "jsonpath={.items[-1].spec.containers[0].image}"))(t), "^"+regexp.QuoteMeta(image)+"$")
		eventually(t, "every ztunnel has found it", func() error {
			text, err := istioctl("proxy-status")
			return errors.Join(err, expect(strings.Count(text, "ztunnel-") == len(nodes), "%s", text))
		})
	}
	alias(t, hub+"/pilot:"+tag, hub+"/pilot:next")
	apply(t, "upgrade", "--set", "components.pilot.tag=next")
	runs(hub + "/pilot:next")
	apply(t, "rollback")
	runs(hub + "/pilot:" + tag)

	eventually(t, "an upgrade to an absent image fails with the pod's reason", func() error {
		text, err := istioctl("upgrade", "-y", "--set", "tag=absent", "--readiness-timeout", "3s")
		return expect(strings.Contains(fmt.Sprint(err), "ErrImageNeverPull") &&
			strings.Contains(text, "Node agent was not started"), "%v", err)
	})
	apply(t, "rollback")
	_, err := istioctl("install", "-y", "--set", "profile=minimal")
	matches(t, fmt.Sprint(err), "add --release-pods")
	_, err = istioctl("uninstall")
	matches(t, fmt.Sprint(err), "not confirmed")

	if after := objects(t, ztunnels); after != tunnels {
		t.Errorf("ztunnel was restarted:\n%s\n%s", tunnels, after)
	}
	p.awaitMeshed(t)
}

func (p pair) uninstall(t *testing.T) {
	apply(t, "install", "-r", "other", "--set", "profile=minimal")
	const others = "istio.io/rev=other"
	eventually(t, "the other revision has settled its webhook", func() error {
		roots, err := kubectl("", "get", "validatingwebhookconfigurations", "-l", others, "-o", "jsonpath={..caBundle}")
		return errors.Join(err, expect(roots != "", "it has no caBundle"))
	})
	before := objects(t, others)

	matches(t, apply(t, "uninstall"), p.server.Namespace+"/server")
	p.wantFreed(t)
	if after := objects(t, others); after != before || !strings.Contains(before, "Pod istiod-other-") {
		t.Errorf("the other installation was\n%s\nand is\n%s", before, after)
	}
	if left := objects(t, "app.kubernetes.io/part-of=mizzen,istio.io/rev!=other") +
		objects(t, "istio.io/dataplane-mode=none,istio.io/rev!=other"); left != "" {
		t.Errorf("these are left:\n%s", left)
	}
	late := createPod(t, p.server.Namespace, "late", node2)
	awaitReady(t, late)
	must(p.caller.get(late.url()))(t)
	late.remove(t, false)

	apply(t, "uninstall", "--purge")
	matches(t, must(kubectl("", "get", "crds", "-o", "name"))(t), `^(\S+\.k8s\.io\s*)+$`)
}

// useDefaultZtunnel gives the suite's ztunnel the name of the image that the charts ask for unless told otherwise.
func useDefaultZtunnel(t *testing.T) {
	t.Helper()
	alias(t, hub+"/ztunnel:"+tag, regexp.MustCompile(`image: (\S+/ztunnel:\S+)`).
		FindStringSubmatch(must(istioctl("manifest", "generate"))(t))[1])
}

func (p pair) killedInstall(t *testing.T) {
	useDefaultZtunnel(t)
	install := []string{"install", "--set", "profile=ambient", "-y"}
	program, args := released, install
	if _, err := os.Stat(cloned); err == nil {
		program, args = cloned, append(slices.Clone(install), "--set", "hub="+hub, "--set", "tag="+tag)
	} else {
		t.Log("`go install` from a clone is not tried, as this is not a git checkout")
	}

	// Each run is killed at the first news of a later stage. The operator's own tests stop a run at every write.
	for _, stage := range []string{"Resource definitions", "Control plane", "Node agent", "ztunnel"} {
		// Only the last run below waits for a dead run's lock to expire.
		must(kubectl("", "-n", "kube-system", "delete", "lease", "mizzen-install", "--ignore-not-found"))(t)
		command := outside(program, args...)
		lines := bufio.NewScanner(must(command.StdoutPipe())(t))
		check(t, command.Start())
		for lines.Scan() {
			if strings.HasPrefix(strings.TrimLeft(lines.Text(), "✔ "), stage) {
				break
			}
		}
		check(t, command.Process.Kill())
		if err := command.Wait(); command.ProcessState.Exited() {
			t.Fatalf("the run ended by itself before %q: %v", stage, err)
		}
	}
	matches(t, must(output(outside(program, args...)))(t), "another istioctl run holds the lock", "Done")
	p.awaitMeshed(t)

	apply(t, install...)
	const all = "app.kubernetes.io/part-of=mizzen"
	state := func() string {
		return objects(t, all) + objects(t, "istio.io/dataplane-mode=none") + objects(t, "install.mizzen.io/inventory")
	}
	before := state()
	matches(t, apply(t, install...), "0 to create, 0 to change, 0 to prune", "Nothing was changed")
	if after := state(); after != before {
		t.Errorf("a second install changed\n%s\nto\n%s", before, after)
	}
	p.awaitMeshed(t)
}
