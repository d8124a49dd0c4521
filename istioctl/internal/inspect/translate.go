package inspect

import (
	"encoding/json"
	"fmt"
	"os/signal"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/internal/render"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// TranslateCommand returns "x translate".
func TranslateCommand() *cobra.Command {
	var options mesh.Options
	var files []string
	var output format
	cmd := &cobra.Command{
		Use:   "translate -f FILE_OR_DIR",
		Short: "Print what a ztunnel would be sent for some files, with no server",
		Example: `  istioctl x translate -f samples/shop
  kubectl get pods,services,authorizationpolicies -A -o yaml | istioctl x translate -f - -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			signal.Reset() // There is nothing to clean up, and standard input may never end.
			for _, file := range files {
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
			for _, warning := range snapshot.Warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "Warning:", warning)
			}
			if output == formatTable {
				return printTables(cmd.OutOrStdout(), snapshot)
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(map[string][]json.RawMessage{
				"services": renderAll(snapshot.Services), "workloads": renderAll(snapshot.Workloads), "policies": renderAll(snapshot.Policies),
			})
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&files, "filename", "f", nil, "a file or folder of YAML or JSON, or - for standard input; may be repeated")
	flags.StringVarP(&options.SystemNamespace, "istioNamespace", "i", "", "the namespace of the control plane (default istio-system)")
	flags.StringVarP(&options.Revision, "revision", "r", "", "the revision of the control plane")
	flags.StringVar(&options.ClusterID, "clusterID", "", "the cluster's name in the mesh (default Kubernetes)")
	flags.StringVar(&options.Domain, "domain", "", "the cluster's DNS suffix (default cluster.local)")
	output.addFlag(cmd)
	_ = cmd.MarkFlagRequired("filename")
	return cmd
}

func renderAll[M proto.Message](messages []M) []json.RawMessage {
	rendered := make([]json.RawMessage, len(messages))
	for i, message := range messages {
		rendered[i] = render.JSON(message)
	}
	return rendered
}
