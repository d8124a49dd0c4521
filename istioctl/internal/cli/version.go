package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/version"
)

const (
	monitoringPort = 15014
	remoteTimeout  = 30 * time.Second
)

// versions has the form of Istio's "version -o json".
type versions struct {
	Client        version.Info    `json:"clientVersion"`
	ControlPlanes []serverVersion `json:"meshVersion,omitempty"`
	Proxies       []proxyVersion  `json:"dataPlaneVersion,omitempty"`
}

type serverVersion struct {
	Component string
	Revision  string
	Info      version.Info
}

type proxyVersion struct {
	ID           string
	IstioVersion string
	Type         string
}

func versionCommand(target *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "version", Short: "Print the versions of istioctl, the control plane and the proxies", Args: cobra.NoArgs,
		Long: `Print the version of istioctl, and ask the cluster for those of the control plane and the proxies.
If the cluster cannot be reached, the command prints a warning and still succeeds.`,
		Example: `  istioctl version
  istioctl version --remote=false`,
	}
	format := choiceFlag(cmd, "output", "o", "the output format", "text", "json", "yaml")
	remote := cmd.Flags().Bool("remote", true, "ask the cluster too")
	short := cmd.Flags().BoolP("short", "s", true, "leave out git revisions and build status")
	var revision string
	target.revisionFlag(cmd, &revision, "ask only this revision of the control plane")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		found := versions{Client: version.Get()}
		if *remote {
			// Scripts run this to learn the client's version, with or without a mesh, so that must not fail.
			if err := found.ask(cmd.Context(), target, revision); err != nil {
				warnLines(cmd, err)
			}
		}
		if format.structured() {
			return writeStructured(cmd.OutOrStdout(), format, found)
		}
		found.write(cmd.OutOrStdout(), *short)
		return nil
	}
	return cmd
}

func (v *versions) ask(ctx context.Context, target *target, revision string) error {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	cluster, err := target.cluster()
	if err != nil {
		return err
	}
	pods, err := cluster.ControlPlanes(ctx, revision)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if err := v.askPod(ctx, cluster, &pod); err != nil {
			return err
		}
	}
	return nil
}

func (v *versions) askPod(ctx context.Context, cluster *connect.Cluster, pod *corev1.Pod) error {
	port, err := strconv.Atoi(pod.Annotations["prometheus.io/port"])
	if err != nil {
		port = monitoringPort
	}
	text, err := cluster.HTTP(ctx, pod, port, http.MethodGet, "/version")
	if err != nil {
		return err
	}
	v.ControlPlanes = append(v.ControlPlanes,
		serverVersion{cmp.Or(pod.Labels["istio"], "istiod"), connect.Revision(pod), parseBuild(string(text))})

	if text, err = cluster.HTTP(ctx, pod, port, http.MethodGet, "/debug/syncz"); err != nil {
		return err
	}
	var clients []struct {
		ID      string `json:"proxy"`
		Version string `json:"istio_version"`
		Type    string `json:"proxy_type"`
	}
	if err := json.Unmarshal(text, &clients); err != nil {
		return fmt.Errorf("pod %s: /debug/syncz: %w", pod.Name, err)
	}
	for _, client := range clients {
		v.Proxies = append(v.Proxies, proxyVersion{client.ID, client.Version, client.Type})
	}
	return nil
}

// parseBuild reads VERSION-REVISION-STATUS, in which the version may have hyphens of its own.
func parseBuild(text string) version.Info {
	parts := strings.Split(strings.TrimSpace(text), "-")
	if len(parts) < 3 {
		return version.Info{Version: strings.TrimSpace(text)}
	}
	n := len(parts) - 2
	name := strings.Join(parts[:n], "-")
	return version.Info{Version: name, Tag: name, Revision: parts[n], Status: parts[n+1]}
}

func (v *versions) write(out io.Writer, short bool) {
	show := func(info version.Info) string {
		if short {
			return info.Version
		}
		return info.String()
	}
	fmt.Fprintln(out, "client version:", show(v.Client))
	if len(v.ControlPlanes) == 0 {
		return
	}
	var servers []string
	for _, server := range v.ControlPlanes {
		if text := show(server.Info); server.Revision == "default" {
			servers = append(servers, text)
		} else {
			servers = append(servers, text+" (revision "+server.Revision+")")
		}
	}
	slices.Sort(servers)
	fmt.Fprintln(out, "control plane version:", strings.Join(slices.Compact(servers), ", "))

	counts := map[string]int{}
	for _, proxy := range v.Proxies {
		counts[cmp.Or(proxy.IstioVersion, "unknown")]++
	}
	var proxies []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		// Scripts that were written for Istio match this form, even for 1.
		proxies = append(proxies, fmt.Sprintf("%s (%d proxies)", name, counts[name]))
	}
	fmt.Fprintln(out, "data plane version:", cmp.Or(strings.Join(proxies, ", "), "none"))
}
