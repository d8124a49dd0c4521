package analyze

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// This file checks the names in policies against the workloads that exist.

func (a *analyzer) policies() {
	for key, policy := range a.Policies.Authorizations.All(a.ctx) {
		id, refs := kinds.AuthorizationPolicy.ID(key), policy.Attachment.References
		gateways := a.GatewayProxies().Enforcers(a.ctx, policy.Attachment)
		var workloads []*reach.Workload
		if len(refs) == 0 {
			workloads = a.covered(id, policy.Attachment.Selector, len(gateways.Gateways) > 0)
		}
		// The clients of a gateway have the identities of other CAs, so their names cannot be checked.
		if gateways.Alone || len(refs) == 0 && len(gateways.Gateways) > 0 &&
			!slices.ContainsFunc(workloads, isCaptured) {
			continue
		}
		ports := a.conditions(id, policy)
		a.ztunnelPorts(id, workloads, ports)
		for _, target := range policy.Attachment.Targets() {
			// With several targets, a port may be meant for any one of them.
			if len(refs) == 1 && len(ports) > 0 {
				a.waypointPorts(id, a.portsAt(target), ports)
			}
		}
	}
	for key, policy := range a.Policies.PeerAuthentications.All(a.ctx) {
		if policy.Level == authz.Nowhere {
			continue
		}
		id, ports := kinds.PeerAuthentication.ID(key), portList{}
		for port := range policy.PortModes {
			ports[port] = "spec.portLevelMtls"
		}
		workloads := a.covered(id, policy.Selector, false)
		a.ztunnelPorts(id, workloads, []portList{ports})
		if policy.Level == authz.WorkloadLevel {
			a.outranked(id, workloads)
		}
	}
}

func isCaptured(w *reach.Workload) bool { return w.Captured }

// portList has the ports of one condition, each with its field.
type portList map[uint16]string

// conditions checks the names in a policy, and returns its ports.
func (a *analyzer) conditions(id model.ID, policy *authz.Policy) (ports []portList) {
	for clause, condition := range policy.Conditions {
		listed := portList{}
		for field, value := range clause.Values(condition) {
			switch at := (place{id, field}); {
			case value.Err != nil:
			case condition.Attribute == authz.Principal:
				a.principal(at, value)
			case condition.Attribute == authz.Namespace:
				a.namespace(at, value.Text)
			case condition.Attribute == authz.ServiceAccount:
				a.serviceAccount(at, value.Account.Namespace, value.Account.ServiceAccount)
			case condition.Attribute == authz.DestinationIP && !policy.Attachment.ForWaypoints():
				if service, isClusterIP := a.Entries.ServiceWithIP(a.ctx, value.Block); isClusterIP {
					a.report(at,
						diag.New(diag.NeverMatches, diag.Warning, "this never matches, because it is the cluster "+
							"IP of Service %s, and ztunnel sees the pod's address.", service).
							WithRemedy("Select the pods with spec.selector instead."))
				}
			case condition.Attribute == authz.DestinationPort:
				listed[value.Port] = field
			}
		}
		if len(listed) > 0 {
			ports = append(ports, listed)
		}
	}
	return ports
}

// place is a field of an object.
type place struct {
	id    model.ID
	field string
}

// report adds a diagnostic whose message starts with its field.
func (a *analyzer) report(at place, d diag.Diagnostic) {
	d.Message = at.field + ": " + d.Message
	a.add(at.id, d.At(at.field))
}

// principal leaves a malformed one to the derivation.
func (a *analyzer) principal(at place, value authz.Value) {
	parts := strings.Split(value.Text, "/")
	if len(parts) == 4 && parts[3] == "*" { // Any account of a namespace.
		parts = append(parts[:3], "sa", "*")
	}
	if len(parts) != 5 || parts[1] != "ns" || parts[3] != "sa" || strings.Contains(value.Pattern().Text, "*") {
		return
	}
	switch {
	case parts[0] != "*" && value.InMesh == nil:
		if suggestion := a.suggest("trust domains", parts[0], a.values.TrustDomains); suggestion != "" {
			a.report(at, diag.New(diag.BadPrincipal, diag.Error, "%q is not the mesh's trust domain.", parts[0]).
				WithRemedy(suggestion))
		}
	case strings.HasSuffix(parts[4], "*"):
		a.namespace(at, parts[2])
	default:
		a.serviceAccount(at, parts[2], parts[4])
	}
}

func (a *analyzer) nearNamespace(name string) string {
	return a.suggest("namespaces", name, func() []string { return slices.Collect(maps.Keys(a.accounts)) })
}

func (a *analyzer) namespaceRemedy(name string) string {
	if a.Live() {
		return cmp.Or(a.nearNamespace(name), "Correct the name, or create the namespace.")
	}
	return cmp.Or(a.nearNamespace(name), "Correct the name, or add that namespace's manifests to the input.")
}

func (a *analyzer) namespace(at place, name string) {
	switch {
	case strings.Contains(name, "*") || name == a.mesh.Install.Namespace:
	case a.accounts[name] != nil:
		a.identity(at, model.Key{Namespace: name}, "namespace "+name)
	default:
		d := diag.New(diag.NotFound, a.severityOfAbsence(), "there is no namespace %q.", name)
		if a.nearNamespace(name) != "" {
			d.Severity = diag.Error
		}
		a.report(at, d.WithRemedy(a.namespaceRemedy(name)))
	}
}

func (a *analyzer) serviceAccount(at place, namespace, name string) {
	known := a.accounts[namespace]
	switch _, exists := slices.BinarySearch(known, name); {
	case exists:
		a.identity(at, model.Key{Namespace: namespace, Name: name}, "service account "+namespace+"/"+name)
	case known == nil:
		a.namespace(at, namespace)
	default:
		suggestion := a.suggest("accounts in "+namespace, name, func() []string { return known })
		// An operator or another team's files may create it.
		d := diag.New(diag.NotFound, a.severityOfAbsence(), "namespace %s has no service account %q.", namespace, name)
		if suggestion != "" {
			d.Severity = diag.Error
		}
		a.report(at, d.WithRemedy(cmp.Or(suggestion, "Correct the name, or create the service account.")))
	}
}

// identity reports a caller whose pods are all outside the mesh.
func (a *analyzer) identity(at place, caller model.Key, name string) {
	if inMesh, hasPods := a.hasIdentity[caller]; hasPods && !inMesh {
		a.report(at, diag.New(diag.NeverMatches, diag.Warning, "this never matches, because the pods of %s are "+
			"outside the mesh, and so their calls carry no identity.", name).
			WithRemedy(a.enrolRemedy([]*reach.Workload{a.outsiders[caller]})))
	}
}
