// Package ca issues the mesh's certificates.
package ca

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mizzen-mesh/mizzen/internal/pki"
)

// Bundle is the CA as it signs.
type Bundle = pki.Bundle

var errNotLoaded = errors.New("the CA has not loaded its root yet")

// Authority holds the bundle in use. The zero value has none until a source gives it one. It never moves to a root
// that proxies do not trust, except by a rotation.
type Authority struct {
	// OnChange, if set, is called with each new bundle.
	OnChange func(*Bundle)
	// Published reads what proxies trust. It is asked until there is a bundle.
	Published func(context.Context) (Published, error)

	bundle atomic.Pointer[Bundle]

	mu      sync.Mutex
	offered origin // The files that were last read, valid or not.
	refused bool   // Those files are not in use.
	problem string
	// warnings rate-limits the warnings of the bundle's expiry.
	warnings *rate.Sometimes
}

// origin is a CA's files, and where they were read.
type origin struct {
	place      string
	files      pki.Files
	selfSigned bool
}

// Bundle returns the bundle in use, or nil before the first.
func (a *Authority) Bundle() *Bundle { return a.bundle.Load() }

// Unusable says why no certificate can be issued. It is empty if one can.
func (a *Authority) Unusable() string {
	if b := a.Bundle(); b != nil {
		return lapse(b)
	}
	return cmp.Or(a.Problem(), errNotLoaded.Error()) // It may have loaded since.
}

func lapse(b *Bundle) string {
	now := time.Now()
	for _, c := range append([]*x509.Certificate{b.Root}, b.Chain...) {
		switch {
		case !now.Before(c.NotAfter):
			return fmt.Sprintf("the CA's certificate %q expired on %s, so no certificate can be issued: replace the CA",
				c.Subject, c.NotAfter.Format(time.RFC3339))
		case now.Before(c.NotBefore):
			return fmt.Sprintf("the CA's certificate %q is not valid until %s: check this machine's clock", c.Subject,
				c.NotBefore.Format(time.RFC3339))
		}
	}
	return ""
}

// Problems says why the bundle cannot be used, and why the latest files are not in use. It reports nothing for a CA
// that is still starting.
func (a *Authority) Problems() (problems []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if b := a.Bundle(); b != nil {
		problems = append(problems, lapse(b))
	}
	return slices.DeleteFunc(append(problems, a.problem), func(text string) bool { return text == "" })
}

// Problem is [Authority.Problems] in one line, or why there is no bundle yet. It is empty when all is well.
func (a *Authority) Problem() string {
	problems := a.Problems()
	if len(problems) == 0 && a.Bundle() == nil {
		return errNotLoaded.Error()
	}
	return strings.Join(problems, "; ")
}

// Run handles what changes with time alone, until ctx ends: the bundle expires, or files that were refused become
// valid.
func (a *Authority) Run(ctx context.Context) error {
	logged := ""
	wait.UntilWithContext(ctx, func(context.Context) {
		if a.Bundle() == nil {
			return
		}
		a.mu.Lock()
		if a.refused {
			_ = a.offerLocked(Published{}, a.offered) // The problem stands.
		}
		a.mu.Unlock()
		lapsed := lapse(a.Bundle())
		if lapsed == "" {
			a.warnOfExpiry()
		} else if lapsed != logged {
			slog.Error(lapsed, "outcome", "this replica is not ready")
		}
		logged = lapsed
	}, time.Second)
	return nil
}

// offer takes files into use if they are new and good. Bad ones leave the bundle as it was.
func (a *Authority) offer(from string, files pki.Files, selfSigned bool) error {
	return a.offerAfter(Published{}, origin{from, files, selfSigned})
}

// offerAfter is offer for the first bundle, which has to follow from what has been published.
func (a *Authority) offerAfter(published Published, o origin) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.offerLocked(published, o)
}

func (a *Authority) offerLocked(trusted Published, o origin) error {
	from, files := o.place, o.files
	if a.problem == "" && !a.refused && a.Bundle() != nil && maps.EqualFunc(a.offered.files, files, slices.Equal) {
		return nil
	}
	a.offered, a.refused = o, true
	if len(files) == 0 {
		return fmt.Errorf("the CA in %s is missing or empty, and no replica can start without it: %s", from, wayOut)
	}
	b, err := pki.Parse(files, o.selfSigned)
	if err != nil {
		return fmt.Errorf("the CA in %s: %w", from, err)
	}
	if current := a.Bundle(); current != nil {
		trusted = Published{"the CA in use", unexpired(current.Trusted)}
		if time.Now().After(current.Root.NotAfter) { // Its proxies trust each other no longer.
			trusted.Roots = nil
		}
	}
	if !trusted.canRotateTo(b) {
		return fmt.Errorf("the root in %s is not one that proxies trust, according to %s, and is not part of a "+
			"rotation: %w", from, trusted.Place, errRefused)
	}
	if len(files[pki.CRLFile]) > 0 {
		slog.Warn("certificate revocation lists are not distributed, so this one has no effect", "file", pki.CRLFile,
			"in", from)
	}
	a.problem, a.refused = "", false
	a.bundle.Store(b)
	rootExpiry.Set(float64(b.Root.NotAfter.Unix()))
	chainExpiry.Set(float64(b.Expiring.NotAfter.Unix()))
	trustedRoots.Set(float64(len(b.Trusted)))
	slog.Info("signing certificates", "from", from, "signer", b.Signer.Subject.String(), "until",
		b.Expiring.NotAfter.Format(time.DateOnly), "roots", len(b.Trusted))
	a.warnings = &rate.Sometimes{Interval: time.Hour}
	a.warnLocked()
	if a.OnChange != nil {
		a.OnChange(b)
	}
	return nil
}

// warnOfExpiry logs, at most once an hour, that the CA is about to expire.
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

// setProblem records err, if there is one, and logs it unless it is the same as the last.
func (a *Authority) setProblem(err error) {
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
