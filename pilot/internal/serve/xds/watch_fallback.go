package xds

import (
	"log/slog"
	"maps"
	"slices"
	"strconv"
)

// fallbackWatch sends a proxy its route tables, or a gateway its rules. Those carry policy, so one that Envoy refuses
// must not leave the one before it in force. Envoy gives up on a response at its first fault and need not say where. So
// the resources of a refused response are sent again one by one, and one that is refused alone gives way to its
// fallback.
type fallbackWatch struct {
	*namedWatch
	last     map[string]carrier // The last response that had each name.
	rejected []uint64
}

// carrier is a response. Alone means that it had one resource.
type carrier struct {
	nonce uint64
	alone bool
}

func newFallbackWatch(s *store, c *client, r *request) *fallbackWatch {
	w := &fallbackWatch{namedWatch: newNamedWatch(s, c, r), last: map[string]carrier{}}
	w.trials = newTrials(s, c, r)
	return w
}

func (w *fallbackWatch) request(r *request) error {
	patched := w.trials.answered(r)
	if nonce, err := strconv.ParseUint(r.nonce, 10, 64); err == nil && r.rejected && !patched &&
		len(w.rejected) < len(w.last) {
		w.rejected = append(w.rejected, nonce)
	}
	for _, name := range r.unsubscribe {
		delete(w.last, name)
		w.trials.forget(name)
	}
	return w.namedWatch.request(r)
}

func (w *fallbackWatch) close() {
	w.trials.close()
	w.namedWatch.close()
}

func (w *fallbackWatch) collect() (out []response, err error) {
	// pilot-agent passes each response with extensions on from a goroutine of its own, so two could change places.
	oneAtATime := w.typeURL == extensionType
	if oneAtATime && w.client.awaitingACK(w.typeURL) {
		return nil, nil
	}
	suspects := w.takeRejected()
	for name, alone := range w.trials.takeAgain() {
		if w.resend(name); alone {
			suspects[name] = true
		}
	}
	d, queued, due := w.take()
	if !due {
		return nil, nil
	}
	if w.typeURL == extensionType {
		// Without a filter's settings, Envoy fails the requests of a chain that is draining.
		d.removed = nil
	}
	for _, part := range apart(d, suspects) {
		out = append(out, w.respond(part)...)
	}
	out[0].queued = queued
	if oneAtATime {
		out[len(out)-1].answered = func() {}
	}
	return out, nil
}

func (w *fallbackWatch) takeRejected() map[string]bool {
	suspects := map[string]bool{}
	for _, nonce := range w.rejected {
		names := slices.DeleteFunc(slices.Collect(maps.Keys(w.last)), func(name string) bool {
			return w.last[name].nonce != nonce
		})
		for _, name := range names {
			alone := w.last[name].alone
			delete(w.last, name)
			if r := w.derived(name); alone && r != nil && r.Version == w.sent[name] {
				if r.Fallback == nil {
					continue
				}
				w.refused[name] = r.Version
				slog.Warn("a proxy refused a resource, and is sent a stand-in for it", "proxy", w.client.ID,
					"resource", name)
			}
			w.resend(name)
			suspects[name] = true
		}
	}
	w.rejected = nil
	return suspects
}

func (w *fallbackWatch) respond(d diff) []response {
	out := d.encode().responses(w.typeURL, true)
	out[0].onNonce = func(nonce uint64) {
		w.trials.sent(nonce, d)
		for _, r := range d.others {
			w.last[r.Name] = carrier{nonce, len(d.others) == 1}
		}
	}
	return out
}
