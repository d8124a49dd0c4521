package upstream

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Refusals has a clause for each thing that the proxies of a Gateway refuse of a service. It does not read the pods
// that a selector finds, so their changes cost nothing here.
func (t *Translator) Refusals(ctx *krt.Context, gateway model.Key, ref model.ServiceRef) []string {
	author := t.tenantOf(ctx, gateway, ref)
	if !author.confined {
		return nil
	}
	service := t.from.Endpoints.Service(ctx, ref)
	if PortsByHosts(service) > limit.WaypointPorts || service.Entry != nil && service.Entry.TooLarge {
		return nil
	}
	names := t.altNames(ctx, author, service)
	found := map[string]bool{}
	labels := krt.NewLabels(map[string]string{config.LabelGatewayName: gateway.Name})
	for i, host := range t.Hostnames(ctx, service) {
		caller := krt.Scoped{Scope: gateway.Namespace, Labels: labels}
		for _, key := range t.Rules.WithSubsets(ctx, host, author.Namespace, caller) {
			rule, _ := t.from.Inputs.DestinationRules.Fetch(ctx, key)
			for _, s := range istioapi.Sections(rule.Spec) {
				if s.Subset != "" {
					found[t.refuseCertificate(ctx, gateway, ref, key, s.Policy)] = true
				}
			}
		}
		key := t.Rules.For(ctx, host, author.Namespace, caller)
		rule, hasRule := t.from.Inputs.DestinationRules.Fetch(ctx, key)
		for _, port := range service.Ports {
			if hasRule {
				found[t.refuseCertificate(ctx, gateway, ref, key,
					istioapi.PolicyOf(rule.Spec, port.Number))] = true
			}
			if i > 0 && !service.Entry.ResolvesHosts() || service.Entry != nil && service.Entry.Passthrough() {
				continue // The hosts have the same endpoints, or none.
			}
			for _, e := range t.from.Endpoints.Listed(ctx, service, host, port.Number) {
				if cause := t.refuseEndpoint(ctx, author, names, e); cause != "" {
					found[describeEndpoint(e)+" "+cause] = true
				}
			}
		}
	}
	delete(found, "")
	return append(names.refused, slices.Sorted(maps.Keys(found))...)
}

func describeEndpoint(e endpoints.Endpoint) string {
	text := fmt.Sprintf("endpoint %.100q", e.Hostname)
	if len(e.IPs) > 0 {
		text = "endpoint " + e.IPs[0].String()
	}
	if e.Source.Kind != "" {
		text += " of " + e.Source.Kind + " " + e.Source.Name
	}
	return text
}
