package waypoint

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Accepted is the type of the condition that says whether a waypoint enforces an AuthorizationPolicy.
const Accepted = "WaypointAccepted"

// The reasons of [Accepted].
const (
	reasonAccepted    = "Accepted"
	reasonPartly      = "PartiallyInvalid"
	reasonInvalid     = "Invalid"
	reasonNotFound    = "TargetNotFound"
	reasonNotBound    = "AncestorNotBound"
	reasonUnsupported = "UnsupportedValue"
)

// DiagnoseAuthorization gives the condition of a policy that has targetRefs.
func (t *Translator) DiagnoseAuthorization(ctx *krt.Context, policy *authz.Policy) []diag.Diagnostic {
	head, providers := t.diagnoseTargets(ctx, policy.Attachment), t.from.Upstreams.Authorizers(ctx)
	head.Message = strings.Replace(head.Message, istioapi.EnforcedBy, istioapi.Effect(policy), 1)
	unasked := providers.Diagnose(policy)
	notes := slices.Concat(unasked, t.closedPorts(ctx, policy), t.authorizationNotes(ctx, policy))
	if len(notes) > 0 && head.Status.Reason == reasonAccepted {
		head.Status.Reason = reasonUnsupported
	}
	if policy.Unreadable != "" || unasked != nil {
		head.Status.Holds = false
	}
	if len(notes) == 0 && head.Status.Holds {
		notes = (&istioapi.Authorizer{Enforcer: istioapi.TLS, Providers: providers}).Remark(policy)
	}
	list := diag.In(Accepted, append([]diag.Diagnostic{head}, notes...)...)
	if !head.Status.Holds {
		return list
	}
	var scopes []authz.Scope
	for _, targets := range t.scopesOf(ctx, policy.Attachment) {
		scopes = append(scopes, authz.Scope{Targets: targets})
	}
	return slices.Concat(list, t.diagnoseIdle(ctx, policy.Attachment), t.diagnoseConditions(ctx, policy),
		t.from.Policies.DiagnoseOverride(ctx, policy, scopes))
}

// diagnoseIdle reports the targets that are waypoints with no traffic.
func (t *Translator) diagnoseIdle(ctx *krt.Context, attachment attach.Attachment) (list []diag.Diagnostic) {
	for _, target := range attachment.Targets() {
		var d diag.Diagnostic
		switch {
		case target.Kind == attach.KindGatewayClass && !t.from.Waypoints.AnyIn(ctx, metav1.NamespaceAll):
			d = diag.New(diag.NeedsWaypoint, diag.Warning,
				"This policy has no effect, because the mesh has no waypoint.")
		case target.Kind == attach.KindGateway && !has(ctx, t.usage.gateways, target.Key):
			if _, exists := t.from.Inputs.Gateways.Fetch(ctx, target.Key); !exists ||
				t.from.Gateways.IsGateway(ctx, target.Key) {
				continue
			}
			d = diag.New(diag.NeedsWaypoint, diag.Warning, "This policy has no effect at waypoint %s, "+
				"because no service or workload uses that waypoint.", target.Key).WithRemedy(bindRemedy(target.Key))
		default:
			continue
		}
		list = append(list, d.At("spec.targetRefs").Quietly())
	}
	return diag.Abridge(list)
}

// closedPorts reports the ports of a policy's services on which its provider cannot be asked.
func (t *Translator) closedPorts(ctx *krt.Context, policy *authz.Policy) []diag.Diagnostic {
	if policy.Action != authz.Custom {
		return nil
	}
	streams := map[stream]bool{}
	for _, target := range policy.Attachment.Targets() {
		if service, is := target.Service(); is {
			for _, s := range streamsOf(t.from.Endpoints.Service(ctx, service).Ports) {
				streams[s] = true
			}
			continue
		}
		if target.Kind == attach.KindGatewayClass {
			target.Key = anyWaypoint
		}
		for use := range t.usage.streams.Fetch(ctx, target.Key) {
			streams[use.stream] = true
		}
	}
	closed := map[bool][]uint16{}
	for s := range streams {
		a := istioapi.Authorizer{Enforcer: s.enforcer, Port: s.number, Providers: t.from.Upstreams.Authorizers(ctx)}
		if a.ClosesPort(policy) {
			closed[s.declared] = append(closed[s.declared], s.number)
		}
	}
	list := istioapi.ClosedPorts(policy, inOrder(closed[true]))
	if ports := inOrder(closed[false]); ports != nil {
		list = append(list, diag.Differs("spec.rules", "Port %s has no declared protocol. A connection there that is "+
			"not HTTP is refused if this policy's rules match it, since the provider %q is asked in HTTP. Istio lets "+
			"it pass.", diag.Some(ports), policy.Provider).
			WithRemedy("Declare the port's protocol, or limit each rule to the HTTP ports with to.operation.ports."))
	}
	return list
}

