// Package cli holds istioctl's commands and their output. The work itself is done in other packages.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/inspect"
)

// Main runs the command that the process's arguments name, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := root().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 1
	}
	return 0
}

func root() *cobra.Command {
	experimental := &cobra.Command{
		Use: "experimental", Aliases: []string{"x", "exp"}, Short: "Inspect and explain the mesh",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}

	experimental.AddCommand(inspect.TranslateCommand(), inspect.WatchCommand())

	cmd := &cobra.Command{
		Use: "istioctl", Short: "The command line of Mizzen, a control plane for Istio's ambient mesh",
		SilenceUsage: true, SilenceErrors: true,
	}
	cmd.AddCommand(experimental)
	return cmd
}
