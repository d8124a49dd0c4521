package waypoint

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// ExtensionCode is [extension.Translator.Code] for a waypoint.
func (t *Translator) ExtensionCode(ctx *krt.Context, w ir.Proxy, key ir.ExtensionKey) (ir.ExtensionCode, bool) {
	return t.from.Extensions.Code(ctx, w, key, func(a attach.Attachment) []attach.Place {
		places := []attach.Place{Served{Proxy: w}.Place()}
		for _, target := range a.Targets() {
			if service, is := target.Service(); is &&
				slices.Contains(t.from.Waypoints.Enforcers(ctx, target), w.Gateway()) {
				places = append(places, Served{w, service}.Place())
			}
		}
		return places
	})
}

// DiagnoseExtension says in what ways a WasmPlugin or a TrafficExtension does not do what it says.
func (t *Translator) DiagnoseExtension(ctx *krt.Context, id model.ID) []diag.Diagnostic {
	e, counts := t.from.Extensions.All.Fetch(ctx, id)
	if !counts {
		return nil
	}
	sites := t.from.Gateways.Enforcers(ctx, e.Attachment).ExtensionSites()
	for _, target := range e.Attachment.Targets() {
		service, isService := target.Service()
		var ports []extension.Port
		if isService {
			for _, p := range t.from.Endpoints.Service(ctx, service).Ports {
				opaque := p.Traffic().Opaque()
				ports = append(ports, extension.Port{
					Number: p.Number, HTTP: !opaque, TCP: opaque || p.Traffic() == model.Undeclared,
				})
			}
		}
		gateways := t.from.Waypoints.Enforcers(ctx, target)
		if target.Kind == attach.KindGatewayClass {
			gateways = []model.Key{target.Key} // It stands for all, since its namespace needs no grant.
		}
		for _, gateway := range gateways {
			if !t.from.Gateways.IsGateway(ctx, gateway) {
				sites = append(sites, extension.Site{Place: Served{Proxy: Sample(gateway)}.Place(), Ports: ports})
			}
		}
	}
	return append(t.from.Extensions.Diagnose(ctx, e, sites), t.DiagnoseAttachment(ctx, e.Attachment)...)
}

// DiagnoseAttachment reports an object that no waypoint or gateway applies, or the targets at which none does. It is
// for the kinds that have no condition of their own.
func (t *Translator) DiagnoseAttachment(ctx *krt.Context, a attach.Attachment) []diag.Diagnostic {
	if !a.ForWaypoints() {
		if t.from.Gateways.AnySelected(ctx, a.Selector) {
			return nil
		}
		return []diag.Diagnostic{diag.New(diag.SelectsNothing, diag.Warning,
			"This object has no effect: it selects no "+
				"ingress gateway, and a waypoint ignores objects that have no targetRefs.").At("spec").
			WithRemedy("Name a Gateway, or a Service that has a waypoint, in targetRefs.").Quietly()}
	}
	d := t.diagnoseTargets(ctx, a)
	if d.Severity == diag.None {
		return t.diagnoseIdle(ctx, a)
	}
	d.Status, d.Message = diag.Status{}, strings.Replace(d.Message, "This policy is not enforced",
		"This object has no effect", 1)
	return []diag.Diagnostic{d}
}
