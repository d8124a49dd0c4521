package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/bugreport"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/health"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

const archiveName = "bug-report.tar.gz"

type bugReport struct {
	*target
	options             bugreport.Options
	include, exclude    []string
	start, end          string
	duration, timeout   time.Duration
	dir, outputDir      string
	concurrency         int
	dryRun, skipAnalyze bool
}

func bugReportCommand(t *target) *cobra.Command {
	b := &bugReport{target: t}
	cmd := &cobra.Command{
		Use: "bug-report", Short: "Collect the mesh's state and logs into an archive, without keys or tokens",
		Long: `Write ` + archiveName + `, with the versions, the mesh's objects, the results of analyze and
x check, and the logs and state of the control plane, the node agents, the ztunnels, the waypoints
and the gateways. It has no Secret, and keys, tokens and passwords are taken out of the rest. A
part that cannot be collected is named, and the others are still collected.

--include and --exclude take NAMESPACES/WORKLOADS/PODS/LABELS/ANNOTATIONS/CONTAINERS. Each part is
a list with commas, in which * matches anything. A part that is empty or left out matches all.`,
		Example: `  istioctl bug-report
  istioctl bug-report --include shop,istio-system --duration 30m
  istioctl bug-report --exclude istio-system/ztunnel --dry-run`,
		Args: cobra.NoArgs, RunE: b.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&b.include, "include", nil, "collect only what matches; may be repeated")
	flags.StringArrayVar(&b.exclude, "exclude", nil, "leave out what matches; may be repeated")
	flags.DurationVar(&b.duration, "duration", 0, "how far back from --end-time the logs go (default all)")
	flags.StringVar(&b.start, "start-time", "", "when the logs start, such as 2026-01-31T09:00:00Z")
	flags.StringVar(&b.end, "end-time", "", "when the logs end (default now)")
	flags.Int64Var(&b.options.Tail, "tail", 0, "how many of each log's last lines to take (default all)")
	flags.StringVar(&b.outputDir, "output-dir", "", "the folder to write the archive to (default the current one)")
	flags.StringVar(&b.dir, "dir", "", "the same as --output-dir")
	flags.BoolVar(&b.dryRun, "dry-run", false, "list the parts, and collect none")
	flags.DurationVar(&b.timeout, "timeout", 30*time.Minute, "when to stop, and write what has been collected")
	flags.IntVar(&b.concurrency, "rq-concurrency", connect.MaxForwards, "how many parts to collect at once")
	flags.IntVar(&b.options.AdminPort, "proxy-admin-port", connect.ProxyAdminPort, "the proxies' admin port")
	flags.StringVar(&t.istioNamespace, "istio-namespace", "", "the same as --istioNamespace")
	flags.BoolVar(&b.skipAnalyze, "skip-analyze", false, "do not run analyze")
	flags.BoolVar(&b.options.SkipObjects, "skip-cluster-dump", false, "leave out the cluster's objects")
	flags.BoolVar(&b.options.SkipProxies, "skip-proxy-debug", false, "leave out the proxies' dumps and statistics")
	cmd.MarkFlagsMutuallyExclusive("duration", "start-time")
	cobra.CheckErr(errors.Join(cmd.MarkFlagDirname("output-dir"), cmd.MarkFlagDirname("dir")))
	return cmd
}

// readFlags completes the options.
func (b *bugReport) readFlags() error {
	var faults []error
	specs := func(flag string, texts []string) (list []bugreport.Spec) {
		for _, text := range texts {
			spec, err := bugreport.ParseSpec(text)
			if list = append(list, spec); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", flag, err))
			}
		}
		return list
	}
	moment := func(flag, text string) time.Time {
		parsed, err := time.Parse(time.RFC3339, text)
		if text != "" && err != nil {
			faults = append(faults, fmt.Errorf("%s: %q is not a time such as 2026-01-31T09:00:00Z", flag, text))
		}
		return parsed
	}
	o := &b.options
	o.Include, o.Exclude = specs("--include", b.include), specs("--exclude", b.exclude)
	if b.namespace != "" {
		o.Include = append(o.Include, specs("--namespace", []string{b.namespace + "," + b.system()})...)
	}
	o.Start, o.End = moment("--start-time", b.start), moment("--end-time", b.end)
	if b.duration > 0 {
		o.Start = cmp.Or(o.End, time.Now()).Add(-b.duration)
	}
	if !o.End.IsZero() && o.End.Before(o.Start) {
		faults = append(faults, errors.New("--end-time is before --start-time"))
	}
	if b.duration < 0 || o.Tail < 0 || b.timeout <= 0 || b.concurrency < 0 {
		faults = append(faults,
			errors.New("--timeout must be above 0, and --duration, --tail and --rq-concurrency cannot be negative"))
	}
	return errors.Join(faults...)
}

