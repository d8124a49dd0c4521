//go:build e2e

package e2e

import (
	"errors"
	"os/exec"
	"regexp"
	"testing"

	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

func TestCheck(t *testing.T) {
	ns := newNamespace(t, "ambient")
	caller, server, aside := createPod(t, ns, "caller", node1), createPod(t, ns, "server", node2), createPod(t, ns,
		"aside", node1)
	awaitReady(t, caller, server, aside)
	awaitMeshed(t, caller, server, server.url())
	says := func(status int, pattern string, args ...string) {
		t.Helper()
		eventually(t, "istioctl says "+pattern, func() error {
			text, err := istioctl(args...)
			got := 0
			if exit, failed := errors.AsType[*exec.ExitError](err); failed {
				got = exit.ExitCode()
			}
			if got != status || !regexp.MustCompile(pattern).MatchString(text) {
				return errors.Join(err, expect(false, "status %d:\n%s", got, text))
			}
			t.Logf("istioctl %v:\n%s", args, text)
			return nil
		})
	}
	says(0, `^(OK .*\n){7}OK +pods +\d+ pods are enrolled`, "x", "check")
	says(0, `pod/server\.`+ns+` \(\S+\), port 8080\s+mTLS`, "x", "can-reach", "pod/caller."+ns,
		"pod/server."+ns+":8080")

	// Another revision's settings make ServiceEntries private, which a ztunnel of 1.30 ignores.
	private := `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: istio-private, namespace: ` + systemNamespace +
		`, labels: {istio.io/rev: private}},
  data: {mesh: "serviceEntryVisibility: {defaultVisibility: NAMESPACE}"}}
---
{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: db, namespace: ` + ns + `},
  spec: {hosts: [db.example.com], ports: [{name: tcp, number: 5432, protocol: TCP}]}}`
	must(kubectl(private, "create", "-f", "-"))(t)
	says(1, `^ERROR +versions +a ztunnel older than 1.31 ignores serviceEntryVisibility.*ServiceEntry `+ns+
		`/db\s+ztunnel-`, "x", "check")
	must(kubectl(private, "delete", "-f", "-"))(t)

	aside.set(t, "annotations", enrol.AnnotationRedirection, string(enrol.Disabled))
	stopDaemon(t, ztunnels, node2)
	says(1, `(?s)^ERROR +nodes +a node's ztunnel is not ready[^\n]*\s+`+node2+
		`.*ERROR +pods +a pod should be in the mesh, but its state is [^\n]*\s+[^\n]*server\.`+ns+
		`.*WARNING +pods +[^\n]*annotated[^\n]*\s+aside\.`+ns+`.*OK +control plane`, "x", "check")
}
