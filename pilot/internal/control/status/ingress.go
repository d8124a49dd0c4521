package status

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/leader"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Another controller may claim an Ingress too. After maxOverwrites times, its addresses are left alone for
// overwritePeriod, since each change of address can be a change in DNS.
const (
	maxOverwrites   = 3
	overwritePeriod = time.Hour
)

// lastWrite is what was last written on an Ingress, and how often it has had to be written again.
type lastWrite struct {
	generation int64
	addresses  string
	repeats    int
}

// addresses is a list as [model.JoinAddresses] writes it.
type addresses struct {
	list  string
	known bool
}

// ingressStatus is what to write on one Ingress, and what it has now.
type ingressStatus struct {
	uid            string
	generation     int64
	wanted, stored string
}

// addIngressStatus adds the writer of status.loadBalancer on the mesh's Ingresses.
func (w writer) addIngressStatus() {
	m, gateway := w.Mesh, w.ingressAddresses()
	todo := krt.Map("Ingress statuses to write", m.KubeIngress.Ours, krt.Same,
		func(ctx *krt.Context, _ model.Key, ingress model.KubeIngress) (ingressStatus, bool) {
			wanted := gateway.Fetch(ctx)
			return ingressStatus{ingress.UID, ingress.Generation, wanted.list, ingress.Addresses},
				wanted.known && wanted.list != ingress.Addresses && !m.Settings.IsForAnotherRevision(ingress.Labels)
		})
	recent := cache.NewExpiring() // The lastWrite of each Ingress, by UID.
	w.Add(leader.Drain(w.Writers, "the status of Ingress", todo,
		func(ctx context.Context, key model.Key, s ingressStatus) error {
			now := lastWrite{generation: s.generation, addresses: s.wanted}
			found, _ := recent.Get(s.uid)
			if last, _ := found.(lastWrite); last.generation == s.generation && last.addresses == s.wanted &&
				s.wanted != "" && s.stored != "" {
				now.repeats = last.repeats + 1
			}
			switch {
			case now.repeats <= maxOverwrites:
				if err := w.applyIngressStatus(ctx, key, s); err != nil {
					return err
				}
			case now.repeats == maxOverwrites+1:
				slog.Warn(
					fmt.Sprintf("Ingress %s: another controller keeps writing its own addresses in the status, so "+
						"they are left there; make the Ingress's class belong to one controller only", key))
			default:
				return nil
			}
			recent.Set(s.uid, now, overwritePeriod)
			return nil
		}))
}

// ingressAddresses derives the addresses of the gateway that serves Ingresses.
func (w writer) ingressAddresses() *krt.Singleton[addresses] {
	m, namespace := w.Mesh, w.Mesh.KubeIngress.Namespace()
	pods := krt.NewIndex(m.Pods.Collection, func(key model.Key, pod *model.Pod) []string {
		if key.Namespace != namespace || pod.Phase != model.Running || pod.Node == "" {
			return nil
		}
		return []string{pod.Labels.Get("istio")}
	})
	gatewayNodes := krt.NewSingleton(m.Graph, "the nodes of the Ingress gateway", slices.Equal,
		func(ctx *krt.Context) (names []string) {
			if settings := m.Settings.Fetch(ctx).Ingress; settings.Service == "" {
				for _, pod := range pods.Fetch(ctx, settings.PodLabel()) {
					names = append(names, pod.Node)
				}
			}
			return slices.Compact(slices.Sorted(slices.Values(names)))
		})
	// The mesh reads only the metadata of nodes, so the leader watches these few in full.
	wanted := krt.Map("nodes whose addresses are wanted", m.Nodes.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, _ model.Node) (struct{}, bool) {
			_, found := slices.BinarySearch(gatewayNodes.Fetch(ctx), key.Name)
			return struct{}{}, found
		})
	nodes := leader.NewInput[[]string](w.Writers, "the external addresses of nodes", slices.Equal)
	w.Add(leader.WatchByName(wanted, nodes, "nodes",
		func(string) kube.Client[*corev1.NodeList] { return w.Client.CoreV1().Nodes() }, externalIPs))

	return krt.NewSingleton(m.Graph, "the addresses of Ingresses", krt.Same, func(ctx *krt.Context) addresses {
		if name := m.Settings.Fetch(ctx).Ingress.Service; name != "" {
			key := model.Key{Namespace: namespace, Name: name}
			if service, exists := m.Services.Fetch(ctx, key); exists {
				return addresses{model.JoinAddresses(service.External), true}
			}
			target, _ := m.Aliases.Fetch(ctx, key)
			return addresses{target, true}
		}
		var all []string
		for key := range wanted.All(ctx) {
			own, listed := nodes.Fetch(ctx, key)
			if !listed {
				return addresses{}
			}
			all = append(all, own...)
		}
		return addresses{model.JoinAddresses(all), true}
	})
}

func externalIPs(node *corev1.Node) (ips []string) {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeExternalIP && address.Address != "" {
			ips = append(ips, address.Address)
		}
	}
	return ips
}

// applyIngressStatus with no addresses removes only those that an earlier call has applied.
func (w writer) applyIngressStatus(ctx context.Context, key model.Key, s ingressStatus) error {
	var object struct {
		metav1.TypeMeta
		// With the UID, the write cannot land on a later object of the same name.
		Metadata metav1.ObjectMeta          `json:"metadata"`
		Status   networkingv1.IngressStatus `json:"status"`
	}
	object.APIVersion, object.Kind = networkingv1.SchemeGroupVersion.String(), kinds.Ingress.Name
	object.Metadata = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, UID: types.UID(s.uid)}
	var hostnames []networkingv1.IngressLoadBalancerIngress // Istio lists them after the IP addresses.
	list := &object.Status.LoadBalancer.Ingress
	for address := range strings.FieldsSeq(s.wanted) {
		if _, err := netip.ParseAddr(address); err == nil {
			*list = append(*list, networkingv1.IngressLoadBalancerIngress{IP: address})
		} else {
			hostnames = append(hostnames, networkingv1.IngressLoadBalancerIngress{Hostname: address})
		}
	}
	*list = append(*list, hostnames...)
	patch, err := json.Marshal(object)
	if err != nil {
		return err
	}
	_, err = w.Client.NetworkingV1().Ingresses(key.Namespace).Patch(ctx, key.Name, types.ApplyPatchType, patch,
		metav1.PatchOptions{FieldManager: leader.FieldManager, Force: new(true)}, "status")
	return leader.IgnoreOutdated(err)
}
