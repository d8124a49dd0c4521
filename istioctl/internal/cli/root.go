// Package cli holds istioctl's commands and their output. The work itself is done in other packages.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/mizzen-mesh/mizzen/internal/printable"
)

// Main runs the command that the process's arguments name, and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	// Libraries log for servers. What matters to a user comes back as an error or a warning.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())
	outcome := execute(ctx, root())
	if outcome.cause != nil {
		fmt.Fprintln(os.Stderr, "Error:", printable.Error(outcome.cause))
	}
	return outcome.status
}

// execute runs a command line, and returns the zero exitError on success.
func execute(ctx context.Context, root *cobra.Command) exitError {
	addUnsupported(root)
	cmd, err := root.ExecuteContextC(ctx)
	outcome, chosen := errors.AsType[exitError](err)
	if err != nil && !chosen {
		outcome = exitError{1, err}
	}
	outcome.cause = explainFlag(cmd, outcome.cause)
	return outcome
}

func root() *cobra.Command {
	cmd := &cobra.Command{
		Use: "istioctl", Short: "The command line of Mizzen, a control plane for Istio's ambient mesh",
		Long: `Install, upgrade and inspect Mizzen, a control plane for Istio's ambient mesh.

Most commands have the names and flags of Istio's istioctl. If you type one of Istio's that Mizzen
does not have, istioctl says what to use in its place.`,
		Example: `  istioctl install
  istioctl analyze -A
  istioctl x check`,
		SilenceUsage: true, SilenceErrors: true,
	}
	cmd.SetOut(printable.Writer{Raw: os.Stdout})
	cmd.SetErr(printable.Writer{Raw: os.Stderr})
	target := newTarget(cmd)

	experimental := group("experimental", "Check, explain and debug the mesh, and rotate its CA", "x", "exp")
	experimental.Long = `Check a cluster or a running mesh, explain which calls are allowed, see what proxies are
sent, and rotate the certificate authority. You can type x for experimental.`
	experimental.Example = `  istioctl x check
  istioctl x ca status`
	experimental.AddCommand(precheckCommand(target), translateCommand(target), watchCommand(target))
	experimental.AddCommand(caCommand(target), bootstrapCommand(target))
	experimental.AddCommand(canReachCommand(target), previewCommand(target), graphCommand(target), checkCommand(target))
	experimental.AddCommand(observeCommand(target), suggestCommand(target))

	cmd.AddCommand(
		installCommand(target), upgradeCommand(target), rollbackCommand(target), uninstallCommand(target),
		manifestCommand(target), versionCommand(target), proxyStatusCommand(target), ztunnelConfigCommand(target),
		waypointCommand(target),
		analyzeCommand(target), experimental,
	)
	cmd.AddCommand(proxyConfigCommand(target), validateCommand(target), bugReportCommand(target))
	experimental.AddCommand(describeCommand(target))
	return cmd
}

// group returns a command that only holds others, and fails on a name that is none of them.
func group(name, short string, aliases ...string) *cobra.Command {
	return &cobra.Command{
		Use: name, Aliases: aliases, Short: short,
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
}

// noArgs is cobra.NoArgs, with advice for a user who has left out the -f.
func noArgs(cmd *cobra.Command, args []string) error {
	err := cobra.NoArgs(cmd, args)
	if err != nil && cmd.Flags().Lookup("filename") != nil {
		return fmt.Errorf("%w; if that is a file, put -f before it", err)
	}
	return err
}
