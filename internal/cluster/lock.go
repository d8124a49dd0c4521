package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// The lock is one for the whole cluster, because installations share the agent, ztunnel and the CRDs.
const (
	LockNamespace = metav1.NamespaceSystem
	LockName      = "mizzen-install"

	// A holder gives up well before another may take its place.
	lockDuration = 15 * time.Second
	lockGiveUp   = 10 * time.Second
	lockRenewal  = 2 * time.Second
)

// Locked runs work while no other run does. The context of work ends if the lock is lost. A lock whose holder has
// died is taken once it has been seen unrenewed for its duration, which needs no agreement between clocks.
func (c *Client) Locked(ctx context.Context, holder string, wait Wait, work func(context.Context) error) error {
	lease, err := c.acquire(ctx, holder, wait)
	if err != nil {
		return fmt.Errorf("take Lease %s/%s: %w", LockNamespace, LockName, err)
	}
	held, cancel := context.WithCancelCause(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		cancel(c.renew(held, lease))
	}()
	err = work(held)
	if err != nil && held.Err() != nil {
		err = context.Cause(held)
	}
	cancel(nil)
	<-renewing

	// If this fails, the lock expires.
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), lockGiveUp)
	defer stop()
	_ = c.Typed.CoordinationV1().Leases(LockNamespace).
		Delete(ctx, LockName, *metav1.NewPreconditionDeleteOptions(string(lease.UID)))
	return err
}

// acquire creates the Lease. Each holder has one of its own, so the UID says whose it is.
func (c *Client) acquire(ctx context.Context, holder string, wait Wait) (*coordinationv1.Lease, error) {
	leases := c.Typed.CoordinationV1().Leases(LockNamespace)
	var mine *coordinationv1.Lease
	create := func(ctx context.Context) (err error) {
		mine, err = leases.Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: LockName},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: &holder, LeaseDurationSeconds: new(int32(lockDuration.Seconds())),
				RenewTime: new(metav1.NowMicro()),
			},
		}, metav1.CreateOptions{})
		return err
	}
	if err := create(ctx); !apierrors.IsAlreadyExists(err) {
		return mine, err
	}
	var seenVersion string
	var seenAt time.Time
	wait.Timeout = max(wait.Timeout, 2*lockDuration)
	err := wait.Until(ctx, func(ctx context.Context) (string, error) {
		theirs, err := leases.Get(ctx, LockName, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "", create(ctx)
		} else if err != nil {
			return "", err
		}
		if theirs.ResourceVersion != seenVersion {
			seenVersion, seenAt = theirs.ResourceVersion, time.Now()
		}
		if time.Since(seenAt) > time.Duration(ptr.Deref(theirs.Spec.LeaseDurationSeconds, 0))*time.Second {
			err = leases.Delete(ctx, LockName, *metav1.NewRVDeletionPrecondition(seenVersion))
		}
		return "another istioctl run holds the lock: " + ptr.Deref(theirs.Spec.HolderIdentity, "unknown"), err
	})
	return mine, err
}

// renew keeps the lease until ctx ends, or returns why it could not.
func (c *Client) renew(ctx context.Context, lease *coordinationv1.Lease) error {
	for renewed := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(lockRenewal):
		}
		began := time.Now()
		// A UID cannot change, so naming it makes the patch fail on another's Lease.
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"renewTime":%q}}`, lease.UID,
			began.UTC().Format(metav1.RFC3339Micro))
		attempt, cancel := context.WithDeadline(ctx, renewed.Add(lockGiveUp))
		_, err := c.Typed.CoordinationV1().Leases(LockNamespace).
			Patch(attempt, LockName, types.MergePatchType, patch, metav1.PatchOptions{})
		expired := errors.Is(attempt.Err(), context.DeadlineExceeded)
		cancel()
		switch {
		case err == nil:
			renewed = began
		case expired || apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsInvalid(err):
			return fmt.Errorf("lost Lease %s/%s: %w", LockNamespace, LockName, err)
		}
	}
}
