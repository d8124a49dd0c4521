package authn

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/time/rate"
)

const (
	// keysInterval is the least time between two requests for the keys, since any unknown token would trigger one.
	keysInterval = 30 * time.Second
	keysTimeout  = 2 * time.Second
)

// signers tells a token that the API server signed from a forged one, without asking it. That never admits a caller. It
// only picks the queue in which the token waits for its review, so authentication also works without the keys.
type signers struct {
	fetch   func(context.Context) ([]byte, error)
	keys    atomic.Pointer[jose.JSONWebKeySet]
	refresh rate.Sometimes
}

func (s *signers) signed(token string) bool {
	signature, err := jose.ParseSignedCompact(token,
		[]jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512})
	if err != nil {
		return false
	}
	verifies := func() bool {
		keys := s.keys.Load()
		if keys == nil {
			return false
		}
		_, err := signature.Verify(keys)
		return err == nil
	}
	tried := s.keys.Load()
	if verifies() {
		return true
	}
	s.refresh.Do(s.load)
	return s.keys.Load() != tried && verifies()
}

func (s *signers) load() {
	ctx, cancel := context.WithTimeout(context.Background(), keysTimeout)
	defer cancel()
	var keys jose.JSONWebKeySet
	text, err := s.fetch(ctx)
	if err == nil {
		err = json.Unmarshal(text, &keys)
	}
	if err == nil {
		s.keys.Store(&keys)
	} else if s.keys.Load() == nil {
		slog.Warn("cannot read the API server's public keys, so ztunnels' tokens get no priority in the queue for "+
			"TokenReviews", "cause", err)
	}
}
