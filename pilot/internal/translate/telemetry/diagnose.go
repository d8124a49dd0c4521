package telemetry

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/cel"
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Use says where a Telemetry applies.
type Use struct {
	// Guest means that one of those proxies is in another namespace.
	Guest bool
	// JWTRules are those of the RequestAuthentications that have one of the same targets.
	JWTRules []istioapi.JWTRule
}

// Diagnose says in what ways a Telemetry does not do what it says.
func (t *Translator) Diagnose(ctx *krt.Context, l *Layer, use Use) (list []diag.Diagnostic) {
	if oldest, _ := t.wide.Fetch(ctx, l.Key.Namespace); l.Wide() && oldest != nil && oldest.Key != l.Key {
		return []diag.Diagnostic{diag.NoEffect("spec",
			"This Telemetry has no effect: %s is older, and is also for the whole namespace.", oldest.Key.Name).
			WithRemedy("Merge the two into one.")}
	}
	for i, entry := range l.Spec.GetAccessLogging() {
		field := fmt.Sprintf("spec.accessLogging[%d]", i)
		list = append(list, diagnoseMode(l.Attachment, field, entry.GetMatch().GetMode())...)
		list = append(list, t.diagnoseLogging(ctx, field, entry, use)...)
	}
	for i, entry := range l.Spec.GetTracing() {
		field := fmt.Sprintf("spec.tracing[%d]", i)
		list = append(list, diagnoseMode(l.Attachment, field, entry.GetMatch().GetMode())...)
		list = append(list, t.diagnoseTracing(ctx, field, entry, use)...)
	}
	return diag.Abridge(append(list, t.diagnoseMetrics(ctx, l, use)...))
}

func diagnoseMode(a attach.Attachment, field string, mode telemetryapi.WorkloadMode) []diag.Diagnostic {
	if cause := wrongMode(a, mode); cause != "" {
		return diag.Standalone(diag.NoEffect(field+".match.mode", "%s has no effect: %s.", field, cause))
	}
	return nil
}

// wrongMode says why no proxy that an object applies to has a mode, or is empty.
func wrongMode(a attach.Attachment, mode telemetryapi.WorkloadMode) string {
	mayBeIngress := func(target attach.Target) bool { return target.Kind == attach.KindGateway }
	switch {
	case mode == telemetryapi.WorkloadMode_CLIENT && a.ForWaypoints() &&
		!slices.ContainsFunc(a.Targets(), mayBeIngress):
		return "a waypoint has the mode SERVER"
	case mode == telemetryapi.WorkloadMode_SERVER && !a.ForWaypoints() && !a.Selector.Labels.Empty():
		return "a gateway has the mode CLIENT"
	}
	return ""
}

const (
	fixProvider   = "See the providers in docs/reference/telemetry.md."
	fixExpression = "See the expressions in docs/reference/telemetry.md."
)

func unusable(field, what, name, cause string) []diag.Diagnostic {
	if cause == "" {
		return nil
	}
	return []diag.Diagnostic{
		diag.NoEffect(field, "No %s go to the provider %.80q: %s.", what, name, cause).WithRemedy(fixProvider),
	}
}

func (t *Translator) diagnoseLogging(
	ctx *krt.Context, field string, entry *telemetryapi.AccessLogging, use Use,
) (list []diag.Diagnostic) {
	defaults := t.mesh.Fetch(ctx).Observability.Defaults.GetAccessLogging()
	for i, name := range providerNames(entry.GetProviders()) {
		log, cause := t.accessLog(ctx, name, &formatter{})
		if use.Guest && takesDisk(log) && !entry.GetDisabled().GetValue() && !slices.Contains(defaults, name) {
			cause = "it writes a file, which another namespace's waypoint does only if its owner uses that provider too"
		}
		list = append(list, unusable(fmt.Sprintf("%s.providers[%d]", field, i), "logs", name, cause)...)
	}
	switch e, err := cel.ParseForEnvoy(entry.GetFilter().GetExpression()); {
	case entry.GetFilter() == nil:
	case len(entry.GetProviders()) == 0:
		list = append(list, diag.Standalone(diag.NoEffect(field+".filter",
			"The filter has no effect, because its entry names no provider.").
			WithRemedy("Name the providers that it is for."))...)
	case err != nil:
		list = append(list, diag.Standalone(diag.NoEffect(field+".filter.expression",
			"The filter has no effect and everything is logged, because %s.", because(err)).
			WithRemedy(fixExpression))...)
	case e.Doubt != "":
		list = append(list, diag.Standalone(diag.New(diag.NeverMatches, diag.Warning,
			"The filter may leave out what you mean to log, because %s.", e.Doubt).At(field+".filter.expression").
			WithRemedy(fixExpression))...)
	}
	return list
}

func (t *Translator) diagnoseTracing(
	ctx *krt.Context, field string, entry *telemetryapi.Tracing, use Use,
) (list []diag.Diagnostic) {
	for i, name := range providerNames(entry.GetProviders()) {
		list = append(list, t.diagnoseTracer(ctx, fmt.Sprintf("%s.providers[%d]", field, i), i, name)...)
	}
	if list == nil && !entry.GetDisableSpanReporting().GetValue() && !t.anyTracer(ctx) {
		list = append(list, diag.NoEffect(field+".providers", "No spans are reported where this Telemetry applies, "+
			"because no Telemetry names a provider of tracing and the mesh has no default one.").
			WithRemedy(fixProvider))
	}
	for _, name := range slices.Sorted(maps.Keys(entry.GetCustomTags())) {
		f := &formatter{tokens: TokensOf(use.JWTRules), guest: use.Guest}
		f.tag(entry.GetCustomTags()[name])
		list = append(list, f.diagnose(field+".customTags", fmt.Sprintf("the tag %.80q", name))...)
	}
	return list
}

