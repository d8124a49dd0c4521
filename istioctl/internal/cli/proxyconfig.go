package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/envoy"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	proxyArgument = " [TYPE/]NAME[.NAMESPACE]"
	proxyHelp     = "\n\nName the pod of a waypoint or a gateway, or its deployment/, service/ or gateway/."
)

// envoySource is the flags and argument that choose an Envoy.
type envoySource struct {
	*target
	file string
	port int
}

// check refuses a pod that has no Envoy. With a port of the user's own, any pod may have one.
func (s *envoySource) check(pod *corev1.Pod) error {
	switch name := pod.Name + "." + pod.Namespace; {
	case connect.IsZtunnel(pod):
		return fmt.Errorf("pod %s is a ztunnel, which is not an Envoy. Use istioctl ztunnel-config all %[1]s", name)
	case !connect.HasEnvoy(pod) && pod.Labels[config.LabelGatewayName] == "" && s.port == connect.ProxyAdminPort:
		return fmt.Errorf("pod %s has no Envoy: only waypoints and gateways do. Use istioctl x describe pod %[1]s to "+
			"find its waypoint, or istioctl ztunnel-config all %[1]s for its ztunnel", name)
	case pod.Status.Phase != corev1.PodRunning:
		return fmt.Errorf("pod %s is not running. Run istioctl x check to see why", name)
	}
	return nil
}

// read returns the dump, and a name for it that can start an error.
func (s *envoySource) read(cmd *cobra.Command, args []string, path string) (_ *envoy.Dump, origin string, err error) {
	var text []byte
	switch {
	case (s.file == "") == (len(args) == 0):
		return nil, "", errors.New("give either a pod, such as deployment/waypoint.shop, or --file")
	case s.file == "-":
		origin = "standard input"
		text, err = io.ReadAll(cmd.InOrStdin())
	case s.file != "":
		origin = s.file
		text, err = os.ReadFile(s.file)
	default:
		origin = "the answer of " + args[0]
		text, err = s.ask(cmd.Context(), args[0], path)
	}
	if err != nil {
		return nil, "", err
	}
	if s.file != "" && cmd.Flags().Changed("proxy-admin-port") {
		warn(cmd, "--proxy-admin-port is ignored with --file")
	}
	dump, err := envoy.Parse(text)
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", origin, err)
	}
	return dump, origin, nil
}

func (s *envoySource) ask(ctx context.Context, name, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	cluster, err := s.cluster()
	if err != nil {
		return nil, err
	}
	pod, err := cluster.Pod(ctx, name, s.podNamespaces())
	if err == nil {
		err = s.check(pod)
	}
	if err != nil {
		return nil, err
	}
	return cluster.HTTP(ctx, pod, s.port, http.MethodGet, path)
}

// envoyPart is a subcommand that shows one view of a dump.
type envoyPart struct {
	// names has the aliases after the name, and filters the names of flags.
	names, filters       string
	short, long, example string
	view                 func(*envoy.Dump, envoy.Filter) (envoy.View, error)
}

var envoyParts = []envoyPart{
	{
		"bootstrap b", "", "Show the settings that a proxy started with",
		"Show the bootstrap configuration of an Envoy. With -o short, show only its name and versions.", "-o short",
		(*envoy.Dump).Bootstrap,
	},
	{
		"cluster clusters c", "fqdn port subset direction", "List a proxy's clusters",
		"List the clusters of an Envoy: the ports and subsets of services that it can send to.", "--fqdn cart",
		(*envoy.Dump).Clusters,
	},
	{
		"listener listeners l", "address port type verbose", "List a proxy's listeners",
		"List the listeners of an Envoy, which connections each filter chain gets, and where it sends them.",
		"--type HTTP -o json", (*envoy.Dump).Listeners,
	},
	{
		"route routes r", "name verbose", "List a proxy's HTTP routes",
		"List the route tables of an Envoy, with the routes in the order in which it tries them.", "-o yaml",
		(*envoy.Dump).Routes,
	},
	{
		"secret secrets s", "", "List a proxy's certificates",
		"List the certificates and roots of an Envoy, and when they expire. Private keys are never shown.", "-o json",
		func(d *envoy.Dump, _ envoy.Filter) (envoy.View, error) { return d.Secrets(time.Now()) },
	},
	{
		"ecds ec", "", "List the filters that a proxy is sent apart from its listeners",
		"List an Envoy's Wasm and Lua extensions and, at a gateway, its authorization rules.", "-o yaml",
		(*envoy.Dump).Extensions,
	},
	{
		"endpoint endpoints ep", "address port cluster status", "List a proxy's endpoints",
		"List the endpoints of an Envoy's clusters, and whether each is healthy.", "--status healthy",
		(*envoy.Dump).Endpoints,
	},
}

func (p envoyPart) name() string { return strings.Fields(p.names)[0] }

