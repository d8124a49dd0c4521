// Package upstream says, in the IR, how a waypoint or an ingress gateway reaches a service: its cluster (cluster.go),
// the TLS on the way (tls.go), its endpoints (endpoints.go), and what keeps apart the namespaces that share the proxy
// (tenant.go).
package upstream

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Sources are what clusters and endpoints are derived from.
type Sources struct {
	Inputs     *model.Inputs
	Settings   *settings.Settings
	Cache      *podcache.Cache
	Entries    *entries.Entries
	Endpoints  *endpoints.Endpoints
	Waypoints  *attach.Waypoints
	Grants     *attach.Grants
	BackendTLS *gatewayapi.BackendTLS
}

// Translator derives a cluster or its endpoints when it is asked for them.
type Translator struct {
	Rules *istioapi.Rules

	from Sources
}

// New adds the translator's index to the graph of its sources.
func New(from Sources) *Translator {
	return &Translator{
		istioapi.New(from.Inputs, from.Settings, func(*model.DestinationRule) bool { return true }), from,
	}
}

// Hostnames lists those that a service answers to.
func (t *Translator) Hostnames(ctx *krt.Context, s endpoints.Service) (hosts []string) {
	if !s.Ref.Entry {
		return []string{t.from.Settings.Hostname(s.Ref.Key)}
	}
	if s.Entry == nil {
		return nil
	}
	seen := map[string]bool{}
	for _, host := range s.Entry.Spec.GetHosts() {
		if t.from.Entries.Serves(ctx, s.Entry, host) && !seen[host] {
			hosts, seen[host] = append(hosts, host), true
		}
	}
	return hosts
}

// PortsByHosts counts each port of a service once for each host.
func PortsByHosts(service endpoints.Service) int {
	if service.Entry != nil {
		return len(service.Ports) * len(service.Entry.Spec.GetHosts())
	}
	return len(service.Ports)
}

// HasSubset reports whether an upstream has no subset, or one that the proxy's DestinationRules define. A route to any
// other answers 503, and gets no cluster.
func (t *Translator) HasSubset(ctx *krt.Context, w ir.Proxy, u ir.Upstream) bool {
	return u.Subset == "" || t.Rules.HasSubset(ctx, u.Hostname, u.Service.Key.Namespace,
		krt.Scoped{Scope: w.Namespace, Labels: w.Labels}, u.Subset)
}

// AddHashKeys gives a route what its backends are balanced by.
func (t *Translator) AddHashKeys(ctx *krt.Context, w ir.Proxy, forward *ir.Forward) {
	for _, backend := range forward.Backends {
		if backend.Invalid {
			continue
		}
		policy, _ := t.TrafficPolicy(ctx, w, backend.Upstream)
		if key, hashed := istioapi.HashKey(policy); hashed && !slices.ContainsFunc(forward.HashKeys, key.Equal) {
			forward.HashKeys = append(forward.HashKeys, key)
		}
	}
}

// MayRouteTo reports whether a route of another service, or of a gateway, may send to an upstream. A cluster that looks
// up each request's host, or that goes to the address that was called, is limited only by its own service's chain.
func (t *Translator) MayRouteTo(ctx *krt.Context, u ir.Upstream) bool {
	service := t.from.Endpoints.Service(ctx, u.Service)
	return service.Entry == nil || !ResolvesRequests(service) && !service.Entry.Passthrough()
}
