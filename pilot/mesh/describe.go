package mesh

import (
	"context"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/describe"
)

// Describe says what the mesh does with one pod or one service. The warnings say what could not be read.
func (m *Mesh) Describe(ctx context.Context, subject report.Subject) (*report.Description, []string, error) {
	if err := m.world.ReadUnread(ctx); err != nil {
		return nil, nil, err
	}
	extras, err := m.world.ReadExtras(ctx)
	if err != nil {
		return nil, nil, err
	}
	find := describe.Pod
	if subject.Service {
		find = describe.Service
	}
	description, err := find(m.world, extras, subject.Name)
	return description, m.world.Warnings, err
}
