package controller

import (
	"fmt"
	"log/slog"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// defaultValidator is the webhook whose revision label names the default revision.
const defaultValidator = "istiod-default-validator"

func nameSelector(name string) string {
	return fields.OneTermEqualSelector("metadata.name", name).String()
}

// afterGatewayInputs returns a job that fills the controller's inputs, and starts job once each has been listed.
// Gateways come last, so that none is judged by half of the rest.
func (w writer) afterGatewayInputs(g *deployer.Gateways, options deployer.Options, job leader.Job) leader.Job {
	job = afterGatewayAPI(w, gatewayResource, g.Gateways, job)
	job = afterGatewayAPI(w, gatewayClassResource, g.Classes, job)
	job = leader.AfterList(w.Writers, w.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations(),
		kube.Watch[*admissionv1.ValidatingWebhookConfiguration, string]{
			Resource: "validatingwebhookconfigurations", FieldSelector: nameSelector(defaultValidator),
			Sink: g.DefaultRevision,
			Convert: func(c *admissionv1.ValidatingWebhookConfiguration) (string, bool) {
				return c.Labels[config.LabelRevision], c.Labels[config.LabelRevision] != ""
			},
		}, job)
	if !options.Deploy {
		return job
	}
	job = leader.AfterList(w.Writers, w.Client.CoreV1().ConfigMaps(w.Mesh.Settings.Namespace),
		kube.Watch[*corev1.ConfigMap, *corev1.ConfigMap]{
			Resource: "configmaps", Sink: g.System, Convert: func(c *corev1.ConfigMap) (*corev1.ConfigMap, bool) {
				return c, g.Reads(c)
			},
		}, job)
	for _, kind := range deployer.Kinds {
		job = leader.AfterList(w.Writers, w.Dynamic.Resource(kind.Resource),
			kube.Watch[*unstructured.Unstructured, deployer.Live]{
				Resource: kind.Resource.Resource, LabelSelector: deployer.LiveSelector,
				Sink: g.Live[kind], Convert: logConvertErrors(kind.NewLive),
			}, job)
	}
	return job
}

func afterGatewayAPI[T any, O interface {
	*T
	metav1.Object
}](w writer, resource schema.GroupVersionResource, sink *krt.Input[model.Key, O], job leader.Job) leader.Job {
	return leader.AfterList(w.Writers, w.Dynamic.Resource(resource), kube.Watch[*unstructured.Unstructured, O]{
		Resource: resource.GroupResource().String(), Sink: sink,
		Absent: kube.Definition{Client: w.Client.CoreV1().RESTClient(), Resource: resource}.ConfirmAbsent,
		Convert: logConvertErrors(func(object *unstructured.Unstructured) (O, error) {
			object.SetManagedFields(nil)
			typed := O(new(T))
			return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed)
		}),
	}, job)
}

func logConvertErrors[V any](
	convert func(*unstructured.Unstructured) (V, error),
) func(*unstructured.Unstructured) (V, bool) {
	return func(object *unstructured.Unstructured) (V, bool) {
		value, err := convert(object)
		if err != nil {
			slog.Warn(fmt.Sprintf("%s %s: %v", object.GetKind(), model.KeyOf(object), err))
		}
		return value, err == nil
	}
}

// followParameters returns a job that watches each ConfigMap which a Gateway names, and no other. They carry no
// label, and a watch of all would bring every ConfigMap in the cluster.
func (w writer) followParameters(g *deployer.Gateways) leader.Job {
	return leader.WatchByName(g.Referenced, g.Parameters, "configmaps",
		func(namespace string) kube.Client[*corev1.ConfigMapList] {
			return w.Client.CoreV1().ConfigMaps(namespace)
		},
		func(c *corev1.ConfigMap) *corev1.ConfigMap { return c })
}
