package report

import "time"

// Change says what becomes of a flow.
type Change string

// The changes. A flow that depends on the request can be all three at once, each on its own condition.
const (
	Opened Change = "opened"
	Closed Change = "closed"
	Kept   Change = "kept"
)

// The names in [Sources] that stand for many callers.
const (
	Everyone = "everyone"
	// InMesh is every enrolled workload, and OutsideMesh every other caller, bare addresses included.
	InMesh      = "mesh"
	OutsideMesh = "outside"
	// NamespacePrefix starts the name for all the workloads of a namespace.
	NamespacePrefix = "ns/"
	// OtherAddresses are those that are no workload's, and are in no block that a policy names.
	OtherAddresses = "addresses"
)

// Sources is a set of callers. Each name is a workload, a pod, a block of addresses, or one of the constants.
type Sources struct {
	Names  []string `json:"names"`
	Except []string `json:"except,omitempty"`
}

// Flow is the connections from some callers to some ports of a [Target].
type Flow struct {
	Change Change  `json:"change"`
	From   Sources `json:"from"`
	// Ports are those that it covers, or with AllBut those that it does not.
	Ports  []uint16 `json:"ports"`
	AllBut bool     `json:"allBut,omitempty"`
	// Condition is set if the flow has only some requests, or depends on something that cannot be known.
	Condition
	Plaintext bool `json:"plaintext,omitempty"`
	// Entrance is set if the flow comes in through an ingress gateway. From is then [Internet], or [Everyone] for a
	// gateway with no external address.
	Entrance *Entrance `json:"entrance,omitempty"`
	// Via is the waypoint on the way.
	Via    string `json:"via,omitempty"`
	Reason string `json:"reason"`
	Rules  []Rule `json:"decidedBy,omitempty"`
	// UsedBy and Unused are set in a graph with real traffic. Unused has the names in From that no call has used. A
	// name that is in neither may be in use: the records do not tell, or the flow is yet to be opened.
	UsedBy []Use    `json:"usedBy,omitempty"`
	Unused []string `json:"unused,omitempty"`
}

// Use is one caller's allowed calls to the ports of a [Flow]. They are not checked against its condition.
type Use struct {
	// As is the name in the flow's sources that takes in the caller.
	As     string `json:"as"`
	Caller string `json:"caller"`
	Count  int64  `json:"count"`
}

// Entrance is what the callers of an ingress gateway ask for.
type Entrance struct {
	// Gateway is NAME.NAMESPACE.
	Gateway string `json:"gateway"`
	Scheme  string `json:"scheme"`
	// Hostname may start with a wildcard, and "*" stands for all. It leaves out the hostnames of narrower entrances.
	Hostname string `json:"hostname"`
	Port     uint16 `json:"port"`
}

// URL has no path.
func (e Entrance) URL() string { return URL(e.Scheme, e.Hostname, e.Port) }

// Target is a workload or a service, and the flows to it.
type Target struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Workload is the target itself, or the one workload behind it. It is empty for a service with several.
	Workload string `json:"workload,omitempty"`
	// Pods is set if the flows are to only some pods of the workload.
	Pods  []string `json:"pods,omitempty"`
	Flows []Flow   `json:"flows"`
}

// Move is some pods of a workload that enter or leave the mesh.
type Move struct {
	Workload string   `json:"workload"`
	Pods     []string `json:"pods"`
}

// Preview is what a change would do.
type Preview struct {
	Targets  []Target `json:"targets"`
	Entering []Move   `json:"entering"`
	Leaving  []Move   `json:"leaving"`
	// Warnings are those that the control plane would newly give.
	Warnings []string `json:"warnings,omitempty"`
}

// Count returns the number of flows with a change.
func (p *Preview) Count(change Change) (n int) {
	for _, target := range p.Targets {
		for _, flow := range target.Flows {
			if flow.Change == change {
				n++
			}
		}
	}
	return n
}

// Graph is who may reach whom.
type Graph struct {
	// Difference is set if flows may be opened or closed, and not only kept.
	Difference bool     `json:"difference"`
	Nodes      []Node   `json:"nodes"`
	Targets    []Target `json:"targets"`
	// Observed is set if real traffic is drawn too.
	Observed *Observed `json:"observed,omitempty"`
}

// Node is a workload, or a service that is more than a way to its workloads.
type Node struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Service   bool   `json:"service,omitempty"`
	// Exposed marks a service that an ingress gateway leads to.
	Exposed bool `json:"exposed,omitempty"`
	// Enrolled says whether a workload's pods are all in the mesh.
	Enrolled bool   `json:"enrolled,omitempty"`
	Identity string `json:"identity,omitempty"`
	// Pods lists a workload's pods if some flow names them one by one.
	Pods []string `json:"pods,omitempty"`
	// Backends are the workloads behind a service.
	Backends []string `json:"backends,omitempty"`
}

// CalledAddresses is the end of the [Calls] that go to addresses of no workload or service.
const CalledAddresses = "called-addresses"

// Observed is the real traffic in a [Graph].
type Observed struct {
	// First and Last are zero if no record has a time.
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	Calls []Calls   `json:"calls"`
	// Others are the ends of calls that are neither nodes nor addresses.
	Others []Other `json:"others,omitempty"`
	// UnusedRules are the ALLOW rules that decide only unused flows.
	UnusedRules []Rule `json:"unusedRules,omitempty"`
	// Gaps say what could not be seen. What is marked unused may have been used there.
	Gaps []string `json:"gaps,omitempty"`
}

// Other is a proxy, a plain Service, a service account, or a workload that has gone.
type Other struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	// Role is "gateway" or "waypoint" for a proxy.
	Role string `json:"role,omitempty"`
}

// Calls is the connections and requests between two ends that fared alike.
type Calls struct {
	// From and To each name a [Node], an [Other] or some addresses.
	From string `json:"from"`
	To   string `json:"to"`
	// Verdict is "allowed", "refused" or "failed".
	Verdict   string `json:"verdict"`
	Plaintext bool   `json:"plaintext,omitempty"`
	Count     int64  `json:"count"`
	// ServerErrors counts the allowed calls that were answered with a status of 500 or more.
	ServerErrors int64     `json:"serverErrors,omitempty"`
	Last         time.Time `json:"last,omitzero"`
	// Via is a waypoint that some of them went through.
	Via string `json:"via,omitempty"`
	// Ports, Requests and Addresses have the few that are most frequent.
	Ports     []uint16 `json:"ports,omitempty"`
	Requests  []string `json:"requests,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	// Reason and Rules say why the latest was refused or failed.
	Reason string `json:"reason,omitempty"`
	Rules  []Rule `json:"decidedBy,omitempty"`
}
