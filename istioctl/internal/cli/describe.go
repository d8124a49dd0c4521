package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/describe"
)

func describeCommand(t *target) *cobra.Command {
	pod := describeOne(t, false, &cobra.Command{
		Use: "pod [TYPE/]NAME[.NAMESPACE]", Aliases: []string{"po"}, Short: "Say what the mesh does with a pod",
		Long: `Say whether a pod is in the mesh and why, and show its identity, its mTLS mode, the policies that
apply to it, and its Services with their waypoints, routes and gateways. The messages of analyze
about any of these come last. A workload, such as deploy/cart, stands for one of its pods.`,
		Example: `  istioctl x describe pod cart-5d8f7c9b6-x2k4p.shop
  istioctl x describe pod deploy/cart -n shop -o json`,
	})
	service := describeOne(t, true, &cobra.Command{
		Use: "service NAME[.NAMESPACE]", Aliases: []string{"svc"}, Short: "Say what the mesh does with a service",
		Long: `Show a service's ports, its waypoint, the policies and routes that apply to it, the gateways that
send to it, and its endpoints. The messages of analyze about any of these come last. For a
ServiceEntry, give one of its hosts.`,
		Example: `  istioctl x describe service cart.shop
  istioctl x describe svc api.example.com`,
	})
	cmd := group("describe", "Say what the mesh does with a pod or a service", "des")
	cmd.Long = `Say what the mesh does with a pod or a service. The answer is derived from the cluster's objects, or
from files, and no proxy is asked.`
	cmd.Example = "  istioctl x describe pod deploy/cart.shop\n  istioctl x describe service cart.shop"
	cmd.AddCommand(pod, service)
	return cmd
}

func describeOne(t *target, isService bool, cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), cobra.NoFileCompletions
	s, format := newSubject(t, cmd), choiceFlag(cmd, "output", "o", "the output format", "text", "json", "yaml")
	quiet := cmd.Flags().Bool("ignoreUnmeshed", false, "do not warn of pods that are outside the mesh")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject := report.Subject{Name: args[0], Service: isService}
		if isService {
			subject.Name = strings.TrimPrefix(strings.TrimPrefix(subject.Name, "svc/"), "service/")
		}
		m, err := s.open(cmd)
		if err != nil {
			return err
		}
		ctx, cancel := s.deadline(cmd)
		defer cancel()
		description, warnings, err := m.Describe(ctx, subject)
		if warn(cmd, warnings...); err != nil {
			return err
		}
		if !*quiet {
			warn(cmd, describe.Unmeshed(description)...)
		}
		return answer(cmd, format, description, describe.Text)
	}
	return cmd
}
