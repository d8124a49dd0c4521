package status

import (
	"context"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/envoyfilter"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Refusal is a proxy's refusal of one generation of an EnvoyFilter.
type Refusal struct {
	Filter     model.Key
	Generation int64
	Stream     uint64
	// Detail is the rest of a sentence that starts with the proxy.
	Proxy, Detail string
}

func (r Refusal) subject() string { return printable.Line("Proxy " + r.Proxy + " ") }

func (r Refusal) message() string { return r.subject() + printable.Line(r.Detail) }

// Refusals writes the condition [envoyfilter.Refused]. Only the replica that serves a proxy hears of its refusals, so
// this is the one writer that runs on every replica.
//
// A replica sets the condition while one of its proxies refuses the object, and removes it once the last has stopped.
// If another replica's proxy still refuses, that replica sets it again. The leader removes it after an edit.
type Refusals struct {
	standing *krt.Input[Refusal, struct{}]
	// written has the message that this replica last gave each object.
	written *krt.Input[model.Key, string]
	job     leader.Job
}

// NewRefusals adds its collections to the mesh's graph.
func NewRefusals(writers *leader.Writers) *Refusals {
	m := writers.Mesh
	r := &Refusals{
		standing: krt.NewInput[Refusal](m.Graph, "refusals by proxies", krt.Same[struct{}]),
		written:  krt.NewInput[model.Key](m.Graph, "refusals in status", krt.Same[string]),
	}
	r.standing.Replace(nil)
	r.written.Replace(nil)
	byFilter := krt.NewIndex(r.standing.Collection, func(key Refusal, _ struct{}) []model.Key {
		return []model.Key{key.Filter}
	})
	todo := krt.Map("refusals to write", m.EnvoyFilters.Collection, (*status).equal,
		func(ctx *krt.Context, key model.Key, object *model.EnvoyFilter) (*status, bool) {
			var standing []Refusal
			for refusal := range byFilter.Fetch(ctx, key) {
				if refusal.Generation == object.Generation {
					standing = append(standing, refusal)
				}
			}
			written, _ := r.written.Fetch(ctx, key)
			return refusalStatus(object, standing, written)
		})
	m.EnvoyFilters.Subscribe(func(changes []krt.Change[model.Key, *model.EnvoyFilter]) {
		for _, c := range changes {
			if !c.Has {
				r.written.Delete(c.Key)
			}
		}
	})
	apply := writer{Writers: writers, mayBeForbidden: true}.applyStatus(kinds.EnvoyFilter)
	r.job = leader.Drain(writers, "the refusal of EnvoyFilter", todo,
		func(ctx context.Context, key model.Key, s *status) error {
			if err := apply(ctx, key, s); err != nil {
				return err
			}
			if at := slices.IndexFunc(s.conditions, isRefusal); at >= 0 {
				r.written.Set(key, s.conditions[at].Message)
			} else {
				r.written.Delete(key)
			}
			return nil
		})
	return r
}

func isRefusal(c model.Condition) bool { return c.Type == envoyfilter.Refused }

// refusalStatus reports false if the object's condition is right, or is another replica's. One that names a proxy which
// has since come to this replica becomes this replica's.
func refusalStatus(object *model.EnvoyFilter, standing []Refusal, written string) (*status, bool) {
	shown := ""
	for _, d := range envoyfilter.DiagnoseRefusal(object) {
		shown = d.Message
	}
	slices.SortFunc(standing, func(a, b Refusal) int { return strings.Compare(a.message(), b.message()) })
	named := slices.IndexFunc(standing, func(r Refusal) bool { return strings.HasPrefix(shown, r.subject()) })
	isShown := slices.ContainsFunc(standing, func(r Refusal) bool { return r.message() == shown })
	if shown == "" && standing == nil || shown != "" && shown != written && named < 0 || isShown && shown == written {
		return nil, false
	}
	conditions := slices.DeleteFunc(slices.Clone(object.Conditions), isRefusal)
	if standing != nil {
		wanted := diag.Holds(envoyfilter.Refused, "Rejected", standing[max(0, named)].message())
		conditions = append(conditions,
			mergeConditions(nil, conditionsOf([]diag.Diagnostic{wanted}), object.Generation)...)
	}
	return &status{object.UID, conditions}, true
}

// Set says that a refusal stands, or that it has ended. It does not block.
func (r *Refusals) Set(refusal Refusal, stands bool) {
	if stands {
		r.standing.Set(refusal, struct{}{})
	} else {
		r.standing.Delete(refusal)
	}
}

// Run writes until ctx ends.
func (r *Refusals) Run(ctx context.Context) error {
	r.job(ctx)
	return nil
}
