package telemetry

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/types/known/wrapperspb"
	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// defaultPercent is Istio's rate of sampling.
const defaultPercent = 1

// backendOperation names a gateway's span as Istio does, by the host and the port in the name of the route's cluster.
const backendOperation = `%CEL(re.extract(xds.cluster_name, '^outbound\\|(\\d+)\\|.*\\|(.*)', '\\2:\\1/*'))%`

// tracingChoice is what the layers say of a place. The last to set a field wins.
type tracingChoice struct {
	provider                                        string
	percent                                         *wrapperspb.DoubleValue
	disabled, byRequestID, istioTags, noPropagation *wrapperspb.BoolValue
	tags                                            map[string]*telemetryapi.Tracing_CustomTag
	// tagsFrom is the namespace of the layer that has the tags.
	tagsFrom string
}

// chooseTracing reports false if neither a layer nor a default provider says anything of tracing.
func chooseTracing(layers []*Layer, defaults []string, c Chain) (choice tracingChoice, chosen bool) {
	if chosen = len(defaults) > 0; chosen {
		choice.provider = defaults[0]
	}
	for _, layer := range layers {
		for _, entry := range layer.Spec.GetTracing() {
			if chosen = true; !inMode(entry.GetMatch().GetMode(), c.Place) {
				continue
			}
			if providers := entry.GetProviders(); len(providers) > 0 {
				choice.provider = providers[0].GetName()
			}
			if tags := entry.GetCustomTags(); tags != nil {
				choice.tags, choice.tagsFrom = tags, layer.Key.Namespace
			}
			choice.percent = cmp.Or(entry.GetRandomSamplingPercentage(), choice.percent)
			choice.disabled = cmp.Or(entry.GetDisableSpanReporting(), choice.disabled)
			choice.byRequestID = cmp.Or(entry.GetUseRequestIdForTraceSampling(), choice.byRequestID)
			choice.istioTags = cmp.Or(entry.GetEnableIstioTags(), choice.istioTags)
			choice.noPropagation = cmp.Or(entry.GetDisableContextPropagation(), choice.noPropagation)
		}
	}
	return choice, chosen
}

func isOff(setting *wrapperspb.BoolValue) bool { return setting != nil && !setting.GetValue() }

// tracing reports false if a chain is not traced.
func (t *Translator) tracing(ctx *krt.Context, c Chain) (ir.Tracing, bool) {
	settings := t.mesh.Fetch(ctx)
	mesh := &settings.Observability
	choice, chosen := chooseTracing(t.Layers(ctx, c.Place), mesh.Defaults.GetTracing(), c)
	out := ir.Tracing{
		Percent: defaultPercent, IgnoreRequestID: isOff(choice.byRequestID),
		NoPropagation: choice.noPropagation.GetValue(),
	}
	switch {
	case choice.disabled.GetValue(), !chosen && (mesh.TracingOff || mesh.Tracing.GetTracer() == nil):
		return out, false
	case chosen:
		exporter, cause := t.exporter(ctx, choice.provider, c.Proxy)
		if cause != "" {
			return out, false
		}
		out.Exporter, out.UpstreamSpan = &exporter, c.Proxy.Ingress
	default: // pilot-agent has put the tracer of defaultConfig in the bootstrap.
		choice.istioTags = mesh.Tracing.GetEnableIstioTags()
	}
	if percent := mesh.Tracing.GetSampling(); percent > 0 && percent <= 100 {
		out.Percent = percent
	}
	if percent := choice.percent; percent != nil && percent.GetValue() >= 0 && percent.GetValue() <= 100 {
		out.Percent = percent.GetValue()
	}
	switch {
	case c.Proxy.Ingress:
		out.Operation = backendOperation
	case c.Port.Hostname != "":
		out.Operation = fmt.Sprintf("%s:%d/*", c.Port.Hostname, c.Port.Port)
	}
	out.Tags = t.spanTags(settings, c, choice)
	out.DryRunTags = !isOff(choice.istioTags)
	return out, true
}
