package simulate

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// template describes a kind that makes pods.
type template struct {
	// word is its TYPE in a name. Path leads to its pod template.
	word string
	path []string
}

var (
	specTemplate = []string{"spec", "template"}
	templates    = map[schema.GroupKind]template{
		kindPod:                                 {"pod", nil},
		{Kind: "ReplicationController"}:         {"workload", specTemplate},
		{Group: "apps", Kind: "Deployment"}:     {"deploy", specTemplate},
		{Group: "apps", Kind: kindStatefulSet}:  {"sts", specTemplate},
		{Group: "apps", Kind: "DaemonSet"}:      {"ds", specTemplate},
		{Group: "apps", Kind: "ReplicaSet"}:     {"workload", specTemplate},
		{Group: "batch", Kind: kindJob}:         {"job", specTemplate},
		{Group: "batch", Kind: "CronJob"}:       {"job", []string{"spec", "jobTemplate", "spec", "template"}},
		{Group: "argoproj.io", Kind: "Rollout"}: {"workload", specTemplate},
	}
)

// isSlip reports whether a kind is a mistyped one that makes pods, which must not pass for another product's. A custom
// resource's group has a dot.
func isSlip(kind schema.GroupKind) bool {
	if _, isTemplate := templates[kind]; isTemplate || strings.Contains(kind.Group, ".") {
		return false
	}
	return MakesPods(kind.Kind) || kind.Group == "batch" || kind.Group == "apps" && kind.Kind != "ControllerRevision"
}

// ownerWord tells a pod's kind of owner by the labels that controllers add.
func ownerWord(labels krt.Labels) string {
	switch {
	case labels.Has("pod-template-hash"):
		return "deploy"
	case labels.Has(appsv1.StatefulSetPodNameLabel):
		return "sts"
	case labels.Has("pod-template-generation"):
		return "ds"
	case labels.Has(batchv1.JobNameLabel):
		return "job"
	}
	return "workload"
}

// writtenPod is what is known of a pod that comes from a file.
type writtenPod struct {
	origin model.ID
	// word is set if it stands for a template.
	word        string
	annotations map[string]string
}

// names returns what users call a pod and its group.
func (w *World) names(key model.Key, pod *model.Pod) (ref, group string) {
	if written := w.written[key]; written.word != "" {
		ref = written.word + "/" + written.origin.Key.Name + "." + key.Namespace
		return w.replicaName(key, ref), ref
	}
	ref = "pod/" + key.Name + "." + key.Namespace
	if pod.Owner == "" {
		return ref, ref
	}
	return ref, ownerWord(pod.Labels) + "/" + pod.Owner + "." + key.Namespace
}

// Origin returns the object that a pod was read from, or that it stands for.
func (w *World) Origin(pod model.Key) model.ID {
	return cmp.Or(w.written[pod].origin, model.ID{Kind: kindPod.Kind, Key: pod})
}

// podIndex finds pods by their name or their group's, and by their Gateway.
type podIndex struct {
	named     map[string][]model.Key
	ofGateway map[model.Key][]model.Key
}

// podsByOwner is left empty unless one of the documents has pods.
func (w *World) podsByOwner(documents []manifest.Document) podIndex {
	index := podIndex{map[string][]model.Key{}, map[model.Key][]model.Key{}}
	if !slices.ContainsFunc(documents, func(d manifest.Document) bool {
		return d.Kind == kindPod.Kind || d.Kind == kindGateway.Kind || MakesPods(d.Kind)
	}) {
		return index
	}
	w.Graph.Read(func(ctx *krt.Context) {
		for key, pod := range w.Pods.All(ctx) {
			ref, group := w.names(key, pod)
			index.named[ref] = append(index.named[ref], key)
			if group != ref {
				index.named[group] = append(index.named[group], key)
			}
			if name := pod.Labels.Get(config.LabelGatewayName); name != "" {
				gateway := model.Key{Namespace: key.Namespace, Name: name}
				index.ofGateway[gateway] = append(index.ofGateway[gateway], key)
			}
		}
	})
	return index
}

func (index podIndex) of(o object) []model.Key {
	name := "/" + o.id.Key.Name + "." + o.id.Key.Namespace
	if pods := index.named[templates[o.kind].word+name]; pods != nil || o.kind == kindPod {
		return pods
	}
	return index.named["workload"+name]
}

