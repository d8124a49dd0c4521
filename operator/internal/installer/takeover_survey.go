package installer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

const (
	gatewayAPI     = "gateway.networking.k8s.io"
	waypointClass  = "istio-waypoint"
	agentConfigMap = "istio-cni-config"
)

// uses collects, for each thing that we lack, what uses it.
type uses map[string][]string

func (u uses) add(what string, user metav1.Object) {
	u[what] = append(u[what], strings.TrimPrefix(user.GetNamespace()+"/"+user.GetName(), "/"))
}

func (u uses) report(t *installapi.Takeover) {
	for _, what := range slices.Sorted(maps.Keys(u)) {
		addUnimplemented(t, what, slices.Compact(u[what])...) // One object can use a thing in several places.
	}
}

// countObjects says how much of the users' configuration stays as it is.
func (i *Installer) countObjects(ctx context.Context, p *Plan) error {
	var counts []string
	addresses := 0
	for kind := range kinds.Implemented() {
		if !kind.Optional || kind == kinds.Gateway || kind == kinds.GatewayClass {
			// Most of those are other controllers'.
			continue
		}
		count := 0
		err := i.client.Each(ctx, cluster.Ref{Group: kind.Group(), Kind: kind.Name}, "",
			func(object *unstructured.Unstructured) {
				count++
				addresses += len(tree.Get[[]any](object.Object, "status", "addresses"))
			})
		if err != nil {
			return err
		}
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", kind.ID(model.Key{}).Kind))
		}
	}
	if addresses > 0 {
		p.Takeover.Kept = append(p.Takeover.Kept, fmt.Sprintf("%d automatic addresses of ServiceEntries", addresses))
	}
	if len(counts) > 0 {
		p.Takeover.Kept = append(p.Takeover.Kept, "your objects: "+strings.Join(counts, ", "))
	}
	return nil
}

// surveyMesh runs the control plane's derivation on the cluster, which says what it lacks for the users' objects.
func (i *Installer) surveyMesh(ctx context.Context, p *Plan) error {
	opened, err := i.openMesh(ctx, p)
	var survey *report.Survey
	if err == nil {
		survey, err = opened.Survey(ctx)
	}
	if err != nil {
		p.refuse("Mizzen cannot read the mesh, and so cannot tell what would stop working: %v", err)
		return ctx.Err()
	}
	if survey.Waypoints > 0 {
		p.Takeover.Kept = append(p.Takeover.Kept, fmt.Sprintf("%d waypoints", survey.Waypoints))
	}
	if len(survey.Ingresses) > 0 {
		p.Takeover.Kept = append(p.Takeover.Kept, fmt.Sprintf("%d ingress gateways", len(survey.Ingresses)))
	}
	uses(survey.MissingFeatures).report(p.Takeover)
	p.Warnings = append(p.Warnings, survey.Warnings...)
	return nil
}

// surveyClusters looks for the Secrets by which istiod reads other clusters.
func (i *Installer) surveyClusters(ctx context.Context, p *Plan) error {
	found := uses{}
	remote := metav1.ListOptions{
		LabelSelector: "istio/multiCluster=true", FieldSelector: "metadata.namespace=" + p.intent.namespace,
	}
	err := i.client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("secrets"), remote,
		func(secret *metav1.ObjectMeta) { found.add("other clusters, in the Secrets", secret) })
	found.report(p.Takeover)
	return err
}

