package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const defaultWaypointTimeout = 90 * time.Second

func waypointCommand(t *target) *cobra.Command {
	cmd := group("waypoint", "Manage waypoints, the proxies that apply L7 routing and policy")
	cmd.Long = `Create, list and delete waypoints. A waypoint is an Envoy proxy that applies HTTP routing and
policy to the services or workloads that are labelled to use it. Each waypoint is a Gateway of
class istio-waypoint.`
	cmd.Example = `  istioctl waypoint apply -n shop --enroll-namespace --wait
  istioctl waypoint list -A`
	cmd.AddCommand(waypointApply(t), waypointGenerate(t), waypointList(t), waypointStatus(t), waypointDelete(t))
	return cmd
}

// waypoints returns a client, and the namespace that -n or else the kubeconfig names.
func (t *target) waypoints() (*waypoint.Client, string, error) {
	config, err := t.config()
	if err != nil {
		return nil, "", err
	}
	client, err := waypoint.NewClient(config)
	return client, t.podNamespaces()[0], err
}

// manifestFlags adds the flags that describe a waypoint, and returns what reads them.
func manifestFlags(cmd *cobra.Command, t *target) func(namespace string) (*waypoint.Manifest, error) {
	name := cmd.Flags().String("name", "waypoint", "the waypoint's name")
	traffic := choiceFlag(cmd, "for", "",
		"the type of traffic that the waypoint handles", "service", "workload", "all", "none")
	var revision string
	t.revisionFlag(cmd, &revision, "the revision of the control plane that deploys the waypoint")
	return func(namespace string) (*waypoint.Manifest, error) {
		label := ""
		if cmd.Flags().Changed("for") {
			label = traffic.value
		}
		return waypoint.NewManifest(model.Key{Namespace: namespace, Name: *name}, label, revision)
	}
}

func waypointGenerate(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "generate", Short: "Print a waypoint's Gateway as YAML", Args: cobra.NoArgs,
		Long: `Print the Gateway that waypoint apply would create, to keep in Git or to edit. The cluster is not
contacted.`,
		Example: `  istioctl waypoint generate -n shop --for all`,
	}
	describe := manifestFlags(cmd, t)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		manifest, err := describe(t.namespace)
		if err != nil {
			return err
		}
		text, err := document.Marshal(manifest)
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func waypointApply(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "apply", Short: "Create or update a waypoint", Args: cobra.NoArgs,
		Long: `Create or update a waypoint. Traffic goes through it once a Namespace, Service or pod has the
label istio.io/use-waypoint. With --enroll-namespace, this command sets that label on the
namespace.

Connections that are already open keep bypassing the waypoint and its policies until they close.
The command counts them and names the callers to restart. It also warns of policies that would
deny the waypoint's own connections.`,
		Example: `  istioctl waypoint apply -n shop --enroll-namespace --wait
  istioctl waypoint apply -n shop --name pods --for workload`,
	}
	describe := manifestFlags(cmd, t)
	enrol := cmd.Flags().Bool("enroll-namespace", false, "label the namespace, so that its services use the waypoint")
	overwrite := cmd.Flags().
		Bool("overwrite", false, "with --enroll-namespace, replace the namespace's current waypoint")
	wait := cmd.Flags().BoolP("wait", "w", false,
		"wait until a pod of the waypoint is ready, and only then label the namespace")
	limit := cmd.Flags().Duration("waypoint-timeout", defaultWaypointTimeout,
		"how long to wait for a waypoint to be ready")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		client, namespace, err := t.waypoints()
		if err != nil {
			return err
		}
		manifest, err := describe(namespace)
		if err != nil {
			return err
		}
		key := model.KeyOf(manifest)
		if *enrol {
			if proceed, err := mayEnrol(cmd, client, key, *overwrite); !proceed {
				return err
			}
		}
		applied, err := client.Apply(ctx, manifest)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "waypoint %s applied\n", key)
		takesTraffic := client.Traffic(ctx, applied) != "none"
		if takesTraffic {
			warnOfRefusals(cmd, t, applied)
		}
		if *wait {
			found, err := client.Await(ctx, key.Namespace, key.Name, *limit)
			if err == nil && len(found) == 0 {
				err = fmt.Errorf("waypoint %s has been deleted", key)
			}
			if err := cmp.Or(err, unready(found)); err != nil {
				return err
			}
			applied = found[0]
			fmt.Fprintf(out, "waypoint %s is ready\n", key)
		}
		if *enrol {
			if err := client.Enrol(ctx, key); err != nil {
				return err
			}
			fmt.Fprintf(out, "namespace %s labeled with \"%s: %s\"\n", key.Namespace, config.LabelUseWaypoint, key.Name)
		}
		if takesTraffic {
			warnOfBypass(cmd, t, client, applied)
		}
		return nil
	}
	return cmd
}

