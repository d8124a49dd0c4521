package simulate

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Validate checks each object of some files by itself, as the reader of files and then the webhook would. So two
// files may define one object differently. Only the mesh settings, if they are among the files, bear on the others.
func Validate(options Options, files Files) *report.Validation {
	result := &report.Validation{Checked: map[string]bool{}}
	options.OnBroken = func(err error) { result.Faults = append(result.Faults, err) }
	w := options.newWorld()
	manifest.Clear(w.Inputs)
	w.Graph.Flush()
	enrolment := w.enrolment()
	var accepted []object
	for _, d := range w.split(files) {
		file, _, _ := strings.Cut(d.Place, ": document ")
		result.Files = append(result.Files, file)
		o := w.identify(d)
		if o.row != nil || o.kind.Group == "apps" || o.kind.Group == "batch" {
			result.Checked[file] = true
		}
		if kinds.IsIstio(o.kind.Group) { // The webhook checks an object whichever revision it is for.
			delete(o.Meta.Labels, config.LabelRevision)
		}
		err := w.apply(o)
		if err == nil {
			err = w.applyTemplate(o, podIndex{}, enrolment)
		}
		if w.fail(err); err == nil {
			accepted = append(accepted, o)
		}
	}
	w.Graph.Flush()
	result.Files, result.Warnings = slices.Compact(result.Files), w.Warnings

	refused := map[model.ID]bool{}
	var warnings []string
	for _, o := range accepted {
		messages, err := w.admit(o)
		if err != nil {
			refused[o.id] = true
			w.fail(o.fault(err))
		}
		for _, message := range messages {
			warnings = append(warnings, o.fault(errors.New(message)).Error())
		}
	}
	for _, notice := range w.Notices {
		if !refused[notice.ID] {
			result.Warnings = append(result.Warnings, w.Places[notice.ID]+": "+notice.ID.String()+": "+notice.Text)
		}
	}
	result.Warnings = append(result.Warnings, warnings...)
	return result
}

// admit returns the webhook's warnings, or its refusal. The webhook is asked only about Istio's kinds.
func (w *World) admit(o object) (warnings []string, _ error) {
	if !kinds.IsIstio(o.kind.Group) {
		return nil, nil
	}
	set := func(in *model.Inputs) { in.Unimplemented.Set(o.id, struct{}{}) }
	if o.row.Implemented() {
		value, err := o.row.Input.Parse(kinds.Document{
			Meta: &metav1.ObjectMeta{Namespace: o.id.Key.Namespace, Name: o.id.Key.Name}, JSON: o.JSON,
			Install: w.install, Warn: func(string) {}, Admission: true,
		})
		if value == nil {
			return nil, err
		}
		set = value.Set
	}
	for _, d := range derive.Standalone(w.install, policy.Options{}, *w.Values().Mesh, set) {
		warnings = append(warnings, d.Message)
	}
	return warnings, nil
}
