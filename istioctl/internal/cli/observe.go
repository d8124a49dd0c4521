package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/traffic"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// recentCalls is how far back observe looks in a cluster's logs, unless it is told.
const recentCalls = 15 * time.Minute

// observer is the command observe.
type observer struct {
	*observation
	format          *choice
	follow, summary bool
	save, workload  string
	verdicts        []string
}

func observeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "observe",
		Short: "Show the mesh's real connections and requests, and why some were refused",
		Long: `Show the mesh's connections and requests, from the logs of ztunnels, waypoints and gateways.
Each line has the time, the verdict, the caller, the destination, mTLS or plaintext, and the request if that was logged.
A call that was refused or has failed also has its reason. A call through a waypoint is one line, from its real caller.

It covers every namespace, unless you give -n. Warnings say what could not be seen.`,
		Example: `  istioctl x observe -n shop --verdict refused,failed
  istioctl x observe --workload deploy/cart.shop --follow
  istioctl x observe --summary --since 1h
  istioctl x observe --save flows.jsonl
  istioctl x observe --summary --prometheus http://localhost:9090 --since 14d`,
		Args: cobra.NoArgs,
	}
	o := &observer{
		observation: newObservation(newUnchangedSubject(t, cmd), cmd, "15m of the cluster's logs"),
		format: choiceFlag(cmd, "output", "o",
			"the output format; json has an object on each line", "text", "json"),
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.follow, "follow", false, "keep showing calls as they are made")
	flags.BoolVar(&o.summary, "summary", false, "show the rate, errors and latency of each caller and destination")
	flags.StringVar(&o.save, "save", "",
		"write the distinct flows to this `FILE`, for --from, instead of showing calls")
	flags.StringVar(&o.workload, "workload", "",
		"show only the calls from or to this workload or Service, as [TYPE/]`NAME`[.NAMESPACE]")
	flags.StringSliceVar(&o.verdicts, "verdict", nil, "show only the calls that were allowed, refused or failed")
	complete(cmd, "verdict", func(*cobra.Command) []string {
		return []string{string(flow.Allowed), string(flow.Refused), string(flow.Failed)}
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return o.run(cmd) }
	return cmd
}

func (o *observer) run(cmd *cobra.Command) error {
	switch {
	case o.follow && (o.summary || o.save != ""):
		return errors.New("--follow never ends, so it cannot go with --summary or --save")
	case o.follow && (o.files != nil || o.prometheus != "" || o.live != nil):
		return errors.New("--follow reads the cluster's logs, so it cannot go with --from, --prometheus or --source")
	case o.save == "" && cmd.Flags().Changed("save"):
		return errors.New("--save needs the name of a file")
	}
	sources, err := o.sources(cmd, o.save != "")
	if err != nil {
		return err
	}
	if sources.Since == 0 && o.live == nil && o.isLive() && !o.follow && o.save == "" {
		sources.Since = recentCalls
	}
	if err := o.prepare(cmd, sources); err != nil {
		return err
	}
	if o.follow {
		return sources.Follow(cmd.Context(), traffic.Watcher{
			Reopen: func(context.Context) (flow.Namer, error) { return o.namer(cmd) },
			Show:   func(flows []flow.Flow) error { return o.show(cmd.OutOrStdout(), flows) },
			Warn:   func(gap flow.Gap) { warnOfGaps(cmd, gap) },
		})
	}
	debug.SetGCPercent(50) // Each line leaves garbage, which would otherwise double the memory of the flows.
	read := sources.Calls
	if o.summary || o.save != "" {
		read = sources.Flows
	}
	seen, err := read(cmd.Context())
	if err != nil {
		return err
	}
	if warnOfGaps(cmd, seen.Gaps...); len(seen.Flows) == 0 {
		if o.save != "" {
			return fmt.Errorf("no such call was seen, so %s is not written", o.save)
		}
		warn(cmd, "No such call was seen. Check any namespace that you have given, or look further back with --since.")
	}
	return o.write(cmd, seen, period(sources))
}

// namer goes by the records alone if there is neither a cluster nor manifests.
func (o *observer) namer(cmd *cobra.Command) (flow.Namer, error) {
	o.followsCalls = true
	m, err := o.open(cmd)
	if errors.Is(err, errNoCluster) {
		warn(cmd, "There is no cluster, so names and reasons are only those in the records. Name manifests with -f.")
		return (*mesh.Mesh)(nil).Namer(o.namespace), nil
	} else if err != nil {
		return nil, err
	}
	return m.Namer(o.namespace), nil
}

// prepare gives the sources their namer and their filter.
func (o *observer) prepare(cmd *cobra.Command, sources *traffic.Sources) (err error) {
	filter := &sources.Filter
	filter.Namespace = o.namespace
	filter.Verdicts, err = readWords(cmd, "verdict", o.verdicts, flow.Allowed, flow.Refused, flow.Failed)
	if err != nil {
		return err
	}
	if sources.Namer, err = o.namer(cmd); err != nil || o.workload == "" {
		return err
	}
	filter.Names, err = sources.Namer.Aliases(o.workload)
	if err != nil && strings.Contains(o.workload, "/") && strings.Contains(o.workload, ".") { // It may have gone.
		warn(cmd, fmt.Sprintf("--workload: %v", err))
		filter.Names = []string{o.workload}
	} else if err != nil {
		return fmt.Errorf("--workload: %w", err)
	}
	return nil
}

func (o *observer) write(cmd *cobra.Command, seen flow.Traffic, period time.Duration) error {
	out := cmd.OutOrStdout()
	if o.save != "" {
		if err := saveFlows(o.save, seen); err != nil {
			return fmt.Errorf("--save: %w", err)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Saved %s to %s\n", explain.Count(len(seen.Flows), "flow"), o.save)
	}
	switch {
	case o.summary && o.format.structured():
		return writeLines(out, flow.Summarize(seen.Flows, period))
	case o.summary:
		return writeTable(out, explain.Pairs(flow.Summarize(seen.Flows, period)))
	case o.save == "":
		return o.show(out, seen.Flows)
	}
	return nil
}

// saveFlows lets only the user read a new file, since it has callers' paths.
func saveFlows(path string, seen flow.Traffic) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(seen.Save(file), file.Close())
}

func (o *observer) show(out io.Writer, flows []flow.Flow) error {
	if o.format.structured() {
		return writeLines(out, flows)
	}
	_, err := io.WriteString(out, explain.Calls(flows))
	return err
}

// writeLines writes each item as a line of JSON.
func writeLines[T any](out io.Writer, items []T) error {
	lines := json.NewEncoder(out)
	for i := range items {
		if err := lines.Encode(&items[i]); err != nil {
			return err
		}
	}
	return nil
}
