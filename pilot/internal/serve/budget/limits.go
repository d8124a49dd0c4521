// Package budget bounds what each caller can make a replica hold and do: connections, streams, bytes and processor
// time.
//
// An unauthenticated caller counts as its IP address. Once authenticated, it belongs to a [Class]. No two classes share
// a limit or a queue, so ztunnels and waypoints each have a reserve that nobody else can take. A request for more
// streams or memory than the quota allows is refused. A caller that uses too much processor time is throttled, and
// never refused.
package budget

import "time"

// Class says how far a caller is trusted.
type Class uint8

// The classes, from the most trusted.
const (
	// Trusted is a ztunnel, an account of the system namespace, or a caller of the plaintext port on loopback.
	Trusted Class = iota
	// Waypoint is a proxy that has proved which Gateway it serves.
	Waypoint
	// Pod is any other caller.
	Pod
	// Classes is the number of classes.
	Classes
)

// Kind is a resource that has a quota.
type Kind uint8

// The kinds.
const (
	Connections Kind = iota
	Streams
	// AddressWatches are subscriptions to Workloads and Services, each of which can be as large as the mesh.
	AddressWatches
	// Memory is in bytes. It covers requests, subscribed names, and the resources that are derived for them.
	Memory
	kinds
)

var kindNames = [kinds]string{
	"connections", "streams", "subscriptions to addresses", "MiB of requests and subscriptions",
}

// Quota has a limit for each [Kind]. Zero is no limit.
type Quota [kinds]int

// Limits are those of one class. docs/reference/callers.md states them for operators.
type Limits struct {
	// Caller is for each caller, Namespace for those of one namespace together, and All for the whole class.
	Caller, Namespace, All Quota
	// Request is the size of the largest request.
	Request int
	// Reading bounds the bytes of large requests that the class has in memory. A namespace has a quarter of it.
	Reading int
	// Unsent is how many bytes of responses a caller may leave unread before we stop making more.
	Unsent int
	// Deriving is how many of a caller's new names the graph's writer is given at a time.
	Deriving int
	// Processor is the CPU time that a caller may use. The zero Rate is no limit.
	Processor Rate
}

const mebibyte = 1 << 20

// Defaults are the limits that the control plane runs with.
var Defaults = [Classes]Limits{
	Trusted: {
		Caller: Quota{Connections: 2_000, Streams: 2_000}, All: Quota{Streams: 50_000},
		Request: 256 * mebibyte, Reading: 128 * mebibyte,
	},
	Waypoint: {
		Caller:    Quota{Connections: 16, Streams: 16, AddressWatches: 4, Memory: 128 * mebibyte},
		Namespace: Quota{Connections: 2_500, Streams: 2_500}, All: Quota{Streams: 10_000},
		Request: 32 * mebibyte, Reading: 128 * mebibyte, Unsent: 32 * mebibyte, Deriving: 128,
		Processor: Rate{Burst: 5 * time.Second, PerSecond: 250 * time.Millisecond},
	},
	Pod: { // gRPC's client opens a stream for each of its targets, so one pod can have many.
		Caller:    Quota{Connections: 256, Streams: 256, AddressWatches: 4, Memory: 16 * mebibyte},
		Namespace: Quota{Connections: 10_000, Streams: 10_000}, All: Quota{Streams: 40_000},
		Request: 8 * mebibyte, Reading: 32 * mebibyte, Unsent: 8 * mebibyte, Deriving: 16,
		Processor: Rate{Burst: time.Second, PerSecond: 50 * time.Millisecond},
	},
}

// The processor time that is charged for work which cannot be timed, because gRPC or the graph's writer does it.
const (
	handshakeCost = 500 * time.Microsecond
	streamCost    = 250 * time.Microsecond
	messageCost   = 25 * time.Microsecond
	// readCost is for a byte. It allows for bytes that are all tiny HTTP/2 frames.
	readCost = 50 * time.Nanosecond
	sendCost = 2 * time.Nanosecond
)
