package authn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync/atomic"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/filewatch"
	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const shortestToken = 16

// TokenFile checks tokens against a file, for a mesh that has no API server. A file that is absent or broken accepts
// none, so that a typo while revoking a token cannot leave it in force.
type TokenFile struct {
	path    string
	callers atomic.Pointer[map[[sha256.Size]byte]identity.Caller]
}

// NewTokenFile fails if the file exists and is broken.
func NewTokenFile(path string) (*TokenFile, error) {
	f := &TokenFile{path: path}
	return f, f.load()
}

// Run follows the file until ctx ends.
func (f *TokenFile) Run(ctx context.Context) error {
	var reported string
	return filewatch.Run(ctx, func() []string {
		if err := f.load(); err == nil {
			reported = ""
		} else if err.Error() != reported {
			reported = err.Error()
			slog.Error(reported, "outcome", "no token is accepted until the token file is fixed")
		}
		return []string{filepath.Dir(f.path)}
	})
}

// Check implements [Tokens].
func (f *TokenFile) Check(_ context.Context, token string) (identity.Caller, error) {
	if caller, known := (*f.callers.Load())[sha256.Sum256([]byte(token))]; known {
		return caller, nil
	}
	return refuse("the token is not in the control plane's token file")
}

func (f *TokenFile) load() error {
	callers, err := readTokens(f.path)
	f.callers.Store(&callers)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return nil
}

func readTokens(path string) (map[[sha256.Size]byte]identity.Caller, error) {
	text, err := filewatch.ReadSmall(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var entries []struct {
		Token          string `json:"token"`
		Namespace      string `json:"namespace"`
		ServiceAccount string `json:"serviceAccount"`
		Pod            string `json:"pod"`
	}
	if document.UnmarshalStrict(text, &entries) != nil { // Its message could quote a token.
		return nil,
			errors.New("expected a YAML list whose entries have token, namespace, serviceAccount and, optionally, pod")
	}
	callers := map[[sha256.Size]byte]identity.Caller{}
	for i, e := range entries {
		id := identity.ID{
			TrustDomain: config.DefaultTrustDomain,
			Account:     identity.Account{Namespace: e.Namespace, ServiceAccount: e.ServiceAccount},
		}
		hash := sha256.Sum256([]byte(e.Token))
		_, repeated := callers[hash]
		if parsed, err := identity.Parse(id.String()); err != nil || parsed != id {
			return nil, fmt.Errorf("entry %d: namespace and serviceAccount must be Kubernetes names", i+1)
		} else if len(e.Token) < shortestToken || repeated {
			return nil, fmt.Errorf("entry %d: token must have at least %d characters and be unique in the file", i+1,
				shortestToken)
		}
		callers[hash] = identity.Caller{ID: id, Pod: e.Pod}
	}
	return callers, nil
}
