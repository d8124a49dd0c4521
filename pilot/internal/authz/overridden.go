package authz

import (
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file finds the policies that make no difference because of another. The rivals with one scope are first reduced
// to one, so that the cost does not grow with their number.

// matchesAll reports whether the policy is enforced, and has a rule with no conditions.
func (p *Policy) matchesAll() bool {
	return p.Enforced() && slices.ContainsFunc(p.Rules, func(r Rule) bool {
		return len(r.From)+len(r.To)+len(r.When) == 0
	})
}

// catchAllScope is where a policy allows or denies everything: at a target, or at the workloads of a selector.
type catchAllScope struct {
	action   Action
	target   attach.Target
	selector krt.Scoped
}

func (p *Policies) findOverrides() {
	scopes := krt.NewIndex(p.Authorizations, func(_ model.Key, policy *Policy) (scopes []catchAllScope) {
		if !policy.matchesAll() || policy.Action == Custom {
			return nil
		}
		if !policy.Attachment.ForWaypoints() {
			return []catchAllScope{{action: policy.Action, selector: policy.Attachment.Selector}}
		}
		for _, target := range policy.Attachment.Targets() {
			scopes = append(scopes, catchAllScope{action: policy.Action, target: target})
		}
		return scopes
	})
	p.catchAlls = krt.Group("policies that match everything", scopes, krt.Same,
		func(_ *krt.Context, _ catchAllScope, policies iter.Seq2[model.Key, *Policy]) (model.Key, bool) {
			return byName(policies)[0].Key, true
		})
	p.catchAllsBySelector = krt.NewSelectorIndex(p.catchAlls, func(at catchAllScope, _ model.Key) (krt.Scoped, bool) {
		return at.selector, at.target == attach.Target{}
	})

	bySelector := krt.NewIndex(p.PeerAuthentications, func(_ model.Key, policy *PeerPolicy) []krt.Scoped {
		if policy.Level != WorkloadLevel {
			return nil
		}
		return []krt.Scoped{policy.Selector}
	})
	oldest := krt.Group("oldest PeerAuthentication of each selector", bySelector, krt.Same,
		func(_ *krt.Context, _ krt.Scoped, rivals iter.Seq2[model.Key, *PeerPolicy]) (first Precedence, _ bool) {
			for _, policy := range rivals {
				if policy.Outranks(first) {
					first = policy.Precedence
				}
			}
			return first, true
		})
	p.oldestPeers = krt.NewSelectorIndex(oldest, func(at krt.Scoped, _ Precedence) (krt.Scoped, bool) {
		return at, true
	})
}

// Scope is one place where policies are enforced: the targets of all the policies there and, at an ingress gateway, the
// pod that the others select.
type Scope struct {
	Targets []attach.Target
	Pod     krt.Scoped
}

// DiagnoseOverride reports an ALLOW policy beside one that allows or denies everything in all of its scopes. Scopes is
// empty for a policy that ztunnel enforces.
func (p *Policies) DiagnoseOverride(ctx *krt.Context, policy *Policy, scopes []Scope) []diag.Diagnostic {
	if policy.Action != Allow || !policy.Enforced() {
		return nil
	}
	report := func(format string, other model.Key) []diag.Diagnostic {
		return []diag.Diagnostic{diag.New(diag.Overridden, diag.Warning, format, other).At("spec.rules").Quietly()}
	}
	if other, found := p.catchAll(ctx, Deny, policy, scopes); found && len(policy.Rules) > 0 {
		return report("This policy allows nothing, because AuthorizationPolicy %s denies every call, "+
			"and a DENY wins over an ALLOW.", other)
	}
	if other, found := p.catchAll(ctx, Allow, policy, scopes); found && !policy.matchesAll() {
		return report("This policy restricts nothing, because AuthorizationPolicy %s allows every call, "+
			"and a call needs only one ALLOW rule to match.", other)
	}
	return nil
}

// catchAll returns a policy that takes an action on every call, if there is one wherever policy applies.
func (p *Policies) catchAll(ctx *krt.Context, action Action, policy *Policy, scopes []Scope) (model.Key, bool) {
	var found []model.Key
	if len(scopes) == 0 && !policy.Attachment.ForWaypoints() {
		scopes = []Scope{{Pod: policy.Attachment.Selector}}
	}
	for _, scope := range scopes {
		before := len(found)
		if scope.Pod != (krt.Scoped{}) {
			for at, key := range p.catchAllsBySelector.Fetch(ctx, scope.Pod) {
				if at.action == action {
					found = append(found, key)
				}
			}
		}
		for _, target := range scope.Targets {
			if key, has := p.catchAlls.Fetch(ctx, catchAllScope{action: action, target: target}); has {
				found = append(found, key)
			}
		}
		if len(found) == before {
			return model.Key{}, false
		}
	}
	if len(found) == 0 {
		return model.Key{}, false
	}
	return slices.MinFunc(found, model.Key.Compare), true
}

// DiagnosePeerOverride reports a PeerAuthentication whose workloads are all selected by an older one.
func (p *Policies) DiagnosePeerOverride(ctx *krt.Context, policy *PeerPolicy) []diag.Diagnostic {
	if policy.Level != WorkloadLevel {
		return nil
	}
	winner := policy.Precedence
	for _, rival := range p.oldestPeers.Fetch(ctx, policy.Selector) {
		if rival.Outranks(winner) {
			winner = rival
		}
	}
	if winner == policy.Precedence {
		return nil
	}
	return []diag.Diagnostic{PeerOverride("the workloads that it selects", winner.Key)}
}

// PeerOverride says that an older PeerAuthentication governs some workloads.
func PeerOverride(workloads string, winner model.Key) diag.Diagnostic {
	return diag.New(diag.Overridden, diag.Warning,
		"This policy has no effect on %s: PeerAuthentication %s selects them too, and only the oldest counts.",
		workloads, winner).At("spec.selector").WithRemedy("Merge the two policies, or give them different selectors.")
}

// PeerOf returns the PeerAuthentication that governs a workload, or zero.
func (p *Policies) PeerOf(ctx *krt.Context, namespace string, labels krt.Labels) model.Key {
	return p.governing(ctx, krt.Scoped{Scope: namespace, Labels: labels}).Key
}
