// Package installer plans and applies installations. Package operator lists its guarantees.
//
// The files follow a run:
//
//   - intent.go works out the wanted state from the input and the inventory, for each operation.
//   - plan.go compares that with the cluster. validate.go dry-runs each write, and guard.go refuses unsafe plans.
//   - gateways.go has the checks of the gateway components.
//   - takeover*.go add to a plan that replaces an installation of Istio's, and refuse it if the mesh uses what Mizzen
//     does not implement.
//   - apply.go carries the plan out. It calls release.go to take pods out of the mesh.
package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/operator/internal/precheck"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// The Makefile says at link time where this build's images are. Otherwise they have the charts' hub, and the
// build's version as their tag.
var hub, tag string

// Input is what the user asked for. It does not change, and may be planned any number of times.
type Input struct {
	layers []spec.Layer
}

// Read reads the sources. Their fields are checked when the input is used.
func Read(sources installapi.Sources) (Input, error) {
	var in Input
	var faults []error
	add := func(layer spec.Layer, err error) { in.layers, faults = append(in.layers, layer), append(faults, err) }
	for _, file := range sources.Files {
		add(spec.File(file.Name, file.Content))
	}
	for _, text := range sources.Sets {
		add(spec.Assignment(text))
	}
	if sources.Manifests != "" {
		dir, err := filepath.Abs(sources.Manifests)
		add(spec.Field("--manifests", "installPackagePath", dir), err)
	}
	if sources.Revision != "" {
		add(spec.Field("--revision", "revision", sources.Revision), nil)
	}
	return in, errors.Join(faults...)
}

// Installer works on one cluster.
type Installer struct {
	client *cluster.Client
}

// New returns an installer for the cluster.
func New(config *rest.Config) (*Installer, error) {
	client, err := cluster.New(config)
	return &Installer{client}, err
}

// Generate writes the objects that an input asks for, as YAML. It leaves out the Gateway API's CRDs, since it cannot
// know that applying them would replace none.
func Generate(out io.Writer, in Input, force bool) (warnings []string, err error) {
	manifest, err := generate(in, force, spec.Platform{})
	if err != nil {
		return nil, err
	}
	return manifest.Warnings, write(out, manifest.Objects)
}

// Generate is like the function [Generate], for this cluster's platform and with the Gateway API CRDs that it lacks.
func (i *Installer) Generate(ctx context.Context, out io.Writer, in Input, force bool) (warnings []string, err error) {
	platform, err := precheck.Platform(ctx, i.client)
	if err != nil {
		return nil, err
	}
	manifest, err := generate(in, force, platform)
	if err != nil {
		return nil, err
	}
	absent, warnings, err := i.gatewayAPIToCreate(ctx, manifest)
	if err != nil {
		return nil, err
	}
	return append(manifest.Warnings, warnings...), write(out, append(manifest.Objects, absent...))
}

func generate(in Input, force bool, platform spec.Platform) (*render.Manifest, error) {
	input, warnings, err := spec.Input{}.With(in.layers, force)
	if err != nil {
		return nil, err
	}
	revision, _ := input.Revision()
	config, err := spec.Resolve(input, defaults(platform, revision == ""))
	if err != nil {
		return nil, err
	}
	manifest, err := render.Render(config, false)
	if err != nil {
		return nil, err
	}
	faults := render.Disagreements(render.Contents(manifest.Objects))
	if len(faults) > 0 && !force {
		return nil, printable.Errors("", faults)
	}
	manifest.Warnings = slices.Concat(warnings, config.Warnings, manifest.Warnings, faults)
	if config.Network != "" {
		manifest.Warnings = append(manifest.Warnings,
			"the manifest does not include the Namespace, so "+networkAdvice(config.Namespace, config.Network))
	}
	return manifest, nil
}

func defaults(platform spec.Platform, claimDefault bool) spec.Defaults {
	return spec.Defaults{Hub: hub, Tag: imageTag(), Platform: platform, ClaimDefault: claimDefault}
}

func imageTag() string { return cmp.Or(tag, version.Get().Tag) }

func write(out io.Writer, objects []render.Object) error {
	render.Sort(objects)
	for _, object := range objects {
		text, err := document.Marshal(object.Content.Object)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", text); err != nil {
			return err
		}
	}
	return nil
}

// Precheck looks for what would keep the mesh from working in this cluster. With permissions it also checks that the
// caller may install into the namespace.
func (i *Installer) Precheck(ctx context.Context, namespace string, permissions bool) ([]installapi.Finding, error) {
	namespace = cmp.Or(namespace, spec.DefaultNamespace)
	found, err := precheck.Compatibility(ctx, i.client, []string{namespace})
	if err != nil || !permissions {
		return found, err
	}
	denied, err := precheck.Permissions(ctx, i.client, namespace)
	return append(found, denied...), err
}