func (b *bugReport) run(cmd *cobra.Command, _ []string) error {
	if err := b.readFlags(); err != nil {
		return err
	}
	if b.dir != "" && b.outputDir != "" {
		warn(cmd, "--dir is ignored with --output-dir: bug-report needs no other folder")
	}
	config, err := b.config()
	if err != nil {
		return err
	}
	config.QPS = -1 // --rq-concurrency is the limit.
	cluster, err := connect.New(config, b.system())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(cmd.Context(), b.timeout, fmt.Errorf("--timeout %v has passed", b.timeout))
	defer cancel()
	kubernetes, err := cluster.Client.Discovery().RESTClient().Get().AbsPath("/version").
		Timeout(remoteTimeout).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("reach the cluster: %w", err)
	}
	parts := slices.Concat(b.summaries(cluster, kubernetes), bugreport.Parts(ctx, cluster, b.options))
	if b.dryRun {
		for _, part := range parts {
			fmt.Fprintln(cmd.OutOrStdout(), part.Name)
		}
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Collecting %s.\n", explain.Count(len(parts), "part"))
	return b.write(ctx, cmd, parts)
}

// write leaves an earlier archive as it is until the new one is whole.
func (b *bugReport) write(ctx context.Context, cmd *cobra.Command, parts []bugreport.Part) error {
	dir := cmp.Or(b.outputDir, b.dir, ".")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "."+archiveName)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	missing, err := bugreport.Write(ctx, draft, parts, cmp.Or(b.concurrency, connect.MaxForwards))
	name := filepath.Join(dir, archiveName)
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), name)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	if warn(cmd, missing...); len(missing) > 0 {
		warn(cmd, fmt.Sprintf("%s could not be collected in full. The archive lists them in %s",
			explain.Count(len(missing), "part"), bugreport.MissingFile))
	}
	fmt.Fprintf(cmd.OutOrStdout(),
		"Wrote %s. It has names, addresses and request paths, so read it before you share it.\n", name)
	return nil
}

// summaries are the parts that other commands print.
func (b *bugReport) summaries(cluster *connect.Cluster, kubernetes []byte) []bugreport.Part {
	parts := []bugreport.Part{
		{Name: "versions.txt", Collect: func(ctx context.Context) ([]byte, error) {
			var text bytes.Buffer
			found := versions{Client: version.Get()}
			err := found.ask(ctx, b.target, "")
			found.write(&text, false)
			return text.Bytes(), err
		}},
		{Name: "cluster/version.json", Collect: func(context.Context) ([]byte, error) { return kubernetes, nil }},
		{Name: "check.txt", Collect: func(ctx context.Context) (text []byte, _ error) {
			results, err := health.Check(ctx, func(ctx context.Context) (*health.Observation, error) {
				return health.Observe(ctx, cluster)
			})
			for i := range results { // One at a time, none is left out.
				text = append(text, explain.Health(results[i:i+1])...)
			}
			return text, err
		}},
	}
	if b.skipAnalyze {
		return parts
	}
	return append(parts, bugreport.Part{Name: "analyze.txt", Collect: func(ctx context.Context) ([]byte, error) {
		m, err := mesh.Open(ctx, report.Scope{Cluster: cluster.Config(), SkipAddresses: true},
			mesh.Options{SystemNamespace: b.system()})
		if err != nil {
			return nil, err
		}
		messages, warnings, err := m.Analyze(ctx)
		if err != nil {
			return nil, err
		}
		text := explain.Messages(slices.DeleteFunc(messages, func(m report.Message) bool {
			return !b.options.TakesNamespace(m.Namespace)
		}))
		for _, warning := range warnings {
			err = errors.Join(err, errors.New(warning))
		}
		return []byte(cmp.Or(text, "No validation issues found.\n")), err
	}})
}
