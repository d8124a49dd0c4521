package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/operator/internal/inventory"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// featuresOf says what the control plane of a new generation does. One that stays on another release's image does what
// it did before. Any other image is taken to be of this release.
func featuresOf(next, current *inventory.Generation) []report.Feature {
	switch image := controlPlaneImage(next); {
	case image == "":
		return nil
	case image == controlPlaneImage(current) && !strings.HasSuffix(image, ":"+imageTag()):
		return current.Features
	}
	return mesh.Features()
}

// controlPlaneImage is empty for a generation that has no control plane, or is nil.
func controlPlaneImage(g *inventory.Generation) string {
	if g == nil {
		return ""
	}
	for _, object := range g.Objects {
		if isControlPlane(object.Content) {
			return append(render.Images([]render.Object{object}), "")[0]
		}
	}
	return ""
}

// planEffects lists the users' objects that the installed control plane ignores, and that the new one applies.
func (i *Installer) planEffects(ctx context.Context, p *Plan) error {
	if p.intent.next == nil {
		return nil
	}
	inv := p.intent.subjects[0]
	if controlPlaneImage(inv.Current) == "" {
		return nil
	}
	var added []report.Feature
	for _, feature := range p.intent.next.Features {
		if !slices.Contains(inv.Current.Features, feature) {
			added = append(added, feature)
		}
	}
	if len(added) == 0 {
		return nil
	}
	opened, err := i.openMesh(ctx, p)
	if err != nil { // An upgrade may be what mends the mesh, so this does not stop it.
		p.Warnings = append(p.Warnings, fmt.Sprintf("this release applies objects that the installed one ignores, "+
			"and the mesh cannot be read to list them: %v", err))
		return ctx.Err()
	}
	var unread []string
	if p.Effects, unread = opened.Effects(added); len(unread) > 0 {
		p.Warnings = append(p.Warnings, "there is no permission to read "+strings.Join(unread, ", ")+
			", so the plan does not list those that will now take effect")
	}
	return nil
}

func (i *Installer) openMesh(ctx context.Context, p *Plan) (*mesh.Mesh, error) {
	options := mesh.Options{SystemNamespace: p.intent.namespace, Revision: p.intent.subjects[0].Revision}
	return mesh.Open(ctx, report.Scope{Cluster: i.client.Config, SkipAddresses: true}, options)
}