func (t *Translator) anyTracer(ctx *krt.Context) bool {
	for range t.tracers.Fetch(ctx, struct{}{}) {
		return true
	}
	return len(t.mesh.Fetch(ctx).Observability.Defaults.GetTracing()) > 0
}

// diagnoseTracer takes a provider's place in a list.
func (t *Translator) diagnoseTracer(ctx *krt.Context, field string, place int, name string) []diag.Diagnostic {
	cause := "only the first of a list is used"
	if place == 0 {
		_, cause = t.exporter(ctx, name, ir.Proxy{})
	}
	return unusable(field, "spans", name, cause)
}

// diagnose reports the notes on what has been rewritten.
func (f *formatter) diagnose(field, what string) []diag.Diagnostic {
	if len(f.notes) == 0 {
		return nil
	}
	slices.Sort(f.notes)
	return []diag.Diagnostic{diag.Differs(field, "In %s, %s.", what, diag.Clauses(f.notes)).
		WithRemedy("See the formats in docs/reference/telemetry.md.")}
}

// DiagnoseSettings is for the mesh's own formats and default providers.
func (t *Translator) DiagnoseSettings(ctx *krt.Context) (list []diag.Diagnostic) {
	mesh := &t.mesh.Fetch(ctx).Observability
	list = diagnoseMetricsProviders(mesh, "", mesh.Defaults.GetMetrics())
	for _, name := range mesh.Defaults.GetAccessLogging() {
		_, cause := t.accessLog(ctx, name, &formatter{})
		list = append(list, unusable("", "logs", name, cause)...)
	}
	for i, name := range mesh.Defaults.GetTracing() {
		list = append(list, t.diagnoseTracer(ctx, "", i, name)...)
	}
	for _, p := range mesh.Providers {
		if otel := p.GetOpentelemetry(); otel.GetSampling() != nil ||
			otel.GetResourceDetectors().GetDynatrace() != nil {
			list = append(list, diag.NoEffect("", "The Dynatrace sampler and resource detector of the provider %.80q "+
				"have no effect.", p.GetName()).WithRemedy("Set randomSamplingPercentage in a Telemetry."))
		}
	}
	for what, f := range t.meshFormats(ctx, Tokens{}) {
		list = append(list, f.diagnose("", what)...)
	}
	return append(diag.Abridge(list), t.diagnoseFiles(ctx, mesh)...)
}

// diagnoseFiles reports the settings whose file a connected proxy has failed to open.
func (t *Translator) diagnoseFiles(ctx *krt.Context, mesh *provider.Settings) (list []diag.Diagnostic) {
	for file := range t.Unwritable.All(ctx) {
		note := func(path, setting string) {
			if path == file.Path {
				list = append(list, diag.Differs("", "The proxy %s cannot open %q, the file of %s, so that log goes "+
					"to its standard output.", file.Proxy.Owner(), path, setting).
					WithRemedy("Correct the path, or mount a volume there that the proxy can write."))
			}
		}
		note(mesh.AccessLogFile, "accessLogFile")
		for _, p := range mesh.Providers {
			note(p.GetEnvoyFileAccessLog().GetPath(), fmt.Sprintf("the provider %.80q", p.GetName()))
		}
	}
	return diag.Distinct(list)
}

// DiagnoseTokens reports the mesh's formats that name a place from which a RequestAuthentication takes tokens.
func (t *Translator) DiagnoseTokens(ctx *krt.Context, rules []istioapi.JWTRule) (list []diag.Diagnostic) {
	tokens := TokensOf(rules)
	if len(tokens.headers)+len(tokens.params) == 0 {
		return nil
	}
	anyway := maps.Collect(t.meshFormats(ctx, Tokens{}))
	for what, f := range t.meshFormats(ctx, tokens) {
		f.notes = slices.DeleteFunc(f.notes, func(note string) bool {
			return slices.Contains(anyway[what].notes, note)
		})
		list = append(list, f.diagnose("spec.jwtRules", what)...)
	}
	return diag.Abridge(list)
}

// meshFormats yields a name for each format in the mesh settings, and a formatter that has rewritten it.
func (t *Translator) meshFormats(ctx *krt.Context, tokens Tokens) iter.Seq2[string, *formatter] {
	return func(yield func(string, *formatter) bool) {
		mesh := &t.mesh.Fetch(ctx).Observability
		f, tags := &formatter{tokens: tokens}, &formatter{tokens: tokens}
		meshLog(mesh, "", f)
		for _, tag := range meshTags(mesh) {
			tags.tag(tag)
		}
		if !yield("the mesh setting accessLogFormat", f) ||
			!yield("the mesh's defaultConfig.tracing.customTags", tags) {
			return
		}
		for _, p := range mesh.Providers {
			f := &formatter{tokens: tokens}
			t.accessLog(ctx, p.GetName(), f)
			if !yield(fmt.Sprintf("the format of the provider %.80q", p.GetName()), f) {
				return
			}
		}
	}
}
