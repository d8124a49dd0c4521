package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/waypoint"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	policyCheckTimeout     = 30 * time.Second
	connectionCountTimeout = time.Minute
	// maxWarningItems is how many items a warning lists.
	maxWarningItems = 20
)

// indented returns the first items of a list as lines of a warning.
func indented(items []string) (lines []string) {
	for _, item := range items[:min(maxWarningItems, len(items))] {
		lines = append(lines, "  "+item)
	}
	if len(items) > maxWarningItems {
		lines = append(lines, fmt.Sprintf("  and %d more", len(items)-maxWarningItems))
	}
	return lines
}

// warnOfRefusals names the workloads of its namespace that would turn a waypoint away. Behind a waypoint, a workload
// sees the waypoint's identity and no longer its callers'.
func warnOfRefusals(cmd *cobra.Command, t *target, w *waypoint.Waypoint) {
	cluster := &subject{
		target: t, timeout: policyCheckTimeout, options: mesh.Options{Revision: w.Labels[config.LabelRevision]},
	}
	m, err := cluster.open(cmd)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		warn(cmd, "cannot check whether an AuthorizationPolicy would deny connections from the waypoint: "+cause)
		return
	}
	var refusals []string
	for _, r := range m.Refusals(w.Namespace, w.Account(), w.Namespace) {
		if r.Port != 0 {
			r.Workload += fmt.Sprint(":", r.Port)
		}
		refusals = append(refusals, r.Workload+": "+r.Reason)
	}
	if len(refusals) == 0 {
		return
	}
	lines := append([]string{fmt.Sprintf("these workloads would deny connections from waypoint %s:", model.KeyOf(w))},
		indented(refusals)...)
	warnLines(cmd, printable.Errors("", append(lines,
		"A workload behind a waypoint sees the waypoint's identity, not the caller's.",
		fmt.Sprintf("Allow service account %s/%s in the workload's policy, and check callers in a policy with "+
			"targetRefs.", w.Namespace, w.Account()))))
}

// warnOfBypass counts the open connections that bypass a waypoint. ztunnel chooses a connection's route only once.
func warnOfBypass(cmd *cobra.Command, t *target, client *waypoint.Client, w *waypoint.Waypoint) {
	ctx, cancel := context.WithTimeout(cmd.Context(), connectionCountTimeout)
	defer cancel()
	key := model.KeyOf(w)
	served, err := client.Served(ctx, w)
	if err == nil && served.Empty() {
		fmt.Fprintf(cmd.OutOrStdout(),
			"Nothing uses waypoint %s yet. Add --enroll-namespace, or set the label %s=%s.\n"+
				"Connections that are already open at that time will bypass the waypoint and its policies.\n"+
				"Run this command again afterwards to count them.\n", key, config.LabelUseWaypoint, key.Name)
		return
	}
	var bypass *waypoint.Bypass
	if err == nil {
		bypass, err = t.bypass(ctx, client, served)
	}
	lines := describeBypass(key, bypass, err)
	switch ready := w.State().Status == metav1.ConditionTrue; {
	case !ready && lines == nil:
		lines = []string{
			fmt.Sprintf("waypoint %s is not ready yet. Connections that open before it is ready may bypass it and "+
				"its policies until they close.", key),
			"There are 0 such connections now. Run this command again with --wait to count them once it is ready.",
		}
	case !ready:
		lines = append(lines, "The waypoint is not ready yet, so new connections bypass it or fail. "+
			"Run this command again with --wait before you restart anything.")
	}
	if lines == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "no open connection bypasses waypoint %s\n", key)
		return
	}
	warnLines(cmd, printable.Errors("", lines))
}

func (t *target) bypass(ctx context.Context, c *waypoint.Client, served *waypoint.Served) (*waypoint.Bypass, error) {
	cluster, err := t.cluster()
	if err != nil {
		return nil, err
	}
	return c.Bypass(ctx, cluster, served)
}

// describeBypass returns no lines only if it is certain that no connection bypasses the waypoint.
func describeBypass(key model.Key, b *waypoint.Bypass, err error) []string {
	const restartAll = "To be sure, restart every caller of the services and workloads that use the waypoint."
	uncounted := fmt.Sprintf("connections that are already open bypass waypoint %s and its policies until they close.",
		key)
	if err != nil {
		return []string{uncounted, fmt.Sprintf("They could not be counted: %v", err), restartAll}
	}
	var lines []string
	if b.Connections > 0 {
		lines = describeCallers(key, b)
	} else if len(b.Unasked) > 0 {
		lines = []string{uncounted}
	}
	if len(b.Unasked) == 0 {
		return lines
	}
	var causes []string
	for _, err := range b.Unasked {
		causes = append(causes, err.Error())
	}
	lines = append(lines, fmt.Sprintf("%d of %s could not be asked, so connections from these nodes are not counted:",
		len(b.Unasked), explain.Count(b.Ztunnels, "ztunnel")))
	return append(append(lines, indented(causes)...), restartAll)
}

func describeCallers(key model.Key, b *waypoint.Bypass) []string {
	count := fmt.Sprintf("%d connections that are already open bypass waypoint %s and its policies until they close:",
		b.Connections, key)
	if b.Connections == 1 {
		count = fmt.Sprintf("1 connection that is already open bypasses waypoint %s and its policies until it closes:",
			key)
	}
	if len(b.Unasked) > 0 {
		count = "at least " + count
	}
	var callers []string
	advice := "Restart these callers, so that they connect through the waypoint."
	example := ""
	for _, c := range b.Callers {
		callers = append(callers, fmt.Sprintf("%d from %s to %s", c.Connections, c.ID, waypoint.Some(c.Targets)))
		if c.Kind != "Pod" && example == "" {
			example = fmt.Sprintf(" For example: kubectl rollout restart -n %s %s/%s", c.Key.Namespace,
				strings.ToLower(c.Kind), c.Key.Name)
		}
	}
	return append(append([]string{count}, indented(callers)...), advice+example)
}
