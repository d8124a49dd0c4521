package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/syncz"
)

const secureXDSPort = 15012

type proxyStatus struct {
	target            *target
	format, verbosity *choice
	revision, address string
	plaintext         bool
	timeout           time.Duration
}

func proxyStatusCommand(target *target) *cobra.Command {
	p := &proxyStatus{target: target}
	cmd := &cobra.Command{
		Use: "proxy-status [[TYPE/]NAME[.NAMESPACE]]", Aliases: []string{"ps"}, Args: cobra.MaximumNArgs(1),
		Short: "Show which proxies are connected, and whether they have the latest configuration", RunE: p.run,
		Long: `List the proxies that are connected to the control plane. With a pod or -v 1, show the state of
each type of configuration: SYNCED, STALE (sent but not acknowledged), NOT SENT, or ERROR
(rejected by the proxy).`,
		Example: `  istioctl proxy-status
  istioctl proxy-status -v 1
  istioctl proxy-status deployment/waypoint.shop`,
		ValidArgsFunction: completion(target.names(ztunnelNames)),
	}
	p.format = choiceFlag(cmd, "output", "o", "the output format", "table", "json", "yaml")
	p.verbosity = choiceFlag(cmd, "verbosity", "v", "1 shows the state of each type of configuration", "0", "1")
	target.revisionFlag(cmd, &p.revision, "ask only this revision of the control plane")
	cmd.Flags().StringVar(&p.address, "xds-address", "",
		"ask the control plane at HOST:PORT, instead of each of its pods")
	cmd.Flags().BoolVar(&p.plaintext, "plaintext", false, "use neither TLS nor a token with --xds-address")
	cmd.Flags().DurationVar(&p.timeout, "timeout", remoteTimeout, "how long to wait for the answers")
	return cmd
}

func (p *proxyStatus) run(cmd *cobra.Command, args []string) error {
	if p.plaintext && p.address == "" {
		return errors.New("--plaintext needs --xds-address")
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), p.timeout)
	defer cancel()
	// What the other replicas say is worth showing when one does not answer.
	proxies, failure := p.ask(ctx)
	if failure != nil && len(proxies) == 0 {
		return failure
	}
	name := ""
	if len(args) > 0 {
		var err error
		if name, err = p.proxyName(ctx, args[0]); err != nil {
			return err
		}
	}
	proxies = slices.DeleteFunc(append([]syncz.Proxy{}, proxies...), func(proxy syncz.Proxy) bool {
		if name != "" {
			return proxy.Name != name
		}
		return p.target.namespace != "" && proxy.Namespace != p.target.namespace
	})
	if name != "" && len(proxies) == 0 {
		return errors.Join(fmt.Errorf("%s is not connected to the control plane", name), failure)
	}
	slices.SortFunc(proxies, func(a, b syncz.Proxy) int { return cmp.Compare(a.Name, b.Name) })
	if p.format.structured() {
		return errors.Join(writeStructured(cmd.OutOrStdout(), p.format, proxies), failure)
	}
	err := writeTable(cmd.OutOrStdout(), proxyTable(proxies, name != "" || p.verbosity.value == "1", time.Now()))
	for _, proxy := range proxies {
		for _, state := range proxy.Types {
			if state.Error != "" {
				warn(cmd, fmt.Sprintf("%s rejected %s: %q", proxy.Name, state.Name, state.Error))
			}
		}
	}
	return errors.Join(err, failure)
}

func (p *proxyStatus) proxyName(ctx context.Context, argument string) (string, error) {
	if strings.Contains(argument, ".") && !strings.Contains(argument, "/") {
		return argument, nil
	}
	cluster, err := p.target.cluster()
	if err != nil {
		return "", err
	}
	pod, err := cluster.Pod(ctx, argument, p.target.podNamespaces())
	if err != nil {
		return "", err
	}
	return pod.Name + "." + pod.Namespace, nil
}

func (p *proxyStatus) ask(ctx context.Context) ([]syncz.Proxy, error) {
	if p.plaintext {
		return syncz.Plaintext(p.target.system()).Ask(ctx, p.address)
	}
	cluster, err := p.target.cluster()
	if err != nil {
		return nil, err
	}
	pods, err := cluster.ControlPlanes(ctx, p.revision)
	if err != nil && p.address == "" {
		return nil, err
	}
	caller, err := syncz.Authenticated(ctx, cluster.Client, cluster.System)
	if err != nil {
		return nil, err
	}
	if p.address != "" {
		return caller.Ask(ctx, p.address)
	}
	var all []syncz.Proxy
	var failures []error
	for _, pod := range pods {
		failures = append(failures, cluster.Forward(ctx, &pod, secureXDSPort, func(address string) error {
			proxies, err := caller.Ask(ctx, address)
			all = append(all, proxies...)
			return err
		}))
	}
	return all, errors.Join(failures...)
}

// proxyTable has a column that lists each proxy's types or, in detail, a column for each type.
func proxyTable(proxies []syncz.Proxy, detail bool, now time.Time) [][]string {
	var columns []string
	for _, proxy := range proxies {
		for _, state := range proxy.Types {
			columns = append(columns, state.Name)
		}
	}
	slices.Sort(columns)
	columns = slices.Compact(columns)
	rows := [][]string{{"NAME", "CLUSTER", "ISTIOD", "VERSION", "SUBSCRIBED TYPES"}}
	if detail {
		rows[0] = slices.Concat([]string{"NAME", "CLUSTER"}, columns, []string{"ISTIOD", "VERSION"})
	}
	for _, proxy := range proxies {
		var names []string
		states := slices.Repeat([]string{"IGNORED"}, len(columns))
		for _, state := range proxy.Types {
			names = append(names, state.Name)
			text := strings.ReplaceAll(state.Status, "_", " ")
			if !state.Updated.IsZero() {
				text += " (" + duration.HumanDuration(max(now.Sub(state.Updated), 0)) + ")"
			}
			states[slices.Index(columns, state.Name)] = text
		}
		if detail {
			rows = append(rows,
				slices.Concat([]string{proxy.Name, proxy.Cluster}, states, []string{proxy.Istiod, proxy.Version}))
		} else {
			rows = append(rows, []string{
				proxy.Name, proxy.Cluster, proxy.Istiod, proxy.Version,
				fmt.Sprintf("%d (%s)", len(names), strings.Join(names, ",")),
			})
		}
	}
	return rows
}

func ztunnelNames(ctx context.Context, cluster *connect.Cluster) (names []string) {
	pods, _ := cluster.Ztunnels(ctx, "")
	for _, pod := range pods {
		names = append(names, pod.Name+"."+pod.Namespace)
	}
	return names
}
