package bugreport

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// listing is the objects that go in one file.
type listing struct {
	resource  schema.GroupVersionResource
	namespace string
	options   metav1.ListOptions
	// keep is nil for all.
	keep func(*unstructured.Unstructured) bool
}

func (c collector) objectParts() (parts []Part) {
	ofRevisions := metav1.ListOptions{LabelSelector: config.LabelRevision}
	admission := admissionv1.SchemeGroupVersion
	listings := []listing{
		{resource: kinds.ConfigMap.Resource, namespace: c.System, keep: isSettings},
		{resource: appsv1.SchemeGroupVersion.WithResource("deployments"), namespace: c.System, options: ofRevisions},
		{resource: appsv1.SchemeGroupVersion.WithResource("daemonsets"), namespace: c.System, keep: isNodeProgram},
		{resource: admission.WithResource("validatingwebhookconfigurations"), options: ofRevisions},
		{resource: admission.WithResource("mutatingwebhookconfigurations"), options: ofRevisions},
		{resource: networkingv1.SchemeGroupVersion.WithResource("networkpolicies")},
		{resource: corev1.SchemeGroupVersion.WithResource("events"), options: metav1.ListOptions{
			FieldSelector: "type=" + corev1.EventTypeWarning,
		}, keep: isNoProbeOutput},
	}
	for kind := range kinds.All() {
		if !kind.HoldsCertificates && kind != kinds.Pod { // That is Secrets, and users' ConfigMaps.
			listings = append(listings, listing{resource: kind.Resource})
		}
	}
	for _, l := range listings {
		parts = append(parts, Part{
			"cluster/" + l.resource.GroupResource().String() + ".yaml",
			func(ctx context.Context) ([]byte, error) { return c.list(ctx, l) },
		})
	}
	return parts
}

// isSettings recognizes the ConfigMaps of the mesh's settings and of the node agent's.
func isSettings(o *unstructured.Unstructured) bool {
	_, hasMesh, _ := unstructured.NestedString(o.Object, "data", "mesh")
	return hasMesh && strings.HasPrefix(o.GetName(), "istio") || o.GetName() == "istio-cni-config"
}

func isNodeProgram(o *unstructured.Unstructured) bool {
	return strings.HasPrefix(o.GetName(), "ztunnel") || strings.HasPrefix(o.GetName(), "istio-cni")
}

// isNoProbeOutput leaves out the Events that quote a command of an application, or what that has printed.
func isNoProbeOutput(event *unstructured.Unstructured) bool {
	reason, _, _ := unstructured.NestedString(event.Object, "reason")
	return reason != "Unhealthy" && reason != "ProbeWarning" && !strings.HasSuffix(reason, "Hook")
}

// list returns nothing for a kind that has no objects, or that the cluster does not have.
func (c collector) list(ctx context.Context, l listing) ([]byte, error) {
	client, err := dynamic.NewForConfig(c.Config())
	if err != nil {
		return nil, err
	}
	list := struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	size := 0
	err = pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.Resource(l.resource).Namespace(l.namespace).List(ctx, options)
	}).EachListItem(ctx, l.options, func(item runtime.Object) error {
		o := item.(*unstructured.Unstructured)
		namespace := o.GetNamespace()
		if l.resource == kinds.Namespace.Resource {
			namespace = o.GetName()
		}
		if !c.TakesNamespace(namespace) || l.keep != nil && !l.keep(o) {
			return nil
		}
		o.SetManagedFields(nil)
		text, err := o.MarshalJSON()
		if size += len(text) + 1; size > maxPart-1<<10 {
			return fmt.Errorf("only the first %d objects are kept, which is %d MiB", len(list.Items), maxPart>>20)
		} else if err == nil {
			list.Items = append(list.Items, text)
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if len(list.Items) == 0 {
		return nil, err
	}
	text, _ := json.Marshal(list) // Its items are JSON already.
	return text, err
}
