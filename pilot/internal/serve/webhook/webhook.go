// Package webhook answers the API server's admission reviews. It validates Istio objects with the rules that the folder
// source applies, and warns with the derivation's diagnostics. It also injects the pods of gateways.
package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// The names are istiod's.
var (
	passed = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "galley_validation_passed", Help: "Objects that passed validation.",
	}, []string{"kind"})
	failed = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "galley_validation_failed", Help: "Objects that failed validation.",
	}, []string{"kind"})
)

// Validator answers AdmissionReviews.
type Validator struct {
	Install model.Install
	Policy  policy.Options
	// Settings returns those in force.
	Settings func() settings.Values
	// Called, if set, is called for each review.
	Called func()
}

func (v *Validator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer(w, r, func(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		if v.Called != nil {
			v.Called()
		}
		return v.review(request)
	})
}

type admitFunc func(*admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse

func answer(w http.ResponseWriter, r *http.Request, decide admitFunc) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, budget.MaxBody)).Decode(&review)
	if err != nil || review.Request == nil {
		http.Error(w, "expected an AdmissionReview with a request, of at most 8 MiB", http.StatusBadRequest)
		return
	}
	review.Request, review.Response = nil, decide(review.Request)
	// kubectl prints these, and the API server drops a warning that has a control character.
	for i, warning := range review.Response.Warnings {
		review.Response.Warnings[i] = printable.Line(warning)
	}
	if refusal := review.Response.Result; refusal != nil {
		refusal.Message = printable.Line(refusal.Message)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The API server has gone if this fails.
}

func (v *Validator) review(request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if request.Operation != admissionv1.Create && request.Operation != admissionv1.Update || request.SubResource != "" {
		return response
	}
	kind, object := request.Kind.Kind, request.Object.Raw
	row := kinds.Lookup(schema.GroupKind{Group: request.Kind.Group, Kind: kind})
	// An object that is to get a generated name has none yet.
	meta := &metav1.ObjectMeta{Namespace: request.Namespace, Name: cmp.Or(request.Name, "unnamed")}
	if !row.Implemented() {
		passed.WithLabelValues("other").Inc() // The caller chooses the kind, so it is no label.
		id := cmp.Or(row, &kinds.Kind{Name: kind}).ID(model.KeyOf(meta))
		response.Warnings = v.warnings(func(in *model.Inputs) { in.Unimplemented.Set(id, struct{}{}) })
		return response
	}
	kind = row.ID(model.Key{}).Kind
	// With no labels in its metadata, the object is checked whichever revision it is for.
	value, err := row.Input.Parse(kinds.Document{
		Meta: meta, JSON: object, Install: v.Install, Warn: func(string) {}, Admission: true,
	})
	if err != nil {
		failed.WithLabelValues(kind).Inc()
		response.Allowed = false
		response.Result = &metav1.Status{
			Code:    http.StatusUnprocessableEntity,
			Message: fmt.Sprintf("%s %s/%s is not valid: %v", kind, request.Namespace, request.Name, err),
		}
		return response
	}
	passed.WithLabelValues(kind).Inc()
	if value != nil {
		response.Warnings = v.warnings(value.Set)
	}
	return response
}

// warnings says in what ways a valid object will not do what it says. What depends on other objects is left to status.
func (v *Validator) warnings(set func(*model.Inputs)) (messages []string) {
	for _, d := range derive.Standalone(v.Install, v.Policy, *v.Settings().Mesh, set) {
		messages = append(messages, d.Message)
	}
	return messages
}
