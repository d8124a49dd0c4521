package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/envoy"
)

func proxyLogCommand(source *envoySource) *cobra.Command {
	cmd := &cobra.Command{
		Use: "log" + proxyArgument, Aliases: []string{"o"}, Short: "Show or set a proxy's log levels",
		Long: `Show or set the level of each of an Envoy's loggers. A level lasts until the proxy restarts. At debug
and trace, Envoy writes the headers of requests to its log, tokens included.` + proxyHelp + `
Every pod of it is asked.`,
		Example: `  istioctl pc log deployment/waypoint.shop --level rbac:debug,jwt:debug
  istioctl pc log deployment/waypoint.shop --reset`,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	level := cmd.Flags().String("level", "",
		"the levels to set, as [LOGGER:]LEVEL[,...]. A level is one of "+strings.Join(envoy.LogLevels, ", "))
	reset := cmd.Flags().BoolP("reset", "r", false, "return to the levels that the proxy started with")
	selector := cmd.Flags().StringP("selector", "l", "", "choose the pods of the namespace by their labels")
	cmd.MarkFlagsMutuallyExclusive("level", "reset")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		levels, err := envoy.ParseLevels(*level)
		if err != nil {
			return fmt.Errorf("--level: %w", err)
		}
		if (*selector == "") == (len(args) == 0) {
			return errors.New("give either a pod, such as deployment/waypoint.shop, or --selector")
		}
		cluster, err := source.cluster()
		if err != nil {
			return err
		}
		pods, err := source.pods(cmd.Context(), cluster, args, *selector)
		failures := []error{err}
		for _, pod := range pods {
			listing, err := source.setLevels(cmd.Context(), cluster, &pod, levels, *reset)
			if failures = append(failures, err); err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s.%s:\n%s\n", pod.Name, pod.Namespace, bytes.TrimSpace(listing))
			}
		}
		return errors.Join(failures...)
	}
	return cmd
}

func (s *envoySource) pods(
	ctx context.Context, cluster *connect.Cluster, args []string, selector string,
) ([]corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	if len(args) > 0 {
		return cluster.Pods(ctx, args[0], s.podNamespaces())
	}
	namespace := s.podNamespaces()[0]
	list, err := cluster.Client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, fmt.Errorf("--selector: %w", err)
	}
	if len(list.Items) == 0 {
		return nil, fmt.Errorf("no pod in namespace %s has the labels %s", namespace, selector)
	}
	return list.Items, nil
}

func (s *envoySource) setLevels(
	ctx context.Context, cluster *connect.Cluster, pod *corev1.Pod, levels envoy.Levels, reset bool,
) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	admin := func(method, path string) ([]byte, error) { return cluster.HTTP(ctx, pod, s.port, method, path) }
	err := s.check(pod)
	if err == nil && reset {
		levels, err = envoy.StartingLevels(admin)
	}
	if err != nil {
		return nil, err
	}
	return levels.Apply(admin)
}
