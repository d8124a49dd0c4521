package virtualservice

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Hosts finds the VirtualServices for the gateway mesh by their namespace and their hosts.
type Hosts struct {
	index *krt.Index[hostKey, model.Key, *Service]
	// weights adds up those under each key. namespaces spares the others the record of each look-up.
	weights    *krt.Collection[hostKey, int]
	namespaces *krt.Collection[string, struct{}]
}

// hostKey has a host, or a wildcard without the rest of its first label. So a look-up tries one key for each label.
type hostKey struct {
	namespace, host string
	// under marks the key of all the hosts that a wildcard covers.
	under bool
}

// NewHosts adds its index to the graph of the VirtualServices.
func NewHosts(s *Services) *Hosts {
	h := &Hosts{index: krt.NewIndex(s.All, hostKeys)}
	h.weights = krt.Group("weights of VirtualServices by host",
		krt.NewIndex(krt.Expand("weights of VirtualServices", s.All, krt.Same, weights),
			func(part krt.Part[model.Key, hostKey], _ int) []hostKey { return []hostKey{part.Name} }),
		krt.Same, func(_ *krt.Context, _ hostKey, all iter.Seq2[krt.Part[model.Key, hostKey], int]) (sum int, _ bool) {
			for _, weight := range all {
				sum += weight
			}
			return sum, true
		})
	h.namespaces = krt.Group("namespaces with VirtualServices for the mesh",
		krt.NewIndex(s.All, func(key model.Key, service *Service) []string {
			if !service.ForMesh() {
				return nil
			}
			return []string{key.Namespace}
		}), krt.Same,
		func(*krt.Context, string, iter.Seq2[model.Key, *Service]) (struct{}, bool) { return struct{}{}, true })
	return h
}

func hostKeys(key model.Key, s *Service) []hostKey {
	if !s.ForMesh() {
		return nil
	}
	keys := map[hostKey]bool{}
	for _, host := range s.Hosts {
		keys[hostKey{namespace: key.Namespace, host: wholeLabels(host)}] = true
		for _, wildcard := range wildcardsOver(host) {
			keys[hostKey{key.Namespace, wildcard, true}] = true
		}
	}
	return slices.Collect(maps.Keys(keys))
}

// ForMesh reports whether it has hosts, and names the gateway mesh.
func (s *Service) ForMesh() bool { return len(s.Hosts) > 0 && slices.Contains(s.Gateways, Mesh) }

func isWildcard(host string) bool { return strings.HasPrefix(host, "*") }

func wholeLabels(host string) string {
	if !isWildcard(host) {
		return host
	} else if dot := strings.IndexByte(host, '.'); dot >= 0 {
		return "*" + host[dot:]
	}
	return "*"
}

// wildcardsOver lists those of whole labels that cover a host, narrowest first.
func wildcardsOver(host string) (wildcards []string) {
	for i, c := range host {
		if c == '.' {
			wildcards = append(wildcards, "*"+host[i:])
		}
	}
	return append(wildcards, "*")
}

// keysFor lists where the VirtualServices that overlap a service's host are filed.
func keysFor(namespace, host string) (keys []hostKey) {
	own := wholeLabels(host)
	keys = append(keys, hostKey{namespace, own, isWildcard(host)})
	for _, wildcard := range wildcardsOver(host) {
		if wildcard != own {
			keys = append(keys, hostKey{namespace: namespace, host: wildcard})
		}
	}
	return keys
}

// Covers reports whether a host of a VirtualService stands for all of a service's host.
func Covers(pattern, host string) bool {
	return pattern == host || isWildcard(pattern) && strings.HasSuffix(host, pattern[1:])
}

// Overlaps reports whether one of two hosts covers the other.
func Overlaps(a, b string) bool { return Covers(a, b) || Covers(b, a) }

// On returns the VirtualServices of a namespace that have a host which overlaps a service's, in no order.
func (h *Hosts) On(ctx *krt.Context, namespace, host string) (found []*Service) {
	if _, has := h.namespaces.Fetch(ctx, namespace); !has {
		return nil
	}
	seen := map[model.Key]bool{}
	for _, at := range keysFor(namespace, host) {
		for key, service := range h.index.Fetch(ctx, at) {
			if !seen[key] && slices.ContainsFunc(service.Hosts, func(own string) bool { return Overlaps(own, host) }) {
				found = append(found, service)
			}
			seen[key] = true
		}
	}
	return found
}

// Weight is at least that of the VirtualServices that [Hosts.On] returns. It reads none of them.
func (h *Hosts) Weight(ctx *krt.Context, namespace, host string) (sum int) {
	if _, has := h.namespaces.Fetch(ctx, namespace); !has {
		return 0
	}
	for _, at := range keysFor(namespace, host) {
		weight, _ := h.weights.Fetch(ctx, at)
		sum += weight
	}
	return sum
}

// subsetWeight is how many matches the cluster of a subset counts for.
const subsetWeight = 6

func weights(_ *krt.Context, key model.Key, s *Service) map[hostKey]int {
	keys := hostKeys(key, s)
	if len(keys) == 0 {
		return nil
	}
	subsets := map[Destination]bool{}
	add := func(d Destination) bool {
		if d.Field = ""; d.Subset != "" {
			subsets[d] = true
		}
		return true
	}
	weight := 1 + s.Weight + len(s.Hosts)/hostsOfMatch
	for i := range s.HTTP {
		s.HTTP[i].Destinations(add)
	}
	for _, rule := range slices.Concat(s.TLS, s.TCP) {
		for _, backend := range rule.Backends {
			add(backend.Destination)
		}
		weight += len(rule.Matches)
	}
	out := make(map[hostKey]int, len(keys))
	for _, at := range keys {
		out[at] = weight + subsetWeight*len(subsets)
	}
	return out
}

// hostsOfMatch is how many hosts count for one match. Each service that a VirtualService is for goes through them all.
const hostsOfMatch = 64
