package ca

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	caapi "istio.io/api/security/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/pki"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

const (
	defaultLifetime = 24 * time.Hour
	longestLifetime = 90 * 24 * time.Hour
	maxCSR          = 64 << 10
	maxRequest      = 128 << 10
	maxRSABits      = 8192
	// impersonationKey is the entry of a request's metadata with which a node proxy asks for a pod's identity.
	impersonationKey = "ImpersonatedIdentity"
)

// The limit on one caller's requests. A ztunnel that starts asks once for each identity on its node, which is a few
// hundred times at most. Other callers' budgets slow them down long before this.
const (
	callerBurst = 5000
	callerRate  = 100 // A second.
)

// Service answers CreateCertificate.
type Service struct {
	Authority     *Authority
	Authenticator identity.Authenticator
	Impersonation *Impersonation
	Budgets       *budget.Budgets

	quota    budget.Rates[identity.Caller]
	refusals *budget.Refusals
}

// Register adds the service to g.
func (s *Service) Register(g *grpc.Server) {
	s.refusals = budget.NewRefusals()
	s.quota = budget.Rates[identity.Caller]{PerSecond: callerRate, Burst: callerBurst}
	g.RegisterService(&grpc.ServiceDesc{
		ServiceName: caapi.IstioCertificateService_ServiceDesc.ServiceName,
		// As a stream, which is the same on the wire, the method can check its caller before it reads a request.
		Streams: []grpc.StreamDesc{{StreamName: "CreateCertificate",
			Handler: func(_ any, stream grpc.ServerStream) error {
				requests.Inc()
				err := s.serve(stream)
				if status.Code(err) == codes.Unauthenticated {
					authenticationFailures.Inc()
				}
				if err != nil && s.refusals.ShouldLog(stream.Context(), err) {
					slog.Warn("refused a certificate request", "reason", status.Convert(err).Message())
				}
				return err
			}}},
	}, nil)
}

func (s *Service) serve(stream grpc.ServerStream) error {
	ctx := stream.Context()
	caller, err := s.Authenticator.Authenticate(ctx)
	if err != nil {
		return err
	}
	if !s.quota.Allow(identity.Caller{ID: caller.ID, Pod: caller.Pod}) {
		return status.Errorf(codes.ResourceExhausted,
			"this caller, of account %s, has exceeded its rate limit for certificate requests (burst %d, %d per "+
				"second)",
			caller.Account, callerBurst, callerRate)
	}
	held, err := s.Budgets.Open(ctx, &caller, s.Budgets.ClassOf(ctx, &caller))
	if err != nil {
		return err
	}
	encoded, err := held.ReceiveOne(ctx, maxRequest)
	if err != nil {
		return err
	}
	defer encoded.Free()
	var chain []string
	if err := held.RunMetered(ctx, func() error {
		// Only a trusted caller, which is not timed, makes this wait for the API server.
		return held.Timed(func() (err error) {
			var request caapi.IstioCertificateRequest
			if err := proto.Unmarshal(encoded.ReadOnlyData(), &request); err != nil {
				return status.Errorf(codes.InvalidArgument, "malformed certificate request: %v", err)
			}
			chain, err = s.issue(ctx, caller, &request)
			return err
		})
	}); err != nil {
		return err
	}
	issued.Inc()
	return stream.SendMsg(&caapi.IstioCertificateResponse{CertChain: chain})
}

// issue takes nothing from the CSR but its key.
func (s *Service) issue(
	ctx context.Context, caller identity.Caller, request *caapi.IstioCertificateRequest,
) ([]string, error) {
	id := caller.ID
	if wanted, impersonates := request.GetMetadata().GetFields()[impersonationKey]; impersonates {
		var err error
		if id, err = s.Impersonation.check(ctx, caller, wanted.GetStringValue()); err != nil {
			return nil, err
		}
	}
	lifetime := defaultLifetime
	if seconds := request.GetValidityDuration(); seconds > int64(longestLifetime/time.Second) {
		return nil, status.Errorf(codes.InvalidArgument, "validity_duration: %d s is more than the limit of 90 days",
			seconds)
	} else if seconds > 0 {
		lifetime = time.Duration(seconds) * time.Second
	}
	csr, err := parseCSR(request.GetCsr())
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "csr: %v", err)
	}
	uri, err := url.Parse(id.String())
	if err != nil {
		return nil, status.Errorf(codes.Internal, "identity: %v", err)
	}
	bundle := s.Authority.Bundle()
	if bundle == nil {
		return nil, status.Error(codes.Unavailable, errNotLoaded.Error())
	}
	s.Authority.warnOfExpiry()
	if bundle.MaxLifetime > 0 {
		lifetime = min(lifetime, bundle.MaxLifetime)
	}
	// With an empty subject, the SAN is marked critical.
	leaf := &x509.Certificate{
		URIs: []*url.URL{uri}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := bundle.Sign(leaf, csr.PublicKey, lifetime)
	if err != nil {
		return nil, status.Errorf(codes.Internal, "sign: %v", err)
	}
	chain := []string{pki.Encode(&x509.Certificate{Raw: der})}
	for _, c := range bundle.Chain {
		chain = append(chain, pki.Encode(c))
	}
	return append(chain, bundle.Roots), nil // ztunnel takes its trust anchors from the last element.
}

func parseCSR(text string) (*x509.CertificateRequest, error) {
	if len(text) > maxCSR {
		return nil, fmt.Errorf("longer than the limit of %d KiB", maxCSR>>10)
	}
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("not PEM")
	}
	csr, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	switch key := csr.PublicKey.(type) {
	case *rsa.PublicKey:
		if err := pki.CheckKey(key); err != nil {
			return nil, fmt.Errorf("its key %w", err)
		} else if bits := key.N.BitLen(); bits > maxRSABits {
			return nil, fmt.Errorf("its key has %d bits, and an RSA key may have at most %d", bits, maxRSABits)
		}
	case *ecdsa.PublicKey, ed25519.PublicKey:
	default:
		return nil, errors.New("the key is not RSA, ECDSA or Ed25519")
	}
	if err := csr.CheckSignature(); err != nil {
		return nil, fmt.Errorf("its signature is not valid: %w", err)
	}
	return csr, nil
}
