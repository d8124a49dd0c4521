package ca

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
)

// RunInCluster takes the CA from a Secret and follows it until ctx ends. It makes a self-signed root only when the
// API server says that neither Secret exists. Which Secret is in use is decided once: a change of root is never a
// side effect of one appearing or going.
func (a *Authority) RunInCluster(ctx context.Context, secrets coreclient.SecretInterface, trustDomain string) error {
	var secret *corev1.Secret
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var err error
		if secret, err = findOrCreate(ctx, secrets, trustDomain); ctx.Err() == nil {
			a.complain(err)
		}
		return err == nil, nil
	})
	if secret == nil { // The context has ended.
		return nil
	}
	sink := secretSink{a, model.KeyOf(secret)}
	if err := sink.offer(secret.Data); err != nil {
		return err
	}
	kube.Run(ctx, secrets, kube.Watch[*corev1.Secret, pki.Files]{
		Resource: "secrets", FieldSelector: "metadata.name=" + secret.Name, Sink: sink,
		Convert: func(s *corev1.Secret) (pki.Files, bool) { return s.Data, true },
	})
	return nil
}

func findOrCreate(ctx context.Context, secrets coreclient.SecretInterface, trustDomain string) (*corev1.Secret, error) {
	for _, name := range []string{pki.OperatorSecret, pki.SelfSignedSecret} {
		switch secret, err := secrets.Get(ctx, name, metav1.GetOptions{}); {
		case err == nil:
			return secret, nil
		case !apierrors.IsNotFound(err):
			return nil, fmt.Errorf("read the CA's Secret %s: %w", name, err)
		}
	}
	files, err := newRoot(trustDomain)
	if err != nil {
		return nil, err
	}
	secret, err := secrets.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: pki.SelfSignedSecret}, Type: "istio.io/ca-root", Data: files,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) { // Another replica was first, and its root is the mesh's.
		secret, err = secrets.Get(ctx, pki.SelfSignedSecret, metav1.GetOptions{})
	}
	if err != nil {
		return nil, fmt.Errorf("create the CA's Secret %s: %w", pki.SelfSignedSecret, err)
	}
	return secret, nil
}

type secretSink struct {
	authority *Authority
	key       model.Key
}

func (s secretSink) offer(files pki.Files) error {
	return s.authority.offer("Secret "+s.key.String(), files, s.key.Name == pki.SelfSignedSecret)
}

func (s secretSink) Set(_ model.Key, files pki.Files)    { s.authority.complain(s.offer(files)) }
func (s secretSink) Delete(model.Key)                    { s.Set(s.key, nil) }
func (s secretSink) Replace(all map[model.Key]pki.Files) { s.Set(s.key, all[s.key]) }
