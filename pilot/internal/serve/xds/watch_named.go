package xds

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

// namedWatch follows resources that are derived because a client named them. The store tells it which changed, so
// a change costs nothing for the clients that do not subscribe to it.
type namedWatch struct {
	store   *store
	client  *client
	typeURL string
	sotw    bool
	// trusted means that the client may be sent passwords.
	trusted bool
	subscription

	// subscribed has the names as the store knows them, which differs from the subscription's after a request over the
	// limit. For a metered caller each has the size that its resource had at first, and derivedSize has their sum.
	subscribed  map[string]int
	derivedSize int
	added       []string          // Names that the store has yet to be told of.
	sent        map[string]string // Versions by name. A missing resource has the empty one.
	unwanted    []string          // What the client held on connecting and does not subscribe to.
	asked       bool
	// rejection is the client's reason for refusing the last response, until collect has dealt with it. Refused has
	// the versions that it would not take, by name.
	rejection *string
	refused   map[string]string
	trials    *trials // It is set in a [fallbackWatch].

	// The store writes these two under its write lock, and collect under its read lock.
	stale  map[string]struct{}
	queued time.Time
}

func newNamedWatch(s *store, c *client, r *request) *namedWatch {
	return &namedWatch{
		store: s, client: c, typeURL: r.typeURL, sotw: r.sotw, asked: true,
		subscribed: map[string]int{}, sent: map[string]string{}, stale: map[string]struct{}{},
		refused: map[string]string{},
	}
}

func (w *namedWatch) request(r *request) error {
	if r.rejected && w.client.isLatest(r) {
		w.rejection = new(r.reason)
	}
	first := !w.begun
	added, removed, err := w.update(r, maxDerivedNames)
	if err != nil || !first && len(added)+len(removed) == 0 {
		return err
	}
	for _, name := range removed {
		delete(w.sent, name)
		w.setSize(name, 0)
		delete(w.subscribed, name)
		delete(w.refused, name)
	}
	for _, name := range added {
		delete(w.sent, name)
		w.setSize(name, 0)
	}
	warming := w.client.isEnvoy() && w.typeURL == endpointType // A cluster may be waiting for what it holds.
	for name, version := range r.held {
		if !w.has(string(name)) {
			w.unwanted = append(w.unwanted, string(name))
		} else if first && len(version) > 0 && !warming {
			w.sent[string(name)] = string(version)
		}
	}
	w.asked = w.asked || len(added) > 0
	w.added = added
	if len(removed) > 0 {
		w.store.resubscribe(w, nil, removed)
	}
	return nil
}

func (w *namedWatch) setSize(name string, size int) {
	w.derivedSize += size - w.subscribed[name]
	w.subscribed[name] = size
}

func (w *namedWatch) size() int { return w.subscription.size() + w.derivedSize }

func (w *namedWatch) invalidate(name string, queued time.Time) {
	w.stale[name] = struct{}{}
	if w.queued.IsZero() {
		w.queued = queued
	}
}

func (w *namedWatch) key(name string) resource.Key {
	key := resource.Key{TypeURL: w.typeURL, Name: name, Proxy: w.client.proxy}
	if !w.client.isEnvoy() || w.typeURL == endpointType { // A proxy's replicas have the same routes.
		key.Client = w.client.workload
	}
	return key
}

// derived returns what the client is to hold under name, or nil while that is being derived.
func (w *namedWatch) derived(name string) *resource.Resource {
	r := w.trials.pick(w.store.derived[w.key(name)])
	if r != nil && r.Fallback != nil && (w.refused[name] == r.Version || r.Confidential && !w.trusted) {
		return r.Fallback
	}
	return r
}

// fallBack replaces the refused resources that have a fallback. gRPC's reason names them; if it names none, any
// may be meant.
func (w *namedWatch) fallBack(reason string) {
	all := slices.Collect(maps.Keys(w.names))
	named := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !strings.Contains(reason, name) })
	if len(named) == 0 {
		named = all
	}
	for _, name := range named {
		if r := w.derived(name); r != nil && r.Fallback != nil && r.Version == w.sent[name] {
			w.refused[name], w.stale[name] = r.Version, struct{}{}
		}
	}
}

func (w *namedWatch) collect() ([]response, error) {
	if w.rejection != nil {
		w.fallBack(*w.rejection)
		w.rejection = nil
	}
	d, queued, due := w.take()
	if !due {
		return nil, nil
	}
	var out []response
	if w.sotw {
		r, _ := sotwResponse(w.typeURL, d.others)
		out = []response{r}
	} else {
		out = d.encode().responses(w.typeURL, true)
	}
	out[0].queued = queued
	return out, nil
}

// take returns what the client is to be told now, and counts it as sent.
func (w *namedWatch) take() (d diff, queued time.Time, due bool) {
	if len(w.stale) == 0 && !w.asked {
		return d, queued, false
	}
	// In a state-of-the-world response, a listener or cluster that is left out is thereby deleted.
	complete := w.sotw && (w.asked || w.typeURL == listenerType || w.typeURL == clusterType)
	needed := w.stale
	if complete {
		needed = w.names
	}
	for name := range needed {
		if w.derived(name) == nil {
			return d, queued, false // It is being derived, and the store will wake us.
		}
	}

	var resources []*resource.Resource
	removed, changed := w.unwanted, false
	for name := range needed {
		r := w.derived(name)
		version, sent := w.sent[name]
		differs := !sent || version != r.Version
		w.sent[name], changed = r.Version, changed || differs
		if r.Class != resource.Missing && (differs || complete) {
			resources = append(resources, r)
		} else if differs {
			removed = append(removed, name)
		}
	}
	due = changed || w.asked
	if !w.asked {
		queued = w.queued
	}
	w.stale, w.unwanted, w.asked, w.queued = map[string]struct{}{}, nil, false, time.Time{}
	return diff{others: resources, removed: removed}, queued, due
}

// resend has a subscribed name sent again although it has not changed. The caller holds the store's read lock.
func (w *namedWatch) resend(name string) {
	if w.has(name) {
		delete(w.sent, name)
		w.stale[name] = struct{}{}
	}
}

func (w *namedWatch) close() { w.store.resubscribe(w, nil, slices.Collect(maps.Keys(w.subscribed))) }
