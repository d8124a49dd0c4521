package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

func previewCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preview --apply FILE --delete FILE",
		Short: "List the flows that a change would open and close, without making it",
		Long: `List the flows that a change would open and close, and the pods that would enter or leave the mesh.
A flow is the connections from some callers to some ports of a workload. What an ingress gateway exposes is a flow
too, with its hostname and port. Nothing in the cluster changes.

Exit status:
  0  the preview was printed
  1  the change opens or closes a flow, and --fail-on forbids that
  2  an error`,
		Example: `  istioctl x preview --apply default-deny.yaml --fail-on closed
  istioctl x preview -f samples/store/app --apply samples/store/steps/1-default-deny.yaml`,
		Args: noArgs,
	}
	subject, format := newSubject(t, cmd), choiceFlag(cmd, "output", "o", "the output format", "text", "json", "yaml")
	gates := cmd.Flags().StringSlice("fail-on", nil,
		"exit with status 1 if a flow would be: closed, opened, or closed,opened")
	complete(cmd, "fail-on", func(*cobra.Command) []string {
		return []string{string(report.Closed), string(report.Opened)}
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(*gates) == 0 && cmd.Flags().Changed("fail-on") { // As from a variable that is not set.
			return errors.New("--fail-on needs closed, opened or both")
		}
		for _, gate := range *gates {
			if change := report.Change(gate); change != report.Closed && change != report.Opened {
				return fmt.Errorf("--fail-on: %q is not closed or opened", gate)
			}
		}
		if !subject.changes() {
			return errors.New("name the change with --apply or --delete")
		}
		m, err := subject.openAndWarn(cmd)
		if err != nil {
			return err
		}
		preview := m.Preview()
		warn(cmd, preview.Warnings...)
		if err := answer(cmd, format, preview, explain.Preview); err != nil {
			return err
		}
		for _, gate := range *gates {
			if n := preview.Count(report.Change(gate)); n > 0 {
				return exitError{statusNo, fmt.Errorf("%s would be %s", explain.Count(n, "flow"), gate)}
			}
		}
		return nil
	}
	return withExitStatus(statusFailed, statusFailed, cmd)
}
