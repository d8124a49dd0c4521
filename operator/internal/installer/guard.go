package installer

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
)

// daemon is a DaemonSet of the data plane, whoever installed it.
type daemon struct{ *appsv1.DaemonSet }

func (d daemon) ref() cluster.Ref {
	return cluster.Ref{Group: appsv1.GroupName, Kind: "DaemonSet", Namespace: d.Namespace, Name: d.Name}
}

func (d daemon) isAgent() bool   { return d.Spec.Template.Labels["k8s-app"] == "istio-cni-node" }
func (d daemon) isZtunnel() bool { return d.Spec.Template.Labels["app"] == "ztunnel" }

func env(pod *corev1.PodSpec, name string) string {
	for _, container := range pod.Containers {
		for _, variable := range container.Env {
			if variable.Name == name {
				return variable.Value
			}
		}
	}
	return ""
}

// enrols reports whether d is an agent that puts pods in the mesh.
func (d daemon) enrols() bool {
	enabled, err := strconv.ParseBool(env(&d.Spec.Template.Spec, ambientEnabled))
	return d.isAgent() && (enabled || err != nil)
}

// selects reports whether the node's labels are those that d asks for.
func (d daemon) selects(node *corev1.Node) bool {
	selected, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: d.Spec.Template.Spec}).Match(node)
	return selected
}

// runsOn reports whether d has a pod on the node once it has rolled out. NoSchedule evicts nothing, but counts: a
// rollout deletes the old pod of a node on which the new one may not be scheduled.
func (d daemon) runsOn(node *corev1.Node) bool {
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints,
		d.Spec.Template.Spec.Tolerations, func(taint *corev1.Taint) bool {
			// The DaemonSet controller itself tolerates the taints of a node in trouble.
			return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
				!strings.HasPrefix(taint.Key, "node.kubernetes.io/")
		}, true)
	return d.selects(node) && !repelled
}

// daemons is the data plane at one time.
type daemons []daemon

func (ds daemons) where(test func(daemon) bool) daemons {
	return slices.DeleteFunc(slices.Clone(ds), func(d daemon) bool { return !test(d) })
}

func (ds daemons) has(test func(daemon) bool) bool { return slices.ContainsFunc(ds, test) }

func (ds daemons) String() string {
	names := make([]string, len(ds))
	for n, d := range ds {
		names[n] = d.ref().String()
	}
	return strings.Join(names, " and ")
}

// guard compares the data plane before and after the plan. It arranges for pods to be released where that is
// needed, and refuses what would leave them with rules that lead nowhere.
func (i *Installer) guard(ctx context.Context, p *Plan) error {
	list, err := i.client.Typed.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("look for the node agent and ztunnel: %w", err)
	}
	var before, written daemons
	for n := range list.Items {
		if d := (daemon{&list.Items[n]}); d.isAgent() || d.isZtunnel() {
			before = append(before, d)
		}
	}
	for _, write := range p.writes {
		if write.ref.Kind == "DaemonSet" {
			set, err := cluster.As[appsv1.DaemonSet](write.desired)
			if err != nil {
				return err
			}
			written = append(written, daemon{set})
		}
	}
	removed := before.where(func(d daemon) bool { return find(p.prunes, d.ref()) != nil })
	after := append(before.where(func(d daemon) bool {
		return find(p.prunes, d.ref()) == nil && find(p.writes, d.ref()) == nil
	}), written...)

	p.checkPairing(before, removed, written, after)
	if len(removed) > 0 {
		if err := i.planRelease(ctx, p, before, removed); err != nil {
			return err
		}
	}
	if len(written) > 0 {
		if err := i.checkCoverage(ctx, p, before, after); err != nil {
			return err
		}
	}
	return i.checkClients(ctx, p, after)
}

func find(steps []*step, ref cluster.Ref) *step {
	if n := slices.IndexFunc(steps, func(s *step) bool { return s.ref == ref }); n >= 0 {
		return steps[n]
	}
	return nil
}

