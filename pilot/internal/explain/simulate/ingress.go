package simulate

import (
	"cmp"
	"encoding/json"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// This file keeps the objects that are for ingress controllers, and that concern the mesh only if they name Istio's.

// Attached is an Ingress, or a route of a kind that is not implemented.
type Attached struct {
	// Class is an Ingress's, and Gateways are a route's parents.
	Class    string
	Gateways []model.Key
}

// ingress is not in the table of kinds, since neither the control plane nor a takeover reads it.
var ingress = &kinds.Kind{
	Name: "Ingress", Resource: networkingv1.SchemeGroupVersion.WithResource("ingresses"), NeedsServiceParent: true,
}

// keepAttached takes an object in JSON. It leaves a malformed one to the controller that it is for.
func (w *World) keepAttached(id model.ID, text []byte) {
	var object struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			IngressClassName string
			ParentRefs       []gatewayv1.ParentReference
			ParentRef        *gatewayv1.ParentReference // A ListenerSet has just one.
		}
	}
	if json.Unmarshal(text, &object) != nil {
		return
	}
	a := Attached{
		Class: cmp.Or(object.Spec.IngressClassName, object.Metadata.Annotations["kubernetes.io/ingress.class"]),
	}
	parents := object.Spec.ParentRefs
	if object.Spec.ParentRef != nil {
		parents = append(parents, *object.Spec.ParentRef)
	}
	for _, parent := range parents {
		if ptr.Deref(parent.Kind, "Gateway") == "Gateway" {
			namespace := ptr.Deref(parent.Namespace, gatewayv1.Namespace(id.Key.Namespace))
			a.Gateways = append(a.Gateways, model.Key{Namespace: string(namespace), Name: string(parent.Name)})
		}
	}
	w.Attached[id] = a
}
