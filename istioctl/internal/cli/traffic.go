package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	prometheus "github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/traffic"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// This file has the flags with which commands choose real traffic.

// What can be read from a cluster's proxies.
const (
	sourceLogs        = "logs"
	sourceConnections = "connections"
	sourceCounters    = "counters"
)

// observation is the traffic that a command is about.
type observation struct {
	*subject
	flags                 *pflag.FlagSet
	since                 prometheus.Duration
	live, files           []string
	prometheus, tokenFile string
	// wanted is the flag --observed, where a command has that.
	wanted bool
}

func newObservation(s *subject, cmd *cobra.Command, sinceDefault string) *observation {
	o := &observation{subject: s, flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	o.flags.Var(&o.since, "since", "look back only this far, such as 30m or 14d (default: "+sinceDefault+
		", or 7d of Prometheus)")
	o.flags.StringSliceVar(&o.live, "source", nil,
		"what to read from the cluster's proxies: logs, connections (those that are open) or counters")
	o.flags.StringArrayVar(&o.files, "from", nil,
		"read this `FILE` of logs, counters or saved flows (- for standard input) instead; may be repeated")
	o.flags.StringVar(&o.prometheus, "prometheus", "",
		"read the counters that the Prometheus at this `URL` has instead")
	o.flags.StringVar(&o.tokenFile, "prometheus-token-file", "", "send the bearer token in this `FILE` to Prometheus")
	cmd.Flags().AddFlagSet(o.flags)
	complete(cmd, "source", func(*cobra.Command) []string {
		return []string{sourceLogs, sourceConnections, sourceCounters}
	})
	return o
}

// allRecords is how far back the commands that judge traffic look.
const allRecords = "all that the proxies have"

// newOptionalObservation is for a command that takes --observed.
func newOptionalObservation(s *subject, cmd *cobra.Command, usage string) *observation {
	o := newObservation(s, cmd, allRecords)
	cmd.Flags().BoolVar(&o.wanted, "observed", false, usage)
	return o
}

// checkWanted refuses a flag that would have no effect without --observed.
func (o *observation) checkWanted() (err error) {
	o.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && !o.wanted {
			err = fmt.Errorf("--%s needs --observed", f.Name)
		}
	})
	return err
}

// isLive reports whether the cluster's proxies are read.
func (o *observation) isLive() bool { return o.live != nil || o.files == nil && o.prometheus == "" }

// sources checks the flags. Counters cannot be limited to a time, so by default they count only if there is no --since.
func (o *observation) sources(cmd *cobra.Command, withCounters bool) (*traffic.Sources, error) {
	s := &traffic.Sources{Files: o.files, Stdin: cmd.InOrStdin(), Since: time.Duration(o.since)}
	stdins := slices.DeleteFunc(slices.Concat(o.files, o.options.Paths, o.apply, o.remove),
		func(path string) bool { return path != "-" })
	switch {
	case len(stdins) > 1:
		return nil, errOneStdin
	case s.Since == 0 && o.flags.Changed("since"):
		return nil, errors.New("--since must be more than 0")
	case o.tokenFile != "" && o.prometheus == "":
		return nil, errors.New("--prometheus-token-file needs --prometheus")
	case o.flags.Changed("prometheus") && o.prometheus == "", o.flags.Changed("source") && len(o.live) == 0:
		return nil, errors.New("--prometheus and --source each need a value")
	case o.isLive() && o.options.Paths != nil:
		return nil, errors.New("-f names manifests, which have no traffic: add --from or --prometheus")
	}
	var err error
	if o.prometheus != "" {
		if s.Prometheus, err = traffic.NewPrometheus(o.prometheus, o.tokenFile, o.timeout); err != nil {
			return nil, err
		}
	}
	if !o.isLive() {
		return s, nil
	}
	s.Logs, s.Connections, s.Counters = o.live == nil, o.live == nil, o.live == nil && withCounters && s.Since == 0
	for _, name := range o.live {
		on := map[string]*bool{
			sourceLogs: &s.Logs, sourceConnections: &s.Connections, sourceCounters: &s.Counters,
		}[name]
		if on == nil {
			return nil, fmt.Errorf("--source: %q is not logs, connections or counters", name)
		}
		*on = true
	}
	config, err := o.config()
	if errors.Is(err, errNoCluster) {
		return nil, fmt.Errorf("%w, or name a file of logs with --from", err)
	} else if err != nil {
		return nil, err
	}
	config.QPS = -1 // There are a few requests for each proxy, and their number at once has its own bound.
	s.Cluster, err = connect.New(config, o.system())
	return s, err
}

// flows opens the mesh and reads its distinct flows, of a namespace or of all.
func (o *observation) flows(cmd *cobra.Command, namespace string) (*mesh.Mesh, flow.Traffic, error) {
	sources, err := o.sources(cmd, true)
	if err != nil {
		return nil, flow.Traffic{}, err
	}
	m, err := o.openAndWarn(cmd)
	if err != nil {
		return nil, flow.Traffic{}, err
	}
	sources.Namer, sources.Filter.Namespace = m.Namer(o.namespace), namespace
	seen, err := sources.Flows(cmd.Context())
	warnOfGaps(cmd, seen.Gaps...)
	return m, seen, err
}

// openIfWanted opens the mesh, and reads its traffic for --observed.
func (o *observation) openIfWanted(cmd *cobra.Command) (*mesh.Mesh, flow.Traffic, error) {
	if err := o.checkWanted(); err != nil {
		return nil, flow.Traffic{}, err
	} else if o.wanted {
		return o.flows(cmd, "")
	}
	m, err := o.openAndWarn(cmd)
	return m, flow.Traffic{}, err
}

func warnOfGaps(cmd *cobra.Command, gaps ...flow.Gap) {
	for _, gap := range gaps {
		warn(cmd, gap.Text)
	}
}

// period is the time that rates are over, or 0 if that is the time of the records themselves.
func period(s *traffic.Sources) time.Duration {
	if s.Prometheus != nil {
		return cmp.Or(s.Since, traffic.DefaultHistory)
	}
	return s.Since
}

// readWords checks the values of a flag that takes a list.
func readWords[T ~string](cmd *cobra.Command, flag string, given []string, allowed ...T) (words []T, err error) {
	var names []string
	for _, word := range allowed {
		names = append(names, string(word))
	}
	last := len(names) - 1
	choices := strings.Join(names[:last], ", ") + " or " + names[last]
	if len(given) == 0 && cmd.Flags().Changed(flag) { // As from a variable that is not set.
		return nil, fmt.Errorf("--%s needs %s", flag, choices)
	}
	for _, word := range given {
		if words = append(words, T(word)); !slices.Contains(names, word) {
			return nil, fmt.Errorf("--%s: %q is not %s", flag, word, choices)
		}
	}
	return words, nil
}
