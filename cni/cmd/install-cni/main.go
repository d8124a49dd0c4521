// Command install-cni is the node agent. It installs the CNI plugin, enrols the node's pods and hands them to ztunnel.
// The comment of package cni/internal follows a CNI ADD through the code.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/cni/internal/agent"
	"github.com/mizzen-mesh/mizzen/internal/logging"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", printable.Error(err))
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "install-cni",
		Short: "Run Mizzen's node agent",
		Long: "Run Mizzen's node agent, which installs the CNI plugin and redirects the traffic of the mesh's pods " +
			"to ztunnel. Its settings can also be given as environment variables: for example, --node-name is " +
			"NODE_NAME.",
		Example: "  install-cni --node-name worker-1 --log_output_level debug",
		Args:    cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
	}
	var logs logging.Options
	logs.AddFlags(root.Flags())
	settings := agent.NewSettings(root.PersistentFlags())
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return settings.ReadEnvironment() }
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := logs.Install(cmd.ErrOrStderr()); err != nil {
			return err
		}
		return agent.Run(cmd.Context(), settings)
	}
	root.AddCommand(&cobra.Command{
		Use: "status", Short: "Show whether each pod on this node is enrolled",
		Long:    "Ask the running agent for the state of each pod on its node. The agent reads that from the kernel.",
		Example: "  kubectl exec -n istio-system daemonset/istio-cni-node -- install-cni status",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return agent.PrintStatus(cmd.Context(), settings, printable.Writer{Raw: cmd.OutOrStdout()})
		},
	}, &cobra.Command{
		Use: "hand-back", Short: "Remove Mizzen's rules from this node, after a return to Istio",
		Long: "Remove Mizzen's rules from this node and its pods, once Istio's agent serves them again. " +
			"istioctl uninstall runs this on every node.",
		Example: "  install-cni hand-back",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return agent.HandBack(cmd.Context(), settings) },
	}, &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), version.Get()) },
	})
	return root
}
