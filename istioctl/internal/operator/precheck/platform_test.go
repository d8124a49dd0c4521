package precheck

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPlatform(t *testing.T) {
	for _, c := range []struct{ want, version, group, node, label, runtime string }{
		{want: "", version: "v1.34.3", node: "k3d-by-name-only"},
		{want: "gke", version: "v1.33.4-gke.1245000"},
		{want: "openshift", version: "v1.33.4", group: "security.openshift.io"},
		{want: "k3s", version: "v1.33.4+k3s1", node: "pi"},
		{want: "k3d", version: "v1.33.4+k3s1", node: "k3d-mesh-server-0"},
		{want: "microk8s", version: "v1.33.4", label: "microk8s.io/cluster"},
		{want: "minikube", version: "v1.33.4", label: "minikube.k8s.io/name", runtime: "docker://28.1"},
		{want: "", version: "v1.33.4", label: "minikube.k8s.io/name", runtime: "containerd://2.1"},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: c.node, Labels: map[string]string{c.label: "true"}}}
		node.Status.NodeInfo.ContainerRuntimeVersion = c.runtime
		if got := platform(c.version, []metav1.APIGroup{{Name: c.group}}, node); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
