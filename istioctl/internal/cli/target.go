package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Kubeconfigs may name it.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/operator"
)

// completionTimeout keeps a shell from hanging on a cluster that does not answer.
const completionTimeout = 3 * time.Second

var errNoCluster = errors.New("no Kubernetes cluster is configured: set --kubeconfig or $KUBECONFIG")

// target is the cluster that the global flags name.
type target struct {
	kubeconfig, context, namespace string
	// istioNamespace is empty unless it was given.
	istioNamespace string
}

func newTarget(root *cobra.Command) *target {
	t := &target{}
	flags := root.PersistentFlags()
	flags.StringVarP(&t.kubeconfig, "kubeconfig", "c", "", "the kubeconfig file")
	flags.StringVar(&t.context, "context", "", "the kubeconfig context")
	flags.StringVarP(&t.namespace, "namespace", "n", "",
		"the namespace of the waypoints, pods or other objects that the command is about")
	flags.StringVarP(&t.istioNamespace, "istioNamespace", "i", "",
		"the namespace of the control plane (default istio-system)")
	complete(root, "context", func(*cobra.Command) []string {
		config, _ := t.loader().RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts))
	})
	for _, flag := range []string{"namespace", "istioNamespace"} {
		complete(root, flag, t.names(func(ctx context.Context, cluster *connect.Cluster) (names []string) {
			if list, err := cluster.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{}); err == nil {
				for _, namespace := range list.Items {
					names = append(names, namespace.Name)
				}
			}
			return names
		}))
	}
	return t
}

func (t *target) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.WarnIfAllMissing = t.kubeconfig, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules,
		&clientcmd.ConfigOverrides{CurrentContext: t.context})
}

func (t *target) config() (*rest.Config, error) {
	config, err := t.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	} else if err != nil {
		return nil, fmt.Errorf("load kubeconfig: %w", err)
	}
	config.UserAgent = "istioctl/" + version.Get().Version
	return config, nil
}

func (t *target) system() string { return cmp.Or(t.istioNamespace, "istio-system") }

func (t *target) installer() (*operator.Installer, error) {
	config, err := t.config()
	if err != nil {
		return nil, err
	}
	return operator.New(installapi.Cluster{Config: config})
}

func (t *target) cluster() (*connect.Cluster, error) {
	config, err := t.config()
	if err != nil {
		return nil, err
	}
	return connect.New(config, t.system())
}

// podNamespaces are where to look, in order, for a pod that is named without a namespace.
func (t *target) podNamespaces() []string {
	if t.namespace != "" {
		return []string{t.namespace}
	}
	current, _, _ := t.loader().Namespace() // A kubeconfig that cannot be read has been reported by now.
	return []string{current, t.system()}
}

// names makes completions out of a look at the cluster. A shell has no use for an error, so on one it returns no names.
func (t *target) names(list func(context.Context, *connect.Cluster) []string) func(*cobra.Command) []string {
	return func(cmd *cobra.Command) []string {
		cluster, err := t.cluster()
		if err != nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		return list(ctx, cluster)
	}
}

// revisionFlag adds --revision, which completes to the revisions that are running.
func (t *target) revisionFlag(cmd *cobra.Command, revision *string, usage string) {
	cmd.Flags().StringVarP(revision, "revision", "r", "", usage)
	complete(cmd, "revision", t.names(func(ctx context.Context, cluster *connect.Cluster) (names []string) {
		pods, _ := cluster.ControlPlanes(ctx, "")
		for _, pod := range pods {
			names = append(names, connect.Revision(&pod))
		}
		slices.Sort(names)
		return slices.Compact(names)
	}))
}

func complete(cmd *cobra.Command, flag string, values func(*cobra.Command) []string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, completion(values)))
}

func completion(values func(*cobra.Command) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return values(cmd), cobra.ShellCompDirectiveNoFileComp
	}
}
