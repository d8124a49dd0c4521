package authz

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Mode says whether callers need mTLS.
type Mode = securityapi.PeerAuthentication_MutualTLS_Mode

// The modes that differ from PERMISSIVE.
const (
	Unset   = securityapi.PeerAuthentication_MutualTLS_UNSET
	Disable = securityapi.PeerAuthentication_MutualTLS_DISABLE
	Strict  = securityapi.PeerAuthentication_MutualTLS_STRICT
)

// PeerPolicy is a parsed PeerAuthentication. It has inherited its mode from the levels above it, so a workload need
// only find the one policy that governs it.
type PeerPolicy struct {
	Precedence
	Selector krt.Scoped
	// Mode is in force on the ports that PortModes lacks.
	Mode      Mode
	PortModes map[uint16]Mode
	// SetsMode is false if Mode is inherited.
	SetsMode    bool
	Diagnostics []diag.Diagnostic
}

// Precedence decides which of the PeerAuthentications that select a workload governs it.
type Precedence struct {
	Level Level
	model.Age
}

// Level says how narrow a PeerAuthentication is.
type Level uint8

// The levels, from the widest to the narrowest. A policy at Nowhere has no effect.
const (
	Nowhere Level = iota
	MeshLevel
	NamespaceLevel
	WorkloadLevel
)

// Outranks reports whether p is narrower than other or, at the same level, older.
func (p Precedence) Outranks(other Precedence) bool {
	return p.Level > other.Level || p.Level == other.Level && p.Compare(other.Age) < 0
}

func (p *PeerPolicy) equal(other *PeerPolicy) bool {
	return p.Precedence == other.Precedence && p.Selector == other.Selector && p.Mode == other.Mode &&
		p.SetsMode == other.SetsMode && maps.Equal(p.PortModes, other.PortModes) &&
		slices.Equal(p.Diagnostics, other.Diagnostics)
}

// namespaceDefault is a namespace's oldest policy without a selector.
type namespaceDefault struct {
	model.Age
	mode Mode
}

func parsePeers(
	objects *krt.Collection[model.Key, *model.PeerAuthentication], mesh *settings.Settings,
) *krt.Collection[model.Key, *PeerPolicy] {
	byNamespace := krt.NewIndex(objects, func(key model.Key, object *model.PeerAuthentication) []string {
		if len(object.Spec.GetSelector().GetMatchLabels()) > 0 {
			return nil
		}
		return []string{key.Namespace}
	})
	defaults := krt.Group("default mTLS modes", byNamespace, krt.Same, oldest)
	return krt.Map("parsed PeerAuthentications", objects, (*PeerPolicy).equal,
		func(ctx *krt.Context, key model.Key, object *model.PeerAuthentication) (*PeerPolicy, bool) {
			if !mesh.HeedsPolicies(ctx, key.Namespace) {
				return nil, false
			}
			return parsePeer(key, object, mesh.Fetch(ctx).Root, func(namespace string) namespaceDefault {
				found, _ := defaults.Fetch(ctx, namespace)
				return found
			}), true
		})
}

func oldest(_ *krt.Context, _ string, rivals iter.Seq2[model.Key, *model.PeerAuthentication]) (namespaceDefault, bool) {
	var winner namespaceDefault
	found := false
	for key, object := range rivals {
		if age := (model.Age{Created: object.Created, Key: key}); !found || age.Compare(winner.Age) < 0 {
			winner, found = namespaceDefault{age, ownMode(object)}, true
		}
	}
	return winner, found
}

func ownMode(object *model.PeerAuthentication) Mode {
	if object.Unreadable != "" {
		return Strict
	}
	return object.Spec.GetMtls().GetMode()
}

