package bugreport

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Spec matches containers. It is written NAMESPACES/WORKLOADS/PODS/LABELS/ANNOTATIONS/CONTAINERS. Each part is a list
// of patterns, of which one has to match, and an empty part matches all.
type Spec [specParts][]string

const (
	byNamespace = iota
	byWorkload
	byPod
	byLabel
	byAnnotation
	byContainer
	specParts
)

// ParseSpec reads one. The key of a label or an annotation cannot have a slash, so it may be given without its prefix.
func ParseSpec(text string) (spec Spec, _ error) {
	parts := strings.Split(text, "/")
	if len(parts) > specParts {
		return spec, fmt.Errorf("%q has more parts than NAMESPACES/WORKLOADS/PODS/LABELS/ANNOTATIONS/CONTAINERS", text)
	}
	for i, part := range parts {
		spec[i] = strings.Fields(strings.ReplaceAll(part, ",", " "))
		for _, pattern := range spec[i] {
			if _, err := path.Match(pattern, ""); err != nil {
				return spec, fmt.Errorf("%q: %q is not a valid pattern", text, pattern)
			}
			if (i == byLabel || i == byAnnotation) && !strings.Contains(pattern, "=") {
				return spec, fmt.Errorf("%q: %q is not KEY=VALUE", text, pattern)
			}
		}
	}
	return spec, nil
}

func (s Spec) isEmpty(from int) bool { return len(slices.Concat(s[from:]...)) == 0 }

func (s Spec) has(part int, names ...string) bool {
	return len(s[part]) == 0 || slices.ContainsFunc(s[part], func(pattern string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			matches, _ := path.Match(pattern, name) // The pattern has been checked.
			return matches
		})
	})
}

func (s Spec) matches(pod *corev1.Pod, container string) bool {
	return s.has(byNamespace, pod.Namespace) && s.has(byWorkload, workloadOf(pod)) && s.has(byPod, pod.Name) &&
		s.has(byLabel, pairs(pod.Labels)...) && s.has(byAnnotation, pairs(pod.Annotations)...) &&
		s.has(byContainer, container)
}

func pairs(set map[string]string) (list []string) {
	for key, value := range set {
		list = append(list, path.Base(key)+"="+strings.ReplaceAll(value, "/", "_"))
	}
	return list
}

// workloadOf names a pod's Deployment, DaemonSet or the like.
func workloadOf(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return strings.TrimSuffix(pod.OwnerReferences[0].Name, "-"+pod.Labels["pod-template-hash"])
}

// Selection takes what matches some spec of Include, or all if that is empty, and no spec of Exclude.
type Selection struct{ Include, Exclude []Spec }

func (s Selection) takes(included, excluded func(Spec) bool) bool {
	return (len(s.Include) == 0 || slices.ContainsFunc(s.Include, included)) &&
		!slices.ContainsFunc(s.Exclude, func(spec Spec) bool { return !spec.isEmpty(0) && excluded(spec) })
}

func (s Selection) takesContainer(pod *corev1.Pod, container string) bool {
	matches := func(spec Spec) bool { return spec.matches(pod, container) }
	return s.takes(matches, matches)
}

// TakesNamespace is for objects other than pods. Only a spec that names whole namespaces excludes those.
func (s Selection) TakesNamespace(namespace string) bool {
	return namespace == "" || s.takes(func(spec Spec) bool { return spec.has(byNamespace, namespace) },
		func(spec Spec) bool { return spec.isEmpty(byWorkload) && spec.has(byNamespace, namespace) })
}

// namedNamespaces lists those that Include spells out.
func (s Selection) namedNamespaces() (names []string) {
	for _, spec := range s.Include {
		names = append(names, spec[byNamespace]...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.ContainsAny(name, `*?[\`) })
}
