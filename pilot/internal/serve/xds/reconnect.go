package xds

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

var heldStreams = promauto.NewGauge(prometheus.GaugeOpts{
	Name: "mizzen_xds_held_streams",
	Help: "Reconnected streams that are waiting until this replica has confirmed that its policies are up to date."})

// reconnectState is what a stream knows of a client that connected with resources. Another replica sent those, and may
// have known of policies that this one has yet to hear of.
type reconnectState struct {
	// since is when the stream opened, so one proof serves all the streams that were waiting to be read by then.
	since       time.Time
	policyEdits uint64 // The store's, when the first request was read.
	// versions has the version_info of each type that the client came with, which for delta is empty. It is nil for a
	// client that holds nothing, which is better off with an old state.
	versions map[string]string
	waiting  bool
	proven   atomic.Bool
}

// awaitCurrent takes the first request of each type. It keeps a replica that has lost the API server from answering
// a client that holds something: the answer would take away pods and policies that exist.
func (s *session) awaitCurrent(r *request) error {
	if !r.resumes {
		return nil
	}
	resumed, store, current := &s.resumed, s.server.store, s.server.options.Current
	if resumed.versions != nil {
		resumed.versions[r.typeURL] = r.version
		return nil
	}
	store.mu.RLock()
	resumed.policyEdits, resumed.versions = store.policyEdits, map[string]string{r.typeURL: r.version}
	store.mu.RUnlock()
	return retryUnavailable(s.stream.Context(), s.stream, 50*time.Millisecond, func() error {
		if current == nil || current() {
			return nil
		}
		return status.Error(codes.Unavailable,
			"this replica has lost the Kubernetes API server, so its configuration may be older than the client's")
	})
}

// heldForProof reports whether the stream has to wait for proof that this replica's policies are as new as the
// reconnect. It is woken when there is. The caller holds the store's read lock, and if the result is false it collects
// under that same lock.
func (s *session) heldForProof() bool {
	resumed, prove := &s.resumed, s.server.options.Prove
	switch {
	case resumed.versions == nil || prove == nil || resumed.proven.Load():
		return false
	case resumed.waiting:
		return true
	case !s.mayRegress():
		return false
	}
	resumed.waiting = true
	s.releaseSyncSlot() // So that the streams behind it share its proof.
	heldStreams.Inc()
	go func() {
		defer heldStreams.Dec()
		if prove(s.stream.Context(), resumed.since) == nil {
			resumed.proven.Store(true)
			s.client.wakeUp()
		}
	}()
	return true
}

// mayRegress reports whether the next push could take a policy from the client, or give it an older version of one.
// Versions are hashes, so any replacement of what can carry a policy might.
func (s *session) mayRegress() (may bool) {
	// A replica that agreed with the client may still be behind, and go on to replay edits that have since been undone.
	may = s.resumed.policyEdits != s.server.store.policyEdits
	for _, w := range s.order {
		version, resumed := s.resumed.versions[w.typeURL]
		resumed = resumed || w.typeURL == security.AuthorizationType // Holding no policy is a state too.
		if may || !resumed || w.typeURL == endpointType || w.typeURL == workloadapi.AddressType && s.hold != nil {
			continue
		}
		switch w := w.watch.(type) {
		case *deltaWatch:
			may = w.replacesHeld()
		case *sotwWatch:
			may = w.cursor == 0 && w.asked
		case *ownedWatch:
			may = w.replacesHeld()
		case *namedWatch:
			may = w.replacesHeld(version)
		case *fallbackWatch:
			may = w.replacesHeld(version)
		}
	}
	for _, w := range s.order {
		if w, is := w.watch.(*deltaWatch); is && may {
			w.compared = nil // It will be out of date.
		}
	}
	return may
}

// replacesHeld reports whether the first answer replaces a Workload, or changes the policies at all: one that the
// client lacks may be an ALLOW that has been deleted.
func (w *deltaWatch) replacesHeld() bool {
	if w.firstRequest == nil {
		return false
	}
	policies := w.log == w.store.policies
	if w.all { // The list of a whole mesh is worth reading only once.
		w.compared = w.log.compare(w.firstRequest.held, w.keepNodeOnly)
		for name, version := range w.nodeOnly {
			if r := w.forOwnNode()[name]; r != nil && r.Version != version {
				return true
			}
		}
		return w.compared.replaces || policies && len(w.compared.first)+len(w.compared.last) > 0
	}
	for name, version := range w.firstRequest.held {
		r := w.log.get(string(name))
		if r == nil {
			r = w.forOwnNode()[string(name)]
		}
		if r == nil && policies || r != nil && r.Class != resource.Service && r.Version != string(version) {
			return true
		}
	}
	return false
}

// replacesHeld reports whether the first answer replaces or removes a listener or a cluster.
func (w *ownedWatch) replacesHeld() bool {
	current := w.store.ownedResources.resources[w.key]
	if w.answered || len(current) == 0 {
		return false
	}
	for name, version := range w.sent {
		if r := current[name]; r == nil || r.Version != version {
			return true
		}
	}
	return false
}

// replacesHeld reports whether an answer that is due replaces or removes anything. A state-of-the-world client tells
// only the version of the last response that it took.
func (w *namedWatch) replacesHeld(sotwVersion string) bool {
	if !w.asked || w.sotw && len(w.sent) > 0 {
		return false
	}
	var resources []*resource.Resource
	complete := true
	for name := range w.names {
		r := w.derived(name)
		switch version, held := w.sent[name]; {
		case r == nil: // It is being derived, and this is asked again before it is sent.
			complete = false
		case held && r.Version != version:
			return true
		case w.sotw && r.Class != resource.Missing:
			resources = append(resources, r)
		}
	}
	if !w.sotw || !complete {
		return false
	}
	_, version := sotwResponse(w.typeURL, resources)
	return version != sotwVersion
}
