package derive

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Withheld says why [Mesh.Waypoint] has no cluster for an upstream, or leaves some of its ready endpoints out.
func (m *Mesh) Withheld(ctx *krt.Context, gateway model.Key, u ir.Upstream) []upstream.Withheld {
	return m.upstreams.Withheld(ctx, waypoint.Sample(gateway), u, nil)
}

// WithheldAtGateway is [Mesh.Withheld] for [Mesh.Gateway].
func (m *Mesh) WithheldAtGateway(ctx *krt.Context, proxy ir.Proxy, u ir.Upstream) []upstream.Withheld {
	return m.gateways.Withheld(ctx, proxy, u)
}
