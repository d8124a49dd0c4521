package upstream

import (
	"fmt"
	"math"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Provider returns the upstream for the service and the port of an extension provider, or says why there is none. Its
// cluster has the same name at waypoints and at gateways.
func (t *Translator) Provider(ctx *krt.Context, service string, port uint32) (_ ir.Upstream, cause string) {
	namespace, hostname := provider.SplitService(service)
	ref, cause := t.from.Entries.ResolveForMesh(ctx, namespace, hostname)
	if cause != "" {
		return ir.Upstream{}, cause
	}
	u := ir.Upstream{Service: ref, Hostname: hostname, Port: uint16(port), Outbound: true}
	if _, exists := t.from.Endpoints.Service(ctx, ref).Port(u.Port); !exists || port > math.MaxUint16 {
		return ir.Upstream{}, fmt.Sprintf("%s has no port %d", ref, port)
	}
	if !t.MayRouteTo(ctx, u) {
		return ir.Upstream{}, fmt.Sprintf("%s has resolution NONE or DYNAMIC_DNS, and needs DNS or STATIC", ref)
	}
	return u, ""
}

// DiagnoseProviders reports each provider whose host any namespace could claim with a ServiceEntry.
func (t *Translator) DiagnoseProviders(ctx *krt.Context) (list []diag.Diagnostic) {
	mesh := t.from.Settings.Fetch(ctx)
	for _, p := range mesh.Observability.Providers {
		namespace, hostname := provider.SplitService(provider.Service(p))
		if _, inCluster := t.from.Settings.ServiceAt(hostname); namespace != "" || hostname == "" || inCluster {
			continue
		}
		ref, cause := t.from.Entries.ResolveForMesh(ctx, "", hostname)
		if cause == "" && ref.Key.Namespace != mesh.Root {
			list = append(list, diag.Differs("", "The provider %.80q names no namespace, so a ServiceEntry for %s in "+
				"any other would disable it, or take its place once %s has gone.", p.GetName(), hostname, ref).
				WithRemedy(fmt.Sprintf("Write its service as %s/%s.", ref.Key.Namespace, hostname)))
		}
	}
	return diag.Abridge(list)
}
