package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// ControllerLabels are those that Kubernetes adds to a template's pods, and that differ between pods or rollouts.
var ControllerLabels = []string{
	"pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash", "pod-template-generation",
	"statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-uid", "job-name",
	"batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/job-completion-index",
	"topology.kubernetes.io/region", "topology.kubernetes.io/zone",
}

// words maps each way to write a TYPE to the one that names use.
var words = map[string]string{
	"po": "pod", "pod": "pod", "deploy": "deploy", "deployment": "deploy", "sts": "sts", "statefulset": "sts",
	"ds": "ds", "daemonset": "ds",
	"job": "job", "cronjob": "job", "workload": "workload", "workloadentry": "workloadentry", "svc": "svc",
	"service": "svc", "external": "external",
}

// parseName reads TYPE/NAME[.NAMESPACE].
func parseName(text, namespace string) (word string, key model.Key, err error) {
	kind, name, _ := strings.Cut(text, "/")
	kind = strings.ToLower(kind)
	word = cmp.Or(words[kind], words[strings.TrimSuffix(kind, "s")])
	if word == "" || name == "" {
		return "", key, fmt.Errorf(
			"%q is not TYPE/NAME.NAMESPACE, where TYPE is pod, deploy, sts, ds, job, workloadentry, svc or external",
			text)
	}
	if dot := strings.LastIndex(name, "."); dot >= 0 {
		name, namespace = name[:dot], name[dot+1:]
	}
	return word, model.Key{Namespace: namespace, Name: name}, nil
}

// Find returns the workloads that TYPE/NAME[.NAMESPACE] stands for.
func (m *Mesh) Find(text, namespace string) ([]*Workload, error) {
	word, key, err := parseName(text, namespace)
	if err != nil {
		return nil, err
	}
	if word == "svc" || word == "external" {
		return nil, fmt.Errorf("%s is a Service, which makes no connections: name a pod or a Deployment", text)
	}
	name := strings.ToLower("/" + key.Name + "." + key.Namespace)
	found := m.byName[word+name]
	if found == nil && word != "pod" {
		found = m.byName["workload"+name]
	}
	if found == nil {
		var names []string
		for _, w := range m.Workloads {
			names = append(names, w.Group, w.Ref)
		}
		return nil, fmt.Errorf("%s has no pod with an address%s", word+name, Suggest(word+name, names))
	}
	return found, nil
}

// source returns the parties that a query's source stands for.
func (m *Mesh) source(text, namespace string) (parties []*party, err error) {
	if text == report.Internet {
		return []*party{m.anyCaller(true)}, nil
	}
	if ip, err := netip.ParseAddr(text); err == nil {
		if w := m.byAddress[networkAddress{m.Network, ip.Unmap()}]; w != nil {
			return []*party{&w.party}, nil
		}
		return []*party{m.outsider(only(ip.Unmap()))}, nil
	}
	workloads, err := m.Find(text, namespace)
	for _, w := range workloads {
		parties = append(parties, &w.party)
	}
	return parties, err
}

func (m *Mesh) outsider(block netip.Prefix) *party {
	p := &party{name: block.String(), addresses: []netip.Prefix{block}, network: m.Network}
	if block.IsSingleIP() {
		p.name = block.Addr().String()
	}
	return p
}

