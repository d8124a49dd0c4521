package cli

import (
	"fmt"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/inspect"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

func translateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "translate -f FILE_OR_DIR",
		Short: "Print what a ztunnel would be sent for some files, with no server",
		Long: `Read Kubernetes and Istio objects from files, and print the services, workloads and policies that
the control plane would send to ztunnel for them. No cluster is contacted.`,
		Example: `  istioctl x translate -f samples/shop
  kubectl get pods,services,authorizationpolicies -A -o yaml | istioctl x translate -f - -o json`,
		Args: noArgs,
	}
	var options mesh.Options
	flags := cmd.Flags()
	files := flags.StringArrayP("filename", "f", nil,
		"a file or folder of YAML or JSON, or - for standard input; may be repeated")
	flags.StringVarP(&options.Revision, "revision", "r", "", "the revision of the control plane")
	flags.StringVar(&options.ClusterID, "clusterID", "", "the cluster's name in the mesh (default Kubernetes)")
	flags.StringVar(&options.Domain, "domain", "", "the cluster's DNS suffix (default cluster.local)")
	format := choiceFlag(cmd, "output", "o", "the output format", "table", "json")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		signal.Reset() // There is nothing to clean up, and standard input may never end.
		if t.namespace != "" {
			warn(cmd, "--namespace is ignored: objects without a namespace are put in the namespace default")
		}
		options.SystemNamespace = t.system()
		for _, file := range *files {
			if file == "-" {
				options.Stdin = cmd.InOrStdin()
			} else {
				options.Paths = append(options.Paths, file)
			}
		}
		snapshot, err := mesh.Translate(options)
		if err != nil {
			return err
		}
		warn(cmd, snapshot.Warnings...)
		if format.structured() {
			return writeStructured(cmd.OutOrStdout(), format, inspect.Data(snapshot))
		}
		return inspect.PrintTables(cmd.OutOrStdout(), snapshot)
	}
	return cmd
}

func watchCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Print what a control plane sends to ztunnels, and then each change",
		Long: `Connect to a control plane as a ztunnel would, print the services, workloads and policies that it
sends, and then print each change until you press Ctrl-C. To reach a control plane in a cluster,
forward its xDS port first.`,
		Example: `  istioctl x watch --xds-address 127.0.0.1:15010
  istioctl x watch --xds-address 127.0.0.1:15012 --root-cert root-cert.pem --token-file token -o json`,
		Args: cobra.NoArgs,
	}
	var c inspect.Connection
	flags := cmd.Flags()
	flags.StringVar(&c.Address, "xds-address", "127.0.0.1:15010", "the control plane's xDS port")
	flags.StringVar(&c.RootFile, "root-cert", "", "use TLS, and trust the roots in this file")
	flags.StringVar(&c.TokenFile, "token-file", "",
		"with TLS, a file that holds a token of the control plane's namespace, for the audience istio-ca")
	cmd.MarkFlagsRequiredTogether("root-cert", "token-file")
	format := choiceFlag(cmd, "output", "o", "the output format", "table", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c.Namespace = t.system()
		return inspect.Watch(cmd.Context(), c, cmd.OutOrStdout(), format.structured(), func(text string) {
			fmt.Fprintln(cmd.ErrOrStderr(), text)
		})
	}
	return cmd
}
