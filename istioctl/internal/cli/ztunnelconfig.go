package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/ztunnel"
)

// ztunnelHelp has each subcommand's long help, and the flags of its example.
var ztunnelHelp = map[string]struct{ long, example string }{
	"workload": {
		"List each workload's addresses, node and waypoint. PROTOCOL is HBONE for a workload that is in the mesh.",
		"--workload-namespace shop",
	},
	"service": {
		"List each service's addresses and waypoint, and how many of its endpoints are healthy.",
		"--service-namespace shop",
	},
	"policy": {
		"List the authorization policies that ztunnel enforces. Policies that a waypoint enforces are not listed.",
		"--policy-namespace shop -o yaml",
	},
	"certificate": {
		"List the certificate chain and the roots of each identity on one node, and when they expire.",
		"--node worker-1",
	},
	"connections": {
		"List the open inbound and outbound connections of the pods on one node.",
		"--node worker-1 --direction outbound",
	},
	"all": {
		"Show a ztunnel's workloads, services, policies, certificates and connections.", "--node worker-1 -o json",
	},
	"log": {
		"Show or set the log level of every ztunnel, or of one. A level lasts until the ztunnel restarts.",
		"--level debug",
	},
}

// ztunnelSource is the flags and argument that choose a ztunnel.
type ztunnelSource struct {
	target     *target
	node, file string
	port       int
}

func newZtunnelCommand(target *target, name, short string, aliases ...string) (*cobra.Command, *ztunnelSource) {
	cmd := &cobra.Command{
		Use: name + " [[TYPE/]NAME[.NAMESPACE]]", Short: short, Aliases: aliases, Args: cobra.MaximumNArgs(1),
		Long: ztunnelHelp[name].long + "\n\nTo choose a ztunnel, name it, name any pod on its node, or use --node.",
		Example: "  istioctl zc " + name + " " + ztunnelHelp[name].example + "\n  istioctl zc " + name +
			" deployment/cart.shop",
		ValidArgsFunction: completion(target.names(ztunnelNames)),
	}
	s := &ztunnelSource{target: target}
	cmd.Flags().StringVar(&s.node, "node", "", "ask the ztunnel on this node")
	cmd.Flags().IntVar(&s.port, "proxy-admin-port", connect.ProxyAdminPort, "ztunnel's admin port")
	complete(cmd, "node", target.names(func(ctx context.Context, cluster *connect.Cluster) (nodes []string) {
		pods, _ := cluster.Ztunnels(ctx, "")
		for _, pod := range pods {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		return nodes
	}))
	return cmd, s
}

// pods returns the ztunnels that were chosen: those of a node or of a pod's node, or else all.
func (s *ztunnelSource) pods(ctx context.Context, args []string) (*connect.Cluster, []corev1.Pod, error) {
	if len(args) > 0 && s.node != "" {
		return nil, nil, errors.New("give either a pod or --node, not both")
	}
	cluster, err := s.target.cluster()
	if err != nil {
		return nil, nil, err
	}
	node := s.node
	if len(args) > 0 {
		pod, err := cluster.Pod(ctx, args[0], s.target.podNamespaces())
		switch {
		case err != nil:
			return nil, nil, err
		case connect.IsZtunnel(pod):
			return cluster, []corev1.Pod{*pod}, nil
		case pod.Spec.NodeName == "":
			return nil, nil, fmt.Errorf(
				"pod %s is not scheduled yet, so it has no ztunnel. Name another pod, or use --node", pod.Name)
		}
		node = pod.Spec.NodeName
	}
	pods, err := cluster.Ztunnels(ctx, node)
	return cluster, pods, err
}

// dump reads one ztunnel's state. What is local differs between nodes, so for that the node must be certain.
func (s *ztunnelSource) dump(cmd *cobra.Command, args []string, local bool) (text []byte, origin string, err error) {
	switch {
	case s.file != "" && (len(args) > 0 || s.node != ""):
		return nil, "", errors.New("give only one of a pod, --node and --file")
	case s.file == "-":
		text, err = io.ReadAll(cmd.InOrStdin())
		return text, "standard input", err
	case s.file != "":
		text, err = os.ReadFile(s.file)
		return text, s.file, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), remoteTimeout)
	defer cancel()
	cluster, pods, err := s.pods(ctx, args)
	if err != nil {
		return nil, "", err
	}
	if local && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName != pods[0].Spec.NodeName
	}) {
		return nil, "", errors.New("certificates and connections differ from node to node. Name a pod, or use --node")
	}
	text, err = cluster.HTTP(ctx, &pods[0], s.port, http.MethodGet, "/config_dump")
	return text, "pod " + pods[0].Name, err
}

// dumpCommand is a command that shows part of a dump.
type dumpCommand struct {
	*cobra.Command
	format *choice
	filter ztunnel.Filter
}

func newDumpCommand(
	target *target, name, short string, local bool, aliases []string,
	show func(*dumpCommand, *ztunnel.Dump, []byte) error,
) *dumpCommand {
	cmd, source := newZtunnelCommand(target, name, short, aliases...)
	d := &dumpCommand{Command: cmd, format: choiceFlag(cmd, "output", "o",
		"the output format", "short", "json", "yaml")}
	cmd.Flags().StringVarP(&source.file, "file", "f", "", "read a saved /config_dump, or - for standard input")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		text, origin, err := source.dump(cmd, args, local)
		if err != nil {
			return err
		}
		text = bytes.TrimPrefix(text, []byte("\uFEFF"))
		dump, err := ztunnel.Parse(text)
		if err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		return show(d, dump, text)
	}
	return d
}

