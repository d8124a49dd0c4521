package authn

import (
	"context"
	"encoding/base64"
	"fmt"
	"testing"
	"testing/synctest"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type silentServer struct{}

func (silentServer) Create(ctx context.Context, _ *authenticationv1.TokenReview, _ metav1.CreateOptions) (*authenticationv1.TokenReview, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func token(signature int) string {
	return fmt.Sprintf("header.%s.%d", base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 99999999999}`)), signature)
}

func TestOnlySoManyCallersWaitForAReview(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, outcomes := NewReviewer(silentServer{}, []string{"istio-ca"}), make(chan codes.Code)
		check := func(caller int) {
			_, err := r.Check(t.Context(), token(caller))
			outcomes <- status.Code(err)
		}
		for caller := range maxWaiting + 1 {
			go check(caller)
		}
		if first := <-outcomes; first != codes.ResourceExhausted {
			t.Errorf("the first answer is %v, want the refusal of the one too many", first)
		}
		for range maxWaiting {
			<-outcomes
		}
		go check(0)
		if later := <-outcomes; later != codes.Unavailable {
			t.Errorf("a later caller gets %v, want it to have waited", later)
		}
	})
}
