package installer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/internal/tree"
)

const (
	labelPartOf = "app.kubernetes.io/part-of"
	helmRelease = "meta.helm.sh/release-name"
)

// isIstios reports whether Istio's charts made the object, through its istioctl or through Helm.
func isIstios(object *unstructured.Unstructured) bool {
	return object != nil && object.GetLabels()[labelPartOf] == "istio"
}

// istioKinds are those that Istio's charts render, but for CRDs.
var istioKinds = []cluster.Ref{
	{Group: appsv1.GroupName, Kind: "Deployment"}, {Group: appsv1.GroupName, Kind: "DaemonSet"},
	{Kind: "Service"}, {Kind: "ConfigMap"}, {Kind: "ServiceAccount"}, {Kind: "ResourceQuota"},
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}, {Group: "policy", Kind: "PodDisruptionBudget"},
	{Group: "networking.k8s.io", Kind: "NetworkPolicy"},
	{Group: defaultValidator.Group, Kind: "MutatingWebhookConfiguration"},
	{Group: defaultValidator.Group, Kind: defaultValidator.Kind},
	{Group: rbacv1.GroupName, Kind: "Role"}, {Group: rbacv1.GroupName, Kind: "RoleBinding"},
	{Group: rbacv1.GroupName, Kind: "ClusterRole"}, {Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"},
}

// planTakeover describes what the plan does to Istio's installation, if it replaces any of that, and refuses it if
// something in use would stop working.
func (i *Installer) planTakeover(ctx context.Context, p *Plan) error {
	t := &installapi.Takeover{From: "Istio, installed by istioctl"}
	var releases []string
	for _, write := range p.writes {
		if write.fromIstio() {
			t.Replaced = append(t.Replaced, write.ref.String())
			write.Notes = append(write.Notes, "taken over from Istio")
			if release := write.live.GetAnnotations()[helmRelease]; release != "" {
				releases = append(releases, release)
			}
		}
	}
	if len(t.Replaced) == 0 {
		return nil
	}
	p.Takeover = t
	releases = slices.Compact(slices.Sorted(slices.Values(releases)))
	if len(releases) > 0 {
		t.From = "Istio, installed by Helm as " + strings.Join(releases, ", ")
		p.Warnings = append(p.Warnings,
			"Istio's Helm releases are kept, so that you can go back. Running helm upgrade on one restores Istio, "+
				"and helm uninstall may delete Mizzen's objects")
	}

	var theirs []*unstructured.Unstructured
	for _, kind := range istioKinds {
		if err := i.client.Each(ctx, kind, labelPartOf+"=istio", func(object *unstructured.Unstructured) {
			theirs = append(theirs, object)
		}); err != nil {
			return err
		}
	}
	for _, object := range theirs {
		if ref := cluster.RefOf(object); find(p.writes, ref) == nil && isOfGateway(object) {
			// Users are told that they may delete what is left, and these still carry traffic.
			if ref.Group == appsv1.GroupName {
				t.Kept = append(t.Kept, fmt.Sprintf("the gateway in %s, with its other objects", ref))
			}
		} else if find(p.writes, ref) == nil {
			t.Left = append(t.Left, ref.String())
			if isControlPlane(object) {
				p.Warnings = append(p.Warnings,
					fmt.Sprintf("%s belongs to Istio, and keeps running. To replace it, install Mizzen with the same "+
						"revision", ref))
			}
		}
	}
	if err := p.compareSettings(theirs); err != nil {
		return err
	}
	for _, survey := range []func(context.Context, *Plan) error{
		i.keepRoot, i.countObjects, i.surveyMesh, i.surveyClusters, i.surveyPods, i.surveyVersions,
	} {
		if err := survey(ctx, p); err != nil {
			return fmt.Errorf("examine Istio's mesh: %w", err)
		}
	}
	if len(t.Unimplemented) > 0 {
		p.refuse("the mesh uses features that Mizzen does not implement: %s", strings.Join(t.Unimplemented, "; "))
	}
	return nil
}

func (s *step) fromIstio() bool { return !s.ref.IsCRD() && isIstios(s.live) }

func isControlPlane(object *unstructured.Unstructured) bool {
	return object.GetKind() == "Deployment" && object.GetLabels()["app"] == "istiod"
}

// addUnimplemented records a feature that Mizzen does not implement, if anything uses it.
func addUnimplemented(t *installapi.Takeover, what string, users ...string) {
	if len(users) > 0 {
		t.Unimplemented = append(t.Unimplemented, what+": "+abridge(users))
	}
}

