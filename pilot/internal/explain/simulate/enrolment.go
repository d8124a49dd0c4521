package simulate

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// agentSettings names the ConfigMap that the node agent has its rule from.
const agentSettings = "istio-cni-config"

func (w *World) setRule(namespace string, settings map[string]string) error {
	rule := enrol.Default()
	rule.MeshNamespaces = []string{namespace, w.install.Namespace}
	if excluded, set := settings["EXCLUDE_NAMESPACES"]; set {
		rule.ExcludedNamespaces = strings.Fields(strings.ReplaceAll(excluded, ",", " "))
	}
	if honor, err := strconv.ParseBool(settings["AMBIENT_HONOR_DISABLED_ANNOTATION"]); err == nil {
		rule.IgnoreDisabled = !honor
	}
	var selectors []enrol.Pair
	err := document.UnmarshalStrict([]byte(settings["AMBIENT_ENABLEMENT_SELECTOR"]), &selectors)
	if selectors != nil {
		rule.Selectors = selectors
	}
	if err == nil {
		err = rule.Validate()
	}
	if err != nil {
		return fmt.Errorf("data.AMBIENT_ENABLEMENT_SELECTOR: %w", err)
	}
	captures, err := strconv.ParseBool(settings["AMBIENT_DNS_CAPTURE"])
	w.rule, w.noMeshDNS = rule, err == nil && !captures
	return nil
}

// enrolment is what the node agent decides by, at one moment.
type enrolment struct {
	rule       enrol.Rule
	namespaces map[model.Key]model.Namespace
}

func (w *World) enrolment() (e enrolment) {
	w.Graph.Read(func(ctx *krt.Context) { e = enrolment{w.rule, maps.Collect(w.Namespaces.All(ctx))} })
	return e
}

func (e enrolment) decide(key model.Key, pod *model.Pod, annotations map[string]string) enrol.Verdict {
	name := key.Name
	if strings.Contains(name, "/") {
		name = pod.Owner + "-0"
	}
	facts := enrol.Pod{
		Namespace: key.Namespace, Name: name, Labels: maps.Collect(pod.Labels.All()), Annotations: annotations,
		HostNetwork: pod.HostNetwork,
	}
	if pod.Phase == model.Finished {
		return enrol.Finished
	}
	return e.rule.Decide(facts,
		&enrol.Namespace{Labels: maps.Collect(e.namespaces[model.Key{Name: key.Namespace}].Labels.All())})
}

func (e enrolment) enrols(key model.Key, pod *model.Pod, annotations map[string]string) bool {
	return e.decide(key, pod, annotations) == enrol.Selected
}

// enrolAgain moves the pods for which the agent's decision has changed. The others stay as they were reported.
func (w *World) enrolAgain(ctx context.Context, before enrolment) error {
	now := w.enrolment()
	sameRule := reflect.DeepEqual(before.rule, now.rule)
	affected := map[string]map[model.Key]*model.Pod{}
	w.Graph.Read(func(ctx *krt.Context) {
		for key, pod := range w.Pods.All(ctx) {
			namespace := model.Key{Name: key.Namespace}
			if old, existed := before.namespaces[namespace]; !existed ||
				sameRule && old.Labels == now.namespaces[namespace].Labels {
				continue
			}
			if affected[key.Namespace] == nil {
				affected[key.Namespace] = map[model.Key]*model.Pod{}
			}
			affected[key.Namespace][key] = pod
		}
	})
	for namespace, pods := range affected {
		var reported map[string]map[string]string
		if w.Live() {
			var err error
			if reported, err = w.cluster.podAnnotations(ctx, namespace); err != nil {
				return err
			}
		}
		for key, pod := range pods {
			annotations := reported[key.Name]
			if written, has := w.written[key]; has {
				annotations = written.annotations
			}
			if enrolled := now.enrols(key, pod, annotations); enrolled != before.enrols(key, pod, annotations) {
				next := *pod
				next.Redirected = enrolled
				w.Pods.Set(key, &next)
			}
		}
	}
	w.Graph.Flush()
	return nil
}
