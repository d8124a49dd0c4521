package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// builtin is the codec of one of Kubernetes' own kinds. Its parse function makes the API server's checks on the fields
// that the mesh reads. Its convert function is nil if the cluster source converts the kind itself.
func builtin[V any](parse func(Document) (V, error), convert converter[V], equal func(a, b V) bool) codec[V] {
	return codec[V]{parse: parse, convert: convert, equal: equal}
}

// fromTyped converts watched objects of type O. An object for which newModel returns the zero V is left out.
func fromTyped[O metav1.Object, V comparable](newModel func(O) (V, error)) converter[V] {
	return func(object metav1.Object, _ model.Install) (V, bool, error) {
		var zero V
		v, err := newModel(object.(O))
		return v, v != zero, err
	}
}

// convertNode keeps a node with no locality too, although its model is zero.
func convertNode(node metav1.Object, _ model.Install) (model.Node, bool, error) {
	return model.NewNode(node), true, nil
}

func parseMeshConfig(d Document) (*config.Mesh, error) {
	if wanted := d.Install.MeshConfigMap(); model.KeyOf(d.Meta) != wanted {
		if d.Meta.Name == wanted.Name {
			d.Warn("skipped, since mesh settings are read only in namespace " + wanted.Namespace)
		}
		return nil, errSkip
	}
	configMap, err := decode.Object[corev1.ConfigMap](d.JSON, d.Warn)
	if err != nil {
		return nil, err
	}
	if _, has := configMap.Data[config.MeshKey]; !has {
		d.Warn(model.NoMeshKey)
	}
	mesh, err := config.ParseMesh(configMap.Data[config.MeshKey])
	if err != nil {
		return nil, fmt.Errorf("data.%s: %w", config.MeshKey, err)
	}
	return mesh, nil
}

func parseNamespace(d Document) (model.Namespace, error) {
	if _, err := decode.Object[decode.Envelope](d.JSON, d.Warn); err != nil {
		return model.Namespace{}, err
	}
	return model.NewNamespace(d.Meta)
}

func parseNode(d Document) (model.Node, error) {
	_, err := decode.Object[decode.Envelope](d.JSON, d.Warn)
	return model.NewNode(d.Meta), err
}

func parsePod(d Document) (*model.Pod, error) {
	pod, err := decode.Object[corev1.Pod](d.JSON, d.Warn)
	if err != nil {
		return nil, err
	}
	err = oneOf("status.phase", pod.Status.Phase,
		corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed, corev1.PodUnknown)
	for i, condition := range pod.Status.Conditions {
		err = cmp.Or(err, oneOf(fmt.Sprintf("status.conditions[%d].status", i), condition.Status,
			corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown))
	}
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		for i, port := range container.Ports {
			path := fmt.Sprintf("container %q: ports[%d]", container.Name, i)
			err = cmp.Or(err, checkPort(path+".containerPort", port.ContainerPort), checkProtocol(path, port.Protocol))
		}
	}
	if err != nil {
		return nil, err
	}
	return model.NewPod(pod)
}

func parseService(d Document) (*model.Service, error) {
	service, err := decode.Object[corev1.Service](d.JSON, d.Warn)
	if err != nil {
		return nil, err
	}
	spec := &service.Spec
	err = metavalidation.ValidateLabels(spec.Selector, field.NewPath("spec.selector")).ToAggregate()
	err = cmp.Or(err, oneOf("spec.type", spec.Type, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort,
		corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName))
	err = cmp.Or(err, oneOf("spec.sessionAffinity", spec.SessionAffinity,
		corev1.ServiceAffinityNone, corev1.ServiceAffinityClientIP))
	for _, family := range spec.IPFamilies {
		err = cmp.Or(err, oneOf("spec.ipFamilies", family, corev1.IPv4Protocol, corev1.IPv6Protocol))
	}
	if policy := spec.InternalTrafficPolicy; policy != nil {
		err = cmp.Or(err, oneOf("spec.internalTrafficPolicy", *policy,
			corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal))
	}
	if distribution := spec.TrafficDistribution; distribution != nil {
		err = cmp.Or(err, oneOf("spec.trafficDistribution", *distribution,
			"PreferClose", "PreferSameZone", "PreferSameNode"))
	}
	for i, port := range spec.Ports {
		path := fmt.Sprintf("spec.ports[%d]", i)
		err = cmp.Or(err, checkPort(path+".port", port.Port), checkProtocol(path, port.Protocol),
			checkTargetPort(path+".targetPort", port.TargetPort))
	}
	headless := spec.ClusterIP == corev1.ClusterIPNone || slices.Contains(spec.ClusterIPs, corev1.ClusterIPNone)
	switch {
	case err != nil:
		return nil, err
	case spec.Type == corev1.ServiceTypeExternalName:
		return nil, errSkip
	case len(spec.Ports) == 0 && !headless:
		return nil, fmt.Errorf("spec.ports: required unless clusterIP is %s", corev1.ClusterIPNone)
	case spec.ClusterIP == "" && len(spec.ClusterIPs) == 0:
		d.Warn("has no spec.clusterIP, and only a cluster can allocate one, so it is served with no address")
	}
	return model.NewService(service)
}

// parseAlias is given the ExternalName Services that parseService has checked.
func parseAlias(d Document) (string, error) {
	service, err := decode.Object[corev1.Service](d.JSON, func(string) {})
	if err != nil {
		return "", err
	}
	if target, _ := aliasOf(service); target != "" {
		return target, nil
	}
	d.Warn("skipped, since it has no spec.externalName")
	return "", errSkip
}

// aliasOf returns the target of an ExternalName Service, in lower case and with no final dot.
func aliasOf(service *corev1.Service) (string, error) {
	return strings.ToLower(strings.TrimSuffix(service.Spec.ExternalName, ".")), nil
}

func parseEndpointSlice(d Document) (*model.EndpointSlice, error) {
	slice, err := decode.Object[discoveryv1.EndpointSlice](d.JSON, d.Warn)
	if err != nil {
		return nil, err
	}
	for i, port := range slice.Ports {
		if port.Port != nil {
			err = cmp.Or(err, checkPort(fmt.Sprintf("ports[%d].port", i), *port.Port))
		}
	}
	if err != nil {
		return nil, err
	}
	slice.Namespace = d.Meta.Namespace
	s, err := model.NewEndpointSlice(slice)
	if s == nil {
		return nil, errSkip
	}
	return s, err
}

func checkPort(path string, port int32) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("%s: %d is not a port number from 1 to 65535", path, port)
	}
	return nil
}

func checkTargetPort(path string, target intstr.IntOrString) error {
	switch {
	case target.Type == intstr.String && target.IntValue() != 0:
		return fmt.Errorf("%s: %q would be a port's name; write a number without quotes", path, target.StrVal)
	case target.IntVal != 0:
		return checkPort(path, target.IntVal)
	}
	return nil
}

func checkProtocol(path string, protocol corev1.Protocol) error {
	return oneOf(path+".protocol", protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
}

// oneOf also accepts a field that was left out.
func oneOf[T ~string](path string, value T, allowed ...T) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%s: %q is not one of %v", path, value, allowed)
}
