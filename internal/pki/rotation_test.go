package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// newCA makes a root, and under it an intermediate with this path length unless that is nil.
func newCA(life time.Duration, pathLength *int) Files {
	key := newKey()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now(), NotAfter: time.Now().Add(life),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	root := must(
		x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	signer := root
	if rootKey := key; pathLength != nil {
		key = newKey()
		template.Subject.CommonName, template.MaxPathLen, template.MaxPathLenZero = rand.Text(), *pathLength, true
		signer = &x509.Certificate{
			Raw: must(x509.CreateCertificate(rand.Reader, template, root, key.Public(), rootKey)),
		}
	}
	return Files{
		CertFile: []byte(Encode(signer)), chainFile: []byte(Encode(signer)), RootFile: []byte(Encode(root)),
		KeyFile: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}),
	}
}

// accepts reports whether a client with the verifier's roots accepts a certificate of the issuer's, sent with extra.
func accepts(verifier, issuer *Bundle, extra ...*x509.Certificate) bool {
	leaf := must(x509.ParseCertificate(must(issuer.Sign(&x509.Certificate{}, newKey().Public(), time.Hour))))
	options := x509.VerifyOptions{Roots: verifier.Pool, Intermediates: x509.NewCertPool()}
	options.Intermediates.AppendCertsFromPEM([]byte(Encode(slices.Concat(issuer.Chain, extra)...)))
	_, err := leaf.Verify(options)
	return err == nil
}

// rotate goes through every stage by way of the stored form, and returns the CA in each and the files at the end.
func rotate(files, next Files, selfSigned bool) (stages []*Bundle, end Files) {
	r := must(NewRotation(files, next, selfSigned))
	for _, stage := range Stages {
		files = must(r.Enter(files, stage))
		r, stages = must(RotationOf(files, selfSigned)), append(stages, must(Parse(files, selfSigned)))
	}
	return stages, must(r.Finish(files))
}

func TestOnlyNeighbouringStagesTrustEachOther(t *testing.T) {
	bare := newCA(time.Hour, nil)
	delete(bare, RootFile)
	delete(bare, chainFile)
	for name, c := range map[string]struct {
		old, next           Files
		selfSigned, bridged bool
	}{
		"a root with only its certificate and key": {bare, nil, true, true},
		"a root to an intermediate":                {newCA(time.Hour, nil), newCA(time.Hour, new(0)), false, true},
		"an intermediate that may vouch":           {newCA(time.Hour, new(1)), newCA(time.Hour, nil), false, true},
		"an intermediate that may not":             {newCA(time.Hour, new(0)), newCA(time.Hour, new(0)), false, false},
	} {
		c.old["mine"] = []byte("kept")
		stages, end := rotate(c.old, c.next, c.selfSigned)
		for i, a := range stages {
			for j, b := range stages {
				if mutual := accepts(a, b) && accepts(b, a); mutual != (max(i-j, j-i) <= 1) {
					t.Errorf("%s: %s and %s trust each other: %t", name, Stages[i], Stages[j], mutual)
				}
			}
		}
		last := must(Parse(end, c.selfSigned))
		if accepts(stages[0], last, last.Bridge...) != c.bridged || accepts(last, stages[0], last.Bridge...) {
			t.Errorf("%s: the bridge is missing, or leads the wrong way", name)
		}
		if string(end["mine"]) != "kept" || end[rotationFile] != nil || slices.Equal(end[KeyFile], c.old[KeyFile]) {
			t.Errorf("%s: it ends with %v", name, slices.Sorted(maps.Keys(end)))
		}
	}
}

func TestOtherRootsAndEarlierBridgesStay(t *testing.T) {
	files, peer := newCA(time.Hour, nil), newCA(time.Hour, nil)
	first := must(Parse(files, true))
	files[RootFile] = slices.Concat(files[RootFile], peer[RootFile])
	for range 2 {
		_, files = rotate(files, newCA(time.Hour, nil), true)
	}
	if last := must(Parse(files, true)); len(last.Trusted) != 2 || !accepts(last, must(Parse(peer, true))) ||
		!accepts(first, last, last.Bridge...) {
		t.Errorf("it trusts %d roots, and has %d bridges", len(last.Trusted), len(last.Bridge))
	}
}

func TestARotationOutlivesTheOldCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := newCA(10*time.Hour, nil)
		old, r := must(Parse(files, true)), must(NewRotation(files, newCA(1000*time.Hour, nil), true))
		files = must(r.Enter(files, Sign))
		early := old.Warning()
		time.Sleep(9 * time.Hour)
		if early != "" || old.Warning() == "" {
			t.Errorf("the warnings: %q, and then %q", early, old.Warning())
		}
		time.Sleep(2 * time.Hour)
		must(Parse(must(must(RotationOf(files, true)).Enter(files, Drop)), true))
	})
}

func TestWhatCannotBeRotated(t *testing.T) {
	root, intermediate := newCA(time.Hour, nil), newCA(time.Hour, new(0))
	begun := must(must(NewRotation(root, newCA(time.Hour, nil), true)).Enter(root, Trust))
	with := func(name string, content []byte) error {
		files := maps.Clone(begun)
		files[name] = content
		_, err := RotationOf(files, true)
		return err
	}
	start := func(files, next Files, selfSigned bool) error {
		_, err := NewRotation(files, next, selfSigned)
		return err
	}
	for want, err := range map[string]error{
		"cert-manager": start(Files{
			tlsCertFile: root[CertFile], tlsKeyFile: root[KeyFile], tlsRootFile: root[RootFile],
		}, nil, false),
		"only a self-signed root":       start(root, intermediate, true),
		"is the same as the current":    start(root, root, true),
		"ca-cert.pem is missing":        start(root, Files{}, true),
		"the new CA: ca-key.pem":        start(root, Files{CertFile: intermediate[CertFile]}, false),
		"has format 2":                  with(rotationFile, []byte(`{"version": 2, "stage": 7}`)),
		"the new CA is missing from it": with(rotationFile, []byte(`{"version": 1, "stage": "sign"}`)),
		"was edited during a rotation:": with(RootFile, root[RootFile]),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