// checkPairing refuses a plan unless it leaves one agent and one ztunnel, or neither.
func (p *Plan) checkPairing(before, removed, written, after daemons) {
	for _, kind := range []func(daemon) bool{daemon.isAgent, daemon.isZtunnel} {
		if all := after.where(kind); len(all) > max(1, len(before.where(kind))) {
			p.refuse("%s would compete for the same nodes: remove one of them first", all)
		}
	}
	unserved := after.has(daemon.enrols) && !after.has(daemon.isZtunnel)
	switch {
	case unserved && removed.has(daemon.isZtunnel):
		p.refuse("%s would keep enrolling pods with no ztunnel to serve them: remove it too, or set "+
			"values.cni.ambient.enabled=false", after.where(daemon.enrols))
	case unserved && written.has(daemon.isAgent):
		p.Warnings = append(p.Warnings,
			"there is no ztunnel: pods that are labelled for the mesh have no network until one is installed")
	case after.has(daemon.isZtunnel) && !after.has(daemon.isAgent) &&
		(removed.has(daemon.isAgent) || written.has(daemon.isZtunnel)):
		p.refuse("%s cannot become ready without the node agent: set components.cni.enabled=true",
			after.where(daemon.isZtunnel))
	case before.has(daemon.enrols) && after.has(daemon.isAgent) && !after.has(daemon.enrols):
		p.Warnings = append(p.Warnings,
			"with values.cni.ambient.enabled=false every pod leaves the mesh, and policies are no longer enforced")
	}
}

// planRelease chooses the agent that is to release the pods. Another installation's is never touched.
func (i *Installer) planRelease(ctx context.Context, p *Plan, before, removed daemons) (err error) {
	p.Releases = true
	if p.Enrolled, err = i.enrolled(ctx); err != nil {
		return err
	}
	if !p.intent.options.ReleasePods {
		p.Refusals = append(p.Refusals, fmt.Sprintf(
			"the plan removes %s, which takes every pod out of the mesh (%d now). If you intend that, add "+
				"--release-pods",
			removed, len(p.Enrolled)))
	}
	for _, agent := range before.where(daemon.isAgent) {
		if mine := find(slices.Concat(p.prunes, p.writes), agent.ref()); mine != nil {
			p.agent = mine.live
		} else if agent.enrols() {
			p.refuse("the pods cannot be taken out of the mesh, because %s belongs to another installation: remove "+
				"that installation first, or set %s=false on the DaemonSet", agent.ref(), ambientEnabled)
		}
	}
	if len(p.Enrolled) > 0 && !before.has(daemon.isAgent) {
		p.refuse("%d pods are enrolled, but there is no node agent to take them out of the mesh: restore the agent "+
			"with istioctl upgrade",
			len(p.Enrolled))
	}
	return nil
}

// checkCoverage looks at each node: the agent must not enrol pods where there is no ztunnel, and must not leave a node
// unless the user asked for that.
func (i *Installer) checkCoverage(ctx context.Context, p *Plan, before, after daemons) error {
	nodes, err := i.client.Nodes(ctx)
	if err != nil {
		return err
	}
	unserved := func(ds daemons) bool { return ds.has(daemon.enrols) && !ds.has(daemon.isZtunnel) }
	var stranded, repelled, deselected []string
	for n := range nodes {
		node := &nodes[n]
		here := func(d daemon) bool { return d.runsOn(node) }
		was, will := before.where(here), after.where(here)
		// checkPairing handles a cluster with no ztunnel at all.
		if unserved(will) && !unserved(was) && after.has(daemon.isZtunnel) {
			stranded = append(stranded, node.Name)
		}
		if p.Releases || !was.has(daemon.enrols) || will.has(daemon.isAgent) {
			continue
		}
		// An agent that stops releases its node only if its DaemonSet no longer selects that node.
		if after.where(daemon.isAgent).has(func(d daemon) bool { return d.selects(node) }) {
			repelled = append(repelled, node.Name)
		} else {
			deselected = append(deselected, node.Name)
		}
	}
	if len(stranded) > 0 {
		p.refuse("the agent would enrol pods on nodes that have no ztunnel (%s): give the agent and ztunnel the same "+
			"node selector, affinity and tolerations", abridge(stranded))
	}
	if len(repelled) > 0 {
		p.refuse("the agent would not tolerate the taints of nodes that it runs on (%s), so it would stop there and "+
			"leave their pods enrolled. Keep the agent's tolerations, and use its affinity to exclude nodes",
			abridge(repelled))
	}
	if len(deselected) > 0 {
		reason := fmt.Sprintf("the plan removes the agent from some nodes (%s), which takes their pods out of the mesh",
			abridge(deselected))
		if p.intent.options.ReleasePods {
			p.Warnings = append(p.Warnings, reason)
		} else {
			p.Refusals = append(p.Refusals, reason+". If you intend that, add --release-pods")
		}
	}
	return nil
}

