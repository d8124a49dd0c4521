package ca

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// clockSkew is how far in the past a certificate starts, for proxies whose clocks run behind.
const clockSkew = 2 * time.Minute

var errNotLoaded = errors.New("the CA has not loaded its root yet")

// Authority holds the bundle in use. The zero value has none until a source gives it one.
type Authority struct {
	// OnChange, if set, is called with each new bundle.
	OnChange func(*Bundle)

	bundle atomic.Pointer[Bundle]

	mu      sync.Mutex
	files   Files // As last offered, good or bad.
	problem string
}

// Bundle returns the bundle in use, or nil before the first.
func (a *Authority) Bundle() *Bundle { return a.bundle.Load() }

// Problem says why there is no bundle, or why the latest files are not in use. It is empty when all is well.
func (a *Authority) Problem() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.problem == "" && a.Bundle() == nil {
		return errNotLoaded.Error()
	}
	return a.problem
}

// offer takes files into use if they are new and good. Bad ones leave the bundle as it was.
func (a *Authority) offer(from string, files Files, selfSigned bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.problem == "" && a.files != nil && maps.EqualFunc(a.files, files, slices.Equal) {
		return nil
	}
	a.files = files
	b, err := parseBundle(files, selfSigned)
	if err != nil {
		return fmt.Errorf("the CA in %s: %w", from, err)
	}
	if len(files[crlFile]) > 0 {
		slog.Warn("certificate revocation lists are not distributed, so this one has no effect", "file", crlFile, "in", from)
	}
	a.problem = ""
	a.bundle.Store(b)
	rootExpiry.Set(float64(b.rootExpiry.Unix()))
	slog.Info("signing certificates", "from", from, "signer", b.signer.Subject.String(), "until", b.notAfter.Format(time.DateOnly))
	if a.OnChange != nil {
		a.OnChange(b)
	}
	return nil
}

// complain records err, if there is one, and logs it unless it is the same as the last.
func (a *Authority) complain(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil || err.Error() == a.problem {
		return
	}
	a.problem = err.Error()
	if a.Bundle() == nil {
		slog.Error(a.problem)
	} else {
		slog.Error(a.problem, "outcome", "the CA that was loaded before stays in use")
	}
}

// sign fills in what all leaves share, and returns the leaf in DER.
func (b *Bundle) sign(leaf *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	now := time.Now()
	if !now.Before(b.notAfter) {
		return nil, fmt.Errorf("the CA's own certificate expired on %s", b.notAfter.Format(time.RFC3339))
	}
	leaf.NotBefore, leaf.NotAfter = now.Add(-clockSkew), now.Add(min(lifetime, b.notAfter.Sub(now)))
	leaf.BasicConstraintsValid = true
	leaf.KeyUsage = x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment
	return x509.CreateCertificate(rand.Reader, leaf, b.signer, key, b.key) // It chooses a random serial number.
}
