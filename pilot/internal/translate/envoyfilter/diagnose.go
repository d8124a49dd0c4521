package envoyfilter

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	api "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Findings is what the later stages know of an object.
type Findings struct {
	// Sites are those that it is attached to, at foreseen proxies.
	Sites []Site
	// Summaries has one for each of those.
	Summaries *krt.Collection[Site, Summary]
	// Matched reports whether a patch has changed anything there.
	Matched func(index int) bool
	// Missing says why a proxy has no cluster of a name, and is empty if it has one.
	Missing func(proxy ir.Proxy, cluster string) string
}

// Summary is what the objects at a site mean for each other. With it, the diagnostics of one do not read all the rest.
type Summary struct {
	faults map[model.Key]fault
	// filters has the names of the HTTP filters that they add.
	filters map[string]bool
}

// Summaries adds a collection that has one for each of some sites.
func (t *Translator) Summaries(sites *krt.Collection[Site, struct{}]) *krt.Collection[Site, Summary] {
	equal := func(a, b Summary) bool { return maps.Equal(a.faults, b.faults) && maps.Equal(a.filters, b.filters) }
	return krt.Map("summaries of EnvoyFilters", sites, equal,
		func(ctx *krt.Context, site Site, _ struct{}) (Summary, bool) {
			s := Summary{map[model.Key]fault{}, map[string]bool{}}
			for _, a := range t.applying(ctx, site) {
				if a.fault.cause != "" {
					s.faults[a.Key] = a.fault
				}
				for _, name := range addedFilters(a.patches) {
					s.filters[name] = true
				}
			}
			return s, true
		})
}

// Diagnose says what an object does not do at the proxies that it is attached to.
func (t *Translator) Diagnose(ctx *krt.Context, f *Filter, found Findings) []diag.Diagnostic {
	list := diag.Standalone(slices.Clone(diag.Abridge(f.notes))...)
	var failures, others []diag.Diagnostic
	tried := map[*patch]bool{}
	for _, site := range found.Sites {
		a := t.application(ctx, f, site)
		summary, _ := found.Summaries.Fetch(ctx, site)
		a.fault = summary.faults[f.Key]
		for _, p := range a.patches {
			tried[p] = tried[p] || a.fault.cause == ""
			for _, name := range p.clusters {
				if cause := found.Missing(site.Proxy, name); cause != "" && a.fault.cause == "" {
					others = append(others, diag.New(diag.NotFound, diag.Warning, "%s names the cluster %s, "+
						"which the proxy does not get: %s.", p.field(), name, cause).At(p.field()).Quietly())
				}
			}
		}
		if a.fault.cause != "" && len(a.patches) > 0 {
			failures = append(failures, a.failure())
		}
	}
	for _, p := range f.patches {
		switch applied, isFor := tried[p]; {
		case p.Index < 0 || len(found.Sites) == 0 || len(failures) > 0:
		case !isFor:
			others = append(others, diag.NoEffect(p.field(), "%s has no effect: %s.", p.field(), p.whyNotFor()))
		case applied && !found.Matched(p.Index) && (p.Target != ir.PatchCluster || !p.Operation.Adds()):
			others = append(others, diag.New(diag.NeverMatches, diag.Warning, "%s matches nothing at the proxies that "+
				"this object applies to.", p.field()).At(p.field()).WithRemedy(p.hint()))
		case applied:
			others = append(append(others, p.mistakes...), t.diagnoseLimiters(ctx, p, found)...)
		}
	}
	return slices.Concat(diag.Distinct(failures), list, diag.Distinct(others))
}

// failure stops a takeover if Istio would have applied the object, or if traffic now stops. Istio ignores one that is
// for a service.
func (a application) failure() diag.Diagnostic {
	d := diag.New(diag.NotAsWritten, diag.Error, "This EnvoyFilter is not applied, because of %s: %s.", a.fault.field,
		a.fault.cause).At(a.fault.field).WithRemedy(a.fault.remedy)
	at := slices.IndexFunc(a.patches, func(p *patch) bool { return p.Effect.Has(ir.Guards) })
	if at >= 0 {
		d.Message += fmt.Sprintf(" Since %s may be there to keep callers out, the traffic that it matches is refused.",
			a.patches[at].field())
	}
	if at >= 0 || !a.scoped {
		d = d.Lacking("an EnvoyFilter with a patch that Mizzen cannot apply")
	}
	return d
}

func (p *patch) whyNotFor() string {
	switch {
	case p.proxies.version != nil && !p.proxies.supported:
		return fmt.Sprintf("its proxyVersion matches no release of Istio from %s on", istiorelease.Oldest)
	case p.context == api.EnvoyFilter_ANY || p.proxies.namespace != "":
		return "no proxy that this object applies to has that context and that NAMESPACE"
	}
	return fmt.Sprintf("it is for context %s, and gateways take GATEWAY, and waypoints SIDECAR_INBOUND", p.context)
}

func (p *patch) hint() string {
	switch {
	case p.Match.NetworkFilter == "envoy.http_connection_manager":
		return "That filter's name is " + managerFilter + "."
	case Listeners.has(p.Target):
		return "Check its match. A gateway's listener has the port of the pod, and a waypoint's has no port. " +
			"A filter that it names has to be there, and for MERGE to have the same type."
	case Routes.has(p.Target):
		return "Check its match. A virtual host is named HOST:PORT at a gateway, and inbound|http|PORT at a waypoint."
	}
	return "Check its match. A proxy has only the clusters that its routes and filters use."
}

// diagnosePlace reports a filter that would come after the one which has to be the last. Another object may remove that
// one, so Envoy is left to decide.
func (p *patch) diagnosePlace(spec *api.EnvoyFilter) []diag.Diagnostic {
	to, last := api.EnvoyFilter_HTTP_FILTER, []string{"", httpFilter + "router"}
	if p.Target == ir.PatchNetworkFilter {
		to, last = api.EnvoyFilter_NETWORK_FILTER, []string{"", managerFilter, tcpFilter}
	} else if p.Target != ir.PatchHTTPFilter {
		return nil
	}
	goesLast := p.Operation == ir.Append || p.Operation == ir.InsertAfter && slices.Contains(last, p.anchor())
	removes := func(own *api.EnvoyFilter_EnvoyConfigObjectPatch) bool {
		return own.GetApplyTo() == to && operations[own.GetPatch().GetOperation()] >= ir.Replace
	}
	if !goesLast || slices.ContainsFunc(spec.GetConfigPatches(), removes) {
		return nil
	}
	return []diag.Diagnostic{diag.New(diag.NotAsWritten, diag.Error, "%s puts a filter after %s, which has to be the "+
		"last, so Envoy will refuse this EnvoyFilter.", p.field(), strings.Join(last[1:], " or ")).
		At(p.field() + ".patch.operation").WithRemedy("Use INSERT_BEFORE.").
		Lacking("an EnvoyFilter with a patch that Envoy refuses")}
}
