package krt

import (
	"sync"
	"time"
)

// Input is a collection that is filled from outside. Its methods may be called from any goroutine and never wait
// for a batch. Changes to one key merge, so the queue is bounded by the number of keys.
type Input[K comparable, V any] struct {
	*Collection[K, V]

	mu     sync.Mutex
	synced bool
	queued edits[K, V]
	taken  edits[K, V] // The writer's own.
}

// edits is a replacement of the whole contents, if any, followed by changes to single keys.
type edits[K comparable, V any] struct {
	oldest   time.Time
	replaced bool
	contents map[K]V
	keys     map[K]edit[V]
}

type edit[V any] struct {
	value V
	has   bool
}

// NewInput adds an input to g. A new value that equals the stored one is discarded.
func NewInput[K comparable, V any](g *Graph, name string, equal func(a, b V) bool) *Input[K, V] {
	in := &Input[K, V]{Collection: newCollection[K](g, name, equal)}
	in.node.compute = in.apply
	g.inputs = append(g.inputs, in)
	return in
}

// Set queues an addition or an update.
func (in *Input[K, V]) Set(key K, value V) { in.edit(key, edit[V]{value, true}) }

// Delete queues a deletion. The key need not exist.
func (in *Input[K, V]) Delete(key K) { in.edit(key, edit[V]{}) }

// Replace queues contents as all that the input holds, and marks it synced. Only what differs counts as a change.
// The input takes the map over.
func (in *Input[K, V]) Replace(contents map[K]V) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.synced, in.queued.replaced, in.queued.contents, in.queued.keys = true, true, contents, nil
	in.announceLocked()
}

func (in *Input[K, V]) edit(key K, e edit[V]) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.queued.keys == nil {
		in.queued.keys = map[K]edit[V]{}
	}
	in.queued.keys[key] = e
	in.announceLocked()
}

func (in *Input[K, V]) announceLocked() {
	if in.queued.oldest.IsZero() {
		in.queued.oldest = time.Now()
	}
	in.node.graph.wakeUp()
}

func (in *Input[K, V]) unsynced() (string, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.node.name, !in.synced
}

func (in *Input[K, V]) waiting() (int, time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.queued.contents) + len(in.queued.keys), in.queued.oldest
}

func (in *Input[K, V]) take() time.Time {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.taken, in.queued = in.queued, edits[K, V]{}
	return in.taken.oldest
}

func (in *Input[K, V]) apply() {
	if in.taken.oldest.IsZero() {
		return
	}
	in.node.working()
	taken := in.taken
	in.taken = edits[K, V]{}
	if len(in.items) == 0 && len(taken.contents) > 0 && len(taken.keys) == 0 {
		in.adopt(taken.contents)
		return
	}
	if taken.replaced {
		for key := range in.items {
			_, kept := taken.contents[key]
			if _, edited := taken.keys[key]; !kept && !edited {
				drop(in.Collection, key)
			}
		}
		for key, value := range taken.contents {
			if _, edited := taken.keys[key]; !edited {
				put(in.Collection, key, value, true)
			}
		}
	}
	for key, e := range taken.keys {
		put(in.Collection, key, e.value, e.has)
	}
}

// adopt fills an empty input without copying.
func (in *Input[K, V]) adopt(contents map[K]V) {
	in.items = contents
	if len(in.handlers) > 0 {
		in.changes = make([]Change[K, V], 0, len(contents))
	}
	for key, value := range contents {
		announce(in.Collection, Change[K, V]{Key: key, New: value, Has: true})
	}
}