// command adds the flags, and calls show with the dump at a path of the admin port.
func (p envoyPart) command(
	source *envoySource, path string, show func(*cobra.Command, *choice, *envoy.Dump, envoy.Filter) error,
) *cobra.Command {
	cmd := &cobra.Command{
		Use: p.name() + proxyArgument, Aliases: strings.Fields(p.names)[1:], Short: p.short, Long: p.long + proxyHelp,
		Example: "  istioctl pc " + p.name() + " deployment/waypoint.shop\n  istioctl pc " + p.name() +
			" gateway/edge -n shop " + p.example,
		Args: cobra.MaximumNArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
	}
	formats := []string{"short", "json", "yaml"}
	if p.name() == "bootstrap" {
		formats = []string{"json", "yaml", "short"}
	}
	format := choiceFlag(cmd, "output", "o", "the output format", formats...)
	cmd.Flags().StringVarP(&source.file, "file", "f", "", "read a saved "+path+", or - for standard input")
	filter := filterFlags(cmd, strings.Fields(p.filters))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dump, origin, err := source.read(cmd, args, path)
		if err != nil {
			return err
		}
		if format.structured() && cmd.Flags().Changed("verbose") {
			warn(cmd, "--verbose is ignored with -o "+format.value)
		}
		if err := show(cmd, format, dump, *filter); err != nil {
			return fmt.Errorf("%s: %w", origin, err)
		}
		return nil
	}
	return cmd
}

func filterFlags(cmd *cobra.Command, names []string) *envoy.Filter {
	f, flags := &envoy.Filter{}, cmd.Flags()
	texts := map[string]struct {
		value *string
		usage string
	}{
		"fqdn":      {&f.FQDN, "show only the clusters whose host contains this text"},
		"subset":    {&f.Subset, "show only the clusters whose subset contains this text"},
		"direction": {&f.Direction, "show only the clusters of this direction: inbound or outbound"},
		"address":   {&f.Address, "show only the entries with this address"},
		"type":      {&f.Type, "show only the listeners of this type: HTTP, TCP or HTTP+TCP"},
		"name":      {&f.Name, "show only the route table with this name"},
		"cluster":   {&f.Cluster, "show only the endpoints of the cluster with this name"},
		"status":    {&f.Status, "show only the endpoints with this status, such as healthy"},
	}
	for _, name := range names {
		switch name {
		case "port":
			flags.Uint16Var(&f.Port, name, 0, "show only the entries with this port")
		case "verbose":
			flags.BoolVar(&f.Verbose, name, true, "give a row to each filter chain and each route")
		default:
			flags.StringVar(texts[name].value, name, "", texts[name].usage)
		}
	}
	return f
}

func (p envoyPart) show(cmd *cobra.Command, format *choice, dump *envoy.Dump, filter envoy.Filter) error {
	view, err := p.view(dump, filter)
	if err != nil {
		return err
	}
	warn(cmd, view.Warnings...)
	for _, name := range strings.Fields(p.filters) {
		if flag := cmd.Flag(name); len(view.Table) == 1 && name != "verbose" && flag != nil && flag.Changed {
			warn(cmd, fmt.Sprintf("no %s is left with --%s %s, which is to %s", p.name(), name, flag.Value, flag.Usage))
		}
	}
	if format.structured() {
		return writeStructured(cmd.OutOrStdout(), format, view.Data())
	}
	return writeTable(cmd.OutOrStdout(), view.Table)
}

func allPartsCommand(source *envoySource) *cobra.Command {
	var headers bool
	all := envoyPart{
		names: "all a", filters: "fqdn port subset direction address type name verbose",
		short: "Show all of a proxy's configuration", example: "-o json",
		long: "Show each table of the other subcommands. With -o json or -o yaml, print Envoy's whole\n" +
			"dump, less its credentials, in a form that --file reads.",
	}
	cmd := all.command(source, envoy.FullPath,
		func(cmd *cobra.Command, format *choice, dump *envoy.Dump, filter envoy.Filter) error {
			if format.structured() {
				filters := append(strings.Fields(strings.TrimSuffix(all.filters, " verbose")), "with-headers")
				if i := slices.IndexFunc(filters, cmd.Flags().Changed); i >= 0 {
					warn(cmd, "--"+filters[i]+" is ignored: -o "+format.value+" prints the whole dump")
				}
				return writeStructured(cmd.OutOrStdout(), format, dump.Whole())
			}
			for _, part := range envoyParts {
				if headers {
					fmt.Fprintf(cmd.OutOrStdout(), "------ %s INFO ------\n", strings.ToUpper(part.name()))
				}
				if err := part.show(cmd, format, dump, filter); errors.Is(err, envoy.ErrNoEndpoints) {
					warn(cmd, "the dump "+err.Error())
				} else if err != nil {
					return err
				}
				fmt.Fprintln(cmd.OutOrStdout())
			}
			return nil
		})
	cmd.Flags().BoolVar(&headers, "with-headers", false, "put a title above each table")
	return cmd
}

func proxyConfigCommand(t *target) *cobra.Command {
	source := &envoySource{target: t}
	cmd := group("proxy-config", "Show the configuration of a waypoint or a gateway, or set its log level", "pc")
	cmd.Long = `Show what the Envoy of a waypoint or an ingress gateway holds, or set its log levels. Private keys
and tokens are never printed. For a ztunnel, use ztunnel-config.`
	cmd.Example = `  istioctl proxy-config routes deployment/waypoint.shop
  istioctl pc endpoints gateway/edge.shop --port 8080
  istioctl pc listeners --file config_dump.json`
	cmd.PersistentFlags().IntVar(&source.port, "proxy-admin-port", connect.ProxyAdminPort, "Envoy's admin port")
	for _, part := range envoyParts {
		path := envoy.ConfigPath
		if part.name() == "endpoint" {
			path = envoy.EndpointsPath
		}
		cmd.AddCommand(part.command(source, path, part.show))
	}
	cmd.AddCommand(allPartsCommand(source), proxyLogCommand(source))
	return cmd
}
