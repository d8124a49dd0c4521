package main

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const system = "istio-system"

// seedSecure adds a pod for each proxy's token to be bound to.
func seedSecure(ctx context.Context, b *bench) error {
	b.store.PutBuiltIn("serviceaccounts", &corev1.ServiceAccount{ObjectMeta: meta(system, "ztunnel", nil)})
	for i := range b.clients {
		b.store.PutBuiltIn("pods", &corev1.Pod{ObjectMeta: meta(system, fmt.Sprint("ztunnel-", i), nil), Spec: corev1.PodSpec{
			ServiceAccountName: "ztunnel", Containers: []corev1.Container{{Name: "istio-proxy", Image: "ztunnel"}},
		}})
	}
	return seedSteady(ctx, b)
}

// secure is what a replica meets when another has died: every proxy at once, over TLS, with a token that it has never
// seen and a list of all that the proxy holds.
func (t *trial) secure(ctx context.Context) error {
	root, err := t.Typed.CoreV1().Secrets(system).Get(ctx, "istio-ca-secret", metav1.GetOptions{})
	if err != nil {
		return err
	}
	var credentials [][]grpc.DialOption
	for i := range t.clients {
		issued, err := t.Typed.CoreV1().ServiceAccounts(system).CreateToken(ctx, "ztunnel", &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
			Audiences: []string{"istio-ca"}, BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: fmt.Sprint("ztunnel-", i)},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		credentials = append(credentials, harness.Secure(string(root.Data["ca-cert.pem"]), issued.Status.Token))
	}
	if err := t.timed("All proxies reconnect over TLS", func() error { return t.connect(ctx, wave{true, credentials}) }); err != nil {
		return err
	}
	t.calm()
	defer t.notePeak()
	return t.churn(ctx, "Lone change", spread(t.pods, 0, loneChanges), 3)
}
