package model

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// State is what the writer of an object's status, which has type S, needs to know.
type State[S any] struct {
	// Version is the resourceVersion. As a write's precondition, it protects other controllers' status entries.
	Version    string
	Generation int64

	status string // As JSON, which == can compare.
}

func newState[S any](object metav1.Object, status S) State[S] {
	return State[S]{object.GetResourceVersion(), object.GetGeneration(), toJSON(status)}
}

// Status returns a copy of the object's status.
func (s State[S]) Status() (status S) {
	_ = json.Unmarshal([]byte(s.status), &status) // It came from toJSON.
	return status
}

func toJSON[T any](value T) string {
	text, _ := json.Marshal(value) // No type of the Gateway API has a value that fails.
	return string(text)
}
