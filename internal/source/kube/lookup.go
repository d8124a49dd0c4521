package kube

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/perkey"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	// pollInterval is for the objects that a namespace has no watches left for.
	pollInterval = time.Minute
	// refusalGrace is how long a 403 must last before it replaces a value. An API server that has just started refuses
	// requests until it has read the Roles.
	refusalGrace = 30 * time.Second
)

// failureBackoff spaces the retries of a lookup that the API server answers with an error.
var failureBackoff = wait.Backoff{
	Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 6, Cap: 5 * time.Second,
}

// LookUp makes the source fill [model.Inputs.Credentials] with the wanted Secrets and ConfigMaps. Each is watched by
// name, and only while it is wanted. It has no entry until the API server has answered for it, and keeps its last one
// through an outage. Call LookUp before the graph first runs.
func (s *Source) LookUp(wanted *krt.Collection[model.ID, struct{}]) {
	s.inputs.LooksUpCredentials = true
	s.watches = append(s.watches, newLookups(s.credentials, s.inputs.Credentials, &s.Health, wanted).run)
}

// credentialReader is a [credentialClient].
type credentialReader interface {
	read(context.Context, model.ID) (_ *model.Credential, version string, _ error)
	watch(_ context.Context, _ model.ID, version string) (watch.Interface, error)
}

// lookups runs a [lookup] for each wanted object.
type lookups struct {
	client  credentialReader
	input   *krt.Input[model.ID, *model.Credential]
	health  *Health
	budgets *budgets
	wanted  *perkey.Runner[model.ID]
}

func newLookups(
	client credentialReader, input *krt.Input[model.ID, *model.Credential], health *Health,
	wanted *krt.Collection[model.ID, struct{}],
) *lookups {
	return &lookups{client: client, input: input, health: health, budgets: newBudgets(), wanted: perkey.New(wanted)}
}

func (l *lookups) run(ctx context.Context) {
	l.wanted.Run(ctx, func(ctx context.Context, id model.ID) {
		budget, leave := l.budgets.join(id.Key.Namespace)
		defer leave()
		(&lookup{lookups: l, budget: budget, id: id}).run(ctx)
	}, func(id model.ID) {
		l.input.Delete(id)
		l.health.report(id.String(), "")
	})
}

// lookup keeps the entry of one object up to date.
type lookup struct {
	*lookups
	budget *namespaceBudget
	id     model.ID

	answered     bool      // The object has an entry.
	refusedSince time.Time // Zero unless the last answer was a 403.
	problem      string
}

func (l *lookup) run(ctx context.Context) {
	for backoff := failureBackoff; ; {
		var pause time.Duration
		version, err := l.read(ctx)
		if err == nil {
			err = l.follow(ctx, version)
		}
		switch {
		case err == nil:
			backoff, pause = failureBackoff, wait.Jitter(retryBackoff.Duration, retryBackoff.Jitter)
		case unreachable(err): // The watches of the other kinds report an outage.
			pause = wait.Jitter(retryBackoff.Cap, retryBackoff.Jitter)
		default:
			pause = backoff.Step()
		}
		if !sleep(ctx, pause) || l.budget.rereads.Wait(ctx) != nil {
			return
		}
	}
}

// read sets the entry if the API server gives a definite answer.
func (l *lookup) read(ctx context.Context) (version string, err error) {
	var credential *model.Credential
	if !l.budget.request(ctx, func() { credential, version, err = l.client.read(ctx, l.id) }) {
		return "", ctx.Err()
	}
	if !apierrors.IsForbidden(err) {
		l.refusedSince = time.Time{}
		if err == nil {
			l.set(ctx, credential)
		} else {
			l.report(ctx, err)
		}
		return version, err
	}
	// A refusal is the operator's choice, and is reported on the objects that refer to this one.
	l.report(ctx, nil)
	if l.refusedSince.IsZero() {
		l.refusedSince = time.Now()
	}
	if !l.answered || time.Since(l.refusedSince) >= refusalGrace {
		l.set(ctx, &model.Credential{Unavailable: fmt.Sprintf("cannot be read, since the control plane has no "+
			"permission to list and watch %ss in namespace %s", l.id.Kind, l.id.Key.Namespace)})
	}
	return "", err
}

// follow applies changes until the object has to be read again.
func (l *lookup) follow(ctx context.Context, version string) (err error) {
	if !l.budget.watches.tryAcquire() {
		l.budget.warnedOfPolling.Do(func() {
			slog.Warn(fmt.Sprintf("more than %d Secrets and ConfigMaps of namespace %s are in use, so the rest are "+
				"polled, and a change to one takes a minute or more to apply", maxNamespaceWatches, l.id.Key.Namespace))
		})
		l.report(ctx, nil)
		sleep(ctx, wait.Jitter(pollInterval, 0.2))
		return nil
	}
	defer l.budget.watches.release()
	var events watch.Interface
	if !l.budget.request(ctx, func() { events, err = l.client.watch(ctx, l.id, version) }) {
		return ctx.Err()
	}
	if l.report(ctx, err); err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() { // It closes when ctx ends.
		switch credential := credentialOf(event.Object); {
		case credential == nil: // An error, such as an expired resourceVersion.
			return nil
		case event.Type == watch.Deleted:
			l.set(ctx, model.NotFound)
		case event.Type != watch.Bookmark:
			l.set(ctx, credential)
		}
	}
	return nil
}

func (l *lookup) set(ctx context.Context, credential *model.Credential) {
	if ctx.Err() == nil {
		l.input.Set(l.id, credential)
		l.answered = true
	}
}

// report records why the entry may be stale. An outage leaves the record as it is.
func (l *lookup) report(ctx context.Context, err error) {
	problem := ""
	if err != nil {
		problem = describeFailure(fmt.Sprintf("%ss in namespace %s", l.id.Kind, l.id.Key.Namespace), err)
	}
	if ctx.Err() == nil && !unreachable(err) && problem != l.problem {
		l.problem = problem
		l.health.report(l.id.String(), problem)
	}
}
