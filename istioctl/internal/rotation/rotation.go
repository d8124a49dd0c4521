// Package rotation replaces the mesh's CA without an outage.
//
// All its state is in the CA's Secret, and each step is one conditional write of that, so a run can stop anywhere
// and two cannot undo each other's steps. It enters a stage only when every holder of certificates has shown that it
// would work with a proxy in that stage. The same rule serves both directions.
package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
)

// CA is the mesh's CA, as it was read from its Secret.
type CA struct {
	*pki.Bundle
	// Rotation is nil unless one is in progress, or has been prepared.
	Rotation *pki.Rotation

	cluster *connect.Cluster
	secret  *corev1.Secret
}

// Open reads the Secret that a control plane would choose.
func Open(ctx context.Context, cluster *connect.Cluster) (ca *CA, err error) {
	ca = &CA{cluster: cluster}
	for _, name := range []string{pki.OperatorSecret, pki.SelfSignedSecret} {
		ca.secret, err = cluster.Client.CoreV1().Secrets(cluster.System).Get(ctx, name, metav1.GetOptions{})
		if !kube.IsGone(err, name) {
			break
		}
	}
	if kube.IsGone(err, pki.SelfSignedSecret) {
		return nil, fmt.Errorf("namespace %s has no Secret %s or %s. If the control plane is in another namespace, "+
			"use --istioNamespace", cluster.System,
			pki.OperatorSecret, pki.SelfSignedSecret)
	} else if err != nil {
		return nil, fmt.Errorf("read the CA: %w", err)
	}
	ca.Bundle, err = pki.ParseAnyStrength(ca.secret.Data, ca.selfSigned())
	if err == nil {
		ca.Rotation, err = pki.RotationOf(ca.secret.Data, ca.selfSigned())
	}
	return ca, ca.wrap(err)
}

// Place names the Secret.
func (ca *CA) Place() string { return "Secret " + ca.secret.Namespace + "/" + ca.secret.Name }

func (ca *CA) selfSigned() bool { return ca.secret.Name == pki.SelfSignedSecret }

func (ca *CA) wrap(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", ca.Place(), err)
	}
	return nil
}

// Holders asks the control plane and every proxy what they hold, and compares that with the Secret.
func (ca *CA) Holders(ctx context.Context) ([]Holder, error) {
	return newSurvey(ca.cluster, standard{ca.Bundle, true}).take(ctx)
}

// Prepare makes a rotation to the CA in next, or to a new root if that is nil, unless one is in progress. It stores
// nothing.
func (ca *CA) Prepare(next pki.Files) (err error) {
	switch {
	case ca.Rotation == nil:
		ca.Rotation, err = pki.NewRotation(ca.secret.Data, next, ca.selfSigned())
	case next != nil && !slices.Equal(next[pki.CertFile], ca.Rotation.New[pki.CertFile]):
		err = errors.New("a rotation to another CA is in progress. Run this command without --to to finish it, or " +
			"with --undo to go back")
	}
	return ca.wrap(err)
}

// Options say how far a run goes.
type Options struct {
	Undo bool
	// Until is a stage to stop in, or empty.
	Until pki.Stage
	// Force passes over holders that give no evidence. One that is known to be behind is always waited for.
	Force bool
	// Report is told of each step, and of each change in what is waited for.
	Report func(string)
}

// Describe says what a stage does.
func Describe(stage pki.Stage) string {
	return map[pki.Stage]string{
		pki.Before: "sign with the old CA, and trust only the old root",
		pki.Trust:  "sign with the old CA, and trust both",
		pki.Sign:   "sign with the new CA, and trust both",
		pki.Drop:   "sign with the new CA, and trust only the new root",
	}[stage]
}

// Run takes the rotation to its end, or back to its start, and there deletes the key that is no longer used.
func (ca *CA) Run(ctx context.Context, o Options) error {
	r, path := ca.Rotation, slices.Clone(pki.Stages)
	if o.Undo {
		slices.Reverse(path)
	}
	path = path[slices.Index(path, r.Stage):]
	if o.Until != "" && !slices.Contains(path, o.Until) {
		return fmt.Errorf("the rotation is in the stage %s, which is past %s", r.Stage, o.Until)
	}
	for _, stage := range path[1:] {
		if r.Stage == o.Until {
			break
		}
		if err := ca.step(ctx, o, stage, false); err != nil {
			return err
		}
		o.Report(fmt.Sprintf("✔ Stage %s: %s", stage, Describe(stage)))
	}
	if r.Stage == o.Until {
		return nil
	}
	if err := ca.step(ctx, o, r.Stage, true); err != nil {
		return err
	}
	o.Report("✔ Only " + Fingerprint(ca.Signer) + " is in use now. The other CA's key has been deleted")
	return nil
}

