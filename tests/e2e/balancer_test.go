//go:build e2e

package e2e

import (
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
)

// assignLoadBalancers stands in for a cloud until the test ends. Each LoadBalancer Service gets its cluster IP as its
// address, since the nodes can reach that.
func assignLoadBalancers(t *testing.T) {
	ctx := t.Context()
	assign := func(object any) {
		service := object.(*corev1.Service)
		if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
			return
		}
		patch := fmt.Appendf(nil, `{"status": {"loadBalancer": {"ingress": [{"ip": %q, "ipMode": "Proxy"}]}}}`,
			service.Spec.ClusterIP)
		if _, err := client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.MergePatchType, patch,
			metav1.PatchOptions{}, "status"); err != nil && ctx.Err() == nil && !apierrors.IsNotFound(err) {
			t.Errorf("assign a load balancer to %s: %v", service.Name, err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "services", "", fields.Everything()),
		ObjectType:    &corev1.Service{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: assign, UpdateFunc: func(_, object any) { assign(object) },
		},
	})
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(ctx) })
	t.Cleanup(running.Wait)
}
