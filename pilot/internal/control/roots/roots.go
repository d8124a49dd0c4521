// Package roots publishes the CA's root certificates: in a ConfigMap in each namespace, for proxies, and in the
// caBundle of webhook configurations, for the API server.
package roots

import (
	"bytes"
	"context"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	rootKey     = "root-cert.pem"
	configLabel = "istio.io/config"
	// defaultValidator is the webhook for objects that name no revision. It is ours if it carries our revision.
	defaultValidator = "istiod-default-validator"
)

// noProxies are namespaces in which no proxy ever runs.
var noProxies = []string{"kube-public", "kube-node-lease", "local-path-storage"}

type writer struct{ *leader.Writers }

// Publisher is how the server tells the writers what to publish.
type Publisher struct {
	mesh, serving *krt.Input[model.Key, string]
	called        *krt.Input[model.Key, bool]
}

// SetMeshRoots gives the CA's roots, in PEM, for the ConfigMaps.
func (p Publisher) SetMeshRoots(pem string) { p.mesh.Set(model.Key{}, pem) }

// SetServingRoots gives those of the control plane's own certificate, for the webhooks.
func (p Publisher) SetServingRoots(pem string) { p.serving.Set(model.Key{}, pem) }

// WebhookCalled says that the API server has reached the webhook.
func (p Publisher) WebhookCalled() { p.called.Set(model.Key{}, true) }

// Register adds the writers that publish the CA's roots: in the named ConfigMap of each namespace, and in the named
// ValidatingWebhookConfiguration. An empty name turns that writer off.
func Register(writers *leader.Writers, configMap, webhook string) Publisher {
	w := writer{writers}
	p := Publisher{
		leader.NewInput(w.Writers, "CA roots", krt.Same[string]),
		leader.NewInput(w.Writers, "serving roots", krt.Same[string]),
		leader.NewInput(w.Writers, "webhook called", krt.Same[bool]),
	}
	if configMap != "" {
		w.rootConfigMaps(p.mesh.Collection, configMap)
	}
	if webhook != "" {
		w.webhookBundles(p, webhook)
		w.injectorBundles(p)
	}
	return p
}

func (w writer) rootConfigMaps(roots *krt.Collection[model.Key, string], name string) {
	existing := leader.NewInput(w.Writers, "root ConfigMaps", leader.SameVersion[*corev1.ConfigMap])
	todo := krt.Map("root ConfigMaps to write", w.Mesh.Namespaces.Collection, krt.Same,
		func(ctx *krt.Context, namespace model.Key, _ model.Namespace) (*corev1.ConfigMap, bool) {
			pem, known := roots.Fetch(ctx, model.Key{})
			// ztunnel runs in the system namespace, whatever the discovery selectors say.
			inMesh := namespace.Name == w.Mesh.Settings.Namespace || w.Mesh.Settings.Discovers(ctx, namespace.Name)
			if !known || !inMesh || slices.Contains(noProxies, namespace.Name) {
				return nil, false
			}
			wanted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: name}}
			annotation, note := w.Mesh.Settings.SettingsAnnotation(), ""
			if namespace.Name == w.Mesh.Settings.Namespace {
				if mesh, _ := w.Mesh.Mesh.Fetch(ctx, w.Mesh.Settings.MeshConfigMap()); model.HasSettings(mesh) {
					note = mesh.TrustDomain
				}
			}
			if current, exists := existing.Fetch(ctx, model.KeyOf(wanted)); exists {
				if current.Data[rootKey] == pem && current.Labels[configLabel] == "true" &&
					current.Annotations[annotation] == note {
					return nil, false
				}
				wanted = current.DeepCopy()
			}
			delete(wanted.Annotations, annotation)
			if note != "" {
				metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, annotation, note)
			}
			metav1.SetMetaDataLabel(&wanted.ObjectMeta, configLabel, "true")
			if wanted.Data == nil {
				wanted.Data = map[string]string{}
			}
			wanted.Data[rootKey] = pem
			return wanted, true
		})
	job := leader.Drain(w.Writers, "the root ConfigMap of namespace", todo,
		func(ctx context.Context, _ model.Key, wanted *corev1.ConfigMap) (err error) {
			client := w.Client.CoreV1().ConfigMaps(wanted.Namespace)
			if wanted.ResourceVersion == "" {
				_, err = client.Create(ctx, wanted.DeepCopy(), metav1.CreateOptions{FieldManager: leader.FieldManager})
			} else {
				_, err = client.Update(ctx, wanted.DeepCopy(), metav1.UpdateOptions{FieldManager: leader.FieldManager})
			}
			if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				return nil
			}
			return leader.IgnoreOutdated(err)
		})
	w.Add(leader.AfterList(w.Writers, w.Client.CoreV1().ConfigMaps(""),
		kube.Watch[*corev1.ConfigMap, *corev1.ConfigMap]{
			Resource: "configmaps", FieldSelector: "metadata.name=" + name, Sink: existing,
			Convert: func(c *corev1.ConfigMap) (*corev1.ConfigMap, bool) { return c, true },
		}, job))
}

// webhookBundles also makes the webhook fail closed, once the API server has been seen to reach it. Where a firewall
// is in the way, that would block every edit of a policy.
func (w writer) webhookBundles(roots Publisher, name string) {
	type configuration = *admissionv1.ValidatingWebhookConfiguration
	existing := leader.NewInput(w.Writers, "validating webhooks", leader.SameVersion[configuration])
	todo := krt.Map("validating webhooks to write", existing.Collection, krt.Same,
		func(ctx *krt.Context, _ model.Key, current configuration) (configuration, bool) {
			pem, known := roots.serving.Fetch(ctx, model.Key{})
			called, _ := roots.called.Fetch(ctx, model.Key{})
			fixed := current.Annotations[model.AnnotationFixedFailurePolicy] != ""
			wanted, differs := current.DeepCopy(), false
			for i := range wanted.Webhooks {
				hook := &wanted.Webhooks[i]
				if !bytes.Equal(hook.ClientConfig.CABundle, []byte(pem)) {
					hook.ClientConfig.CABundle, differs = []byte(pem), true
				}
				if called && !fixed && hook.FailurePolicy != nil && *hook.FailurePolicy != admissionv1.Fail {
					hook.FailurePolicy, differs = new(admissionv1.Fail), true
				}
			}
			return wanted, known && differs
		})
	client := w.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	job := leader.Drain(w.Writers, "ValidatingWebhookConfiguration", todo,
		func(ctx context.Context, _ model.Key, wanted configuration) error {
			_, err := client.Update(ctx, wanted.DeepCopy(), metav1.UpdateOptions{FieldManager: leader.FieldManager})
			return leader.IgnoreOutdated(err)
		})
	w.Add(leader.AfterList(w.Writers, client, kube.Watch[configuration, configuration]{
		Resource: "validatingwebhookconfigurations", Sink: existing,
		Convert: func(c configuration) (configuration, bool) {
			return c, c.Name == name ||
				c.Name == defaultValidator && c.Labels[config.LabelRevision] == w.Mesh.Settings.Revision
		},
	}, job))
}
