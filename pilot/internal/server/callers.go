package server

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/authn"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// trusts reports whether an account gets the largest budget. Those are ztunnel's, and those of the system namespace,
// which can already obtain any identity.
func (s *server) trusts(account identity.Account) bool {
	return account.Namespace == s.install.Namespace || slices.Contains(s.trustedAccounts, account)
}

// classify picks a caller's budget. It recognizes a waypoint or a gateway by its identity alone, before any request, so
// that it is never refused because ordinary pods have used up their budget.
func (s *server) classify(caller identity.Caller) budget.Class {
	if s.trusts(caller.Account) {
		return budget.Trusted
	}
	for _, claim := range [...]ir.Proxy{{}, {Ingress: true}} {
		if caller.Pod == "" {
			break
		} else if _, err := s.proxies().Prove(caller, claim); err == nil {
			return budget.Waypoint
		}
	}
	return budget.Pod
}

func (s *server) proxies() authn.Proxies {
	return authn.Proxies{
		Inputs: s.mesh.Inputs, Settings: s.mesh.Settings,
		ServesGateway: s.mesh.ServesGateway,
	}
}

// verifyProxiesOnChange checks the streams of waypoints and gateways again when a Gateway changes, or a pod is
// relabelled or deleted, so that a caller that is no longer such a proxy is disconnected.
func (s *server) verifyProxiesOnChange() {
	verifyOn(s, s.mesh.Gateways.Collection, func(c krt.Change[model.Key, *model.Gateway]) bool { return c.Has })
	verifyOn(s, s.mesh.Pods.Collection, func(c krt.Change[model.Key, *model.Pod]) bool {
		return c.Had && (!c.Has || c.Old.UID != c.New.UID || c.Old.Labels != c.New.Labels)
	})
}

func verifyOn[V any](s *server, objects *krt.Collection[model.Key, V], matters func(krt.Change[model.Key, V]) bool) {
	objects.Subscribe(func(changes []krt.Change[model.Key, V]) {
		done := map[string]bool{}
		for _, c := range changes {
			if matters(c) && !done[c.Key.Namespace] {
				done[c.Key.Namespace] = true
				s.xds.VerifyAgain(c.Key.Namespace)
			}
		}
	})
}
