package analyze

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// index answers the questions that are asked of every object, each without a search of the mesh.
type index struct {
	// workloads has one workload for each distinct kind of pod, by namespace.
	workloads map[string][]*reach.Workload
	// labelled has the same workloads under each of their labels, in their namespace and in [krt.Everywhere].
	labelled map[label][]*reach.Workload
	// accounts has the sorted names of each namespace's service accounts. Every known namespace has an entry.
	accounts map[string][]string
	// hasIdentity says, of each account that has workloads, whether one of them is in the mesh. The key with no name
	// says that of the whole namespace.
	hasIdentity map[model.Key]bool

	// outsiders has a workload that is outside the mesh, under the same keys.
	outsiders map[model.Key]*reach.Workload

	// targetPorts is nil until it is needed.
	targetPorts map[attach.Target]servicePorts
	suggestions map[string]string
	nearKeys    map[[2]string]string
}

// label is a workload's label within a scope. With no key, it stands for all the workloads there.
type label struct{ scope, key, value string }

func (a *analyzer) newIndex() *index {
	x := &index{
		workloads: map[string][]*reach.Workload{}, labelled: map[label][]*reach.Workload{},
		accounts: map[string][]string{}, hasIdentity: map[model.Key]bool{}, suggestions: map[string]string{},
		nearKeys: map[[2]string]string{}, outsiders: map[model.Key]*reach.Workload{},
	}
	accounts := maps.Clone(a.Accounts)
	for key := range a.Namespaces.All(a.ctx) {
		accounts[model.Key{Namespace: key.Name, Name: "default"}] = true
	}
	type likeness struct {
		group    string
		labels   krt.Labels
		captured bool
	}
	seen := map[likeness]bool{}
	for _, w := range a.mesh.Workloads {
		if like := (likeness{w.Group, w.Labels, w.Captured}); !seen[like] {
			seen[like] = true
			x.addWorkload(w)
		}
		accounts[w.Account()] = true
		if w.Pod || w.Captured {
			for _, key := range []model.Key{w.Account(), {Namespace: w.Namespace}} {
				x.hasIdentity[key] = x.hasIdentity[key] || w.Captured || w.NativeTunnel || w.IsProxy()
				if !x.hasIdentity[key] {
					x.outsiders[key] = w
				}
			}
		}
	}
	for _, account := range a.gatewayAccounts() {
		accounts[account], x.hasIdentity[account] = true, true
		x.hasIdentity[model.Key{Namespace: account.Namespace}] = true
	}
	for _, account := range slices.SortedFunc(maps.Keys(accounts), model.Key.Compare) {
		x.accounts[account.Namespace] = append(x.accounts[account.Namespace], account.Name)
	}
	return x
}

func (x *index) addWorkload(w *reach.Workload) {
	x.workloads[w.Namespace] = append(x.workloads[w.Namespace], w)
	for _, scope := range []string{w.Namespace, krt.Everywhere} {
		x.labelled[label{scope: scope}] = append(x.labelled[label{scope: scope}], w)
		for key, value := range w.Labels.All() {
			x.labelled[label{scope, key, value}] = append(x.labelled[label{scope, key, value}], w)
		}
	}
}

// selected returns the workloads that a selector matches. The caller must not change the list.
func (x *index) selected(selector krt.Scoped) []*reach.Workload {
	rarest := x.labelled[label{scope: selector.Scope}]
	if selector.Labels.Empty() {
		return rarest
	}
	for key, value := range selector.Labels.All() {
		if with := x.labelled[label{selector.Scope, key, value}]; len(with) < len(rarest) {
			rarest = with
		}
	}
	return slices.DeleteFunc(slices.Clone(rarest), func(w *reach.Workload) bool {
		return !selector.Labels.Selects(w.Labels)
	})
}

// maxSuggestions is how many wrong names get a "Did you mean", which costs a comparison with every right one.
const maxSuggestions = 200

// suggest returns a remedy that names the nearest candidate, or nothing. Scope tells apart the lists of candidates.
func (x *index) suggest(scope, text string, candidates func() []string) string {
	key := scope + " " + text
	if _, known := x.suggestions[key]; !known && len(x.suggestions) < maxSuggestions {
		x.suggestions[key] = ""
		if near := reach.Closest(text, candidates()); near != "" && near != text {
			x.suggestions[key] = "Did you mean " + near + "?"
		}
	}
	return x.suggestions[key]
}