// step enters a stage, or with last ends the rotation in it.
func (ca *CA) step(ctx context.Context, o Options, stage pki.Stage, last bool) error {
	bundle, err := ca.Rotation.Bundle(stage)
	if err != nil {
		return ca.wrap(fmt.Errorf("stage %s: %w", stage, err))
	}
	if err := ca.await(ctx, o, standard{bundle, last}); err != nil {
		return err
	}
	secret := ca.secret.DeepCopy()
	if last {
		secret.Data, err = ca.Rotation.Finish(secret.Data)
		if !o.Undo { // kubectl apply keeps a copy of the whole Secret there, and so of the old key.
			delete(secret.Annotations, corev1.LastAppliedConfigAnnotation)
		}
	} else {
		secret.Data, err = ca.Rotation.Enter(secret.Data, stage)
	}
	if err == nil {
		secret, err = ca.cluster.Client.CoreV1().Secrets(secret.Namespace).Update(ctx, secret, metav1.UpdateOptions{})
	}
	if apierrors.IsConflict(err) {
		err = errors.New("someone else changed the CA's Secret during this run. Check istioctl x ca status, and run " +
			"this command again")
	}
	if err != nil {
		return ca.wrap(err)
	}
	ca.secret, ca.Bundle, ca.Rotation.Stage = secret, bundle, stage
	return nil
}

func (ca *CA) await(ctx context.Context, o Options, s standard) error {
	survey := newSurvey(ca.cluster, s)
	var reported string
	for pause := 200 * time.Millisecond; ; pause = min(pause*3/2, 15*time.Second) {
		holders, err := survey.take(ctx)
		awaited, unknown := classifyHolders(holders, o.Force)
		switch {
		case ctx.Err() != nil: // An interrupted survey is no evidence.
			return stopped(ctx, reported)
		case err != nil: // A wait of hours has to survive an API server's restart.
			awaited = []string{err.Error()}
		case len(unknown) > 0 && !o.Force:
			return fmt.Errorf(
				"cannot check the certificates of %s. Make sure yourself that they have renewed their certificates "+
					"and roots, and then add --force. Add --until too, to take one stage at a time", abridge(unknown))
		case len(awaited) == 0:
			if len(unknown) > 0 {
				o.Report("Forced: continuing without checking " + abridge(unknown))
			}
			return nil
		}
		if text := abridge(awaited); text != reported {
			reported = text
			o.Report("Waiting for " + text)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return stopped(ctx, reported)
		}
	}
}

func stopped(ctx context.Context, awaited string) error {
	return fmt.Errorf("stopped (%w) while waiting for %s. It is safe to stay in this stage; run the same command to "+
		"continue", context.Cause(ctx), awaited)
}

// classifyHolders names the holders that are worth waiting for, and those that will give no evidence or are to be
// passed over.
func classifyHolders(holders []Holder, force bool) (awaited, unknown []string) {
	for _, h := range holders {
		name := h.Kind + " " + h.Name
		switch {
		case h.NoEvidence != "" && (force || h.Kind == kindClient):
			unknown = append(unknown, fmt.Sprintf("%s (%s)", name, h.NoEvidence))
		case h.NoEvidence != "":
			awaited = append(awaited,
				fmt.Sprintf("%s, which cannot be checked (%s; --force skips it)", name, h.NoEvidence))
		case !h.RenewsBy.IsZero():
			awaited = append(awaited,
				fmt.Sprintf("%s (%s; renews by %s)", name, h.Behind, h.RenewsBy.Local().Format(time.DateTime)))
		case h.Behind != "":
			awaited = append(awaited, fmt.Sprintf("%s (%s)", name, h.Behind))
		}
	}
	return awaited, unknown
}

func abridge(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
