package cli

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/explain"
)

// The exit statuses of Istio's analyze.
const (
	statusUsage  = 64
	statusData   = 65
	statusIssues = 79
)

type analysis struct {
	*subject
	format, failAt, showAt *choice
	all, useKube           bool
	suppress               []string
}

func analyzeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "analyze [FILE_OR_DIR...]",
		Short: "Find configuration that is valid but does not do what it appears to",
		Long: `Find configuration that is valid but does not do what it appears to, and say how to fix it.

Files given as arguments are analyzed as if they were applied to the cluster. With -f or --use-kube=false, the
files are the whole mesh and no cluster is read. A broken file or object is reported and left out, and the rest
is still analyzed.

Exit status:
  79  a message is at or above --failure-threshold
  65  a file or object is broken
  64  a flag is wrong`,
		Example: `  istioctl analyze -A
  istioctl analyze new-policy.yaml
  istioctl analyze -f samples/store/app -f samples/store/steps/2-draft.yaml`,
		Args: cobra.ArbitraryArgs,
	}
	info, warning, failure := string(report.Info), string(report.Warning), string(report.Error)
	a := &analysis{
		subject: newSubject(t, cmd), format: choiceFlag(cmd, "output", "o", "the output format", "log", "json", "yaml"),
		failAt: choiceFlag(cmd, "failure-threshold", "", "the lowest level of message that makes the command fail",
			failure, warning, info),
		showAt: choiceFlag(cmd, "output-threshold", "", "the lowest level of message to show", info, warning, failure),
	}
	cmd.Flags().BoolVarP(&a.all, "all-namespaces", "A", false,
		"show messages from all namespaces (the default with -f)")
	cmd.Flags().BoolVarP(&a.useKube, "use-kube", "k", true, "read the cluster")
	cmd.Flags().StringArrayVarP(&a.suppress, "suppress", "S", nil,
		"hide matching messages, as 'CODE=KIND NAME.NAMESPACE', where * matches anything; may be repeated")
	cmd.RunE = a.run
	return withExitStatus(statusUsage, 1, cmd)
}

func (a *analysis) run(cmd *cobra.Command, files []string) error {
	if a.useKube && len(a.options.Paths) == 0 {
		a.apply = append(a.apply, files...)
	} else {
		a.options.Paths = append(a.options.Paths, files...)
		if len(a.options.Paths) == 0 {
			return exitError{statusUsage, errors.New("--use-kube=false needs files to analyze")}
		}
	}
	for _, suppression := range a.suppress {
		_, pattern, paired := strings.Cut(suppression, "=")
		if _, err := path.Match(pattern, ""); !paired || err != nil {
			return exitError{statusUsage, fmt.Errorf("--suppress: %q is not CODE=KIND NAME.NAMESPACE", suppression)}
		}
	}
	var broken []error
	a.onBroken = func(err error) { broken = append(broken, err) }
	m, err := a.open(cmd)
	if _, bad := errors.AsType[inputError](err); bad {
		return exitError{statusData, errors.Join(append(broken, err)...)}
	} else if err != nil {
		return err
	}
	ctx, cancel := a.deadline(cmd)
	defer cancel()
	messages, warnings, err := m.Analyze(ctx)
	if err != nil {
		return err
	}
	warn(cmd, warnings...)

	messages, scope := slices.DeleteFunc(messages, a.suppressed), "all namespaces"
	if namespace := a.scope(); namespace != "" {
		count := len(messages)
		// Messages about the user's own files are shown whatever their namespace.
		messages = slices.DeleteFunc(messages, func(m report.Message) bool {
			return m.Namespace != namespace && (m.Reference == "" || a.namespace != "")
		})
		scope = "namespace " + namespace
		if len(messages) < count {
			warn(cmd, elsewhere(count-len(messages)))
		}
	}
	reaches := func(threshold *choice) func(report.Message) bool {
		return func(m report.Message) bool { return m.Level.Rank() >= report.Level(threshold.value).Rank() }
	}
	failed := slices.ContainsFunc(messages, reaches(a.failAt))
	shown := slices.DeleteFunc(messages, func(m report.Message) bool { return !reaches(a.showAt)(m) })
	if err := answer(cmd, a.format, shown, explain.Messages); err != nil {
		return err
	}
	if broken != nil {
		return exitError{statusData, errors.Join(append(broken,
			errors.New("the analysis is incomplete, since it left out the broken input above"))...)}
	}
	if len(shown) == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "No validation issues found when analyzing %s.\n", scope)
	}
	// Istio's analyze always exits with 0 for JSON or YAML, and scripts count on that. An explicit threshold overrides
	// this.
	if failed && (!a.format.structured() || cmd.Flags().Changed("failure-threshold")) {
		return exitError{statusIssues, fmt.Errorf("issues were found when analyzing %s", scope)}
	}
	return nil
}

func elsewhere(messages int) string {
	if messages == 1 {
		return "1 more message is in another namespace. Add -A to see it"
	}
	return fmt.Sprintf("%d more messages are in other namespaces. Add -A to see them", messages)
}

// scope is the namespace whose messages count, or nothing for all.
func (a *analysis) scope() string {
	switch {
	case a.all:
		return ""
	case len(a.options.Paths) > 0:
		return a.namespace
	}
	return a.podNamespaces()[0]
}

func (a *analysis) suppressed(m report.Message) bool {
	kind, key, _ := strings.Cut(m.Origin, " ")
	dotted := key
	if namespace, name, has := strings.Cut(key, "/"); has {
		dotted = name + "." + namespace
	}
	return slices.ContainsFunc(a.suppress, func(suppression string) bool {
		code, pattern, _ := strings.Cut(suppression, "=")
		asDotted, _ := path.Match(pattern, kind+" "+dotted)
		asPrinted, _ := path.Match(pattern, m.Origin)
		return code == m.Code && (asDotted || asPrinted)
	})
}
