package ingress

import (
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports what gateways make of the policies that apply to them.

func readsHTTP(p podPort) bool { return p.http }
func isStream(p podPort) bool  { return !p.http }
func hasTLS(p podPort) bool    { return p.tls }
func verifies(p podPort) bool  { return p.Verified }

// DiagnoseAuthorization is for a policy that nothing but gateways enforces. It gives the policy a condition of a type.
func (t *Translator) DiagnoseAuthorization(
	ctx *krt.Context, policy *authz.Policy, e Enforcers, condition string,
) []diag.Diagnostic {
	providers := t.from.Upstreams.Authorizers(ctx)
	head, unasked := diag.Holds(condition, "Accepted",
		istioapi.Effect(policy)+e.String()+"."), providers.Diagnose(policy)
	notes := slices.Concat(unasked, e.closedPorts(policy, providers), e.notes(policy))
	if len(notes) > 0 {
		head.Status.Reason = "UnsupportedValue"
	} else if !e.lack(isStream) {
		notes = (&istioapi.Authorizer{Enforcer: istioapi.TLS, Edge: true, Providers: providers}).Remark(policy)
	}
	if policy.Unreadable != "" || unasked != nil {
		head.Status.Holds, head.Message = false, ""
	}
	list := diag.In(condition, append([]diag.Diagnostic{head}, notes...)...)
	if !head.Status.Holds {
		return list
	}
	scopes := make([]authz.Scope, len(e.profiles))
	for i, p := range e.profiles {
		scopes[i] = p.scope
	}
	return slices.Concat(list, e.diagnoseConditions(policy), t.from.Policies.DiagnoseOverride(ctx, policy, scopes))
}

// Besides has what to add to ztunnel's condition, for a policy that gateways enforce as well.
func (t *Translator) Besides(ctx *krt.Context, policy *authz.Policy, e Enforcers) []diag.Diagnostic {
	if !policy.Enforced() {
		return []diag.Diagnostic{{Message: "It is logged at " + e.String() + "."}}
	}
	providers := t.from.Upstreams.Authorizers(ctx)
	return slices.Concat([]diag.Diagnostic{{Message: "It also applies at " + e.String() + "."}},
		providers.Diagnose(policy), e.closedPorts(policy, providers))
}

// closedPorts reports the ports on which a policy's provider cannot be asked.
func (e Enforcers) closedPorts(policy *authz.Policy, providers istioapi.Providers) []diag.Diagnostic {
	var closed []string
	judged := map[podPort]bool{}
	for _, p := range e.profiles {
		for _, port := range p.ports {
			if port.http || port.off || judged[port] || len(judged) >= maxJudged {
				continue
			}
			judged[port] = true
			a := istioapi.Authorizer{Enforcer: istioapi.TCP, Port: port.Port, Edge: true, Providers: providers}
			if port.tls {
				a.Enforcer = istioapi.TLS
			}
			// A rule about the server name can keep to the HTTPS listeners of a port.
			if a.ClosesPort(policy) && !a.ReadsServerName {
				closed = append(closed, strconv.Itoa(int(port.Port)))
			}
		}
	}
	return istioapi.ClosedPorts(policy, closed)
}

func (Enforcers) authorizer(enforcer istioapi.Enforcer) *istioapi.Authorizer {
	return &istioapi.Authorizer{Enforcer: enforcer, Edge: true}
}

// notes has each way in which the gateways do not do as a policy says.
func (e Enforcers) notes(policy *authz.Policy) []diag.Diagnostic {
	enforcer := istioapi.HTTP
	if e.lack(readsHTTP) {
		enforcer = istioapi.TLS
	}
	return slices.Concat(diag.Abridge(e.authorizer(enforcer).Add(policy)), policy.UnmatchableAtGateway(),
		policy.DiagnoseDryRun())
}

func (e Enforcers) diagnoseConditions(policy *authz.Policy) (list []diag.Diagnostic) {
	noHTTP, noTLS, anonymous := e.lack(readsHTTP), e.lack(hasTLS), e.lack(verifies)
	name, tokens, ports := e.String(), sync.OnceValue(e.Issuers), sync.OnceValue(e.ports)
	for clause, condition := range policy.Conditions {
		absent := func(what, remedy string) {
			field := "spec." + clause.Path
			list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s tests %s, but no client has %s.", field,
				condition.Name(), fmt.Sprintf(what, name)).At(field).WithRemedy(remedy).Quietly())
		}
		switch attribute := condition.Attribute; {
		case attribute.OfIdentity() && anonymous:
			absent("an identity, because no listener of %s verifies client certificates",
				"Demand certificates in the Gateway's spec.tls.frontend, or test remoteIpBlocks or a token instead.")
		case attribute == authz.ServerName && noTLS:
			absent("a server name, because no listener of %s uses TLS", "Test hosts instead.")
		case attribute.OfToken() && !noHTTP:
			list = append(list, tokens().Diagnose(clause, condition)...)
		case attribute == authz.DestinationPort:
			list = append(list, ports().diagnose(name, clause, condition)...)
		}
	}
	return diag.Abridge(list)
}

// portSet has the ports of some gateways' pods, and for each port that clients use the one that it leads to.
type portSet struct {
	own     map[uint16]bool
	targets map[uint16]uint16
	// listed names the pods' ports, for a message.
	listed string
}

func (e Enforcers) ports() portSet {
	s := portSet{own: map[uint16]bool{}, targets: map[uint16]uint16{}}
	var numbers []string
	for _, p := range e.profiles {
		for _, port := range p.ports {
			s.own[port.Port], s.targets[port.called] = true, max(s.targets[port.called], port.Port)
			numbers = append(numbers, strconv.Itoa(int(port.Port)))
		}
	}
	s.listed = diag.Some(numbers)
	return s
}

func (s portSet) diagnose(gateways string, clause authz.Clause, condition authz.Condition) (list []diag.Diagnostic) {
	named := map[uint16]bool{}
	for _, value := range clause.Values(condition) {
		named[value.Port] = true
	}
	for field, value := range clause.Values(condition) {
		switch target := s.targets[value.Port]; {
		case value.Err != nil || len(s.own) == 0 || s.own[value.Port]:
		case target == 0:
			list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s: %q never matches, because no listener "+
				"of %s is on that port.", field, value.Text, gateways).At(field).
				WithRemedy("Use a port of the gateway's pods, and not of a backend: "+s.listed+".").Quietly())
		case !named[target]: // A list that has the target port too does its job.
			list = append(list, diag.New(diag.WrongPort, diag.Error, "%s: %d is a listener's port, but a policy at %s "+
				"sees the pod's port.", field, value.Port, gateways).At(field).
				WithRemedy(fmt.Sprintf("Use the target port, %d.", target)))
		}
	}
	return list
}

// DiagnoseAuthentication is for a RequestAuthentication that nothing but gateways applies.
func (e Enforcers) DiagnoseAuthentication() []diag.Diagnostic {
	if !e.lack(readsHTTP) {
		return nil
	}
	return []diag.Diagnostic{diag.NoEffect("spec", "No token is checked, because no listener of %s reads HTTP.", e).
		WithRemedy("Use a listener with protocol HTTP or HTTPS.")}
}
