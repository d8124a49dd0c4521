package ingress

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reports on the paths of Kubernetes Ingresses. All those for one host make one VirtualService, whose
// diagnostics are worked out once and then handed to the Ingresses that they are about.

type pathFaults = krt.Index[model.ID, krt.Part[virtualservice.Key, model.ID], []diag.Diagnostic]

func (t *Translator) findPathFaults() *pathFaults {
	return krt.NewIndex(krt.Expand("faults in the paths of Ingresses", t.from.IstioGateways.Attached, slices.Equal,
		t.faultsByIngress), func(key krt.Part[virtualservice.Key, model.ID], _ []diag.Diagnostic) []model.ID {
		return []model.ID{key.Name}
	})
}

func (t *Translator) faultsByIngress(
	ctx *krt.Context, key virtualservice.Key, a *istiogateway.Attached,
) map[model.ID][]diag.Diagnostic {
	if key.Kind != istiogateway.KindIngress {
		return nil
	}
	var ofHost []diag.Diagnostic
	if len(a.Places) == 0 {
		ofHost = append(ofHost, diag.New(diag.Ignored, diag.Error, "The host %s is not served, because all the "+
			"Ingresses for it have too many paths and certificates together.", key.Part).At("spec.rules").
			WithRemedy("Use fewer paths for that host.").Lacking("more routes at gateways than Mizzen's limits allow"))
	} else {
		for on := range t.seats.Fetch(ctx, a.Places[0].Server) {
			if namespace := on.Of.Namespace; !a.Exports.Cover(namespace) {
				ofHost = append(ofHost,
					diag.NoEffect("spec.rules", "The proxies in namespace %s do not serve the host "+
						"%s, because of the mesh setting defaultVirtualServiceExportTo.", namespace, key.Part).
						WithRemedy("Add "+namespace+" to that setting."))
			}
		}
	}
	found := map[model.ID][]diag.Diagnostic{}
	for i := range a.HTTP {
		found[a.HTTP[i].Source] = slices.Clone(ofHost)
	}
	for o := range t.outcomes(ctx, a) {
		found[o.source] = append(found[o.source], t.diagnoseOutcome(ctx, o)...)
	}
	for id, list := range found {
		if found[id] = distinct(list); len(list) == 0 {
			delete(found, id)
		}
	}
	return found
}

// DiagnosePaths says where the paths of an Ingress lead, and which of them another object takes.
func (t *Translator) DiagnosePaths(ctx *krt.Context, id model.ID) []diag.Diagnostic {
	var list []diag.Diagnostic
	for _, faults := range t.pathFaults.Fetch(ctx, id) {
		list = append(list, faults...)
	}
	for _, shadowed := range t.rivalries.Fetch(ctx, id) {
		list = append(list, shadowed...)
	}
	return diag.Abridge(distinct(list))
}
