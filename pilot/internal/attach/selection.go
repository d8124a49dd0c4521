package attach

import (
	"iter"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Selections knows what the selectors of policies match. It works that out once for each distinct selector.
type Selections struct {
	matched *krt.Collection[krt.Scoped, Selection]
}

// Selection is the best that can be said of the workloads of a selector.
type Selection uint8

// The selections. The last two are for workloads that are not proxies.
const (
	selectsNothing Selection = iota
	selectsWaypoints
	selectsGateways
	SelectsOutsiders
	SelectsEnrolled
)

// Gateways tells the proxies of ingress gateways.
type Gateways interface {
	IsProxy(ctx *krt.Context, namespace string, pod *model.Pod) bool
	AnySelected(ctx *krt.Context, selector krt.Scoped) bool
}

// maxSelected bounds the work for one pod's change. A selector with more pods than this is taken to have an effect.
const maxSelected = 256

// NewSelections adds its collection to the graph. Selectors has the selector of each policy that ztunnel enforces.
func NewSelections[K comparable](
	selectors *krt.Collection[K, krt.Scoped], cache *podcache.Cache, external *entries.Entries, gateways Gateways,
) *Selections {
	distinct := krt.NewIndex(selectors, func(_ K, selector krt.Scoped) []krt.Scoped {
		if selector == (krt.Scoped{Scope: krt.Everywhere}) {
			return nil
		}
		return []krt.Scoped{selector}
	})
	return &Selections{krt.Group("what policies select", distinct, krt.Same,
		func(ctx *krt.Context, selector krt.Scoped, _ iter.Seq2[K, krt.Scoped]) (best Selection, _ bool) {
			// To look in every namespace costs as much as there are namespaces, so it is done only for a gateway's
			// sake.
			if selector.Scope == krt.Everywhere && !gateways.AnySelected(ctx, selector) {
				return SelectsEnrolled, false
			}
			count := 0
			settles := func(labels krt.Labels, enrolled bool) bool {
				switch count++; {
				case enrolled || count > maxSelected:
					return true
				case labels.Get(config.LabelGatewayManaged) == ManagedBy:
					best = max(best, selectsWaypoints)
				default:
					best = SelectsOutsiders
				}
				return false
			}
			for key, pod := range cache.Selected(ctx, selector, true) {
				if !pod.Redirected && gateways.IsProxy(ctx, key.Namespace, pod) {
					best = max(best, selectsGateways)
				} else if settles(pod.Labels, pod.Redirected) {
					return SelectsEnrolled, false
				}
			}
			for _, entry := range external.WorkloadsBySelector.Fetch(ctx, selector) {
				if settles(entry.Labels, model.Redirected(entry.Annotations)) {
					return SelectsEnrolled, false
				}
			}
			// A policy for a whole namespace is often there before its first pod.
			return best, best != selectsNothing || !selector.Labels.Empty()
		})}
}

// Of says what a selector matches. What is not known counts as [SelectsEnrolled].
func (s *Selections) Of(ctx *krt.Context, selector krt.Scoped) Selection {
	if matched, known := s.matched.Fetch(ctx, selector); known {
		return matched
	}
	return SelectsEnrolled
}

// Diagnose reports a policy whose selector matches no workload that a ztunnel serves.
func (s *Selections) Diagnose(ctx *krt.Context, selector krt.Scoped) []diag.Diagnostic {
	var d diag.Diagnostic
	switch s.Of(ctx, selector) {
	case SelectsEnrolled:
		return nil
	case selectsGateways: // Only a PeerAuthentication gets here, since gateways enforce the other kind.
		d = diag.NoEffect("", "This policy has no effect: it applies only to ingress gateways, whose listeners decide "+
			"whether a client needs a certificate.").WithRemedy("Use spec.tls.frontend in the Gateway instead.")
	case selectsNothing:
		d = diag.New(diag.SelectsNothing, diag.Warning, "spec.selector matches no running pod and no WorkloadEntry.")
	case selectsWaypoints:
		d = SelectsWaypoints("waypoints")
	default:
		d = diag.New(diag.OutsideMesh, diag.Warning,
			"No ztunnel enforces this policy, because none of the workloads that it applies to is in the mesh.")
	}
	return []diag.Diagnostic{d.At("spec.selector").Quietly()}
}

// SelectsWaypoints says that a policy with no targetRefs covers only the pods of waypoints.
func SelectsWaypoints(waypoints string) diag.Diagnostic {
	return diag.New(diag.NeedsWaypoint, diag.Warning,
		"This policy has no effect: it applies only to %s, and a waypoint ignores policies that have no targetRefs.",
		waypoints).At("spec.selector").
		WithRemedy("For authorization, name the Gateway or a service in targetRefs. A waypoint always requires mTLS.")
}
