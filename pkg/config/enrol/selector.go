package enrol

import (
	"errors"
	"fmt"
	"slices"
)

// Pair selects the pods that match both of its halves.
type Pair struct {
	Pod       Selector `json:"podSelector,omitzero"`
	Namespace Selector `json:"namespaceSelector,omitzero"`
}

// Selector is a Kubernetes label selector. An empty one matches everything.
type Selector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// Requirement is one expression of a [Selector].
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

// Validate names the first expression that is malformed.
func (r Rule) Validate() error {
	for i, pair := range r.Selectors {
		if err := pair.Pod.validate(); err != nil {
			return fmt.Errorf("[%d].podSelector.%w", i, err)
		}
		if err := pair.Namespace.validate(); err != nil {
			return fmt.Errorf("[%d].namespaceSelector.%w", i, err)
		}
	}
	return nil
}

func (s Selector) validate() error {
	for i, requirement := range s.MatchExpressions {
		if err := requirement.validate(); err != nil {
			return fmt.Errorf("matchExpressions[%d]: %w", i, err)
		}
	}
	return nil
}

func (r Requirement) validate() error {
	compares := r.Operator == "In" || r.Operator == "NotIn"
	switch {
	case r.Key == "":
		return errors.New("key is empty")
	case !compares && r.Operator != "Exists" && r.Operator != "DoesNotExist":
		return fmt.Errorf("operator %q is not In, NotIn, Exists or DoesNotExist", r.Operator)
	case compares && len(r.Values) == 0:
		return fmt.Errorf("operator %s needs values", r.Operator)
	case !compares && len(r.Values) > 0:
		return fmt.Errorf("operator %s takes no values", r.Operator)
	}
	return nil
}

func (s Selector) matches(labels map[string]string) bool {
	for key, want := range s.MatchLabels {
		if value, has := labels[key]; !has || value != want {
			return false
		}
	}
	return !slices.ContainsFunc(s.MatchExpressions, func(r Requirement) bool { return !r.matches(labels) })
}

func (r Requirement) matches(labels map[string]string) bool {
	value, has := labels[r.Key]
	switch r.Operator {
	case "In":
		return has && slices.Contains(r.Values, value)
	case "NotIn":
		return !has || !slices.Contains(r.Values, value)
	case "Exists":
		return has
	default:
		return !has
	}
}
