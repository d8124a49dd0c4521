package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// These are the changes that a gate could pass because the input does not show whom they hit.

func allowing(target string, sources ...string) string {
	return object("security.istio.io/v1", "AuthorizationPolicy",
		target+"rules: [{from: [{source: {"+strings.Join(sources, "}}, {source: {")+"}}]}]")
}

func closedFor(p *report.Preview) (callers []string) {
	for _, target := range p.Targets {
		for _, flow := range target.Flows {
			if flow.Change == report.Closed {
				callers = append(callers, flow.From.Names...)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(callers)))
}

func TestReplicasCallEachOther(t *testing.T) {
	const peers = `---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, template: {metadata: {labels: {app: db}}, spec: {serviceAccountName: db}}}}
`
	const onDB = "selector: {matchLabels: {app: db}}, "
	m := open(t, shop+peers+allowing(onDB, "serviceAccounts: [client, db]"))
	change(t, t.TempDir(), m, allowing(onDB, "serviceAccounts: [client]"), "")
	if got := closedFor(m.Preview()); !slices.Equal(got, []string{"sts/db.default"}) {
		t.Errorf("closed for %v", got)
	}
	if answer, err := m.CanReach(report.Query{Source: "sts/db", Destination: "sts/db", Port: 7000}); err != nil ||
		answer.Verdict != report.Refused {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestCallersWithNoPodCount(t *testing.T) {
	const client = "serviceAccounts: [client]"
	for source, want := range map[string]string{
		"principals: [cluster.local/ns/ops/sa/backup]": "cluster.local/ns/ops/sa/backup",
		"principals: [cluster.local/ns/ops/*]":         "cluster.local/ns/ops/sa/*",
		"namespaces: [ops]":                            "cluster.local/ns/ops/sa/*",
		"serviceAccounts: [nightly]":                   "cluster.local/ns/default/sa/nightly",
	} {
		for _, target := range []string{"", "targetRefs: [{kind: Service, name: api}], "} {
			m := open(t, shop+allowing(target, client, source))
			change(t, t.TempDir(), m, allowing(target, client), "")
			if got := closedFor(m.Preview()); !slices.Equal(got, []string{want}) {
				t.Errorf("without %s%s: closed for %v, want %s", target, source, got, want)
			}
		}
	}
}

func TestAPolicyOutsideTheMeshsNamespacesIsNotPassedInSilence(t *testing.T) {
	const app = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: shop}, spec: {template: {}}}\n"
	const policy = "---\n{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: it, " +
		"namespace: %q}, spec: {}}\n"
	for namespace, want := range map[string]bool{"shpo": true, "": true, "shop": false, "istio-system": false} {
		warnings := open(t, app+fmt.Sprintf(policy, namespace)).Warnings()
		if strings.Contains(fmt.Sprint(warnings), "the mesh has no namespace") != want {
			t.Errorf("in %q: %q", namespace, warnings)
		}
	}
	stdin := strings.NewReader(app)
	m, err := mesh.Open(t.Context(), report.Scope{}, mesh.Options{Paths: []string{"-"}, Stdin: stdin})
	if err != nil {
		t.Fatal(err)
	}
	stdin.Reset(fmt.Sprintf(policy, ""))
	if err := m.Change(t.Context(), []string{"-"}, nil); err == nil ||
		!strings.Contains(err.Error(), "metadata.namespace is not set") {
		t.Errorf("got %v", err)
	}
}

func TestAWildcardAtBothEndsIsAnError(t *testing.T) {
	messages, _, err := open(t, shop+allowing("", "principals: ['*/ns/default/sa/*']")).Analyze(t.Context())
	if err != nil || !strings.Contains(fmt.Sprint(messages), "is a wildcard only at one end") {
		t.Errorf("got %v, %v", messages, err)
	}
}

func TestOneCheckoutIsComparedWithAnother(t *testing.T) {
	const kustomization = "---\n{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, namespace: shop}\n"
	old := shop + kustomization + object("security.istio.io/v1", "AuthorizationPolicy", "")
	m := open(t, old)
	change(t, t.TempDir(), m, shop+object("networking.k8s.io/v1", "NetworkPolicy", "podSelector: {}"), old)
	if preview := m.Preview(); preview.Count(report.Opened) == 0 || preview.Count(report.Closed) > 0 {
		t.Errorf("got %+v", preview)
	}
	for _, want := range []string{
		"a Kustomization is not rendered", "NetworkPolicy default/it: it opens and closes no flow",
	} {
		if !strings.Contains(fmt.Sprint(m.Warnings()), want) {
			t.Errorf("want %q in %q", want, m.Warnings())
		}
	}
}
