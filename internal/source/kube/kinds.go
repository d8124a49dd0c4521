package kube

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// newWatch picks the client for a kind from its row, and returns a function that watches until its context ends.
func (s *Source) newWatch(kind *kinds.Kind, config *rest.Config, c *http.Client) (func(context.Context), error) {
	switch {
	case kind == kinds.Pod:
		return s.watchPods, nil
	case kind == kinds.ConfigMap:
		return s.watchMesh, nil
	case kind.MetadataOnly:
		return func(ctx context.Context) { Run(ctx, s.metadata.Resource(kind.Resource), s.watchOf(kind)) }, nil
	case kind.Recent && kind.Optional:
		s.recent[kind] = &recentClient{source: s, kind: kind, in: s.customClient(kind)}
		return func(ctx context.Context) { Run(ctx, s.recent[kind], s.watchOf(kind)) }, nil
	case kind.Optional:
		// Each object is decoded by itself. A typed client would fail the whole list on one object that does not
		// decode, and would silently drop a field from a later release, which can widen a policy.
		return func(ctx context.Context) { Run(ctx, s.dynamic.Resource(kind.Resource), s.watchOf(kind)) }, nil
	}
	client, err := newTypedClient(kind, config, c)
	if err != nil {
		return nil, err
	}
	if typed := client; kind.Recent {
		s.recent[kind] = &recentClient{source: s, kind: kind, in: func(string) Client[runtime.Object] { return typed }}
		client = s.recent[kind]
	}
	return func(ctx context.Context) { Run(ctx, client, s.watchOf(kind)) }, nil
}

// watchOf describes the watch of an implemented kind.
func (s *Source) watchOf(kind *kinds.Kind) Watch[metav1.Object, kinds.Value] {
	w := Watch[metav1.Object, kinds.Value]{
		Resource: resourceName(kind), LabelSelector: kind.LabelSelector, FieldSelector: kind.FieldSelector,
		Sink: inputSink{kind.Input, s.inputs}, Health: &s.Health,
	}
	nameInLog := kind.Name
	if kind.Optional {
		w.Absent, nameInLog = s.definition(kind).ConfirmAbsent, w.Resource
	}
	if kind.Policy {
		w.Sink, w.progress = debounced(s.policies, w.Sink), &s.provers[kind].progress
	}
	w.Convert = func(object metav1.Object) (kinds.Value, bool) {
		value, err := kind.Input.Convert(object, s.install)
		logConversionError(nameInLog, object, err)
		return value, value != nil
	}
	return w
}

// watchPods does not go through [kinds.Value], which would cost an allocation for each pod.
func (s *Source) watchPods(ctx context.Context) {
	Run(ctx, podClient{s.core.Pods(""), s.bulk}, Watch[*corev1.Pod, *model.Pod]{
		Resource: resourceName(kinds.Pod), FieldSelector: kinds.Pod.FieldSelector,
		Convert: convertPod, Sink: s.inputs.Pods, Health: &s.Health,
	})
}

func convertPod(pod *corev1.Pod) (*model.Pod, bool) {
	converted, err := model.NewPod(pod)
	logConversionError(kinds.Pod.Name, pod, err)
	return converted, converted != nil
}

// logConversionError logs what a conversion had to leave out, if anything.
func logConversionError(kind string, object metav1.Object, err error) {
	if err != nil {
		slog.Warn(fmt.Sprintf("%s %s: %v", kind, model.KeyOf(object), err))
	}
}

// resourceName names a kind's watch in messages.
func resourceName(kind *kinds.Kind) string {
	if kind.Optional {
		return kind.Resource.GroupResource().String()
	}
	return kind.Resource.Resource
}

// inputSink queues a watch's changes in the input of its kind.
type inputSink struct {
	kind   kinds.Input
	inputs *model.Inputs
}

func (s inputSink) Set(_ model.Key, value kinds.Value)       { value.Set(s.inputs) }
func (s inputSink) Delete(key model.Key)                     { s.kind.Delete(s.inputs, key) }
func (s inputSink) Replace(values map[model.Key]kinds.Value) { s.kind.Replace(s.inputs, values) }
