package ir

import "github.com/mizzen-mesh/mizzen/internal/model"

// EnvoyFilter is the patches that one object has for one part of a proxy. They are the one thing here that is in
// Envoy's own terms. They apply to what the emitter has written, and name its parts as istiod does.
type EnvoyFilter struct {
	Key        model.Key
	Generation int64
	// Digest changes whenever the rest does.
	Digest  uint64
	Patches []Patch
	// Failed means that no patch applies, and that each with the effect [Guards] closes what it matches.
	Failed bool
	// Checked means that Envoy takes every patch, so none is suspected when it refuses a resource.
	Checked bool
}

// Patch is one change.
type Patch struct {
	// Index is its place in the object's configPatches, or -1 for one that the others imply.
	Index     int
	Target    PatchTarget
	Operation PatchOperation
	Match     PatchMatch
	// Value is a message of the target's type, in the wire format. Name is the name in it.
	Value, Name string
	// Domains are those of a virtual host that it adds, in lower case. Unlike Value, they stay if the patch has failed.
	Domains []string
	Effect  PatchEffect
}

// PatchTarget is the type of what a patch changes.
type PatchTarget uint8

// The targets.
const (
	PatchListener PatchTarget = iota
	PatchListenerFilter
	PatchChain
	PatchNetworkFilter
	PatchHTTPFilter
	PatchTable
	PatchVirtualHost
	PatchRoute
	PatchCluster
)

// PatchOperation is what a patch does.
type PatchOperation uint8

// The operations.
const (
	Merge PatchOperation = iota
	// MergeReplacingLists replaces the lists that Merge would add to.
	MergeReplacingLists
	Append
	InsertFirst
	InsertBefore
	InsertAfter
	Replace
	Remove
)

// Merges reports whether it is one of the two ways to merge.
func (o PatchOperation) Merges() bool { return o <= MergeReplacingLists }

// Adds reports whether it adds its value beside what is there.
func (o PatchOperation) Adds() bool { return o >= Append && o <= InsertAfter }

// PatchMatch picks what a patch applies to. A field that is zero matches everything.
type PatchMatch struct {
	// Name and Port are those of the listener, the route table or the cluster.
	Name string
	Port uint32

	Chain, ServerName                         string
	ListenerFilter, NetworkFilter, HTTPFilter string

	PortName, Gateway, VirtualHost, Domain string
	// Route is nil if the patch names no route.
	Route *RoutePick

	Service, Subset string
	// OnlyInbound and OnlyOutbound tell a waypoint's clusters apart, as [Upstream.Outbound] does.
	OnlyInbound, OnlyOutbound bool
}

// RoutePick matches routes.
type RoutePick struct {
	Name   string
	Action RouteAction
}

// RouteAction is what a route does with a request.
type RouteAction uint8

// The actions.
const (
	AnyAction RouteAction = iota
	Forwards
	Redirects
	Answers
)

// PatchEffect is a set of the things that a patch could do to traffic.
type PatchEffect uint8

// The effects.
const (
	// Refuses is for a patch that could refuse what would otherwise pass.
	Refuses PatchEffect = 1 << iota
	// Opens is for one that could let pass what a policy refuses.
	Opens
	// Reroutes is for one that could change which route a request takes, or what that does.
	Reroutes
	// Guards is for one that may be there to keep callers out, so that traffic must not pass without it.
	Guards
	// Rewrites is for an HTTP filter that could change a request.
	Rewrites
)

// Has reports whether the set has any of some effects.
func (e PatchEffect) Has(some PatchEffect) bool { return e&some != 0 }
