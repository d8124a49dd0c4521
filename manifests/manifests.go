// Package manifests holds the Helm charts and the profiles that istioctl installs.
package manifests

import "embed"

//go:generate go run ./internal/gen

// FS has the charts under charts/ and the profiles under profiles/.
//
//go:embed all:charts profiles
var FS embed.FS