func inOrder(ports []uint16) (texts []string) {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		texts = append(texts, strconv.Itoa(int(port)))
	}
	return texts
}

// authorizationNotes has each way in which a waypoint would not do as a policy says.
func (t *Translator) authorizationNotes(ctx *krt.Context, policy *authz.Policy) []diag.Diagnostic {
	// A test that works only on TLS, as connection.sni does, is no fault if a target may have a port for TLS.
	onTLS := map[string]bool{}
	for _, d := range (&istioapi.Authorizer{Enforcer: istioapi.TLS}).Add(policy) {
		onTLS[d.Field] = true
	}
	ports, known := t.targetPorts(ctx, policy.Attachment)
	mayBeTLS := !known || slices.ContainsFunc(ports, func(p model.ServicePort) bool { return p.Traffic() == model.TLS })
	notes := (&istioapi.Authorizer{Enforcer: istioapi.HTTP}).Add(policy)
	notes = slices.DeleteFunc(notes, func(d diag.Diagnostic) bool { return mayBeTLS && !onTLS[d.Field] })
	return diag.Standalone(slices.Concat(diag.Abridge(notes), policy.Unmatchable(), policy.DiagnoseDryRun())...)
}

// DiagnoseAuthentication says in what ways a RequestAuthentication does not do what it says.
func (t *Translator) DiagnoseAuthentication(
	ctx *krt.Context, _ model.Key, a *istioapi.Authentication,
) []diag.Diagnostic {
	gateways := t.from.Gateways.Enforcers(ctx, a.Attachment)
	if !a.Attachment.ForWaypoints() && len(gateways.Gateways) == 0 {
		d := diag.New(diag.NeedsWaypoint, diag.Error,
			"This object has no effect: ztunnel checks no tokens, and a waypoint ignores objects with no targetRefs.")
		return diag.Standalone(d.At("spec.targetRefs").
			WithRemedy("Name an ingress gateway, or a Service with a waypoint, in targetRefs."))
	}
	list := append(diag.Standalone(slices.Clone(a.Diagnostics)...), t.diagnoseKeyServers(ctx, a)...)
	list = append(list, t.from.Telemetry.DiagnoseTokens(ctx, a.Rules)...)
	if gateways.Alone || !a.Attachment.ForWaypoints() {
		return append(list, gateways.DiagnoseAuthentication()...)
	}
	if targets := t.diagnoseTargets(ctx, a.Attachment); targets.Severity != diag.None {
		targets.Status = diag.Status{} // This kind has no condition of its own.
		return append(list, targets)
	}
	if ports, known := t.targetPorts(ctx, a.Attachment); known && !slices.ContainsFunc(ports, carriesHTTP) {
		list = append(list, diag.NoEffect("spec.targetRefs",
			"No token is checked, because no port of this object's targets carries HTTP.").WithRemedy(declareHTTP))
	}
	return append(list, t.diagnoseIdle(ctx, a.Attachment)...)
}

// diagnoseKeyServers reports the rules whose keys a proxy cannot fetch, or fetches without its identity.
func (t *Translator) diagnoseKeyServers(ctx *krt.Context, a *istioapi.Authentication) (list []diag.Diagnostic) {
	gateways := t.enforcers(ctx, a.Attachment)
	for _, rule := range a.Rules {
		if rule.Remote == nil {
			continue
		}
		if server := rule.Remote.Upstream; t.lacksKeyServer(ctx, server) {
			field := fmt.Sprintf("spec.jwtRules[%d].jwksUri", rule.Rule)
			list = append(list, diag.New(diag.NotFound, diag.Warning, "%s: the Service %s has no TCP port %d, "+
				"so no keys can be fetched, and this issuer's tokens are refused.", field, server.Hostname,
				server.Port).
				At(field).Quietly())
		}
		for _, gateway := range gateways {
			if _, grant := t.from.Upstreams.KeyServer(ctx, gateway, rule); grant != "" {
				field := fmt.Sprintf("spec.jwtRules[%d].jwksUri", rule.Rule)
				shared := "is shared"
				if t.from.Gateways.IsGateway(ctx, gateway) {
					shared = "counts as shared"
				}
				list = append(list, diag.Differs(field, "%s: %s %s %s, so it fetches these keys in plaintext and "+
					"without its identity. To fetch them through the mesh it needs %s.", field, t.wordFor(ctx, gateway),
					gateway, shared, grant))
				break
			}
		}
	}
	return diag.Abridge(list)
}

