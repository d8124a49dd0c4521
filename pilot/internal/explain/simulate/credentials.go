package simulate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// parallelReads bounds the Secrets and ConfigMaps that are being read at once.
const parallelReads = 16

// readCredentials reads the cluster's Secrets and ConfigMaps that the mesh refers to and does not hold yet. One that
// the user may not read gets no entry, so the derivation takes it to be usable: the control plane's rights are not the
// user's.
func (w *World) readCredentials(ctx context.Context) error {
	var mu sync.Mutex
	refused := map[string]bool{}
	for missing := w.missingCredentials(); len(missing) > 0; missing = w.missingCredentials() {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelReads)
		for _, id := range missing {
			w.lookedUp[id] = true
			if w.deleted[kinds.Namespace.ID(model.Key{Name: id.Key.Namespace})] {
				w.Credentials.Set(id, model.NotFound)
				continue
			}
			group.Go(func() error {
				switch credential, err := w.cluster.source.ReadCredential(ctx, id); {
				case apierrors.IsForbidden(err):
					mu.Lock()
					defer mu.Unlock()
					refused[fmt.Sprintf("%ss in namespace %s", id.Kind, id.Key.Namespace)] = true
				case err != nil:
					return fmt.Errorf("read %s: %w", id, err)
				default:
					w.Credentials.Set(id, credential)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		w.Graph.Flush()
	}
	for _, what := range slices.Sorted(maps.Keys(refused)) {
		warning := "there is no permission to list " + what + ", so their certificates are assumed to be valid"
		if !slices.Contains(w.Warnings, warning) {
			w.Warnings = append(w.Warnings, warning)
		}
	}
	return nil
}

// missingCredentials returns those that a cluster has yet to be asked for.
func (w *World) missingCredentials() (missing []model.ID) {
	if !w.Live() {
		return nil
	}
	w.Graph.Read(func(ctx *krt.Context) {
		for id := range w.WantedCredentials.All(ctx) {
			if _, has := w.Credentials.Fetch(ctx, id); !has && !w.lookedUp[id] && !w.isChanged(id) {
				missing = append(missing, id)
			}
		}
	})
	return missing
}
