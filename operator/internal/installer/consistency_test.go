package installer

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestZtunnelAndItsControlPlaneMustAgree(t *testing.T) {
	const name = `ztunnel has the cluster name "east", and istiod has "Kubernetes"`
	for word, want := range map[string]string{
		"values.ztunnel.multiCluster.clusterName=east":                                   name,
		"values.ztunnel.env.ISTIO_META_CLUSTER_ID=east":                                  name,
		"{spec: {components: {pilot: {k8s: {env: [{name: CLUSTER_ID, value: west}]}}}}}": `ztunnel has the cluster name "Kubernetes", and istiod has "west"`,
		"values.ztunnel.env.CLUSTER_DOMAIN=east.local":                                   `ztunnel has the cluster domain "east.local", and istiod has "cluster.local"`,
		"values.pilot.extraContainerArgs={--domain,east.local}":                          `ztunnel has the cluster domain "cluster.local", and istiod has "east.local"`,
		"values.pilot.env.ENABLE_CA_SERVER=false":                                        "ztunnel asks istiod for certificates",
		"values.pilot.trustedZtunnelName=other": "ztunnel runs as " +
			"istio-system/ztunnel, but istiod trusts only istio-system/other",
	} {
		_, err := generated(t, false, word)
		wantError(t, err, want)
		wantText(t, must(generated(t, true, word))(t), want)
	}
	for _, words := range [][]string{
		{"values.global.multiCluster.clusterName=east", "values.global.proxy.clusterDomain=east.local"},
		{"values.ztunnel.multiCluster.clusterName=east", "values.pilot.env.CLUSTER_ID=east"},
		{"values.ztunnel.multiCluster.clusterName=east", "values.ztunnel.xdsAddress=far.example.com:15012",
			"values.ztunnel.caAddress=far.example.com:15012"},
		{"values.ztunnel.multiCluster.clusterName=east",
			"values.pilot.env.CLUSTER_ID.valueFrom.configMapKeyRef.name=cluster"},
		{"values.pilot.env.ENABLE_CA_SERVER=false", "values.global.caAddress=csr.cert-manager.svc:443"},
		{`values.pilot.env.CA_TRUSTED_NODE_ACCOUNTS=a/b\, istio-system/ztunnel`},
	} {
		same(t, strings.Join(words, " "), "", must(generated(t, false, words...))(t))
	}
}

func TestInstallationsMustAgreeWithEachOther(t *testing.T) {
	w := newFixture(t)
	const plane = `{metadata: {name: plane}, spec: {profile: minimal}}`
	const nodes = `{metadata: {name: nodes}, spec: {profile: empty, components: {cni: {}, ztunnel: {}}}}`
	const east = "values.global.multiCluster.clusterName=east"
	w.do("install", plane)
	w.refused([]string{"install", nodes, east}, `ztunnel has the cluster name "east", and istiod has "Kubernetes"`)
	w.do("install", nodes)
	w.refused([]string{"install", plane, east}, `ztunnel has the cluster name "Kubernetes", and istiod has "east"`)
	w.do("install", plane, east, "--force")
	w.do("install", "revision=canary", "profile=minimal") // It has no part in their disagreement.
}

func TestOnlyAnInstallBeginsWithAWebhookThatFailsOpen(t *testing.T) {
	objects, _ := rendered(t, "")
	w := newFixture(t)
	policies := func() (all []string) {
		for _, configuration := range must(w.typed.AdmissionregistrationV1().ValidatingWebhookConfigurations().
			List(t.Context(), metav1.ListOptions{}))(t).Items {
			wantText(t, objects["ValidatingWebhookConfiguration "+configuration.Name], `"failurePolicy":"Fail"`)
			all = append(all, string(*configuration.Webhooks[0].FailurePolicy))
		}
		return all
	}
	w.do("install")
	same(t, "at first", []string{"Ignore", "Ignore"}, policies())
	for _, policy := range []string{"Fail", "Ignore"} {
		w.do("upgrade", "values.base.validationFailurePolicy="+policy)
		same(t, "as chosen", []string{policy, policy}, policies())
	}
}
