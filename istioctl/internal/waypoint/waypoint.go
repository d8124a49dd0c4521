// Package waypoint makes, finds and removes the Gateways that are waypoints.
package waypoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	fieldManager = "istioctl"
	portHBONE    = 15008
	pollInterval = 500 * time.Millisecond
)

var (
	gateways   = schema.GroupVersion(gatewayv1.GroupVersion).WithResource("gateways")
	classes    = schema.GroupVersion(gatewayv1.GroupVersion).WithResource("gatewayclasses")
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")

	errNoGatewayAPI = errors.New("the Gateway API's CRDs are not installed. Run istioctl install, which creates them")
)

// Manifest is the Gateway of a waypoint, as users would write it.
type Manifest struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              gatewayv1.GatewaySpec `json:"spec"`
}

// NewManifest describes a waypoint. The traffic type, the revision and the key's namespace may be empty.
func NewManifest(key model.Key, traffic, revision string) (*Manifest, error) {
	if key.Name == "none" {
		return nil, fmt.Errorf(`--name: "none" is reserved, because the label %s=none means no waypoint`,
			config.LabelUseWaypoint)
	}
	for _, given := range [][2]string{
		{"name", key.Name}, {"namespace", cmp.Or(key.Namespace, "default")}, {"revision", cmp.Or(revision, "default")},
	} {
		if causes := validation.IsDNS1123Label(given[1]); len(causes) > 0 {
			return nil, fmt.Errorf("--%s: %q: %s", given[0], given[1], causes[0])
		}
	}
	m := &Manifest{
		TypeMeta:   metav1.TypeMeta{APIVersion: gatewayv1.GroupVersion.String(), Kind: "Gateway"},
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name},
		Spec: gatewayv1.GatewaySpec{
			GatewayClassName: config.WaypointClass,
			Listeners:        []gatewayv1.Listener{{Name: "mesh", Port: portHBONE, Protocol: "HBONE"}},
		},
	}
	for label, value := range map[string]string{config.LabelWaypointFor: traffic, config.LabelRevision: revision} {
		if value != "" {
			metav1.SetMetaDataLabel(&m.ObjectMeta, label, value)
		}
	}
	return m, nil
}

// Waypoint is a Gateway of the waypoint class, as it is in the cluster.
type Waypoint struct{ gatewayv1.Gateway }

// Account is the service account that its pods run under.
func (w *Waypoint) Account() string {
	return cmp.Or(w.Annotations[config.AnnotationGatewayAccount], w.Name)
}

// State returns the condition that best says how the waypoint is: Programmed, unless it is not accepted.
func (w *Waypoint) State() metav1.Condition {
	state := meta.FindStatusCondition(w.Status.Conditions, string(gatewayv1.GatewayConditionAccepted))
	if state == nil || state.Status != metav1.ConditionFalse {
		state = meta.FindStatusCondition(w.Status.Conditions, string(gatewayv1.GatewayConditionProgrammed))
	}
	if state == nil || state.ObservedGeneration != w.Generation {
		return metav1.Condition{
			Type: string(gatewayv1.GatewayConditionProgrammed), Status: metav1.ConditionUnknown,
			Reason:  string(gatewayv1.GatewayReasonPending),
			Message: "No control plane has written its status yet. Check that istiod of its revision is running.",
		}
	}
	return *state
}

// Client reaches the waypoints of one cluster.
type Client struct {
	objects  dynamic.Interface
	metadata metadata.Interface
	rest     rest.Interface
}

// NewClient makes no request yet.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // Requests are made one at a time.
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	plain, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Client{objects: objects, rest: plain.RESTClient()}
	c.metadata, err = metadata.NewForConfig(config)
	return c, err
}

// List returns the waypoints of a namespace, or of all if it is empty, in the order of their keys.
func (c *Client) List(ctx context.Context, namespace string) ([]*Waypoint, error) {
	all, err := c.gateways(ctx, namespace)
	return slices.DeleteFunc(all, func(w *Waypoint) bool {
		return w.Spec.GatewayClassName != config.WaypointClass
	}), err
}

func (c *Client) gateways(ctx context.Context, namespace string) (all []*Waypoint, err error) {
	list, err := c.objects.Resource(gateways).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		err = c.confirmAbsent(ctx, gateways)
		if err == nil {
			return nil, errNoGatewayAPI
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list Gateways: %w", err)
	}
	for _, item := range list.Items {
		w, err := decode(&item)
		if err != nil {
			return nil, err
		}
		all = append(all, w)
	}
	slices.SortFunc(all, func(a, b *Waypoint) int { return model.KeyOf(a).Compare(model.KeyOf(b)) })
	return all, nil
}

