package telemetry

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	telemetryapi "istio.io/api/telemetry/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/provider"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// peerTags has the end of the name of each tag that a waypoint has for both its peers, and the field of Istio's filter
// state that it shows.
var peerTags = map[string]string{
	"workload": "workload", "namespace": "namespace", "cluster_id": "cluster", "canonical_service": "service",
	"canonical_revision": "revision", "app": "app", "app_version": "version", "workload_type": "type",
	"instance_name": "name",
}

func (t *Translator) spanTags(mesh settings.Values, c Chain, choice tracingChoice) (list []ir.SpanTag) {
	// These replace Envoy's own tags, which have the query string.
	length := cmp.Or(maxTagLength(mesh.Observability.Find(choice.provider)),
		mesh.Observability.Tracing.GetMaxPathTagLength(), 256)
	tags := map[string]ir.SpanTag{
		"http.url": {
			Format: fmt.Sprintf("%%REQ(:SCHEME)%%://%%REQ(:AUTHORITY)%%%%PATH(NQ:ORIG_OR_PATH):%d%%", length),
		},
		"grpc.path": {
			Format: "%CEL(request.headers['content-type'].startsWith('application/grpc')?request.url_path:'')%",
		},
	}
	if labels := c.Proxy.Labels; !isOff(choice.istioTags) {
		tags["istio.canonical_service"] = ir.SpanTag{
			Text: cmp.Or(labels.Get(config.LabelCanonicalName), c.Proxy.Owner().Name, "unknown"),
		}
		tags["istio.canonical_revision"] = ir.SpanTag{Text: cmp.Or(labels.Get(config.LabelCanonicalRevision), "latest")}
		tags["istio.namespace"] = ir.SpanTag{Text: c.Proxy.Namespace}
		tags["istio.mesh_id"] = ir.SpanTag{Text: cmp.Or(c.Proxy.MeshID, "unknown")}
		tags["istio.cluster_id"] = ir.SpanTag{Text: cmp.Or(t.mesh.ClusterID, "unknown")}
	}
	if c.Place.Waypoint && c.Proxy.Telemetry {
		for name, field := range peerTags {
			tags["istio.source_"+name] = ir.SpanTag{Format: "%FILTER_STATE(downstream_peer_obj:FIELD:" + field + ")%"}
			tags["istio.destination_"+name] = ir.SpanTag{
				Format: "%FILTER_STATE(upstream_peer_obj:FIELD:" + field + ")%",
			}
		}
	}
	f, custom := &formatter{tokens: TokensOf(c.JWTRules)}, choice.tags
	if len(custom) == 0 {
		custom = meshTags(&mesh.Observability)
	} else {
		f.guest = isGuest(choice.tagsFrom, c.Proxy, mesh)
	}
	for name, tag := range custom {
		if written := f.tag(tag); written != (ir.SpanTag{}) && name != "" {
			tags[name] = written
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		tag := tags[name]
		tag.Name = name
		list = append(list, tag)
	}
	return list
}

func maxTagLength(p *provider.Provider) uint32 {
	return cmp.Or(p.GetZipkin().GetMaxTagLength(), p.GetOpentelemetry().GetMaxTagLength())
}

// meshTags has those of defaultConfig.tracing, as a Telemetry would give them.
func meshTags(mesh *provider.Settings) map[string]*telemetryapi.Tracing_CustomTag {
	tags := map[string]*telemetryapi.Tracing_CustomTag{}
	for name, from := range mesh.Tracing.GetCustomTags() {
		tag := &telemetryapi.Tracing_CustomTag{Type: &telemetryapi.Tracing_CustomTag_Literal{
			Literal: &telemetryapi.Tracing_Literal{Value: from.GetLiteral().GetValue()},
		}}
		if header := from.GetHeader(); header != nil {
			tag.Type = &telemetryapi.Tracing_CustomTag_Header{
				Header: &telemetryapi.Tracing_RequestHeader{
					Name: header.GetName(), DefaultValue: header.GetDefaultValue(),
				},
			}
		} else if variable := from.GetEnvironment(); variable != nil {
			tag.Type = &telemetryapi.Tracing_CustomTag_Environment{Environment: &telemetryapi.Tracing_Environment{
				Name: variable.GetName(), DefaultValue: variable.GetDefaultValue(),
			}}
		}
		tags[name] = tag
	}
	return tags
}

var headerName = regexp.MustCompile(`^` + aHeader + `$`)

// tag leaves out the name. The result is zero for a tag that never has a value.
func (f *formatter) tag(tag *telemetryapi.Tracing_CustomTag) ir.SpanTag {
	if variable := tag.GetEnvironment(); variable != nil {
		if f.guest {
			f.note("it has only its default value at another namespace's waypoint, whose environment it may not read")
			return ir.SpanTag{Text: variable.GetDefaultValue()}
		}
		return ir.SpanTag{Variable: variable.GetName(), Text: variable.GetDefaultValue()}
	}
	header := tag.GetHeader()
	switch name := strings.ToLower(header.GetName()); {
	case header == nil:
		return ir.SpanTag{Text: tag.GetLiteral().GetValue(), Format: f.text(tag.GetFormatter().GetValue())}
	case !headerName.MatchString(name):
		f.note("%.80q is not the name of a header", header.GetName())
		return ir.SpanTag{Text: header.GetDefaultValue()}
	case f.tokens.inHeader(name):
		return ir.SpanTag{Text: f.redact("the header " + name)}
	case isURLHeader(name):
		return ir.SpanTag{Format: f.text("%REQ(" + name + ")%")}
	default:
		return ir.SpanTag{Header: name, Text: header.GetDefaultValue()}
	}
}
