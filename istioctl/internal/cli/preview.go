package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// gateObserved is the value of --fail-on for real flows.
const gateObserved report.Change = "observed"

// preview is what the command prints.
type preview struct {
	*report.Preview
	Observed *flow.Impact `json:"observed,omitempty"`
}

func previewCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preview --apply FILE --delete FILE",
		Short: "List the flows that a change would open and close, without making it",
		Long: `List the flows that a change would open and close, and the pods that would enter or leave the mesh.
A flow is the connections from some callers to some ports of a workload. What an ingress gateway exposes is a flow
too, with its hostname and port. Nothing in the cluster changes.

With --observed, list the real flows that the change would have refused, with their counts and last times.

Exit status:
  0  the preview was printed
  1  the change opens, closes or may refuse a flow, and --fail-on forbids that
  2  an error, or --fail-on observed lacks some of the traffic`,
		Example: `  istioctl x preview --apply default-deny.yaml --fail-on closed
  istioctl x preview --apply strict.yaml --observed --fail-on observed
  istioctl x preview -f samples/store/app --apply samples/store/steps/1-default-deny.yaml`,
		Args: noArgs,
	}
	o := newOptionalObservation(newSubject(t, cmd), cmd, "list the real flows that the change would have refused")
	format := choiceFlag(cmd, "output", "o", "the output format", "text", "json", "yaml")
	failOn := cmd.Flags().StringSlice("fail-on", nil, "exit with status 1 if a flow would be closed or opened, or if "+
		"an observed one may be refused: any of closed, opened and observed")
	allowGaps := cmd.Flags().Bool("allow-gaps", false,
		"let --fail-on observed pass though some traffic could not be read or tried")
	complete(cmd, "fail-on", func(*cobra.Command) []string {
		return []string{string(report.Closed), string(report.Opened), string(gateObserved)}
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		gates, err := readWords(cmd, "fail-on", *failOn, report.Closed, report.Opened, gateObserved)
		switch {
		case err != nil:
			return err
		case slices.Contains(gates, gateObserved) && !o.wanted:
			return errors.New("--fail-on observed needs --observed")
		case *allowGaps && !slices.Contains(gates, gateObserved):
			return errors.New("--allow-gaps needs --fail-on observed")
		case !o.changes():
			return errors.New("name the change with --apply or --delete")
		}
		m, seen, err := o.openIfWanted(cmd)
		if err != nil {
			return err
		}
		p := preview{Preview: m.Preview()}
		if warn(cmd, p.Warnings...); o.wanted {
			p.Observed = m.Impact(seen)
		}
		if err := answer(cmd, format, p, func(p preview) string { return p.text(gates) }); err != nil {
			return err
		}
		return p.gate(gates, *allowGaps)
	}
	return withExitStatus(statusFailed, statusFailed, cmd)
}

// text has only the totals of the possible flows beside real ones, unless a gate is about them.
func (p preview) text(gates []report.Change) string {
	possible := explain.Preview(p.Preview)
	if p.Observed == nil {
		return possible
	}
	if !slices.Contains(gates, report.Closed) && !slices.Contains(gates, report.Opened) {
		possible = possible[:strings.IndexByte(possible, '\n')+1]
	}
	return possible + "\n" + explain.Impact(p.Observed)
}

func (p preview) gate(gates []report.Change, allowGaps bool) error {
	for _, gate := range gates {
		if n := p.Count(gate); n > 0 {
			return exitError{statusNo, fmt.Errorf("%s would be %s", explain.Count(n, "flow"), gate)}
		}
	}
	if !slices.Contains(gates, gateObserved) {
		return nil
	}
	const advice = ", so the change may break more than this shows; to accept that, add --allow-gaps"
	switch impact := p.Observed; {
	case len(impact.Broken) > 0:
		flows := explain.Count(len(impact.Broken), "observed flow")
		return exitError{statusNo, fmt.Errorf("%s would or may be refused", flows)}
	case allowGaps:
	case impact.Judged == 0:
		return errors.New("no observed flow could be tried" + advice)
	case slices.ContainsFunc(impact.Gaps, func(gap flow.Gap) bool { return gap.Lost }):
		return errors.New("some traffic could not be read" + advice)
	case slices.ContainsFunc(impact.Unjudged, func(f flow.Flow) bool { return f.Destination.Namespace != "" }):
		return errors.New("some observed flows could not be tried" + advice)
	}
	return nil
}
