// Package authn finds out who a gRPC caller is, from a service account token or a mesh certificate.
package authn

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Tokens checks bearer tokens. Its errors carry a gRPC code, and never the token.
type Tokens interface {
	// Check returns the token's account and the pod that it is bound to.
	Check(ctx context.Context, token string) (identity.Caller, error)
}

// Authenticator implements [identity.Authenticator].
type Authenticator struct {
	Tokens    Tokens
	ClusterID string
	// Mesh returns the settings in force.
	Mesh func() *config.Mesh
}

func refuse(format string, args ...any) (identity.Caller, error) {
	return identity.Caller{}, status.Errorf(codes.Unauthenticated, format, args...)
}

// Authenticate prefers a token, which says more than a certificate does.
func (a *Authenticator) Authenticate(ctx context.Context) (identity.Caller, error) {
	cluster := header(ctx, "clusterid")
	if cluster != "" && cluster != a.ClusterID {
		return refuse("clusterid %.80q is not a known cluster; this one is %q", cluster, a.ClusterID)
	}
	mesh := a.Mesh()
	caller, err := a.byToken(ctx)
	if chain := verifiedChain(ctx); err != nil && chain != nil {
		caller, err = byCertificate(chain, mesh)
	}
	caller.TrustDomain, caller.NamedCluster = mesh.TrustDomain, cluster != ""
	return caller, err
}

func (a *Authenticator) byToken(ctx context.Context) (identity.Caller, error) {
	scheme, token, _ := strings.Cut(header(ctx, "authorization"), " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return refuse("the caller sent no token and no client certificate")
	}
	return a.Tokens.Check(ctx, token)
}

func byCertificate(chain []*x509.Certificate, mesh *config.Mesh) (identity.Caller, error) {
	if err := pki.CheckKeys(chain...); err != nil {
		return refuse("the client certificate or its chain: %v", err)
	}
	leaf := chain[0]
	if time.Now().After(leaf.NotAfter) { // A connection can outlive the certificate that opened it.
		return refuse("the client certificate has expired")
	}
	if len(leaf.URIs) != 1 || leaf.IsCA {
		return refuse("the client certificate is not a workload certificate: it must have exactly one URI SAN")
	}
	id, err := identity.Parse(leaf.URIs[0].String())
	if err != nil {
		return refuse("the client certificate: %v", err)
	}
	if id.TrustDomain != mesh.TrustDomain && !slices.Contains(mesh.TrustDomainAliases, id.TrustDomain) {
		return refuse("the client certificate's trust domain %s is not the mesh's, which is %s", id.TrustDomain,
			mesh.TrustDomain)
	}
	return identity.Caller{ID: id}, nil
}

func verifiedChain(ctx context.Context) []*x509.Certificate {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.VerifiedChains) > 0 {
			return info.State.VerifiedChains[0]
		}
	}
	return nil
}

func header(ctx context.Context, name string) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",")
}
