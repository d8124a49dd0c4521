// Package connect finds the mesh's pods, and reaches their ports through the API server.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	// ProxyAdminPort is the admin port of ztunnel and of Envoy.
	ProxyAdminPort = 15000
	// MaxForwards bounds the port-forwards that a command has open at once.
	MaxForwards = 16
	// PodTimeout keeps one pod that does not answer from using up the time of the rest.
	PodTimeout = 10 * time.Second
)

// Cluster is a cluster with a mesh in it.
type Cluster struct {
	Client kubernetes.Interface
	// System is the control plane's namespace.
	System string
	config *rest.Config
}

// New returns a Cluster. It makes no request.
func New(config *rest.Config, system string) (*Cluster, error) {
	client, err := kubernetes.NewForConfig(config)
	return &Cluster{Client: client, System: system, config: config}, err
}

// Config returns the configuration of the cluster's clients.
func (c *Cluster) Config() *rest.Config { return c.config }

// Revision returns the revision of a control plane's pod.
func Revision(pod *corev1.Pod) string { return cmp.Or(pod.Labels[config.LabelRevision], "default") }

// ControlPlanes returns the ready pods of one revision of the control plane, or of all. It is an error if there are
// none.
func (c *Cluster) ControlPlanes(ctx context.Context, revision string) ([]corev1.Pod, error) {
	pods, err := c.Client.CoreV1().Pods(c.System).List(ctx, metav1.ListOptions{LabelSelector: "app=istiod"})
	if err != nil {
		return nil, fmt.Errorf("look for the control plane: %w", err)
	}
	ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		return !IsReady(&pod) || revision != "" && Revision(&pod) != revision
	})
	if len(ready) == 0 && revision != "" {
		return nil, fmt.Errorf("no istiod pod of revision %s is ready in namespace %s. Run istioctl x check to see why",
			revision, c.System)
	} else if len(ready) == 0 {
		return nil, fmt.Errorf("no istiod pod is ready in namespace %s. Run istioctl x check to see why", c.System)
	}
	return ready, nil
}

// IsReady reports whether a pod is ready and is not being deleted.
func IsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Forward calls use with a loopback address that leads to a port of the pod until use returns.
func (c *Cluster) Forward(ctx context.Context, pod *corev1.Pod, port int, use func(address string) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("pod %s.%s, port %d: %w", pod.Name, pod.Namespace, port, err)
		}
	}()
	url := c.Client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return err
	}
	// As kubectl does: WebSockets pass more proxies, and older servers have only SPDY.
	tunnel, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.config)
	if err != nil {
		return err
	}
	dialer := portforward.NewFallbackDialerForStreaming(tunnel,
		spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, url),
		func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })

	stop, ready, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	defer close(stop)
	forwarder, err := portforward.NewOnAddressesForStreaming(dialer, []string{"127.0.0.1"},
		[]string{fmt.Sprint(":", port)}, stop, ready, io.Discard, io.Discard)
	if err != nil {
		return err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ready:
	case err := <-ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return err
	}
	return use(net.JoinHostPort("127.0.0.1", strconv.Itoa(int(ports[0].Local))))
}

// StatusError is a pod's answer with a status other than 200.
type StatusError struct{ Request, Status, Body string }

func (e *StatusError) Error() string { return e.Request + ": " + e.Status + ": " + e.Body }

// HTTP makes a request to a port of the pod, and returns the body of a successful response.
func (c *Cluster) HTTP(ctx context.Context, pod *corev1.Pod, port int, method, path string) ([]byte, error) {
	return c.LimitedHTTP(ctx, pod, port, method, path, math.MaxInt64)
}

// LimitedHTTP is [Cluster.HTTP], and fails if the body has more than limit bytes.
func (c *Cluster) LimitedHTTP(
	ctx context.Context, pod *corev1.Pod, port int, method, path string, limit int64,
) (body []byte, err error) {
	err = c.Forward(ctx, pod, port, func(address string) error {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+address+path, nil)
		if err != nil {
			return err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, limit))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return fmt.Errorf("%s %s: the answer is larger than the limit of %d MiB", method, path, limit>>20)
		}
		if err == nil && response.StatusCode != http.StatusOK {
			err = &StatusError{method + " " + path, response.Status, strings.TrimSpace(string(body))}
		}
		return err
	})
	return body, err
}
