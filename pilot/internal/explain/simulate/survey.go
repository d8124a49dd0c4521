package simulate

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
)

// ReadUnread adds what a cluster holds and the control plane does not read: the objects of unimplemented kinds, and
// the whole metadata of Services and Namespaces. Files have all that already.
func (w *World) ReadUnread(ctx context.Context) error {
	if !w.Live() {
		return nil
	}
	for kind := range kinds.Unimplemented() {
		objects, err := w.list(ctx, kind)
		if err != nil {
			return err
		}
		for i := range objects {
			w.addUnimplemented(kind, &objects[i].ObjectMeta)
		}
	}
	w.Graph.Flush()
	for _, kind := range []*kinds.Kind{kinds.Service, kinds.Namespace} {
		objects, err := w.list(ctx, kind)
		if err != nil {
			return err
		}
		for i := range objects {
			if id := kind.ID(model.KeyOf(&objects[i])); !w.isChanged(id) {
				w.Metadata[id] = &objects[i].ObjectMeta
			}
		}
	}
	return nil
}

// addUnimplemented records a cluster's object of an unimplemented kind, unless it is another revision's.
func (w *World) addUnimplemented(kind *kinds.Kind, object *metav1.ObjectMeta) {
	if !w.install.Reads(object) {
		return
	}
	key := model.KeyOf(object)
	namespace := kinds.Namespace.ID(model.Key{Name: key.Namespace})
	if id := kind.ID(key); !w.deletedUnimplemented[id] && !w.deleted[namespace] {
		w.Unimplemented.Set(id, struct{}{})
	}
}

// isChanged reports whether a file has replaced or deleted an object.
func (w *World) isChanged(id model.ID) bool { return w.Places[id] != "" || w.deleted[id] }

// list returns the metadata of the objects of a kind that concern the mesh. It returns none for a kind that the cluster
// lacks. A missing permission is only a warning.
func (w *World) list(ctx context.Context, kind *kinds.Kind) ([]metav1.PartialObjectMetadata, error) {
	var err error
	for _, version := range append([]string{kind.Resource.Version}, kind.Versions...) {
		var objects []metav1.PartialObjectMetadata
		objects, err = w.listVersion(ctx, kind, version)
		if err == nil {
			return objects, nil
		} else if !apierrors.IsNotFound(err) {
			break
		}
	}
	if apierrors.IsNotFound(err) {
		err = kube.Definition{Client: w.cluster.core.RESTClient(), Resource: kind.Resource}.ConfirmAbsent(ctx, false)
	}
	name := kind.Resource.GroupResource().String()
	if apierrors.IsForbidden(err) {
		w.Warnings = append(w.Warnings, "there is no permission to read "+name+", so they are not analyzed")
		w.Forbidden = append(w.Forbidden, name)
	} else if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return nil, nil
}

// listVersion reads whole objects only if it has to look at their parents.
func (w *World) listVersion(
	ctx context.Context, kind *kinds.Kind, version string,
) (found []metav1.PartialObjectMetadata, _ error) {
	c, resource := w.cluster, kind.Resource.GroupResource().WithVersion(version)
	if !kind.NeedsServiceParent {
		list, err := kube.List(ctx, c.metadata.Resource(resource), metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	}
	list, err := kube.List(ctx, c.dynamic.Resource(resource), metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, object := range list.Items {
		text, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		if id := kind.ID(model.KeyOf(&object)); !w.isChanged(id) {
			w.keepAttached(id, text)
		}
		if manifest.HasServiceParent(text) {
			found = append(found, *meta.AsPartialObjectMetadata(&object))
		}
	}
	return found, nil
}

// MakesPods reports whether objects of a kind hold a pod template.
func MakesPods(kind string) bool {
	for k := range templates {
		if k.Kind == kind && k != kindPod {
			return true
		}
	}
	return false
}
