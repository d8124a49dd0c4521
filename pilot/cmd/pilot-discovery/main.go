// Command pilot-discovery is Mizzen's control plane. It takes istiod's place.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/logging"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/pilot/internal/server"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the program at once.
	if err := root().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", printable.Error(err))
		os.Exit(1)
	}
}

func root() *cobra.Command {
	var logs logging.Options
	var options server.Options
	discovery := &cobra.Command{
		Use: "discovery", Short: "Serve xDS and certificates for a cluster or a folder", Args: cobra.NoArgs,
		Long: `Run the control plane. It reads a Kubernetes cluster, or a folder of manifests with --configDir, and
serves configuration and certificates to ztunnels, waypoints and proxyless gRPC clients.`,
		Example: `  pilot-discovery discovery --kubeconfig ~/.kube/config
  pilot-discovery discovery --configDir samples/shop`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := logs.Install(cmd.ErrOrStderr()); err != nil {
				return err
			}
			if err := options.Complete(cmd.Flags()); err != nil {
				return err
			}
			return server.Run(cmd.Context(), &options)
		},
	}
	logs.AddFlags(discovery.Flags())
	options.AddFlags(discovery.Flags())

	cmd := &cobra.Command{
		Use: "pilot-discovery", Short: "Mizzen, a control plane for Istio's ambient mesh",
		Long:         "Mizzen is a control plane for Istio's ambient mesh. This program takes the place of istiod.",
		Example:      "  pilot-discovery discovery --configDir samples/shop",
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	cmd.AddCommand(discovery, &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version.Get()) },
	})
	return cmd
}
