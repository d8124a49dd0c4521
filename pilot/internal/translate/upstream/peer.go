package upstream

import (
	"cmp"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Peer describes a workload for metrics. Its account has no name if it has no identity.
func (t *Translator) Peer(ctx *krt.Context, workload string, labels krt.Labels, account identity.Account) ir.Peer {
	p := ir.Peer{Workload: workload, Namespace: account.Namespace, Cluster: t.from.Settings.ClusterID}
	p.App, p.Version = model.CanonicalService(workload, labels)
	if account.ServiceAccount != "" {
		p.Principal = account.URIs([]string{t.from.Settings.Fetch(ctx).TrustDomain})[0]
	}
	return p
}

// peerAt is nil for a proxy that counts nothing, and for an address that stands for no workload.
func (t *Translator) peerAt(ctx *krt.Context, meter ir.Meter, e endpoints.Endpoint) *ir.Peer {
	if meter == ir.NoMeter || e.Workload == "" {
		return nil
	}
	return new(t.Peer(ctx, e.Workload, e.Labels, e.Account))
}

// Reporter describes an ingress gateway itself. Of a waypoint it gives only the cluster.
func (t *Translator) Reporter(ctx *krt.Context, p ir.Proxy) ir.Peer {
	if !p.Ingress {
		return ir.Peer{Cluster: t.from.Settings.ClusterID}
	}
	account := identity.Account{Namespace: p.Namespace}
	if !p.Edge.NoAgent {
		account.ServiceAccount = p.Edge.Account
	}
	return t.Peer(ctx, cmp.Or(p.Edge.Workload, p.Name), p.Labels, account)
}
