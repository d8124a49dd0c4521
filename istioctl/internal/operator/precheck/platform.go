// Package precheck finds out what kind of cluster this is, and what in it would keep the mesh from working. It only
// reads.
package precheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/operator/cluster"
)

// Platform returns the value of global.platform that suits the cluster, or nothing for an ordinary one.
func Platform(ctx context.Context, client *cluster.Client) (string, error) {
	version, err := client.Typed.Discovery().ServerVersion()
	if err != nil {
		return "", fmt.Errorf("reach the cluster: %w", err)
	}
	groups, err := client.Typed.Discovery().ServerGroups()
	if err != nil {
		return "", fmt.Errorf("list the cluster's APIs: %w", err)
	}
	nodes, err := client.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", fmt.Errorf("list nodes: %w", err)
	}
	var node corev1.Node
	if len(nodes.Items) > 0 {
		node = nodes.Items[0]
	}
	return platform(version.GitVersion, groups.Groups, &node), nil
}

func platform(version string, groups []metav1.APIGroup, node *corev1.Node) string {
	switch {
	case strings.Contains(version, "-gke"):
		return "gke"
	case slices.ContainsFunc(groups, func(g metav1.APIGroup) bool { return g.Name == "security.openshift.io" }):
		return "openshift"
	case strings.Contains(version, "+k3s") && strings.HasPrefix(node.Name, "k3d-"):
		return "k3d"
	case strings.Contains(version, "+k3s"):
		return "k3s"
	case node.Labels["microk8s.io/cluster"] != "":
		return "microk8s"
	// What sets minikube apart is Docker's folder of network namespaces, which its other runtimes do not use.
	case node.Labels["minikube.k8s.io/name"] != "" && strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "docker:"):
		return "minikube"
	}
	return ""
}
