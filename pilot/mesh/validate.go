package mesh

import (
	"cmp"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
)

// Validate checks each object in the files of options by itself, as the control plane's webhook would. Like [Open],
// it is for istioctl, and takes the path "-" for options.Stdin.
func Validate(scope report.Scope, options Options) *report.Validation {
	how := simulate.Options{Install: options.install(), Namespace: cmp.Or(scope.Namespace, "default")}
	return simulate.Validate(how, simulate.Files{Paths: options.Paths, Stdin: options.Stdin})
}
