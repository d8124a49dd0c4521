package cli

import (
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

func suggestCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "suggest -n NAMESPACE | -A",
		Short: "Write the smallest policies that admit the observed traffic",
		Long: `Write the AuthorizationPolicies that admit the observed traffic and nothing else.
Their rules go by service account and port, and admit waypoints and gateways where those are in the path. Calls that
were refused are left out, and plaintext callers are listed apart, since they have no identity. Comments give the
evidence for each rule.

It prints YAML, and applies nothing. Apply the policies before a default-deny.`,
		Example: `  istioctl x suggest -n shop > policies.yaml
  istioctl x suggest -n shop --http
  istioctl x suggest -A --prometheus http://localhost:9090 --since 30d`,
		Args: cobra.NoArgs,
	}
	o := newObservation(newUnchangedSubject(t, cmd), cmd, allRecords)
	var wish flow.Wish
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "write the policies of the whole mesh")
	cmd.Flags().BoolVar(&wish.HTTP, "http", false,
		"at waypoints, admit only the methods and paths in their access logs")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if wish.Namespace = t.namespace; *all == (wish.Namespace != "") {
			return errors.New("give either -n NAMESPACE, or -A for the whole mesh")
		}
		m, seen, err := o.flows(cmd, wish.Namespace)
		if err != nil {
			return err
		} else if len(seen.Flows) == 0 {
			return errors.New("no call was observed, so there is nothing to go by")
		}
		manifest, warnings, err := m.Suggest(cmd.Context(), seen, wish)
		if err != nil {
			return err
		}
		warn(cmd, warnings...)
		_, err = io.WriteString(cmd.OutOrStdout(), manifest)
		return err
	}
	return cmd
}
