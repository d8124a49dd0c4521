package cli

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasALongHelpAndAnExample(t *testing.T) {
	for all := []*cobra.Command{root()}; len(all) > 0; all = append(all[1:], all[0].Commands()...) {
		if cmd := all[0]; cmd.Long == "" || cmd.Example == "" {
			t.Errorf("%s needs a long help and an example", cmd.CommandPath())
		}
	}
}
