package envoy

import (
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	httpwasmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/wasm/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	networkrbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	networkwasmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/wasm/v3"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// The parts of an extension's name. The first two are istiod's, since connections that are draining after a change of
// control plane still ask for its names. The last keeps a filter from being sent settings of the wrong type.
const (
	extensionPrefix = "extensions.istio.io/trafficextension/"
	pluginSuffix    = "~istio-translated-wasmplugin"
	networkSuffix   = "~network"
)

func extensionName(key ir.ExtensionKey) string {
	name := extensionPrefix + key.Source.Key.Namespace + "." + key.Source.Key.Name
	if key.Source.Kind == model.KindWasmPlugin {
		name += pluginSuffix
	}
	if key.Network {
		name += networkSuffix
	}
	return name
}

// ParseExtensionName reports false for the name of any other filter.
func ParseExtensionName(text string) (key ir.ExtensionKey, _ bool) {
	rest := strings.TrimPrefix(text, extensionPrefix)
	rest, key.Network = strings.CutSuffix(rest, networkSuffix)
	rest, isPlugin := strings.CutSuffix(rest, pluginSuffix)
	if key.Source.Kind = model.KindTrafficExtension; isPlugin {
		key.Source.Kind = model.KindWasmPlugin
	}
	key.Source.Key.Namespace, key.Source.Key.Name, _ = strings.Cut(rest, ".")
	return key, extensionName(key) == text
}

// discovered has Envoy ask for a filter's settings, which may be of any of some types. pilot-agent puts RBAC in the
// place of a module that it cannot download.
func discovered(types ...proto.Message) *corev3.ExtensionConfigSource {
	return &corev3.ExtensionConfigSource{ConfigSource: patiently(), TypeUrls: xdsproto.Each(types, resource.TypeURL)}
}

func addExtension(e ir.Extension, c *httpChain) {
	switch name := extensionName(e.ExtensionKey); {
	case e.Refusal != "":
		c.add(name, standIn(ir.ExtensionKey{Source: e.Source}, e.Refusal, ir.FailClosed))
	case e.Network:
		c.before = append(c.before, networkExtension(e))
	default:
		c.HttpFilters = append(c.HttpFilters,
			&hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_ConfigDiscovery{
				ConfigDiscovery: discovered(&httpwasmv3.Wasm{}, &luav3.Lua{}, &httprbacv3.RBAC{}),
			}})
	}
}

func networkExtension(e ir.Extension) *listenerv3.Filter {
	return &listenerv3.Filter{Name: extensionName(e.ExtensionKey), ConfigType: &listenerv3.Filter_ConfigDiscovery{
		ConfigDiscovery: discovered(&networkwasmv3.Wasm{}, &networkrbacv3.RBAC{}),
	}}
}

// aroundRules puts a TCP chain's extensions before or after the filters of its rules, by their phases.
func aroundRules(rules []*listenerv3.Filter, extensions []ir.Extension) []*listenerv3.Filter {
	var before []*listenerv3.Filter
	for _, e := range extensions {
		if e.Phase == ir.KindAfterAuthorization {
			rules = append(rules, networkExtension(e))
		} else {
			before = append(before, networkExtension(e))
		}
	}
	return append(before, rules...)
}

// standIn takes the place of code that does not run. The name of its rule tells the access log why.
func standIn(key ir.ExtensionKey, cause string, strategy ir.FailStrategy) proto.Message {
	var rules ir.Authorization
	if strategy != ir.FailOpen {
		rules.Deny = []ir.Rule{{Name: key.Source.String() + " " + cause, Caller: ir.Always, Call: ir.Always}}
	}
	deny, _ := xdsproto.RBAC(rules, callerTest)
	if key.Network {
		return &networkrbacv3.RBAC{StatPrefix: "extension", Rules: deny}
	}
	return &httprbacv3.RBAC{Rules: deny}
}

// Extension writes the settings of one. If Envoy refuses them, as it does code that does not load, it is sent a
// stand-in. PullSecret is the content of the module's.
func Extension(key ir.ExtensionKey, code ir.ExtensionCode, pullSecret model.PullSecret) *resource.Resource {
	named := func(settings proto.Message) *corev3.TypedExtensionConfig {
		return &corev3.TypedExtensionConfig{Name: extensionName(key), TypedConfig: resource.Pack(settings)}
	}
	var settings proto.Message
	switch {
	case code.Refusal != "":
		return encode(named(standIn(key, code.Refusal, code.OnFailure)))
	case code.Wasm == nil:
		settings = &luav3.Lua{DefaultSourceCode: inline(code.Lua)}
	case key.Network:
		settings = &networkwasmv3.Wasm{Config: wasmPlugin(key.Source, code, pullSecret)}
	default:
		settings = &httpwasmv3.Wasm{Config: wasmPlugin(key.Source, code, pullSecret)}
	}
	r := encode(named(settings))
	if pullSecret.JSON() != "" {
		r = resource.NewConfidential(r.Name, named(settings))
	}
	r.Fallback = encode(named(standIn(key, "did not load", code.OnFailure)))
	return r
}
