package simulate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	meshapi "istio.io/api/mesh/v1alpha1"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out what each pod of an ingress gateway would tell the control plane, and so what it would be sent.

// agentConfig is what a pod says to its pilot-agent.
type agentConfig struct {
	// variable is PROXY_CONFIG, and annotation is proxy.istio.io/config. Either may be empty.
	variable, annotation string
	// indirect means that the variable takes its value from another object.
	indirect, unprivileged bool
	// router means that the agent runs a gateway, or will once the pod is injected.
	router bool
}

func agentConfigOf(pod *corev1.Pod) agentConfig {
	c := agentConfig{
		annotation: pod.Annotations[proxypod.AnnotationProxyConfig],
		router:     proxypod.RunsGateway(&pod.Spec) || awaitsInjection(pod),
	}
	for _, container := range pod.Spec.Containers {
		for _, v := range container.Env {
			switch v.Name {
			case "PROXY_CONFIG":
				c.variable, c.indirect = v.Value, v.ValueFrom != nil
			case "ISTIO_META_UNPRIVILEGED_POD":
				c.unprivileged, _ = strconv.ParseBool(v.Value)
			}
		}
	}
	return c
}

func awaitsInjection(pod *corev1.Pod) bool {
	return proxypod.HasAutoImage(&pod.Spec) && proxypod.AsksForGateway(pod.Annotations)
}

// inject plays the webhook, as far as selectors and the node agent can tell. The agent leaves an injected pod alone.
func inject(pod *corev1.Pod) {
	if awaitsInjection(pod) {
		pod.Labels = proxypod.WithCanonicalLabels(pod.Labels, pod.Name)
		pod.Annotations[proxypod.AnnotationStatus] = "{}"
	}
}

// edge reports false if the settings cannot be read. A pod with no variable is assumed to get the mesh's defaults.
func (c agentConfig) edge(defaults string) (edge ir.Edge, known bool) {
	if c.variable != "" {
		defaults = c.variable
	}
	var topology *meshapi.Topology
	known = !c.indirect
	for _, text := range []string{defaults, c.annotation} { // The later one replaces the whole of gatewayTopology.
		if text == "" {
			continue
		}
		var settings meshapi.ProxyConfig
		encoded, err := document.ToJSON([]byte(text))
		if err == nil && string(encoded) != "null" {
			err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, &settings)
		}
		if known = known && err == nil; settings.GetGatewayTopology() != nil {
			topology = settings.GetGatewayTopology()
		}
	}
	edge.Unprivileged = c.unprivileged
	if known {
		edge.TrustedProxies, edge.ProxyProtocol = topology.GetNumTrustedProxies(), topology.GetProxyProtocol() != nil
		if topology.GetForwardClientCertDetails() == meshapi.ForwardClientCertDetails_ALWAYS_FORWARD_ONLY {
			edge.ClientCertificates = ir.CertificateAlwaysForward
		}
	}
	return edge, known
}

// addGateways lists the ingress gateways, and gives their pods a configuration. Like pods share one.
func (w *World) addGateways(ctx *krt.Context, m *reach.Mesh) {
	detached := w.Ingresses.Detached(ctx)
	for key, site := range w.Ingresses.Sites.All(ctx) {
		listeners, _ := w.Ingresses.Listeners.Fetch(ctx, key)
		m.Sites = append(m.Sites, &reach.Site{
			Name: reach.SiteName(key), Key: key, Services: site.Services, Listeners: listeners, Detached: detached[key],
		})
	}
	pods := map[gatewayPod][]*reach.Workload{}
	for _, workload := range m.Workloads {
		if like, is := w.asGateway(ctx, workload); is {
			pods[like] = append(pods[like], workload)
		}
	}
	for like, workloads := range pods {
		g := w.ingress(ctx, like.proxy)
		g.UnknownTopology = !like.known
		for _, workload := range workloads {
			workload.Ingress = g
		}
	}
	w.addIstioSites(ctx, m, pods)
}

// gatewayPod is equal for pods that are sent the same. known is false if their topology cannot be read.
type gatewayPod struct {
	proxy ir.Proxy
	known bool
}

