package simulate

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/upstream"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// Snapshot has what proxies would be sent now. A later change leaves it as it is.
func (w *World) Snapshot() *reach.Mesh {
	if w.snapshot != nil {
		return w.snapshot
	}
	m := &reach.Mesh{
		Install: w.install, Policies: map[string]*reach.Policy{}, Taken: map[string]bool{}, Named: map[model.Key]bool{},
		NeedsHTTP: map[reach.PolicyRule]bool{}, AllPods: w.Live(), Created: map[model.Key]time.Time{},
	}
	w.Graph.Read(func(ctx *krt.Context) {
		m.Network, m.TrustDomain = w.Settings.Fetch(ctx).Network, w.Settings.Fetch(ctx).TrustDomain
		m.Cluster = w.surroundings(ctx)
		w.addPolicies(ctx, m)
		m.Waypoints = w.waypoints(ctx)
		modes := map[krt.Scoped]model.Key{}
		for r := range w.sent {
			switch {
			case r.Class == resource.Service:
				m.Services = append(m.Services, w.service(ctx, decoded[api.Address](w, r).GetService()))
			case r.Class == resource.Workload && !r.NodeOnly:
				workload := w.workload(ctx, decoded[api.Address](w, r).GetWorkload())
				at := krt.Scoped{Scope: workload.Namespace, Labels: workload.Labels}
				if _, has := modes[at]; !has {
					modes[at] = w.Policies.ModeSetBy(ctx, at.Scope, at.Labels)
				}
				workload.Strict = modes[at]
				m.Workloads = append(m.Workloads, workload)
			}
		}
		m.ByRouteHost, m.Missing = w.routeHosts(ctx), w.missing(ctx)
		if w.addGateways(ctx, m); len(m.Waypoints)+len(m.Sites)+len(m.ByRouteHost) > 0 {
			m.Problems = w.problems(ctx)
		}
	})
	m.Index()
	w.snapshot = m
	return m
}

// decoded decodes a resource once, so that snapshots share what a change leaves alone.
func decoded[T any, M interface {
	*T
	proto.Message
}](w *World, r *resource.Resource) M {
	if message, has := w.sent[r].(M); has {
		return message
	}
	message := M(new(T))
	if err := r.Decode(message); err != nil {
		panic(fmt.Sprintf("decode %s, which was encoded here: %v", r.Name, err))
	}
	w.sent[r] = message
	return message
}

func (w *World) addPolicies(ctx *krt.Context, m *reach.Mesh) {
	add := func(r *resource.Resource, kind string, key model.Key) *reach.Policy {
		p := &reach.Policy{
			Authorization: decoded[security.Authorization](w, r),
			Origin:        report.Rule{Kind: kind, Namespace: key.Namespace, Name: key.Name},
		}
		m.Policies[r.Name] = p
		return p
	}
	for key, parsed := range w.Policies.Authorizations.All(ctx) {
		m.Taken[key.String()] = true
		addCallers(m.Named, parsed)
		for i, rule := range parsed.Rules {
			if rule.NeedsHTTP() {
				m.NeedsHTTP[reach.PolicyRule{Policy: key, Index: i}] = true
			}
		}
	}
	for key, policy := range w.AuthorizationPolicies.All(ctx) {
		if policy.Created != math.MaxInt64 {
			m.Created[key] = time.Unix(policy.Created, 0)
		}
	}
	for key, converted := range w.ZtunnelPolicies.Authorizations.All(ctx) {
		if converted.Resource == nil {
			continue
		}
		p := add(converted.Resource, reach.KindAuthorization, key)
		p.RuleOf = converted.RuleOfGroup
		for _, d := range converted.Diagnostics {
			if d.Logged() {
				p.Notes = append(p.Notes, d.Message)
			}
		}
	}
	for key, converted := range w.ZtunnelPolicies.PeerAuthentications.All(ctx) {
		if converted.Resource != nil {
			add(converted.Resource, reach.KindPeer, key)
		}
	}
	for _, r := range w.ZtunnelPolicies.Strict.All(ctx) {
		add(r, reach.KindPeer, model.Key{})
	}
}

