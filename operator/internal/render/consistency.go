package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

// Disagreements compares each ztunnel among the objects with the control plane that it dials, if that is among them
// too. Each sentence names settings that keep ztunnel from working. "mizzen.disagreements" in the charts does the
// same for Helm.
func Disagreements(objects []*unstructured.Unstructured) (faults []string) {
	for _, ztunnel := range objects {
		for _, istiod := range objects {
			if isWorkload(ztunnel, "DaemonSet", "ztunnel") && isWorkload(istiod, "Deployment", "istiod") {
				faults = append(faults, disagreements(ztunnel, istiod)...)
			}
		}
	}
	return faults
}

func isWorkload(object *unstructured.Unstructured, kind, app string) bool {
	return object.GetKind() == kind &&
		tree.Get[string](object.Object, "spec", "template", "metadata", "labels", "app") == app
}

func disagreements(ztunnel, istiod *unstructured.Unstructured) (faults []string) {
	pod := podOf(ztunnel)
	proxy, plane := container(pod, istiorelease.ProxyContainer), container(podOf(istiod), "discovery")
	dials := func(address string) bool {
		return strings.HasPrefix(strings.TrimPrefix(envValue(proxy, address, ""), "https://"),
			istiod.GetName()+"."+istiod.GetNamespace()+".svc")
	}
	differ := func(what, theirs, ours, remedy string) {
		if theirs != ours && theirs != "" && ours != "" {
			faults = append(faults,
				fmt.Sprintf("ztunnel has the %s %q, and %s has %q: %s", what, theirs, istiod.GetName(), ours, remedy))
		}
	}
	if dials("XDS_ADDRESS") || dials("CA_ADDRESS") {
		differ("cluster name", envValue(proxy, "ISTIO_META_CLUSTER_ID", "Kubernetes"),
			envValue(plane, "CLUSTER_ID", "Kubernetes"),
			"the control plane would refuse ztunnel. Set the name only in values.global.multiCluster.clusterName, "+
				"which applies to both")
	}
	if dials("XDS_ADDRESS") {
		domain := "cluster.local"
		for n, arg := range plane.Args {
			if value, joined := strings.CutPrefix(arg, "--domain="); joined {
				domain = value
			} else if n > 0 && plane.Args[n-1] == "--domain" {
				domain = arg
			}
		}
		differ("cluster domain", envValue(proxy, "CLUSTER_DOMAIN", "cluster.local"), domain,
			"ztunnel would not resolve the names of Services. Set values.global.proxy.clusterDomain")
	}
	if dials("CA_ADDRESS") && strings.EqualFold(envValue(plane, "ENABLE_CA_SERVER", ""), "false") {
		faults = append(faults, fmt.Sprintf("ztunnel asks %s for certificates, and that has ENABLE_CA_SERVER=false, "+
			"so ztunnel would get none. Set values.global.caAddress", istiod.GetName()))
	}
	account := ztunnel.GetNamespace() + "/" + pod.ServiceAccountName
	trusted := envValue(plane, "CA_TRUSTED_NODE_ACCOUNTS", istiod.GetNamespace()+"/ztunnel")
	if dials("CA_ADDRESS") && trusted != "" &&
		!slices.Contains(strings.Fields(strings.ReplaceAll(trusted, ",", " ")), account) {
		faults = append(faults, fmt.Sprintf("ztunnel runs as %s, but %s trusts only %s, so ztunnel would get no "+
			"certificates. Set values.pilot.trustedZtunnelNamespace and values.pilot.trustedZtunnelName",
			account, istiod.GetName(),
			trusted))
	}
	return faults
}

// envValue returns a variable's value, or the program's default. It is empty if the value is kept in another object.
func envValue(c corev1.Container, name, unset string) string {
	for _, variable := range slices.Backward(c.Env) {
		if variable.Name == name && variable.ValueFrom != nil {
			return ""
		} else if variable.Name == name {
			return cmp.Or(variable.Value, unset)
		}
	}
	return unset
}
