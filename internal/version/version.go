// Package version says which build this is.
package version

import "runtime"

// The Makefile sets these at link time.
var (
	version  = "0.1.0"
	revision = "unknown"
	status   = "unknown"
)

// Info describes a build. Its JSON form is the one that Istio's istioctl reads.
type Info struct {
	Version   string `json:"version"`
	Revision  string `json:"revision"`
	GoVersion string `json:"golang_version"`
	Status    string `json:"status"`
	Tag       string `json:"tag"`
}

// Get describes the running program.
func Get() Info {
	return Info{Version: version, Revision: revision, GoVersion: runtime.Version(), Status: status, Tag: version}
}

// String has the form <version>-<git revision>-<build status>.
func (i Info) String() string { return i.Version + "-" + i.Revision + "-" + i.Status }
