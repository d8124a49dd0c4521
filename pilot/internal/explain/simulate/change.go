package simulate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The kinds that need more than the control plane's reading of them.
var (
	kindNamespace     = kinds.Namespace.GroupKind()
	kindPod           = kinds.Pod.GroupKind()
	kindService       = kinds.Service.GroupKind()
	kindNode          = kinds.Node.GroupKind()
	kindSlice         = kinds.EndpointSlice.GroupKind()
	kindEndpoints     = schema.GroupKind{Kind: "Endpoints"}
	kindServiceCIDR   = schema.GroupKind{Group: networkingv1.GroupName, Kind: "ServiceCIDR"}
	kindAccount       = schema.GroupKind{Kind: "ServiceAccount"}
	kindConfigMap     = kinds.ConfigMap.GroupKind()
	kindNetworkPolicy = schema.GroupKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}
	kindGateway       = kinds.Gateway.GroupKind()
	kindKustomization = schema.GroupKind{Group: "kustomize.config.k8s.io", Kind: "Kustomization"}
)

// object is a document with its namespace settled.
type object struct {
	manifest.Document
	id   model.ID
	kind schema.GroupKind
	row  *kinds.Kind // Nil if the table of kinds has none.
}

func (w *World) identify(d manifest.Document) object {
	d.Meta.Namespace = cmp.Or(d.Meta.Namespace, w.Namespace)
	kind := d.GroupVersionKind().GroupKind()
	row := kinds.Lookup(kind)
	if row != nil && row.ClusterScoped {
		d.Meta.Namespace = ""
	}
	id := model.ID{Kind: d.Kind, Key: model.KeyOf(&d.Meta)}
	if row != nil {
		id = row.ID(id.Key)
	}
	return object{d, id, kind, row}
}

func (o object) fault(err error) error { return fmt.Errorf("%s: %s: %w", o.Place, o.id, err) }

func (o object) decode(into any) error {
	if err := decode.Unmarshal("", o.JSON, into); err != nil {
		return o.fault(err)
	}
	return nil
}

// with returns the object with one field of a top-level section set, and all else as it was written.
func (o object) with(section, field string, value any) (object, error) {
	var whole, part map[string]json.RawMessage
	err := json.Unmarshal(o.JSON, &whole)
	if err == nil && whole[section] != nil {
		err = json.Unmarshal(whole[section], &part)
	}
	if part == nil {
		part = map[string]json.RawMessage{}
	}
	if err == nil {
		part[field], err = json.Marshal(value)
	}
	if err == nil {
		whole[section], err = json.Marshal(part)
	}
	if err == nil {
		o.JSON, err = json.Marshal(whole)
	}
	if err != nil {
		return o, o.fault(err)
	}
	return o, nil
}

// change works in stages, since pods depend on their namespaces.
func (w *World) change(ctx context.Context, applied, removed []manifest.Document) error {
	w.snapshot = nil
	before := w.enrolment()
	pods := w.podsByOwner(removed)
	var gone []object
	for _, d := range removed {
		o := w.identify(d)
		gone = append(gone, o)
		if !w.remove(o, pods) {
			w.fail(o.fault(errors.New("cannot be deleted, since there is no such object")))
		}
	}
	w.Graph.Flush()

	objects := w.deployWaypoints(w.distinct(applied), w.podsByOwner(applied))
	// each drops the objects for which a stage fails.
	each := func(stage func(object) error) {
		objects = slices.DeleteFunc(objects, func(o object) bool {
			err := stage(o)
			if err != nil {
				w.fail(err)
				delete(w.Metadata, o.id)
			}
			return err != nil
		})
		w.Graph.Flush()
	}
	each(w.apply)
	w.fail(w.openPorts())
	w.mirrorEndpoints(append(gone, objects...))
	w.implyNamespaces(objects)
	if err := w.enrolAgain(ctx, before); err != nil {
		return err
	}
	pods, now := w.podsByOwner(applied), w.enrolment()
	each(func(o object) error { return w.applyTemplate(o, pods, now) })
	w.fail(w.separateReplicas())
	if err := w.readCredentials(ctx); err != nil {
		return err
	}
	return w.failure()
}

