package cli

import (
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

func validateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate -f FILE_OR_DIR", Aliases: []string{"v"}, Args: noArgs,
		Short: "Check that the objects in some files are valid, with no cluster",
		Long: `Check each object in some files by itself, with the rules of the control plane's webhook and of its
reader of files. No cluster is contacted. The exit status is 1 if an object is not valid, or if the
files hold no objects. Warnings leave it at 0.

To find objects that are valid and do not work together, use analyze.`,
		Example: `  istioctl validate -f samples/store/app
  helm template shop ./chart | istioctl validate -f -`,
	}
	var options mesh.Options
	cmd.Flags().StringSliceVarP(&options.Paths, "filename", "f", nil,
		"a file or folder of YAML or JSON, or - for standard input; may be repeated")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("filename"),
		cmd.MarkFlagFilename("filename", "yaml", "yml", "json")))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		signal.Reset() // There is nothing to clean up, and standard input may never end.
		options.Stdin, options.SystemNamespace = cmd.InOrStdin(), t.system()
		result := mesh.Validate(report.Scope{Namespace: t.namespace}, options)
		for _, warning := range result.Warnings {
			// Only a folder may have other files than manifests.
			file, skipped := strings.CutSuffix(warning, manifest.NoObjects)
			if skipped && slices.Contains(options.Paths, file) {
				result.Faults = append(result.Faults,
					fmt.Errorf("%s: does not parse, or holds no Kubernetes objects", file))
			} else {
				warn(cmd, warning)
			}
		}
		err := errors.Join(result.Faults...)
		faults := "\n" + fmt.Sprint(err)
		for _, file := range result.Files {
			isAbout := func(warning string) bool { return strings.HasPrefix(warning, file+": ") }
			if verdict := "is valid"; !strings.Contains(faults, "\n"+file+": ") {
				if !result.Checked[file] {
					verdict = "is skipped, since the mesh reads none of its kinds"
				} else if slices.ContainsFunc(result.Warnings, isAbout) {
					verdict += ", with warnings"
				}
				fmt.Fprintln(cmd.OutOrStdout(), printable.Line(fmt.Sprintf("%q %s", file, verdict)))
			}
		}
		if err == nil && len(result.Files) == 0 {
			return errors.New("the input holds no Kubernetes objects")
		}
		return err
	}
	return cmd
}