// mayEnrol reports whether to go on. As in Istio, a namespace that names another waypoint is a warning and no failure.
func mayEnrol(cmd *cobra.Command, client *waypoint.Client, key model.Key, overwrite bool) (bool, error) {
	labels, err := client.NamespaceLabels(cmd.Context(), key.Namespace)
	if err != nil {
		return false, err
	}
	current := model.Key{
		Namespace: cmp.Or(labels[config.LabelUseWaypointNamespace], key.Namespace),
		Name:      labels[config.LabelUseWaypoint],
	}
	if current.Name != "" && current != key && !overwrite {
		warn(cmd,
			fmt.Sprintf("nothing was applied: namespace %s already has the label %s=%s. Add --overwrite to replace it",
				key.Namespace, config.LabelUseWaypoint, current.Name))
		return false, nil
	}
	if labels[config.LabelDataplaneMode] != "ambient" {
		warn(cmd,
			fmt.Sprintf("namespace %s does not have the label %s=ambient. Only callers in the mesh use a waypoint",
				key.Namespace, config.LabelDataplaneMode))
	}
	return true, nil
}

// unready has a line for each waypoint that is not programmed.
func unready(waypoints []*waypoint.Waypoint) (err error) {
	for _, w := range waypoints {
		if state := w.State(); state.Status != metav1.ConditionTrue {
			err = errors.Join(err,
				fmt.Errorf("waypoint %s is not ready: %s: %s", model.KeyOf(w), state.Reason, state.Message))
		}
	}
	return err
}

// waypointTable prints a row for each waypoint, after its namespace if all were asked for.
func waypointTable(
	cmd *cobra.Command, namespace string, found []*waypoint.Waypoint, heads []string,
	row func(*waypoint.Waypoint) []string,
) error {
	if len(found) == 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "No waypoints found.")
		return nil
	}
	rows := [][]string{append([]string{"NAMESPACE", "NAME"}, heads...)}
	for _, w := range found {
		rows = append(rows, append([]string{w.Namespace, w.Name}, row(w)...))
	}
	for i := range rows {
		if namespace != metav1.NamespaceAll {
			rows[i] = rows[i][1:]
		}
	}
	return writeTable(cmd.OutOrStdout(), rows)
}

// scopeFlag adds -A, and returns what gives the client and the namespace to look in.
func scopeFlag(cmd *cobra.Command, t *target) func() (*waypoint.Client, string, error) {
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "show the waypoints of every namespace")
	return func() (*waypoint.Client, string, error) {
		client, namespace, err := t.waypoints()
		if *all {
			namespace = metav1.NamespaceAll
		}
		return client, namespace, err
	}
}

func waypointList(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Short: "List waypoints", Args: cobra.NoArgs,
		Long: `List the waypoints of a namespace, with each one's revision and traffic type. PROGRAMMED is True
once a pod of the waypoint is ready.`,
		Example: `  istioctl waypoint list -n shop
  istioctl waypoint list -A`,
	}
	scope := scopeFlag(cmd, t)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, namespace, err := scope()
		if err != nil {
			return err
		}
		found, err := client.List(cmd.Context(), namespace)
		if err != nil {
			return err
		}
		traffic := client.DefaultTraffic(cmd.Context())
		return waypointTable(cmd, namespace, found, []string{"REVISION", "TRAFFIC TYPE", "PROGRAMMED"},
			func(w *waypoint.Waypoint) []string {
				return []string{
					revisionOf(w), cmp.Or(w.Labels[config.LabelWaypointFor], traffic), string(w.State().Status),
				}
			})
	}
	return cmd
}

