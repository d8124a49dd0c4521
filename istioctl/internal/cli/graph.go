package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// mermaidEdges is the most that Mermaid draws, unless it is configured otherwise.
const mermaidEdges = 500

func graphCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Draw which workloads can reach which, as Mermaid or HTML",
		Long: `Draw which workloads can reach which, grouped by namespace. Each edge names the policy that
decides, and plaintext edges are dotted. What ingress gateways expose is drawn as edges from the internet.
With --apply or --delete, the graph also marks the flows that the change would open and close.
With --observed, it draws real traffic over what is allowed, and marks the permissions that nobody uses.

-o html writes one searchable page that works offline.`,
		Example: `  istioctl x graph -o html > mesh.html
  istioctl x graph --observed -o html > traffic.html
  istioctl x graph -f samples/store/app --apply samples/store/steps/1-default-deny.yaml`,
		Args: noArgs,
	}
	o := newOptionalObservation(newSubject(t, cmd), cmd,
		"draw real traffic too, and mark the permissions that it does not use")
	format := choiceFlag(cmd, "output", "o", "the output format", "mermaid", "html", "json", "yaml")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, seen, err := o.openIfWanted(cmd)
		if err != nil {
			return err
		}
		graph := m.Graph()
		if o.wanted {
			explain.Overlay(graph, seen)
		}
		switch {
		case format.value == "html":
			return explain.Page(cmd.OutOrStdout(), graph)
		case format.structured():
			return writeStructured(cmd.OutOrStdout(), format, graph)
		}
		text := explain.Mermaid(graph)
		if edges := strings.Count(text, "->|"); edges > mermaidEdges {
			warn(cmd, fmt.Sprintf("Mermaid draws %d edges at most, and there are %d: use -o html", mermaidEdges, edges))
		}
		_, err = io.WriteString(cmd.OutOrStdout(), text)
		return err
	}
	return withExitStatus(statusFailed, statusFailed, cmd)
}
