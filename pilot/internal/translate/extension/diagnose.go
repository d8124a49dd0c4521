package extension

import (
	"fmt"
	"slices"
	"strings"

	extensionsapi "istio.io/api/extensions/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Site is a place that an extension is attached to, whether or not a proxy is connected.
type Site struct {
	attach.Place
	// Ports are those that it serves. With none, it can have any.
	Ports []Port
}

// Port says which chains a port has.
type Port struct {
	Number    uint16
	HTTP, TCP bool
}

// Diagnose says in what ways an extension does not do what it says at some sites.
func (t *Translator) Diagnose(ctx *krt.Context, e *Extension, sites []Site) []diag.Diagnostic {
	result := resultOfFailure(e.failsOpen())
	if e.fault != "" {
		return diag.Standalone(diag.New(diag.NotAsWritten, diag.Error, "%s. %s", e.fault, result).At("spec"))
	}
	list := diag.Standalone(e.diagnoseModule()...)
	if fault := t.pullFault(ctx, e); fault != "" {
		list = append(list,
			diag.New(diag.NotFound, diag.Error, "The module cannot be pulled, because %s. %s", fault, result).
				At(e.wasmPath()+".imagePullSecret").
				WithRemedy("Create that Secret with kubectl create secret docker-registry."))
	}
	var ungranted []model.Key
	for _, site := range sites {
		if t.refusal(ctx, e, site.Place) != "" && !slices.Contains(ungranted, site.Gateway) {
			ungranted = append(ungranted, site.Gateway)
		}
	}
	slices.SortFunc(ungranted, model.Key.Compare)
	for _, gateway := range ungranted {
		list = append(list, diag.New(diag.NotAsWritten, diag.Error,
			"The proxies of Gateway %s do not run this extension, because they are "+
				"in another namespace, and its code could read all their traffic and keys. %s", gateway, result).
			At("spec.targetRefs").
			WithRemedy(
				fmt.Sprintf("Use a waypoint in namespace %s, or add a ReferenceGrant in namespace %s from kind %s in "+
					"namespace %[1]s to Gateway %[4]q.",
					e.Source.Key.Namespace, gateway.Namespace, e.Source.Kind, gateway.Name)).
			Lacking("an extension at another namespace's waypoint, with no ReferenceGrant"))
	}
	if len(sites) > 0 && !slices.ContainsFunc(sites, e.runsAt) {
		list = append(list, e.diagnoseIdle(sites))
	}
	return diag.Abridge(list)
}

func resultOfFailure(failsOpen bool) string {
	if failsOpen {
		return "Traffic passes without it, since it says FAIL_OPEN."
	}
	return "The traffic that it applies to is refused."
}

// DiagnoseCode reports an extension that a connected proxy lacks the means to run.
func DiagnoseCode(p ir.Proxy, key ir.ExtensionKey, code ir.ExtensionCode) []diag.Diagnostic {
	if code.Refusal != needsWasm && code.Refusal != needsAgent {
		return nil
	}
	d := diag.New(diag.NotAsWritten, diag.Error, "The proxy %s cannot run this extension, which %s. %s", p.Owner(),
		code.Refusal, resultOfFailure(code.OnFailure == ir.FailOpen))
	if d.Object = key.Source; code.Refusal == needsAgent {
		d.Message += " Put the module beside the proxy, and give it a file:// URL."
	}
	return []diag.Diagnostic{d}
}

func (e *Extension) runsAt(site Site) bool {
	return e.matches(site.Waypoint, 0) && (len(site.Ports) == 0 || slices.ContainsFunc(site.Ports, func(p Port) bool {
		suits := p.HTTP && (!e.Network || !site.Waypoint) || p.TCP && e.Network
		return suits && e.matches(site.Waypoint, p.Number)
	}))
}

func (e *Extension) diagnoseIdle(sites []Site) diag.Diagnostic {
	matchesPort := func(site Site) bool {
		return slices.ContainsFunc(site.Ports, func(p Port) bool { return e.matches(site.Waypoint, p.Number) })
	}
	switch {
	case !slices.ContainsFunc(sites, matchesPort):
		return diag.New(diag.NeverMatches, diag.Warning,
			"This extension runs nowhere, because spec.match fits no port of its targets.").At("spec.match").
			WithRemedy("At a waypoint, use the mode SERVER and a Service's port. At a gateway, " +
				"use the mode CLIENT and a port of the pod.")
	case e.Network:
		return diag.NoEffect(e.wasmPath()+".type",
			"This extension runs nowhere: a waypoint runs the type NETWORK only on ports that are not declared "+
				"as HTTP.")
	}
	return diag.NoEffect("spec",
		"This extension runs nowhere, because it is for HTTP and no port that it applies to carries that.")
}

// diagnoseModule reports the fields of a module that have no effect.
func (e *Extension) diagnoseModule() (list []diag.Diagnostic) {
	wasm, scheme := e.spec.GetWasm(), e.scheme()
	ignored := func(is bool, field, reason string) {
		if is {
			field = e.wasmPath() + "." + field
			list = append(list, diag.NoEffect(field, "%s has no effect: %s.", field, reason))
		}
	}
	const local = "a file in the pod is neither pulled nor checked"
	ignored(wasm.GetVerificationKey() != "", "verificationKey", "no signature is checked, so set sha256 instead")
	ignored(wasm.GetImagePullSecret() != "" && scheme != "oci", "imagePullSecret", "it is only for an OCI image")
	ignored(wasm.GetSha256() != "" && scheme == "file", "sha256", local)
	ignored(wasm.GetImagePullPolicy() != extensionsapi.PullPolicy_UNSPECIFIED_POLICY && scheme == "file",
		"imagePullPolicy", local)
	for i, variable := range wasm.GetVmConfig().GetEnv() {
		ignored(strings.HasPrefix(variable.GetName(), agentPrefix) &&
			variable.GetValueFrom() != extensionsapi.EnvValueSource_HOST,
			fmt.Sprintf("vmConfig.env[%d]", i), "names that start with "+agentPrefix+" are pilot-agent's")
	}
	return list
}
