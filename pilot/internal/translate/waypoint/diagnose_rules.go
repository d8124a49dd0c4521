package waypoint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mizzen-mesh/mizzen/internal/diag"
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

// targetPorts lists the ports of a policy's services. It reports false if the policy is for a whole waypoint.
func (t *Translator) targetPorts(ctx *krt.Context, attachment attach.Attachment) (ports []model.ServicePort, _ bool) {
	for _, target := range attachment.Targets() {
		service, isService := target.Service()
		if !isService {
			return nil, false
		}
		ports = append(ports, t.from.Endpoints.Service(ctx, service).Ports...)
	}
	return ports, len(ports) > 0
}

func carriesHTTP(port model.ServicePort) bool { return !port.Traffic().Opaque() }

// issuers is what is known of the tokens that are checked at a policy's targets.
type issuers struct {
	// some is false if no token is checked. Names is complete only if exact is set.
	some, exact bool
	names       []string
}

func (t *Translator) issuersAt(ctx *krt.Context, attachment attach.Attachment) issuers {
	found := issuers{exact: true}
	for _, target := range attachment.Targets() {
		// A policy for a whole waypoint also sees the tokens that are checked for just one of its services.
		if target.Kind == attach.KindGateway && has(ctx, t.usage.authenticating, target.Key) ||
			target.Kind == attach.KindGatewayClass && has(ctx, t.usage.authenticating, anyWaypoint) {
			return issuers{some: true}
		}
	}
	for _, targets := range t.scopesOf(ctx, attachment) {
		for _, authentication := range t.from.Authentications.OnTargets(ctx, targets) {
			for _, rule := range authentication.Rules {
				found.some, found.exact = true, found.exact && rule.Issuer != ""
				found.names = append(found.names, rule.Issuer)
			}
		}
	}
	return found
}

// canIssue reports whether a token of one of the issuers may match a value of requestPrincipals.
func (i issuers) canIssue(pattern authz.Pattern) bool {
	return !i.exact || pattern.Kind == authz.Suffix || pattern.Kind == authz.Present ||
		slices.ContainsFunc(i.names, func(issuer string) bool {
			return strings.HasPrefix(pattern.Text, issuer+"/") || pattern.Matches(issuer+"/")
		})
}

func (t *Translator) diagnoseConditions(ctx *krt.Context, policy *authz.Policy) (list []diag.Diagnostic) {
	ports, known := t.targetPorts(ctx, policy.Attachment)
	numbers := map[uint16]bool{}
	for _, port := range ports {
		numbers[port.Number] = true
	}
	opaque := known && !slices.ContainsFunc(ports, carriesHTTP)
	tokens := sync.OnceValue(func() issuers { return t.issuersAt(ctx, policy.Attachment) })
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
		case ofToken && !tokens().some:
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
			case condition.Attribute == authz.DestinationPort && known && !numbers[value.Port]:
				list = append(list, withPorts(never("no target of the policy has that TCP port"), ports))
			case condition.Attribute == authz.RequestPrincipal && strings.Contains(value.Text, "/") &&
				!tokens().canIssue(value.Pattern()):
				list = append(list, never("the policy's targets accept tokens only from %s", diag.Some(tokens().names)).
					WithRemedy(
						"Write the issuer exactly as in the RequestAuthentication, then a slash and the subject."))
			}
		}
	}
	return diag.Abridge(list)
}

// withPorts lists the ports that could match in the remedy.
func withPorts(d diag.Diagnostic, ports []model.ServicePort) diag.Diagnostic {
	var numbers []string
	for _, port := range ports {
		numbers = append(numbers, strconv.Itoa(int(port.Number)))
	}
	return d.WithRemedy("Use a port of the service, and not a targetPort: " + diag.Some(numbers) + ".")
}
