package simulate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// This file reads what the control plane is told at its start, from its own pods. That has to happen before anything
// is derived.

// planeName is the label app of the control plane's pods.
const planeName = "istiod"

// heedPlane takes the settings of a pod in the system namespace, if it is one of this control plane's.
func (w *World) heedPlane(labels map[string]string, spec *corev1.PodSpec) {
	if labels["app"] != planeName ||
		cmp.Or(labels[config.LabelRevision], model.DefaultRevision) != w.install.Revision {
		return
	}
	for _, container := range spec.Containers {
		for _, v := range container.Env {
			if local, _ := strconv.ParseBool(v.Value); local && v.Name == "PILOT_SCOPE_GATEWAY_TO_NAMESPACE" {
				w.Settings.GatewaysSelectLocally = true
			}
		}
	}
}

// readPlane is for a cluster.
func (w *World) readPlane(ctx context.Context) error {
	pods, err := w.cluster.core.Pods(w.install.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: "app=" + planeName})
	if err != nil {
		return fmt.Errorf("read the control plane's pods: %w", err)
	}
	for i := range pods.Items {
		w.heedPlane(pods.Items[i].Labels, &pods.Items[i].Spec)
	}
	return nil
}

// findPlane is for files. It leaves an object that does not decode to be reported later.
func (w *World) findPlane(documents []manifest.Document) {
	for _, d := range documents {
		if d.Meta.Namespace != w.install.Namespace || !bytes.Contains(d.JSON, []byte(planeName)) {
			continue
		}
		var deployment appsv1.Deployment
		var pod corev1.Pod
		if o := w.identify(d); d.Kind == "Deployment" && o.decode(&deployment) == nil {
			w.heedPlane(deployment.Spec.Template.Labels, &deployment.Spec.Template.Spec)
		} else if o.kind == kindPod && o.decode(&pod) == nil {
			w.heedPlane(pod.Labels, &pod.Spec)
		}
	}
}
