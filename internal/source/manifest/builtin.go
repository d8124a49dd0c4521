package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	kubejson "sigs.k8s.io/json"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// envelope is what every object has, with its spec and status unread.
type envelope struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     json.RawMessage   `json:"spec"`
	Status   json.RawMessage   `json:"status"`
}

func refuseUnknown[T any](document []byte) error {
	unknown, err := kubejson.UnmarshalStrict(document, new(T))
	return cmp.Or(append(unknown, mistyped("", document, err))...)
}

// decode only warns of unknown fields, since they may come from a later Kubernetes. Under the strict
// top-level fields it refuses them.
func decode[T any](r reading, strict ...string) (*T, error) {
	object := new(T)
	faults, err := kubejson.UnmarshalStrict(r.document, object)
	for _, fault := range faults {
		path, isUnknown := strings.CutPrefix(fault.Error(), `unknown field "`)
		if top, _, _ := strings.Cut(path, "."); !isUnknown || slices.Contains(strict, top) {
			return nil, fault
		}
		r.warn(fault.Error() + " is ignored")
	}
	return object, mistyped("", r.document, err)
}

func readNamespace(r reading) (model.Namespace, error) {
	if _, err := decode[envelope](r); err != nil {
		return model.Namespace{}, err
	}
	return model.NewNamespace(r.meta)
}

func readNode(r reading) (model.Node, error) {
	_, err := decode[envelope](r)
	return model.NewNode(r.meta), err
}

func readPod(r reading) (*model.Pod, error) {
	pod, err := decode[corev1.Pod](r)
	if err != nil {
		return nil, err
	}
	err = oneOf("status.phase", pod.Status.Phase, corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed, corev1.PodUnknown)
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

func readService(r reading) (*model.Service, error) {
	service, err := decode[corev1.Service](r)
	if err != nil {
		return nil, err
	}
	spec := &service.Spec
	err = cmp.Or(checkLabels("spec.selector", spec.Selector), oneOf("spec.type", spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName))
	for _, family := range spec.IPFamilies {
		err = cmp.Or(err, oneOf("spec.ipFamilies", family, corev1.IPv4Protocol, corev1.IPv6Protocol))
	}
	if policy := spec.InternalTrafficPolicy; policy != nil {
		err = cmp.Or(err, oneOf("spec.internalTrafficPolicy", *policy, corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal))
	}
	if distribution := spec.TrafficDistribution; distribution != nil {
		err = cmp.Or(err, oneOf("spec.trafficDistribution", *distribution, "PreferClose", "PreferSameZone", "PreferSameNode"))
	}
	for i, port := range spec.Ports {
		path := fmt.Sprintf("spec.ports[%d]", i)
		err = cmp.Or(err, checkPort(path+".port", port.Port), checkProtocol(path, port.Protocol), checkTarget(path+".targetPort", port.TargetPort))
	}
	switch {
	case err != nil:
		return nil, err
	case spec.Type == corev1.ServiceTypeExternalName:
		return nil, errSkip
	case len(spec.Ports) == 0 && spec.ClusterIP != corev1.ClusterIPNone && !slices.Contains(spec.ClusterIPs, corev1.ClusterIPNone):
		return nil, fmt.Errorf("spec.ports: required unless clusterIP is %s", corev1.ClusterIPNone)
	case spec.ClusterIP == "" && len(spec.ClusterIPs) == 0:
		r.warn("has no spec.clusterIP, and only a cluster can allocate one, so it is served with no address")
	}
	return model.NewService(service)
}

func readSlice(r reading) (*model.EndpointSlice, error) {
	slice, err := decode[discoveryv1.EndpointSlice](r)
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
	slice.Namespace = r.meta.Namespace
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

func checkTarget(path string, target intstr.IntOrString) error {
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
