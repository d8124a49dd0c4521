// Package podcache owns the question "is this pod an endpoint, and at which addresses?".
//
// The cache is keyed by pod and only indexed by IP. So an IP that changes, an eviction that blanks it, its reuse
// before the old pod's deletion and host-network pods that share it are not special cases.
package podcache

import (
	"net/netip"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Cache holds the pods that may be sent traffic.
type Cache struct {
	// Endpoints has each ready pod of the mesh's namespaces that should be in endpoints.
	Endpoints *krt.Collection[model.Key, *model.Pod]
	// ByIP finds them by any of their addresses, and BySelector within a namespace.
	ByIP       *krt.Index[netip.Addr, model.Key, *model.Pod]
	BySelector *krt.LabelIndex[model.Key, *model.Pod]

	// LiveBySelector finds all pods that hold an address, ready or not and in any namespace.
	LiveBySelector *krt.LabelIndex[model.Key, *model.Pod]
	// ByNode finds all pods on a node, even those that have no address yet.
	ByNode *krt.Index[string, model.Key, *model.Pod]
}

// New adds the cache to the graph of pods.
func New(pods *krt.Collection[model.Key, *model.Pod], mesh *settings.Settings) *Cache {
	// The input keeps its old pointer for an equal pod, so pointers tell whether one changed.
	endpoints := krt.Map("pod IP cache", pods, krt.Same, func(ctx *krt.Context, key model.Key, pod *model.Pod) (*model.Pod, bool) {
		return pod, shouldPodBeInEndpoints(pod) && pod.Ready && mesh.Discovers(ctx, key.Namespace)
	})
	liveLabels := func(key model.Key, pod *model.Pod) (krt.Scoped, bool) {
		return krt.Scoped{Scope: key.Namespace, Labels: pod.Labels}, pod.Live()
	}
	return &Cache{
		Endpoints:      endpoints,
		ByIP:           krt.NewIndex(endpoints, func(_ model.Key, pod *model.Pod) []netip.Addr { return pod.IPs }),
		BySelector:     krt.NewLabelIndex(endpoints, liveLabels),
		LiveBySelector: krt.NewLabelIndex(pods, liveLabels),
		ByNode:         krt.NewIndex(pods, func(_ model.Key, pod *model.Pod) []string { return []string{pod.Node} }),
	}
}

func shouldPodBeInEndpoints(pod *model.Pod) bool { return pod.Live() && !pod.Terminating }
