package observe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// This file finds the names that a user's workload or Service has in flows.

func (n *namer) Aliases(text string) (names []string, err error) {
	word, name, typed := strings.Cut(text, "/")
	if !typed {
		word, name = "", text
	} else if word == "service" {
		word = "svc"
	}
	key := model.Key{Namespace: n.namespace, Name: name}
	if dot := strings.LastIndex(name, "."); dot >= 0 {
		key = model.Key{Namespace: name[dot+1:], Name: name[:dot]}
	}
	is := func(other model.Key) bool {
		return other.Name == key.Name && other.Namespace == cmp.Or(key.Namespace, other.Namespace)
	}
	var pods []*reach.Workload
	switch {
	case len(n.Workloads) == 0 && key.Namespace != "": // Only the records are at hand.
		for _, kind := range []string{"deploy", "job", "pod", "workload", "svc"} {
			names = append(names, cmp.Or(word, kind)+"/"+key.Name+"."+key.Namespace)
		}
	case !typed && n.byHost[name] != nil:
		return []string{n.byHost[name][0].Ref()}, nil
	case !typed:
		for _, known := range []map[model.Key]*reach.Workload{n.owners, n.pods} {
			for own, w := range known {
				if w.Pod && is(own) {
					pods = append(pods, w)
				}
			}
		}
	case word != "svc":
		if pods, err = n.Find(text, cmp.Or(n.namespace, "default")); err != nil {
			return nil, err
		}
	}
	for _, w := range pods {
		names = append(names, w.Group)
		for service := range w.Services {
			if s := n.Service(service); s != nil {
				names = append(names, s.Ref())
			}
		}
	}
	for _, s := range n.Services {
		if pods == nil && !s.Entry && is(model.Key{Namespace: s.Namespace, Name: s.Name}) {
			names = append(names, s.Ref())
		}
	}
	if names == nil {
		return nil, fmt.Errorf("the mesh has no workload or Service called %s in %s", key.Name,
			cmp.Or(key.Namespace, "any namespace"))
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}
