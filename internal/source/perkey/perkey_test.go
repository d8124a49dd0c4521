package perkey_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/source/perkey"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestTheCallsForAKeyNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		graph := krt.NewGraph()
		wanted := krt.NewInput[string](graph, "wanted", krt.Same[struct{}])
		runner := perkey.New(wanted.Collection)
		var mu sync.Mutex
		var calls []string
		record := func(call string) { mu.Lock(); defer mu.Unlock(); calls = append(calls, call) }
		expect := func(want string) {
			t.Helper()
			graph.Flush()
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			if got := strings.Join(calls, ", "); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
			calls = nil
		}
		run := func() (stop func()) {
			ctx, cancel := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() {
				runner.Run(ctx, func(ctx context.Context, key string) {
					record("follow " + key)
					<-ctx.Done()
					time.Sleep(time.Second) // It is slow to stop.
					record("return " + key)
				}, func(key string) { record("forget " + key) })
			})
			return func() { cancel(); running.Wait() }
		}

		wanted.Replace(map[string]struct{}{"a": {}})
		expect("")
		stop := run()
		expect("follow a")
		wanted.Delete("a")
		expect("")
		wanted.Set("a", struct{}{})
		wanted.Set("b", struct{}{})
		expect("follow b")
		time.Sleep(time.Second)
		expect("return a, forget a, follow a")
		wanted.Delete("b")
		expect("")
		time.Sleep(time.Second)
		expect("return b, forget b")

		stop()
		expect("return a")
		defer run()()
		expect("follow a")
	})
}
