package waypoint

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/telemetry"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// observed describes the chains of one port, for their logs and tracing.
func (t *Translator) observed(ctx *krt.Context, s Served, port ir.Upstream) telemetry.Chain {
	return telemetry.Chain{Proxy: s.Proxy, Place: s.Place(), JWTRules: t.jwtRules(ctx, s.use()), Port: port}
}

// listenerLogs are the waypoint's own, since a listener is no one service's.
func (t *Translator) listenerLogs(ctx *krt.Context, w ir.Proxy) ir.Logs {
	return t.from.Telemetry.Logs(ctx, telemetry.Chain{Proxy: w, Place: Served{Proxy: w}.Place()})
}

// guestTelemetry is what a service's own Telemetries add to each of its ports at another namespace's waypoint.
func (t *Translator) guestTelemetry(ctx *krt.Context, use serviceUse) (values int) {
	own := use.service.Key.Namespace
	if own == use.gateway.Namespace {
		return 0
	}
	for _, l := range t.from.Telemetry.Layers(ctx, Served{Sample(use.gateway), use.service}.Place()) {
		if l.Key.Namespace == own {
			values += limit.TelemetryValues(l.Spec)
		}
	}
	return values
}

// DiagnoseTelemetry says in what ways a Telemetry does not do what it says.
func (t *Translator) DiagnoseTelemetry(ctx *krt.Context, key model.Key, l *telemetry.Layer) []diag.Diagnostic {
	var use telemetry.Use
	for _, a := range t.from.Authentications.OnTargets(ctx, l.Attachment.Targets()) {
		use.JWTRules = append(use.JWTRules, a.Rules...)
	}
	use.Guest = key.Namespace != t.from.Settings.Fetch(ctx).Root && t.isGuest(ctx, l)
	list := t.from.Telemetry.Diagnose(ctx, l, use)
	if l.Wide() { // It is for whichever proxies there come to be.
		return list
	}
	return append(list, t.DiagnoseAttachment(ctx, l.Attachment)...)
}

// isGuest reports whether a Telemetry applies at another namespace's waypoint.
func (t *Translator) isGuest(ctx *krt.Context, l *telemetry.Layer) bool {
	if l.Wide() {
		for range t.guestLoads.Fetch(ctx, l.Key.Namespace) {
			return true
		}
	}
	return slices.ContainsFunc(l.Attachment.Targets(), func(target attach.Target) bool {
		return slices.ContainsFunc(t.from.Waypoints.Enforcers(ctx, target), func(gateway model.Key) bool {
			return gateway.Namespace != l.Key.Namespace
		})
	})
}