// isReported tells a pod as a cluster reports it from one as people write it.
func isReported(o object) bool {
	var pod struct {
		Status struct {
			Phase  string            `json:"phase"`
			PodIP  string            `json:"podIP"`
			PodIPs []json.RawMessage `json:"podIPs"`
		} `json:"status"`
	}
	return o.decode(&pod) != nil || pod.Status.Phase != "" || pod.Status.PodIP != "" || len(pod.Status.PodIPs) > 0
}

// applyTemplate makes an object's pods follow its template, and gives it one if it has none. A pod that exists keeps
// its name, node and address.
func (w *World) applyTemplate(o object, pods podIndex, now enrolment) error {
	kind, isTemplate := templates[o.kind]
	if !isTemplate || o.kind == kindPod && isReported(o) ||
		o.kind != kindPod && metav1.GetControllerOf(&o.Meta) != nil && (o.Kind == "ReplicaSet" || o.Kind == kindJob) {
		return nil
	}
	pod, written, err := w.readTemplate(o, kind.path)
	if pod == nil {
		return err
	}
	spec, err := templateSpec(o, written)
	if err != nil {
		return err
	}
	if pod.Labels, err = withJobLabels(o, pod.Labels); err != nil {
		return err
	}
	existing := pods.of(o)
	if len(existing) == 0 {
		key := o.id.Key
		if o.kind != kindPod {
			key.Name, pod.Owner = kind.word+"/"+key.Name, key.Name // No real pod has such a name.
		}
		pod.Phase, pod.Ready, pod.IPs = model.Running, true, []netip.Addr{w.newAddress()}
		w.written[key] = writtenPod{o.id, kind.word, written.Annotations}
		pod.Redirected = now.enrols(key, pod, written.Annotations)
		w.podSpecs[key] = spec
		w.Pods.Set(key, pod)
	}
	for _, key := range existing {
		old, _ := fetch(w, w.Pods, key)
		if old.Phase == model.Finished {
			continue
		}
		next, labels := *old, maps.Collect(pod.Labels.All())
		for name, value := range old.Labels.All() {
			if slices.Contains(reach.ControllerLabels, name) {
				labels[name] = value
			}
		}
		next.Labels, next.ServiceAccount, next.HostNetwork, next.Ports = krt.NewLabels(labels), pod.ServiceAccount,
			pod.HostNetwork, pod.Ports
		next.Redirected = now.enrols(key, &next, written.Annotations)
		w.written[key] = writtenPod{o.id, w.written[key].word, written.Annotations}
		w.podSpecs[key] = spec.over(w.podSpecs[key])
		w.Pods.Set(key, &next)
	}
	return nil
}

// readTemplate checks a template as the pod that it would make. It returns nil for an object that borrows another's.
func (w *World) readTemplate(o object, path []string) (*model.Pod, *corev1.Pod, error) {
	text := json.RawMessage(o.JSON)
	for _, field := range path {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(text, &fields); err != nil {
			return nil, nil, o.fault(err)
		}
		text = fields[field]
		if text == nil && fields["workloadRef"] != nil {
			return nil, nil, nil
		} else if text == nil {
			return nil, nil, o.fault(errors.New(strings.Join(path, ".") + " is required"))
		}
	}
	var written corev1.Pod
	if err := decode.Unmarshal(strings.Join(path, "."), text, &written); err != nil {
		return nil, nil, o.fault(err)
	}
	written.Name, written.Namespace = cmp.Or(o.Meta.Name, strings.TrimRight(o.Meta.GenerateName, "-")), o.Meta.Namespace
	asPod := manifest.Document{
		Place: o.Place, TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kindPod.Kind}, Meta: written.ObjectMeta,
		JSON: text,
	}
	if o.kind != kindPod {
		asPod.Place += ": " + o.id.String()
	}
	file, err := asPod.Read(w.install)
	if err != nil {
		return nil, nil, err
	}
	for _, warning := range file.Warnings {
		_, text, _ := strings.Cut(warning, model.ID{Kind: kindPod.Kind, Key: model.KeyOf(&written)}.String()+": ")
		w.Notices = append(w.Notices, Notice{o.id, "in its pod, " + text})
	}
	inject(&written)
	pod, err := model.NewPod(&written)
	pod.ServiceAccount = cmp.Or(pod.ServiceAccount, "default")
	return pod, &written, err
}
