package simulate

import (
	"encoding/json"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// This file keeps the objects that are for ingress controllers, and that concern the mesh only if they name Istio's.

// Attached is a route of a kind that is not implemented.
type Attached struct {
	// Gateways are its parents.
	Gateways []model.Key
}

// keepAttached takes an object in JSON. It leaves a malformed one to the controller that it is for.
func (w *World) keepAttached(id model.ID, text []byte) {
	var object struct {
		Spec struct {
			ParentRefs []gatewayv1.ParentReference
			ParentRef  *gatewayv1.ParentReference // A ListenerSet has just one.
		}
	}
	if json.Unmarshal(text, &object) != nil {
		return
	}
	var a Attached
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
