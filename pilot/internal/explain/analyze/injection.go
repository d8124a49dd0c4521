package analyze

import (
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// injection reports the gateways whose pods have missed the webhook, or would not pass it.
func (a *analyzer) injection() {
	for key, annotations := range a.PodAnnotations {
		pod, exists := a.Pods.Fetch(a.ctx, key)
		if !exists || !a.meantForInjection(key) {
			continue
		}
		namespace, _ := a.Namespaces.Fetch(a.ctx, model.Key{Name: key.Namespace})
		candidate := proxypod.Candidate{
			Namespace: key.Namespace, NamespaceLabels: maps.Collect(namespace.Labels.All()),
			Labels: maps.Collect(pod.Labels.All()), Annotations: annotations, HostNetwork: pod.HostNetwork,
		}
		_, injected := annotations[proxypod.AnnotationStatus]
		switch id, obstacle := a.Origin(key), candidate.Obstacle(); {
		case !proxypod.AsksForGateway(annotations):
			a.add(id, diag.New(diag.Uninjectable, diag.Warning,
				"A new pod could never pull the image %s, because it does not ask for the injection template %s.",
				proxypod.AutoImage, proxypod.GatewayTemplate).
				WithRemedy("If it is a gateway, give the pod the annotation "+proxypod.AnnotationTemplates+": "+
					proxypod.GatewayTemplate+". Otherwise remove that container."))
		case !a.Written[key] && !injected && pod.Phase == model.Pending:
			cause, remedy := candidate.WhyMissed()
			a.add(id, diag.New(diag.Uninjected, diag.Error,
				"This gateway cannot pull the image %s: it was not injected, because %s.", proxypod.AutoImage, cause).
				WithRemedy(strings.ToUpper(remedy[:1])+remedy[1:]+"."))
		case obstacle != "":
			a.add(id, diag.New(diag.Uninjectable, diag.Warning,
				"A new pod of this gateway would not be injected, because %s.", obstacle).
				WithRemedy("Change that, or the pod cannot start."))
		case len(proxypod.Templates(annotations)) > 1:
			a.add(id, diag.New(diag.Uninjectable, diag.Warning,
				"A new pod of this gateway would be refused, because Mizzen has no injection template but %s.",
				proxypod.GatewayTemplate).
				WithRemedy("Take the others out of "+proxypod.AnnotationTemplates+", and put what they added into the "+
					"pod's own spec."))
		}
	}
}

// meantForInjection reports whether a pod asks to be injected as a gateway, or cannot start unless it is.
func (a *analyzer) meantForInjection(pod model.Key) bool {
	return proxypod.AsksForGateway(a.PodAnnotations[pod]) || a.NeedsInjection(pod)
}

// injectsGatewaysOnly reports whether a namespace has gateways to inject, and no pod that would want a sidecar.
func (a *analyzer) injectsGatewaysOnly(namespace string) bool {
	gateway := func(w *reach.Workload) bool { return w.Pod && a.meantForInjection(keyOf(w)) }
	return slices.ContainsFunc(a.workloads[namespace], gateway) &&
		!slices.ContainsFunc(a.workloads[namespace], func(w *reach.Workload) bool {
			return w.Pod && !gateway(w) && w.Labels.Get(inject) != "false"
		})
}
