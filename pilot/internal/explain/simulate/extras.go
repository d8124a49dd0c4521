package simulate

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Extras is what only analyze needs to know, beside the mesh.
type Extras struct {
	// PodAnnotations has those of each pod, or of the template that it stands for.
	PodAnnotations map[model.Key]map[string]string
	// Written has the pods that come from files, and not from the cluster.
	Written map[model.Key]bool
	// OtherRevisions has, for each of a cluster's Istio objects that this control plane skips, the revision that it is
	// labelled for. In files those get a [Notice].
	OtherRevisions map[model.ID]string
	// MissingParameters has the Gateways whose parametersRef names a ConfigMap that does not exist.
	MissingParameters []model.Key
}

// ReadExtras reads them. A missing permission is only a warning.
func (w *World) ReadExtras(ctx context.Context) (*Extras, error) {
	e := &Extras{
		PodAnnotations: map[model.Key]map[string]string{}, Written: map[model.Key]bool{},
		OtherRevisions: map[model.ID]string{},
	}
	if w.Live() {
		pods, err := w.list(ctx, kinds.Pod)
		if err != nil {
			return nil, err
		}
		for i := range pods {
			e.PodAnnotations[model.KeyOf(&pods[i])] = pods[i].Annotations
		}
		if err := w.readOtherRevisions(ctx, e); err != nil {
			return nil, err
		}
	}
	for key, written := range w.written {
		e.PodAnnotations[key], e.Written[key] = written.annotations, true
	}
	return e, w.findMissingParameters(ctx, e)
}

func (w *World) readOtherRevisions(ctx context.Context, e *Extras) error {
	for kind := range kinds.Implemented() {
		if !kinds.IsIstio(kind.Group()) {
			continue
		}
		objects, err := w.list(ctx, kind)
		if err != nil {
			return err
		}
		for i := range objects {
			if id := kind.ID(model.KeyOf(&objects[i])); !w.install.Reads(&objects[i]) && !w.isChanged(id) {
				e.OtherRevisions[id] = objects[i].Labels[config.LabelRevision]
			}
		}
	}
	return nil
}

func (w *World) findMissingParameters(ctx context.Context, e *Extras) error {
	wanted := map[model.Key]model.Key{}
	w.Graph.Read(func(ctx *krt.Context) {
		deployed := w.Bindings.Own(ctx)
		for key, site := range w.Ingresses.Sites.All(ctx) {
			if !site.Manual {
				deployed = append(deployed, key)
			}
		}
		for _, key := range deployed {
			if gateway, _ := w.Gateways.Fetch(ctx, key); gateway.Parameters != "" {
				wanted[key] = model.Key{Namespace: key.Namespace, Name: gateway.Parameters}
			}
		}
	})
	for gateway, parameters := range wanted {
		id := kinds.ConfigMap.ID(parameters)
		missing := w.Metadata[id] == nil
		if missing && w.Live() && !w.deleted[id] {
			_, err := w.cluster.metadata.Resource(kinds.ConfigMap.Resource).Namespace(parameters.Namespace).
				Get(ctx, parameters.Name, metav1.GetOptions{})
			missing = kube.IsGone(err, parameters.Name)
			if apierrors.IsForbidden(err) {
				w.Warnings = append(w.Warnings,
					"there is no permission to read "+id.String()+", so it is assumed to exist")
			} else if err != nil && !missing {
				return fmt.Errorf("read %s: %w", id, err)
			}
		}
		if missing {
			e.MissingParameters = append(e.MissingParameters, gateway)
		}
	}
	return nil
}
