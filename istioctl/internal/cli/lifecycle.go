package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/operator"
)

// lifecycle is a command that plans, asks and applies.
type lifecycle struct {
	target    *target
	operation installapi.Operation
	input     inputFlags
	options   installapi.Options

	yes, dryRun, verbose bool
	timeout              time.Duration
}

func newLifecycle(cmd *cobra.Command, target *target, operation installapi.Operation) *lifecycle {
	l := &lifecycle{target: target, operation: operation}
	cmd.Args, cmd.ValidArgsFunction, cmd.RunE = noArgs, cobra.NoFileCompletions, l.run
	flags := cmd.Flags()
	flags.BoolVarP(&l.yes, "skip-confirmation", "y", false, "apply the plan without asking")
	flags.BoolVar(&l.dryRun, "dry-run", false,
		"show the plan and have the API server validate it, without changing anything")
	flags.BoolVarP(&l.verbose, "verbose", "v", false, "list every object in the plan")
	flags.DurationVar(&l.timeout, "readiness-timeout", 5*time.Minute, "how long to wait for each component")
	return l
}

func (l *lifecycle) addReleaseFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&l.options.ReleasePods, "release-pods", false,
		"allow the removal of the node agent or ztunnel, which takes every pod out of the mesh")
}

func (l *lifecycle) addNameFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&l.options.Name, "name", "",
		"the metadata.name of the IstioOperator, if the revision has several installations")
}

func (l *lifecycle) addInstallFlags(cmd *cobra.Command) {
	l.input.add(cmd, l.target)
	l.addReleaseFlag(cmd)
	cmd.Flags().Bool("verify", false, "")
	cobra.CheckErr(cmd.Flags().MarkDeprecated("verify", "every component's readiness is always verified"))
}

func installCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "install", Aliases: []string{"apply"},
		Short: "Install the mesh, or replace the settings of an installation",
		Long: `Install the control plane, the node agent and ztunnel. The command shows its plan, asks, applies
the plan, and waits until every component is ready.

The files and --set flags are the complete settings: anything that you leave out returns to its
default. To change one setting and keep the rest, use upgrade.`,
		Example: "  istioctl install --set hub=registry.example.com/mizzen\n  istioctl install -f mesh.yaml --dry-run",
	}
	newLifecycle(cmd, target, installapi.Install).addInstallFlags(cmd)
	return cmd
}

func upgradeCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "upgrade", Short: "Upgrade the mesh to this istioctl's version, or change some settings",
		Long: `Install this istioctl's version with the settings that were saved in the cluster by the last
install or upgrade. Files and --set flags are applied on top of those settings. --set PATH=null
returns a setting to its default.`,
		Example: `  istioctl upgrade
  istioctl upgrade --set values.cni.ambient.dnsCapture=false
  istioctl upgrade --set tag=null`,
	}
	l := newLifecycle(cmd, target, installapi.Upgrade)
	l.addInstallFlags(cmd)
	l.addNameFlag(cmd)
	return cmd
}

func rollbackCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback", Short: "Undo the last install or upgrade",
		Long: `Return an installation to the settings and objects that it had before its last change. Like
install, the command shows its plan and asks before it changes anything.`,
		Example: `  istioctl rollback --dry-run
  istioctl rollback -r canary`,
	}
	l := newLifecycle(cmd, target, installapi.Rollback)
	target.revisionFlag(cmd, &l.input.sources.Revision, "the revision of the control plane")
	cmd.Flags().BoolVar(&l.input.force, "force", false, "continue even if a safety check fails")
	l.addReleaseFlag(cmd)
	l.addNameFlag(cmd)
	return cmd
}

func uninstallCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "uninstall", Short: "Take every pod out of the mesh, and remove an installation",
		Long: `Take every pod out of the mesh, and then remove the installation of the default revision, or the
one that --revision, --name or a file names. The CRDs, your configuration and the root certificate
are kept.`,
		Example: "  istioctl uninstall\n  istioctl uninstall -r canary\n  istioctl uninstall --purge",
	}
	l := newLifecycle(cmd, target, installapi.Uninstall)
	cmd.Flags().BoolVar(&l.options.Purge, "purge", false,
		"remove every revision, and also Istio's CRDs, which deletes all your objects of those kinds")
	l.input.add(cmd, target)
	l.addNameFlag(cmd)
	for _, flag := range []string{"revision", "name"} {
		cmd.MarkFlagsMutuallyExclusive("purge", flag)
	}
	return cmd
}

func (l *lifecycle) run(cmd *cobra.Command, _ []string) error {
	if l.timeout <= 0 {
		return errors.New("--readiness-timeout must be above 0")
	}
	if slices.Contains(l.input.files, "-") && !l.yes && !l.dryRun {
		return errors.New("-f - reads standard input, so istioctl cannot ask for confirmation: add -y or --dry-run")
	}
	if l.target.namespace != "" {
		warn(cmd,
			"--namespace is ignored. Use --set values.global.istioNamespace to choose where to install, or "+
				"--istioNamespace to find an existing installation")
	}
	in, err := l.input.read(cmd)
	if err != nil {
		return err
	}
	installer, err := l.target.installer()
	if err != nil {
		return err
	}
	l.options.Namespace, l.options.Force = l.target.istioNamespace, l.input.force
	answers := bufio.NewReader(cmd.InOrStdin())
	for {
		err := l.attempt(cmd, installer, in, answers)
		if !errors.Is(err, installapi.ErrStale) {
			return err
		}
		fmt.Fprint(cmd.OutOrStdout(),
			"Someone else has changed the installation since the plan was made. This is the new plan.\n\n")
	}
}

func (l *lifecycle) attempt(
	cmd *cobra.Command, installer *operator.Installer, in operator.Input, answers *bufio.Reader,
) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	plan, err := installer.Plan(ctx, l.operation, in, l.options)
	if err != nil {
		return err
	}
	summary := plan.Summary()
	writePlan(out, summary, l.verbose)
	warn(cmd, summary.Warnings...)
	if err := summary.Err(); err != nil {
		return err
	}
	if l.dryRun {
		fmt.Fprintln(out, "The API server accepts this plan. Nothing was changed.")
		return nil
	}
	empty := plan.Empty()
	if !l.yes && !empty {
		fmt.Fprint(out, "Apply this plan? [y/N] ")
		if err := confirm(ctx, answers); err != nil {
			return err
		}
	}
	progress := newProgress(out, cmd.ErrOrStderr())
	err = plan.Apply(ctx, l.timeout, progress)
	progress.clear()
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted: run the same command again to finish")
	case err == nil && empty:
		fmt.Fprintln(out, "Nothing was changed.")
	case err == nil:
		fmt.Fprintln(out, "Done.")
	}
	return err
}

func confirm(ctx context.Context, answers *bufio.Reader) error {
	answer := make(chan string, 1)
	go func() {
		line, _ := answers.ReadString('\n') // The end of input is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("not confirmed, so nothing was changed")
}