func parsePeer(
	key model.Key, object *model.PeerAuthentication, root string, defaultOf func(namespace string) namespaceDefault,
) *PeerPolicy {
	labels := krt.NewLabels(object.Spec.GetSelector().GetMatchLabels())
	p := &PeerPolicy{
		Precedence: Precedence{Age: model.Age{Created: object.Created, Key: key}},
		Selector:   krt.Scoped{Scope: key.Namespace, Labels: labels}, Mode: ownMode(object),
		SetsMode: ownMode(object) != Unset,
	}
	switch {
	case key.Namespace == root && !labels.Empty():
		p.report(diag.Warning, "spec.selector",
			"This policy is not enforced: a PeerAuthentication in the root namespace cannot have a selector.")
		return p
	case key.Namespace == root:
		p.Level, p.Selector.Scope = MeshLevel, krt.Everywhere
	case labels.Empty():
		p.Level, p.Mode = NamespaceLevel, cmp.Or(p.Mode, defaultOf(root).mode)
	default:
		p.Level, p.Mode = WorkloadLevel, cmp.Or(p.Mode, defaultOf(key.Namespace).mode, defaultOf(root).mode)
	}
	if winner := defaultOf(key.Namespace).Key; labels.Empty() && winner != key {
		p.Diagnostics = append(p.Diagnostics, diag.New(diag.NotAsWritten, diag.Warning,
			"This policy is not enforced: PeerAuthentication %s also covers the whole namespace, and is older.",
			winner).
			WithRemedy("Keep only one PeerAuthentication without a selector in each namespace."))
	}

	const field = "spec.portLevelMtls"
	ports := object.Spec.GetPortLevelMtls()
	switch {
	case object.Unreadable != "":
		p.report(diag.Error, "spec", "spec: %s. This policy therefore counts as STRICT on every port.",
			object.Unreadable)
	case len(ports) > 0 && p.Level != WorkloadLevel:
		p.report(diag.Error, field, "portLevelMtls has no effect without a selector.")
	case len(ports) > 0:
		p.PortModes = map[uint16]Mode{}
		for _, port := range slices.Sorted(maps.Keys(ports)) {
			if port > 65535 { // Cut to 16 bits, it would be another port.
				p.report(diag.Error, field,
					"portLevelMtls: %d is not a port number, so that entry has no effect.", port)
			} else if mode := ports[port].GetMode(); mode != Unset {
				p.PortModes[uint16(port)] = mode
			}
		}
	}
	p.Diagnostics = diag.Abridge(append(p.Diagnostics, diag.Standalone(p.diagnoseModes()...)...))
	return p
}

func (p *PeerPolicy) diagnoseModes() []diag.Diagnostic {
	switch {
	case len(p.Diagnostics) > 0:
	case !p.SetsMode && len(p.PortModes) == 0:
		return []diag.Diagnostic{diag.NoEffect("spec.mtls.mode", "This policy has no effect, because it sets no mode.").
			WithRemedy("Set spec.mtls.mode to STRICT or PERMISSIVE.").Quietly()}
	case p.SetsMode && p.Mode == Disable || slices.Contains(slices.Collect(maps.Values(p.PortModes)), Disable):
		return []diag.Diagnostic{diag.Differs("spec",
			"ztunnel treats the mode DISABLE as PERMISSIVE: callers in the mesh still use mTLS.").
			WithRemedy("Write PERMISSIVE, or take the pods out of the mesh with the label " +
				config.LabelDataplaneMode + "=none.").Quietly()}
	}
	return nil
}

func (p *PeerPolicy) report(severity diag.Severity, field, format string, args ...any) {
	p.Diagnostics = append(p.Diagnostics,
		diag.Standalone(diag.New(diag.NotAsWritten, severity, format, args...).At(field))...)
}

// governing returns the PeerAuthentication that governs a workload. It is zero if there is none.
func (p *Policies) governing(ctx *krt.Context, workload krt.Scoped) *PeerPolicy {
	winner := &PeerPolicy{}
	for _, policy := range p.peers.Fetch(ctx, workload) {
		if policy.Outranks(winner.Precedence) {
			winner = policy
		}
	}
	return winner
}

// Mode returns the mTLS mode in force on one port of a workload. It is Unset if no PeerAuthentication gives one.
func (p *Policies) Mode(ctx *krt.Context, namespace string, labels krt.Labels, port uint16) Mode {
	policy := p.governing(ctx, krt.Scoped{Scope: namespace, Labels: labels})
	return cmp.Or(policy.PortModes[port], policy.Mode)
}

// ModeSetBy returns the PeerAuthentication from which a workload has its mode, which is the narrowest that sets one.
func (p *Policies) ModeSetBy(ctx *krt.Context, namespace string, labels krt.Labels) model.Key {
	for _, at := range []krt.Scoped{{Scope: namespace, Labels: labels}, {Scope: namespace}, {Scope: krt.Everywhere}} {
		if policy := p.governing(ctx, at); policy.SetsMode {
			return policy.Key
		}
	}
	return model.Key{}
}
