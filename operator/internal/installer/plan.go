package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/manifests"
	"github.com/mizzen-mesh/mizzen/operator/internal/inventory"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// concurrency bounds the requests in flight.
const concurrency = 8

// Plan is what a command would do. The API server has validated every write in it. It can be applied once.
type Plan struct {
	installapi.Summary

	intent *intent
	// inventoryVersions shows whether another run has been at work since the plan was made.
	inventoryVersions string
	namespaces        []*step
	// writes are in the order of the components, and prunes in the reverse.
	writes, prunes []*step
	// agent is the DaemonSet that releases the pods. There may be none.
	agent *unstructured.Unstructured
	// cleaner, if set, is the DaemonSet that removes our rules once istioAgent has rolled out.
	cleaner, istioAgent *unstructured.Unstructured
	// gatewayPods has, in a takeover, the pods of the gateways that users deploy.
	gatewayPods []cluster.Ref
	// customTemplate names, in a takeover, a ConfigMap in which the user has replaced Istio's template for gateways.
	customTemplate string
}

// step is the work on one object.
type step struct {
	installapi.Change
	ref       cluster.Ref
	component string
	// desired is nil for a prune, and live for an object that does not exist.
	desired, live *unstructured.Unstructured
	// createOnly means that an existing object is never replaced.
	createOnly bool
}

func newStep(component string, desired *unstructured.Unstructured) *step {
	return &step{ref: cluster.RefOf(desired), component: component, desired: desired}
}

// Empty reports whether applying the plan would change neither an object nor the inventory. Call it before Apply.
func (p *Plan) Empty() bool {
	changes := slices.ContainsFunc(p.Changes, func(c installapi.Change) bool { return c.Action != installapi.Keep })
	return !changes && !p.changesInventory()
}

// changesInventory reports whether the inventory is to change.
func (p *Plan) changesInventory() bool {
	if p.intent.next == nil {
		return len(p.intent.subjects) > 0
	}
	inv := p.intent.subjects[0]
	if inv.Stamp() == "" {
		return len(p.intent.next.Objects) > 0
	}
	return inv.Pending != nil || !p.intent.next.Equal(inv.Current)
}

// refuse refuses the plan, unless it is forced.
func (p *Plan) refuse(format string, args ...any) {
	if reason := fmt.Sprintf(format, args...); p.intent.options.Force {
		p.Warnings = append(p.Warnings, "forced: "+reason)
	} else {
		p.Refusals = append(p.Refusals, reason+" (--force overrides this)")
	}
}

func (i *Installer) plan(ctx context.Context, want *intent) (*Plan, error) {
	p := &Plan{
		Summary: installapi.Summary{
			Title: want.verb + " " + cmp.Or(describe(want.subjects), "Istio's CRDs"), Platform: want.platform,
			Warnings: want.warnings,
		},
		intent: want, inventoryVersions: inventoryVersions(want.found),
	}
	for _, object := range want.crds {
		p.writes = append(p.writes, newStep(object.Component, object.Content))
	}
	for _, object := range want.gatewayAPI {
		create := newStep(object.Component, object.Content)
		create.createOnly = true
		p.writes = append(p.writes, create)
	}
	if want.next != nil {
		for _, object := range want.next.Objects {
			p.writes = append(p.writes, newStep(object.Component, want.subjects[0].Claim(object.Content)))
		}
		p.Images = render.Images(want.next.Objects)
		if inv := want.subjects[0]; inv.Stamp() != "" {
			p.InputDiff = unifiedDiff(inv.Remembered().Input, want.next.Input)
		}
	}
	for _, stage := range []func(context.Context, *Plan) error{
		i.planPrunes, i.planPurge, i.planNamespaces, i.checkSelectors, i.validate, i.guard, i.checkConsistency,
		i.checkPurge, i.warnOfLeftovers, i.planTakeover, i.planEffects,
	} {
		if err := stage(ctx, p); err != nil {
			return nil, err
		}
	}
	p.checkOwners()
	for _, step := range slices.Concat(p.namespaces, p.writes, p.prunes) {
		step.Object = step.ref.String()
		p.Changes = append(p.Changes, step.Change)
	}
	p.Warnings = append(p.Warnings, i.client.TakeWarnings()...)
	return p, nil
}

func inventoryVersions(inventories []*inventory.Inventory) string {
	var out strings.Builder
	for _, inv := range inventories {
		fmt.Fprintln(&out, inv.ID(), inv.Stamp())
	}
	return out.String()
}

