//go:build soak

// Package soak holds the tests that are too long for "make test". Run them with "make soak".
package soak

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var (
	must       = harness.Must
	eventually = harness.Eventually
	unless     = harness.Unless
)

// ownCluster is for one test, which may do what it likes to it.
func ownCluster(t *testing.T) *harness.Cluster {
	t.Setenv("ETCD_UNSAFE_NO_FSYNC", "true")
	c := harness.NewCluster(t, t.TempDir())
	t.Cleanup(c.Stop)
	must(t, c.InstallCRDs(t.Context()))
	return c
}

type bearer string

func (bearer) RequireTransportSecurity() bool { return true }

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// secure are the options for calling the TLS port.
func secure(roots, token string) []grpc.DialOption {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "istiod.istio-system.svc"}
	config.RootCAs.AppendCertsFromPEM([]byte(roots))
	return []grpc.DialOption{grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithPerRPCCredentials(bearer(token))}
}

func newCSR(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
}

func loadAverage() string {
	text, _ := os.ReadFile("/proc/loadavg")
	minute, _, _ := strings.Cut(string(text), " ")
	return minute
}
