package derive

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// DestinationRuleFor returns the one whose traffic policy a proxy applies to a host of a namespace, or zero.
func (m *Mesh) DestinationRuleFor(ctx *krt.Context, hostname, namespace string, proxy krt.Scoped) model.Key {
	return m.upstreams.Rules.For(ctx, hostname, namespace, proxy)
}
