package webhook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/proxypod"
)

// Injector completes the pods of gateways. The webhooks of our charts send it no other pod. That of Istio's chart also
// sends the pods that ask for a sidecar, which it refuses: to admit one as it is would leave it outside the mesh,
// without warning.
type Injector struct {
	// Mesh returns what is in force.
	Mesh func(context.Context) (proxypod.Mesh, error)
}

func (i *Injector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer(w, r, func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		response, pod := &admissionv1.AdmissionResponse{UID: request.UID}, &corev1.Pod{}
		err := json.Unmarshal(request.Object.Raw, pod)
		if pod.Namespace = request.Namespace; err != nil {
			err = fmt.Errorf("cannot be read: %w", err)
		} else {
			response.Patch, err = i.patch(r.Context(), pod)
		}
		if response.Allowed = err == nil; err != nil {
			response.Result = &metav1.Status{
				Code:    http.StatusForbidden,
				Message: fmt.Sprintf("pod %s/%s %v", pod.Namespace, cmp.Or(pod.Name, pod.GenerateName), err),
			}
		} else if response.Patch != nil {
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
		return response
	})
}

// patch returns nil for a pod that is to stay as it is. Its error continues a sentence that names the pod.
func (i *Injector) patch(ctx context.Context, pod *corev1.Pod) ([]byte, error) {
	exempt := proxypod.Candidate{
		Namespace: pod.Namespace, Labels: pod.Labels, Annotations: pod.Annotations, HostNetwork: pod.Spec.HostNetwork,
	}.Exempt()
	_, injected := pod.Annotations[proxypod.AnnotationStatus]
	gateway, incomplete := proxypod.AsksForGateway(pod.Annotations), proxypod.HasAutoImage(&pod.Spec)
	others := slices.DeleteFunc(proxypod.Templates(pod.Annotations), func(name string) bool {
		return name == proxypod.GatewayTemplate
	})
	switch {
	case exempt != "" && gateway && incomplete:
		return nil, fmt.Errorf("could never pull the image %s: it is not injected, because %s", proxypod.AutoImage,
			exempt)
	case exempt != "", gateway && injected && !incomplete:
		return nil, nil
	case !gateway:
		return nil, fmt.Errorf("asks for a sidecar, but Mizzen serves only the ambient mesh. Remove the "+
			"label istio-injection or istio.io/rev from its namespace, or label the pod %s=false. To put the pod in "+
			"the mesh, use the label istio.io/dataplane-mode=ambient", proxypod.LabelInject)
	case len(others) > 0:
		return nil, fmt.Errorf("asks for the injection template %.80q, but Mizzen has only %q. Take it out of the "+
			"annotation %s, and put what it added into the pod's own spec", others[0], proxypod.GatewayTemplate,
			proxypod.AnnotationTemplates)
	}
	after := pod.DeepCopy()
	mesh, err := i.Mesh(ctx)
	if err == nil {
		err = mesh.Inject(after)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot be injected as a gateway: %w", err)
	}
	return jsonPatch(pod, after)
}
