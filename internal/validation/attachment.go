package validation

import (
	"errors"

	typeapi "istio.io/api/type/v1beta1"
)

// oneAttachment refuses a spec that says in more than one way what it applies to.
func oneAttachment(hasSelector bool, ref *typeapi.PolicyTargetReference, refs []*typeapi.PolicyTargetReference) error {
	if hasSelector && (ref != nil || len(refs) > 0) || ref != nil && len(refs) > 0 {
		return errors.New("spec: only one of a selector, targetRef and targetRefs can be set")
	}
	return nil
}
