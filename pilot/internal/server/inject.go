package server

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
)

// proxyMesh returns what the injector puts into the pod of a gateway.
func (s *server) proxyMesh(ctx context.Context) (proxypod.Mesh, error) {
	if s.proxyValues == nil {
		return proxypod.Mesh{}, errors.New("this control plane serves a folder, and knows no image for proxies")
	}
	// Until the first sync, the settings are only defaults.
	select {
	case <-s.mesh.Graph.Synced():
	default:
		return proxypod.Mesh{}, fmt.Errorf("the control plane is not ready: %s", strings.Join(s.unready(), "; "))
	}
	values, err := s.proxyValues.read(ctx)
	settings := s.settings.Load()
	return proxypod.Mesh{
		Install: s.install, Settings: settings.Mesh, Network: settings.Network, Values: values,
		RootConfigMap: s.rootConfigMap,
	}, err
}

// valuesReader reads the chart's values for each injection, since gateways start seldom and only the leader watches
// them. Anyone may call the webhook, so there is one read at a time, which answers all who asked before it began.
type valuesReader struct {
	install model.Install
	client  corev1client.ConfigMapInterface

	mu     sync.Mutex
	began  time.Time
	values *proxypod.Values
	err    error
}

func (r *valuesReader) read(ctx context.Context) (*proxypod.Values, error) {
	asked := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.began.After(asked) {
		return r.values, r.err
	}
	r.began = time.Now()
	// Others may share the answer, so it must not end with its caller.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*time.Second)
	defer cancel()
	var failure error
	r.values, r.err = proxypod.FindValues(r.install, func(key model.Key) (*corev1.ConfigMap, bool) {
		// The chart grants list, and not get.
		list, err := r.client.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + key.Name})
		if err != nil {
			failure = fmt.Errorf("read ConfigMap %s: %w", key, err)
		}
		if failure != nil || len(list.Items) == 0 {
			return nil, false
		}
		return &list.Items[0], true
	})
	if failure != nil {
		r.values, r.err = nil, failure
	}
	return r.values, r.err
}
