package model

import (
	"encoding/json"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition is an entry of status.conditions.
type Condition struct {
	Type               string      `json:"type"`
	Status             string      `json:"status"`
	Reason             string      `json:"reason,omitempty"`
	Message            string      `json:"message,omitempty"`
	ObservedGeneration json.Number `json:"observedGeneration,omitempty"`
	LastTransitionTime string      `json:"lastTransitionTime,omitempty"`
	LastProbeTime      string      `json:"lastProbeTime,omitempty"`
}

// ConfigWarning is the type of the condition that holds the warnings which no other condition of an object has. It is
// present only while there are some.
const ConfigWarning = "ConfigWarning"

// conditionsOfTypes picks, from the status of a Service or a Gateway, the conditions that the mesh writes.
func conditionsOfTypes(all []metav1.Condition, types ...string) (conditions []Condition) {
	for _, c := range all {
		if slices.Contains(types, c.Type) {
			conditions = append(conditions, Condition{
				Type: c.Type, Status: string(c.Status), Reason: c.Reason, Message: c.Message,
				ObservedGeneration: json.Number(strconv.FormatInt(c.ObservedGeneration, 10)),
				LastTransitionTime: c.LastTransitionTime.UTC().Format(time.RFC3339),
			})
		}
	}
	return conditions
}
