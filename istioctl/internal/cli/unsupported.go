package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mizzen-mesh/mizzen/internal/printable"
)

// unsupported is a command or a flag of Istio's istioctl that this istioctl does not have.
type unsupported struct {
	// under is the path of the parent command, or of the command that has the flag. It is empty for the root.
	under string
	// names has the spellings, separated by spaces. Those that start with a dash are flags.
	names string
	// advice says what to do in its place, and use has the command lines for that.
	advice string
	use    []string
}

// explain words the answer to one of the names.
func (u unsupported) explain(name string) error {
	what := fmt.Sprintf("%q is a command", strings.Join(strings.Fields("istioctl "+u.under+" "+name), " "))
	if strings.HasPrefix(name, "-") {
		what = name + " is a flag"
	}
	lines := []string{what + " of Istio's that Mizzen does not have.", u.advice}
	for _, line := range u.use {
		lines = append(lines, "  "+line)
	}
	return printable.Errors("", lines)
}

// addUnsupported adds a hidden command for each that Mizzen does not have, which fails whatever its arguments are.
func addUnsupported(root *cobra.Command) {
	for _, u := range unsupportedTable {
		parent, _, err := root.Find(strings.Fields(u.under))
		cobra.CheckErr(err)
		for name := range strings.FieldsSeq(u.names) {
			if strings.HasPrefix(name, "-") {
				continue
			}
			cmd := &cobra.Command{
				Use: name, Hidden: true, DisableFlagParsing: true, Args: cobra.ArbitraryArgs,
				ValidArgsFunction: cobra.NoFileCompletions,
				RunE:              func(*cobra.Command, []string) error { return u.explain(name) },
			}
			cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) { cmd.Println(printable.Error(u.explain(name))) })
			parent.AddCommand(cmd)
		}
	}
}

// explainFlag replaces the error for an unknown flag, if Istio has that flag on the command.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, is := errors.AsType[*pflag.NotExistError](err)
	if !is {
		return err
	}
	name := "--" + unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		name = name[1:]
	}
	for _, u := range unsupportedTable {
		if strings.HasPrefix(cmd.CommandPath(), strings.TrimSpace("istioctl "+u.under)) &&
			slices.Contains(strings.Fields(u.names), name) {
			return u.explain(name)
		}
	}
	return fmt.Errorf("%w. See %s --help", err, cmd.CommandPath())
}
