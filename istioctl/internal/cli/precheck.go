package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/printable"
)

func precheckCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "precheck", Short: "Check that the mesh can be installed in the cluster", Args: cobra.NoArgs,
		Long: `Check your permissions, the versions of Kubernetes, the kernel and the Gateway API, the Pod
Security level, and the settings of Cilium and Calico that conflict with the mesh. The command
fails on any warning or error.`,
		Example: `  istioctl x precheck
  istioctl x precheck --output-threshold Info -o json`,
	}
	format := choiceFlag(cmd, "output", "o", "the output format", "log", "json", "yaml")
	threshold := choiceFlag(cmd, "output-threshold", "", "the lowest severity to print", installapi.Warning,
		installapi.Info, installapi.Error)
	flags := cmd.Flags()
	skipPermissions := flags.Bool("skip-controlplane", false, "do not check your permissions to install")
	flags.StringP("from-version", "f", "", "")
	flags.StringP("revision", "r", "", "")
	cobra.CheckErr(errors.Join(
		flags.MarkDeprecated("from-version", "it is ignored: upgrade --dry-run shows what an upgrade would change"),
		flags.MarkDeprecated("revision", "it is ignored: the checks are the same for every revision"),
	))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		installer, err := target.installer()
		if err != nil {
			return err
		}
		findings, err := installer.Precheck(cmd.Context(), target.system(), !*skipPermissions)
		if err != nil {
			return err
		}
		levels := []string{installapi.Info, installapi.Warning, installapi.Error}
		shown, problems := []installapi.Finding{}, 0
		for _, finding := range findings {
			if slices.Index(levels, finding.Level) >= slices.Index(levels, threshold.value) {
				shown = append(shown, finding)
			}
			if finding.Level != installapi.Info {
				problems++
			}
		}
		out := cmd.OutOrStdout()
		if format.structured() {
			err = writeStructured(out, format, shown)
		} else {
			for _, finding := range shown {
				fmt.Fprintln(out,
					printable.Line(fmt.Sprintf("%s [%s] %s", finding.Level, finding.Subject, finding.Message)))
			}
			if problems == 0 {
				fmt.Fprintln(out, "✔ No problem was found.")
			}
		}
		if problems > 0 {
			return fmt.Errorf("problems found: %d", problems)
		}
		return err
	}
	return cmd
}
