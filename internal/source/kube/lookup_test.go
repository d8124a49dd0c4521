package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func secretID(namespace, name string) model.ID {
	return model.ID{Kind: model.KindSecret, Key: model.Key{Namespace: namespace, Name: name}}
}

// secretServer takes 10 ms to give the same answer for every object. Its watches have no events.
type secretServer struct {
	mu      sync.Mutex
	value   string
	err     error
	reads   int
	watches map[*watch.RaceFreeFakeWatcher]bool
}

func (s *secretServer) read(context.Context, model.ID) (*model.Credential, string, error) {
	time.Sleep(10 * time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	return &model.Credential{Roots: model.Roots{Certificates: s.value}}, "1", s.err
}

func (s *secretServer) watch(ctx context.Context, _ model.ID, _ string) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := watch.NewRaceFreeFake()
	s.watches[w] = true
	context.AfterFunc(ctx, w.Stop)
	return w, nil
}

func (s *secretServer) counts() (reads, watches int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for w := range s.watches {
		if !w.IsStopped() {
			watches++
		}
	}
	return s.reads, watches
}

// answer changes the answer, and ends the watches.
func (s *secretServer) answer(value string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value, s.err = value, err
	for w := range s.watches {
		w.Stop()
	}
}

type lookupFixture struct {
	secretServer
	Health
	graph   *krt.Graph
	wanted  *krt.Input[model.ID, struct{}]
	entries *krt.Input[model.ID, *model.Credential]
}

func newLookupFixture(t *testing.T) *lookupFixture {
	f := &lookupFixture{graph: krt.NewGraph()}
	f.value, f.watches = "first", map[*watch.RaceFreeFakeWatcher]bool{}
	f.wanted = krt.NewInput[model.ID](f.graph, "wanted", krt.Same[struct{}])
	f.entries = krt.NewInput[model.ID](f.graph, "entries", (*model.Credential).Equal)
	f.wanted.Replace(nil)
	f.entries.Replace(nil)
	var running sync.WaitGroup
	l := newLookups(&f.secretServer, f.entries, &f.Health, f.wanted.Collection)
	running.Go(func() { l.run(t.Context()) })
	t.Cleanup(running.Wait)
	return f
}

// after lets some time pass, and describes an entry.
func (f *lookupFixture) after(pause time.Duration, id model.ID) (entry string) {
	f.graph.Flush()
	time.Sleep(pause)
	synctest.Wait()
	f.graph.Flush()
	f.graph.Read(func(ctx *krt.Context) {
		if c, has := f.entries.Fetch(ctx, id); has {
			entry = cmp.Or(c.Unavailable, c.Roots.Certificates)
		}
	})
	return entry
}

func TestOnlyADefiniteAnswerChangesAnEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, id := newLookupFixture(t), secretID("shop", "tls")
		f.wanted.Set(id, struct{}{})
		forbidden := apierrors.NewForbidden(corev1.Resource("secrets"), "tls", errors.New("no"))
		const refused = "cannot be read, since the control plane has no permission to list and watch Secrets in " +
			"namespace shop"
		for i, step := range []struct {
			value    string
			err      error
			pause    time.Duration
			want     string
			problems int
		}{
			{err: errNoAnswer, pause: time.Minute},
			{err: forbidden, pause: 2 * time.Second, want: refused},
			{value: "first", pause: 10 * time.Second, want: "first"},
			{err: errNotAPIServer, pause: time.Hour, want: "first"},
			{err: forbidden, pause: refusalGrace / 2, want: "first"}, // An API server that is starting.
			{err: apierrors.NewInternalError(errors.New("no key")), pause: time.Hour, want: "first", problems: 1},
			{value: "second", pause: 10 * time.Second, want: "second"},
			{err: forbidden, pause: 2 * refusalGrace, want: refused},
		} {
			f.answer(step.value, step.err)
			if got := f.after(step.pause, id); got != step.want || len(f.Problems()) != step.problems {
				t.Errorf("step %d: got %q with problems %q, want %q", i, got, f.Problems(), step.want)
			}
		}
		f.wanted.Delete(id)
		got := f.after(time.Second, id)
		before, _ := f.counts()
		f.after(time.Hour, id)
		if reads, _ := f.counts(); got != "" || reads != before {
			t.Errorf("once it is not wanted, the entry is %q and there are %d more reads", got, reads-before)
		}
	})
}

func TestANamespaceWithManyReferencesDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newLookupFixture(t)
		var many []model.ID
		for i := range maxNamespaceWatches + 100 {
			many = append(many, secretID("greedy", fmt.Sprint(i)))
			f.wanted.Set(many[i], struct{}{})
		}
		f.after(time.Millisecond, many[0])
		other := secretID("shop", "tls")
		f.wanted.Set(other, struct{}{})
		if got := f.after(10*time.Millisecond, other); got != "first" {
			t.Errorf("after the time of one read, the other namespace's entry is %q", got)
		}
		f.after(10*time.Second, other)
		if _, watches := f.counts(); watches != maxNamespaceWatches+1 {
			t.Errorf("%d watches are open", watches)
		}

		f.answer("second", nil)
		f.after(3*pollInterval, other)
		for _, id := range many {
			if got := f.after(0, id); got != "second" {
				t.Fatalf("%s is %q", id, got)
			}
		}

		f.answer("", errNoAnswer)
		before, _ := f.counts()
		f.after(10*time.Second, other)
		if reads, _ := f.counts(); reads-before > rereadBurst+10*rereadRate+30 {
			t.Errorf("an outage of 10 s has %d retries", reads-before)
		}
	})
}

func TestNoErrorQuotesAnAnswerThatMayHoldAKey(t *testing.T) {
	const body = `{"items": [{"data": {"tls.key": "private"}}]}`
	for _, status := range []int{http.StatusOK, http.StatusForbidden, http.StatusInternalServerError} {
		core := answering(t, map[string]string{"/api/v1/namespaces/shop/secrets": fmt.Sprint(status, " ", body)})
		_, _, err := credentialClient{core}.read(t.Context(), secretID("shop", "tls"))
		if err == nil || strings.Contains(err.Error(), "private") || apierrors.IsForbidden(err) {
			t.Errorf("status %d: got %v", status, err)
		}
	}
}
