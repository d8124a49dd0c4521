package extension

import (
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
)

// ForRequests returns those of a list that a chain for HTTP runs. As in Istio, that has the ones for connections too at
// a gateway, and not at a waypoint.
func ForRequests(list []ir.Extension, atGateway bool) (filters []ir.Filter) {
	for _, e := range list {
		if atGateway || !e.Network {
			filters = append(filters, e)
		}
	}
	return filters
}

// ForConnections returns those of a list that a TCP chain runs.
func ForConnections(list []ir.Extension) (run []ir.Extension) {
	for _, e := range list {
		if e.Network && e.Refusal == "" {
			run = append(run, e)
		}
	}
	return run
}

// RefuseConnections adds a rule for each of a list that a TCP chain should run and cannot.
func RefuseConnections(list []ir.Extension, rules *istioapi.Authorizer) {
	for _, e := range list {
		if e.Network && e.Refusal != "" {
			rules.Refuse(e.Source.String()+" "+e.Refusal, e.Source, ir.Always)
		}
	}
}
