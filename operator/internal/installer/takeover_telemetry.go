package installer

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// warnOfLostTelemetry names the settings for logs and traces that one of Istio's objects has and the plan lacks.
func (p *Plan) warnOfLostTelemetry(theirs *unstructured.Unstructured) {
	lost := telemetrySettings(theirs)
	for _, write := range p.writes {
		kept := telemetrySettings(write.desired)
		lost = slices.DeleteFunc(lost, func(name string) bool { return slices.Contains(kept, name) })
	}
	if len(lost) > 0 {
		p.Warnings = append(p.Warnings,
			fmt.Sprintf("%s has %s, and the plan does not: to keep those logs and traces, "+
				"pass the same meshConfig that Istio was installed with",
				cluster.RefOf(theirs), strings.Join(lost, ", ")))
	}
}

func telemetrySettings(object *unstructured.Unstructured) (names []string) {
	text := tree.Get[string](object.Object, "data", config.MeshKey)
	if object.GetKind() != "ConfigMap" || text == "" {
		return nil
	}
	mesh, err := config.ParseMesh(text)
	if err != nil { // The comparison of settings reports that.
		return nil
	}
	s := mesh.Observability
	for name, set := range map[string]bool{
		"accessLogFile": s.AccessLogFile != "", "accessLogFormat": s.AccessLogFormat != "",
		"defaultConfig.tracing":          s.Tracing != nil,
		"defaultProviders.accessLogging": len(s.Defaults.GetAccessLogging()) > 0,
		"defaultProviders.tracing":       len(s.Defaults.GetTracing()) > 0,
	} {
		if set {
			names = append(names, name)
		}
	}
	for _, provider := range s.Providers {
		if provider.GetEnvoyExtAuthzHttp() == nil && provider.GetEnvoyExtAuthzGrpc() == nil {
			names = append(names, fmt.Sprintf("the provider %q", provider.GetName()))
		}
	}
	slices.Sort(names)
	return names
}
