package installer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/operator/internal/inventory"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// stageNames are what progress reports call the components.
var stageNames = map[string]string{
	spec.Base: "Resource definitions", spec.Pilot: "Control plane", spec.CNI: "Node agent", spec.Ztunnel: "ztunnel",
	spec.IngressGateways: "Ingress gateways", spec.EgressGateways: "Egress gateways",
}

type stage struct {
	name string
	work func(context.Context, cluster.Wait) error
}

// run is one application of a plan.
type run struct {
	*Installer
	plan     *Plan
	timeout  time.Duration
	progress installapi.Progress
}

// Apply carries out a plan. It waits up to timeout for each thing that it waits for.
func (i *Installer) Apply(ctx context.Context, plan *Plan, timeout time.Duration, progress installapi.Progress) error {
	if err := plan.Err(); err != nil {
		return err
	}
	r := &run{i, plan, timeout, progress}
	host, _ := os.Hostname() // It only helps a waiting user to find this run.
	return i.client.Locked(ctx, fmt.Sprintf("istioctl on %s, process %d", host, os.Getpid()), r.wait("Lock"), r.apply)
}

func (r *run) wait(stage string) cluster.Wait {
	return cluster.Wait{Timeout: r.timeout, Warn: r.progress.Warn, Progress: func(detail string) {
		r.progress.Waiting(stage, detail)
	}}
}

func (r *run) apply(ctx context.Context) error {
	want, changesInventory := r.plan.intent, r.plan.changesInventory()
	if found, err := inventory.List(ctx, r.client, want.namespace); err != nil {
		return err
	} else if inventoryVersions(found) != r.plan.inventoryVersions {
		return installapi.ErrStale
	}
	for _, namespace := range r.plan.namespaces {
		if err := r.write(ctx, namespace); err != nil {
			return err
		}
	}
	// The inventory is written first, so that no object is ever created that a later run would not know to prune.
	if want.next != nil && changesInventory {
		want.subjects[0].Begin(want.next, want.rollback)
		if err := want.subjects[0].Save(ctx, r.client); err != nil {
			return err
		}
	}

	stages := append(r.repairStages(ctx), r.stages()...)
	for n, stage := range stages {
		r.progress.Waiting(stage.name, "")
		err := stage.work(ctx, r.wait(stage.name))
		r.progress.Finished(stage.name, err)
		if err != nil {
			for _, rest := range stages[n+1:] {
				r.progress.NotBegun(rest.name)
			}
			return fmt.Errorf("%s: %w", stage.name, err)
		}
	}

	if want.next != nil && changesInventory {
		want.subjects[0].Finish()
		return want.subjects[0].Save(ctx, r.client)
	}
	if want.next == nil {
		for _, inv := range want.subjects {
			if err := inv.Delete(ctx, r.client); err != nil {
				return err
			}
		}
	}
	return nil
}

// stages orders the work. The old agent and ztunnel are pruned before anything is created, in case others replace them.
// The rest is pruned last, when nothing can still need it.
func (r *run) stages() []stage {
	var stages []stage
	prunes := r.plan.prunes
	if r.plan.cleaner != nil {
		stages = append(stages, stage{"Return to Istio", r.handBack})
	}
	if r.plan.Releases {
		n := 0
		for n < len(prunes) && prunes[n].ref.Kind == "DaemonSet" {
			n++
		}
		stages = append(stages, stage{"Release of pods", r.releaseOrRefuse},
			r.pruning("Removal from nodes", prunes[:n]))
		prunes = prunes[n:]
	}
	for _, component := range spec.Stages {
		steps := slices.DeleteFunc(slices.Clone(r.plan.writes), func(s *step) bool { return s.component != component })
		if len(steps) > 0 {
			stages = append(stages, stage{stageNames[component], func(ctx context.Context, wait cluster.Wait) error {
				return r.install(ctx, steps, wait)
			}})
		}
	}
	if len(prunes) > 0 {
		stages = append(stages, r.pruning("Pruning", prunes))
	}
	return stages
}

func (r *run) releaseOrRefuse(ctx context.Context, wait cluster.Wait) error {
	err := r.release(ctx, wait)
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case r.plan.intent.options.Force:
		r.progress.Warn("continuing because of --force. Pods that are still enrolled have no network until you " +
			"restart them: " + err.Error())
		return nil
	}
	return errors.Join(err, printable.Errors("",
		[]string{"Nothing was removed. Run this command again to continue, or run istioctl upgrade to enrol the pods " +
			"again. To remove the mesh anyway, add --force, and then restart the pods that are still enrolled"}))
}

// install writes one component's objects, and waits until they are ready.
func (r *run) install(ctx context.Context, steps []*step, wait cluster.Wait) error {
	// CRDs are slow to write and need nothing, so they are written concurrently. All else is written in order.
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, step := range steps {
		if step.ref.IsCRD() && step.Action != installapi.Keep {
			group.Go(func() error { return r.write(groupCtx, step) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, step := range steps {
		if err := r.prepare(ctx, step, wait); err != nil {
			return err
		}
		// Writing what the plan found unchanged costs little, and holds even if it has changed since.
		if !step.ref.IsCRD() {
			if err := r.write(ctx, step); err != nil {
				return err
			}
		}
	}
	for _, step := range steps {
		if err := r.client.Ready(ctx, step.ref, wait); err != nil {
			return err
		}
	}
	return nil
}

// prepare waits for what must come before a DaemonSet's rollout.
func (r *run) prepare(ctx context.Context, s *step, wait cluster.Wait) error {
	switch {
	case s.ref.Kind != "DaemonSet":
	case s.component == spec.CNI && s.fromIstio():
		return r.stopHandBack(ctx, s.ref.Namespace, wait)
	case s.component == spec.Ztunnel && s.Action == installapi.Update:
		return r.client.Rejoined(ctx, s.live, wait)
	}
	return nil
}

func (r *run) write(ctx context.Context, s *step) error {
	if s.createOnly {
		return r.client.Create(ctx, s.desired, cluster.Real)
	}
	if s.fromIstio() {
		if err := r.client.Adopt(ctx, s.ref, labelPartOf); err != nil {
			return err
		}
	}
	desired := s.desired
	if s.ref.Kind == defaultValidator.Kind {
		live, err := r.client.Get(ctx, s.ref)
		if err != nil {
			return err
		}
		desired = keepFailurePolicy(desired, live)
	}
	_, err := r.client.Apply(ctx, desired, cluster.Real)
	return err
}

// pruning deletes objects in order. A workload's pods have stopped before what they use is deleted.
func (r *run) pruning(name string, steps []*step) stage {
	return stage{name, func(ctx context.Context, wait cluster.Wait) error {
		for _, step := range steps {
			if err := r.client.Delete(ctx, step.live, cluster.Real); err != nil {
				return err
			}
			if err := r.client.Gone(ctx, step.live, wait); err != nil {
				return err
			}
		}
		return nil
	}}
}
