package xds

import (
	"strconv"
	"time"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

const (
	// warmingLimit bounds the wait for a cluster to become usable, since routes carry policy too.
	warmingLimit = 5 * time.Second
	// clusterLinger is how long a cluster is kept after its last use. Connections that a listener is draining still
	// need it, for 45 s in Istio's proxy.
	clusterLinger = time.Minute
)

// ownedResources holds the listeners, clusters and Secrets of each proxy. Its keys have no Name.
type ownedResources struct {
	resources map[resource.Key]map[string]*resource.Resource
	watches   map[ir.Proxy]map[*ownedWatch]struct{}
	// unwritable counts the streams that have failed to open each file.
	unwritable map[ir.LogFile]int
}

func newOwnedResources() ownedResources {
	return ownedResources{
		map[resource.Key]map[string]*resource.Resource{}, map[ir.Proxy]map[*ownedWatch]struct{}{},
		map[ir.LogFile]int{},
	}
}

func (o ownedResources) apply(update *resource.Update, wake *recipients) {
	for key, r := range update.Owned {
		name := key.Name
		key.Name = ""
		if r == nil {
			removeFrom(o.resources, key, name)
		} else {
			addTo(o.resources, key, name, r)
		}
		for w := range o.watches[key.Proxy] {
			if w.key != key {
				continue
			}
			if len(w.stale) == 0 {
				w.queued, wake.clients = update.Queued, append(wake.clients, w.client)
			}
			w.stale[name] = struct{}{}
		}
	}
}

// ownedWatch sends a proxy all its listeners, or all its clusters.
type ownedWatch struct {
	store  *store
	client *client
	key    resource.Key
	trials *trials

	answered     bool
	charged      bool                 // The caller has been charged for its derivation.
	initialBytes int                  // The bytes of what the client said that it held.
	sent         map[string]string    // Versions by name.
	removeAt     map[string]time.Time // When each cluster that is no longer used is to be removed.
	unwritable   []ir.LogFile
	// warming is the nonce of the last response that changed something, until that is answered or warmBy has passed.
	warming uint64
	warmBy  time.Time

	// The store writes these two under its write lock, and take under its read lock.
	stale  map[string]struct{}
	queued time.Time
}

func newOwnedWatch(s *store, c *client, first *request) *ownedWatch {
	w := &ownedWatch{
		store: s, client: c, key: resource.Key{TypeURL: first.typeURL, Proxy: c.proxy}, trials: newTrials(s, c, first),
		sent: map[string]string{}, removeAt: map[string]time.Time{}, stale: map[string]struct{}{},
	}
	for name, version := range first.held {
		w.sent[string(name)] = string(version)
		w.initialBytes += watchedNameSize + len(name) + len(version)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ownedResources.watches[c.proxy] == nil {
		s.deriver.Configure(c.proxy, true)
	}
	addTo(s.ownedResources.watches, c.proxy, w, struct{}{})
	return w
}

func (w *ownedWatch) size() int { return w.initialBytes }

func (w *ownedWatch) close() {
	w.trials.close()
	s := w.store
	s.mu.Lock()
	defer s.mu.Unlock()
	w.forgetUnwritable()
	removeFrom(s.ownedResources.watches, w.key.Proxy, w)
	if s.ownedResources.watches[w.key.Proxy] == nil {
		s.deriver.Configure(w.key.Proxy, false)
	}
}

func (w *ownedWatch) request(r *request) error {
	if w.trials.answered(r); r.rejected && w.key.TypeURL == listenerType {
		w.noteUnwritable(r.reason)
	}
	if nonce, err := strconv.ParseUint(r.nonce, 10, 64); err == nil && nonce >= w.warming {
		w.warmBy = time.Time{}
	}
	return nil
}

// settled reports whether the client has put to use all that it was sent, or has had long enough.
func (w *ownedWatch) settled() bool { return w.answered && !time.Now().Before(w.warmBy) }

func (w *ownedWatch) collect() ([]response, error) {
	out, _ := w.take()
	return out, nil
}

// take returns what the client is to be told now, and the resources in that.
func (w *ownedWatch) take() (out []response, changed []*resource.Resource) {
	current := w.store.ownedResources.resources[w.key]
	if len(current) == 0 { // They are being derived. All that counts is how they then differ from what was sent.
		clear(w.stale)
		w.answered = false
		return nil, nil
	}
	first := !w.answered
	if first {
		for name := range current {
			w.stale[name] = struct{}{}
		}
		for name := range w.sent {
			w.stale[name] = struct{}{}
		}
	}
	again := w.trials.takeAgain()
	for name := range again {
		w.sent[name], w.stale[name] = "", struct{}{}
	}
	d := w.compare(current)
	for _, part := range apart(d, again) {
		if own := part.encode().responses(w.key.TypeURL, first); len(own) > 0 {
			own[len(own)-1].tracked = &part
			own[len(own)-1].onNonce = func(nonce uint64) {
				if w.trials.sent(nonce, part); len(part.others) > 0 {
					w.warming = nonce
				}
			}
			out = append(out, own...)
		}
	}
	if len(out) > 0 && !first {
		out[0].queued = w.queued
	}
	w.answered, w.queued = true, time.Time{}
	if len(d.others) > 0 && w.key.TypeURL == clusterType {
		if w.warmBy.IsZero() { // Or a stream of changes could hold routes back without end.
			w.warmBy = time.Now().Add(warmingLimit)
			time.AfterFunc(warmingLimit, w.client.wakeUp)
		}
	}
	return out, d.others
}

func (w *ownedWatch) compare(current map[string]*resource.Resource) (d diff) {
	now, lingering := time.Now(), false
	for name := range w.stale {
		version, held := w.sent[name]
		switch r := w.trials.pick(current[name]); {
		case r != nil:
			delete(w.removeAt, name)
			if version != r.Version {
				d.others, w.sent[name] = append(d.others, r), r.Version
			}
		case held && w.key.TypeURL == clusterType:
			w.removeAt[name], lingering = now.Add(clusterLinger), true
		case held:
			w.removeAt[name] = now
		}
	}
	if len(w.stale) > 0 {
		w.stale = map[string]struct{}{}
	}
	if lingering {
		time.AfterFunc(clusterLinger, w.client.wakeUp)
	}
	for name, due := range w.removeAt {
		if !now.Before(due) {
			d.removed = append(d.removed, name)
			delete(w.removeAt, name)
			delete(w.sent, name)
		}
	}
	return d
}