func (d *dumpCommand) write(view ztunnel.View) error {
	if d.format.structured() {
		return writeStructured(d.OutOrStdout(), d.format, view.Entries)
	}
	return writeTable(d.OutOrStdout(), view.Table)
}

func ztunnelConfigCommand(target *target) *cobra.Command {
	viewOf := func(
		view func(*ztunnel.Dump, ztunnel.Filter) ztunnel.View,
	) func(*dumpCommand, *ztunnel.Dump, []byte) error {
		return func(d *dumpCommand, dump *ztunnel.Dump, _ []byte) error { return d.write(view(dump, d.filter)) }
	}
	workloads := newDumpCommand(target, "workload", "List the workloads", false, []string{"w", "workloads"},
		viewOf((*ztunnel.Dump).WorkloadView))
	workloads.Flags().StringVar(&workloads.filter.Namespace, "workload-namespace", "",
		"show only the entries of this namespace")
	workloads.Flags().StringVar(&workloads.filter.Node, "workload-node", "", "show only the workloads on this node")
	workloads.Flags().StringVar(&workloads.filter.Address, "address", "", "show only the workloads with this address")

	services := newDumpCommand(target, "service", "List the services", false, []string{"s", "svc", "services"},
		viewOf((*ztunnel.Dump).ServiceView))
	services.Flags().StringVar(&services.filter.Namespace, "service-namespace", "",
		"show only the entries of this namespace")

	policies := newDumpCommand(target, "policy", "List the authorization policies", false,
		[]string{"p", "pol", "policies"}, viewOf((*ztunnel.Dump).PolicyView))
	policies.Flags().StringVar(&policies.filter.Namespace, "policy-namespace", "",
		"show only the entries of this namespace")

	certificates := newDumpCommand(target, "certificate", "List one node's certificates", true,
		[]string{"cert", "certs", "certificates"}, viewOf(certificateView))

	var direction *choice
	connections := newDumpCommand(target, "connections", "List one node's open connections", true, []string{"cons"},
		viewOf(func(dump *ztunnel.Dump, filter ztunnel.Filter) ztunnel.View {
			if direction.value != "both" {
				filter.Direction = direction.value
			}
			return dump.ConnectionView(filter)
		}))
	direction = choiceFlag(connections.Command, "direction", "",
		"the direction of the connections to list", "both", "inbound", "outbound")
	connections.Flags().StringVar(&connections.filter.Namespace, "workload-namespace", "",
		"show only the connections of pods in this namespace")
	connections.Flags().BoolVar(&connections.filter.Raw, "raw", false,
		"show IP addresses instead of names")

	var headers bool
	all := newDumpCommand(target, "all", "Show all of a ztunnel's state", false, nil,
		func(d *dumpCommand, dump *ztunnel.Dump, text []byte) error {
			if d.format.structured() {
				return writeStructured(d.OutOrStdout(), d.format, json.RawMessage(text))
			}
			return writeAll(d.OutOrStdout(), dump, headers)
		})
	all.Flags().BoolVar(&headers, "with-headers", false, "put a title above each table")

	cmd := group("ztunnel-config", "Show a ztunnel's configuration and connections, or set its log level", "zc")
	cmd.Long = `Show the workloads, services, policies, certificates and connections that a ztunnel has, or set
its log level.`
	cmd.Example = `  istioctl ztunnel-config workload
  istioctl zc connections --node worker-1`
	cmd.AddCommand(workloads.Command, services.Command, policies.Command, certificates.Command, connections.Command,
		all.Command, ztunnelLogCommand(target))
	return cmd
}

func certificateView(dump *ztunnel.Dump, _ ztunnel.Filter) ztunnel.View {
	return dump.CertificateView(time.Now())
}

func writeAll(out io.Writer, dump *ztunnel.Dump, headers bool) error {
	for _, part := range []struct {
		title string
		view  func(*ztunnel.Dump, ztunnel.Filter) ztunnel.View
	}{
		{"WORKLOADS", (*ztunnel.Dump).WorkloadView}, {"SERVICES", (*ztunnel.Dump).ServiceView},
		{"POLICIES", (*ztunnel.Dump).PolicyView},
		{"CERTIFICATES", certificateView}, {"CONNECTIONS", (*ztunnel.Dump).ConnectionView},
	} {
		if headers {
			fmt.Fprintf(out, "------ %s ------\n", part.title)
		}
		if err := writeTable(out, part.view(dump, ztunnel.Filter{}).Table); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	return nil
}

func ztunnelLogCommand(target *target) *cobra.Command {
	cmd, source := newZtunnelCommand(target, "log", "Show or set the log level of every ztunnel, or of one", "o")
	level := cmd.Flags().String("level", "",
		"the level to set, as [LOGGER:]LEVEL[,...]. A level is trace, debug, info, warn, error or off")
	reset := cmd.Flags().BoolP("reset", "r", false, "reset the level to info")
	cmd.MarkFlagsMutuallyExclusive("level", "reset")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{}
		if *reset {
			query = url.Values{"reset": {"true"}, "level": {"info"}}
		} else if *level != "" {
			query.Set("level", ztunnel.LogDirectives(*level))
		}
		cluster, pods, err := source.pods(cmd.Context(), args)
		if err != nil {
			return err
		}
		var failures []error
		for _, pod := range pods {
			ctx, cancel := context.WithTimeout(cmd.Context(), remoteTimeout)
			text, err := cluster.HTTP(ctx, &pod, source.port, http.MethodPost, "/logging?"+query.Encode())
			cancel()
			failures = append(failures, err)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "%s.%s: %s\n", pod.Name, pod.Namespace, bytes.TrimSpace(text))
			}
		}
		return errors.Join(failures...)
	}
	return cmd
}
