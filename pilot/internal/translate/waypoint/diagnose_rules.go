package waypoint

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports the rules of an AuthorizationPolicy that cannot match at the targets that the policy has.

// scopesOf has, for each place where a policy is enforced, all the targets whose policies apply there.
func (t *Translator) scopesOf(ctx *krt.Context, attachment attach.Attachment) (scopes [][]attach.Target) {
	for _, target := range attachment.Targets() {
		if target.Kind == attach.KindGatewayClass {
			scopes = append(scopes, []attach.Target{target})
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
	tokens := sync.OnceValue(func() *issuers { return t.issuersAt(ctx, policy.Attachment) })
	for clause, condition := range policy.Conditions {
		field, ofToken := "spec."+clause.Path, condition.Attribute.OfToken()
		switch {
		case opaque && condition.Attribute.NeedsHTTP():
			outcome := "never matches"
			if policy.Action != authz.Allow {
				outcome = "matches every connection"
			}
			list = append(list, diag.New(diag.NeverMatches, diag.Warning,
				"%s: the test of %s %s, because no port of the policy's targets carries HTTP.", field, condition.Name(),
				outcome).At(field).WithRemedy(declareHTTP))
			continue
		case ofToken && !tokens().unknown && len(tokens().names) == 0:
			list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s tests %s, but no request has a valid "+
				"token, because no RequestAuthentication applies to the policy's targets.", field, condition.Name()).
				At(field).WithRemedy("Add a RequestAuthentication with the same targetRefs.").Quietly())
			continue
		}
		for field, value := range clause.Values(condition) {
			never := func(format string, args ...any) diag.Diagnostic {
				return diag.New(diag.NeverMatches, diag.Warning, "%s: %.100q never matches, because %s.", field,
					value.Text, fmt.Sprintf(format, args...)).At(field).Quietly()
			}
			switch {
			case value.Err != nil:
			case condition.Attribute == authz.DestinationPort && known && !numbers()[value.Port]:
				list = append(list, never("no target of the policy has that TCP port").WithRemedy(portRemedy()))
			case ofToken && tokens().ruleOut(condition, value.Pattern()):
				list = append(list,
					never("the policy's targets accept tokens only from %.300s", diag.Some(tokens().names)).
						WithRemedy("Write the issuer exactly as it is in the RequestAuthentication."))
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