// keepRoot makes sure that our control plane would sign with a root that the proxies trust.
func (i *Installer) keepRoot(ctx context.Context, p *Plan) error {
	if slices.ContainsFunc(p.writes, func(s *step) bool { return isControlPlane(s.desired) && !hasCA(s.desired) }) {
		p.Takeover.Kept = append(p.Takeover.Kept, "the external CA")
		return nil
	}
	core, namespace := i.client.Typed.CoreV1(), p.intent.namespace
	published, err := core.ConfigMaps(namespace).Get(ctx, model.RootConfigMap, metav1.GetOptions{})
	if kube.IsGone(err, model.RootConfigMap) {
		return nil // Istio's control plane never ran, so no proxy trusts anything.
	} else if err != nil {
		return err
	}
	var secret *corev1.Secret
	for _, name := range []string{pki.OperatorSecret, pki.SelfSignedSecret} {
		secret, err = core.Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
		if !kube.IsGone(err, name) {
			break
		}
	}
	if kube.IsGone(err, pki.SelfSignedSecret) {
		p.refuse("%s has no Secret %s or %s, so Mizzen would make a root that no proxy trusts", namespace,
			pki.OperatorSecret, pki.SelfSignedSecret)
		return nil
	} else if err != nil {
		return err
	}
	where := "Secret " + namespace + "/" + secret.Name
	bundle, err := pki.Parse(secret.Data, secret.Name == pki.SelfSignedSecret)
	switch {
	case err != nil:
		p.refuse("Mizzen could not use the CA in %s: %v", where, err)
	case !containsCertificate(published.Data[pki.RootFile], bundle.Root):
		p.refuse("Mizzen would sign with the CA in %s, whose root the proxies do not trust", where)
	default:
		p.Takeover.Kept = append(p.Takeover.Kept,
			fmt.Sprintf("the root in %s, valid until %s", where, bundle.Root.NotAfter.Format(time.DateOnly)))
	}
	if len(secret.Data[pki.CRLFile]) > 0 {
		addUnimplemented(p.Takeover, "revocation lists", where)
	}
	return nil
}

func containsCertificate(text string, certificate *x509.Certificate) bool {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if bytes.Equal(block.Bytes, certificate.Raw) {
			return true
		}
	}
	return false
}

// handBackName is the DaemonSet that takes our rules off the nodes once Istio's agent is back.
const handBackName = "mizzen-hand-back"

// planHandBack is for an agent's DaemonSet that Istio has replaced. Our rules are still in the pods, beside Istio's,
// and would stay after the proxy of a pod that leaves the mesh has gone. The stored DaemonSet has the image and the
// rights that it takes to remove them.
func (p *Plan) planHandBack(stored, live *unstructured.Unstructured) error {
	agent, err := cluster.As[appsv1.DaemonSet](stored)
	if err != nil || !(daemon{agent}).isAgent() {
		return err
	}
	template := tree.Get[tree.Map](stored.DeepCopy().Object, "spec", "template")
	labels, pod := tree.Get[tree.Map](template, "metadata", "labels"), tree.Get[tree.Map](template, "spec")
	labels["k8s-app"] = handBackName
	// On the node's network its ports would clash with the agent's.
	delete(pod, "hostNetwork")
	delete(pod, "dnsPolicy")
	delete(tree.Get[tree.Map](template, "metadata"), "annotations")
	for _, container := range tree.Get[[]any](pod, "containers") {
		if fields, _ := container.(tree.Map); fields["name"] == "install-cni" {
			fields["args"] = []any{"hand-back"}
		}
	}
	p.istioAgent, p.cleaner = live, &unstructured.Unstructured{Object: tree.Map{
		"apiVersion": "apps/v1", "kind": "DaemonSet",
		"metadata": tree.Map{"name": handBackName, "namespace": agent.Namespace},
		"spec": tree.Map{
			"selector": tree.Map{"matchLabels": tree.Map{"k8s-app": handBackName}}, "template": template,
		},
	}}
	p.Warnings = append(p.Warnings,
		fmt.Sprintf("Istio runs the mesh again, so its objects are kept. %s runs briefly to remove Mizzen's rules "+
			"from the nodes",
			cluster.RefOf(p.cleaner)))
	return nil
}

func (r *run) handBack(ctx context.Context, wait cluster.Wait) error {
	wait.EveryNode = true
	err := r.client.Ready(ctx, cluster.RefOf(r.plan.istioAgent), wait)
	if err == nil {
		_, err = r.client.Apply(ctx, r.plan.cleaner, cluster.Real)
		if err == nil {
			err = r.client.Ready(ctx, cluster.RefOf(r.plan.cleaner), wait)
		}
	}
	if err != nil && ctx.Err() == nil && r.plan.intent.options.Force {
		r.progress.Warn("continuing because of --force. A pod that still has Mizzen's rules needs a restart if it " +
			"ever leaves the mesh: " +
			err.Error())
		err = nil
	}
	return cmp.Or(err, r.stopHandBack(ctx, r.plan.cleaner.GetNamespace(), wait))
}

// stopHandBack also comes before a new agent, whose rules a hand-back that was interrupted would remove.
func (r *run) stopHandBack(ctx context.Context, namespace string, wait cluster.Wait) error {
	live, err := r.client.Get(ctx,
		cluster.Ref{Group: appsv1.GroupName, Kind: "DaemonSet", Namespace: namespace, Name: handBackName})
	if err != nil || live == nil {
		return err
	}
	return r.pruning("", []*step{{live: live}}).work(ctx, wait)
}