// distinct lets an object be repeated, as Namespaces often are, so long as the copies agree.
func (w *World) distinct(documents []manifest.Document) (objects []object) {
	type identity struct {
		group string
		id    model.ID
	}
	first := map[identity]object{}
	for _, d := range documents {
		o := w.identify(d)
		earlier, repeated := first[identity{o.kind.Group, o.id}]
		if !repeated || o.id.Key.Name == "" {
			first[identity{o.kind.Group, o.id}], objects = o, append(objects, o)
		} else if !w.agree(earlier, o) {
			w.fail(fmt.Errorf("%s: %s is defined differently in %s", o.Place, o.id, earlier.Place))
		}
	}
	return objects
}

func (w *World) agree(a, b object) bool {
	if bytes.Equal(a.JSON, b.JSON) {
		return true
	}
	_, isTemplate := templates[a.kind]
	isAgentSettings := a.kind == kindConfigMap && a.id.Key.Name == agentSettings
	if isTemplate || isAgentSettings || a.kind == kindNetworkPolicy || a.kind == kindEndpoints {
		return false
	}
	if a.kind == kindService && !sameAddresses(a, b) {
		return false
	}
	one, errOne := a.Read(w.install)
	other, errOther := b.Read(w.install)
	if errOne != nil || errOther != nil {
		return false
	}
	isRead := a.row.Implemented() || a.row == kinds.Secret
	return !isRead || slices.EqualFunc(one.Objects, other.Objects, manifest.Object.Equal)
}

func (w *World) apply(o object) (err error) {
	key := o.id.Key
	if isSlip(o.kind) {
		return o.fault(fmt.Errorf("apiVersion %s has no kind %s", o.APIVersion, o.Kind))
	}
	w.Places[o.id], w.Metadata[o.id] = o.Place, &o.Meta
	if o.row != nil && o.row.NeedsServiceParent {
		w.keepAttached(o.id, o.JSON)
	}
	switch o.kind {
	case kindKustomization:
		w.Warnings = append(w.Warnings, o.Place+": "+notRendered)
	case kindAccount:
		w.Accounts[key] = true
	case kindNetworkPolicy:
		err = decodeAnd(o, func(p *networkingv1.NetworkPolicy) error { w.NetworkPolicies[key] = p; return nil })
	case kindConfigMap:
		var settings corev1.ConfigMap
		if key.Name == agentSettings && o.decode(&settings) == nil {
			if err = w.setRule(key.Namespace, settings.Data); err != nil {
				err = o.fault(err)
			}
		}
	case kindEndpoints:
		return w.keepEndpoints(o)
	case kindService:
		o, err = w.withAddress(o)
	case kindPod:
		if !isReported(o) {
			return nil
		}
		w.written[key] = writtenPod{origin: o.id, annotations: o.Meta.Annotations}
	}
	if err == nil {
		o, err = w.withAge(o)
	}
	if err != nil {
		return err
	}
	models, err := w.read(o.Document, o.id)
	if err == nil {
		err = w.keepAddresses(o)
	}
	if err != nil {
		return err
	}
	if len(models) == 0 { // The mesh leaves this version out, so an earlier one must not stay.
		w.deleteInput(o)
		w.Credentials.Delete(o.id)
	}
	for _, m := range models {
		m.Set(w.Inputs)
	}
	return nil
}

// withAddress gives a Service the addresses that it has, or else one that stands for the cluster's choice.
func (w *World) withAddress(o object) (object, error) {
	var service corev1.Service
	if err := o.decode(&service); err != nil || service.Spec.ClusterIP != "" || len(service.Spec.ClusterIPs) > 0 {
		return o, err
	}
	if held, has := fetch(w, w.Services, o.id.Key); has && len(held.VIPs) > 0 {
		return o.with("spec", "clusterIPs", held.VIPs)
	}
	return o.with("spec", "clusterIP", w.newAddress())
}

// withAge keeps the age of an object that is replaced, for the kinds whose oldest wins.
func (w *World) withAge(o object) (object, error) {
	if o.row == nil || !o.row.OldestWins {
		return o, nil
	}
	held := o.row.Input.Get(w.Inputs, o.id.Key)
	if held == nil || held.Created() <= 0 || held.Created() == math.MaxInt64 {
		return o, nil
	}
	return o.with("metadata", "creationTimestamp", metav1.Unix(held.Created(), 0))
}

