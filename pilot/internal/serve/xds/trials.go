package xds

import (
	"log/slog"
	"slices"
	"strconv"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

// Refusal says that a proxy has refused a resource because of an EnvoyFilter.
type Refusal struct {
	By     resource.Patcher
	Stream uint64
	// TypeURL and Name are the resource's.
	TypeURL, Name string
	Proxy, Reason string
	// Kept means that the proxy still has the resource as it was before the EnvoyFilter was last edited. Shared means
	// that the fault may be another EnvoyFilter's.
	Kept, Shared bool
}

// trials finds out which EnvoyFilter has made a proxy refuse a listener, a cluster or a route table. Envoy keeps the
// version before, with the policies of that time.
//
// The patched resources of a refused response are sent again one by one. If one is refused alone, and differs from what
// the proxy has only by one EnvoyFilter, the proxy may keep what it has. Otherwise it is sent the resource without one
// EnvoyFilter after another, until it takes one.
type trials struct {
	store   *store
	client  *client
	typeURL string

	// accepted has the version of each resource that the proxy is known to have, and pending what it may have instead.
	accepted map[string]string
	pending  map[string]sentResource
	running  map[string]*trial
	standing map[string][]Refusal
	again    map[string]bool
	// told has one refusal for each outcome, since one patch may break thousands of clusters.
	told map[outcome]*toldRefusal
}

type outcome struct {
	of           resource.Patcher
	kept, shared bool
}

func (r Refusal) outcome() outcome { return outcome{r.By, r.Kept, r.Shared} }

func (o outcome) String() string {
	if o.kept {
		return "the proxy keeps what it had"
	}
	return "the proxy goes without this EnvoyFilter, and refuses the traffic that it may be there to guard"
}

type toldRefusal struct {
	Refusal
	resources int
}

type sentResource struct {
	*resource.Resource
	carrier
}

// trial is for one version of a resource.
type trial struct {
	of     *resource.Resource
	reason string
	// untried has places in [resource.Patched.Without]. The first is being tried.
	untried []int
}

func newTrials(s *store, c *client, first *request) *trials {
	t := &trials{
		store: s, client: c, typeURL: first.typeURL, accepted: map[string]string{}, pending: map[string]sentResource{},
		running: map[string]*trial{}, standing: map[string][]Refusal{}, again: map[string]bool{},
		told: map[outcome]*toldRefusal{},
	}
	for name, version := range first.held {
		t.accepted[string(name)] = string(version)
	}
	return t
}

// pick returns what to send in place of a resource. It takes a nil t, and a nil r.
func (t *trials) pick(r *resource.Resource) *resource.Resource {
	if t == nil || r == nil || r.Patched == nil {
		return r
	}
	if own := t.running[r.Name]; own != nil && own.of.Version == r.Version {
		return own.of.Patched.Without[own.untried[0]]()
	}
	return r
}

// sent notes a response.
func (t *trials) sent(nonce uint64, d diff) {
	for _, r := range d.others {
		if before, unsure := t.pending[r.Name]; unsure && (before.Resource == nil || before.Version != r.Version) {
			delete(t.accepted, r.Name)
		}
		if own := t.running[r.Name]; own != nil && t.pick(own.of) != r {
			delete(t.running, r.Name)
		}
		t.pending[r.Name] = sentResource{r, carrier{nonce, len(d.others) == 1}}
	}
	for _, name := range d.removed {
		t.forget(name)
		t.pending[name] = sentResource{nil, carrier{nonce: nonce}}
	}
}

// forget is for a resource that the proxy no longer has.
func (t *trials) forget(name string) {
	t.report(name, nil)
	delete(t.accepted, name)
	delete(t.pending, name)
	delete(t.running, name)
}

func (t *trials) close() {
	for name := range t.standing {
		t.report(name, nil)
	}
}

// answered takes any request. It reports whether that is a refusal which it has dealt with.
func (t *trials) answered(r *request) (handled bool) {
	nonce, err := strconv.ParseUint(r.nonce, 10, 64)
	if err != nil {
		return false
	}
	var names []string
	patched := false
	for name, p := range t.pending {
		if p.nonce == nonce {
			names, patched = append(names, name), patched || t.isSuspect(name)
		}
	}
	switch {
	case !r.rejected:
		for _, name := range names {
			t.accept(name)
		}
		return false
	case !patched:
		return false
	case len(names) == 1 && t.pending[names[0]].alone:
		return t.refuse(names[0], r.reason)
	}
	for _, name := range names { // Envoy may have applied some of them, or none.
		t.again[name] = t.isSuspect(name)
	}
	return true
}

func (t *trials) isSuspect(name string) bool {
	r := t.pending[name].Resource
	return r != nil && (r.Patched != nil || t.running[name] != nil)
}

func (t *trials) accept(name string) {
	r, own := t.pending[name].Resource, t.running[name]
	if delete(t.pending, name); r == nil {
		return
	}
	t.accepted[name] = r.Version
	switch {
	case own == nil:
		t.report(name, nil)
	case own.untried[0] < len(own.of.Patched.Suspects):
		t.blame(name, Refusal{Reason: own.reason}, own.of.Patched.Suspects[own.untried[0]])
	default:
		t.blame(name, Refusal{Reason: own.reason, Shared: true}, own.of.Patched.Suspects...)
	}
}

// refuse deals with a resource that was refused alone. It reports false if no patch is to blame.
func (t *trials) refuse(name, reason string) bool {
	r, own := t.pending[name].Resource, t.running[name]
	delete(t.pending, name)
	switch {
	case own == nil:
		edited, alone := r.Edited(t.accepted[name])
		if alone {
			by := r.Patched.Suspects[edited[0]]
			t.blame(name, Refusal{Reason: reason, Kept: !by.FailedIn(t.accepted[name])}, by)
			return true
		}
		for i := range r.Patched.Without {
			if !slices.Contains(edited, i) {
				edited = append(edited, i)
			}
		}
		t.running[name] = &trial{r, reason, edited}
	case len(own.untried) == 1:
		t.report(name, nil)
		return false
	default:
		own.untried = own.untried[1:]
	}
	t.again[name] = true
	return true
}

func (t *trials) blame(name string, refusal Refusal, culprits ...resource.Patcher) {
	refusal.Stream, refusal.TypeURL, refusal.Name, refusal.Proxy = t.client.number, t.typeURL, name, t.client.ID
	list := make([]Refusal, len(culprits))
	for i, by := range culprits {
		refusal.By = by
		list[i] = refusal
	}
	t.report(name, list)
}

// report replaces the refusals that stand for a resource.
func (t *trials) report(name string, list []Refusal) {
	for _, refusal := range list {
		key := refusal.outcome()
		if t.told[key] == nil {
			t.told[key] = &toldRefusal{Refusal: refusal}
			slog.Warn("a proxy refused the patches of an EnvoyFilter", "proxy", t.client.ID,
				"EnvoyFilter", key.of.Namespace+"/"+key.of.Name, "resource", name, "outcome", key.String())
			t.tell(refusal, true)
		}
		t.told[key].resources++
	}
	for _, refusal := range t.standing[name] {
		told := t.told[refusal.outcome()]
		if told.resources--; told.resources == 0 {
			delete(t.told, refusal.outcome())
			t.tell(told.Refusal, false)
		}
	}
	if delete(t.standing, name); list != nil {
		t.standing[name] = list
	}
}

func (t *trials) tell(refusal Refusal, stands bool) {
	if t.store.refused != nil {
		t.store.refused(refusal, stands)
	}
}

// takeAgain returns the names to send again, each with whether it needs a response of its own.
func (t *trials) takeAgain() (again map[string]bool) {
	if len(t.again) > 0 {
		again, t.again = t.again, map[string]bool{}
	}
	return again
}

// apart splits a diff, so that some resources are each in one of their own. The first has the rest, unless that is
// nothing and there are others.
func apart(d diff, alone map[string]bool) []diff {
	if len(alone) == 0 {
		return []diff{d}
	}
	all := []diff{d}
	all[0].others = nil
	for _, r := range d.others {
		if alone[r.Name] {
			all = append(all, diff{others: []*resource.Resource{r}})
		} else {
			all[0].others = append(all[0].others, r)
		}
	}
	if len(all) > 1 && len(all[0].others)+len(d.removed) == 0 {
		return all[1:]
	}
	return all
}
