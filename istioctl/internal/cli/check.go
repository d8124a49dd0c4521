package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/health"
)

func checkCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the health of a running mesh, and list its faults, worst first",
		Long: `Check the control plane, the certificates, each node's agent and ztunnel, the proxies'
configuration and versions, the replicas and disruption budgets of waypoints and gateways, the
gateways' status and certificates, and whether each pod is enrolled as its labels say. Each fault
comes with its cause and the next step.

The exit status is 1 if there is an error, and 2 if the cluster cannot be read. Warnings leave it
at 0.`,
		Example: `  istioctl x check
  istioctl x check -o json`,
		Args: cobra.NoArgs,
	}
	format := choiceFlag(cmd, "output", "o", "the output format", "text", "json", "yaml")
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait for all the answers")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := t.cluster()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		results, err := health.Check(ctx, func(ctx context.Context) (*health.Observation, error) {
			return health.Observe(ctx, cluster)
		})
		if err == nil {
			err = answer(cmd, format, results, explain.Health)
		}
		if err == nil && results[0].Level == health.Failure {
			return exitError{status: statusNo}
		}
		return err
	}
	return withExitStatus(statusFailed, statusFailed, cmd)
}
