package ca

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/mizzen-mesh/mizzen/internal/filewatch"
	"github.com/mizzen-mesh/mizzen/internal/pki"
)

// publishedFile, in the state folder, has the roots that were last in use.
const publishedFile = "published-roots.pem"

// Mounted reports whether dir, where the cacerts Secret is mounted, holds the operator's CA. An incomplete or broken
// one is an error: falling back to a root of our own would split the mesh.
func Mounted(dir string) (bool, error) {
	files, err := pki.ReadFolder(dir)
	if err != nil || len(files) == 0 {
		return false, err
	}
	if _, err := pki.Parse(files, false); err != nil {
		return true, fmt.Errorf("the CA in %s: %w", dir, err)
	}
	return true, nil
}

// RunMounted takes the CA from dir, and follows it until ctx ends.
func (a *Authority) RunMounted(ctx context.Context, dir string) error {
	if started, err := a.start(ctx, func(Published) (origin, error) { return readFolder(dir, false) }); !started {
		return err
	}
	return a.followFolder(ctx, dir, false)
}

// RunInFolder keeps a self-signed root in the folder "ca" of stateDir. It makes one if the mesh has never had a CA.
func (a *Authority) RunInFolder(ctx context.Context, stateDir, trustDomain string) error {
	dir := filepath.Join(stateDir, "ca")
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure error // A disk error, which a retry would not fix.
	started, err := a.start(ctx, func(published Published) (found origin, _ error) {
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			if err := published.forbidsNewRoot(dir + " does not exist"); err != nil {
				return found, err
			}
			if err := createRoot(dir, trustDomain); err != nil {
				failure = fmt.Errorf("make a root certificate in %s: %w", dir, err)
			}
		}
		if failure == nil {
			found, failure = readFolder(dir, true)
		}
		if failure != nil {
			stop()
		}
		return found, failure
	})
	if !started {
		return errors.Join(err, failure)
	}
	return a.followFolder(ctx, dir, true)
}

func readFolder(dir string, selfSigned bool) (origin, error) {
	files, err := pki.ReadFolder(dir)
	return origin{dir, files, selfSigned}, err
}

// PublishInFolder has the state folder do what a cluster's root ConfigMap does: tell the next start which roots
// proxies trust. The job that it returns puts the file back if that is lost.
func (a *Authority) PublishInFolder(stateDir string) (job func(context.Context) error) {
	file := filepath.Join(stateDir, publishedFile)
	a.Published = func(context.Context) (Published, error) {
		switch text, err := os.ReadFile(file); {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
			return Published{}, nil
		case err != nil:
			return Published{}, fmt.Errorf("read the roots that proxies trust: %w", err)
		default:
			return newPublished(file, text), nil
		}
	}
	var warning sync.Once
	a.OnChange = func(b *Bundle) {
		if text, _ := os.ReadFile(file); string(text) == b.Roots {
			return
		}
		if err := errors.Join(os.MkdirAll(stateDir, 0o700), os.WriteFile(file, []byte(b.Roots), 0o644)); err != nil {
			warning.Do(func() {
				slog.Warn("cannot save the roots that proxies trust, so the next start cannot detect a lost CA; "+
					"check that --stateDir is writable",
					"cause", err)
			})
		}
	}
	return func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(context.Context) {
			a.mu.Lock()
			defer a.mu.Unlock()
			if b := a.Bundle(); b != nil {
				a.OnChange(b)
			}
		}, time.Second)
		return nil
	}
}

func newRoot(trustDomain string) (pki.Files, error) {
	return pki.NewRoot(pkix.Name{Organization: []string{trustDomain}})
}

// createRoot renames a whole folder into place, so that a crash leaves no half of one and two programs that start
// together end up with the same.
func createRoot(dir, trustDomain string) error {
	files, err := newRoot(trustDomain)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), ".ca")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	for name, mode := range map[string]fs.FileMode{pki.CertFile: 0o644, pki.RootFile: 0o644, pki.KeyFile: 0o600} {
		if err := os.WriteFile(filepath.Join(draft, name), files[name], mode); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (a *Authority) followFolder(ctx context.Context, dir string, selfSigned bool) error {
	return filewatch.Run(ctx, func() []string {
		files, err := pki.ReadFolder(dir)
		if err == nil {
			err = a.offer(dir, files, selfSigned)
		}
		a.setProblem(err)
		return []string{dir}
	})
}
