package describe

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// Pod describes the pod that [TYPE/]NAME[.NAMESPACE] names. A workload stands for one of its pods, a ready one if it
// has any.
func Pod(w *simulate.World, extras *simulate.Extras, name string) (*report.Description, error) {
	if !strings.Contains(name, "/") {
		name = "pod/" + name
	}
	found, err := w.Snapshot().Find(name, w.Namespace)
	if err != nil {
		return nil, err
	}
	pod, decide := found[max(0, slices.IndexFunc(found, isReady))], w.Enrolment()
	key := model.Key{Namespace: pod.Namespace, Name: pod.Name}
	return describe(w, extras, func(d *describer, result *report.Description) {
		result.Pod = d.pod(pod)
		if object, exists := d.Pods.Fetch(d.ctx, key); exists && pod.Pod && !pod.IsProxy() {
			result.Pod.Reason = d.whyEnrolled(pod, object, decide(key, object, extras.PodAnnotations[key]))
		}
		d.name(d.Origin(key))
		d.name(kinds.Namespace.ID(model.Key{Name: pod.Namespace}))
		for _, service := range slices.Sorted(maps.Keys(pod.Services)) {
			if s := d.mesh.Service(service); s != nil {
				result.Services = append(result.Services, d.service(s))
			}
		}
	}), nil
}

func (d *describer) pod(w *reach.Workload) *report.PodFacts {
	facts := &report.PodFacts{
		Member: d.member(w), Workload: w.Group, Node: w.Node, Policies: d.guarding(w), Reason: "its entry says so",
	}
	if facts.InMesh {
		facts.Identity = "spiffe://" + w.Principal()
	}
	gateway := model.Key{Namespace: w.Namespace, Name: w.Labels.Get(config.LabelGatewayName)}
	switch {
	case w.IsWaypoint():
		facts.Reason = "it is a waypoint's proxy, for " + d.name(kinds.Gateway.ID(gateway))
	case w.Ingress != nil && gateway.Name != "":
		facts.Reason = "it is an ingress gateway's proxy, for " + d.name(kinds.Gateway.ID(gateway))
	case w.Ingress != nil:
		facts.Reason = "it is an ingress gateway's proxy"
	}
	if binding, _ := d.Bindings.ForWorkload(d.ctx, w.Namespace, w.Labels); binding.Gateway != (model.Key{}) {
		facts.Waypoint = new(d.waypoint(binding.Gateway, binding.Bound(), nil))
	}
	return facts
}

// whyEnrolled puts the node agent's verdict beside what has really happened to the pod.
func (d *describer) whyEnrolled(w *reach.Workload, pod *model.Pod, verdict enrol.Verdict) string {
	const label = config.LabelDataplaneMode
	namespace, _ := d.Namespaces.Fetch(d.ctx, model.Key{Name: w.Namespace})
	switch {
	case !w.Captured:
		return cmp.Or(simulate.WhyOutside(pod, verdict), string(verdict)+". To enrol it, label the namespace or the "+
			"pod template "+label+"=ambient")
	case verdict != enrol.Selected:
		return "the node agent has yet to take it out, though " + string(verdict)
	case pod.Labels.Get(label) == "ambient":
		return "it has the label " + label + "=ambient"
	case namespace.Labels.Get(label) == "ambient":
		return "its namespace has the label " + label + "=ambient"
	}
	return "the node agent's enablement selectors match it"
}

func isReady(w *reach.Workload) bool { return w.Status == api.WorkloadStatus_HEALTHY }

func (d *describer) member(w *reach.Workload) report.Member {
	m := report.Member{Name: w.Ref, Address: w.Hostname, Ready: isReady(w), InMesh: w.Captured || w.IsProxy()}
	if ip, known := w.IP(); known {
		m.Address = ip.String()
	}
	if w.Captured {
		m.MTLS = d.mutualTLS(w)
	}
	return m
}

// modeName gives DISABLE as PERMISSIVE, which is how ztunnel treats it.
func modeName(mode authz.Mode) string {
	if mode == authz.Strict {
		return "STRICT"
	}
	return "PERMISSIVE"
}

func (d *describer) mutualTLS(w *reach.Workload) *report.MTLS {
	m := &report.MTLS{Mode: modeName(d.Policies.Mode(d.ctx, w.Namespace, w.Labels, 0))}
	if key := d.Policies.ModeSetBy(d.ctx, w.Namespace, w.Labels); key != (model.Key{}) {
		m.SetBy = d.name(kinds.PeerAuthentication.ID(key))
	}
	key := d.Policies.PeerOf(d.ctx, w.Namespace, w.Labels)
	if policy, has := d.Policies.PeerAuthentications.Fetch(d.ctx, key); has {
		d.name(kinds.PeerAuthentication.ID(key))
		m.Ports = map[uint16]string{}
		for port, mode := range policy.PortModes {
			if modeName(mode) != m.Mode {
				m.Ports[port] = modeName(mode)
			}
		}
	}
	return m
}

// guarding lists the AuthorizationPolicies that apply when a connection arrives at a workload.
func (d *describer) guarding(w *reach.Workload) []report.Applied {
	pod := krt.Scoped{Scope: w.Namespace, Labels: w.Labels}
	return d.policies(func(i authz.Index) []*authz.Policy {
		switch {
		case w.Ingress != nil:
			gateway := model.Key{Namespace: w.Namespace, Name: w.Labels.Get(config.LabelGatewayName)}
			return i.AtGateway(d.ctx, []attach.Target{{Kind: attach.KindGateway, Key: gateway}}, pod)
		case w.Captured:
			return i.Selecting(d.ctx, pod.Scope, pod.Labels)
		}
		return nil
	})
}
