package proxyless

import (
	"cmp"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/locality"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ClusterKey is all that a client's cluster depends on, beside the mesh's objects.
type ClusterKey struct {
	upstream ir.Upstream
	subset   krt.Labels
	// undefined means that no DestinationRule has the subset.
	undefined bool
	// rule is the DestinationRule that decides about TLS, or zero. The next two come from it.
	rule       model.Key
	mode       networkingapi.ClientTLSSettings_TLSmode
	unreadable string
}

// ClusterKey reduces a client to what matters for the cluster of u.
func (t *Translator) ClusterKey(ctx *krt.Context, client ir.Client, u ir.Upstream) ClusterKey {
	key := ClusterKey{upstream: u}
	if u.Service == (model.ServiceRef{}) {
		return key
	}
	caller, host := t.Identify(ctx, client).caller(), u
	host.Subset = ""
	a := t.tlsRules.Apply(ctx, host, caller)
	if u.Subset != "" {
		subset := t.from.Rules.Apply(ctx, u, caller)
		key.subset, key.undefined = subset.Labels, subset.Undefined
		if a.Unreadable == "" && (subset.OwnTLS || subset.Unreadable != "") {
			a = subset
		}
	}
	key.rule, key.mode, key.unreadable = a.Rule, a.Policy.GetTls().GetMode(), a.Unreadable
	return key
}

// Cluster answers for a service that does not exist too. Left unanswered, one bad backend would hold up a client's
// whole route table for the 15 s that it waits.
func (t *Translator) Cluster(ctx *krt.Context, key ClusterKey) (_ ir.Cluster, notes []diag.Diagnostic) {
	u := key.upstream
	if key.undefined {
		return ir.Cluster{Upstream: u}, nil
	}
	service := t.from.Endpoints.Service(ctx, u.Service).Subset(key.subset)
	c := ir.Cluster{Upstream: u, Discovery: ir.Listed{}}
	if service.Entry != nil && service.Entry.Spec.GetResolution() != networkingapi.ServiceEntry_STATIC {
		c.Discovery, notes = discovery(u, t.from.Endpoints.Ready(ctx, service, u.Hostname, u.Port))
	}
	id := model.ID{Kind: attach.KindDestinationRule, Key: key.rule}
	switch mode := key.mode; {
	case mode == networkingapi.ClientTLSSettings_ISTIO_MUTUAL:
		c.MeshTLS = t.serverNames(ctx, service, u)
	case key.unreadable != "":
		c.Discovery = nil
		notes = append(notes,
			warning(id, "spec: %s. It may ask for TLS, so the calls of proxyless gRPC clients fail.", key.unreadable))
	case mode != networkingapi.ClientTLSSettings_DISABLE:
		c.Discovery = nil
		notes = append(notes, warning(id, "Proxyless gRPC cannot use TLS mode %s, so its calls fail.", mode))
	}
	return c, notes
}

// discovery has the client look up a ServiceEntry's endpoint itself, unless some endpoints are IPs. gRPC takes one name
// for a cluster, and no mixture.
func discovery(u ir.Upstream, found []endpoints.Endpoint) (_ ir.Discovery, notes []diag.Diagnostic) {
	if len(found) > 1 && slices.ContainsFunc(found, func(e endpoints.Endpoint) bool { return e.Hostname != "" }) {
		notes = append(notes, warning(attach.ServiceID(u.Service),
			"Proxyless gRPC uses only this entry's IP endpoints or, if there are none, the hostname that sorts first."))
	}
	if len(found) == 0 || slices.ContainsFunc(found, func(e endpoints.Endpoint) bool { return e.Hostname == "" }) {
		return ir.Listed{}, notes
	}
	first := slices.MinFunc(found, func(a, b endpoints.Endpoint) int {
		return cmp.Or(strings.Compare(a.Hostname, b.Hostname), cmp.Compare(a.Port, b.Port))
	})
	return ir.DNS{Hosts: []ir.DNSHost{{Host: first.Hostname, Port: first.Port, Weight: 1}}}, notes
}

// nobody is an identity that no certificate has.
const nobody = identity.Scheme + "unroutable.invalid"

// serverNames lists the identities that a service's endpoints may show. Unready ones count, so that a client knows an
// identity before it is sent there.
func (t *Translator) serverNames(ctx *krt.Context, service endpoints.Service, u ir.Upstream) (names []string) {
	if service.Entry != nil && len(service.Entry.Spec.GetSubjectAltNames()) > 0 {
		return slices.Sorted(slices.Values(service.Entry.Spec.GetSubjectAltNames()))
	}
	accounts := map[identity.Account]struct{}{}
	for _, endpoint := range t.from.Endpoints.All(ctx, service, u.Hostname, u.Port) {
		accounts[endpoint.Account] = struct{}{}
	}
	delete(accounts, identity.Account{})
	for account := range accounts {
		names = append(names, account.URIs(t.from.Settings.Fetch(ctx).TrustDomains())...)
	}
	if len(names) == 0 {
		return []string{nobody} // An empty list would accept anyone.
	}
	slices.Sort(names)
	return names
}

// EndpointsKey is all that a cluster's endpoints depend on, beside the mesh's objects.
type EndpointsKey struct {
	upstream   ir.Upstream
	subset     krt.Labels
	preference locality.Preference
}

// EndpointsKey reduces a client to what matters for the endpoints of u.
func (t *Translator) EndpointsKey(ctx *krt.Context, client ir.Client, u ir.Upstream) EndpointsKey {
	self, place := t.identify(ctx, client)
	a := t.from.Rules.Apply(ctx, u, self.caller())
	if a.Undefined {
		return EndpointsKey{}
	}
	return EndpointsKey{u, a.Labels, locality.Prefer(ctx, t.from.Endpoints, t.from.Settings.Fetch(ctx).Mesh,
		t.from.Endpoints.Service(ctx, u.Service), a.Policy, locality.Caller{Place: place, Labels: self.labels})}
}

// Endpoints has none for a service that does not exist.
func (t *Translator) Endpoints(ctx *krt.Context, key EndpointsKey) []ir.Locality {
	u := key.upstream
	found := t.from.Endpoints.Ready(ctx, t.from.Endpoints.Service(ctx, u.Service).Subset(key.subset), u.Hostname,
		u.Port)
	return locality.Group(found, key.preference, nil)
}
