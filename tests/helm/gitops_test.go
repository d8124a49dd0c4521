package helm

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestTheGitOpsExamplesMeetTheirSchemas(t *testing.T) {
	t.Parallel()
	u := newAdmin(t)
	u.ok(u.kubectl("", "apply", "--server-side", "--recursive", "-f", "testdata"))
	eventually(t, func() error { // kubectl fails at once on a CRD that has no conditions yet.
		_, err := u.kubectl("", "wait", "--for=condition=Established", "crds", "--all")
		return err
	})
	u.ok(u.kubectl("", "create", "namespace", "argocd"))
	for file, path := range map[string][]string{
		"flux.yaml": {"spec", "values"}, "argocd.yaml": {"spec", "source", "helm", "valuesObject"},
	} {
		text, err := os.ReadFile(root + "/samples/gitops/" + file)
		must(t, err)
		create := []string{"apply", "--server-side", "--validate=strict", "--dry-run=server", "-f", "-"}
		u.ok(u.kubectl(string(text), create...))
		misspelt := strings.NewReplacer("chartRef:", "chartref:", "syncPolicy:", "syncpolicy:").Replace(string(text))
		wantText(t, failure(u.kubectl(misspelt, create...)), "field not declared in schema")

		objects, err := harness.ParseObjects(string(text))
		must(t, err)
		values, found, err := unstructured.NestedFieldNoCopy(objects[len(objects)-1].Object, path...)
		must(t, unless(found, "%s has no values: %v", file, err))
		encoded, err := json.Marshal(values)
		must(t, err)
		wantText(t, u.ok(u.helm(string(encoded), "install", "--dry-run=client", "ambient", u.charts+"/ambient", "-f",
			"-", withoutCRDs)), "minReplicas: 2", "!WARNING")
	}
}

// This is what Flux does when a HelmRelease's chart changes from Istio's to ours.
func TestAReleaseOfIstiosUmbrellaChartUpgradesToOurs(t *testing.T) {
	t.Parallel()
	source := harness.Peer(t, "ISTIO_SOURCE")
	u := newAdmin(t)
	manifests := filepath.Join(t.TempDir(), "manifests")
	u.ok(run(exec.Command("cp", "-R", source+"/manifests", manifests)))
	theirs := manifests + "/sample-charts/ambient"
	u.ok(u.helm("", "dependency", "build", theirs))
	u.ok(u.helm("", "install", "ambient", theirs))
	u.startPlane()
	u.awaitWebhooks("Fail")
	wantText(t, u.ok(u.install("ambient", "--values="+theirs+"/values.yaml")), "!WARNING")
	wantText(t,
		u.ok(u.kubectl("", "-n", system, "get", "deployments,daemonsets,mutatingwebhookconfigurations", "-o", "wide")),
		hub+"/pilot:"+tag, hub+"/install-cni:"+tag, "docker.io/istio/ztunnel:1.32.0-distroless", "!sidecar-injector",
		"mizzen-gateway-injector")
}
