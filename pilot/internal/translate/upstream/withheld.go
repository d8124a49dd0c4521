package upstream

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/locality"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Withheld says why a proxy is kept from some ready endpoints. It is for explaining a mesh.
type Withheld struct {
	// By is the object to change.
	By model.ID
	// Cause is a clause that names the rule.
	Cause string
}

// Withheld explains what [Translator.Cluster] and [Translator.Endpoints] leave out of an upstream.
func (t *Translator) Withheld(
	ctx *krt.Context, w ir.Proxy, u ir.Upstream, clientCertificate *ir.Secret,
) (found []Withheld) {
	if u.Scheme != "" {
		return nil
	}
	if t.ThroughWaypoint(ctx, w, u).IsValid() {
		return nil
	}
	ruleID, serviceID := t.ruleID(ctx, w, u), attach.ServiceID(u.Service)
	a := t.applied(ctx, w, u)
	if a.Undefined {
		return []Withheld{{serviceID, fmt.Sprintf("no DestinationRule for %s has a subset %s", u.Hostname, u.Subset)}}
	}
	policy := a.Policy
	if !t.possible(ctx, w, u, a) {
		if sentences := a.Obstacles(); sentences != nil {
			return []Withheld{{ruleID, ruleID.String() + " cannot be applied. " +
				strings.TrimSuffix(sentences[0], ".")}}
		}
		return []Withheld{{ruleID, t.refuseCertificate(ctx, w.Gateway(), u.Service, a.Rule, policy)}}
	}

	if _, withheld := t.tls(ctx, w, u, policy, clientCertificate); withheld.Cause != "" {
		return []Withheld{withheld}
	}
	needsTunnel := func(what string) Withheld {
		return Withheld{ruleID, fmt.Sprintf("%s sets tls.mode ISTIO_MUTUAL, and %s is not in the mesh", ruleID, what)}
	}
	ownPort := func(what string) Withheld {
		return Withheld{serviceID, what + " uses port 15000, 15004 or 15020. These are the waypoint's own admin " +
			"ports, so it connects to them only through a tunnel"}
	}
	service, author := t.from.Endpoints.Service(ctx, u.Service).
		Subset(a.Labels), t.tenantOf(ctx, w.Gateway(), u.Service)
	_, canTunnel := t.discovery(ctx, w, u, service, locality.Setting{}).(ir.Listed)
	if port, _ := service.Port(u.Port); !canTunnel && istioapi.NeedsTunnel(policy) {
		return []Withheld{needsTunnel(u.Hostname)}
	} else if !canTunnel && ReachesProxy(port) {
		return []Withheld{ownPort(serviceID.String())}
	}
	if service.Entry != nil && (service.Entry.Passthrough() || ResolvesRequests(service)) {
		return nil
	}
	names := t.altNames(ctx, author, service)
	for _, e := range t.from.Endpoints.Ready(ctx, service, u.Hostname, u.Port) {
		switch cause := t.refuseEndpoint(ctx, author, names, e); {
		case cause != "":
			cause = strings.Join(append([]string{cause}, names.refused...), "; ")
			found = append(found, Withheld{
				serviceID, fmt.Sprintf("%s, and %s %s", sharing(w), describeEndpoint(e), cause),
			})
		case !e.Tunnel && istioapi.NeedsTunnel(policy):
			found = append(found, needsTunnel(describeEndpoint(e)))
		case !e.Tunnel && isProxyPort(e.Port):
			found = append(found, ownPort(describeEndpoint(e)))
		case e.Tunnel && !canTunnel:
			found = append(found, Withheld{serviceID, fmt.Sprintf("%s needs a tunnel, which the waypoint cannot open "+
				"while other endpoints of %s are DNS names", describeEndpoint(e), serviceID)})
		}
	}
	slices.SortFunc(found, func(a, b Withheld) int { return strings.Compare(a.Cause, b.Cause) })
	return found
}

// sharing says why a proxy confines its tenants.
func sharing(w ir.Proxy) string {
	if w.Ingress {
		return "a gateway keeps each Service to the endpoints of its own namespace"
	}
	return fmt.Sprintf("waypoint %s is shared by several namespaces", w.Gateway())
}