func revisionOf(w *waypoint.Waypoint) string {
	return cmp.Or(w.Labels[config.LabelRevision], model.DefaultRevision)
}

func waypointStatus(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show whether waypoints are ready, and if not, why", Args: cobra.NoArgs,
		Long: `Wait until every waypoint of a namespace is ready, and show the status of each. The command fails
if a waypoint is rejected, or is still not ready after --waypoint-timeout.`,
		Example: `  istioctl waypoint status -n shop
  istioctl waypoint status -A --wait=false`,
	}
	scope := scopeFlag(cmd, t)
	wait := cmd.Flags().BoolP("wait", "w", true, "wait until every waypoint is ready, and fail if one is not")
	limit := cmd.Flags().Duration("waypoint-timeout", defaultWaypointTimeout,
		"how long to wait for a waypoint to be ready")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, namespace, err := scope()
		if err != nil {
			return err
		}
		if !*wait {
			*limit = 0
		}
		found, err := client.Await(cmd.Context(), namespace, "", *limit)
		if err != nil {
			return err
		}
		err = waypointTable(cmd, namespace, found, []string{"STATUS", "TYPE", "REASON", "MESSAGE"},
			func(w *waypoint.Waypoint) []string {
				state := w.State()
				return []string{string(state.Status), state.Type, state.Reason, state.Message}
			})
		if err == nil && *wait {
			err = unready(found)
		}
		return err
	}
	return cmd
}

func waypointDelete(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete [NAME...]", Short: "Delete waypoints, and list the objects that still refer to them",
		Long: `Delete waypoints. Labels and policies are not changed, so traffic then goes directly to the
workloads, without the waypoint's routing and policy. The command warns of each label and policy
that still refers to a deleted waypoint.`,
		Example: `  istioctl waypoint delete waypoint -n shop
  istioctl waypoint delete --all -n shop`,
	}
	all := cmd.Flags().Bool("all", false, "delete every waypoint of the namespace")
	var revision string
	t.revisionFlag(cmd, &revision,
		"delete only waypoints of this revision, or all of that revision if no name is given")
	cmd.ValidArgsFunction = completion(t.names(func(ctx context.Context, _ *connect.Cluster) (names []string) {
		if client, namespace, err := t.waypoints(); err == nil {
			found, _ := client.List(ctx, namespace)
			for _, w := range found {
				names = append(names, w.Name)
			}
		}
		return names
	}))
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if *all && len(names) > 0 || !*all && len(names) == 0 && revision == "" {
			return errors.New("say which waypoints to delete: give their names, or --all, or --revision")
		}
		client, namespace, err := t.waypoints()
		if err != nil {
			return err
		}
		found, err := client.List(cmd.Context(), namespace)
		if err != nil {
			return err
		}
		found = slices.DeleteFunc(found, func(w *waypoint.Waypoint) bool {
			return len(names) > 0 && !slices.Contains(names, w.Name) || revision != "" && revisionOf(w) != revision
		})
		for _, name := range names {
			if !slices.ContainsFunc(found, func(w *waypoint.Waypoint) bool { return w.Name == name }) {
				fmt.Fprintf(cmd.OutOrStdout(), "waypoint %s/%s not found\n", namespace, name)
			}
		}
		if len(found) == 0 {
			if len(names) == 0 {
				fmt.Fprintln(cmd.OutOrStdout(), "No waypoints found.")
			}
			return nil
		}
		users := client.Users(cmd.Context(), namespace)
		warn(cmd, users.Unknown...)
		for _, w := range found {
			if failure := client.Delete(cmd.Context(), w); failure != nil {
				err = errors.Join(err, failure)
				continue
			}
			fmt.Fprintf(cmd.OutOrStdout(), "waypoint %s deleted\n", model.KeyOf(w))
			warn(cmd, users.Orphaned(w)...)
		}
		return err
	}
	return cmd
}
