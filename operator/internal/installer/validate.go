package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

// validate has the server try every write, and learns from the result what it would change.
func (i *Installer) validate(ctx context.Context, p *Plan) error {
	steps := slices.Concat(p.namespaces, p.writes, p.prunes)
	faults := make([]error, len(steps))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for n, step := range steps {
		group.Go(func() error {
			faults[n] = i.try(ctx, p, step)
			return nil
		})
	}
	_ = group.Wait() // The faults are kept apart, so that all are reported and in order.
	if err := errors.Join(faults...); err != nil {
		return cmp.Or(context.Cause(ctx),
			errors.Join(printable.Errors("", []string{"the API server rejects the plan, so nothing was changed:"}),
				err))
	}
	return nil
}

func (i *Installer) try(ctx context.Context, p *Plan, s *step) (err error) {
	if s.Action == installapi.Prune {
		return i.client.Delete(ctx, s.live, cluster.DryRun)
	}
	s.Action = installapi.Create
	if s.createOnly {
		return i.client.Create(ctx, s.desired, cluster.DryRun)
	}
	// The server validates nothing in a namespace that does not exist, so the dry run uses one that always exists.
	if slices.ContainsFunc(p.namespaces, func(missing *step) bool {
		return missing.createOnly && missing.ref.Name == s.ref.Namespace
	}) {
		standIn := s.desired.DeepCopy()
		standIn.SetNamespace(metav1.NamespaceDefault)
		if err := i.client.Create(ctx, standIn, cluster.DryRun); err != nil {
			return fmt.Errorf("create %s: %w", s.ref, errors.Unwrap(err))
		}
		return nil
	}
	if s.live, err = i.client.Get(ctx, s.ref); err != nil {
		return err
	}
	if s.live != nil && s.ref.IsCRD() && sameSchema(s.live, s.desired) {
		s.Action = installapi.Keep
		return nil
	}
	result, err := i.client.Apply(ctx, keepFailurePolicy(s.desired, s.live), cluster.DryRun)
	if err == nil && s.live != nil {
		s.compare(result)
	}
	return err
}

// keepFailurePolicy returns desired with the failure policies of the live webhooks, unless the input fixes them. The
// charts say Ignore only so that nothing waits on a control plane that is not up yet; going back to it would let bad
// objects in.
func keepFailurePolicy(desired, live *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil || desired.GetKind() != defaultValidator.Kind ||
		desired.GetAnnotations()[model.AnnotationFixedFailurePolicy] != "" {
		return desired
	}
	desired = desired.DeepCopy()
	for _, wanted := range tree.Get[[]any](desired.Object, "webhooks") {
		for _, existing := range tree.Get[[]any](live.Object, "webhooks") {
			wanted, _ := wanted.(tree.Map)
			existing, _ := existing.(tree.Map)
			if wanted["name"] == existing["name"] && wanted["failurePolicy"] == "Ignore" {
				wanted["failurePolicy"] = existing["failurePolicy"]
			}
		}
	}
	return desired
}
