package envoy

import (
	"maps"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	wasmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/wasm/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// downloadTimeout is how long pilot-agent may take over a module.
const downloadTimeout = 30 * time.Second

var failurePolicies = map[ir.FailStrategy]wasmv3.FailurePolicy{
	ir.FailClosed: wasmv3.FailurePolicy_FAIL_CLOSED, ir.FailOpen: wasmv3.FailurePolicy_FAIL_OPEN,
	ir.FailReload: wasmv3.FailurePolicy_FAIL_RELOAD,
}

// wasmPlugin writes a module that has a URL in the form that pilot-agent looks for. The agent downloads it, puts the
// file in its place, and takes out the variables that were meant for itself.
func wasmPlugin(source model.ID, code ir.ExtensionCode, pullSecret model.PullSecret) *wasmv3.PluginConfig {
	m, variables := code.Wasm, map[string]string{}
	maps.Copy(variables, m.Environment)
	module := &corev3.AsyncDataSource{Specifier: &corev3.AsyncDataSource_Local{Local: file(m.File)}}
	if m.URL != "" {
		module.Specifier = &corev3.AsyncDataSource_Remote{Remote: &corev3.RemoteDataSource{
			Sha256: m.SHA256, HttpUri: &corev3.HttpUri{
				Uri: m.URL, Timeout: durationpb.New(downloadTimeout),
				HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: nowhere},
			},
		}}
		for name, value := range map[string]string{
			"ISTIO_META_WASM_PLUGIN_RESOURCE_VERSION": m.Revision, "ISTIO_META_WASM_IMAGE_PULL_POLICY": m.PullPolicy,
			"ISTIO_META_WASM_IMAGE_PULL_SECRET": pullSecret.JSON(),
		} {
			if value != "" {
				variables[name] = value
			}
		}
	}
	name := source.Key.Namespace + "." + source.Key.Name
	plugin := &wasmv3.PluginConfig{
		Name: name, RootId: m.RootID, FailurePolicy: failurePolicies[code.OnFailure],
		Vm: &wasmv3.PluginConfig_VmConfig{VmConfig: &wasmv3.VmConfig{
			Runtime: "envoy.wasm.runtime.v8", Code: module,
			EnvironmentVariables: &wasmv3.EnvironmentVariables{KeyValues: variables, HostEnvKeys: m.HostVariables},
		}},
	}
	if m.Settings != "" {
		plugin.Configuration = resource.Pack(wrapperspb.String(m.Settings))
	}
	return plugin
}
