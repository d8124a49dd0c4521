package extension

import (
	"encoding/json"
	"slices"
	"strings"

	extensionsapi "istio.io/api/extensions/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/credentials"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// agentPrefix starts the names of the variables by which pilot-agent is told how to pull a module.
const agentPrefix = "ISTIO_META_"

// The refusals that depend on the proxy, and so are not known until one is connected.
const (
	needsWasm  = "needs an Envoy that has Wasm"
	needsAgent = "needs pilot-agent to download it"
)

var strategies = map[extensionsapi.FailStrategy]ir.FailStrategy{
	extensionsapi.FailStrategy_FAIL_OPEN: ir.FailOpen, extensionsapi.FailStrategy_FAIL_RELOAD: ir.FailReload,
}

// Code returns what a proxy runs for an extension, if that applies at any of some places on the proxy. Nothing else
// decides who gets its settings and its pull secret. It reports false too while the secret is being looked up.
func (t *Translator) Code(
	ctx *krt.Context, p ir.Proxy, key ir.ExtensionKey, places func(attach.Attachment) []attach.Place,
) (code ir.ExtensionCode, _ bool) {
	e, exists := t.All.Fetch(ctx, key.Source)
	if !exists || e.ExtensionKey != key {
		return code, false
	}
	candidates, root := places(e.Attachment), t.mesh.Fetch(ctx).Root
	at := slices.IndexFunc(candidates, func(place attach.Place) bool { return e.Attachment.Covers(place, root) })
	if at < 0 {
		return code, false
	}
	code.OnFailure = strategies[e.spec.GetWasm().GetFailStrategy()]
	if code.Refusal = t.refusal(ctx, e, candidates[at]); code.Refusal != "" {
		return code, true
	}
	if e.spec.GetWasm() == nil {
		code.Lua = e.spec.GetLua().GetInlineCode()
		return code, true
	}
	switch module := e.module(); {
	case !p.Has.Includes(ir.Wasm):
		code.Refusal = needsWasm
	case module.URL != "" && p.Edge.NoAgent:
		code.Refusal = needsAgent
	case t.pullFault(ctx, e) != "":
		code.Refusal = "has no usable imagePullSecret"
	case module.PullSecret != model.ID{} && credentials.Fetch(ctx, t.in, module.PullSecret) == nil:
		return code, false
	default:
		code.Wasm = module
	}
	return code, true
}

// module takes an extension that has no fault.
func (e *Extension) module() *ir.WasmModule {
	wasm := e.spec.GetWasm()
	m := &ir.WasmModule{RootID: wasm.GetPluginName(), Environment: map[string]string{}}
	if len(wasm.GetPluginConfig().GetFields()) > 0 {
		// Unlike protojson, this gives the same text on every replica.
		text, _ := json.Marshal(wasm.GetPluginConfig().AsMap())
		m.Settings = string(text)
	}
	for _, variable := range wasm.GetVmConfig().GetEnv() {
		switch name := variable.GetName(); {
		case variable.GetValueFrom() == extensionsapi.EnvValueSource_HOST:
			m.HostVariables = append(m.HostVariables, name)
		case !strings.HasPrefix(name, agentPrefix):
			m.Environment[name] = variable.GetValue()
		}
	}
	u, _ := literal.ParseModuleURL(wasm.GetUrl())
	if u.Scheme == "file" {
		m.File = u.Host + u.Path
		return m
	}
	m.URL, m.SHA256, m.Revision = u.String(), wasm.GetSha256(), e.revision
	m.PullSecret, _ = e.pullSecret()
	if policy := wasm.GetImagePullPolicy(); policy != extensionsapi.PullPolicy_UNSPECIFIED_POLICY {
		m.PullPolicy = policy.String()
	}
	return m
}

// scheme is that of its module's URL. It is empty for Lua, and for a URL with a fault.
func (e *Extension) scheme() string {
	if u, err := literal.ParseModuleURL(e.spec.GetWasm().GetUrl()); err == nil {
		return u.Scheme
	}
	return ""
}

// pullSecret reports false unless the module is an image that needs one.
func (e *Extension) pullSecret() (model.ID, bool) {
	name := e.spec.GetWasm().GetImagePullSecret()
	if name == "" || e.fault != "" || e.scheme() != "oci" {
		return model.ID{}, false
	}
	return model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: e.Source.Key.Namespace, Name: name}}, true
}

func (t *Translator) pullFault(ctx *krt.Context, e *Extension) string {
	if secret, has := e.pullSecret(); has {
		return credentials.PullSecretFault(ctx, t.in, secret)
	}
	return ""
}
