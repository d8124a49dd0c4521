package ca

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/filewatch"
	"github.com/mizzen-mesh/mizzen/internal/pki"
)

// External follows a serving certificate that another CA has issued, and that CA's roots. Bad files leave the last good
// ones in use.
type External struct {
	CertFile, KeyFile string
	// RootFiles are tried in turn. The first that exists has the roots.
	RootFiles []string
	// Names returns the names that clients know the control plane by. The certificate must have one of them.
	Names func() []string
	// OnChange, if set, is called with the roots in PEM whenever new files are taken into use.
	OnChange func(roots string)
	// IsOnlyCA means that the control plane has no CA of its own, so the CA's metrics are about this one.
	IsOnlyCA bool

	current atomic.Pointer[issuedFiles]
	problem atomic.Pointer[string]
}

type issuedFiles struct {
	certificate tls.Certificate
	// path leads from the leaf to its root.
	path, roots []*x509.Certificate
	// text is what was read, to tell whether the files have changed.
	text string
}

var errNoFiles = errors.New("the serving certificate has not been read yet")

// Exists reports whether there is a certificate to read.
func (e *External) Exists() bool {
	_, err := os.Stat(e.CertFile)
	return !errors.Is(err, fs.ErrNotExist)
}

// Loaded reports whether some files have been taken into use.
func (e *External) Loaded() bool { return e.current.Load() != nil }

// Run follows the files until ctx ends. It waits for files that are missing, since kubelet fills an optional volume
// when its Secret appears.
func (e *External) Run(ctx context.Context) error {
	return filewatch.Run(ctx, func() (folders []string) {
		problem := ""
		if err := e.reload(); err != nil {
			problem = "the serving certificate: " + err.Error()
		}
		if last := e.problem.Swap(&problem); problem != "" && (last == nil || *last != problem) {
			slog.Error(problem, "serving", e.Loaded())
		}
		for _, file := range append([]string{e.CertFile, e.KeyFile}, e.RootFiles...) {
			folders = append(folders, filepath.Dir(file))
		}
		return folders
	})
}

func (e *External) reload() error {
	rootFile := e.RootFiles[max(0, slices.IndexFunc(e.RootFiles, func(file string) bool {
		_, err := os.Stat(file)
		return !errors.Is(err, fs.ErrNotExist)
	}))]
	var texts [3][]byte
	for i, file := range []string{e.CertFile, e.KeyFile, rootFile} {
		var err error
		if texts[i], err = os.ReadFile(file); err != nil {
			return err
		}
	}
	next := &issuedFiles{text: string(slices.Concat(texts[:]...))}
	if last := e.current.Load(); last != nil && last.text == next.text {
		return nil
	}
	var err error
	if next.certificate, err = tls.X509KeyPair(texts[0], texts[1]); err != nil {
		return fmt.Errorf("%s and %s: %w", e.CertFile, e.KeyFile, err)
	}
	if next.roots, err = pki.ParseCertificates(texts[2]); err != nil {
		return fmt.Errorf("%s: %w", rootFile, err)
	}
	options := x509.VerifyOptions{Roots: poolOf(next.roots), Intermediates: x509.NewCertPool()}
	options.Intermediates.AppendCertsFromPEM(texts[0])
	leaf := next.certificate.Leaf
	paths, err := leaf.Verify(options)
	if err != nil {
		return fmt.Errorf("%s does not verify with the roots in %s: %w", e.CertFile, rootFile, err)
	}
	next.path = paths[0]
	if err := pki.CheckKeys(slices.Concat(next.path, next.roots)...); err != nil {
		return fmt.Errorf("%s and %s: %w", e.CertFile, rootFile, err)
	}
	names := e.Names()
	if !slices.ContainsFunc(names, func(name string) bool { return leaf.VerifyHostname(name) == nil }) {
		return fmt.Errorf("%s is for %q, and has none of the control plane's names, which are %q", e.CertFile,
			leaf.DNSNames, names)
	}
	e.use(next)
	return nil
}

func (e *External) use(files *issuedFiles) {
	e.current.Store(files)
	slog.Info("serving with a certificate from another CA", "file", e.CertFile, "issuer", files.path[0].Issuer.String(),
		"until", files.path[0].NotAfter.Format(time.RFC3339), "roots", len(files.roots))
	if e.IsOnlyCA {
		rootExpiry.Set(float64(files.path[len(files.path)-1].NotAfter.Unix()))
		trustedRoots.Set(float64(len(files.roots)))
		issuers := files.path[min(1, len(files.path)-1):]
		chainExpiry.Set(float64(slices.MinFunc(issuers, func(a, b *x509.Certificate) int {
			return a.NotAfter.Compare(b.NotAfter)
		}).NotAfter.Unix()))
	}
	if e.OnChange != nil {
		e.OnChange(pki.Encode(files.roots...))
	}
}

func poolOf(roots []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, root := range roots {
		pool.AddCert(root)
	}
	return pool
}

// Unusable says why no client would accept the control plane. It is empty if one would.
func (e *External) Unusable() string {
	files := e.current.Load()
	if files == nil {
		return cmp.Or(e.readProblem(), errNoFiles.Error())
	}
	for _, c := range files.path {
		if !time.Now().Before(c.NotAfter) {
			return fmt.Sprintf("the certificate %q behind %s expired at %s: check that its issuer renews it", c.Subject,
				e.CertFile, c.NotAfter.Format(time.RFC3339))
		}
	}
	return ""
}

func (e *External) readProblem() string {
	if problem := e.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

// Problems says why the latest files are not in use, and that the certificate has expired or is in the last tenth of
// its life. Issuers renew well before that.
func (e *External) Problems() (problems []string) {
	if problem := e.readProblem(); problem != "" {
		problems = append(problems, problem)
	}
	files := e.current.Load()
	if files == nil {
		return problems
	}
	if leaf, expired := files.path[0], e.Unusable(); expired != "" {
		problems = append(problems, expired)
	} else if time.Until(leaf.NotAfter) < leaf.NotAfter.Sub(leaf.NotBefore)/10 {
		problems = append(problems, fmt.Sprintf("the serving certificate in %s expires at %s, and has not been renewed",
			e.CertFile, leaf.NotAfter.Format(time.RFC3339)))
	}
	return problems
}
