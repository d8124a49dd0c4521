package model

import (
	"cmp"

	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// WorkloadName is what telemetry calls a pod and its replicas.
func (p *Pod) WorkloadName(podName string) string {
	return firstLabel(p.Labels, cmp.Or(p.Owner, podName), config.LabelWorkloadName)
}

// EntryWorkloadName is what telemetry calls a WorkloadEntry.
func EntryWorkloadName(name string, labels, annotations krt.Labels) string {
	return firstLabel(annotations, firstLabel(labels, name, config.LabelWorkloadName), config.AnnotationWorkloadGroup)
}

// LatestRevision is the canonical revision of a workload that has no label for its version.
const LatestRevision = "latest"

// CanonicalService returns the application and the version that telemetry gives a workload.
func CanonicalService(workloadName string, labels krt.Labels) (name, revision string) {
	return firstLabel(labels, workloadName, config.LabelCanonicalName, "app.kubernetes.io/name", "app"),
		firstLabel(labels, LatestRevision, config.LabelCanonicalRevision, "app.kubernetes.io/version", "version")
}

func firstLabel(labels krt.Labels, fallback string, keys ...string) string {
	for _, key := range keys {
		if value, has := labels.Lookup(key); has {
			return value
		}
	}
	return fallback
}