// lacksKeyServer reports whether a server has the name of a Service that lacks its port. A name with no Service at all
// may be that of an ExternalName Service, which the mesh does not read.
func (t *Translator) lacksKeyServer(ctx *krt.Context, server ir.Upstream) bool {
	return slices.ContainsFunc(new(t.from.Upstreams.ClusterNames(server.Hostname))[:], func(name string) bool {
		key, _ := t.from.Settings.ServiceAt(name)
		service, exists := t.from.Inputs.Services.Fetch(ctx, key)
		_, hasPort := t.from.Endpoints.Service(ctx, model.ServiceRef{Key: key}).Port(server.Port)
		return exists && len(service.VIPs) > 0 && !hasPort
	})
}

// diagnoseTargets starts the condition [Accepted]: it says who enforces a policy, or why nobody does.
func (t *Translator) diagnoseTargets(ctx *krt.Context, attachment attach.Attachment) diag.Diagnostic {
	var enforcers, causes []string
	failure, allAbsent := "", true
	remedy := "Bind each target to a waypoint with the label " + config.LabelUseWaypoint +
		". If there is no waypoint yet, create one with istioctl waypoint apply."
	for _, ref := range attachment.References {
		if service, isService := ref.Service(); isService {
			_, own := t.from.Waypoints.Missed(ctx, service)
			remedy = cmp.Or(own, remedy)
		} else if len(attachment.References) == 1 {
			remedy = "Target a waypoint, an ingress gateway, or a service that is bound to a waypoint."
		}
		if reason, text := t.enforcerOf(ctx, ref); reason == reasonAccepted {
			enforcers = append(enforcers, text)
		} else {
			failure, causes = reason, append(causes, text)
			allAbsent = allAbsent && reason == reasonNotFound
		}
	}
	slices.Sort(enforcers)
	summary := "This policy is not enforced"
	switch {
	case len(causes) == 0:
		return diag.Holds(Accepted, reasonAccepted,
			istioapi.EnforcedBy+strings.Join(slices.Compact(enforcers), " and ")+".")
	case len(enforcers) > 0:
		failure, summary = reasonPartly, summary+" on some of its targets"
	case len(causes) > 1:
		failure = reasonInvalid
	}
	d := diag.New(diag.NotFound, diag.Error, "%s: %s.", summary, strings.Join(causes, "; "))
	if !allAbsent {
		d.Code, d.Remedy = diag.NeedsWaypoint, remedy
	}
	return d.At("spec.targetRefs").Sets(Accepted, len(enforcers) > 0, failure)
}

// enforcerOf says who enforces a policy on one target, or why nobody does.
func (t *Translator) enforcerOf(ctx *krt.Context, ref attach.Reference) (reason, text string) {
	if ref.Err != nil {
		return reasonInvalid, ref.Err.Error()
	}
	if ref.Kind == attach.KindGatewayClass {
		if root := t.from.Settings.Fetch(ctx).Root; ref.Key != (model.Key{
			Namespace: root, Name: config.WaypointClass,
		}) {
			return reasonInvalid, fmt.Sprintf("only GatewayClass %s can be a target, and only from namespace %s",
				config.WaypointClass, root)
		}
		return reasonAccepted, "every waypoint"
	}
	key := ref.Key
	if service, isService := ref.Service(); isService {
		binding := t.from.Waypoints.ForService(ctx, service)
		switch missed, _ := t.from.Waypoints.Missed(ctx, service); {
		case len(t.from.Endpoints.Service(ctx, service).Ports) == 0:
			return reasonNotFound, ref.String() + " does not exist, or has no TCP port"
		case !binding.Bound():
			return reasonNotBound, ref.String() + " is not bound to a waypoint"
		case missed != "":
			return reasonNotBound, ref.String() + " " + missed
		}
		key = binding.Gateway
	}
	switch gateway, exists := t.from.Inputs.Gateways.Fetch(ctx, key); {
	case !exists:
		return reasonNotFound, ref.String() + " does not exist"
	case ref.Kind == attach.KindGateway && t.from.Gateways.IsGateway(ctx, key):
		return reasonAccepted, "gateway " + key.String()
	case attach.RoleOf(ctx, t.from.Inputs, gateway) != attach.OwnWaypoint:
		return reasonInvalid, fmt.Sprintf("Gateway %s is of class %s, for which Mizzen configures no proxy", key,
			gateway.Class)
	}
	return reasonAccepted, "waypoint " + key.String()
}
