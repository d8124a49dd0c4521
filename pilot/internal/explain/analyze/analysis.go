// Package analyze finds configuration that is valid and does not do what its author meant. It shows the derivation's
// diagnostics, and adds those that need the whole mesh or the evaluator. Each message ends with a remedy.
package analyze

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// analyzer holds a world for the length of one read.
type analyzer struct {
	*simulate.World
	ctx    *krt.Context
	mesh   *reach.Mesh
	values settings.Values
	// workloads has one workload for each distinct kind of pod, by namespace.
	workloads map[string][]*reach.Workload
	// accounts has the names of each namespace's service accounts. Every known namespace has an entry.
	accounts map[string][]string
	messages []report.Message
}

// Analyze returns the messages, the gravest first.
func Analyze(w *simulate.World) []report.Message {
	a := &analyzer{World: w, mesh: w.Snapshot(), values: w.Values(), messages: []report.Message{}}
	w.Graph.Read(func(ctx *krt.Context) {
		a.ctx = ctx
		a.index()
		a.policies()
		a.selectors()
		a.services()
		a.labels()
		a.diagnostics()
		a.hosts()
	})
	slices.SortFunc(a.messages, func(a, b report.Message) int {
		return cmp.Or(b.Level.Rank()-a.Level.Rank(), strings.Compare(a.Code, b.Code),
			strings.Compare(a.Origin, b.Origin), strings.Compare(a.Text, b.Text))
	})
	return slices.Compact(a.messages)
}

func (a *analyzer) index() {
	a.workloads, a.accounts = map[string][]*reach.Workload{}, map[string][]string{}
	accounts := maps.Clone(a.Accounts)
	for key := range a.Namespaces.All(a.ctx) {
		accounts[model.Key{Namespace: key.Name, Name: "default"}] = true
	}
	type likeness struct {
		group    string
		labels   krt.Labels
		captured bool
	}
	seen := map[likeness]bool{}
	for _, w := range a.mesh.Workloads {
		if like := (likeness{w.Group, w.Labels, w.Captured}); !seen[like] {
			seen[like], a.workloads[w.Namespace] = true, append(a.workloads[w.Namespace], w)
		}
		accounts[w.Account()] = true
	}
	for _, account := range slices.SortedFunc(maps.Keys(accounts), model.Key.Compare) {
		a.accounts[account.Namespace] = append(a.accounts[account.Namespace], account.Name)
	}
}

func (a *analyzer) add(level report.Level, code diag.Code, id model.ID, format string, args ...any) {
	a.messages = append(a.messages, report.Message{
		Code: string(code), Level: level, Origin: id.String(), Reference: a.Places[id],
		Text:          fmt.Sprintf(format, args...),
		Documentation: "docs/reference/analyze.md#" + strings.ToLower(string(code)),
		Namespace:     cmp.Or(id.Key.Namespace, id.Key.Name),
	})
}

func idOf(rule report.Rule) model.ID {
	return model.ID{Kind: rule.Kind, Key: model.Key{Namespace: rule.Namespace, Name: rule.Name}}
}

// maxNamed is how many names a message lists.
const maxNamed = 4

func some(names []string) string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) > maxNamed+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}
	return strings.Join(names, ", ")
}

// sentence starts text with a capital, and ends it with a full stop.
func sentence(text string) string {
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}
