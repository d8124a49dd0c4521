package ingress

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// listenerLogs are the proxy's own, since several Gateways can share a listener.
func (t *Translator) listenerLogs(ctx *krt.Context, p ir.Proxy, chains []ir.EdgeChain) ir.Logs {
	verifies := func(c ir.EdgeChain) bool { return c.TLS.Verifies() }
	trusting := func(c ir.EdgeChain) bool { return c.TLS != nil && c.TLS.Clients == ir.ClientUnchecked }
	return t.from.Telemetry.Logs(ctx, telemetry.Chain{
		Proxy: p, Place: placeOf(p, p.Gateway()),
		Verified: slices.ContainsFunc(chains, verifies) && !slices.ContainsFunc(chains, trusting),
	})
}

// connectionLogs are for a Gateway's chains that read no HTTP.
func (c *chains) connectionLogs(gateway model.Key) []ir.AccessLog {
	return c.from.Telemetry.Logs(c.ctx, telemetry.Chain{Proxy: c.proxy, Place: placeOf(c.proxy, gateway)}).Access
}
