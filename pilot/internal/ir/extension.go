package ir

import "github.com/mizzen-mesh/mizzen/internal/model"

// Extension runs a user's Wasm module or Lua script. The chain only names it, and its [ExtensionCode] is sent apart.
// So an edit closes no connection, and code that does not load cannot hold up a listener. A chain can have several.
type Extension struct {
	ExtensionKey
	// Phase is [KindBeforeTokens], [KindBeforeAuthorization] or [KindAfterAuthorization].
	Phase FilterKind
	// Refusal, if set, says why the code cannot run. All traffic is then refused.
	Refusal string
}

// Kind implements [Filter].
func (e Extension) Kind() FilterKind { return e.Phase }

// ExtensionKey names the code of an [Extension].
type ExtensionKey struct {
	Source model.ID
	// Network means that it works on connections, and not on requests.
	Network bool
}

// ExtensionCode is what an [Extension] runs. It has one of Lua, Wasm and Refusal.
type ExtensionCode struct {
	Lua  string
	Wasm *WasmModule
	// Refusal says why there is no code to run.
	Refusal string
	// OnFailure also says what becomes of traffic if there is no code, or it does not load.
	OnFailure FailStrategy
}

// FailStrategy says what a proxy does when a module has failed.
type FailStrategy uint8

// The strategies.
const (
	FailClosed FailStrategy = iota
	FailOpen
	// FailReload is FailClosed, but starts a module again if it has crashed.
	FailReload
)

// WasmModule is a module and its settings.
type WasmModule struct {
	// Either File is in the proxy's pod, or pilot-agent downloads URL.
	File, URL, SHA256 string
	// PullPolicy is in the words of Kubernetes, or empty. With Always, a new Revision makes the agent pull again.
	PullPolicy, Revision string
	// PullSecret is zero if there is none.
	PullSecret model.ID

	// RootID picks a plugin within the module, and Settings is that plugin's, in JSON.
	RootID, Settings string
	// Environment has the module's variables, and HostVariables names those that it gets from the proxy's own.
	Environment   map[string]string
	HostVariables []string
}
