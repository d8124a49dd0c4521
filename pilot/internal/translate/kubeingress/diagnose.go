package kubeingress

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Proxies says what becomes of the derived objects on the gateway's pods.
type Proxies interface {
	// DiagnoseServers reports on one of [Ingresses.Gateways].
	DiagnoseServers(*krt.Context, model.ID) []diag.Diagnostic
	// DiagnosePaths reports on the rules that one Ingress has in [Ingresses.Services].
	DiagnosePaths(*krt.Context, model.ID) []diag.Diagnostic
}

// Diagnose reports on an Ingress of any controller.
func (t *Ingresses) Diagnose(ctx *krt.Context, key model.Key, object model.KubeIngress, on Proxies) []diag.Diagnostic {
	i, ours := t.parsed.Fetch(ctx, key)
	if !ours {
		return t.diagnoseUnserved(ctx, key, object)
	}
	var list []diag.Diagnostic
	if t.isPastLimit(ctx, i) {
		list = append(list,
			diag.New(diag.Ignored, diag.Error, "The paths of this Ingress are not served, because they "+
				"take its namespace past the limit of %d.", limit.GatewayMatches).At("spec.rules").
				WithRemedy("Use fewer paths or hosts.").Lacking("more routes at gateways than Mizzen's limits allow"))
	}
	for _, d := range on.DiagnoseServers(ctx, plaintext) {
		if d.Field == "spec.selector" && d.Code == diag.NotFound {
			d.Message = "No proxy serves this Ingress, because no gateway's pod has the label istio=" +
				t.mesh.Fetch(ctx).Ingress.PodLabel() + "."
			d.Remedy = "Deploy such a gateway, or choose another with the mesh setting ingressSelector."
		}
		list = append(list, d.At(""))
	}
	var certificates, repeats []diag.Diagnostic
	ofGateway := map[model.ID][]diag.Diagnostic{}
	for _, c := range i.certificates {
		server, _ := t.servers.Fetch(ctx, c.use) // It may be that of another Ingress with the same certificate.
		if _, known := ofGateway[server.Gateway]; !known {
			ofGateway[server.Gateway] = on.DiagnoseServers(ctx, server.Gateway)
		}
		own := istiogateway.ServerKey{Gateway: i.ID, Index: c.index}.Field()
		for _, d := range ofGateway[server.Gateway] {
			if strings.HasPrefix(d.Field, server.Field()) {
				d.Message = strings.Replace(d.Message, server.Field(), own, 1)
				certificates = append(certificates, d.At(own))
			}
		}
	}
	for _, notes := range t.repeats.Fetch(ctx, key) {
		repeats = append(repeats, notes...)
	}
	slices.SortFunc(repeats, func(a, b diag.Diagnostic) int { return cmp.Compare(a.Message, b.Message) })
	return slices.Concat(list, i.flaws, diag.Abridge(certificates), diag.Abridge(repeats), on.DiagnosePaths(ctx, i.ID))
}
