package resource

import "time"

// Change is a resource before and after a batch. Old is nil for an addition and New for a removal.
type Change struct{ Old, New *Resource }

// Update is all that one batch changed.
type Update struct {
	// Queued is when the batch's oldest change reached the control plane.
	Queued    time.Time
	Addresses []Change
	// Bulk marks Addresses as a part of a change to many Workloads, which later updates may overtake.
	Bulk bool
	// Barrier marks an update that takes all of those along, in one push.
	Barrier bool
	// EditsPolicy marks an update that follows from a change to the policies, other than a new DENY.
	EditsPolicy bool
	Policies    []Change
	// Subscribed has a nil resource for each that is no longer derived.
	Subscribed map[Key]*Resource
	// Owned has the listeners, clusters and Secrets that each waypoint and gateway may have. Nil is a removal.
	Owned map[Key]*Resource
}

// Empty reports whether nothing changed.
func (u *Update) Empty() bool {
	return len(u.Addresses)+len(u.Policies)+len(u.Subscribed)+len(u.Owned) == 0
}
