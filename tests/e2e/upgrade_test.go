//go:build e2e

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
)

// tools/e2e-prepare links the last release's out/ here, or says in the file of the same name with .skip why it cannot.
const lastRelease = "e2e/last-release"

// installer is the istioctl of a release, or today's.
type installer string

func (i installer) run(t *testing.T, args ...string) string {
	t.Helper()
	return must(output(outside(string(i), args...)))(t)
}

func (i installer) apply(t *testing.T, args ...string) string {
	t.Helper()
	text := i.run(t, append(args, "-y", "--readiness-timeout", patience.String())...)
	t.Log(regexp.MustCompile(`(?m)^✔.*`).FindAllString(text, -1))
	return text
}

// defaultImages returns the images that it installs unless told otherwise, by their names without hub and tag.
func (i installer) defaultImages(t *testing.T) map[string]string {
	t.Helper()
	images := map[string]string{}
	for _, match := range regexp.MustCompile(`image: "?([^\s"]+/([\w-]+):[^\s"]+)`).
		FindAllStringSubmatch(i.run(t, "manifest", "generate"), -1) {
		images[match[2]] = match[1]
	}
	return images
}

// storedInventory is the part of the inventory's format that says what was installed.
type storedInventory struct {
	Owned                      []map[string]string
	Current, Previous, Pending any // As JSON, to be compared whole.
}

func readInventory(t *testing.T) (inventory storedInventory) {
	t.Helper()
	stored := must(client.CoreV1().ConfigMaps(systemNamespace).
		Get(t.Context(), "mizzen-install", metav1.GetOptions{}))(t)
	check(t, json.Unmarshal([]byte(stored.Data["inventory.json"]), &inventory))
	return inventory
}

func wantEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func readCASecret(t *testing.T) *corev1.Secret {
	t.Helper()
	return must(client.CoreV1().Secrets(systemNamespace).Get(t.Context(), "istio-ca-secret", metav1.GetOptions{}))(t)
}

// wantImages checks what the mesh's pods run, and what new waypoints would.
func wantImages(t *testing.T, want map[string]string) {
	t.Helper()
	eventually(t, "only the wanted images run", func() error {
		pods, err := client.CoreV1().Pods(systemNamespace).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		var running []string
		for _, p := range pods.Items {
			running = append(running, p.Spec.Containers[0].Image)
		}
		slices.Sort(running)
		wanted := slices.Sorted(slices.Values([]string{want["pilot"], want["install-cni"], want["ztunnel"]}))
		return expect(slices.Equal(slices.Compact(running), wanted), "got %v, want %v", running, wanted)
	})
	matches(t, must(kubectl("", "-n", systemNamespace, "get", "configmaps", "-l", "!install.mizzen.io/inventory", "-o",
		"jsonpath={..data}"))(t),
		regexp.QuoteMeta(want["proxyv2"]))
}

// startOverWithRelease removes the mesh with its root and CRDs, and installs the last release with its default images.
func startOverWithRelease(t *testing.T, release installer) {
	t.Helper()
	var loading errgroup.Group
	for _, node := range nodes {
		loading.Go(func() error {
			return feed(node, map[string]string{
				lastRelease + "/images/pilot.tar": importImage, lastRelease + "/images/install-cni.tar": importImage,
			})
		})
	}
	t.Cleanup(func() { check(t, installMesh()) })
	apply(t, "uninstall", "--purge")
	must(kubectl("", "-n", systemNamespace, "delete", "secret/istio-ca-secret", "configmap/istio-ca-root-cert"))(t)
	check(t, loading.Wait())
	release.apply(t, "install", "-f", absolute("testdata/mesh.yaml"))
}

func TestUpgradeFromTheLastReleaseAndRollBack(t *testing.T) {
	if reason, err := os.ReadFile(root + "/out/" + lastRelease + ".skip"); err == nil {
		t.Skipf("%s", reason)
	}
	release, current := installer(absolute(root+"/out/"+lastRelease+"/bin/istioctl")), installer(released)
	oldImages, newImages := release.defaultImages(t), current.defaultImages(t)
	t.Logf("from %v to %v", oldImages, newImages)
	for _, images := range []map[string]string{oldImages, newImages} {
		wantEqual(t, "the default images", []string{"install-cni", "pilot", "proxyv2", "ztunnel"},
			slices.Sorted(maps.Keys(images)))
		alias(t, hub+"/ztunnel:"+tag, images["ztunnel"])
	}
	startOverWithRelease(t, release)
	wantImages(t, oldImages)
	secret, installed := readCASecret(t), readInventory(t)

	caller, server, service := strictPair(t)
	defer stayEnrolled(t, caller, server)()
	// A new identity needs a new certificate. The stand-in checks that against the root, and the stock ztunnel's peer
	// does.
	wantSameCA := func(t *testing.T) {
		t.Helper()
		if now := readCASecret(t); now.UID != secret.UID || !cmp.Equal(now.Data, secret.Data) {
			t.Error("the CA's Secret has changed")
		}
		roots := must(client.CoreV1().ConfigMaps(systemNamespace).
			Get(t.Context(), "istio-ca-root-cert", metav1.GetOptions{}))(t)
		wantEqual(t, "the published root", string(secret.Data["ca-cert.pem"]), roots.Data["root-cert.pem"])

		name := "late-" + rand.String(5)
		must(client.CoreV1().ServiceAccounts(caller.Namespace).Create(t.Context(),
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
		late := createPod(t, caller.Namespace, name, node1, func(p *corev1.Pod) { p.Spec.ServiceAccountName = name })
		awaitReady(t, late)
		awaitMeshed(t, late, server, "http://"+service)
	}

	// The stand-in may lose no request. The stock ztunnel can reset one as it stops, whichever control plane it has.
	var excused func([]string) bool
	if stock {
		excused = resetAsZtunnelStopped(t, connectionReset)
	}
	defer startClient(t, "load", node1, caller, "http://"+service, "server saw "+caller.Status.PodIP, excused)()
	defer startLoad(t, node2, nil, server.url(), "server saw "+probeSource)()

	page := openPage(t, "docs/tasks/upgrade.md")
	var upgraded storedInventory
	t.Run("upgrade", func(t *testing.T) {
		page.followUntil(t, "Undo")
		wantImages(t, newImages)
		wantSameCA(t)
		upgraded = readInventory(t)
		wantEqual(t, "the inventory's previous state", installed.Current, upgraded.Previous)
		// The settings of mesh.yaml were remembered.
		matches(t, current.run(t, "install", "--dry-run", "-f", absolute("testdata/mesh.yaml")), nothingToDo)
		// The release reads what today's istioctl wrote, so it too could roll back.
		matches(t, release.run(t, "rollback", "--dry-run"), regexp.QuoteMeta(oldImages["pilot"]))
	})

	t.Run("rollback", func(t *testing.T) {
		page.follow(t, "Undo")
		wantImages(t, oldImages)
		wantSameCA(t)
		wantEqual(t, "the inventory", storedInventory{
			Owned: installed.Owned, Current: installed.Current, Previous: upgraded.Current,
		}, readInventory(t))
		matches(t, release.run(t, "upgrade", "--dry-run"), nothingToDo)
	})
}

const nothingToDo = "0 to create, 0 to change, 0 to prune"
