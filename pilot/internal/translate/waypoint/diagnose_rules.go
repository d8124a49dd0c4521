package waypoint

import (
	"slices"
	"strconv"
	"sync"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the rules of an AuthorizationPolicy that cannot match at the targets that the policy has.

// scopesOf has, for each place where a policy is enforced, all the targets whose policies apply there.
func (t *Translator) scopesOf(ctx *krt.Context, attachment attach.Attachment) (scopes [][]attach.Target) {
	for _, target := range attachment.Targets() {
		if target.Kind == attach.KindGatewayClass ||
			target.Kind == attach.KindGateway && t.from.Gateways.IsGateway(ctx, target.Key) {
			scopes = append(scopes, []attach.Target{target})
			continue
		}
		service, isService := target.Service()
		if !isService {
			service = model.ServiceRef{}
		}
		for _, gateway := range t.from.Waypoints.Enforcers(ctx, target) {
			scopes = append(scopes, t.from.Waypoints.TargetsOf(ctx, gateway, service))
		}
	}
	return scopes
}

// targetPorts lists the ports of a policy's services. It reports false if the policy is for a whole waypoint, or if
// they are more than a waypoint serves for one service.
func (t *Translator) targetPorts(ctx *krt.Context, attachment attach.Attachment) (ports []model.ServicePort, _ bool) {
	for _, target := range attachment.Targets() {
		service, isService := target.Service()
		if !isService {
			return nil, false
		}
		ports = append(ports, t.from.Endpoints.Service(ctx, service).Ports...)
		if len(ports) > limit.WaypointPorts {
			return nil, false
		}
	}
	return ports, len(ports) > 0
}

func carriesHTTP(port model.ServicePort) bool { return !port.Traffic().Opaque() }

func (t *Translator) diagnoseConditions(ctx *krt.Context, policy *authz.Policy) (list []diag.Diagnostic) {
	ports, known := t.targetPorts(ctx, policy.Attachment)
	numbers := sync.OnceValue(func() map[uint16]bool {
		numbers := map[uint16]bool{}
		for _, port := range ports {
			numbers[port.Number] = true
		}
		return numbers
	})
	portRemedy := sync.OnceValue(func() string { return rightPorts(ports) })
	opaque := known && !slices.ContainsFunc(ports, carriesHTTP)
	tokens := sync.OnceValue(func() *istioapi.Issuers { return t.issuersAt(ctx, policy.Attachment) })
	for clause, condition := range policy.Conditions {
		field := "spec." + clause.Path
		switch {
		case opaque && condition.Attribute.NeedsHTTP():
			outcome := "never matches"
			if policy.Action != authz.Allow {
				outcome = "matches every connection"
			}
			list = append(list, diag.New(diag.NeverMatches, diag.Warning,
				"%s: the test of %s %s, because no port of the policy's targets carries HTTP.", field, condition.Name(),
				outcome).At(field).WithRemedy(declareHTTP))
		case condition.Attribute.OfToken():
			list = append(list, tokens().Diagnose(clause, condition)...)
		case condition.Attribute == authz.DestinationPort && known:
			for field, value := range clause.Values(condition) {
				if value.Err == nil && !numbers()[value.Port] {
					list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s: %.100q never matches, because "+
						"no target of the policy has that TCP port.", field, value.Text).At(field).
						WithRemedy(portRemedy()).Quietly())
				}
			}
		}
	}
	return diag.Abridge(list)
}

func rightPorts(ports []model.ServicePort) string {
	var numbers []string
	for _, port := range ports {
		numbers = append(numbers, strconv.Itoa(int(port.Number)))
	}
	return "Use a port of the service, and not a targetPort: " + diag.Some(numbers) + "."
}