// DefaultTraffic is the traffic type of a waypoint that has no label for it.
func (c *Client) DefaultTraffic(ctx context.Context) string {
	class, err := c.metadata.Resource(classes).Get(ctx, config.WaypointClass, metav1.GetOptions{})
	if err != nil { // The class need not exist, and the users of one namespace may not read it.
		return "service"
	}
	return cmp.Or(class.Labels[config.LabelWaypointFor], "service")
}

// Traffic is the type of traffic that a waypoint takes.
func (c *Client) Traffic(ctx context.Context, w *Waypoint) string {
	if traffic := w.Labels[config.LabelWaypointFor]; traffic != "" {
		return traffic
	}
	return c.DefaultTraffic(ctx)
}

// NamespaceLabels returns the labels of a namespace.
func (c *Client) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := c.metadata.Resource(namespaces).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return namespace.Labels, nil
}

// Apply creates or updates a waypoint. It takes no field from another manager, and leaves other Gateways alone.
func (c *Client) Apply(ctx context.Context, m *Manifest) (*Waypoint, error) {
	key := model.KeyOf(m)
	neighbours, err := c.gateways(ctx, key.Namespace)
	if err != nil {
		return nil, err
	}
	for _, w := range neighbours {
		if w.Name == key.Name && w.Spec.GatewayClassName != config.WaypointClass {
			return nil, fmt.Errorf("a Gateway %s of class %s already exists. Choose another --name", key,
				w.Spec.GatewayClassName)
		}
	}
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	stored, err := c.objects.Resource(gateways).Namespace(key.Namespace).
		Patch(ctx, key.Name, types.ApplyPatchType, text, metav1.PatchOptions{FieldManager: fieldManager})
	if err != nil {
		return nil, fmt.Errorf("apply waypoint %s: %w", key, err)
	}
	return decode(stored)
}

func decode(object *unstructured.Unstructured) (*Waypoint, error) {
	w := &Waypoint{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &w.Gateway); err != nil {
		return nil, fmt.Errorf("read Gateway %s: %w", model.KeyOf(object), err)
	}
	return w, nil
}

// Enrol labels a waypoint's namespace to use it.
func (c *Client) Enrol(ctx context.Context, key model.Key) error {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %q, %q: null}}}`, config.LabelUseWaypoint, key.Name,
		config.LabelUseWaypointNamespace)
	if _, err := c.metadata.Resource(namespaces).Patch(ctx, key.Namespace, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("label namespace %s: %w", key.Namespace, err)
	}
	return nil
}

// Await waits until each waypoint of a namespace, or the named one, is programmed or has been refused, for limit at
// most. It returns them as they last were.
func (c *Client) Await(ctx context.Context, namespace, name string, limit time.Duration) ([]*Waypoint, error) {
	pending := func(w *Waypoint) bool {
		state := w.State()
		return state.Type == string(gatewayv1.GatewayConditionProgrammed) && state.Status != metav1.ConditionTrue
	}
	for deadline := time.Now().Add(limit); ; {
		found, err := c.List(ctx, namespace)
		found = slices.DeleteFunc(found, func(w *Waypoint) bool { return name != "" && w.Name != name })
		if err != nil || !slices.ContainsFunc(found, pending) || !time.Now().Before(deadline) {
			return found, err
		}
		select {
		case <-time.After(min(pollInterval, time.Until(deadline))):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Delete removes a waypoint. Kubernetes then removes its objects.
func (c *Client) Delete(ctx context.Context, w *Waypoint) error {
	err := c.objects.Resource(gateways).Namespace(w.Namespace).
		Delete(ctx, w.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(w.UID))})
	if err != nil && !kube.IsGone(err, w.Name) {
		return fmt.Errorf("delete waypoint %s: %w", model.KeyOf(w), err)
	}
	return nil
}

// confirmAbsent follows a NotFound for a whole resource, and returns nil if the cluster does not have it.
func (c *Client) confirmAbsent(ctx context.Context, resource schema.GroupVersionResource) error {
	return kube.Definition{Client: c.rest, Resource: resource}.ConfirmAbsent(ctx, false)
}
