package ztunnel

import (
	"net/netip"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// workload is a Workload being put together.
type workload struct {
	*api.Workload
	members []member
	scratch *scratch
}

// newWorkload fills in what every Workload has. Source is the middle of the uid: the API group, kind and object.
func (b *builder) newWorkload(ctx *krt.Context, source string, key model.Key, ips []netip.Addr) workload {
	mesh := b.Settings.Fetch(ctx)
	w := &api.Workload{
		Uid: b.Settings.ClusterID + "/" + source, Name: key.Name, Namespace: key.Namespace,
		ClusterId: b.Settings.ClusterID, Network: mesh.Network,
	}
	if mesh.TrustDomain != config.DefaultTrustDomain {
		w.TrustDomain = mesh.TrustDomain
	}
	for _, ip := range ips {
		w.Addresses = append(w.Addresses, ip.AsSlice())
	}
	return workload{Workload: w, scratch: &b.scratch}
}

// describe sets the names that telemetry uses, and the tunnel that peers must use.
func (w *workload) describe(workloadName string, labels krt.Labels, redirected bool) {
	w.WorkloadType, w.WorkloadName = api.WorkloadType_POD, workloadName
	w.CanonicalName, w.CanonicalRevision = model.CanonicalService(workloadName, labels)
	w.NativeTunnel = model.EndsTunnel(labels)
	if redirected || w.NativeTunnel {
		w.TunnelProtocol = api.TunnelProtocol_HBONE
	}
}

func (w *workload) setHealth(healthy bool) {
	if !healthy {
		w.Status = api.WorkloadStatus_UNHEALTHY
	}
}

func (w *workload) setLocality(l model.Locality) {
	if l != (model.Locality{}) {
		w.Locality = &api.Locality{Region: l.Region, Zone: l.Zone, Subzone: l.Subzone}
	}
}

func (b *builder) podAddress(ctx *krt.Context, key model.Key, pod *model.Pod) (*resource.Resource, bool) {
	// kubelet may report a pod's IP long after its containers have started, and ztunnel waits only 5 s for the
	// Workload of a pod that makes a connection. So the ztunnel on its node hears of a pod as soon as it is bound.
	early := pod.Phase == model.Pending && len(pod.IPs) == 0 && pod.Node != "" && !pod.HostNetwork
	if !pod.Live() && !early || !b.Settings.Discovers(ctx, key.Namespace) {
		return nil, false
	}
	w := b.newWorkload(ctx, "/Pod/"+key.Namespace+"/"+key.Name, key, pod.IPs)
	w.Node, w.ServiceAccount = pod.Node, pod.ServiceAccount
	w.describe(pod.WorkloadName(key.Name), pod.Labels,
		pod.Redirected)
	if pod.HostNetwork {
		w.NetworkMode = api.NetworkMode_HOST_NETWORK
	}
	_, healthy := b.Cache.Endpoints.Fetch(ctx, key)
	w.setHealth(healthy)
	node, _ := b.Inputs.Nodes.Fetch(ctx, model.Key{Name: pod.Node})
	w.setLocality(node.Locality)
	// An early record opens inbound traffic too, so it has the full list.
	w.AuthorizationPolicies = b.Policies.Listed(ctx, key.Namespace, pod.Labels)
	w.NetworkGateway = gatewayAddress(b.Networks.Entrance(ctx, w.Network))
	b.bindWorkload(ctx, &w, pod.Labels)
	if !early {
		b.joinPodServices(ctx, &w, key, pod)
	}
	r := w.encode()
	r.NodeOnly = early
	return r, true
}

// joinPodServices adds the services that select a pod, and those whose slices list it. ztunnel keeps one target for
// each port of a member. If a pod is given several, the selector's counts, and then that of the first slice by name.
func (b *builder) joinPodServices(ctx *krt.Context, w *workload, key model.Key, pod *model.Pod) {
	listed := b.slicesListing(ctx, key, pod)
	for _, s := range b.servicesBySelector.Fetch(ctx, krt.Scoped{Scope: key.Namespace, Labels: pod.Labels}) {
		w.join(s, func(port model.ServicePort) (uint16, bool) {
			if number, ok := port.Target(pod); ok {
				return number, true
			}
			return listed[s].target(port)
		})
		delete(listed, s)
	}
	for s, list := range listed {
		w.join(s, list.target)
	}
}

// slicesListing returns, for each Service, the slices that have a pod as an endpoint.
func (b *builder) slicesListing(ctx *krt.Context, key model.Key, pod *model.Pod) (listed map[*service]sliceSet) {
	for sliceKey, slice := range b.slicesByPod.Fetch(ctx, key) {
		s, known := b.sliceService(ctx, sliceKey.Namespace, slice)
		if !known || !slices.ContainsFunc(slice.Pods, func(ref model.PodRef) bool {
			return ref.Key == key && ref.Is(pod) && (ref.Ready || s.admitsAll)
		}) {
			continue
		}
		if listed == nil { // Most pods are in no slice.
			listed = map[*service]sliceSet{}
		}
		if listed[s] == nil {
			listed[s] = sliceSet{}
		}
		listed[s][sliceKey.Name] = slice
	}
	return listed
}

// sliceAddresses gives a Workload to each endpoint that is no pod, such as the API server's.
func (b *builder) sliceAddresses(
	ctx *krt.Context, key model.Key, slice *model.EndpointSlice,
) map[netip.Addr]*resource.Resource {
	s, known := b.sliceService(ctx, key.Namespace, slice)
	if !known {
		return nil
	}
	addresses := make(map[netip.Addr]*resource.Resource, len(slice.Endpoints))
	for _, endpoint := range slice.Endpoints {
		w := b.newWorkload(ctx, "discovery.k8s.io/EndpointSlice/"+key.String()+"/"+endpoint.IPs[0].String(), key,
			endpoint.IPs)
		w.NetworkMode = api.NetworkMode_HOST_NETWORK // Whatever else has this IP is not this Workload.
		w.setHealth(endpoint.Ready)
		w.join(s, func(port model.ServicePort) (uint16, bool) { return slice.Port(port.Name) })
		addresses[endpoint.IPs[0]] = w.encode()
	}
	return addresses
}
