package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/cel"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Chain describes what is logged or traced: a filter chain or, with no JWTRules, a whole listener.
type Chain struct {
	Proxy    ir.Proxy
	Place    attach.Place
	JWTRules []istioapi.JWTRule
	// Verified means that a gateway has verified any certificate that a client shows.
	Verified bool
	// Port is a service's port at a waypoint, or [ir.CalledWorkload]. It is zero at a gateway.
	Port ir.Upstream
}

// Filters returns the logs and the tracing of a chain for HTTP.
func (t *Translator) Filters(ctx *krt.Context, c Chain) []ir.Filter {
	filters := []ir.Filter{t.Logs(ctx, c)}
	if tracing, traces := t.tracing(ctx, c); traces {
		filters = append(filters, tracing)
	}
	return filters
}

// Logs returns those of a chain or a listener.
func (t *Translator) Logs(ctx *krt.Context, c Chain) (logs ir.Logs) {
	settings, layers := t.mesh.Fetch(ctx), t.Layers(ctx, c.Place)
	mesh, f := &settings.Observability, &formatter{tokens: TokensOf(c.JWTRules)}
	chosen, quiet := chooseLogs(mesh, layers, c.Place)
	layers = slices.DeleteFunc(layers, func(l *Layer) bool { return isGuest(l.Key.Namespace, c.Proxy, settings) })
	owners, _ := chooseLogs(mesh, layers, c.Place)
	if !quiet {
		logs.Refusals = refusalLog(c)
	}
	provided := false
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		log, cause := t.accessLog(ctx, name, f)
		if provided = provided || cause == ""; cause != "" || chosen[name].disabled {
			continue
		}
		// A guest could fill the proxy's disk, so it gets a file only if the proxy's owner has that too.
		if choice, has := owners[name]; takesDisk(log) && (!has || choice.disabled) {
			continue
		}
		if filter := chosen[name].filter; filter != nil {
			// One that cannot be used leaves the text empty. To log too much is better than to lose the log.
			e, _ := cel.ParseForEnvoy(filter.GetExpression())
			log.Filter = e.Text
		}
		logs.Access = append(logs.Access, log)
	}
	if !provided && mesh.AccessLogFile != "" {
		logs.Access = append(logs.Access, meshLog(mesh, mesh.AccessLogFile, f))
	}
	for i, log := range logs.Access {
		if !opensFile(log) {
			continue
		}
		if _, failed := t.Unwritable.Fetch(ctx, ir.LogFile{Proxy: c.Proxy, Path: log.Path}); failed {
			logs.Access[i].Path = ir.Stdout
		}
	}
	return logs
}

// opensFile reports whether a log has a path that a proxy may be unable to write.
func opensFile(log ir.AccessLog) bool { return log.Path != "" && log.Path != ir.Stdout }

// takesDisk reports whether a log's lines are stored in the proxy's pod.
func takesDisk(log ir.AccessLog) bool { return opensFile(log) && log.Path != "/dev/stderr" }

// TunnelRefusals returns the log of a proxy's tunnels that fail, or nil. Those have no one caller.
func (t *Translator) TunnelRefusals(ctx *krt.Context, proxy ir.Proxy, place attach.Place) *ir.RefusalLog {
	if _, quiet := chooseLogs(&t.mesh.Fetch(ctx).Observability, t.Layers(ctx, place), place); quiet {
		return nil
	}
	return refusalLog(Chain{Proxy: proxy})
}

// refusalLog is nil for a proxy that has no way to bound the rate.
func refusalLog(c Chain) *ir.RefusalLog {
	// Only pilot-agent's bootstrap is sure to allow internal listeners, and Istio's Envoy has no token bucket for logs.
	log := &ir.RefusalLog{Relayed: !c.Proxy.Edge.NoAgent}
	switch {
	case !log.Relayed && !c.Proxy.Has.Includes(ir.LogBucket):
		return nil
	case c.Place.Waypoint:
		log.Caller = ir.ByTunnel
	case c.Verified:
		log.Caller = ir.ByCertificate
	}
	for _, rule := range c.JWTRules {
		log.Authentications = append(log.Authentications, rule.Source)
	}
	slices.SortFunc(log.Authentications, model.Key.Compare)
	log.Authentications = slices.Compact(log.Authentications)
	return log
}

// inMode reports whether an entry is for a place. As in Istio, a waypoint is a server and a gateway is a client.
func inMode(mode telemetryapi.WorkloadMode, place attach.Place) bool {
	return mode == telemetryapi.WorkloadMode_CLIENT_AND_SERVER ||
		(mode == telemetryapi.WorkloadMode_SERVER) == place.Waypoint
}

func providerNames(providers []*telemetryapi.ProviderRef) (names []string) {
	for _, p := range providers {
		names = append(names, p.GetName())
	}
	return names
}

// distinct has each provider once, as the mesh settings spell it. One name stands for all that are unknown. So a long
// list costs no more than a short one.
func distinct(mesh *provider.Settings, names []string) (list []string) {
	seen := map[*provider.Provider]bool{}
	for _, name := range names {
		if p := mesh.Find(name); !seen[p] {
			list, seen[p] = append(list, cmp.Or(p.GetName(), name)), true
		}
	}
	return list
}

// logChoice is what the layers say of one provider.
type logChoice struct {
	disabled bool
	filter   *telemetryapi.AccessLogging_Filter
}

// chooseLogs follows Istio. The last layer that names providers says which there are. An entry that names none is
// about those of the entry before it, and can turn them on or off but not filter them.
//
// Quiet means that the refusal log is turned off. It goes by the entries that name the provider envoy, or none.
func chooseLogs(mesh *provider.Settings, layers []*Layer, place attach.Place) (_ map[string]logChoice, quiet bool) {
	defaults := distinct(mesh, mesh.Defaults.GetAccessLogging())
	chosen, filters := map[string]logChoice{}, map[string]*telemetryapi.AccessLogging_Filter{}
	inForce, subject, anyEntry := defaults, defaults, false
	for _, layer := range layers {
		var named []string
		for _, entry := range layer.Spec.GetAccessLogging() {
			own := distinct(mesh, providerNames(entry.GetProviders()))
			if anyEntry = true; own != nil {
				subject = own
			}
			if !inMode(entry.GetMatch().GetMode(), place) {
				continue
			}
			named = append(named, own...)
			for _, name := range own {
				filters[name] = entry.GetFilter()
			}
			for _, name := range subject {
				chosen[name] = logChoice{entry.GetDisabled().GetValue(), filters[name]}
			}
			if own == nil || slices.ContainsFunc(own, isBuiltInLog) {
				quiet = entry.GetDisabled().GetValue()
			}
		}
		if named != nil {
			inForce = named
		}
	}
	if !anyEntry {
		for _, name := range defaults {
			chosen[name] = logChoice{}
		}
	}
	maps.DeleteFunc(chosen, func(name string, _ logChoice) bool { return !slices.Contains(inForce, name) })
	return chosen, quiet
}

func isBuiltInLog(name string) bool { return strings.EqualFold(name, provider.Envoy) }