// checkClients refuses to remove a control plane that some ztunnel is to go on using.
func (i *Installer) checkClients(ctx context.Context, p *Plan, after daemons) error {
	services := slices.DeleteFunc(slices.Clone(p.prunes), func(s *step) bool { return s.ref.Kind != "Service" })
	if len(services) == 0 {
		return nil
	}
	for _, ztunnel := range after.where(daemon.isZtunnel) {
		specs := []corev1.PodSpec{ztunnel.Spec.Template.Spec}
		// The plan awaits its own rollouts. Another's may be stuck, with pods of an earlier template.
		if find(p.writes, ztunnel.ref()) == nil {
			pods, err := i.client.Typed.CoreV1().Pods(ztunnel.Namespace).
				List(ctx, metav1.ListOptions{LabelSelector: "app=ztunnel"})
			if err != nil {
				return fmt.Errorf("list the pods of %s: %w", ztunnel.ref(), err)
			}
			for _, pod := range pods.Items {
				if pod.DeletionTimestamp == nil {
					specs = append(specs, pod.Spec)
				}
			}
		}
		for _, service := range services {
			if slices.ContainsFunc(specs, func(pod corev1.PodSpec) bool { return dials(&pod, service.ref) }) {
				p.refuse("%s would lose its control plane, %s: point ztunnel at another control plane first",
					ztunnel.ref(), service.ref)
			}
		}
	}
	return nil
}

func dials(ztunnel *corev1.PodSpec, service cluster.Ref) bool {
	return slices.ContainsFunc([]string{"XDS_ADDRESS", "CA_ADDRESS"}, func(name string) bool {
		return strings.HasPrefix(strings.TrimPrefix(env(ztunnel, name), "https://"),
			service.Name+"."+service.Namespace+".svc")
	})
}

// checkPurge refuses to delete the CRDs from under another installation.
func (i *Installer) checkPurge(ctx context.Context, p *Plan) error {
	if !p.intent.purge {
		return nil
	}
	others, err := i.otherControlPlanes(ctx, p)
	for _, other := range others {
		p.refuse("%s belongs to another installation and needs the CRDs: remove that installation first", other)
	}
	return err
}

// otherControlPlanes lists the Deployments of istiod that the plan does not prune.
func (i *Installer) otherControlPlanes(ctx context.Context, p *Plan) (others []cluster.Ref, err error) {
	all, err := i.client.Typed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{LabelSelector: "app=istiod"})
	if err != nil {
		return nil, fmt.Errorf("look for other control planes: %w", err)
	}
	for _, other := range all.Items {
		if ref := (cluster.Ref{
			Group: appsv1.GroupName, Kind: "Deployment", Namespace: other.Namespace, Name: other.Name,
		}); find(p.prunes, ref) == nil {
			others = append(others, ref)
		}
	}
	return others, nil
}

// abridge lists the first few names.
func abridge(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
