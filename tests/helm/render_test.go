package helm

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPushedChartsInstallThePushedImages(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	images := map[string][]string{
		"base":   {"kind: CustomResourceDefinition", "!&shared"},
		"istiod": {hub + "/pilot:" + tag, "docker.io/istio/proxyv2:1.32.0-distroless"},
		"cni":    {hub + "/install-cni:" + tag}, "ztunnel": {"docker.io/istio/ztunnel:1.32.0-distroless"},
	}
	images["ambient"] = slices.Concat(images["base"], images["istiod"], images["cni"], images["ztunnel"])
	for chart, want := range images {
		manifest := u.ok(u.helm("", "template", chart, "oci://"+u.repository+"/"+chart, "--version", version,
			"--plain-http"))
		wantText(t, manifest, append(want, `app.kubernetes.io/version: "`+version+`"`, "!localhost")...)
	}
	wantText(t, u.ok(u.helm("", "template", "edge", "oci://"+u.repository+"/gateway", "--version", version,
		"--plain-http")), "image: auto", "app.kubernetes.io/version: "+version)
}

func TestValuesOfTheWrongTypeAreRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, c := range []struct{ chart, word, field string }{
		{"istiod", "autoscaleMin=two", "'/autoscaleMin': got string, want integer"},
		{"istiod", "autoscaleMin=0", "autoscaleMin: must be 1 or more"},
		{"ztunnel", "hub=null", "the image ztunnel has no registry"},
		{"ambient", "ambient.enabled=false", "this belongs under cni"},
		{"istiod", "pilot.autoscaleMin=-1", "autoscaleMin"},
		{"istiod", "autoscaleMin=null", "autoscaleMin: must have a value"},
		{"istiod", "autoscaleEnabled=no", "autoscaleEnabled"},
		{"istiod", "keepaliveMaxServerConnectionAge=soon", "keepaliveMaxServerConnectionAge"},
		{"istiod", "global.waypoint.resources.limits.cpu=lots", "cpu"},
		{"istiod", "base.validationFailurePolicy=fail", "validationFailurePolicy"},
		{"cni", "excludeNamespaces=kube-system", "excludeNamespaces"},
		{"cni", "cni.ambient.enabled=off", "enabled"},
		{"ztunnel", "--set-json=tag=1.30", "tag"},
		{"ztunnel", "tolerations[0].tolerationSeconds=long", "tolerationSeconds"},
		{"base", "installGatewayAPI=never", "installGatewayAPI"},
		{"ambient", "istiod.autoscaleMin=two", "autoscaleMin"},
		{"ambient", "global.imagePullPolicy=always", "imagePullPolicy"},
	} {
		if text := failure(u.template(c.chart, c.word)); !strings.Contains(text, c.field) {
			t.Errorf("%s with %s: %s", c.chart, c.word, text)
		}
	}
}

func TestQuotedValuesMeanWhatTheySay(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	plain := []string{
		"istiod.autoscaleEnabled=false", "istiod.replicaCount=3", "istiod.plaintextXDS=false",
		"cni.ambient.dnsCapture=false", "global.logAsJson=true",
	}
	want := u.ok(u.template("ambient", plain...))
	wantText(t, want, "replicas: 3", "!HorizontalPodAutoscaler", "!15010", `AMBIENT_DNS_CAPTURE: "false"`)
	if got := u.ok(u.template("ambient", "--set-string="+strings.Join(plain, ","))); got != want {
		t.Errorf("the quoted values give another manifest:\n%s", cmp.Diff(want, got))
	}
}

func TestAnEmptyValueOfAnyTypeMeansNone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	wantText(t, u.ok(u.template("ambient",
		`--set-json=istiod={"tolerations": {}, "nodeSelector": [], "cpu": {"targetAverageUtilization": ""}}`,
		`--set-json=global.imagePullSecrets=""`, `--set-json=ztunnel.imagePullSecrets={}`,
		"--set-string=cni.ambient.dnsCapture=False")),
		"!imagePullSecrets:\n      -", "!averageUtilization", `AMBIENT_DNS_CAPTURE: "false"`)
}

