package upstream

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file keeps apart the namespaces that share a waypoint. An ingress gateway always counts as shared. Each of them
// admits the waypoint's identity to its pods, so one rule holds: for an object of one namespace, the waypoint completes
// a tunnel only with a server that proves an identity of that namespace, or one that a ReferenceGrant opens to it.
// Envoy checks that in the TLS handshake, so it does not matter how the address was found. The tests of addresses here
// only add to that rule, for plaintext.

// tenant is the author of an object that a waypoint acts on.
type tenant struct {
	model.Referrer
	// guest means that the waypoint is in another namespace.
	guest bool
	// confined is false only if the waypoint is the tenant's own and admits no other namespace.
	confined bool
}

func (t *Translator) tenant(ctx *krt.Context, gateway model.Key, from model.Referrer) tenant {
	guest := from.Namespace != gateway.Namespace
	return tenant{from, guest, guest || !t.from.Waypoints.Private(ctx, gateway)}
}

func (t *Translator) tenantOf(ctx *krt.Context, gateway model.Key, service model.ServiceRef) tenant {
	return t.tenant(ctx, gateway,
		model.Referrer{Kind: attach.ServiceID(service).Kind, Namespace: service.Key.Namespace})
}

// missingGrant describes the ReferenceGrant that a tenant needs to use an object. It is empty if the tenant may.
func (t *Translator) missingGrant(ctx *krt.Context, author tenant, to model.ID) string {
	if !author.confined || to.Key.Namespace == author.Namespace || t.from.Grants.Permit(ctx, author.Referrer, to) {
		return ""
	}
	return fmt.Sprintf("a ReferenceGrant in namespace %.63q from kind %s in namespace %s to %s %.100q",
		to.Key.Namespace, author.Kind, author.Namespace, to.Kind, to.Key.Name)
}

// MissingGrant describes the ReferenceGrant that some objects need to have a waypoint send to a service. It is empty if
// they may.
func (t *Translator) MissingGrant(
	ctx *krt.Context, gateway model.Key, from model.Referrer, to model.ServiceRef,
) string {
	return t.missingGrant(ctx, t.tenant(ctx, gateway, from), attach.ServiceID(to))
}

func (t *Translator) missingAccountGrant(ctx *krt.Context, author tenant, account identity.Account) string {
	key := model.Key{Namespace: account.Namespace, Name: account.ServiceAccount}
	return t.missingGrant(ctx, author, model.ID{Kind: attach.KindServiceAccount, Key: key})
}

// HasComma tells a name that must not go into a list of identities. Envoy splits that at commas, so the name would add
// an identity of its author's choice.
func HasComma(text string) bool { return strings.Contains(text, ",") }

// altNames is what a tenant may have of a ServiceEntry's subjectAltNames as identities at the end of a tunnel.
type altNames struct {
	allowed []string
	// refused has a clause for each SPIFFE ID that is left out. Other names are for TLS that the waypoint originates.
	refused []string
}

func (t *Translator) altNames(ctx *krt.Context, author tenant, service endpoints.Service) (names altNames) {
	if service.Entry == nil {
		return names
	}
	if !author.confined {
		return altNames{allowed: service.Entry.Spec.GetSubjectAltNames()}
	}
	for i, name := range service.Entry.Spec.GetSubjectAltNames() {
		cause := "is not an identity of namespace " + author.Namespace
		if id, err := identity.Parse(name); err == nil {
			cause = ""
			if grant := t.missingAccountGrant(ctx, author, id.Account); grant != "" {
				cause = "is another namespace's identity, which needs " + grant
			}
		} else if HasComma(name) {
			cause = "has a comma, and should be one name"
		}
		if cause == "" {
			names.allowed = append(names.allowed, name)
		} else if strings.Contains(name, identity.Scheme) {
			names.refused = append(names.refused, fmt.Sprintf("spec.subjectAltNames[%d] %s", i, cause))
		}
	}
	return names
}

// LocalBlocks lead into the waypoint's own pod, or to what its node offers that pod, such as cloud credentials.
var LocalBlocks = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("::/127"), netip.MustParsePrefix("::ffff:0:0/96"), netip.MustParsePrefix("fe80::/10"),
}

// IsLocal reports whether a block is within [LocalBlocks].
func IsLocal(block netip.Prefix) bool {
	return slices.ContainsFunc(LocalBlocks, func(local netip.Prefix) bool {
		return local.Bits() <= block.Bits() && local.Contains(block.Addr())
	})
}

func isLocalEndpoint(e endpoints.Endpoint) bool {
	return strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(e.Hostname), "."), ".localhost") ||
		slices.ContainsFunc(e.IPs, func(ip netip.Addr) bool { return IsLocal(only(ip.Unmap())) })
}