// destination returns how to call a query's destination, and its name in full.
func (m *Mesh) destination(text, namespace string, port uint16) (call func(attempt) []*hop, name string, err error) {
	if ip, err := netip.ParseAddr(text); err == nil {
		if ip = ip.Unmap().WithZone(""); StandIns.Contains(ip) {
			return nil, "", fmt.Errorf("%s is in %s, which is reserved: name the destination instead", ip, StandIns)
		}
		return func(a attempt) []*hop { return a.dial(ip, port) }, ip.String(), nil
	}
	if !strings.Contains(text, "/") {
		name = strings.TrimSuffix(strings.ToLower(text), ".")
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, "", fmt.Errorf("%q is neither TYPE/NAME.NAMESPACE, an IP address nor a hostname", text)
		}
		return func(a attempt) []*hop { return a.toName(text, namespace, port) }, name, nil
	}
	word, key, err := parseName(strings.ToLower(text), namespace)
	switch host := m.Install.Hostname(key); {
	case err != nil:
		return nil, "", err
	case (word == "svc" || word == "external") && !m.hasService(host):
		return nil, "", m.noSuchName(host)
	case word == "svc":
		return func(a attempt) []*hop { return a.toHost(host, port) }, serviceRef(key), nil
	case word == "external" && m.byService[key] == nil:
		return nil, "", fmt.Errorf("%s has no load balancer, external IP or node port", serviceRef(key))
	case word == "external":
		return func(a attempt) []*hop { return a.toExternal(key, port) }, externalRef(key), nil
	}
	workloads, err := m.Find(text, namespace)
	if err != nil {
		return nil, "", err
	}
	if workloads = slices.DeleteFunc(slices.Clone(workloads), func(w *Workload) bool {
		return len(w.addresses) == 0
	}); len(workloads) == 0 {
		return nil, "", fmt.Errorf("%s has no IP of its own: name its service", text)
	}
	return func(a attempt) (hops []*hop) {
		for _, w := range workloads {
			// Between replicas, the question is about the others.
			if w != a.party.workload || w.Template || len(workloads) == 1 {
				hops = append(hops, a.dial(a.callable(w.addresses), port, w)...)
			}
		}
		return hops
	}, word + "/" + key.Name + "." + key.Namespace, nil
}

func (m *Mesh) hasService(hostname string) bool {
	return m.byHost[hostname] != nil || m.Cluster.Aliases[hostname] != "" || m.Cluster.UnwatchedServices[hostname]
}

// noSuchName is the error for a name in the cluster's domain that has no record.
func (m *Mesh) noSuchName(hostname string) error {
	key, isService := m.Install.ServiceAt(hostname)
	if !isService || strings.Contains(key.Namespace, ".") {
		return fmt.Errorf("the cluster's DNS has no record for %s. A pod has a name under a Service only if its "+
			"spec.hostname and spec.subdomain say so, as in a StatefulSet", hostname)
	}
	return fmt.Errorf("the mesh has no %s%s", serviceRef(key), Suggest(serviceRef(key), m.serviceRefs()))
}

func (m *Mesh) serviceRefs() (refs []string) {
	for _, s := range m.Services {
		refs = append(refs, s.Ref())
	}
	for hostname := range m.Cluster.Aliases {
		key, _ := m.Install.ServiceAt(hostname)
		refs = append(refs, serviceRef(key))
	}
	return refs
}

// closestService returns the Service that NAME or NAME.NAMESPACE is likely a typo for, if any.
func (m *Mesh) closestService(name, namespace string) string {
	if !strings.Contains(name, ".") {
		name += "." + namespace
	}
	return Closest("svc/"+name, m.serviceRefs())
}

// Closest returns the candidate that text is most likely a slip for, if any is near.
func Closest(text string, candidates []string) (best string) {
	limit := min(3, 1+len(text)/6)
	for _, candidate := range candidates {
		if len(candidate) > len(text)+limit || len(text) > len(candidate)+limit {
			continue
		}
		if d := distance(text, candidate); d <= limit && (best == "" || d < limit || candidate < best) {
			best, limit = candidate, d
		}
	}
	return best
}

// Suggest is [Closest] as the end of a sentence.
func Suggest(text string, candidates []string) string {
	if best := Closest(text, candidates); best != "" {
		return "; did you mean " + best + "?"
	}
	return ""
}

// distance counts the letters to add, drop, replace or swap.
func distance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = min(old[j+1], row[j], old[j]) + 1
			if a[i] == b[j] {
				row[j+1] = min(row[j+1], old[j])
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
