package installer

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
)

const waypointValues = "ConfigMap istio-system/mizzen-waypoint"

// generated renders an input without its CRDs.
func generated(t *testing.T, force bool, words ...string) (warnings string, err error) {
	t.Helper()
	all, err := Generate(io.Discard, input(t, slices.Concat(words, noCRDs)...), force)
	return strings.Join(all, "\n"), err
}

func TestTheDataPlanesImagesAreOnesThatIstioPublishes(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for tag, want := range map[string]string{
		"": "1.32.0-distroless", "1.32.2": "1.32.2-distroless", "1.32.2-distroless": "1.32.2-distroless",
		"1.32.2-debug": "1.32.2-debug", "1.32.2" + digest: "1.32.2" + digest,
	} {
		var words []string
		if tag != "" {
			words = []string{"values.ztunnel.tag=" + tag, "values.global.proxy.tag=" + tag}
		}
		objects, warnings := rendered(t, "", words...)
		same(t, "warnings", "", warnings)
		wantText(t, objects[ztunnel], `"docker.io/istio/ztunnel:`+want+`"`)
		wantText(t, objects[waypointValues], "docker.io/istio/proxyv2:"+want+`\n`)
	}
}

func TestIstiosOwnProgramsAreNotInstalledAsOurs(t *testing.T) {
	for word, image := range map[string]string{
		"{spec: {hub: gcr.io/istio-release, tag: 1.29.1}}":            "gcr.io/istio-release/pilot:1.29.1",
		"values.global.hub=docker.io/istio":                           "docker.io/istio/pilot:",
		"components.cni.hub=istio":                                    "istio/install-cni:",
		"values.cni.image=registry.istio.io/release/install-cni:1.30": "registry.istio.io/release/install-cni:1.30",
		`{spec: {components: {pilot: {k8s: {overlays: [{kind: Deployment, name: istiod,
			patches: [{path: "spec.template.spec.containers[0].image", value: "istio/pilot:1.32.0"}]}]}}}}}`: "istio/pilot:1.32.0",
	} {
		_, err := generated(t, true, word)
		wantError(t, err, image, "is in Istio's registry", "--set hub=null")
	}
	wantText(t, must(generated(t, false, "hub=example.com/mirror/istio", "tag=1.30.5"))(t),
		"istio/pilot:1.30.5 has the tag of an Istio release", "istio/install-cni:1.30.5 has")
	// Here the hub of Istio's names no image in the end.
	same(t, "warnings", "", must(generated(t, false, "hub=docker.io/istio", "components.pilot.hub=example.com/istio",
		"components.cni.hub=example.com/istio"))(t))
}

func TestAnOldOrUnpublishedDataPlaneGetsAWarning(t *testing.T) {
	for word, want := range map[string]string{
		"values.ztunnel.tag=1.29.4": "ztunnel:1.29.4-distroless is older than Istio 1.30, " +
			"the oldest that Mizzen supports: change values.ztunnel.tag",
		"values.global.proxy.image=a/proxyv2:1.24.0": "a/proxyv2:1.24.0 is older than Istio 1.30, " +
			"the oldest that Mizzen supports: change values.global.proxy.tag",
		"values.ztunnel.hub=registry.istio.io/release": "a registry that Istio no longer publishes to: " +
			"set values.ztunnel.hub=docker.io/istio",
		"values.global.proxy.hub=gcr.io/istio-release": "a registry that Istio no longer publishes to: " +
			"set values.global.proxy.hub=docker.io/istio",
	} {
		wantText(t, must(generated(t, false, word))(t), want)
	}
	_, err := generated(t, false, "values.global.proxy.hub=https://example.com")
	wantError(t, err, "is not a valid image name")
}

func TestATakeoverNeedsProxiesThatCanEnforceItsPolicies(t *testing.T) {
	w := newFixture(t)
	w.define(security, "AuthorizationPolicy", "authorizationpolicies")
	w.define(networking, "ServiceEntry", "serviceentries")
	const private = `{spec: {meshConfig: {serviceEntryVisibility: {defaultVisibility: NAMESPACE}}}}`
	const byAccount = `rules: [{from: [{source: {serviceAccounts: [shop/web]}}]}]`
	for _, text := range []string{
		`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: db, namespace: default}, spec: {hosts: [db.example.com]}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: l4, namespace: default}, spec: {` + byAccount + `}}`,
		`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: l7, namespace: default},
			spec: {targetRefs: [{kind: Service, group: "", name: web}], ` + byAccount + `}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: waypoint, namespace: default, labels: {gateway.istio.io/managed: istio.io-mesh-controller}},
			spec: {containers: [{name: istio-proxy, image: "mirror/proxyv2:stable"}]}}`,
	} {
		w.create(text)
		defer func() {
			client := must(cluster.New(w.config))(t)
			w.check(client.Delete(t.Context(), must(client.Get(t.Context(), cluster.RefOf(objectsIn(t, text)[0])))(t),
				cluster.Real))
		}()
	}
	const visibility = "a ztunnel older than 1.31 (istio-system/ztunnel) ignores serviceEntryVisibility, " +
		"so every namespace can use a private ServiceEntry: ServiceEntry default/db"
	for running, want := range map[string][]string{
		"1.31.0": nil,
		"1.30.2": {visibility},
		"1.24.6": {
			"docker.io/istio/ztunnel:1.24.6-distroless is older than Istio 1.30, " +
				"the oldest that Mizzen supports (istio-system/ztunnel): move to a later release first",
			"a ztunnel older than 1.25 (istio-system/ztunnel) ignores serviceAccounts, " +
				"so an ALLOW policy allows too many callers and a DENY policy denies too many: " +
				"AuthorizationPolicy default/l4",
			visibility,
		},
	} {
		w.applyAs(cluster.FieldManager, likeIstio(t, private, "values.ztunnel.tag="+running))
		plan := must(w.plan("install", private))(t)
		for n := range plan.Refusals {
			plan.Refusals[n] = strings.TrimSuffix(plan.Refusals[n], " (--force overrides this)")
		}
		same(t, "refusals with ztunnel "+running, want, plan.Refusals)
		wantText(t, strings.Join(plan.Warnings, "\n"),
			"the tag of mirror/proxyv2:stable does not show its Istio version: make sure that it is 1.30 or later "+
				"(default/waypoint)")
	}
	w.applyAs(cluster.FieldManager, likeIstio(t))
	w.refused([]string{"install", "values.global.proxy.tag=1.29.0"},
		"proxyv2:1.29.0-distroless is older than Istio 1.30, the oldest that Mizzen supports (the plan)")
}