func fetch[V any](w *World, input *krt.Input[model.Key, V], key model.Key) (value V, has bool) {
	w.Graph.Read(func(ctx *krt.Context) { value, has = input.Fetch(ctx, key) })
	return value, has
}

// implyNamespaces adds those that workloads are in and nothing defines.
func (w *World) implyNamespaces(objects []object) {
	missing := map[string]bool{}
	for _, o := range objects {
		if _, isTemplate := templates[o.kind]; isTemplate {
			if _, has := fetch(w, w.Namespaces, model.Key{Name: o.id.Key.Namespace}); !has {
				missing[o.id.Key.Namespace] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		namespace, _ := model.NewNamespace(&metav1.ObjectMeta{Name: name})
		w.Namespaces.Set(model.Key{Name: name}, namespace)
		w.Warnings = append(w.Warnings, "Namespace "+name+" is not in the input, so it is assumed to have no labels. "+
			"If it has istio.io/dataplane-mode or istio.io/use-waypoint, add the Namespace to the input")
	}
	w.Graph.Flush()
}

// remove reports false for an object that is known to be absent.
func (w *World) remove(o object, pods podIndex) bool {
	key := o.id.Key
	_, isTemplate := templates[o.kind]
	w.deleted[o.id] = true
	delete(w.Metadata, o.id)
	delete(w.Attached, o.id)
	held := w.forget(o)
	w.Notices = slices.DeleteFunc(w.Notices, func(n Notice) bool { return n.ID == o.id })
	if o.row != nil && o.row.HoldsCertificates {
		w.Credentials.Set(o.id, model.NotFound)
	}
	switch {
	case key.Name == "": // Such as a Kustomization, in a folder that is deleted whole.
		return !isTemplate && !o.row.Implemented()
	case o.kind == kindAccount:
		delete(w.Accounts, key)
	case o.kind == kindNetworkPolicy:
		delete(w.NetworkPolicies, key)
	case o.kind == kindNamespace:
		w.emptyNamespace(key.Name)
	case o.kind == kindGateway:
		w.stopWaypoint(key, pods)
	case isTemplate:
		owned := pods.of(o)
		for _, pod := range owned {
			w.Pods.Delete(pod)
		}
		return len(owned) > 0 || w.Live() && o.kind != kindPod // In a cluster it may just have no pods.
	case o.kind == kindConfigMap && key != w.install.MeshConfigMap():
		return true
	}
	w.deleteInput(o)
	if !o.row.Implemented() {
		return true
	}
	// The mesh leaves some objects of its kinds out, such as a route for an ingress, so absence proves little.
	if !held && o.row.Input.Get(w.Inputs, key) == nil {
		if kinds.IsIstio(o.kind.Group) || o.kind == kindNamespace {
			return false
		}
		warning := o.fault(errors.New("the mesh holds no such object, so deleting it changes nothing"))
		w.Warnings = append(w.Warnings, warning.Error())
	}
	return true
}

// deleteInput queues the deletion of an object from the input of its kind, if that has one.
func (w *World) deleteInput(o object) {
	if o.row.Implemented() {
		o.row.Input.Delete(w.Inputs, o.id.Key)
	} else if kind := manifest.UnimplementedKind(o.kind); kind != nil {
		id := kind.ID(o.id.Key)
		w.Unimplemented.Delete(id)
		w.deletedUnimplemented[id] = true
	}
}

// emptyNamespace queues the deletion of every object in a namespace.
func (w *World) emptyNamespace(namespace string) {
	for kind := range kinds.Implemented() {
		kind.Input.DeleteNamespace(w.Inputs, namespace)
	}
	w.Graph.Read(func(ctx *krt.Context) {
		for id := range w.Unimplemented.All(ctx) {
			if id.Key.Namespace == namespace {
				w.Unimplemented.Delete(id)
			}
		}
		for id := range w.Credentials.All(ctx) {
			if id.Key.Namespace == namespace {
				w.Credentials.Set(id, model.NotFound)
			}
		}
	})
}
