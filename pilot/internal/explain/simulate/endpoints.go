package simulate

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// This file plays the controller that mirrors a hand-written Endpoints object into EndpointSlices.

const (
	mirrorController = "endpointslicemirroring-controller.k8s.io"
	leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"
	// maxMirrored is how many addresses of a subset the controller mirrors.
	maxMirrored = 1000
)

type endpoints = corev1.Endpoints //nolint:staticcheck // It is deprecated, and clusters still mirror it.

func (w *World) keepEndpoints(o object) error {
	e, err := decode.Object[endpoints](o.JSON, func(text string) {
		w.Notices = append(w.Notices, Notice{o.id, text})
	})
	if err != nil {
		return o.fault(err)
	}
	for i, subset := range e.Subsets {
		for _, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			if ip, err := netip.ParseAddr(address.IP); err != nil || ip.Zone() != "" {
				return o.fault(fmt.Errorf("subsets[%d]: %q is not an IP address", i, address.IP))
			}
		}
		for _, port := range subset.Ports {
			if port.Port < 1 || port.Port > 65535 {
				return o.fault(fmt.Errorf("subsets[%d].ports: %d is not a port number from 1 to 65535", i, port.Port))
			}
		}
	}
	e.ObjectMeta, w.endpoints[o.id.Key] = o.Meta, e
	return nil
}

// notMirrored says why an Endpoints object is not mirrored. It is empty if it is. e is nil for one that is not known.
func notMirrored(service *corev1.Service, e *endpoints) string {
	switch {
	case service == nil:
		return "there is no Service of the same name"
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return "its Service is of type ExternalName"
	case len(service.Spec.Selector) > 0:
		return "its Service has a selector"
	case e == nil:
	case e.Labels[discoveryv1.LabelSkipMirror] == "true":
		return "it has the label " + discoveryv1.LabelSkipMirror
	case metav1.HasAnnotation(e.ObjectMeta, leaderAnnotation):
		return "it has the annotation " + leaderAnnotation
	}
	return ""
}

func serviceOf(key model.Key, slice *discoveryv1.EndpointSlice) model.Key {
	return model.Key{Namespace: key.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
}

// mirrorEndpoints brings the mirrored slices up to date after a change to some objects.
func (w *World) mirrorEndpoints(changed []object) {
	touched, rewritten := map[model.Key]bool{}, map[model.Key]bool{}
	for _, o := range changed {
		if o.kind == kindService || o.kind == kindEndpoints {
			touched[o.id.Key], rewritten[o.id.Key] = true, rewritten[o.id.Key] || o.kind == kindEndpoints
		}
	}
	for key, slice := range w.slices {
		of := serviceOf(key, slice)
		// A dump of some kinds may have the slices and not the Endpoints object. They stay while the Service wants
		// them.
		if touched[of] && slice.Labels[discoveryv1.LabelManagedBy] == mirrorController &&
			(rewritten[of] || w.endpoints[of] != nil || notMirrored(w.ServiceObjects[of], nil) != "") {
			delete(w.slices, key)
			w.Slices.Delete(key)
		}
	}
	for _, o := range changed {
		key, e := o.id.Key, w.endpoints[o.id.Key]
		if !touched[key] || e == nil {
			continue
		}
		delete(touched, key)
		id := model.ID{Kind: kindEndpoints.Kind, Key: key}
		if cause := notMirrored(w.ServiceObjects[key], e); cause == "" {
			w.mirror(id, e)
		} else if e.UID == "" { // A cluster writes such objects by itself.
			w.Notices = append(w.Notices,
				Notice{id, "has no effect: Kubernetes makes no EndpointSlice from it, since " + cause})
		}
	}
	w.Graph.Flush()
}

// mirror makes a slice for each subset and IP family.
func (w *World) mirror(id model.ID, e *endpoints) {
	for i, subset := range e.Subsets {
		made := map[discoveryv1.AddressType]*discoveryv1.EndpointSlice{}
		all := slices.Concat(subset.Addresses, subset.NotReadyAddresses)
		for j, address := range all[:min(len(all), maxMirrored)] {
			family := discoveryv1.AddressType(model.FamilyOf(netip.MustParseAddr(address.IP).Unmap()))
			made[family] = cmp.Or(made[family], newMirror(id.Key, i, family, subset.Ports))
			made[family].Endpoints = append(made[family].Endpoints, discoveryv1.Endpoint{
				Addresses: []string{address.IP}, Hostname: &address.Hostname, TargetRef: address.TargetRef,
				Conditions: discoveryv1.EndpointConditions{Ready: new(j < len(subset.Addresses))},
			})
		}
		for _, slice := range made {
			key := model.KeyOf(slice)
			mirrored, _ := model.NewEndpointSlice(slice) // Its addresses have been checked.
			w.slices[key], w.Places[kinds.EndpointSlice.ID(key)] = slice, w.Places[id]
			w.Slices.Set(key, mirrored)
		}
	}
}

func newMirror(
	service model.Key, subset int, family discoveryv1.AddressType, ports []corev1.EndpointPort,
) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{AddressType: family, ObjectMeta: metav1.ObjectMeta{
		Namespace: service.Namespace,
		Name:      fmt.Sprintf("%s-mirror-%d-%s", service.Name, subset, dnsName(string(family))),
		Labels: map[string]string{
			discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: mirrorController,
		},
	}}
	for _, port := range ports {
		slice.Ports = append(slice.Ports,
			discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol})
	}
	return slice
}

// endpointNames has the DNS names that hand-written slices give their ready endpoints.
func (w *World) endpointNames() map[string][]netip.Addr {
	names := map[string][]netip.Addr{}
	for key, slice := range w.slices {
		if slice.Labels[discoveryv1.LabelManagedBy] == model.SliceController {
			continue
		}
		service := w.install.Hostname(serviceOf(key, slice))
		for _, e := range slice.Endpoints {
			if e.Hostname == nil || *e.Hostname == "" || len(e.Addresses) == 0 ||
				e.Conditions.Ready != nil && !*e.Conditions.Ready {
				continue
			}
			if ip, err := netip.ParseAddr(e.Addresses[0]); err == nil {
				name := *e.Hostname + "." + service
				names[name] = append(names[name], ip.Unmap())
				slices.SortFunc(names[name], netip.Addr.Compare)
			}
		}
	}
	return names
}
