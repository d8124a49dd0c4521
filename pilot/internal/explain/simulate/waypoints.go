package simulate

import (
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Values returns the mesh settings in force.
func (w *World) Values() (values settings.Values) {
	w.Graph.Read(func(ctx *krt.Context) { values = w.Settings.Fetch(ctx) })
	return values
}

// deployWaypoints plays the Gateway controller. It gives each Gateway the addresses that it has or would get, and
// adds the objects of its proxy that are neither in the mesh nor among the others.
func (w *World) deployWaypoints(objects []object, pods podIndex) []object {
	given := map[model.ID]bool{}
	for _, o := range objects {
		given[o.id] = true
		if o.kind == kindPod {
			key := model.Key{Namespace: o.id.Key.Namespace, Name: o.Meta.Labels[config.LabelGatewayName]}
			pods.ofGateway[key] = append(pods.ofGateway[key], o.id.Key)
		}
	}
	kept, added := make([]object, 0, len(objects)), []object(nil)
	for _, o := range objects {
		var parts []object
		var err error
		if o.kind == kindGateway {
			o, parts, err = w.deploy(o, objects)
		}
		if w.fail(err); err == nil {
			kept = append(kept, o)
		}
		for _, part := range parts {
			_, exists := fetch(w, w.Services, part.id.Key)
			if part.kind != kindService {
				exists = part.kind != kindAccount && len(pods.ofGateway[o.id.Key]) > 0
			}
			if (!exists || w.redeploys(o, part)) && !given[part.id] {
				added, w.sketched[part.id] = append(added, part), true
			}
		}
	}
	return append(kept, added...)
}

// redeploys reports whether a part of an ingress gateway that is applied again replaces the one that exists. Its
// account, labels and type of Service then follow the Gateway. What patches may have changed is left as it is.
func (w *World) redeploys(gateway, part object) bool {
	held, exists := fetch(w, w.Gateways, gateway.id.Key)
	if !exists || len(held.Ingress.Listeners) == 0 {
		return false
	} else if w.sketched[part.id] || part.kind != kindService {
		return w.sketched[part.id] || held.Parameters == ""
	}
	const typeOfService = "networking.istio.io/service-type"
	service := w.ServiceObjects[part.id.Key]
	return service != nil && service.Annotations[typeOfService] != part.Meta.Annotations[typeOfService]
}

// deploy returns a Gateway with its addresses, and the objects of its proxy.
func (w *World) deploy(o object, others []object) (_ object, parts []object, err error) {
	var written gatewayv1.Gateway
	if err := o.decode(&written); err != nil {
		return o, nil, err
	}
	written.Namespace = o.id.Key.Namespace
	parts, err = w.partsOf(o, &written, w.controllerOf(string(written.Spec.GatewayClassName), others))
	if err != nil || len(written.Status.Addresses) > 0 {
		return o, parts, err
	}
	addresses := w.heldAddresses(o.id.Key)
	if at := slices.IndexFunc(parts, func(part object) bool { return part.kind == kindService }); at >= 0 &&
		addresses == nil {
		addresses = []gatewayv1.GatewayStatusAddress{
			{Type: new(gatewayv1.HostnameAddressType), Value: w.install.Hostname(parts[at].id.Key)},
		}
	}
	o, err = o.with("status", "addresses", addresses)
	return o, parts, err
}

// controllerOf returns the controller of a class, which may be among the objects that are yet to be applied.
func (w *World) controllerOf(class string, objects []object) (controller string) {
	id := kinds.GatewayClass.ID(model.Key{Name: class})
	var written gatewayv1.GatewayClass
	if at := slices.IndexFunc(objects, func(o object) bool { return o.id == id }); at >= 0 &&
		objects[at].decode(&written) == nil {
		return string(written.Spec.ControllerName)
	}
	w.Graph.Read(func(ctx *krt.Context) { controller = attach.ControllerOf(ctx, w.Inputs, class) })
	return controller
}

func (w *World) partsOf(o object, written *gatewayv1.Gateway, controller string) (parts []object, err error) {
	if controller != attach.Controller && controller != attach.IngressController || written.Name == "" {
		return nil, nil
	}
	sketched, err := deployer.Sketch(written, controller, w.install, w.Values())
	if err != nil {
		return nil, o.fault(err)
	}
	for _, made := range sketched {
		part, err := w.madeObject(made.JSON, o.Place)
		if err != nil {
			return nil, o.fault(err)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

// madeObject reads one that no file holds.
func (w *World) madeObject(text, place string) (object, error) {
	documents, _, err := manifest.Split(".json", []byte(text))
	if err != nil {
		return object{}, err
	}
	documents[0].Place = place
	return w.identify(documents[0]), nil
}

func (w *World) heldAddresses(key model.Key) (addresses []gatewayv1.GatewayStatusAddress) {
	held, has := fetch(w, w.Gateways, key)
	if !has {
		return nil
	}
	for _, address := range held.Addresses {
		if address.IP.IsValid() {
			addresses = append(addresses,
				gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.IPAddressType), Value: address.IP.String()})
		} else if address.Hostname != "" {
			addresses = append(addresses,
				gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.HostnameAddressType), Value: address.Hostname})
		}
	}
	return addresses
}

// stopWaypoint removes what the cluster deletes along with a Gateway.
func (w *World) stopWaypoint(key model.Key, pods podIndex) {
	for _, pod := range pods.ofGateway[key] {
		w.Pods.Delete(pod)
	}
	for _, address := range w.heldAddresses(key) {
		name, _ := w.install.ServiceAt(address.Value)
		if service, has := fetch(w, w.Services, name); has && service.Labels.Has(config.LabelGatewayManaged) {
			w.Services.Delete(name)
			delete(w.ServiceObjects, name)
		}
	}
}

// CountWaypoints counts the Gateways that this control plane configures.
func (w *World) CountWaypoints() (count int) {
	w.Graph.Read(func(ctx *krt.Context) { count = len(w.Bindings.Own(ctx)) })
	return count
}
