package model

import (
	extensionsapi "istio.io/api/extensions/v1alpha1"
	typeapi "istio.io/api/type/v1beta1"
)

// The kinds that add code to proxies.
const (
	KindWasmPlugin       = "WasmPlugin"
	KindTrafficExtension = "TrafficExtension"
)

// AsTrafficExtension says what a WasmPlugin says in the form of the newer kind.
func AsTrafficExtension(p *extensionsapi.WasmPlugin) *extensionsapi.TrafficExtension {
	e := &extensionsapi.TrafficExtension{
		Selector: p.GetSelector(), TargetRefs: p.GetTargetRefs(), Priority: p.GetPriority(),
		Phase: extensionsapi.TrafficExtension_ExecutionPhase(p.GetPhase()),
		FilterConfig: &extensionsapi.TrafficExtension_Wasm{Wasm: &extensionsapi.WasmConfig{
			Url: p.GetUrl(), Sha256: p.GetSha256(), VerificationKey: p.GetVerificationKey(),
			ImagePullPolicy: p.GetImagePullPolicy(), ImagePullSecret: p.GetImagePullSecret(),
			PluginName: p.GetPluginName(), PluginConfig: p.GetPluginConfig(), VmConfig: p.GetVmConfig(),
			FailStrategy: p.GetFailStrategy(), Type: p.GetType(),
		}},
	}
	if p.GetTargetRef() != nil {
		e.TargetRefs = append([]*typeapi.PolicyTargetReference{p.GetTargetRef()}, e.TargetRefs...)
	}
	for _, match := range p.GetMatch() {
		e.Match = append(e.Match, &extensionsapi.TrafficSelector{Mode: match.GetMode(), Ports: match.GetPorts()})
	}
	return e
}
