//go:build e2e

package e2e

import (
	"os/exec"
	"regexp"
	"testing"
)

func TestRootRotation(t *testing.T) {
	signer := func() string {
		return regexp.MustCompile(`(?m)^Signs with:.*`).FindString(must(istioctl("x", "ca", "status"))(t))
	}
	page, before := openPage(t, "docs/tasks/rotate-root.md"), signer()
	page.follow(t, "1. Look at the CA, and back it up")
	if !stock {
		t.Skip("only the stock ztunnel shows its certificates, so the rest needs ZTUNNEL_BIN")
	}
	// With no pod in the mesh, no stage has a certificate to wait for.
	page.follow(t, "2. Add the new root")
	page.follow(t, "Undo")
	wantEqual(t, "the signer after undoing a rotation", before, signer())

	// ztunnel renews halfway through a life that starts two minutes in the past: so every 5 s.
	check(t, installMesh("--set", "values.ztunnel.env.SECRET_TTL=130s"))
	t.Cleanup(func() {
		must(istioctl("uninstall", "-y"))(t)
		must(kubectl("", "-n", systemNamespace, "delete", "--ignore-not-found", "secret/cacerts",
			"secret/istio-ca-secret", "configmap/istio-ca-root-cert"))(t)
		check(t, installMesh())
	})
	caller, server, service := strictPair(t)
	wantNewSigner := func(t *testing.T, podName string) {
		t.Helper()
		late := createPod(t, caller.Namespace, podName, node2)
		awaitReady(t, late)
		awaitMeshed(t, caller, late, late.url())
		after := signer()
		check(t, expect(after != before, "before and after: %q", after))
		before = after
	}
	underLoad(t, "to a self-signed root", caller, server, service, func(t *testing.T) {
		page.follow(t, "2. Add the new root")
		page.follow(t, "3. Finish the rotation")
		// kubelet may not have updated ztunnel's file of roots yet.
		must(kubectl("", "-n", systemNamespace, "rollout", "restart", "deployment/istiod"))(t)
		check(t, awaitRollout("deployment/istiod"))
		wantNewSigner(t, "late")
	})
	underLoad(t, "to an intermediate CA", caller, server, service, func(t *testing.T) {
		makeIntermediate(t, page.folder+"/new-ca")
		page.follow(t, "Use a CA of your own")
		wantNewSigner(t, "later")
	})
}

func makeIntermediate(t *testing.T, folder string) {
	t.Helper()
	must(output(exec.Command("sh", "-ec", `mkdir "$0"; cd "$0"
		ca() { openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -addext keyUsage=keyCertSign "$@"; }
		ca -subj /O=root -keyout root-key.pem -out root-cert.pem
		ca -subj /O=intermediate -keyout ca-key.pem -out ca-cert.pem -CA root-cert.pem -CAkey root-key.pem
		cat ca-cert.pem root-cert.pem >cert-chain.pem`, folder)))(t)
}