// asGateway reports false for a workload that is not a pod of an ingress gateway.
func (w *World) asGateway(ctx *krt.Context, workload *reach.Workload) (_ gatewayPod, is bool) {
	if !workload.Pod || workload.IsWaypoint() {
		return gatewayPod{}, false
	}
	key := model.Key{Namespace: workload.Namespace, Name: workload.Name}
	pod, _ := w.Pods.Fetch(ctx, key)
	spec, read := w.podSpecs[key]
	proxy := ir.Proxy{
		Has:       ir.AllFeatures,
		Namespace: key.Namespace, Name: pod.Labels.Get(config.LabelGatewayName), Labels: pod.Labels, Ingress: true,
		IPv4: slices.ContainsFunc(pod.IPs, netip.Addr.Is4), IPv6: slices.ContainsFunc(pod.IPs, netip.Addr.Is6),
		Edge: ir.Edge{Account: cmp.Or(pod.ServiceAccount, "default")},
	}
	switch site, labelled := w.Ingresses.Sites.Fetch(ctx, proxy.Gateway()); {
	case labelled && !site.Manual: // With another account it is sent no listeners.
	case spec.agent.router && proxy.Name == "" && istiogateway.IsGatewayPod(pod.Labels): // Likewise with no Gateway.
	case w.GatewaysOf(ctx, proxy) != nil:
	case pod.Redirected && !spec.agent.router || !w.ServesGateway(ctx, proxy): // A selector may match an application.
		return gatewayPod{}, false
	}
	if w.sketched[w.written[key].origin] {
		spec.agent.variable = "" // The controller follows the mesh's settings, which may have changed since.
	}
	edge, known := spec.agent.edge(w.Settings.Fetch(ctx).ProxyConfig)
	edge.Account, edge.Ports = proxy.Edge.Account, pod.Ports
	proxy.Edge = edge
	return gatewayPod{proxy, known && read}, true
}

func (w *World) ingress(ctx *krt.Context, proxy ir.Proxy) *reach.Ingress {
	derived, withheld := w.Gateway(ctx, proxy), map[ir.Upstream][]upstream.Withheld{}
	for u := range derived.Clusters {
		withheld[u] = w.WithheldAtGateway(ctx, proxy, u)
	}
	g := reach.NewIngress(proxy, derived, withheld)
	for _, listener := range derived.Listeners {
		for _, chain := range listener.Chains {
			tls := *cmp.Or(chain.TLS, &ir.ServerTLS{})
			tls.Withheld = false // Whether the pod's account may read Secrets is not asked.
			for _, secret := range tls.Secrets() {
				for _, id := range secret.Roots {
					_, g.Roots[id] = w.Credentials.Fetch(ctx, id)
				}
				if c, read := w.Credentials.Fetch(ctx, secret.KeyPair); read {
					g.Certificates[secret.KeyPair] = reach.Certificate{
						Hostnames: c.KeyPair.Hostnames, Expired: c.KeyPair.NotAfter.Before(time.Now()),
					}
				}
			}
		}
	}
	return g
}

// openPorts plays the Gateway controller, which gives a gateway's Service a port for each listener, with those of its
// ListenerSets. The rest of the Service stays, since patches may have made it what it is.
func (w *World) openPorts() error {
	missing := map[model.Key][]uint16{}
	w.Graph.Read(func(ctx *krt.Context) {
		for key, site := range w.Ingresses.Sites.All(ctx) {
			if site.Manual || w.ServiceObjects[site.Services[0]] == nil {
				continue
			}
			service := site.Services[0]
			listeners, _ := w.Ingresses.Listeners.Fetch(ctx, key)
			for _, l := range listeners {
				isOpen := func(port corev1.ServicePort) bool { return port.Port == int32(l.Port) }
				if l.Claims && !slices.ContainsFunc(w.ServiceObjects[service].Spec.Ports, isOpen) &&
					!slices.Contains(missing[service], l.Port) {
					missing[service] = append(missing[service], l.Port)
				}
			}
		}
	})
	for key, ports := range missing {
		service := w.ServiceObjects[key].DeepCopy()
		service.APIVersion, service.Kind = "v1", kindService.Kind
		if len(service.Spec.Ports) == 1 { // Only a lone port can do without a name.
			service.Spec.Ports[0].Name = cmp.Or(service.Spec.Ports[0].Name, "first")
		}
		for _, port := range ports {
			service.Spec.Ports = append(service.Spec.Ports,
				corev1.ServicePort{Name: fmt.Sprint("listener-", port), Port: int32(port)})
		}
		text, err := json.Marshal(service)
		if err != nil {
			return err
		}
		id := kinds.Service.ID(key)
		o, err := w.madeObject(string(text), cmp.Or(w.Places[id], "the cluster"))
		if err == nil {
			err = w.apply(o)
		}
		if err != nil {
			return err
		}
	}
	w.Graph.Flush()
	return nil
}
