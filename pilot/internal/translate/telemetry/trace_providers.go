package telemetry

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	meshapi "istio.io/api/mesh/v1alpha1"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// exportTimeout is for a provider over HTTP that gives none.
const exportTimeout = 5 * time.Second

// exporter returns that of a provider, or says why it has none.
func (t *Translator) exporter(ctx *krt.Context, name string, proxy ir.Proxy) (e ir.SpanExporter, cause string) {
	p := t.mesh.Fetch(ctx).Observability.Find(name)
	var headers []*meshapi.MeshConfig_ExtensionProvider_HttpHeader
	switch zipkin, otel := p.GetZipkin(), p.GetOpentelemetry(); {
	case zipkin != nil:
		e = ir.SpanExporter{
			Protocol: ir.Zipkin, Path: cmp.Or(zipkin.GetPath(), "/api/v2/spans"),
			Timeout: zipkin.GetTimeout().AsDuration(), ShortIDs: zipkin.GetEnable_64BitTraceId(),
			W3C: zipkin.GetTraceContextOption() != meshapi.MeshConfig_ExtensionProvider_ZipkinTracingProvider_USE_B3,
		}
		headers = zipkin.GetHeaders()
		e.Collector, cause = t.upstreams.Provider(ctx, zipkin.GetService(), zipkin.GetPort())
	case otel != nil:
		e.Timeout, headers = otel.GetGrpc().GetTimeout().AsDuration(), otel.GetGrpc().GetInitialMetadata()
		if http := otel.GetHttp(); http != nil {
			e.Protocol, e.Path, e.Timeout = ir.OTLPOverHTTP, http.GetPath(), http.GetTimeout().AsDuration()
			headers = http.GetHeaders()
		}
		e.Service, e.FromEnvironment = proxy.ServiceName, otel.GetResourceDetectors().GetEnvironment() != nil
		if otel.GetServiceAttributeEnrichment() == meshapi.MeshConfig_ExtensionProvider_OTEL_SEMANTIC_CONVENTIONS {
			e.FromEnvironment, e.Service = true, cmp.Or(proxy.Labels.Get("app.kubernetes.io/instance"),
				proxy.Labels.Get("app.kubernetes.io/name"), proxy.Labels.Get(config.LabelCanonicalName), proxy.Name)
		}
		e.Collector, cause = t.upstreams.Provider(ctx, otel.GetService(), otel.GetPort())
	default:
		return e, wrongKind(p, "opentelemetry or zipkin")
	}
	if e.Timeout = max(0, e.Timeout); e.Protocol != ir.OTLPOverGRPC {
		e.Path, e.Timeout = "/"+strings.TrimPrefix(e.Path, "/"), cmp.Or(e.Timeout, exportTimeout)
	}
	if strings.ContainsFunc(e.Path, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return e, fmt.Sprintf("its path %.80q has a character that a URL cannot have", e.Path)
	}
	e.Headers = map[string]string{}
	for _, header := range headers {
		name, value := strings.ToLower(header.GetName()), header.GetValue()
		if header.GetEnvName() != "" {
			value = os.Getenv(header.GetEnvName()) // As in Istio, it is the control plane's.
		}
		// For gRPC, Envoy refuses a lone percent sign, and sends an escaped one twice.
		if !httpguts.ValidHeaderFieldName(name) || name == "host" || !httpguts.ValidHeaderFieldValue(value) ||
			e.Protocol == ir.OTLPOverGRPC && strings.Contains(value, "%") {
			return e, fmt.Sprintf("its header %.80q has a name or a value that cannot be sent", name)
		}
		e.Headers[name] = value
	}
	return e, cause
}
