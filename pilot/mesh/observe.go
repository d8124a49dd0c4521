package mesh

import (
	"context"
	"fmt"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/observe"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
)

// opened is the mesh in which real calls were made: the one before any change. A nil Mesh has nothing in it.
func (m *Mesh) opened() *reach.Mesh {
	if m == nil {
		empty := &reach.Mesh{}
		empty.Index()
		return empty
	} else if m.before != nil {
		return m.before
	}
	return m.world.Snapshot()
}

// Namer names the ends of real calls. That of a nil Mesh goes by the records alone.
func (m *Mesh) Namer(namespace string) flow.Namer {
	return observe.NewNamer(m.opened(), namespace)
}

// Impact says which real calls the changes so far would have refused.
func (m *Mesh) Impact(traffic flow.Traffic) *flow.Impact {
	return observe.Impact(m.opened(), m.world.Snapshot(), traffic)
}

// Suggest writes the policies that admit some traffic, and applies them to this copy to check them.
func (m *Mesh) Suggest(
	ctx context.Context, traffic flow.Traffic, wish flow.Wish,
) (manifest string, warnings []string, err error) {
	suggestion := observe.Suggest(m.world.Snapshot(), traffic, wish)
	policies, trial := suggestion.Draft()
	if policies != "" {
		files := simulate.Files{Paths: []string{"-"}, Stdin: strings.NewReader(trial)}
		if err := m.world.Change(ctx, files, simulate.Files{}); err != nil {
			return "", nil, fmt.Errorf("check the suggested policies: %w", err)
		}
		suggestion.Check(m.world.Snapshot())
	}
	manifest, warnings = suggestion.Manifest(policies)
	return manifest, warnings, nil
}