// surveyPods looks for proxies that we do not serve, and for pods that would leave the mesh.
func (i *Installer) surveyPods(ctx context.Context, p *Plan) error {
	rule, err := p.enrolmentRule()
	if err != nil {
		return err
	}
	found, namespaces := uses{}, map[string]*enrol.Namespace{}
	// A namespace that asks for injection may do so only for the sake of its gateways.
	var injecting []string
	forGateways := map[string]bool{}
	if err := i.client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("namespaces"), metav1.ListOptions{},
		func(namespace *metav1.ObjectMeta) {
			namespaces[namespace.Name] = &enrol.Namespace{Labels: namespace.Labels}
			if injection := namespace.Labels[proxypod.LabelInjection]; injection == "enabled" ||
				injection == "" && namespace.Labels[config.LabelRevision] != "" {
				injecting = append(injecting, namespace.Name)
			}
		}); err != nil {
		return err
	}
	decide := func(namespace string, pod *metav1.ObjectMeta) enrol.Verdict {
		return rule.Decide(enrol.Pod{
			Namespace: namespace, Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations,
		}, namespaces[namespace])
	}

	staying := 0
	var leaving []string
	if err := i.client.EachMetadata(ctx, corev1.SchemeGroupVersion.WithResource("pods"), unfinished,
		func(pod *metav1.ObjectMeta) {
			_, sidecar := pod.Annotations[proxypod.AnnotationStatus]
			state := enrol.Redirection(pod.Annotations[enrol.AnnotationRedirection])
			switch {
			case pod.Labels[config.LabelGatewayManaged] != "": // Its Gateway stands for it.
			case proxypod.IsGateway(pod.Labels, pod.Annotations):
				p.gatewayPods = append(p.gatewayPods,
					cluster.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name})
				if proxypod.AsksForGateway(pod.Annotations) {
					forGateways[pod.Namespace] = true
					p.surveyTemplates(pod, found)
				}
			case sidecar:
				found.add("sidecars", pod)
			case rule == nil:
			case decide(pod.Namespace, pod) == enrol.OptedOut:
				found.add(optedOut+", on the pods", pod)
			case state != enrol.Enabled && state != enrol.Pending:
			case decide(pod.Namespace, pod) == enrol.Selected:
				staying++
			default:
				leaving = append(leaving,
					fmt.Sprintf("%s/%s (%s)", pod.Namespace, pod.Name, decide(pod.Namespace, pod)))
			}
		}); err != nil {
		return err
	}
	for _, namespace := range injecting {
		if !forGateways[namespace] {
			found.add("sidecar injection, in the namespaces", &metav1.ObjectMeta{Name: namespace})
		}
	}
	if len(p.gatewayPods) > 0 {
		p.Takeover.Kept = append(p.Takeover.Kept,
			fmt.Sprintf("%d pods of gateways that you deploy", len(p.gatewayPods)))
	}
	if staying > 0 {
		p.Takeover.Kept = append(p.Takeover.Kept, fmt.Sprintf("%d pods in the mesh, which keep running", staying))
	}
	if len(leaving) > 0 {
		p.refuse("pods that are in the mesh would leave it: %s", abridge(leaving))
	}

	// Istio overwrites the annotation on a pod, so it is mostly the templates that show it.
	for _, kind := range []cluster.Ref{
		{Group: appsv1.GroupName, Kind: "Deployment"}, {Group: appsv1.GroupName, Kind: "StatefulSet"},
		{Group: appsv1.GroupName, Kind: "DaemonSet"},
		{Group: batchv1.GroupName, Kind: "Job"}, {Group: batchv1.GroupName, Kind: "CronJob"},
	} {
		if err := i.client.Each(ctx, kind, "", func(workload *unstructured.Unstructured) {
			spec := tree.Get[tree.Map](workload.Object, "spec")
			if kind.Kind == "CronJob" {
				spec = tree.Get[tree.Map](spec, "jobTemplate", "spec")
			}
			template := unstructured.Unstructured{Object: tree.Get[tree.Map](spec, "template")}
			pod := &metav1.ObjectMeta{Labels: template.GetLabels(), Annotations: template.GetAnnotations()}
			if rule != nil && decide(workload.GetNamespace(), pod) == enrol.OptedOut {
				found.add(optedOut+", in the "+kind.Kind+"s", workload)
			}
			namespace := workload.GetNamespace()
			asks := pod.Labels[proxypod.LabelInject] == "true" || forGateways[namespace] &&
				slices.Contains(injecting, namespace) && proxypod.Candidate{
				Namespace: namespace, Labels: pod.Labels, Annotations: pod.Annotations,
				HostNetwork: tree.Get[bool](template.Object, "spec", "hostNetwork"),
			}.Exempt() == ""
			if asks && !proxypod.IsGateway(pod.Labels, pod.Annotations) {
				found.add("sidecar injection, in the "+kind.Kind+"s", workload)
			}
		}); err != nil {
			return err
		}
	}
	found.report(p.Takeover)
	return nil
}

const optedOut = "staying in the mesh in spite of " + enrol.AnnotationRedirection + "=disabled"

// surveyTemplates records a gateway that would run on, but whose successor would be refused or would lack something.
func (p *Plan) surveyTemplates(pod *metav1.ObjectMeta, found uses) {
	for _, name := range proxypod.Templates(pod.Annotations) {
		if name != proxypod.GatewayTemplate {
			found.add(fmt.Sprintf("the injection template %q", name), pod)
		}
	}
	if p.customTemplate != "" {
		found.add("the template for gateways in "+p.customTemplate, pod)
	}
}

// enrolmentRule is that of the agent that the plan installs, or nil if it installs none.
func (p *Plan) enrolmentRule() (*enrol.Rule, error) {
	n := slices.IndexFunc(p.writes, func(s *step) bool {
		return s.ref.Kind == "ConfigMap" && s.ref.Name == agentConfigMap
	})
	if n < 0 {
		return nil, nil
	}
	setting := func(name string) string { return tree.Get[string](p.writes[n].desired.Object, "data", name) }
	rule := enrol.Default()
	rule.MeshNamespaces = []string{p.intent.namespace, p.writes[n].ref.Namespace}
	rule.ExcludedNamespaces = strings.Fields(strings.ReplaceAll(setting("EXCLUDE_NAMESPACES"), ",", " "))
	honor, unset := strconv.ParseBool(setting("AMBIENT_HONOR_DISABLED_ANNOTATION"))
	rule.IgnoreDisabled = unset == nil && !honor
	var selectors []enrol.Pair
	if err := document.UnmarshalStrict([]byte(setting("AMBIENT_ENABLEMENT_SELECTOR")), &selectors); err != nil {
		return nil, fmt.Errorf("values.cni.ambient.enablementSelectors: %w", err)
	}
	if selectors != nil {
		rule.Selectors = selectors
	}
	return &rule, nil
}
