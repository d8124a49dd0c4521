package derive

import (
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/envoy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/extension"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// extensions makes the code of WasmPlugins and TrafficExtensions for waypoints and gateways, as a [generator].
type extensions struct{ *Mesh }

func isExtension(key resource.Key) bool {
	_, is := envoy.ParseExtensionName(key.Name)
	return is && key.TypeURL == resource.ExtensionType
}

func (extensions) variant(_ *krt.Context, key resource.Key) resource.Key { return key }

func (e extensions) generate(ctx *krt.Context, asked resource.Key) generated {
	key, _ := envoy.ParseExtensionName(asked.Name)
	codeOf := e.waypoints.ExtensionCode
	if asked.Proxy.Ingress {
		codeOf = e.gateways.ExtensionCode
	}
	code, applies := codeOf(ctx, asked.Proxy, key)
	if !applies {
		return generated{resource: resource.NewMissing(asked.Name)}
	}
	var secret model.PullSecret
	if code.Wasm != nil && code.Wasm.PullSecret != (model.ID{}) {
		secret = credentials.Fetch(ctx, e.Inputs, code.Wasm.PullSecret).PullSecret
	}
	return generated{envoy.Extension(key, code, secret), extension.DiagnoseCode(asked.Proxy, key, code)}
}
