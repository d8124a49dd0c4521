package validation

import (
	"cmp"
	"regexp"

	extensionsapi "istio.io/api/extensions/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// maxLua is the most bytes that an inline script has.
const maxLua = 64 << 10

// WasmPlugin refuses what Istio's webhook refuses.
func WasmPlugin(spec *extensionsapi.WasmPlugin) error {
	return cmp.Or(oneAttachment(spec.GetSelector() != nil, spec.GetTargetRef(), spec.GetTargetRefs()),
		Extension(model.AsTrafficExtension(spec), "spec"))
}

// TrafficExtension refuses what Istio's webhook refuses.
func TrafficExtension(spec *extensionsapi.TrafficExtension) error {
	return cmp.Or(oneAttachment(spec.GetSelector() != nil, nil, spec.GetTargetRefs()), Extension(spec, "spec.wasm"))
}

// Extension checks what both kinds have. WasmPath is where the object has the fields of its module.
func Extension(spec *extensionsapi.TrafficExtension, wasmPath string) error {
	var c checker
	c.labels("spec.selector.matchLabels", spec.GetSelector().GetMatchLabels())
	for path, match := range items("spec.match", spec.GetMatch()) {
		for path, port := range items(path+".ports", match.GetPorts()) {
			c.port(path+".number", port.GetNumber())
		}
	}
	switch code := spec.GetLua().GetInlineCode(); {
	case spec.GetWasm() != nil:
		c.wasm(wasmPath, spec.GetWasm())
	case spec.GetLua() == nil:
		c.refuse("spec", "needs either wasm or lua")
	case code == "" || len(code) > maxLua:
		c.refuse("spec.lua.inlineCode", "has %d bytes, and needs from 1 to %d", len(code), maxLua)
	}
	return c.err()
}

var sha256Pattern = regexp.MustCompile(`^([a-f0-9]{64})?$`)

func (c *checker) wasm(path string, wasm *extensionsapi.WasmConfig) {
	if _, err := literal.ParseModuleURL(wasm.GetUrl()); err != nil {
		c.refuse(path+".url", "%v", err)
	}
	if !sha256Pattern.MatchString(wasm.GetSha256()) {
		c.refuse(path+".sha256", "must be 64 hexadecimal digits in lower case")
	}
	c.length(path+".imagePullSecret", wasm.GetImagePullSecret(), 253)
	c.length(path+".pluginName", wasm.GetPluginName(), 256)
	seen := map[string]bool{}
	for path, variable := range items(path+".vmConfig.env", wasm.GetVmConfig().GetEnv()) {
		switch name := variable.GetName(); {
		case name == "":
			c.refuse(path+".name", "is required")
		case seen[name]:
			c.refuse(path+".name", "%.60q is also the name of an earlier variable", name)
		case variable.GetValueFrom() != extensionsapi.EnvValueSource_INLINE && variable.GetValue() != "":
			c.refuse(path+".value", "can be set only with valueFrom: INLINE")
		}
		seen[variable.GetName()] = true
		c.length(path+".name", variable.GetName(), 256)
	}
}

func (c *checker) length(path, text string, most int) {
	if len(text) > most {
		c.refuse(path, "has %d bytes, and the limit is %d", len(text), most)
	}
}
