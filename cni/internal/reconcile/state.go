package reconcile

import (
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/cni/internal/podnetns"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

// cause is why a pod is being reconciled. It decides how thoroughly we check, and what counts as a repair.
type cause int

const (
	byWatch cause = iota
	byPlugin
	byAudit
)

type trigger struct {
	cause cause
	// A scan of the node's processes that began before since is too old to use.
	since time.Time
}

// podState is what we remember of a pod between reconciles. Its lock is held for a whole reconcile.
type podState struct {
	uid string

	mu        sync.Mutex
	forgotten bool
	// verdict is that of the last reconcile, and empty before the first.
	verdict enrol.Verdict
	sandbox sandbox
	// stopped says that the runtime has told us of the sandbox's end, so that its absence is no surprise.
	stopped bool
	// ns is held while the pod has, or should have, our rules.
	ns *podnetns.Handle
	// sandboxLost says that we have seen the pod's sandbox go. Until then a ztunnel may have a proxy that we cannot
	// see.
	sandboxLost bool
	// rulesExpected says that the pod is known to have been captured, or should have been. Missing rules are then a
	// fault.
	rulesExpected bool
	// released says that this agent has left the pod without rules. An annotation that says otherwise is out of date.
	released bool
	// served says that a ztunnel has accepted ns. It stays set after that ztunnel disconnects.
	served  bool
	blocked bool
	// noIstioRules is the namespace that is known to have none of Istio's rules.
	noIstioRules podnetns.ID
	// refusal is what we last reported of a ztunnel that refused the pod while another serves it.
	refusal string
	// problem is the failure that we last reported, and failed is the part that failed.
	problem string
	failed  Part
	notice  string
}

// setNetns makes ns the pod's namespace, and closes the previous handle.
func (state *podState) setNetns(ns *podnetns.Handle) {
	if state.ns != nil {
		state.ns.Close()
	}
	state.ns, state.served, state.blocked = ns, false, false
}
