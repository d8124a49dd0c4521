package installapi

import (
	"errors"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// Summary describes a plan to the user.
type Summary struct {
	// Title says what is done to which installation.
	Title    string
	Platform string
	// Images are those that the installation would run.
	Images []string
	// InputDiff is a unified diff from the remembered input, if there is one and it differs.
	InputDiff string
	// Changes are in the order in which they would be made.
	Changes []Change
	// Releases says that every pod is first taken out of the mesh. Enrolled has those that are in it now.
	Releases bool
	Enrolled []string
	// Takeover is nil unless the plan replaces objects of Istio's.
	Takeover *Takeover
	// Effects has the users' objects that the installed control plane ignores, and that will now take effect.
	Effects []report.Effect
	// Lost has the users' objects that a purge deletes along with their CRDs.
	Lost     []string
	Warnings []string
	// Refusals are why the plan cannot be applied.
	Refusals []string
}

// Err returns the refusals as an error, or nil.
func (s *Summary) Err() error {
	if len(s.Refusals) == 0 {
		return nil
	}
	return errors.Join(errors.New("nothing was changed, for these reasons"), printable.Errors("  ", s.Refusals))
}

// Action is what a plan does to an object.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "change"
	Prune  Action = "prune"
	Keep   Action = "keep"
)

// Change is a plan's entry for one object.
type Change struct {
	Action Action
	// Object is its kind and name.
	Object string
	// Notes tell of what the diff does not show.
	Notes []string
	// Diff, for an update, is a unified diff of the object as it is and as the server would store it.
	Diff string
}

// Takeover is what a plan does to an installation of Istio's.
type Takeover struct {
	// From says how that was installed.
	From string
	// Replaced has Istio's objects that become Mizzen's, and Left its others, which stay as they are.
	Replaced, Left []string
	// Kept is what carries over.
	Kept []string
	// Unimplemented has each thing in use that would stop working.
	Unimplemented []string
}
