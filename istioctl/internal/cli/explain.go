package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
)

// exitError ends the program with a status. With no cause, the output has already said why.
type exitError struct {
	status int
	cause  error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

// The statuses of the commands that answer yes or no, which are those of diff and grep.
const (
	statusNo     = 1
	statusFailed = 2
)

// withExitStatus gives a status to every error that has none, since such a command's status 1 is an answer.
func withExitStatus(usage, failure int, cmd *cobra.Command) *cobra.Command {
	wrap := func(status int, err error) error {
		if _, has := errors.AsType[exitError](err); err == nil || has {
			return err
		}
		return exitError{status, err}
	}
	args, run := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, given []string) error { return wrap(usage, args(cmd, given)) }
	cmd.RunE = func(cmd *cobra.Command, given []string) error { return wrap(failure, run(cmd, given)) }
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return wrap(usage, err) })
	return cmd
}

// subject is the mesh that a command explains: the cluster's or that of some files, and perhaps a change to it.
type subject struct {
	*target
	options       mesh.Options
	apply, remove []string
	timeout       time.Duration
	// followsCalls is set by the commands that say where connections end.
	followsCalls bool
	// onBroken is as in [report.Scope].
	onBroken func(error)
}

func newSubject(t *target, cmd *cobra.Command) *subject {
	s, flags := newUnchangedSubject(t, cmd), cmd.Flags()
	flags.StringArrayVar(&s.apply, "apply", nil,
		"simulate applying this file or folder; nothing in the cluster changes; may be repeated")
	flags.StringArrayVar(&s.remove, "delete", nil,
		"simulate deleting the objects in this file or folder; nothing in the cluster changes; may be repeated")
	return s
}

// newUnchangedSubject has no flags for a change.
func newUnchangedSubject(t *target, cmd *cobra.Command) *subject {
	s, flags := &subject{target: t}, cmd.Flags()
	flags.StringArrayVarP(&s.options.Paths, "filename", "f", nil,
		"read this file or folder (- for standard input) instead of the cluster; may be repeated")
	flags.StringVar(&s.options.Domain, "domain", "", "the cluster's DNS suffix (default cluster.local)")
	flags.DurationVar(&s.timeout, "timeout", 2*time.Minute, "how long reading the cluster may take")
	t.revisionFlag(cmd, &s.options.Revision, "the revision of the control plane")
	return s
}

func (s *subject) changes() bool { return len(s.apply)+len(s.remove) > 0 }

func (s *subject) deadline(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(cmd.Context(), s.timeout,
		fmt.Errorf("the cluster did not answer within --timeout %v", s.timeout))
}

// inputError is a fault in the files, and not in reaching the cluster.
type inputError struct{ error }

func (e inputError) Unwrap() error { return e.error }

var errOneStdin = errors.New("standard input can be read only once: give - to only one flag")

func (s *subject) open(cmd *cobra.Command) (*mesh.Mesh, error) {
	signal.Reset() // There is nothing to clean up, and standard input may never end.
	if paths := slices.Concat(s.options.Paths, s.apply,
		s.remove); len(slices.DeleteFunc(paths, func(path string) bool { return path != "-" })) > 1 {
		return nil, errOneStdin
	}

	options := s.options
	options.Stdin, options.SystemNamespace = cmd.InOrStdin(), s.system()
	scope := report.Scope{Namespace: s.namespace, SkipAddresses: !s.followsCalls, OnBroken: s.onBroken}
	if len(options.Paths) == 0 {
		var err error
		scope.Cluster, err = s.config()
		if errors.Is(err, errNoCluster) {
			return nil, fmt.Errorf("%w, or name files with -f", err)
		} else if err != nil {
			return nil, err
		}
		scope.Namespace = s.podNamespaces()[0]
	}
	ctx, cancel := s.deadline(cmd)
	defer cancel()
	m, err := mesh.Open(ctx, scope, options)
	if err != nil && scope.Cluster != nil {
		return nil, err
	}
	if err == nil && s.changes() {
		err = m.Change(ctx, s.apply, s.remove)
	}
	if err != nil {
		return nil, inputError{err}
	}
	return m, nil
}

// openAndWarn opens the mesh for questions about connections, and warns of the input that has no effect.
func (s *subject) openAndWarn(cmd *cobra.Command) (*mesh.Mesh, error) {
	s.followsCalls = true
	m, err := s.open(cmd)
	if err == nil {
		warn(cmd, m.Warnings()...)
	}
	return m, err
}

// answer writes a result as data or as text.
func answer[T any](cmd *cobra.Command, format *choice, result T, text func(T) string) error {
	if format.structured() {
		return writeStructured(cmd.OutOrStdout(), format, result)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text(result))
	return err
}
