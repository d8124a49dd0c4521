// Package ingress says, in the IR, what the proxy of an ingress gateway does.
//
// It takes listeners and routes from package gatewayapi, servers from package istiogateway, policies from package
// istioapi and clusters from package upstream. A proxy's [Layout] says which listener or server has which port and
// hostname. Each hostname of a listener (host.go) and each VirtualService on a server (share.go) is then translated by
// itself, so that an edit costs the same however many other routes the gateway has.
package ingress

import (
	"cmp"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Sources are what a gateway's configuration is derived from.
type Sources struct {
	Inputs          *model.Inputs
	Settings        *settings.Settings
	Cache           *podcache.Cache
	Endpoints       *endpoints.Endpoints
	Waypoints       *attach.Waypoints
	Policies        *authz.Policies
	Authentications *istioapi.Authentications
	Routes          *gatewayapi.Routes
	Gateways        *gatewayapi.Gateways
	IstioGateways   *istiogateway.Gateways
	VirtualServices *virtualservice.Services
	Upstreams       *upstream.Translator
	Telemetry       *telemetry.Translator
	Extensions      *extension.Translator
}

// Translator derives each part of a gateway's configuration when it is asked for that part.
type Translator struct {
	diagnostics

	from Sources
	// manual finds the Gateways that name a Service which selects a pod.
	manual *krt.SelectorIndex[krt.Part[model.Key, model.Key], krt.Labels]
	hosts  *krt.Index[gatewayapi.ListenerKey, gatewayapi.HostKey, gatewayapi.Host]
	// services finds those that select a pod, and attached the VirtualServices that name a Gateway.
	services *krt.SelectorIndex[model.Key, *model.Service]
	attached *krt.Index[model.ID, virtualservice.Key, *istiogateway.Attached]
}

// New adds the translator's collections to the graph of its sources.
func New(from Sources) *Translator {
	selectors := krt.Expand("selectors of manually deployed gateways", from.Gateways.Sites, krt.Same,
		func(ctx *krt.Context, _ model.Key, site *gatewayapi.Site) map[model.Key]krt.Labels {
			found := map[model.Key]krt.Labels{}
			for _, key := range site.Services {
				if service, exists := from.Inputs.Services.Fetch(ctx, key); exists && site.Manual {
					found[key] = service.Selector
				}
			}
			return found
		})
	t := &Translator{
		from: from,
		manual: krt.NewSelectorIndex(selectors,
			func(key krt.Part[model.Key, model.Key], selector krt.Labels) (krt.Scoped, bool) {
				return krt.Scoped{Scope: key.Name.Namespace, Labels: selector}, !selector.Empty()
			}),
		hosts: krt.NewIndex(from.Gateways.Hosts,
			func(key gatewayapi.HostKey, _ gatewayapi.Host) []gatewayapi.ListenerKey {
				return []gatewayapi.ListenerKey{key.Listener}
			}),
		services: krt.NewSelectorIndex(from.Inputs.Services.Collection,
			func(key model.Key, s *model.Service) (krt.Scoped, bool) {
				return krt.Scoped{Scope: key.Namespace, Labels: s.Selector}, !s.Selector.Empty()
			}),
		attached: krt.NewIndex(from.IstioGateways.Attached,
			func(_ virtualservice.Key, a *istiogateway.Attached) []model.ID { return a.Gateways }),
	}
	t.findDiagnostics()
	return t
}

// Sites returns the Gateways that a proxy serves, oldest first. Their Secrets go to that proxy, so this is the rule
// for who may have a key.
func (t *Translator) Sites(ctx *krt.Context, p ir.Proxy) (sites []*gatewayapi.Site) {
	add := func(site *gatewayapi.Site) {
		anyAccount := p.Edge.Account == "" || site.Account == ""
		if (anyAccount || site.Account == p.Edge.Account) && !slices.Contains(sites, site) {
			sites = append(sites, site)
		}
	}
	if site, exists := t.from.Gateways.Sites.Fetch(ctx, p.Gateway()); exists && (!site.Manual || p.Edge.Account == "") {
		add(site)
	}
	for key := range t.manual.Fetch(ctx, krt.Scoped{Scope: p.Namespace, Labels: p.Labels}) {
		site, _ := t.from.Gateways.Sites.Fetch(ctx, key.Of)
		add(site)
	}
	slices.SortFunc(sites, func(a, b *gatewayapi.Site) int { return a.Compare(b.Age) })
	return sites
}

// Tunnels returns the settings of the HBONE tunnels that a gateway opens.
func (t *Translator) Tunnels(ctx *krt.Context, p ir.Proxy) ir.Tunnels {
	tunnels := ir.Tunnels{
		TrustDomains: t.from.Settings.Fetch(ctx).TrustDomains(),
		Refusals:     t.from.Telemetry.TunnelRefusals(ctx, p, placeOf(p, p.Gateway())),
	}
	if p.Meter() == ir.StatsLogger { // Its waypoints are then likely to have that too, which reads baggage.
		tunnels.Caller = new(t.from.Upstreams.Reporter(ctx, p))
	}
	return tunnels
}

// Cluster says how a gateway reaches an upstream.
func (t *Translator) Cluster(ctx *krt.Context, p ir.Proxy, u ir.Upstream) ir.Cluster {
	c := t.from.Upstreams.Cluster(ctx, p, u, t.clientCertificate(ctx, p))
	if t.needsReview(ctx, p, c) {
		allowed, known := credentials.MayRead(ctx, t.from.Inputs, p.Account())
		if known && !allowed {
			return ir.Cluster{Upstream: u}
		}
		c.TLS.Withheld = !known
	}
	return c
}

// needsReview reports whether a proxy gets the key of a cluster only if its account could read that for itself. Istio's
// Gateway can make a gateway of any pod, from any namespace. One of the Gateway API needs that namespace's consent.
func (t *Translator) needsReview(ctx *krt.Context, p ir.Proxy, c ir.Cluster) bool {
	return c.TLS != nil && c.TLS.CertificateSecret != nil && p.Edge.Account != "" && len(t.Sites(ctx, p)) == 0
}

// Reader returns the account whose review [Translator.Cluster] needs for an upstream, or zero.
func (t *Translator) Reader(ctx *krt.Context, p ir.Proxy, u ir.Upstream) (account model.Key) {
	policy, _ := t.from.Upstreams.TrafficPolicy(ctx, p, u)
	if policy.GetTls().GetCredentialName() != "" && t.needsReview(ctx, p, t.from.Upstreams.Cluster(ctx, p, u, nil)) {
		account = p.Account()
	}
	return account
}

// Withheld explains what a gateway is kept from in an upstream.
func (t *Translator) Withheld(ctx *krt.Context, p ir.Proxy, u ir.Upstream) []upstream.Withheld {
	return t.from.Upstreams.Withheld(ctx, p, u, t.clientCertificate(ctx, p))
}

// clientCertificate is that of the oldest of a proxy's Gateways which has one.
func (t *Translator) clientCertificate(ctx *krt.Context, p ir.Proxy) (certificate *ir.Secret) {
	for _, site := range t.Sites(ctx, p) {
		certificate = cmp.Or(certificate, site.ClientCertificate)
	}
	return certificate
}
