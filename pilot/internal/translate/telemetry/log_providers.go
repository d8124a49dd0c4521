package telemetry

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	meshapi "istio.io/api/mesh/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// standardFields are those of Istio's default format, in its order, except that the path has no query string. In a
// line of text, each stands between its two marks.
var standardFields = []struct{ before, key, operator, after string }{
	{"[", "start_time", "START_TIME", "]"},
	{`"`, "method", "REQ(:METHOD)", ""},
	{"", "path", "PATH(NQ:ORIG_OR_PATH)", ""},
	{"", "protocol", "PROTOCOL", `"`},
	{"", "response_code", "RESPONSE_CODE", ""},
	{"", "response_flags", "RESPONSE_FLAGS", ""},
	{"", "response_code_details", "RESPONSE_CODE_DETAILS", ""},
	{"", "connection_termination_details", "CONNECTION_TERMINATION_DETAILS", ""},
	{`"`, "upstream_transport_failure_reason", "UPSTREAM_TRANSPORT_FAILURE_REASON", `"`},
	{"", "bytes_received", "BYTES_RECEIVED", ""},
	{"", "bytes_sent", "BYTES_SENT", ""},
	{"", "duration", "DURATION", ""},
	{"", "upstream_service_time", "RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)", ""},
	{`"`, "x_forwarded_for", "REQ(X-FORWARDED-FOR)", `"`},
	{`"`, "user_agent", "REQ(USER-AGENT)", `"`},
	{`"`, "request_id", "REQ(X-REQUEST-ID)", `"`},
	{`"`, "authority", "REQ(:AUTHORITY)", `"`},
	{`"`, "upstream_host", "UPSTREAM_HOST", `"`},
	{"", "upstream_cluster", "UPSTREAM_CLUSTER_RAW", ""},
	{"", "upstream_local_address", "UPSTREAM_LOCAL_ADDRESS", ""},
	{"", "downstream_local_address", "DOWNSTREAM_LOCAL_ADDRESS", ""},
	{"", "downstream_remote_address", "DOWNSTREAM_REMOTE_ADDRESS", ""},
	{"", "requested_server_name", "REQUESTED_SERVER_NAME", ""},
	{"", "route_name", "ROUTE_NAME", ""},
}

var standardText, standardJSON = func() (string, *structpb.Struct) {
	var words []string
	object := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for _, field := range standardFields {
		words = append(words, field.before+"%"+field.operator+"%"+field.after)
		object.Fields[field.key] = structpb.NewStringValue("%" + field.operator + "%")
	}
	return strings.Join(words, " ") + "\n", object
}()

// flowsJSON has the caller and the path that policies have judged. In the standard fields, a caller can replace those
// with the headers X-Forwarded-For and X-Envoy-Original-Path.
var flowsJSON = func() *structpb.Struct {
	object := proto.CloneOf(standardJSON)
	object.Fields["caller"] = structpb.NewStringValue("%FILTER_STATE(io.istio.peer_principal:PLAIN)%")
	object.Fields["caller_address"] = structpb.NewStringValue(
		"%FILTER_STATE(envoy.filters.listener.original_dst.remote_ip:PLAIN)%")
	object.Fields["path"] = structpb.NewStringValue("%PATH(NQ:PATH)%")
	object.Fields["received_path"] = structpb.NewStringValue("%FILTER_STATE(" + ir.ReceivedPath + ":PLAIN)%")
	return object
}()

// line takes an empty format for the standard one.
func (f *formatter) line(format string) string {
	return strings.TrimSuffix(f.text(cmp.Or(format, standardText)), "\n") + "\n"
}

// object takes one with no fields for the standard one.
func (f *formatter) object(format *structpb.Struct) string {
	if len(format.GetFields()) == 0 {
		format = standardJSON
	}
	return f.json(format)
}

// meshLog has the format that accessLogEncoding and accessLogFormat give.
func meshLog(mesh *provider.Settings, path string, f *formatter) ir.AccessLog {
	if mesh.AccessLogEncoding != meshapi.MeshConfig_JSON {
		return ir.AccessLog{Path: path, Text: f.line(mesh.AccessLogFormat)}
	}
	format := &structpb.Struct{}
	if mesh.AccessLogFormat != "" && format.UnmarshalJSON([]byte(mesh.AccessLogFormat)) != nil {
		f.note("it is not a JSON object, so the default format is used")
		format = nil
	}
	return ir.AccessLog{Path: path, JSON: f.object(format)}
}

// accessLog returns the log of a provider, or says why it has none.
func (t *Translator) accessLog(ctx *krt.Context, name string, f *formatter) (_ ir.AccessLog, cause string) {
	mesh := &t.mesh.Fetch(ctx).Observability
	p := mesh.Find(name)
	if file := p.GetEnvoyFileAccessLog(); file != nil {
		log, format := ir.AccessLog{Path: cmp.Or(file.GetPath(), ir.Stdout)}, file.GetLogFormat()
		switch log.OmitEmpty = file.GetOmitEmptyValues(); {
		case p.GetName() == provider.Envoy && format == nil && !log.OmitEmpty:
			return meshLog(mesh, log.Path, f), ""
		case p.GetName() == provider.Flows && !slices.Contains(mesh.Providers, p):
			log.JSON, log.NotesPath = f.object(flowsJSON), true
		case format.GetLabels() != nil:
			log.JSON = f.object(format.GetLabels())
		default:
			log.Text = f.line(format.GetText())
		}
		return log, ""
	}
	otel := p.GetEnvoyOtelAls()
	if otel == nil {
		return ir.AccessLog{}, wrongKind(p, "envoyFileAccessLog or envoyOtelAls")
	}
	log := ir.AccessLog{
		Name: cmp.Or(otel.GetLogName(), "otel_envoy_accesslog"), Attributes: map[string]string{},
		Text: f.text(cmp.Or(otel.GetLogFormat().GetText(), standardText)),
	}
	for key, format := range otel.GetLogFormat().GetLabels().GetFields() {
		log.Attributes[key] = f.text(format.GetStringValue())
	}
	log.Collector, cause = t.upstreams.Provider(ctx, otel.GetService(), otel.GetPort())
	return log, cause
}

// wrongKind says why a provider, which is nil if there is none, is not of the kinds that are needed.
func wrongKind(p *provider.Provider, needed string) string {
	switch {
	case p == nil:
		return "the mesh setting extensionProviders has none of that name"
	case p.GetProvider() == nil:
		return "its settings are not valid"
	}
	message := p.ProtoReflect()
	kind := message.WhichOneof(message.Descriptor().Oneofs().ByName("provider")).JSONName()
	return "its kind is " + kind + ", and Mizzen needs " + needed
}
