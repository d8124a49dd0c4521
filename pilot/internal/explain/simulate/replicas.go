package simulate

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file adds the labels that controllers give pods. Some differ between the replicas of a StatefulSet or an indexed
// Job. A replica that a selector names by such a label gets its own pod, and one more pod stands for the others.

const (
	kindStatefulSet, kindJob = "StatefulSet", "Job"

	labelPodName, labelPodIndex = appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel
	labelJobIndex               = batchv1.JobCompletionIndexAnnotation

	// maxSeparate is how many replicas of one workload can have their own pods.
	maxSeparate = 1000
)

var replicaKeys = []string{labelPodName, labelPodIndex, labelJobIndex}

// replicaLabel is a label of one replica, and the namespace of the selector that names it.
type replicaLabel struct{ namespace, key, value string }

// withJobLabels adds the labels by which a Job's pods carry its name. A CronJob's Jobs have names that are not known.
func withJobLabels(o object, labels krt.Labels) (krt.Labels, error) {
	if o.Kind != kindJob || o.Meta.Name == "" {
		return labels, nil
	}
	var job struct {
		Spec struct {
			ManualSelector bool `json:"manualSelector"`
		} `json:"spec"`
	}
	if err := o.decode(&job); err != nil || job.Spec.ManualSelector {
		return labels, err
	}
	all := map[string]string{"job-name": o.Meta.Name, batchv1.JobNameLabel: o.Meta.Name}
	maps.Insert(all, labels.All())
	return krt.NewLabels(all), nil
}

// noteSelectors records the replicas that selectors name, in documents of any kind.
func (w *World) noteSelectors(documents []manifest.Document) {
	for _, d := range documents {
		if !bytes.Contains(d.JSON, []byte("pod-name")) && !bytes.Contains(d.JSON, []byte("-index")) {
			continue
		}
		namespace := w.identify(d).id.Key.Namespace
		manifest.EachMap(d.JSON, func(m map[string]any) {
			for _, key := range replicaKeys {
				values := m[key]
				if textAt(m, "key") == key { // One of matchExpressions.
					values = m["values"]
				}
				for _, value := range manifest.Texts(values) {
					w.selected[replicaLabel{namespace, key, value}] = true
				}
			}
		})
	}
}

// noteClusterSelectors does the same for the objects of a cluster whose selectors decide a verdict.
func (w *World) noteClusterSelectors(ctx *krt.Context) {
	note := func(object model.Key, selector map[string]string) {
		for _, key := range replicaKeys {
			if value, has := selector[key]; has {
				w.selected[replicaLabel{object.Namespace, key, value}] = true
			}
		}
	}
	for key, service := range w.ServiceObjects {
		note(key, service.Spec.Selector)
	}
	for key, policy := range w.AuthorizationPolicies.All(ctx) {
		note(key, policy.Spec.GetSelector().GetMatchLabels())
	}
	for key, policy := range w.PeerAuthentications.All(ctx) {
		note(key, policy.Spec.GetSelector().GetMatchLabels())
	}
	for key, entry := range w.ServiceEntries.All(ctx) {
		note(key, entry.Spec.GetWorkloadSelector().GetLabels())
	}
}

// labelsOfReplica returns the labels that tell one replica of a workload from the others.
func labelsOfReplica(workload model.ID, ordinal int) map[string]string {
	index := strconv.Itoa(ordinal)
	if workload.Kind == kindJob {
		return map[string]string{labelJobIndex: index}
	}
	return map[string]string{labelPodName: workload.Key.Name + "-" + index, labelPodIndex: index}
}

// separateReplicas brings the pods that stand for templates into line with the selectors and the number of replicas.
func (w *World) separateReplicas() error {
	pods := map[model.ID]map[model.Key]*model.Pod{}
	w.Graph.Read(func(ctx *krt.Context) {
		for key, written := range w.written {
			if pod, has := w.Pods.Fetch(ctx, key); has && written.word != "" && w.podSpecs[key].replicas != nil {
				if pods[written.origin] == nil {
					pods[written.origin] = map[model.Key]*model.Pod{}
				}
				pods[written.origin][key] = pod
			}
		}
		if len(pods) > 0 && w.Live() {
			w.noteClusterSelectors(ctx)
		}
	})
	byNamespace, root := map[string][]replicaLabel{}, w.Values().Root
	for label := range w.selected {
		byNamespace[label.namespace] = append(byNamespace[label.namespace], label)
	}
	defer w.Graph.Flush()
	for id, held := range pods {
		if selected := slices.Concat(byNamespace[id.Key.Namespace], byNamespace[root]); len(selected) > 0 {
			if err := w.separate(id, held, selected); err != nil {
				return err
			}
		}
	}
	return nil
}

// separate replaces the pods that are held for one workload. A replica that already has a pod keeps its address.
func (w *World) separate(id model.ID, held map[model.Key]*model.Pod, selected []replicaLabel) error {
	first := slices.MinFunc(slices.Collect(maps.Keys(held)), model.Key.Compare)
	pattern, spec, written := held[first], w.podSpecs[first], w.written[first]
	rest := *spec.replicas
	for _, label := range selected {
		n, err := strconv.Atoi(label.value[strings.LastIndex(label.value, "-")+1:])
		if err == nil && rest.Has(n) && labelsOfReplica(id, n)[label.key] == label.value {
			rest.Except = append(rest.Except, n)
		}
		if len(rest.Except) > maxSeparate {
			return fmt.Errorf("%s: %s: selectors name more than %d of its replicas: ask the cluster, or give its Pods",
				w.Places[id], id, maxSeparate)
		}
	}
	set := func(suffix string, ordinals reach.Ordinals, own map[string]string) {
		key, pod := model.Key{Namespace: id.Key.Namespace, Name: written.word + "/" + id.Key.Name + suffix}, *pattern
		labels := maps.Collect(pattern.Labels.All())
		maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(replicaKeys, key) })
		maps.Copy(labels, own)
		if old := held[key]; old != nil {
			pod.IPs = old.IPs
		} else {
			pod.IPs = []netip.Addr{w.newAddress()}
		}
		pod.Labels, spec.Ordinals = krt.NewLabels(labels), &ordinals
		w.written[key], w.podSpecs[key] = written, spec
		w.Pods.Set(key, &pod)
		delete(held, key)
	}
	slices.Sort(rest.Except)
	for _, n := range rest.Except {
		set("/"+strconv.Itoa(n), reach.Ordinals{First: n, Last: n}, labelsOfReplica(id, n))
	}
	if len(rest.Except) <= rest.Last-rest.First {
		set("", rest, nil)
	}
	for key := range held {
		w.Pods.Delete(key)
	}
	w.snapshot = nil
	return nil
}

// isOneReplica tells the key of a pod like sts/db/1 from that of sts/db, which stands for several replicas.
func isOneReplica(pod model.Key) bool { return strings.Count(pod.Name, "/") == 2 }

// replicaName returns what users call a pod that stands for some or all of a group's replicas.
func (w *World) replicaName(pod model.Key, group string) string {
	switch spec := w.podSpecs[pod]; {
	case spec.Ordinals == nil:
	case isOneReplica(pod) && w.written[pod].origin.Kind == kindJob:
		return fmt.Sprintf("%s (index %d)", group, spec.Ordinals.First)
	case isOneReplica(pod):
		return fmt.Sprintf("pod/%s-%d.%s", spec.Hostname, spec.Ordinals.First, pod.Namespace)
	case len(spec.Ordinals.Except) > 0:
		return group + " (other replicas)"
	}
	return group
}
