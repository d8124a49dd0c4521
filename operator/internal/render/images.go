package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// imagePattern is a registry with its port, a path in lower case, a tag and a digest. Only the path is required.
var imagePattern = regexp.MustCompile(
	`^(([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*` +
		`(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?$`)

// ownContainers names the container that runs a program of Mizzen's, by component.
var ownContainers = map[string]string{spec.Pilot: "discovery", spec.CNI: "install-cni"}

// checkImages refuses an image that no node could pull, or that would run Istio's program in place of ours. It warns
// of a data plane that is unsupported, or is no longer published.
func checkImages(objects []Object, component spec.Component) (warnings []string, err error) {
	images := Images(objects)
	for _, object := range objects {
		own := containerImage(podOf(object.Content), ownContainers[component.Name])
		if istiorelease.Tagged.MatchString(own) {
			warnings = append(warnings,
				own+" has the tag of an Istio release. If it comes from a mirror of Istio's registry, "+
					"it is Istio's image and not Mizzen's: remove hub and tag from the settings")
		}
		if istiorelease.Published.MatchString(own) {
			return nil,
				fmt.Errorf("%[1]s: %[2]s is in Istio's registry, so it is Istio's image and not Mizzen's. Set hub to "+
					"the registry that has Mizzen's images, or remove hub and tag (from saved settings: --set "+
					"hub=null --set tag=null). Do the same for values.global.hub, components.%[1]s.hub, "+
					"values.%[1]s.hub and values.%[1]s.image. ztunnel and the waypoints have settings of their own: "+
					"values.ztunnel.hub and values.global.proxy.hub",
					component.Name, own)
		}
		image, setting := DataPlaneImage(object.Content), "values.global.proxy"
		if component.Gateway != nil && !component.Gateway.Injected {
			image = containerImage(podOf(object.Content), istiorelease.ProxyContainer)
		}
		if image == "" {
			continue
		}
		images = append(images, image)
		if component.Name == spec.Ztunnel {
			setting = "values.ztunnel"
		}
		if release, known := istiorelease.OfImage(image); known && release < istiorelease.Oldest {
			warnings = append(warnings,
				fmt.Sprintf("%s is older than Istio %s, the oldest that Mizzen supports: change %s.tag", image,
					istiorelease.Oldest, setting))
		}
		if istiorelease.Retired.MatchString(image) {
			warnings = append(warnings, fmt.Sprintf(
				"%s is in a registry that Istio no longer publishes to: set %s.hub=%s", image,
				setting, istiorelease.Hub))
		}
	}
	for _, image := range images {
		if !imagePattern.MatchString(image) {
			return nil, fmt.Errorf(
				"%s: %q is not a valid image name. A hub has no scheme, no capitals in its path and no trailing "+
					"slash. A tag has only letters, digits, dots, hyphens and underscores", component.Path(), image)
		}
	}
	return warnings, nil
}

// Images lists those of the objects' containers.
func Images(objects []Object) []string {
	var names []string
	for _, object := range objects {
		for _, container := range podOf(object.Content).Containers {
			if container.Image != proxypod.AutoImage {
				names = append(names, container.Image)
			}
		}
	}
	return names
}

// DataPlaneImage returns the image of Istio's that ztunnel's DaemonSet runs, or that the waypoints' ConfigMap names.
// For any other object it is empty.
func DataPlaneImage(object *unstructured.Unstructured) string {
	if object.GetKind() == "DaemonSet" {
		return containerImage(podOf(object), istiorelease.ProxyContainer)
	}
	if object.GetKind() != "ConfigMap" || !strings.HasPrefix(object.GetName(), "mizzen-waypoint") {
		return ""
	}
	var values tree.Map
	// The Gateways' status reports a fault.
	_ = document.Unmarshal([]byte(tree.Get[string](object.Object, "data", "values")), &values)
	return tree.Get[string](values, "global", "proxy", "image")
}

func containerImage(pod *corev1.PodSpec, name string) string { return container(pod, name).Image }

// container returns an empty one if the pod has none of that name.
func container(pod *corev1.PodSpec, name string) corev1.Container {
	if n := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }); n >= 0 {
		return pod.Containers[n]
	}
	return corev1.Container{}
}

// podOf returns the pod of a Deployment or DaemonSet, and an empty one for any other object.
func podOf(object *unstructured.Unstructured) *corev1.PodSpec {
	var workload appsv1.DaemonSetSpec
	// A field of the wrong type is left for the API server to refuse.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(tree.Map{
		"template": tree.Get[tree.Map](object.Object, "spec", "template"),
	}, &workload)
	return &workload.Template.Spec
}
