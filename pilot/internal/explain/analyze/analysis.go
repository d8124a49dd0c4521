// Package analyze finds configuration that is valid and does not do what its author meant. It shows the derivation's
// diagnostics, and adds those that need the whole mesh, the evaluator, or objects that the control plane does not read.
// Each message ends with a remedy.
package analyze

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// analyzer holds a world for the length of one read.
type analyzer struct {
	*simulate.World
	*simulate.Extras
	*index
	gateways gatewayIndex
	ctx      *krt.Context
	mesh     *reach.Mesh
	values   settings.Values
	// decide is the node agent's rule.
	decide func(model.Key, *model.Pod, map[string]string) enrol.Verdict
	// metadata has that of every object but the pods.
	metadata map[model.ID]metadata
	found    []diag.Diagnostic
}

// Analyze returns the messages, the gravest first.
func Analyze(w *simulate.World, extras *simulate.Extras) []report.Message {
	a := &analyzer{World: w, Extras: extras, mesh: w.Snapshot(), values: w.Values(), decide: w.Enrolment()}
	w.Graph.Read(func(ctx *krt.Context) {
		a.ctx = ctx
		a.index, a.metadata = a.newIndex(), a.gatherMetadata()
		a.indexGateways()
		a.policies()
		a.selectors()
		a.services()
		a.behindGateways()
		a.hosts()
		a.labels()
		a.enrolment()
		a.injection()
		a.dnsCapture()
		a.unread()
		a.attached()
		a.misspeltParents()
		a.misspeltClasses()
		a.misspeltCredentials()
		a.diagnostics()
	})
	a.networkPolicies()
	messages := []report.Message{}
	for _, d := range a.found {
		if !a.isSuppressed(d) {
			messages = append(messages, a.message(d))
		}
	}
	slices.SortFunc(messages, func(a, b report.Message) int {
		return cmp.Or(b.Level.Rank()-a.Level.Rank(), strings.Compare(a.Code, b.Code),
			strings.Compare(a.Origin, b.Origin), strings.Compare(a.Text, b.Text))
	})
	return slices.Compact(messages)
}

// add records a diagnostic of an object.
func (a *analyzer) add(id model.ID, d diag.Diagnostic) {
	d.Object = id
	a.found = append(a.found, d)
}

var levels = map[diag.Severity]report.Level{
	diag.Info: report.Info, diag.Warning: report.Warning, diag.Error: report.Error,
}

func (a *analyzer) message(d diag.Diagnostic) report.Message {
	return report.Message{
		Code: string(d.Code), Level: levels[d.Severity], Origin: d.Object.String(), Reference: a.Places[d.Object],
		Text:          d.Message + " " + d.Remedy,
		Documentation: "docs/reference/analyze.md#" + strings.ToLower(string(d.Code)),
		Namespace:     cmp.Or(d.Object.Key.Namespace, d.Object.Key.Name),
	}
}

// annotationSuppress lists the codes that analyze leaves out for an object, or is * for all.
const annotationSuppress = "galley.istio.io/analyze-suppress"

func (a *analyzer) isSuppressed(d diag.Diagnostic) bool {
	codes := a.metadata[d.Object].annotations[annotationSuppress]
	if d.Object.Kind == kinds.Pod.Name {
		codes = a.PodAnnotations[d.Object.Key][annotationSuppress]
	}
	return slices.ContainsFunc(strings.Split(codes, ","), func(code string) bool {
		code = strings.TrimSpace(code)
		return code == "*" || code == string(d.Code)
	})
}

func idOf(rule report.Rule) model.ID {
	return model.ID{Kind: rule.Kind, Key: model.Key{Namespace: rule.Namespace, Name: rule.Name}}
}

func keyOf(w *reach.Workload) model.Key { return model.Key{Namespace: w.Namespace, Name: w.Name} }
