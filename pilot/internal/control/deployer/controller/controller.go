// Package controller is the Gateway controller's side that touches the cluster. It fills the inputs of package
// deployer from watches, applies the objects that deployer plans, and writes the status of Gateways and their classes.
package controller

import (
	"context"
	"fmt"
	"log/slog"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/deployer"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// objectManager is istiod's field manager. So either takes over the other's objects with no field left behind.
const objectManager = "istio.io/gateway-controller"

var (
	gatewayResource      = schema.GroupVersion(gatewayv1.GroupVersion).WithResource("gateways")
	listenerSetResource  = schema.GroupVersion(gatewayv1.GroupVersion).WithResource("listenersets")
	gatewayClassResource = schema.GroupVersion(gatewayv1.GroupVersion).WithResource("gatewayclasses")
)

type writer struct{ *leader.Writers }

// Register adds the Gateway controller, which deploys waypoints and ingress gateways and writes their status.
// It returns nil if the options leave it nothing to do.
func Register(writers *leader.Writers, options deployer.Options) *deployer.Gateways {
	if !options.Deploy && !options.Status {
		return nil
	}
	w := writer{writers}
	g := deployer.New(deployer.Sources{
		Inputs: w.Mesh.Inputs, Settings: w.Mesh.Settings, Cache: w.Mesh.Cache, Ingresses: w.Mesh.Ingresses,
	}, options)
	g.Plans.Subscribe(func(changes []krt.Change[model.Key, *deployer.Plan]) {
		for _, c := range changes {
			if c.Has && c.New.Fault.Message != "" && (!c.Had || c.Old.Fault != c.New.Fault) {
				slog.Warn(fmt.Sprintf("Gateway %s: %s", c.Key, c.New.Fault.Message))
			}
		}
	})
	var jobs []leader.Job
	if options.Status {
		jobs = append(jobs, drainUpdates(w, "Gateway", g.Statuses, w.patchGatewayStatus),
			drainUpdates(w, "ListenerSet", g.SetStatuses, w.patchSetStatus),
			leader.Drain(w.Writers, "the status of GatewayClass", g.ClassStatuses, w.patchClassStatus))
	}
	if options.Deploy {
		g.Work.Subscribe(func(changes []krt.Change[model.Key, *deployer.Work]) {
			for _, c := range changes {
				if !c.Has {
					g.Outcomes.Delete(c.Key)
				}
			}
		})
		jobs = append(jobs, w.followParameters(g), leader.Drain(w.Writers, "the objects of Gateway", g.Work,
			func(ctx context.Context, key model.Key, work *deployer.Work) error {
				outcome, err := w.applyWork(ctx, key, work)
				if outcome != (deployer.Outcome{}) {
					w.Mesh.Graph.Read(func(ctx *krt.Context) { // So that no outcome outlives its work.
						if _, pending := g.Work.Fetch(ctx, key); pending {
							g.Outcomes.Set(key, outcome)
						}
					})
				}
				return err
			}))
		if options.Class {
			jobs = append(jobs, leader.Drain(w.Writers, "GatewayClass", g.MissingClass, w.createClass))
		}
	}
	w.Add(w.afterGatewayInputs(g, options, leader.All(jobs)))
	return g
}

// applyWork writes all of a Gateway's objects or, as far as a dry run can tell, none.
func (w writer) applyWork(ctx context.Context, key model.Key, work *deployer.Work) (deployer.Outcome, error) {
	failed := func(err error) (deployer.Outcome, error) {
		switch {
		case apierrors.IsConflict(err):
			return deployer.Outcome{}, leader.ErrRequeue
		case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
			return work.Invalid(err), err
		}
		return work.Failed(err), err
	}
	type write struct {
		kind    *deployer.Kind
		object  *unstructured.Unstructured
		version string
	}
	var writes []write
	for _, o := range work.Apply {
		next := write{kind: o.Kind, object: &unstructured.Unstructured{}}
		if err := next.object.UnmarshalJSON([]byte(o.JSON)); err != nil {
			return failed(err)
		}
		// The watch shows only labelled objects. An apply that names a version creates, and never changes one that
		// has appeared since; one that names a UID never lands on a successor.
		switch live, err := w.Dynamic.Resource(o.Kind.Resource).Namespace(key.Namespace).
			Get(ctx, o.Name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			next.object.SetResourceVersion("1")
		case err != nil:
			return failed(err)
		case deployer.Owner(live) == key.Name:
			next.object.SetUID(live.GetUID())
			next.version = live.GetResourceVersion()
		case o.Borrowable:
			continue
		default:
			return work.InUse(o), leader.ErrRequeue
		}
		writes = append(writes, next)
	}
	var requeue error
	for _, dryRun := range [][]string{{metav1.DryRunAll}, nil} {
		for _, next := range writes {
			stored, err := w.Dynamic.Resource(next.kind.Resource).Namespace(key.Namespace).
				Apply(ctx, next.object.GetName(), next.object,
					metav1.ApplyOptions{FieldManager: objectManager, Force: true, DryRun: dryRun})
			if err != nil {
				return failed(err)
			}
			if dryRun == nil && stored.GetResourceVersion() != next.version {
				// If the write is undone before the graph has seen it, no change would requeue it.
				requeue = leader.ErrRequeue
			}
		}
	}
	for _, leftover := range work.Delete {
		err := w.Dynamic.Resource(leftover.Kind.Resource).Namespace(key.Namespace).Delete(ctx, leftover.Name,
			metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(leftover.UID)})
		if leader.IgnoreOutdated(err) != nil {
			return failed(err)
		}
	}
	return work.Done(), requeue
}

func (w writer) createClass(ctx context.Context, _ model.Key, class *gatewayv1.GatewayClass) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(class)
	if err != nil {
		return err
	}
	_, err = w.Dynamic.Resource(gatewayClassResource).
		Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{FieldManager: leader.FieldManager})
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
		return leader.ErrRequeue // NotFound is a cluster without the Gateway API, so far.
	}
	return err
}
