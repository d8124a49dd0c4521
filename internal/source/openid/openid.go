// Package openid fills [model.Inputs.Issuers] by OpenID discovery. It finds only where an issuer's keys are. Proxies
// fetch the keys themselves.
//
// Each wanted issuer has a goroutine and at most one request, so a slow one delays no other. The derivation bounds how
// many issuers a namespace can want.
package openid

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/perkey"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

const (
	// fetchTimeout is for all the attempts of one lookup, which are attemptPause apart.
	fetchTimeout = 5 * time.Second
	attempts     = 3
	attemptPause = 500 * time.Millisecond

	refreshInterval = 20 * time.Minute
	// After a lookup fails, the pause before the next doubles from minRetry to maxRetry.
	minRetry, maxRetry = 5 * time.Second, 2 * time.Minute
)

// Source looks up the wanted issuers.
type Source struct {
	input   *krt.Input[string, model.Issuer]
	client  *http.Client
	wanted  *perkey.Runner[string]
	settled chan struct{}
}

// New makes no request yet. Call it before the graph first runs.
func New(inputs *model.Inputs, wanted *krt.Collection[string, struct{}]) *Source {
	s := &Source{
		input: inputs.Issuers, client: newClient(isRemote, nil),
		wanted: perkey.New(wanted), settled: make(chan struct{}),
	}
	s.trackFirstLookups(inputs.Graph, wanted)
	return s
}

// Settled is closed once the graph has a result for each issuer that was wanted in its first batch. That takes 5 s at
// most. A proxy that is served earlier would lose the keys that another replica had told it of.
func (s *Source) Settled() <-chan struct{} { return s.settled }

func (s *Source) trackFirstLookups(graph *krt.Graph, wanted *krt.Collection[string, struct{}]) {
	awaited, first, settle := map[string]bool{}, true, sync.OnceFunc(func() { close(s.settled) })
	wanted.Subscribe(func(changes []krt.Change[string, struct{}]) {
		for _, c := range changes {
			if first {
				awaited[c.Key] = true
			} else if !c.Has {
				delete(awaited, c.Key)
			}
		}
	})
	s.input.Subscribe(func(changes []krt.Change[string, model.Issuer]) {
		for _, c := range changes {
			delete(awaited, c.Key)
		}
	})
	graph.AfterBatch(func(krt.Batch) {
		if first = false; len(awaited) == 0 {
			settle()
		}
	})
}

// Run follows the wanted issuers until ctx ends.
func (s *Source) Run(ctx context.Context) error {
	s.wanted.Run(ctx, s.follow, s.input.Delete)
	return nil
}

// follow keeps one entry up to date. A failure leaves the last good URL in it.
func (s *Source) follow(ctx context.Context, issuer string) {
	var entry model.Issuer
	for retry := minRetry; ; {
		pause := refreshInterval
		if url, err := s.lookUp(ctx, issuer); err == nil {
			entry, retry = model.Issuer{KeysURL: url}, minRetry
		} else {
			entry.Fault, pause, retry = err.Error(), retry, min(2*retry, maxRetry)
		}
		if ctx.Err() == nil {
			s.input.Set(issuer, entry)
		}
		if !sleep(ctx, pause+rand.N(pause/10)) {
			return
		}
	}
}

func (s *Source) lookUp(ctx context.Context, issuer string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		url, err := fetch(ctx, s.client, issuer)
		if err == nil || attempt == attempts || !sleep(ctx, attemptPause) {
			return url, err
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
