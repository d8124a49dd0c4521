package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/perkey"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	// reviewInterval is the longest that an account which may read Secrets goes without a review.
	reviewInterval = 5 * time.Minute
	// After a refusal or an error, the pause doubles from minReviewRetry to maxReviewRetry. A gateway's Role is often
	// created just after its pod.
	minReviewRetry, maxReviewRetry = time.Second, time.Minute
	// confirmPause comes before the second refusal that it takes to withdraw a permission. An API server that has just
	// started refuses until it has read the Roles.
	confirmPause  = 10 * time.Second
	reviewTimeout = 10 * time.Second
)

// ReviewReaders makes the source fill [model.Inputs.SecretReaders] for the wanted service accounts. An account has no
// entry until the API server has answered for it, and keeps its last one through errors. Call it before the graph first
// runs.
func (s *Source) ReviewReaders(wanted *krt.Collection[model.Key, struct{}]) {
	s.watches = append(s.watches, newReviews(s.mayListSecrets, s.inputs.SecretReaders, &s.Health, wanted).run)
}

// mayListSecrets asks the API server whether a service account may list the Secrets of its own namespace.
func (s *Source) mayListSecrets(ctx context.Context, account model.Key) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	review, err := s.authorization.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + account.Namespace + ":" + account.Name,
			Groups: []string{
				"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated",
			},
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: account.Namespace, Verb: "list", Version: "v1", Resource: "secrets",
			},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return false, err
	}
	if status := review.Status; !status.Allowed && !status.Denied && status.EvaluationError != "" {
		return false, errors.New("an authorizer failed: " + status.EvaluationError)
	}
	return review.Status.Allowed, nil
}

// reviews keeps the entry of each wanted account up to date.
type reviews struct {
	ask     func(context.Context, model.Key) (bool, error)
	input   *krt.Input[model.Key, bool]
	health  *Health
	budgets *budgets
	wanted  *perkey.Runner[model.Key]
}

func newReviews(
	ask func(context.Context, model.Key) (bool, error), input *krt.Input[model.Key, bool], health *Health,
	wanted *krt.Collection[model.Key, struct{}],
) *reviews {
	return &reviews{ask: ask, input: input, health: health, budgets: newBudgets(), wanted: perkey.New(wanted)}
}

func reviewSubject(account model.Key) string { return "ServiceAccount " + account.String() }

func (r *reviews) run(ctx context.Context) {
	r.wanted.Run(ctx, r.follow, func(account model.Key) {
		r.input.Delete(account)
		r.health.report(reviewSubject(account), "")
	})
}

func (r *reviews) follow(ctx context.Context, account model.Key) {
	budget, leave := r.budgets.join(account.Namespace)
	defer leave()
	for retry, wasAllowed := minReviewRetry, false; ; {
		var allowed bool
		var err error
		if !budget.request(ctx, func() { allowed, err = r.ask(ctx, account) }) || ctx.Err() != nil {
			return
		}
		if !unreachable(err) { // The watches report an outage.
			r.health.report(reviewSubject(account), describeReviewFailure(account, err))
		}
		pause := retry
		switch {
		case unreachable(err):
			pause = retryBackoff.Cap
		case err != nil:
			retry = min(2*retry, maxReviewRetry)
		case allowed:
			r.input.Set(account, true)
			wasAllowed, pause, retry = true, reviewInterval, minReviewRetry
		case wasAllowed:
			wasAllowed, pause = false, confirmPause
		default:
			r.input.Set(account, false)
			retry = min(2*retry, maxReviewRetry)
		}
		if !sleep(ctx, wait.Jitter(pause*9/10, 0.1)) || budget.rereads.Wait(ctx) != nil {
			return
		}
	}
}

// describeReviewFailure is empty for a nil error.
func describeReviewFailure(account model.Key, err error) string {
	switch {
	case err == nil:
		return ""
	case apierrors.IsForbidden(err):
		return "missing permission to create subjectaccessreviews.authorization.k8s.io: a gateway is sent the Secret " +
			"of a credentialName only after a review of its service account. Upgrade the istiod chart"
	}
	return fmt.Sprintf("cannot review who may read the Secrets of namespace %s: %v", account.Namespace, err)
}
