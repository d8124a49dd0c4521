package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	discoveryclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/printable"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// syncPoll is how often to look whether every kind has been listed, or one has failed.
const syncPoll = 10 * time.Millisecond

// cluster reads what the control plane does not.
type cluster struct {
	source     *kube.Source
	core       *coreclient.CoreV1Client
	discovery  *discoveryclient.DiscoveryV1Client
	networking *networkingclient.NetworkingV1Client
	metadata   metadata.Interface
	dynamic    dynamic.Interface
}

// FromCluster reads a mesh from a cluster, once, through the control plane's own source. It writes nothing.
func FromCluster(ctx context.Context, options Options, config *rest.Config) (*World, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	w := options.newWorld()
	source, err := kube.NewSource(config, w.install, w.Inputs)
	if err != nil {
		return nil, err
	}
	source.Once = true
	w.cluster = &cluster{source: source}
	if w.cluster.core, err = coreclient.NewForConfig(config); err == nil {
		w.cluster.networking, err = networkingclient.NewForConfig(config)
	}
	if err == nil {
		w.cluster.discovery, err = discoveryclient.NewForConfig(config)
	}
	if err == nil {
		w.cluster.metadata, err = metadata.NewForConfig(config)
	}
	if err == nil {
		w.cluster.dynamic, err = dynamic.NewForConfig(config)
	}
	if err == nil {
		unread := w.readPlane(ctx) // Whatever keeps it from pods, the source explains it better.
		err = cmp.Or(w.sync(ctx, source), unread)
	}
	if err == nil {
		err = errors.Join(w.readCredentials(ctx), w.readServices(ctx), w.readSurroundings(ctx))
	}
	return w, err
}

// sync fails where the control plane would wait: an answer from part of a mesh would be wrong.
func (w *World) sync(ctx context.Context, source *kube.Source) error {
	watching, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = source.Run(watching) }) // Its failures are its Problems.
	var err error
	for poll := time.Tick(syncPoll); err == nil && len(w.Graph.Unsynced()) > 0; {
		select {
		case <-ctx.Done():
			err = fmt.Errorf("read %s: %w", strings.Join(w.Graph.Unsynced(), ", "), context.Cause(ctx))
		case <-poll:
			if problems := source.Problems(); len(problems) > 0 {
				err = printable.Errors("", problems)
			}
		}
	}
	stop()
	running.Wait()
	w.Graph.Flush()
	for _, resource := range source.Skipped() {
		w.Warnings = append(w.Warnings, "there is no permission to read "+resource+", so they are left out")
		w.Forbidden = append(w.Forbidden, resource)
	}
	return err
}

// readSurroundings reads what only adds notes, so a refusal is a warning.
func (w *World) readSurroundings(ctx context.Context) error {
	var failure error
	readable := func(what, consequence string, err error) bool {
		if apierrors.IsForbidden(err) {
			w.Warnings = append(w.Warnings, "there is no permission to read "+what+", so "+consequence)
		} else if err != nil && !kube.IsGone(err, agentSettings) {
			failure = errors.Join(failure, fmt.Errorf("read %s: %w", what, err))
		}
		return err == nil
	}
	serviceAccounts := corev1.SchemeGroupVersion.WithResource("serviceaccounts")
	accounts, err := w.cluster.metadata.Resource(serviceAccounts).List(ctx, metav1.ListOptions{})
	if readable("ServiceAccounts", "only the ServiceAccounts that pods use are known", err) {
		for i := range accounts.Items {
			w.Accounts[model.KeyOf(&accounts.Items[i])] = true
		}
	}
	policies, err := w.cluster.networking.NetworkPolicies("").List(ctx, metav1.ListOptions{})
	if readable("NetworkPolicies", "a NetworkPolicy that blocks port 15008 is not reported", err) {
		for i := range policies.Items {
			w.NetworkPolicies[model.KeyOf(&policies.Items[i])] = &policies.Items[i]
		}
	}
	for _, namespace := range []string{w.install.Namespace, metav1.NamespaceSystem} {
		settings, err := w.cluster.core.ConfigMaps(namespace).Get(ctx, agentSettings, metav1.GetOptions{})
		if namespace != w.install.Namespace && apierrors.IsForbidden(err) {
			break
		}
		if readable("ConfigMap "+namespace+"/"+agentSettings, "the default enrolment rule is assumed", err) {
			if err := w.setRule(namespace, settings.Data); err != nil {
				return fmt.Errorf("ConfigMap %s/%s: %w", namespace, agentSettings, err)
			}
			break
		}
	}
	w.warnOfLostSettings(ctx)
	return failure
}

// warnOfLostSettings is only a warning, since an uninstall leaves the cluster in the same state.
func (w *World) warnOfLostSettings(ctx context.Context) {
	key, blank := w.install.MeshConfigMap(), false
	w.Graph.Read(func(ctx *krt.Context) {
		mesh, set := w.Inputs.Mesh.Fetch(ctx, key)
		blank = !set || model.Blank(mesh)
	})
	if !blank {
		return
	}
	root, err := w.cluster.core.ConfigMaps(key.Namespace).Get(ctx, model.RootConfigMap, metav1.GetOptions{})
	if err == nil && root.Annotations[w.install.SettingsAnnotation()] != "" {
		w.Warnings = append(w.Warnings, "ConfigMap "+key.String()+" is missing or empty, "+
			"so the default mesh settings are assumed; a running control plane may still use the earlier settings")
	}
}

// podAnnotations reads what the model of a pod leaves out, for one namespace.
func (c *cluster) podAnnotations(ctx context.Context, namespace string) (map[string]map[string]string, error) {
	pods, err := c.metadata.Resource(kinds.Pod.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the pods of namespace %s: %w", namespace, err)
	}
	annotations := map[string]map[string]string{}
	for _, pod := range pods.Items {
		annotations[pod.Name] = pod.Annotations
	}
	return annotations, nil
}
