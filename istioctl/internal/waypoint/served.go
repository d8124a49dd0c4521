package waypoint

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/istioctl/internal/ztunnel"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Served is the set of services and workloads whose labels send their traffic through one waypoint. It goes by labels
// and not by what ztunnels hold, since a waypoint that has just been applied is not bound yet.
type Served struct {
	key                 model.Key
	services, workloads bool // The types of traffic that the waypoint takes.
	// labels has the namespaces that may use the waypoint, and the objects in them that name any waypoint.
	labels map[model.ID]map[string]string
	// gatewayOf has the Gateway of each pod or Service that belongs to one.
	gatewayOf map[model.ID]model.Key
}

// Served reads the labels of the namespaces that the waypoint admits, which by default is only its own.
func (c *Client) Served(ctx context.Context, w *Waypoint) (*Served, error) {
	traffic := c.Traffic(ctx, w)
	s := &Served{
		key: model.KeyOf(w), labels: map[model.ID]map[string]string{}, gatewayOf: map[model.ID]model.Key{},
		services: traffic == "service" || traffic == "all", workloads: traffic == "workload" || traffic == "all",
	}
	scope, err := s.readNamespaces(ctx, c, w)
	if err != nil {
		return nil, err
	}
	for _, k := range labelled[1:] {
		for _, label := range []string{config.LabelUseWaypoint, config.LabelCanary} {
			items, err := c.labelled(ctx, k, scope, label)
			if err != nil {
				return nil, err
			}
			for _, item := range items {
				if _, admitted := s.labels[namespaceID(item.Namespace)]; admitted {
					s.labels[model.ID{Kind: k.Name, Key: model.KeyOf(&item)}] = item.Labels
				}
			}
		}
	}
	return s, s.readGateways(ctx, c, scope)
}

func namespaceID(name string) model.ID {
	return model.ID{Kind: "Namespace", Key: model.Key{Name: name}}
}

// readNamespaces returns the namespace to list other kinds in.
func (s *Served) readNamespaces(ctx context.Context, c *Client, w *Waypoint) (scope string, err error) {
	gateway, _ := model.NewGateway(&w.Gateway) // The model is usable in spite of a bad field.
	i := slices.IndexFunc(gateway.Listeners, func(l model.Listener) bool { return l.Port == portHBONE })
	if i < 0 || gateway.Listeners[i].Private() {
		s.labels[namespaceID(w.Namespace)], err = c.NamespaceLabels(ctx, w.Namespace)
		return w.Namespace, err
	}
	all, err := c.labelled(ctx, kinds.Namespace, metav1.NamespaceAll, "")
	for _, namespace := range all {
		if gateway.Listeners[i].Admits(labels.Set(namespace.Labels), namespace.Name == w.Namespace) {
			s.labels[namespaceID(namespace.Name)] = namespace.Labels
		}
	}
	return metav1.NamespaceAll, err
}

// readGateways finds the pods and Services of Gateways: in scope, and wherever a service of this waypoint has a second.
func (s *Served) readGateways(ctx context.Context, c *Client, scope string) error {
	scopes := []string{scope}
	for id := range s.labels {
		if both := s.waypointsOf(id, false); scope != metav1.NamespaceAll && slices.Contains(both, s.key) {
			scopes = append(scopes, both[0].Namespace, both[len(both)-1].Namespace)
		}
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(scopes))) {
		for _, k := range []*kinds.Kind{kinds.Pod, kinds.Service} {
			items, err := c.labelled(ctx, k, namespace, config.LabelGatewayName)
			if err != nil {
				return err
			}
			for _, item := range items {
				s.gatewayOf[model.ID{Kind: k.Name, Key: model.KeyOf(&item)}] = model.Key{
					Namespace: item.Namespace, Name: item.Labels[config.LabelGatewayName],
				}
			}
		}
	}
	return nil
}

// labelled lists the metadata of the objects that match a label selector. A kind that is not installed has none.
func (c *Client) labelled(
	ctx context.Context, k *kinds.Kind, namespace, selector string,
) ([]metav1.PartialObjectMetadata, error) {
	list, err := kube.List(ctx, c.metadata.Resource(k.Resource).Namespace(namespace),
		metav1.ListOptions{LabelSelector: selector})
	if apierrors.IsNotFound(err) {
		return nil, c.confirmAbsent(ctx, k.Resource)
	} else if err != nil {
		return nil, fmt.Errorf("list %s: %w", k.Resource.Resource, err)
	}
	return list.Items, nil
}

// waypointsOf returns the waypoint that an object asks for and then, for a service, the canary if it has one.
func (s *Served) waypointsOf(id model.ID, workload bool) []model.Key {
	if id.Kind == "Namespace" {
		id.Key.Namespace = id.Key.Name
	}
	inherited, admitted := s.labels[namespaceID(id.Key.Namespace)]
	if _, own := s.gatewayOf[id]; own || !admitted {
		return nil
	}
	primary, canary := inherited, inherited
	own := s.labels[id]
	if _, has := own[config.LabelUseWaypoint]; has {
		primary, canary = own, nil
	}
	if _, has := own[config.LabelCanary]; has {
		canary = own
	}
	first := named(primary, useLabels, id.Key.Namespace)
	if first == (model.Key{}) {
		return nil
	}
	if second := named(canary, canaryLabels, id.Key.Namespace); second != (model.Key{}) && !workload {
		return []model.Key{first, second}
	}
	return []model.Key{first}
}

// takes reports whether the waypoint takes the traffic of workloads, or else that of services.
func (s *Served) takes(workload bool) bool { return workload && s.workloads || !workload && s.services }

// Empty reports that no label sends traffic to the waypoint.
func (s *Served) Empty() bool {
	for id := range s.labels {
		for _, workload := range []bool{false, true} {
			fits := id.Kind == "Namespace" || workload == (id.Kind == "Pod" || id.Kind == "WorkloadEntry")
			if fits && s.takes(workload) && slices.Contains(s.waypointsOf(id, workload), s.key) {
				return false
			}
		}
	}
	return true
}

// Bypasses reports whether a connection leads to something that the waypoint serves without passing through it. For a
// service that has a canary, either of the two waypoints will do.
func (s *Served) Bypasses(call ztunnel.Call) bool {
	target := call.Target
	if call.Workload && target.Kind == "ServiceEntry" { // An entry's labels are not those of its endpoints.
		target.Kind = ""
	}
	waypoints := s.waypointsOf(target, call.Workload)
	belongs := func(pod model.Key) bool {
		return slices.Contains(waypoints, s.gatewayOf[model.ID{Kind: "Pod", Key: pod}])
	}
	return s.takes(call.Workload) && slices.Contains(waypoints, s.key) && !belongs(call.NextHop) &&
		!belongs(call.Caller)
}
