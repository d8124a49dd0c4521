package roots

import (
	"bytes"
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// injectorBundles keeps the roots in the injectors that call this revision: the gateway injectors of our charts, and
// the sidecar injectors of Istio's. Our chart grants no right to list them if gateway injection is turned off.
func (w writer) injectorBundles(roots Publisher) {
	type configuration = *admissionv1.MutatingWebhookConfiguration
	existing := leader.NewInput(w.Writers, "injectors", leader.SameVersion[configuration])
	todo := krt.Map("injectors to write", existing.Collection, krt.Same,
		func(ctx *krt.Context, _ model.Key, current configuration) (configuration, bool) {
			pem, known := roots.serving.Fetch(ctx, model.Key{})
			wanted, differs := current.DeepCopy(), false
			for i := range wanted.Webhooks {
				if client := &wanted.Webhooks[i].ClientConfig; !bytes.Equal(client.CABundle, []byte(pem)) {
					client.CABundle, differs = []byte(pem), true
				}
			}
			return wanted, known && differs
		})
	client := w.Client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	follow := leader.AfterList(w.Writers, client, kube.Watch[configuration, configuration]{
		Resource: "mutatingwebhookconfigurations", Sink: existing,
		Convert: func(c configuration) (configuration, bool) {
			return c, (c.Labels["app"] == "gateway-injector" || c.Labels["app"] == "sidecar-injector") &&
				c.Labels[config.LabelRevision] == w.Mesh.Settings.Revision
		},
	}, leader.Drain(w.Writers, "MutatingWebhookConfiguration", todo,
		func(ctx context.Context, _ model.Key, wanted configuration) error {
			_, err := client.Update(ctx, wanted.DeepCopy(), metav1.UpdateOptions{FieldManager: leader.FieldManager})
			return leader.IgnoreOutdated(err)
		}))
	w.Add(func(ctx context.Context) {
		var err error
		_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			_, err = client.List(ctx, metav1.ListOptions{Limit: 1})
			return err == nil || apierrors.IsForbidden(err), nil
		})
		if err == nil {
			follow(ctx)
		}
	})
}
