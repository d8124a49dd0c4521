package installer

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mizzen-mesh/mizzen/internal/installapi"
)

var errKilled = errors.New("killed")

// interruptedRunner returns a function that runs a command and kills it once it has made so many writes that no earlier
// run made. The function tells whether the run was cut short.
func (w *fixture) interruptedRunner(stride int, command ...string) func() bool {
	furthest := map[string]int{}
	return func() bool {
		made, left := map[string]int{}, stride
		w.beforeWrite = func(request *http.Request) error {
			write := request.Method + " " + request.URL.Path
			made[write]++
			if made[write] > furthest[write] {
				left--
				if left < 0 {
					return errKilled
				}
				furthest[write] = made[write]
			}
			return nil
		}
		_, err := w.try(command[0], command[1:]...)
		w.beforeWrite = nil
		if !errors.Is(err, errKilled) {
			w.check(err)
		}
		return err != nil
	}
}

// Each run gets one write further than the last, so every state on the way is one that a run starts from.
func TestRunStoppedAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	type command = []string
	for name, c := range map[string]struct {
		before []command
		run    command
	}{
		"install": {nil, command{"install"}},
		"shrink":  {[]command{{"install"}}, command{"install", "profile=minimal", "--release-pods"}},
		"rollback": {[]command{{"install", "profile=minimal"}, {"upgrade", "tag=2", "values.pilot.autoscaleMin=2"}},
			command{"rollback"}},
		"uninstall": {[]command{{"install"}}, command{"uninstall"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t)
			prepare := func() {
				w.reset()
				for _, command := range c.before {
					w.do(command[0], command[1:]...)
				}
			}
			prepare()
			w.do(c.run[0], c.run[1:]...)
			want := w.state()
			prepare()
			stops := 0
			for run := w.interruptedRunner(1, c.run...); run(); {
				stops++
			}
			same(t, "the state", want, w.state())
			t.Logf("stopped %d times", stops)
			if stops < 10 {
				t.Error("that is too few")
			}
		})
	}
}

func TestWhatAStoppedInstallMadeIsPruned(t *testing.T) {
	w := newFixture(t)
	for _, writes := range []int{2, 9, 16, 23} {
		same(t, "whether the install was cut short", true, w.interruptedRunner(writes, "install")())
		w.do("uninstall")
		w.wantNothingLeft()
	}
}

func (w *fixture) await(what string, holds func() bool) {
	w.Helper()
	if wait.PollUntilContextTimeout(w.Context(), 10*time.Millisecond, testTimeout, true,
		func(context.Context) (bool, error) { return holds(), nil }) != nil {
		w.Fatal("timed out waiting until " + what)
	}
}

func TestTwoRunsDoNotInterleave(t *testing.T) {
	w := newFixture(t)
	first, second := must(w.plan("install", "tag=first"))(t), must(w.plan("install", "tag=second"))(t)
	writing, resume, done := make(chan struct{}), make(chan struct{}), make(chan error)
	hold := sync.OnceFunc(func() { close(writing); <-resume })
	w.beforeWrite = func(*http.Request) error { hold(); return nil }
	apply := func(plan *Plan) { done <- w.installer().Apply(t.Context(), plan, testTimeout, w) }

	go apply(first)
	<-writing
	go apply(second)
	w.await("the second run waits", func() bool {
		return strings.Contains(w.progress(), "another istioctl run holds the lock: istioctl on ")
	})
	close(resume)
	if a, b := <-done, <-done; (a == nil) == (b == nil) || !errors.Is(errors.Join(a, b), installapi.ErrStale) {
		t.Fatalf("the runs ended with %v and %v, want one success and one stale plan", a, b)
	}
	same(t, "the image", "localhost/mizzen/pilot:first", w.image("Deployment.apps", "istio-system/istiod"))
}

func TestDeadHoldersLockExpires(t *testing.T) {
	w := newFixture(t)
	w.create(
		`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: mizzen-install, namespace: kube-system},
  spec: {holderIdentity: dead, leaseDurationSeconds: 1, renewTime: "2999-01-01T00:00:00.000000Z"}}`)
	w.do("install", "profile=minimal")
	wantText(t, w.progress(), "another istioctl run holds the lock: dead")
}

func TestRunThatLosesTheLockStops(t *testing.T) {
	w := newFixture(t)
	w.beforeWrite = func(request *http.Request) error {
		w.check(w.typed.CoordinationV1().Leases("kube-system").
			Delete(t.Context(), "mizzen-install", metav1.DeleteOptions{}))
		w.create(
			`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: mizzen-install, namespace: kube-system}}`)
		<-request.Context().Done()
		return request.Context().Err()
	}
	_, err := w.try("install")
	wantError(t, err, "lost Lease kube-system/mizzen-install")
	if w.get("Lease.coordination.k8s.io", "kube-system/mizzen-install") == nil {
		t.Error("it released another's lock")
	}
}
