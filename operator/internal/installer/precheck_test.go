package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
)

func TestPrecheck(t *testing.T) {
	w := newFixture(t)
	problems := func(config *rest.Config, namespace string) string {
		var out strings.Builder
		for _, finding := range must(must(New(config))(t).Precheck(t.Context(), namespace, true))(t) {
			if finding.Level != "Info" {
				fmt.Fprintf(&out, "%s %s: %s\n", finding.Level, finding.Subject, finding.Message)
			}
		}
		return out.String()
	}
	same(t, "problems of a plain cluster", "", problems(w.config, system))

	stranger := rest.CopyConfig(w.config)
	stranger.Impersonate.UserName = "stranger"
	wantText(t, problems(stranger, system), "you may not get, create, patch, delete daemonsets.apps in istio-system",
		"a check was skipped")

	w.create(
		`{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: baseline}}}`)
	w.create(
		`{apiVersion: v1, kind: Node, metadata: {name: old}, status: {nodeInfo: {operatingSystem: linux, kernelVersion: 4.18.0-553.el8}}}`)
	w.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cilium-config, namespace: kube-system},
  data: {cni-exclusive: "true", enable-bpf-masquerade: "true", bpf-lb-sock: "true"}}`)
	w.createCustom("crd.projectcalico.org", "FelixConfiguration", "default", `{bpfEnabled: true}`)
	wantText(t, problems(w.config, "strict"), "Error Namespace strict", "Warning Node old: Linux 4.18.0-553.el8",
		"cni.exclusive=false", "bpf.masquerade=false", "socketLB.hostNamespaceOnly=true", "bpfConnectTimeLoadBalancing")
	wantText(t, strings.Join(must(w.plan("install"))(t).Warnings, "\n"), "cni.exclusive=false")
}

// createCustom makes a cluster-scoped object of another project's kind, until the test ends.
func (w *fixture) createCustom(group, kind, name, spec string) {
	plural := strings.ToLower(kind) + "s"
	w.create(fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s},
  spec: {group: %[1]s, scope: Cluster, names: {kind: %[2]s, plural: %[3]s},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, group, kind, plural))
	w.await(kind+" is served", func() bool {
		_, err := w.installer().client.Resource(cluster.Ref{Group: group, Kind: kind})
		return err == nil
	})
	w.create(fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, spec: %s}`, group, kind, name, spec))
	object := w.get(kind+"."+group, name)
	w.Cleanup(func() { w.check(w.installer().client.Delete(context.Background(), object, nil)) })
}

func TestPrecheckOfOpenShiftsNetwork(t *testing.T) {
	for network, warns := range map[string]bool{
		`{type: OVNKubernetes}`: true,
		`{type: OVNKubernetes, ovnKubernetesConfig: {gatewayConfig: {routingViaHost: false}}}`: true,
		`{type: OVNKubernetes, ovnKubernetesConfig: {gatewayConfig: {routingViaHost: true}}}`:  false,
		`{type: Cilium}`: false,
	} {
		t.Run(network, func(t *testing.T) {
			w := newFixture(t)
			w.createCustom("operator.openshift.io", "Network", "cluster", `{defaultNetwork: `+network+`}`)
			findings := fmt.Sprint(must(w.installer().Precheck(t.Context(), system, false))(t))
			if strings.Contains(findings, "routingViaHost to true") != warns {
				t.Errorf("got %s", findings)
			}
		})
	}
}

// What precheck asks for must be enough, or it would pass for a user who then cannot install.
func TestPermissionsThatPrecheckNamesSuffice(t *testing.T) {
	w := newFixture(t)
	admin := w.config
	w.config = rest.CopyConfig(admin)
	w.config.Impersonate.UserName = "installer"
	var rules []string
	for _, finding := range must(w.installer().Precheck(t.Context(), system, true))(t) {
		if denied, ok := strings.CutPrefix(finding.Message, "you may not "); ok {
			denied, _, _ = strings.Cut(denied, " in ")
			last := strings.LastIndex(denied, " ")
			resource, group, _ := strings.Cut(denied[last+1:], ".")
			rules = append(rules,
				fmt.Sprintf(`{apiGroups: [%q], resources: [%s], verbs: [%s]}`, group, resource, denied[:last]))
		}
	}
	user := w.config
	w.config = admin
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: installer}, rules: [` +
		strings.Join(rules, ", ") + `]}`)
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: installer},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: installer}, subjects: [{kind: User, name: installer}]}`)
	w.config = user
	w.await("the rights are in force", func() bool {
		return !slices.ContainsFunc(must(w.installer().Precheck(t.Context(), system, true))(t),
			func(f installapi.Finding) bool { return f.Level == "Error" })
	})
	w.do("install")
	w.do("upgrade", "tag=2")
	w.do("uninstall")
}
