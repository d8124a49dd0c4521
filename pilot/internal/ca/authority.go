// Package ca issues the mesh's certificates.
package ca

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mizzen-mesh/mizzen/internal/pki"
)

// Bundle is the CA as it signs.
type Bundle = pki.Bundle

var errNotLoaded = errors.New("the CA has not loaded its root yet")

// Authority holds the bundle in use. The zero value has none until a source gives it one.
type Authority struct {
	// OnChange, if set, is called with each new bundle.
	OnChange func(*Bundle)

	bundle atomic.Pointer[Bundle]

	mu      sync.Mutex
	files   pki.Files // As last offered, good or bad.
	problem string
	// warnings spaces those of the bundle's expiry.
	warnings *rate.Sometimes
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
func (a *Authority) offer(from string, files pki.Files, selfSigned bool) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.problem == "" && a.files != nil && maps.EqualFunc(a.files, files, slices.Equal) {
		return nil
	}
	a.files = files
	b, err := pki.Parse(files, selfSigned)
	if err != nil {
		return fmt.Errorf("the CA in %s: %w", from, err)
	}
	if len(files[pki.CRLFile]) > 0 {
		slog.Warn("certificate revocation lists are not distributed, so this one has no effect", "file", pki.CRLFile, "in", from)
	}
	a.problem = ""
	a.bundle.Store(b)
	rootExpiry.Set(float64(b.Root.NotAfter.Unix()))
	chainExpiry.Set(float64(b.Expiring.NotAfter.Unix()))
	trustedRoots.Set(float64(len(b.Trusted)))
	slog.Info("signing certificates", "from", from, "signer", b.Signer.Subject.String(), "until", b.Expiring.NotAfter.Format(time.DateOnly), "roots", len(b.Trusted))
	a.warnings = &rate.Sometimes{Interval: time.Hour}
	a.warnLocked()
	if a.OnChange != nil {
		a.OnChange(b)
	}
	return nil
}

// warnOfExpiry logs, at most once an hour, that the CA is about to expire. Proxies' renewals see to its being called.
func (a *Authority) warnOfExpiry() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.warnLocked()
}

func (a *Authority) warnLocked() {
	if warning := a.Bundle().Warning(); warning != "" {
		a.warnings.Do(func() { slog.Warn(warning) })
	}
}

// ServeHTTP says what this replica signs with and trusts.
func (a *Authority) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	b := a.Bundle()
	if b == nil {
		http.Error(w, a.Problem(), http.StatusServiceUnavailable)
		return
	}
	report := pki.Report{Chain: pki.Encode(b.Chain...), Roots: b.Roots, Problem: a.Problem()}
	if len(b.Chain) == 0 {
		report.Chain = pki.Encode(b.Signer)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(report) // The caller has gone.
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
