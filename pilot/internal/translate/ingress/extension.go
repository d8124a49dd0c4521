package ingress

import (
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ExtensionCode is [extension.Translator.Code] for a gateway.
func (t *Translator) ExtensionCode(ctx *krt.Context, p ir.Proxy, key ir.ExtensionKey) (ir.ExtensionCode, bool) {
	return t.from.Extensions.Code(ctx, p, key, func(attach.Attachment) (places []attach.Place) {
		for _, gateway := range t.gatewaysOn(ctx, p) {
			places = append(places, placeOf(p, gateway))
		}
		return places
	})
}

// ExtensionSites describes their proxies.
func (e Enforcers) ExtensionSites() (sites []extension.Site) {
	for _, p := range e.profiles {
		site := extension.Site{Place: attach.Place{Pod: p.scope.Pod, Gateway: p.scope.Targets[0].Key}}
		for _, port := range p.ports {
			site.Ports = append(site.Ports, extension.Port{Number: port.Port, HTTP: port.http, TCP: !port.http})
		}
		sites = append(sites, site)
	}
	return sites
}
