package envoyfilter

import (
	"strconv"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Refused is the type of the condition that says that a proxy has refused an object's patches. The replica that serves
// the proxy writes it, and so the other replicas and istioctl learn of it.
const Refused = "RefusedByProxy"

// DiagnoseRefusal repeats that condition, unless the object has been edited since.
func DiagnoseRefusal(object *model.EnvoyFilter) []diag.Diagnostic {
	for _, c := range object.Conditions {
		if c.Type == Refused && c.ObservedGeneration.String() == strconv.FormatInt(object.Generation, 10) {
			return []diag.Diagnostic{diag.New(diag.NotAsWritten, diag.Error, "%s", c.Message).At("spec.configPatches").
				WithRemedy("Correct the patch, or delete the object.").Sets(Refused, true, c.Reason).Quietly()}
		}
	}
	return nil
}
