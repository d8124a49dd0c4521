// Package finding holds what the derivation has to tell users about their objects. The same findings become
// conditions and Events in a cluster, and warnings everywhere.
package finding

// Finding is one thing to say about an object.
type Finding struct {
	// Type and Holds are the type and status of a condition. With no type, there is no condition.
	Type            string
	Holds           bool
	Reason, Message string
	Severity        Severity
	// Parent is, for a route, the index of the parent that it is about.
	Parent int
}

// Severity says how loudly a finding is told.
type Severity uint8

// The severities.
const (
	// Fine is for an object that does what it says.
	Fine Severity = iota
	// Warning is for one that does not.
	Warning
	// Bypass is for one whose traffic misses the waypoint that should apply policy to it.
	Bypass
)

// Append adds f to list, unless f is zero.
func Append(list []Finding, f Finding) []Finding {
	if f == (Finding{}) {
		return list
	}
	return append(list, f)
}
