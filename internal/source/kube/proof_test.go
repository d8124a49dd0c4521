package kube

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// laggingServer has objects of one kind, and delivers their events only when it is told to.
type laggingServer struct {
	mu      sync.Mutex
	version int
	objects map[string]string
	pending []watch.Event
	open    *watch.RaceFreeFakeWatcher
	refusal error
	lists   atomic.Int32
}

func versioned(name, version string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version}}
}

func (s *laggingServer) List(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lists.Add(1)
	s.version++ // Other kinds change too.
	list := &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(s.version)}}
	for name, version := range s.objects {
		list.Items = append(list.Items, *versioned(name, version))
	}
	return list, s.refusal
}

func (s *laggingServer) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open, s.pending = watch.NewRaceFreeFake(), nil
	return s.open, nil
}

func (s *laggingServer) write(event watch.EventType, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	s.objects[name] = fmt.Sprint(s.version)
	s.pending = append(s.pending, watch.Event{Type: event, Object: versioned(name, s.objects[name])})
	if event == watch.Deleted {
		delete(s.objects, name)
	}
}

func (s *laggingServer) deliver(events int) {
	s.mu.Lock()
	for _, event := range s.pending[:events] {
		s.open.Action(event.Type, event.Object)
	}
	s.pending = s.pending[events:]
	s.mu.Unlock()
	time.Sleep(time.Second)
}

func (s *laggingServer) refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
}

type proofFixture struct {
	*testing.T
	*Source
	server *laggingServer
	input  *krt.Input[model.Key, fakePolicy]
}

type fakePolicy string

func (v fakePolicy) Metadata() model.Meta { return model.Meta{UID: string(v)} }

func withProver(t *testing.T, test func(proofFixture)) {
	synctest.Test(t, func(t *testing.T) {
		graph := krt.NewGraph()
		r := proofFixture{
			T: t, server: &laggingServer{objects: map[string]string{}},
			input: krt.NewInput[model.Key](graph, "policies", krt.Same[fakePolicy]),
		}
		r.Source = &Source{inputs: &model.Inputs{Graph: graph}, policies: newDebouncer(graph)}
		p := &prover{
			client: r.server, published: r.published, health: &r.Health,
			wake: make(chan struct{}, 1), advanced: make(chan struct{}),
		}
		r.provers = map[*kinds.Kind]*prover{kinds.AuthorizationPolicy: p}
		r.server.write(watch.Added, "old")
		go graph.Run(t.Context())
		go r.policies.run(t.Context())
		go p.run(t.Context())
		go Run(t.Context(), r.server, Watch[metav1.Object, fakePolicy]{
			Absent: func(context.Context, bool) error { return nil },
			Sink:   debounced(r.policies, r.input), progress: &p.progress,
			Convert: func(o metav1.Object) (fakePolicy, bool) { return fakePolicy(o.GetResourceVersion()), true },
		})
		time.Sleep(time.Second)
		test(r)
	})
}

func (r proofFixture) prove(timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	return r.Prove(ctx, time.Now())
}

func (r proofFixture) expectCurrent(lags int64) {
	r.Helper()
	got := map[string]string{}
	r.inputs.Graph.Read(func(ctx *krt.Context) {
		for key, version := range r.input.All(ctx) {
			got[key.Name] = string(version)
		}
	})
	if !maps.Equal(got, r.server.objects) || r.Lags() != lags {
		r.Fatalf("after %d lags the graph has %v, want %v after %d", r.Lags(), got, r.server.objects, lags)
	}
}

func TestAProofReplacesAWatchThatLags(t *testing.T) {
	for name, event := range map[string]watch.EventType{"new": watch.Added, "old": watch.Deleted} {
		withProver(t, func(r proofFixture) {
			r.server.write(event, name)
			if err := r.prove(5 * time.Second); err != nil {
				t.Fatal(err)
			}
			r.expectCurrent(1)
		})
	}
}

func TestAProofWaitsForDebouncedEdits(t *testing.T) {
	withProver(t, func(r proofFixture) {
		r.server.write(watch.Modified, "old")
		go r.server.deliver(1)
		if err := r.prove(debounceMax); err != nil {
			t.Fatal(err)
		}
		r.expectCurrent(0)
		time.Sleep(time.Second)
	})
}

func TestALagIsFoundWithoutAReconnect(t *testing.T) {
	withProver(t, func(r proofFixture) {
		r.server.write(watch.Modified, "old")
		time.Sleep(auditInterval + 2*lagTimeout)
		r.expectCurrent(1)
	})
}

func TestEventsFromBeforeAProofAreNotReplayed(t *testing.T) {
	withProver(t, func(r proofFixture) {
		r.server.write(watch.Added, "brief")
		r.server.write(watch.Deleted, "brief")
		if err := r.prove(time.Second); err != nil {
			t.Fatal(err)
		}
		r.server.deliver(1)
		r.expectCurrent(0)
		r.server.write(watch.Added, "later")
		r.server.deliver(2)
		r.expectCurrent(0)
	})
}

func TestThereIsNoProofWithoutAList(t *testing.T) {
	withProver(t, func(r proofFixture) {
		r.server.refuse(apierrors.NewTooManyRequests("later", 1))
		if err := r.prove(10 * time.Minute); err == nil || len(r.Problems()) != 1 {
			t.Fatalf("the proof gave %v, with problems %q", err, r.Problems())
		}
		r.server.refuse(nil)
		if err := r.prove(2 * proofInterval); err != nil || len(r.Problems()) != 0 {
			t.Fatalf("the proof gave %v, with problems %q", err, r.Problems())
		}
	})
}

func TestAKindThatCountsAsEmptyHoldsUpNoProof(t *testing.T) {
	withProver(t, func(r proofFixture) {
		r.server.write(watch.Deleted, "old")
		r.server.deliver(1)
		r.server.refuse(apierrors.NewForbidden(kinds.TrafficExtension.Resource.GroupResource(), "", nil))
		p := r.provers[kinds.AuthorizationPolicy]
		p.recent, p.absent = &recentClient{}, func(context.Context, bool) error { return errStillDefined }
		if r.prove(time.Minute) == nil {
			t.Fatal("a refused list was taken for a proof")
		}
		p.recent.skipped.Store(true)
		if err := r.prove(2 * proofInterval); err != nil {
			t.Fatal(err)
		}
	})
}

func TestProofsShareAFewLists(t *testing.T) {
	withProver(t, func(r proofFixture) {
		const seconds = 10
		before := r.server.lists.Load()
		var waiting sync.WaitGroup
		for range seconds * 100 {
			time.Sleep(time.Second / 100)
			waiting.Go(func() {
				if err := r.prove(2 * proofInterval); err != nil {
					t.Error(err)
				}
			})
		}
		waiting.Wait()
		if lists := r.server.lists.Load() - before; lists > seconds+proofBurst {
			t.Errorf("%d lists in %d s", lists, seconds)
		}
	})
}
