package patch

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// A guest's failed patches have no names, and count against no limit. Each stand-in makes every later patch slower.
func TestAFailedPatchHoldsAPlaceOnlyIfItHasAName(t *testing.T) {
	for name, want := range map[string]int{"script": 1, "": 0} {
		var list httpFilters
		list.edit(step{Patch: &ir.Patch{Operation: ir.InsertFirst, Name: name}, failed: true}, "")
		if len(list.filters) != want {
			t.Errorf("the name %q leaves %d stand-ins, want %d", name, len(list.filters), want)
		}
	}
}
