package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const injectKey = "sidecar.istio.io/inject"

// neverInjected are the namespaces whose pods Istio gives no sidecar, whatever their labels.
var neverInjected = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

// RefuseSidecar answers for Istio's sidecar injector, whose webhook selects the pods that ask for one. To admit such a
// pod as it is would leave it outside the mesh, without warning.
func RefuseSidecar(w http.ResponseWriter, r *http.Request) {
	answer(w, r, func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		var pod corev1.Pod
		err := json.Unmarshal(request.Object.Raw, &pod)
		declined := cmp.Or(pod.Labels[injectKey], pod.Annotations[injectKey]) == "false"
		if err == nil && (declined || pod.Spec.HostNetwork || slices.Contains(neverInjected, request.Namespace)) {
			return &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
		}
		message := fmt.Sprintf("pod %s/%s asks for a sidecar, but Mizzen serves only the ambient mesh. Remove the "+
			"label istio-injection or istio.io/rev from its namespace, or label the pod %s=false. To put the pod in "+
			"the mesh, use the label istio.io/dataplane-mode=ambient",
			request.Namespace, cmp.Or(pod.Name, pod.GenerateName), injectKey)
		refusal := &metav1.Status{Code: http.StatusForbidden, Message: message}
		return &admissionv1.AdmissionResponse{UID: request.UID, Result: refusal}
	})
}