// planPrunes plans to delete what the subjects own and no longer want. An object that was taken over from another
// installation, which still has it on record, goes back to that one instead.
func (i *Installer) planPrunes(ctx context.Context, p *Plan) error {
	for _, inv := range p.intent.subjects {
		for _, ref := range slices.Backward(inv.Owned) {
			if _, wanted := p.intent.next.Find(ref); wanted {
				continue
			}
			live, err := i.client.Get(ctx, ref)
			if err != nil {
				return err
			}
			if stored, found := inv.Remembered().Find(ref); found && ref.Kind == "DaemonSet" && isIstios(live) {
				if err := p.planHandBack(stored.Content, live); err != nil {
					return err
				}
			}
			// Helm takes an object back without removing our annotation.
			if live == nil || inventory.Owner(live) != inv.ID() || isIstios(live) {
				continue
			}
			if back := p.handBack(ref); back != nil {
				p.writes = append(p.writes, back)
			} else {
				p.prunes = append(p.prunes,
					&step{Change: installapi.Change{Action: installapi.Prune}, ref: ref, live: live})
			}
		}
	}
	slices.SortStableFunc(p.writes, func(a, b *step) int {
		return cmp.Or(
			cmp.Compare(slices.Index(spec.Stages, a.component), slices.Index(spec.Stages, b.component)),
			cmp.Compare(render.Rank(a.ref.Kind), render.Rank(b.ref.Kind)),
		)
	})
	// A webhook that outlived its server would refuse every write of its kinds. Pods go before what they use.
	slices.SortStableFunc(p.prunes, func(a, b *step) int { return cmp.Compare(pruneRank(a.ref), pruneRank(b.ref)) })
	return nil
}

func pruneRank(ref cluster.Ref) int {
	return map[string]int{
		"DaemonSet": -3, defaultValidator.Kind: -2, "MutatingWebhookConfiguration": -2, "Deployment": -1,
	}[ref.Kind]
}

func (p *Plan) handBack(ref cluster.Ref) *step {
	for _, heir := range p.intent.found {
		if object, recorded := heir.Current.Find(ref); recorded && !slices.Contains(p.intent.subjects, heir) {
			back := newStep(object.Component, heir.Claim(object.Content))
			back.Notes = []string{"goes back to " + heir.String()}
			return back
		}
	}
	return nil
}

// planPurge adds Istio's CRDs to the prunes, and lists what would go with them.
func (i *Installer) planPurge(ctx context.Context, p *Plan) error {
	if !p.intent.purge {
		return nil
	}
	names, err := render.IstioCRDs(manifests.FS)
	if err != nil {
		return err
	}
	for _, name := range names {
		live, err := i.client.Get(ctx, cluster.CRD(name))
		if err != nil {
			return err
		}
		if live == nil {
			continue
		}
		p.prunes = append(p.prunes,
			&step{Change: installapi.Change{Action: installapi.Prune}, ref: cluster.CRD(name), live: live})
		if live.GetDeletionTimestamp() != nil {
			continue
		}
		kind := cluster.Ref{
			Group: tree.Get[string](live.Object, "spec", "group"),
			Kind:  tree.Get[string](live.Object, "spec", "names", "kind"),
		}
		resource, err := i.client.Resource(kind)
		if err == nil {
			err = i.client.EachMetadata(ctx, resource, metav1.ListOptions{}, func(object *metav1.ObjectMeta) {
				kind.Namespace, kind.Name = object.Namespace, object.Name
				p.Lost = append(p.Lost, kind.String())
			})
		}
		if err != nil {
			return fmt.Errorf("find the objects of CRD %s: %w", name, err)
		}
	}
	return nil
}

// checkOwners refuses to overwrite what something other than Istio installed. Installations of one namespace may take
// objects from one another, as a new revision takes the agent and ztunnel.
func (p *Plan) checkOwners() {
	var foreign []string
	for _, write := range p.writes {
		if write.live == nil || write.ref.IsCRD() || write.fromIstio() {
			continue
		}
		owner, labels := inventory.Owner(write.live), write.live.GetLabels()
		neighbour := slices.IndexFunc(p.intent.found, func(inv *inventory.Inventory) bool { return inv.ID() == owner })
		switch {
		case neighbour >= 0 && !slices.Contains(p.intent.subjects, p.intent.found[neighbour]):
			write.Notes = append(write.Notes, "taken over from "+p.intent.found[neighbour].String())
		case strings.HasPrefix(owner, p.intent.namespace+"/"):
		case owner != "":
			foreign = append(foreign, fmt.Sprintf("%s (of installation %s)", write.ref, owner))
		case labels[labelPartOf] == "mizzen" && labels["app.kubernetes.io/managed-by"] == "istioctl":
			// It came from "manifest generate".
		case write.live.GetAnnotations()[helmRelease] != "":
			foreign = append(foreign,
				fmt.Sprintf("%s (of Helm release %s)", write.ref, write.live.GetAnnotations()[helmRelease]))
		default:
			foreign = append(foreign, write.ref.String())
		}
	}
	if len(foreign) > 0 {
		p.refuse("the plan would overwrite objects that another tool installed: %s", strings.Join(foreign, ", "))
	}
}