func (w *World) waypoints(ctx *krt.Context) map[model.Key]*reach.Waypoint {
	found := map[model.Key]*reach.Waypoint{}
	for _, key := range w.Bindings.Own(ctx) {
		config, withheld := w.Waypoint(ctx, key), map[ir.Upstream][]upstream.Withheld{}
		for u := range config.Clusters {
			withheld[u] = w.Withheld(ctx, key, u)
		}
		found[key] = reach.NewWaypoint(config, withheld)
	}
	return found
}

// problems gathers the warnings about each object.
func (w *World) problems(ctx *krt.Context) map[model.ID][]string {
	found := map[model.ID][]string{}
	for _, d := range w.Diagnostics.All(ctx) {
		if d.Severity >= diag.Warning {
			found[d.Object] = append(found[d.Object], d.Message)
		}
	}
	return found
}

func (w *World) service(ctx *krt.Context, sent *api.Service) *reach.Service {
	s := &reach.Service{Service: sent}
	if _, s.Entry = w.Entries.Hosts.Fetch(ctx, model.Key{Namespace: sent.Namespace, Name: sent.Hostname}); s.Entry {
		return s
	}
	object, _ := w.Services.Fetch(ctx, model.Key{Namespace: sent.Namespace, Name: sent.Name})
	for _, port := range object.Ports {
		if !slices.ContainsFunc(object.Ports, func(p model.ServicePort) bool {
			return p.Number == port.Number && p.Protocol == corev1.ProtocolTCP
		}) {
			s.Datagram = append(s.Datagram, port.Number)
		}
	}
	return s
}

func (w *World) workload(ctx *krt.Context, sent *api.Workload) *reach.Workload {
	key := model.Key{Namespace: sent.Namespace, Name: sent.Name}
	out := &reach.Workload{
		Workload: sent, Captured: sent.TunnelProtocol == api.TunnelProtocol_HBONE && !sent.NativeTunnel,
	}
	name, address := sent.Name+"."+sent.Namespace, sent.Hostname
	if len(sent.Addresses) > 0 {
		ip, _ := netip.AddrFromSlice(sent.Addresses[0])
		address = ip.String()
	}
	switch source := strings.TrimPrefix(sent.Uid, w.install.ClusterID+"/"); {
	case strings.HasPrefix(source, "/Pod/"):
		pod, _ := w.Pods.Fetch(ctx, key)
		out.Pod, out.Labels, out.Captured = true, pod.Labels, pod.Redirected
		out.Ref, out.Group = w.names(key, pod)
		out.Spec = w.specAt(key)
		out.Template = w.written[key].word != "" && w.written[key].origin.Kind != kindPod.Kind && !isOneReplica(key)
		if gateway := (model.Key{Namespace: key.Namespace, Name: pod.Labels.Get(
			config.LabelGatewayName)}); gateway.Name != "" {
			if object, has := w.Gateways.Fetch(ctx, gateway); has &&
				attach.RoleOf(ctx, w.Inputs, object) == attach.OwnWaypoint {
				out.Gateway = gateway
			}
		}
	case strings.HasPrefix(source, model.NetworkingGroup+"/WorkloadEntry/"):
		entry, _ := w.Entries.Workloads.Fetch(ctx, key)
		out.Ref, out.Group, out.Labels = "workloadentry/"+name, "workloadentry/"+name, entry.Labels
	case strings.HasPrefix(source, model.NetworkingGroup+"/ServiceEntry/"):
		entry, _ := w.Entries.Services.Fetch(ctx, key)
		out.Ref, out.Group, out.Labels = "endpoint/"+address, "serviceentry/"+name, entry.Labels
	default:
		out.Ref = "endpoint/" + cmp.Or(address, sent.Name)
		out.Group = out.Ref
	}
	return out
}