func only(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// CauseLocal says why an address of [LocalBlocks] is refused.
const CauseLocal = "is a loopback or link-local address, which only the proxy's own namespace may use"

// refuseEndpoint says why a waypoint sends nothing to an endpoint for a tenant, or is empty.
func (t *Translator) refuseEndpoint(ctx *krt.Context, author tenant, names altNames, e endpoints.Endpoint) string {
	switch {
	case !author.confined:
		return ""
	case e.Tunnel && HasComma(e.Account.ServiceAccount):
		return "has a comma in its serviceAccount, which should be one name"
	case author.guest && isLocalEndpoint(e):
		return CauseLocal
	case e.Pod:
		if grant := t.missingAccountGrant(ctx, author, e.Account); grant != "" {
			return "has another namespace's pod as its targetRef, which needs " + grant
		}
		return ""
	case e.Tunnel && len(names.refused) > 0 && len(names.allowed) == 0 &&
		e.Account == endpoints.Account(author.Namespace, ""):
		return "has no identity but those in spec.subjectAltNames"
	case e.Hostname != "":
		return t.refuseHostname(ctx, author, e.Hostname)
	}
	return t.refuseAddress(ctx, author, e.IPs[0])
}

// refuseAddress tells an address that is known to be another namespace's.
func (t *Translator) refuseAddress(ctx *krt.Context, author tenant, ip netip.Addr) string {
	if service, fronted := t.from.Waypoints.ServiceAt(ctx, ip); fronted {
		return t.refuseService(ctx, author, service)
	}
	var causes []string
	for key, pod := range t.from.Cache.ByIP.Fetch(ctx, ip) {
		if pod.HostNetwork {
			continue
		}
		grant := t.missingAccountGrant(ctx, author, endpoints.Account(key.Namespace, pod.ServiceAccount))
		if grant == "" {
			return ""
		}
		causes = append(causes, "is the address of another namespace's pod, which needs "+grant)
	}
	if len(causes) == 0 {
		return ""
	}
	return slices.Min(causes)
}

func (t *Translator) refuseHostname(ctx *krt.Context, author tenant, hostname string) string {
	for _, form := range t.ClusterNames(hostname) {
		if key, inCluster := t.from.Settings.ServiceAt(form); inCluster &&
			t.from.Waypoints.ForService(ctx, model.ServiceRef{Key: key}).Bound() {
			return t.refuseService(ctx, author, model.ServiceRef{Key: key})
		}
	}
	return ""
}

// ClusterNames returns what a hostname would be in full, if it were a Service's.
func (t *Translator) ClusterNames(hostname string) [2]string {
	hostname = strings.ToLower(hostname)
	return [...]string{strings.TrimSuffix(hostname, "."), hostname + "." + t.from.Settings.Domain}
}

func (t *Translator) refuseService(ctx *krt.Context, author tenant, service model.ServiceRef) string {
	if grant := t.missingGrant(ctx, author, attach.ServiceID(service)); grant != "" {
		return "skips the waypoint of " + service.String() + ", which needs " + grant
	}
	return ""
}

// readyEndpoints returns those of a port that a waypoint may send to for a tenant.
func (t *Translator) readyEndpoints(
	ctx *krt.Context, author tenant, service endpoints.Service, u ir.Upstream,
) ([]endpoints.Endpoint, altNames) {
	names := t.altNames(ctx, author, service)
	return slices.DeleteFunc(t.from.Endpoints.Ready(ctx, service, u.Hostname, u.Port), func(e endpoints.Endpoint) bool {
		return t.refuseEndpoint(ctx, author, names, e) != ""
	}), names
}

// refuseCertificate says why a waypoint does not show the client certificate of a DestinationRule's policy for a
// tenant, or is empty. The files in its pod, and the Secrets beside it, belong to its own namespace.
func (t *Translator) refuseCertificate(
	ctx *krt.Context, gateway model.Key, service model.ServiceRef, rule model.Key, policy *networkingapi.TrafficPolicy,
) string {
	if !istioapi.ShowsCertificate(policy) {
		return ""
	}
	author := t.tenantOf(ctx, gateway, service)
	if !author.guest {
		return ""
	}
	if rule.Namespace != gateway.Namespace && rule.Namespace != t.from.Settings.Fetch(ctx).Root {
		return fmt.Sprintf("the client certificate of DestinationRule %s belongs to the proxy's namespace, "+
			"so the rule has to be in namespace %s", rule, gateway.Namespace)
	}
	if grant := t.missingGrant(ctx, author, model.ID{Kind: attach.KindDestinationRule, Key: rule}); grant != "" {
		return fmt.Sprintf("the client certificate of DestinationRule %s is another namespace's, which needs %s",
			rule, grant)
	}
	return ""
}
