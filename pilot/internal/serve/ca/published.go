package ca

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mizzen-mesh/mizzen/internal/pki"
)

const wayOut = `restore the CA, or see "If the CA is lost" in docs/reference/identity.md`

// errRefused marks a start that would replace the mesh's root. It is tried again, since restoring the Secret fixes it.
var errRefused = errors.New(wayOut)

// Published is what proxies were told to trust before this replica started.
type Published struct {
	// Place names the evidence that the mesh already has a CA, such as the root ConfigMap. It is empty if there is
	// none.
	Place string
	// Roots is empty if that place does not say which.
	Roots []*x509.Certificate
}

// newPublished reads roots in PEM. Those that have all expired protect nothing.
func newPublished(place string, text []byte) Published {
	roots, err := pki.ParseCertificates(text)
	roots = unexpired(roots)
	if err == nil && len(roots) == 0 {
		return Published{}
	}
	return Published{place, roots}
}

func unexpired(roots []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(roots), func(c *x509.Certificate) bool {
		return time.Now().After(c.NotAfter)
	})
}

// forbidsNewRoot returns an error if the mesh has a CA. Missing says where that should have been.
func (p Published) forbidsNewRoot(missing string) error {
	if p.Place == "" {
		return nil
	}
	return fmt.Errorf("%s, but %s shows that the mesh has a CA, and no proxy would trust a new root: %w", missing,
		p.Place, errRefused)
}

// canRotateTo reports whether a rotation can lead from these roots to b: its root is one of them, it still trusts them
// all, or one of them vouches for its bridge. A root that is renewed with the same key is the same root.
func (p Published) canRotateTo(b *Bundle) bool {
	lacks := func(roots []*x509.Certificate) func(*x509.Certificate) bool {
		return func(c *x509.Certificate) bool {
			return !slices.ContainsFunc(roots, func(root *x509.Certificate) bool {
				return bytes.Equal(root.RawSubject, c.RawSubject) &&
					bytes.Equal(root.RawSubjectPublicKeyInfo, c.RawSubjectPublicKeyInfo)
			})
		}
	}
	if !lacks(p.Roots)(b.Root) || !slices.ContainsFunc(p.Roots, lacks(b.Trusted)) {
		return true
	}
	if len(b.Bridge) == 0 {
		return false
	}
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny},
	}
	for _, root := range p.Roots {
		options.Roots.AddCert(root)
	}
	for _, issuer := range b.Bridge[1:] {
		options.Intermediates.AddCert(issuer)
	}
	_, err := b.Bridge[0].Verify(options)
	return err == nil
}

// start takes the first CA into use, and reports false if ctx ends first. What has been published is read before
// each call of find, so that a root which another replica has just made is never seen without its key. Only files
// that do not parse are an error; all else is tried again.
func (a *Authority) start(ctx context.Context, find func(Published) (origin, error)) (started bool, fatal error) {
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var found origin
		published, err := a.Published(ctx)
		if err == nil {
			found, err = find(published)
		}
		if err == nil {
			err = a.offerAfter(published, found)
			if !errors.Is(err, errRefused) {
				started, fatal = err == nil, err
				return true, nil
			}
		}
		if ctx.Err() == nil {
			a.setProblem(err)
		}
		return false, nil
	})
	return started, fatal
}
