package waypoint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file decides where a VirtualService may send a service's traffic.

// destinationKey is all that decides what a destination leads to, for one host at one waypoint.
type destinationKey struct {
	author string
	virtualservice.Destination
	called       uint16
	rewritesHost bool
}

func rewritesHost(rule *virtualservice.Rule) bool {
	return rule.Action.Forward != nil && rule.Action.Forward.Hostname != "" ||
		slices.ContainsFunc(rule.Backends, func(b virtualservice.Backend) bool { return b.Share.Hostname != "" })
}

func (r *routing) resolver(
	called uint16, rewritesHost bool,
) func(model.ID, virtualservice.Destination) (ir.Upstream, bool) {
	return func(source model.ID, d virtualservice.Destination) (ir.Upstream, bool) {
		found := r.resolve(source, d, called, rewritesHost)
		return found.Upstream, found.Cause == ""
	}
}

func (r *routing) resolve(
	source model.ID, d virtualservice.Destination, called uint16, rewritesHost bool,
) virtualservice.Resolved {
	d.Field = ""
	key := destinationKey{source.Key.Namespace, d, called, rewritesHost}
	found, known := r.resolved[key]
	if known {
		return found
	}
	if found = r.from.VirtualServices.Resolve(r.ctx, source, d, r.served.Namespace, called); found.Cause == "" {
		found = cmp.Or(r.refuse(key, found.Upstream), found)
	}
	if r.resolved == nil {
		r.resolved = map[destinationKey]virtualservice.Resolved{}
	}
	r.resolved[key] = found
	return found
}

// refuse is zero for an upstream that may be used.
func (r *routing) refuse(key destinationKey, u ir.Upstream) virtualservice.Resolved {
	if grant := r.missingGrant(key.author, u.Service); grant != "" {
		return virtualservice.Resolved{
			Cause:  fmt.Sprintf("waypoint %s sends to %s only with %s", r.served.Gateway(), u.Service, grant),
			Remedy: "Create that grant. The traffic will then skip the policies at that service's own waypoint.",
			Feature: "a VirtualService that sends to another namespace at a shared waypoint, or in a delegate, " +
				"with no ReferenceGrant",
		}
	}
	switch own := u.Service == r.served.Service; {
	case !own && !r.from.Upstreams.MayRouteTo(r.ctx, u):
		return virtualservice.Resolved{
			Cause:  fmt.Sprintf("%s has resolution NONE or DYNAMIC_DNS, and takes only its own calls", u.Service),
			Remedy: "Give that entry resolution DNS or STATIC.",
		}
	case own && key.rewritesHost && upstream.ResolvesRequests(r.service):
		return virtualservice.Resolved{
			Cause:  fmt.Sprintf("%s has resolution DYNAMIC_DNS, and a rewritten host could lead anywhere", u.Service),
			Remedy: "Remove the rewrite, or send to an entry for the other host.",
		}
	case !r.from.Upstreams.HasSubset(r.ctx, r.served.Proxy, u):
		return virtualservice.UnknownSubset(u)
	}
	return virtualservice.Resolved{}
}

// missingGrant describes what a destination lacks, or is empty. Traffic goes straight to the destination's endpoints,
// under the waypoint's identity. So the namespace whose policies have admitted it must have that right, whoever wrote
// the rule, and so must the author of a delegate.
func (r *routing) missingGrant(author string, to model.ServiceRef) string {
	use := r.served.use()
	lacks := func(namespace string) string {
		return r.from.Upstreams.MissingGrant(r.ctx, use.gateway,
			model.Referrer{Kind: virtualservice.Kind, Namespace: namespace}, to)
	}
	if slices.Contains(use.authors(), author) {
		return lacks(use.service.Key.Namespace)
	}
	return cmp.Or(lacks(use.service.Key.Namespace), lacks(author))
}

// hasHTTP and hasTCP say which chains [Translator.servicePort] gives a port.
func (r *routing) hasHTTP(port model.ServicePort) bool { return !port.Traffic().Opaque() }

func (r *routing) hasTCP(port model.ServicePort) bool {
	return (port.Traffic().Opaque() || port.Traffic() == model.Undeclared) && !upstream.ResolvesRequests(r.service)
}

// virtualMatches counts the matches of the VirtualServices on a service, once for each host and port.
func (t *Translator) virtualMatches(ctx *krt.Context, use serviceUse) (matches int) {
	service := t.from.Endpoints.Service(ctx, use.service)
	for _, host := range t.from.Upstreams.Hostnames(ctx, service) {
		for _, namespace := range use.authors() {
			matches += len(service.Ports) * t.from.Hosts.Weight(ctx, namespace, host)
		}
	}
	return matches
}
