// Package authz parses AuthorizationPolicies and PeerAuthentications, once, for ztunnel, waypoints and gRPC alike.
//
// What a policy means is settled here: its action, its attributes, its wildcards, its trust domains, and which
// PeerAuthentication governs a workload. Each enforcer then decides only which of the tests it can make.
package authz

import (
	"iter"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// The kinds that this package parses.
const (
	KindAuthorization = "AuthorizationPolicy"
	KindPeer          = "PeerAuthentication"
)

// Policies has the parsed policies of the namespaces that count.
type Policies struct {
	Authorizations      *krt.Collection[model.Key, *Policy]
	PeerAuthentications *krt.Collection[model.Key, *PeerPolicy]

	// Index finds the policies that are enforced, and Observed those that only log. Custom finds the CUSTOM ones of
	// both sorts, so that a listener depends on no other.
	Index
	Observed, Custom Index

	peers *krt.SelectorIndex[model.Key, *PeerPolicy]

	catchAlls           *krt.Collection[catchAllScope, model.Key]
	catchAllsBySelector *krt.SelectorIndex[catchAllScope, model.Key]
	oldestPeers         *krt.SelectorIndex[krt.Scoped, Precedence]
}

// New adds the policies to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings) *Policies {
	p := &Policies{}
	p.Authorizations = krt.Map("parsed AuthorizationPolicies", in.AuthorizationPolicies.Collection, (*Policy).equal,
		func(ctx *krt.Context, key model.Key, object *model.AuthorizationPolicy) (*Policy, bool) {
			if !mesh.HeedsPolicies(ctx, key.Namespace) {
				return nil, false
			}
			return Parse(key, object, mesh.Fetch(ctx)), true
		})
	p.Index = p.index((*Policy).Enforced)
	p.Observed = p.index(func(policy *Policy) bool { return !policy.Enforced() })
	p.Custom = p.index(func(policy *Policy) bool { return policy.Action == Custom })
	p.PeerAuthentications = parsePeers(in.PeerAuthentications.Collection, mesh)
	p.peers = krt.NewSelectorIndex(p.PeerAuthentications, func(_ model.Key, policy *PeerPolicy) (krt.Scoped, bool) {
		return policy.Selector, policy.Level != Nowhere
	})
	p.findOverrides()
	return p
}

// Selectors adds a collection with the selector of each policy that ztunnel enforces.
func (p *Policies) Selectors() *krt.Collection[krt.Part[model.Key, string], krt.Scoped] {
	return krt.Join("selectors of policies",
		krt.Expand("selectors of AuthorizationPolicies", p.Authorizations, krt.Same,
			func(_ *krt.Context, _ model.Key, policy *Policy) map[string]krt.Scoped {
				if policy.Attachment.ForWaypoints() {
					return nil
				}
				return map[string]krt.Scoped{KindAuthorization: policy.Attachment.Selector}
			}),
		krt.Expand("selectors of PeerAuthentications", p.PeerAuthentications, krt.Same,
			func(_ *krt.Context, _ model.Key, policy *PeerPolicy) map[string]krt.Scoped {
				return map[string]krt.Scoped{KindPeer: policy.Selector}
			}))
}

// Targeted adds a collection with the targets of the enforced policies.
func (p *Policies) Targeted() *krt.Collection[attach.Target, struct{}] {
	return krt.Group("targets of AuthorizationPolicies", p.byTarget, krt.Same,
		func(*krt.Context, attach.Target, iter.Seq2[model.Key, *Policy]) (struct{}, bool) {
			return struct{}{}, true
		})
}

// Index finds some of the policies by what they apply to.
type Index struct {
	byTarget   *krt.Index[attach.Target, model.Key, *Policy]
	bySelector *krt.SelectorIndex[model.Key, *Policy]
}

func (p *Policies) index(has func(*Policy) bool) Index {
	return Index{
		krt.NewIndex(p.Authorizations, func(_ model.Key, policy *Policy) []attach.Target {
			if !has(policy) {
				return nil
			}
			return policy.Attachment.Targets()
		}),
		krt.NewSelectorIndex(p.Authorizations, func(_ model.Key, policy *Policy) (krt.Scoped, bool) {
			return policy.Attachment.Selector, has(policy) && !policy.Attachment.ForWaypoints()
		}),
	}
}

// AtGateway returns the policies on some targets, and then those that select a gateway's pod.
func (i Index) AtGateway(ctx *krt.Context, targets []attach.Target, pod krt.Scoped) []*Policy {
	return append(i.OnTargets(ctx, targets), i.Selecting(ctx, pod.Scope, pod.Labels)...)
}

// OnTargets returns the policies that are attached to any of targets: in the order of those, and then by name.
func (i Index) OnTargets(ctx *krt.Context, targets []attach.Target) (found []*Policy) {
	seen := map[*Policy]bool{}
	for _, target := range targets {
		for _, policy := range byName(i.byTarget.Fetch(ctx, target)) {
			if !seen[policy] {
				found, seen[policy] = append(found, policy), true
			}
		}
	}
	return found
}

// Selecting returns the policies that apply to a workload by their namespace and selector, by name.
func (i Index) Selecting(ctx *krt.Context, namespace string, labels krt.Labels) []*Policy {
	return byName(i.bySelector.Fetch(ctx, krt.Scoped{Scope: namespace, Labels: labels}))
}

func byName(policies iter.Seq2[model.Key, *Policy]) (list []*Policy) {
	for _, policy := range policies {
		list = append(list, policy)
	}
	slices.SortFunc(list, func(a, b *Policy) int { return a.Key.Compare(b.Key) })
	return list
}
