package ca

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"slices"
	"sync"
	"time"
)

// servingLifetime is that of the control plane's own certificate, which is renewed halfway through it.
const servingLifetime = 24 * time.Hour

// Serving keeps the control plane's TLS server certificate. It makes a new one when a handshake finds the last halfway
// through its life, from an earlier CA or for other names.
type Serving struct {
	Authority *Authority
	// External, if set, has the certificate instead.
	External *External
	// Names returns the DNS names and IP addresses that clients know the control plane by.
	Names func() []string

	mu          sync.Mutex
	certificate *tls.Certificate
	bundle      *Bundle
	names       []string
	renewAt     time.Time
}

// Config is for a port that does not ask who its clients are.
func (s *Serving) Config(minVersion uint16) *tls.Config {
	return &tls.Config{MinVersion: minVersion, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return s.current()
	}}
}

// MutualConfig is for a port whose clients may show a mesh certificate, which then has to be valid.
func (s *Serving) MutualConfig(minVersion uint16) *tls.Config {
	return &tls.Config{MinVersion: minVersion, GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		roots, err := s.clientRoots()
		if err != nil {
			return nil, err
		}
		config := s.Config(minVersion)
		config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, roots
		return config, nil
	}}
}

// clientRoots are those of the CA that issues the mesh's certificates. Another CA that only vouches for the control
// plane's name must not vouch for its clients.
func (s *Serving) clientRoots() (*x509.CertPool, error) {
	if s.External != nil && s.External.IsOnlyCA {
		if files := s.External.current.Load(); files != nil {
			return poolOf(files.roots), nil
		}
		return nil, errNoFiles
	} else if bundle := s.Authority.Bundle(); bundle != nil {
		return bundle.Pool, nil
	}
	return nil, errNotLoaded
}

func (s *Serving) current() (*tls.Certificate, error) {
	if s.External != nil {
		if files := s.External.current.Load(); files != nil {
			return &files.certificate, nil
		}
		return nil, errNoFiles
	}
	bundle, names := s.Authority.Bundle(), s.Names()
	if bundle == nil {
		return nil, errNotLoaded
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if bundle == s.bundle && now.Before(s.renewAt) && slices.Equal(names, s.names) {
		return s.certificate, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else {
			leaf.DNSNames = append(leaf.DNSNames, name)
		}
	}
	der, err := bundle.Sign(leaf, key.Public(), servingLifetime)
	if err != nil {
		return nil, err
	}
	s.certificate = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	for _, c := range slices.Concat(bundle.Chain, bundle.Bridge) {
		s.certificate.Certificate = append(s.certificate.Certificate, c.Raw)
	}
	s.bundle, s.names, s.renewAt = bundle, names, now.Add(leaf.NotAfter.Sub(now)/2)
	return s.certificate, nil
}
