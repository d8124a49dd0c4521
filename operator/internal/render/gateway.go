package render

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// finishGateway completes a gateway's pod as the webhook would, and applies the overlays to the result.
func finishGateway(c *spec.Config, objects []Object, component spec.Component) error {
	deployment := ofKind(objects, "Deployment")
	edit := func(change func(*corev1.PodTemplateSpec) error) error {
		if err := editPod(deployment, change); err != nil {
			return fmt.Errorf("components.%s: %w", component.Path(), err)
		}
		return nil
	}
	if err := edit(func(pod *corev1.PodTemplateSpec) error {
		declarePorts(&pod.Spec, tree.Get[[]any](component.Values, "service", "ports"))
		if component.Gateway.Injected {
			return nil
		}
		mesh, err := proxyMesh(c, component.Gateway.ControlPlane)
		if err != nil {
			return err
		}
		return mesh.Complete(pod, model.KeyOf(deployment))
	}); err != nil {
		return err
	}
	if err := applyOverlays(objects, component); err != nil {
		return err
	}
	// This comes last because a hook of the user's could not be merged with it.
	return edit(func(pod *corev1.PodTemplateSpec) error {
		proxypod.AddPause(&pod.Spec)
		return nil
	})
}

func editPod(deployment *unstructured.Unstructured, change func(*corev1.PodTemplateSpec) error) (err error) {
	var typed appsv1.Deployment
	if deployment == nil {
		return fmt.Errorf("the chart %s has no Deployment", spec.GatewayChart)
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(deployment.Object, &typed); err != nil {
		return err
	}
	if err := change(&typed.Spec.Template); err != nil {
		return err
	}
	template, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&typed.Spec.Template)
	if err != nil {
		return err
	}
	return unstructured.SetNestedMap(deployment.Object, template, "spec", "template")
}

// declarePorts lists the Service's target ports in the proxy's container, where overlays give them host ports.
func declarePorts(pod *corev1.PodSpec, servicePorts []any) {
	var ports []corev1.ContainerPort
	for _, item := range servicePorts {
		fields, _ := item.(tree.Map)
		port := corev1.ContainerPort{
			ContainerPort: int32(cmp.Or(tree.Get[int64](fields, "targetPort"), tree.Get[int64](fields, "port"))),
			Protocol:      corev1.Protocol(cmp.Or(tree.Get[string](fields, "protocol"), "TCP")),
		}
		if !slices.ContainsFunc(slices.Concat(ports, pod.Containers[0].Ports), func(other corev1.ContainerPort) bool {
			return other.ContainerPort == port.ContainerPort && other.Protocol == port.Protocol
		}) {
			ports = append(ports, port)
		}
	}
	pod.Containers[0].Ports = append(ports, pod.Containers[0].Ports...)
}

// proxyMesh renders the control plane's chart, and reads from its ConfigMaps what that control plane would.
func proxyMesh(c *spec.Config, plane spec.Component) (mesh proxypod.Mesh, err error) {
	objects, err := renderChart(c.Assets, plane, false)
	if err != nil {
		return mesh, err
	}
	get := func(key model.Key) (*corev1.ConfigMap, bool) {
		for _, object := range objects {
			if object.Content.GetKind() == "ConfigMap" && model.KeyOf(object.Content) == key {
				data, _, _ := unstructured.NestedStringMap(object.Content.Object, "data")
				return &corev1.ConfigMap{Data: data}, true
			}
		}
		return &corev1.ConfigMap{}, false
	}
	global, usual := tree.Get[tree.Map](plane.Values, "global"), model.DefaultInstall()
	mesh = proxypod.Mesh{Network: c.Network, RootConfigMap: model.RootConfigMap, Install: model.Install{
		Namespace: plane.Namespace, Revision: cmp.Or(c.Revision, usual.Revision),
		ClusterID: cmp.Or(tree.Get[string](global, "multiCluster", "clusterName"), usual.ClusterID),
		Domain:    cmp.Or(tree.Get[string](global, "proxy", "clusterDomain"), usual.Domain),
	}}
	if mesh.Values, err = proxypod.FindValues(mesh.Install, get); err != nil {
		return mesh, err
	}
	settings, _ := get(model.Key{Namespace: plane.Namespace, Name: mesh.Install.Suffixed("istio")})
	mesh.Settings, err = config.ParseMesh(settings.Data[config.MeshKey])
	return mesh, err
}
