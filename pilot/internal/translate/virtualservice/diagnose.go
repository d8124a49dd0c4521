package virtualservice

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Diagnose reports what is wrong with a VirtualService wherever it applies.
func (s *Services) Diagnose(ctx *krt.Context, key model.Key, object *model.VirtualService) []diag.Diagnostic {
	service, counts := s.All.Fetch(ctx, key)
	if !counts {
		return nil
	}
	var merges []diag.Diagnostic
	for _, d := range service.Delegations {
		merges = append(merges, d.Here...)
	}
	shadows := diag.Abridge(service.ownShadows())
	if len(service.Delegations) == 0 {
		shadows = diag.Standalone(shadows...)
	}
	return slices.Concat(service.Flaws, diag.Abridge(merges), shadows, s.diagnoseDelegate(ctx, key, object))
}

// About turns a diagnostic of a rule into one of the VirtualService, which may have that rule from a delegate.
func (s *Service) About(source model.ID, d diag.Diagnostic) diag.Diagnostic {
	return About(s.Key.ID, source, d)
}

// About is [Service.About] for a caller that has only the root's ID.
func About(root, source model.ID, d diag.Diagnostic) diag.Diagnostic {
	if source != root {
		d.Field, d.Message = "spec.http", "In the delegate "+source.Key.String()+", "+d.Message
	}
	return d
}
