package server

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/ca"
)

// This file decides where the mesh's certificates and the control plane's own come from.

// servingDir is where Istio's chart mounts the Secret istiod-tls and the root ConfigMap.
const servingDir = "var/run/secrets/istiod/"

func (s *server) usesTLS() bool { return s.secureGRPCAddr != "" || s.httpsAddr != "" }

// findServingFiles decides once. With a CA of our own, files that appear later change nothing.
func (s *server) findServingFiles() {
	files := &ca.External{
		CertFile: servingDir + "tls/tls.crt", KeyFile: servingDir + "tls/tls.key",
		RootFiles: []string{servingDir + "ca/root-cert.pem", servingDir + "tls/ca.crt"},
		Names:     s.certificateNames, IsOnlyCA: !s.hasCA,
	}
	if s.namesFiles() {
		files.CertFile, files.KeyFile, files.RootFiles = s.certFile, s.keyFile, []string{s.rootFile}
	}
	if s.usesTLS() && (!s.hasCA || s.namesFiles() || files.Exists()) {
		s.external = files
	}
}

func (s *server) useCA() error {
	if !s.usesTLS() {
		return nil
	}
	s.problems = append(s.problems, s.certificateProblems)
	if s.external != nil {
		s.afterSync = append(s.afterSync, s.external.Run) // The mesh settings have one of the control plane's names.
	}
	if !s.hasCA {
		slog.Info("ENABLE_CA_SERVER is false, so another CA has to issue certificates and publish the roots")
		return nil
	}
	s.jobs = append(s.jobs, s.authority.Run)
	mounted, err := ca.Mounted(s.cacertsDir)
	if mounted {
		runMounted := func(ctx context.Context) error { return s.authority.RunMounted(ctx, s.cacertsDir) }
		s.afterSync = append(s.afterSync, runMounted)
	} else {
		s.afterSync = append(s.afterSync, s.ownCA) // A new root is named after the trust domain.
	}
	return err
}

// hasRoots reports whether all that the leader publishes is known.
func (s *server) hasRoots() bool {
	return !s.usesTLS() || (!s.hasCA || s.authority.Bundle() != nil) && (s.external == nil || s.external.Loaded())
}

func (s *server) unusableCertificates() (reasons []string) {
	if s.hasCA {
		reasons = append(reasons, s.authority.Unusable())
	}
	if s.external != nil {
		reasons = append(reasons, s.external.Unusable())
	}
	return slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
}

func (s *server) certificateProblems() []string {
	if s.external != nil {
		return append(s.authority.Problems(), s.external.Problems()...)
	}
	return s.authority.Problems()
}

func (s *server) reportCA(w http.ResponseWriter, r *http.Request) {
	if s.hasCA {
		s.authority.ServeHTTP(w, r)
	} else {
		http.Error(w, "this control plane has no CA, since ENABLE_CA_SERVER is false", http.StatusNotFound)
	}
}

// certificateNames returns the SANs of the control plane's own certificate.
func (s *server) certificateNames() []string {
	var names []string
	for _, service := range []string{"istiod", "istiod-remote", "istio-pilot", s.install.Suffixed("istiod")} {
		names = append(names, fmt.Sprintf("%s.%s.svc", service, s.install.Namespace))
	}
	if host, _, err := net.SplitHostPort(s.settings.Load().DiscoveryAddress); err == nil {
		names = append(names, host)
	}
	if s.configDir != "" {
		names = append(names, "localhost", "127.0.0.1", "::1")
	}
	names = append(names, s.customHosts...)
	slices.Sort(names)
	return slices.Compact(names)
}