func TestWhatHasNoEffectOnlyWarns(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// These are the values of Istio's own umbrella chart.
	wantText(t, u.notes("ambient", "global.variant=distroless", "istiod.enabled=true", "istiod.profile=ambient",
		"cni.profile=ambient",
		"ztunnel.profile=ambient", "ztunnel.resourceName=ztunnel", "global.hub=example.com"), "The mesh is installed",
		"!WARNING")
	notes := u.notes("ambient", "global.meshID=x", "istiod.sidecarInjectorWebhook.enabled=1", "cni.repair.enabled=true",
		"pilot.autoscaleMin=2",
		"istiod.global.proxy.privileged=true", "ztunnel.hub=registry.istio.io/release", "global.proxy.tag=1.29.1")
	want := []string{
		"WARNING: global.meshID is not a setting", "WARNING: chart istiod: sidecarInjectorWebhook is not",
		"WARNING: chart cni: repair is not", "WARNING: pilot is not",
		"WARNING: global.proxy.privileged is not",
		"a registry that Istio no longer publishes to: set ztunnel.hub=docker.io/istio",
		"proxyv2:1.29.1-distroless is older than Istio 1.30",
	}
	if wantText(t, notes, want...); strings.Count(notes, "WARNING") != len(want) {
		t.Errorf("want %d warnings:\n%s", len(want), notes)
	}
}

func TestIstiosOwnProgramsAreNotInstalledAsOurs(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for chart, word := range map[string]string{
		"ambient": "global.hub=docker.io/istio", "istiod": "pilot.hub=gcr.io/istio-release",
		"cni": "image=istio/install-cni:1.32.0",
	} {
		wantText(t, failure(u.template(chart, word)), "is in Istio's registry", "Remove global.hub and global.tag")
	}
	wantText(t, u.notes("ambient", "global.hub=example.com/mirror/istio,global.tag=1.30.5"),
		"pilot:1.30.5 has the tag of an Istio release", "install-cni:1.30.5 has")
}

func TestTheChartsOfOneReleaseMustAgree(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for word, want := range map[string]string{
		"ztunnel.multiCluster.clusterName=east":           `ztunnel has the cluster name "east", and istiod has "Kubernetes"`,
		"istiod.global.multiCluster.clusterName=east":     `ztunnel has the cluster name "Kubernetes", and istiod has "east"`,
		"ztunnel.env.CLUSTER_DOMAIN=east.local":           `ztunnel has the cluster domain "east.local", and istiod has "cluster.local"`,
		"istiod.extraContainerArgs={--domain,east.local}": `ztunnel has the cluster domain "cluster.local", and istiod has "east.local"`,
		"ztunnel.resourceName=tunnel": "ztunnel runs as istio-system/tunnel, " +
			"and istiod trusts only istio-system/ztunnel",
		"istiod.revision=canary,base.defaultRevision=canary": "ztunnel would dial istiod.istio-system, " +
			"and this release installs istiod-canary.istio-system",
		"istiod.revision=canary,ztunnel.revision=canary": `base.defaultRevision is "default", and istiod's revision is "canary"`,
		"global.istioNamespace=other":                    "ztunnel would dial istiod.other",
	} {
		wantText(t, failure(u.template("ambient", word)), want)
	}
	wantText(t, u.ok(u.template("ambient", "--namespace=mesh", "global.multiCluster.clusterName=east",
		"global.proxy.clusterDomain=east.local",
		"istiod.revision=canary,ztunnel.revision=canary,base.defaultRevision=canary")), "istiod-canary.mesh.svc:15012",
		"!istio-system")
	wantText(t, u.ok(u.template("ambient", "istiod.enabled=false", "ztunnel.multiCluster.clusterName=east")),
		"!kind: Deployment", "kind: DaemonSet")
}

func TestHelmDetectsGKEAndOpenShift(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const gke, openShift = "--kube-version=v1.34.1-gke.1000", "--api-versions=security.openshift.io/v1"
	wantText(t, u.ok(u.template("ambient")), "!/home/kubernetes/bin", "!ResourceQuota", "!spc_t")
	manifest := u.ok(u.template("ambient", gke))
	if wantText(t, manifest, "/home/kubernetes/bin"); strings.Count(manifest, "kind: ResourceQuota") != 2 {
		t.Error("the agent and ztunnel do not each have a quota")
	}
	wantText(t, u.ok(u.template("cni", gke, "cniBinDir=/mine")), "/mine", "!/home/kubernetes/bin")
	wantText(t, u.ok(u.template("ambient", openShift)), "spc_t", "NetworkAttachmentDefinition", "istio-system/ztunnel")
	wantText(t, u.ok(u.template("istiod", openShift, "global.platform=openshift")), "kube-system/ztunnel")
}
