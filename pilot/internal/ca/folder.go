package ca

import (
	"context"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mizzen-mesh/mizzen/internal/filewatch"
	"github.com/mizzen-mesh/mizzen/internal/pki"
)

// LoadMounted takes the operator's CA from dir, where the cacerts Secret is mounted. It reports false if there is
// none. An incomplete or broken one is an error: falling back to a root of our own would split the mesh.
func (a *Authority) LoadMounted(dir string) (bool, error) {
	files, err := pki.ReadFolder(dir)
	if err != nil || len(files) == 0 {
		return false, err
	}
	return true, a.offer(dir, files, false)
}

// FollowMounted takes up changes to dir until ctx ends.
func (a *Authority) FollowMounted(ctx context.Context, dir string) error {
	return a.followFolder(ctx, dir, false)
}

// RunInFolder keeps a self-signed root in the folder "ca" of stateDir, and makes one if there is none.
func (a *Authority) RunInFolder(ctx context.Context, stateDir, trustDomain string) error {
	dir := filepath.Join(stateDir, "ca")
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		if err := createRoot(dir, trustDomain); err != nil {
			return fmt.Errorf("make a root certificate in %s: %w", dir, err)
		}
	}
	files, err := pki.ReadFolder(dir)
	if err == nil {
		err = a.offer(dir, files, true)
	}
	if err != nil {
		return err
	}
	return a.followFolder(ctx, dir, true)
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
		a.complain(err)
		return []string{dir}
	})
}
