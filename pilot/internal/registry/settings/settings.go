// Package settings derives what holds for the whole mesh, and which namespaces are part of it.
package settings

import (
	"cmp"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Values are the settings in force.
type Values struct {
	*config.Mesh
	// Root is the namespace of mesh-wide policies.
	Root string
	// Network is the cluster's network. Empty is the default one.
	Network string
}

// TrustDomains lists the mesh's trust domain and then its aliases.
func (v Values) TrustDomains() []string {
	return append([]string{v.TrustDomain}, v.TrustDomainAliases...)
}

// Settings gives the derivation the mesh's settings.
type Settings struct {
	model.Install
	*krt.Singleton[Values]
	// Namespaces holds the known namespaces that are part of the mesh.
	Namespaces *krt.Collection[model.Key, model.Namespace]
	// discovered has the same keys and no values, so that relabelling a namespace does not disturb its objects.
	discovered *krt.Collection[model.Key, struct{}]
}

// New adds the settings to the inputs' graph.
func New(in *model.Inputs, install model.Install) *Settings {
	s := &Settings{Install: install}
	equal := func(a, b Values) bool { return a.Network == b.Network && a.Equal(b.Mesh) }
	s.Singleton = krt.NewSingleton(in.Graph, "settings", equal, func(ctx *krt.Context) Values {
		mesh, set := in.MeshFile.Fetch(ctx, model.Key{})
		if !set {
			mesh, set = in.Mesh.Fetch(ctx, install.MeshConfigMap())
		}
		if !set {
			mesh = config.DefaultMesh()
		}
		system, _ := in.Namespaces.Fetch(ctx, model.Key{Name: install.Namespace})
		return Values{
			Mesh: mesh, Root: cmp.Or(mesh.RootNamespace, install.Namespace),
			Network: system.Labels.Get(config.LabelNetwork),
		}
	})
	s.Namespaces = krt.Map("discovered namespaces", in.Namespaces.Collection, krt.Same,
		func(ctx *krt.Context, _ model.Key, namespace model.Namespace) (model.Namespace, bool) {
			return namespace, s.Fetch(ctx).Discovers(namespace.Labels)
		})
	s.discovered = krt.Map("discovered names", s.Namespaces, krt.Same,
		func(*krt.Context, model.Key, model.Namespace) (struct{}, bool) { return struct{}{}, true })
	return s
}

// Discovers reports whether the objects of a namespace are part of the mesh. Without discovery selectors they all
// are, even before their namespace has been seen. With them, a namespace has to be seen to match.
func (s *Settings) Discovers(ctx *krt.Context, namespace string) bool {
	if len(s.Fetch(ctx).DiscoverySelectors) == 0 {
		return true
	}
	_, discovered := s.discovered.Fetch(ctx, model.Key{Name: namespace})
	return discovered
}

// HeedsPolicies is Discovers for policies. The root namespace counts even if discovery selectors hide it, or a mistake
// in them would lift mesh-wide policy.
func (s *Settings) HeedsPolicies(ctx *krt.Context, namespace string) bool {
	return namespace == s.Fetch(ctx).Root || s.Discovers(ctx, namespace)
}

// Distribution is the preference in force for a service: its own, or failing that its namespace's.
func (s *Settings) Distribution(ctx *krt.Context, namespace string, own model.Distribution) model.Distribution {
	if own != model.DistributionUnset {
		return own
	}
	inherited, _ := s.Namespaces.Fetch(ctx, model.Key{Name: namespace})
	return inherited.Distribution
}

// DiagnoseDistribution reports a preference that has no meaning. The source has logged it already.
func DiagnoseDistribution(distribution model.Distribution) []diag.Diagnostic {
	if err := distribution.Check(); err != nil {
		return []diag.Diagnostic{diag.NoEffect("metadata.annotations", "The %v.", err).Quietly()}
	}
	return nil
}
