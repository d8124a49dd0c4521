package deployer

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	accepted     = string(gatewayv1.GatewayConditionAccepted)
	programmed   = string(gatewayv1.GatewayConditionProgrammed)
	insecure     = string(gatewayv1.GatewayConditionInsecureFrontendValidationMode)
	resolvedRefs = string(gatewayv1.ListenerConditionResolvedRefs)
	conflicted   = string(gatewayv1.ListenerConditionConflicted)
)

func condition[R ~string](name string, holds bool, reason R, message string) metav1.Condition {
	c := metav1.Condition{
		Type: name, Status: metav1.ConditionFalse, Reason: string(reason), Message: printable.Line(message),
	}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// merged merges the wanted conditions into current, and drops those of ours or istiod's that no longer apply. A
// condition whose status changes is left with no time, for the writer to fill in.
func merged(current []metav1.Condition, generation int64, wanted ...metav1.Condition) []metav1.Condition {
	for i := range wanted {
		c := &wanted[i]
		c.ObservedGeneration = generation
		if old := meta.FindStatusCondition(current, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	for _, old := range current {
		if meta.FindStatusCondition(wanted, old.Type) == nil && old.Type != resolvedRefs && old.Type != insecure {
			wanted = append(wanted, old)
		}
	}
	return wanted
}

// faultOf waits for the first attempt at a plan, so that status never accepts what the API server is about to refuse.
func (g *Gateways) faultOf(ctx *krt.Context, key model.Key) (_ Fault, known bool) {
	plan, planned := g.Plans.Fetch(ctx, key)
	if !planned {
		return Fault{}, false
	}
	if _, pending := g.Work.Fetch(ctx, key); pending {
		outcome, _ := g.Outcomes.Fetch(ctx, key)
		return outcome.Fault, outcome.plan == plan.hash
	}
	return plan.Fault, true
}

// amend puts a fault into the conditions Accepted and Programmed.
func (f Fault) amend(gateway claimed, acceptance, running metav1.Condition) (_, _ metav1.Condition) {
	const leftAlone = ". Objects that are already deployed are left unchanged."
	switch {
	case f.Reason != "":
		return condition(accepted, false, f.Reason, f.Message+leftAlone),
			condition(programmed, false, gatewayv1.GatewayReasonInvalid, notAccepted+" "+running.Message)
	case f.Message != "":
		return acceptance, condition(programmed, holds(running), running.Reason,
			running.Message+" Cannot write the "+gateway.noun()+"'s objects: "+f.Message+leftAlone)
	}
	return acceptance, running
}

const notAccepted = "The Gateway is not accepted."

func holds(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue }

// update is an object with the status that it should have.
type update[O any] struct {
	object *O
	// countsOnly means that only the numbers of attached routes and ListenerSets differ.
	countsOnly bool
}

func (g *Gateways) status(ctx *krt.Context, key model.Key, gateway claimed) (update[gatewayv1.Gateway], bool) {
	statusOf := g.waypointStatus
	if gateway.ingress {
		statusOf = g.ingressStatus
	}
	status, known := statusOf(ctx, key, gateway)
	if !known || equality.Semantic.DeepEqual(status, gateway.Status) {
		return update[gatewayv1.Gateway]{}, false
	}
	wanted, recounted := *gateway.Gateway, gateway.Status
	wanted.Status = status
	recounted.AttachedListenerSets = status.AttachedListenerSets
	recounted.Listeners = withCounts(recounted.Listeners, status.Listeners)
	return update[gatewayv1.Gateway]{&wanted, equality.Semantic.DeepEqual(status, recounted)}, true
}

// withCounts returns a copy of current that has the attachedRoutes of wanted.
func withCounts(current, wanted []gatewayv1.ListenerStatus) []gatewayv1.ListenerStatus {
	current = slices.Clone(current)
	for i := range min(len(current), len(wanted)) {
		current[i].AttachedRoutes = wanted[i].AttachedRoutes
	}
	return current
}

// Updates are the writes to the status of one kind.
type Updates[O any] struct {
	// Counts has those that change only the numbers of attached routes and ListenerSets, and Conditions has the rest.
	Conditions, Counts *krt.Collection[model.Key, *O]
}

func split[O any](kind string, all *krt.Collection[model.Key, update[O]]) Updates[O] {
	part := func(name string, countsOnly bool) *krt.Collection[model.Key, *O] {
		return krt.Map(name, all, krt.Same, func(_ *krt.Context, _ model.Key, u update[O]) (*O, bool) {
			return u.object, u.countsOnly == countsOnly
		})
	}
	return Updates[O]{part(kind+" conditions to write", false), part(kind+" counts to write", true)}
}

// conditionsOfListener returns those that a listener has now.
func conditionsOfListener(current []gatewayv1.ListenerStatus, name gatewayv1.SectionName) []metav1.Condition {
	if i := slices.IndexFunc(current, func(l gatewayv1.ListenerStatus) bool { return l.Name == name }); i >= 0 {
		return current[i].Conditions
	}
	return nil
}
