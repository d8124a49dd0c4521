package mesh

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/analyze"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
)

// Mesh is a copy of a mesh that can be asked about and changed. It is for one goroutine.
type Mesh struct {
	world *simulate.World
	stdin io.Reader
	// before is the mesh as it was opened, once it has been changed.
	before *reach.Mesh
}

// Open reads the files of options, or the cluster of scope. It needs only the rights to get, list and watch.
// In files, a pod template stands for a ready pod, and a Gateway for its running proxy. The path "-" stands
// for options.Stdin, which is not read otherwise.
func Open(ctx context.Context, scope report.Scope, options Options) (*Mesh, error) {
	m := &Mesh{stdin: options.Stdin}
	how := simulate.Options{
		Install: options.install(), Namespace: cmp.Or(scope.Namespace, "default"), OnBroken: scope.OnBroken,
	}
	var err error
	if scope.Cluster != nil {
		m.world, err = simulate.FromCluster(ctx, how, scope.Cluster)
		if err == nil && !scope.SkipAddresses {
			err = m.world.ReadAddresses(ctx)
		}
	} else {
		m.world, err = simulate.FromFiles(ctx, how, simulate.Files{Paths: options.Paths, Stdin: m.stdin})
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Change deletes the objects that some files name and applies those of others, in this copy alone. After an error the
// copy is of no use.
func (m *Mesh) Change(ctx context.Context, apply, remove []string) error {
	m.world.BeforeChange = func() {
		if m.before == nil {
			m.before, m.world.Derived = m.world.Snapshot(), nil
		}
	}
	return m.world.Change(ctx, simulate.Files{Paths: apply, Stdin: m.stdin},
		simulate.Files{Paths: remove, Stdin: m.stdin})
}

// Warnings describes the input that has no effect, and what could not be read.
func (m *Mesh) Warnings() []string {
	warnings := slices.Concat(m.world.Warnings, m.world.Strays(), m.world.Unattached())
	for _, notice := range m.world.Notices {
		warnings = append(warnings, m.world.Places[notice.ID]+": "+notice.ID.String()+": "+notice.Text)
	}
	for _, d := range m.world.Reported() {
		if place := m.world.Places[d.Object]; place != "" && d.Code == diag.Ignored && d.Severity >= diag.Warning {
			warnings = append(warnings, place+": "+d.String())
		}
	}
	return warnings
}

// Survey says what the mesh uses that Istio has and Mizzen lacks. It fails if some kind cannot be read.
func (m *Mesh) Survey(ctx context.Context) (*report.Survey, error) {
	if err := m.world.ReadUnread(ctx); err != nil {
		return nil, err
	}
	if unread := m.world.Forbidden; len(unread) > 0 {
		return nil, fmt.Errorf("there is no permission to read %s", strings.Join(unread, ", "))
	}
	survey := &report.Survey{
		MissingFeatures: map[string][]string{},
		Waypoints:       m.world.CountWaypoints(), Ingresses: m.world.IngressSelectors(),
	}
	for _, d := range m.world.Reported() {
		if d.Feature != "" {
			survey.MissingFeatures[d.Feature] = append(survey.MissingFeatures[d.Feature], d.Object.Key.String())
		}
		if d.Object.Kind == envoyfilter.Kind && d.Severity >= diag.Warning {
			survey.Warnings = append(survey.Warnings, d.String())
		}
	}
	return survey, nil
}

// Features names what this release does and the first one did not.
func Features() []report.Feature { return simulate.Features() }

// Effects lists the objects that take effect through some of [Features], and the resources that could not be read.
func (m *Mesh) Effects(features []report.Feature) (effects []report.Effect, unread []string) {
	return m.world.Effects(features), m.world.Forbidden
}

// CanReach follows one connection.
func (m *Mesh) CanReach(query report.Query) (*report.Reach, error) {
	return m.world.Snapshot().Check(query, m.world.Namespace, m.world.Obstacles)
}

// Refusals lists the workloads of a namespace whose ztunnels would turn away a caller with a service account, such as
// a waypoint that is yet to be made.
func (m *Mesh) Refusals(accountNamespace, account, namespace string) []report.Refusal {
	snapshot := m.world.Snapshot()
	workloads := slices.DeleteFunc(slices.Clone(snapshot.Workloads), func(w *reach.Workload) bool {
		return w.Namespace != namespace
	})
	return snapshot.Refusals(m.world.Values().TrustDomain, model.Key{Namespace: accountNamespace, Name: account},
		workloads)
}

// Analyze finds configuration that does not do what it seems to. The warnings say what could not be read.
func (m *Mesh) Analyze(ctx context.Context) (messages []report.Message, warnings []string, err error) {
	if err := m.world.ReadUnread(ctx); err != nil {
		return nil, nil, err
	}
	extras, err := m.world.ReadExtras(ctx)
	if err != nil {
		return nil, nil, err
	}
	return analyze.Analyze(m.world, extras), m.world.Warnings, nil
}

// Preview says what the changes so far do.
func (m *Mesh) Preview() *report.Preview {
	now := m.world.Snapshot()
	preview := reach.Compare(cmp.Or(m.before, now), now)
	if m.before != nil {
		preview.Warnings = slices.Sorted(slices.Values(m.world.Derived))
	}
	return preview
}

// Graph says who may reach whom, and how the changes so far alter that.
func (m *Mesh) Graph() *report.Graph {
	now := m.world.Snapshot()
	return reach.Draw(cmp.Or(m.before, now), now)
}
