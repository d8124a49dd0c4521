package proxypod

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// The keys by which a pod asks for injection, and by which it shows that it has had it.
const (
	// LabelInject is also read as an annotation.
	LabelInject         = "sidecar.istio.io/inject"
	AnnotationTemplates = "inject.istio.io/templates"
	AnnotationStatus    = "sidecar.istio.io/status"
	// LabelInjection is a namespace's.
	LabelInjection = "istio-injection"
)

// LabelComponent is the label by which istioctl, ours or Istio's, marks the objects and pods of a gateway component.
const LabelComponent = "operator.istio.io/component"

// GatewayTemplate is the only one of Istio's injection templates that Mizzen has.
const GatewayTemplate = "gateway"

// AutoImage is what a container has in place of an image until it is injected.
const AutoImage = "auto"

// neverInjected are the namespaces whose pods Istio leaves alone, whatever their labels.
var neverInjected = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

// Templates lists the injection templates that a pod's annotations name.
func Templates(annotations map[string]string) []string {
	return strings.Fields(strings.ReplaceAll(annotations[AnnotationTemplates], ",", " "))
}

// AsksForGateway reports whether [GatewayTemplate] is among them.
func AsksForGateway(annotations map[string]string) bool {
	return slices.Contains(Templates(annotations), GatewayTemplate)
}

// IsGateway reports whether a pod is that of a gateway which a user has deployed, by injection or as a component.
func IsGateway(labels, annotations map[string]string) bool {
	return strings.HasSuffix(labels[LabelComponent], "Gateways") || AsksForGateway(annotations)
}

// RunsGateway reports whether a pod's proxy is told to be a gateway, whoever wrote its spec.
func RunsGateway(pod *corev1.PodSpec) bool {
	proxy := proxyOf(pod)
	return proxy != nil && slices.Contains(proxy.Args, "router")
}

// HasAutoImage reports whether a pod cannot start unless it is injected.
func HasAutoImage(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Image == AutoImage })
}

// Candidate is what decides whether a pod is injected.
type Candidate struct {
	Namespace                            string
	NamespaceLabels, Labels, Annotations map[string]string
	HostNetwork                          bool
}

// Exempt says why the webhook leaves a pod alone even if it is called, or is empty.
func (c Candidate) Exempt() string {
	switch {
	case cmp.Or(c.Labels[LabelInject], c.Annotations[LabelInject]) == "false":
		return "it has " + LabelInject + "=false"
	case c.HostNetwork:
		return "it is on the host's network"
	case slices.Contains(neverInjected, c.Namespace):
		return "no pod of the namespace " + c.Namespace + " is injected"
	}
	return ""
}

// Unselected says why the selectors of no injector's webhook, ours or Istio's, match a pod, or is empty.
func (c Candidate) Unselected() string {
	injection, labelled := c.NamespaceLabels[LabelInjection]
	switch {
	case labelled && injection != "enabled":
		return "its namespace has the label " + LabelInjection + "=" + injection
	case !labelled && c.Labels[LabelInject] != "true" &&
		cmp.Or(c.NamespaceLabels[config.LabelRevision], c.Labels[config.LabelRevision]) == "":
		return "it lacks the label " + LabelInject + "=true"
	}
	return ""
}

// Obstacle says what keeps a pod from being injected as a gateway, or is empty.
func (c Candidate) Obstacle() string {
	if !AsksForGateway(c.Annotations) {
		return "it lacks the annotation " + AnnotationTemplates + "=" + GatewayTemplate
	}
	return cmp.Or(c.Exempt(), c.Unselected())
}

// WhyMissed explains a pod that exists, and still has the image [AutoImage].
func (c Candidate) WhyMissed() (cause, remedy string) {
	if obstacle := c.Obstacle(); obstacle != "" {
		return obstacle, "change that, and then delete the pod"
	}
	return "no webhook of its revision was installed when it was created",
		"install that revision with gatewayInjection.enabled=true, if it is not now, and then delete the pod"
}
