package pki

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// A proxy takes its peers' roots from the answer that brings its own certificate, and nothing makes it ask before
// that is halfway through its life. So at any time proxies are in two stages, and the stages are such that
// neighbours trust each other.

// Stage is how far a rotation has got.
type Stage string

// The stages.
const (
	// Before signs with the old CA and trusts only that. A rotation is in it only while it is being undone.
	Before Stage = "before"
	// Trust signs with the old CA and trusts both.
	Trust Stage = "trust"
	// Sign signs with the new CA and trusts both.
	Sign Stage = "sign"
	// Drop signs with the new CA and trusts only that. The old key is still stored.
	Drop Stage = "drop"
)

// Stages are in the order of a rotation.
var Stages = []Stage{Before, Trust, Sign, Drop}

const (
	rotationFile    = "mizzen-rotation.json"
	rotationVersion = 1

	// ShortestLifetime is the least that a rotation may cut certificates to. ztunnel counts their life from ClockSkew
	// before they were issued, and would renew much shorter ones without a pause.
	ShortestLifetime = 5 * time.Minute
	// longestBridge keeps the control plane's chain within the six issuers that ztunnel follows.
	longestBridge = 4
)

// signerFiles are those that a rotation replaces.
var signerFiles = []string{CertFile, KeyFile, chainFile, RootFile, CRLFile, generatedFile, bridgeFile}

// Rotation is the record of one in progress. It is stored beside the CA's files, which always hold its stage in
// Istio's own layout, so a control plane need not know of it.
type Rotation struct {
	Version int       `json:"version"`
	Stage   Stage     `json:"stage"`
	Since   time.Time `json:"since"`
	// Old and New are the CA's files before and after.
	Old Files `json:"old"`
	New Files `json:"new"`
	// Lifetime, unless it is 0, bounds the life of certificates until the rotation ends.
	Lifetime time.Duration `json:"lifetime,omitempty"`

	selfSigned bool
}

// RotationOf returns the rotation that a Secret's files record, or nil.
func RotationOf(files Files, selfSigned bool) (*Rotation, error) {
	text, recorded := files[rotationFile]
	if !recorded {
		return nil, nil
	}
	r := &Rotation{selfSigned: selfSigned}
	switch err := json.Unmarshal(text, r); {
	case r.Version > rotationVersion:
		return nil,
			fmt.Errorf("%s has format %d, and this istioctl reads format %d: use the istioctl that began the "+
				"rotation, or a later one", rotationFile, r.Version, rotationVersion)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", rotationFile, err)
	case !slices.Contains(Stages, r.Stage):
		return nil, fmt.Errorf("%s: %q is not a stage", rotationFile, r.Stage)
	}
	wanted, err := r.files(r.Stage)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", rotationFile, err)
	}
	if slices.ContainsFunc([]string{CertFile, KeyFile, RootFile}, func(name string) bool {
		return !slices.Equal(wanted[name], files[name])
	}) {
		return nil,
			fmt.Errorf("the CA was edited during a rotation: undo that edit, or delete the key %s to abandon the "+
				"rotation", rotationFile)
	}
	return r, nil
}

// NewRotation prepares one from the CA in files to that in next, or to a new self-signed root if next is nil. It is in
// the stage Before.
func NewRotation(files, next Files, selfSigned bool) (*Rotation, error) {
	old, err := ParseAnyStrength(files, selfSigned)
	if err != nil {
		return nil, err
	}
	if len(files[CertFile]) == 0 {
		return nil, fmt.Errorf("the Secret has cert-manager's layout (%s), and cert-manager would overwrite any "+
			"change. Rotate the CA in cert-manager",
			tlsCertFile)
	}
	if next, err = successor(old, next, selfSigned); err != nil {
		return nil, err
	}
	r := &Rotation{Version: rotationVersion, Stage: Before, Old: Files{}, selfSigned: selfSigned}
	for _, name := range signerFiles {
		if content, has := files[name]; has {
			r.Old[name] = content
		}
	}
	fresh, err := Parse(next, selfSigned)
	if err != nil {
		return nil, fmt.Errorf("the new CA: %w", err)
	}
	if fresh.Signer.Equal(old.Signer) {
		return nil, errors.New("the new CA is the same as the current one")
	}
	// Other roots, such as those of a peer's mesh, stay trusted.
	others := slices.DeleteFunc(slices.Clone(old.Trusted), old.Root.Equal)
	if err := CheckKeys(others...); err != nil {
		return nil, fmt.Errorf("%s has another root, which would stay trusted: %w; remove that root first",
			RootFile, err)
	}
	r.New = Files{
		CertFile: next[CertFile], KeyFile: next[KeyFile],
		chainFile: []byte(Encode(append(slices.Clone(fresh.Chain), fresh.Root)...)),
		RootFile:  union(fresh.Trusted, others),
	}
	if len(fresh.Chain) == 0 && len(r.Old[chainFile]) == 0 {
		r.New[chainFile] = []byte{} // As istiod has it for a root of its own.
	}
	if generated, has := files[generatedFile]; has && len(fresh.Chain) == 0 {
		r.New[generatedFile] = generated
	}
	if bridge := old.bridgeTo(fresh); bridge != nil {
		r.New[bridgeFile] = []byte(Encode(bridge...))
	}
	return r, nil
}

func successor(old *Bundle, next Files, selfSigned bool) (Files, error) {
	switch {
	case next == nil && len(old.Chain) > 0:
		return nil, errors.New("the CA was issued by your own root, so istioctl cannot make its successor. Pass a " +
			"folder with the new CA's files in --to")
	case next == nil:
		// A name of its own keeps verifiers from trying the wrong one of the two.
		return NewRoot(pkix.Name{
			Organization: old.Signer.Subject.Organization, CommonName: "root " + time.Now().UTC().Format(time.RFC3339),
		})
	case len(next[CertFile]) == 0:
		return nil, fmt.Errorf("the new CA: %s is missing or empty", CertFile)
	}
	if fresh, err := Parse(next, selfSigned); err == nil && selfSigned && len(fresh.Chain) > 0 {
		return nil,
			fmt.Errorf("this Secret can hold only a self-signed root. Copy it to a Secret named %s, restart the "+
				"control plane, and run this command again", OperatorSecret)
	}
	return next, nil
}

// bridgeTo has this CA vouch for the next one, or returns nil if it may not. A proxy checks the control plane against
// a file of roots that kubelet updates in its own time, and no proxy says what that file holds. With the bridge it
// makes no difference. Whoever has dropped the old root has no use for the bridge, so it can stay.
func (b *Bundle) bridgeTo(next *Bundle) []*x509.Certificate {
	for depth, issuer := range append(slices.Clone(b.Chain), b.Root) {
		if issuer.MaxPathLen >= 0 && issuer.MaxPathLen <= depth {
			return nil
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		RawSubject: next.Signer.RawSubject, SubjectKeyId: next.Signer.SubjectKeyId,
		AuthorityKeyId: b.Signer.SubjectKeyId,
		NotBefore:      time.Now().Add(-ClockSkew), NotAfter: b.Expiring.NotAfter,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, b.Signer, next.Signer.PublicKey, b.key)
	if err != nil {
		return nil
	}
	bridge := slices.Concat([]*x509.Certificate{{Raw: der}}, b.Chain, b.Bridge)
	return bridge[:min(len(bridge), longestBridge)]
}

func union(lists ...[]*x509.Certificate) []byte {
	var all []*x509.Certificate
	for _, c := range slices.Concat(lists...) {
		if !slices.ContainsFunc(all, c.Equal) {
			all = append(all, c)
		}
	}
	return []byte(Encode(all...))
}

// files checks no dates, since a rotation must be able to finish after the old CA has expired.
func (r *Rotation) files(stage Stage) (Files, error) {
	files := maps.Clone(r.Old)
	if stage == Sign || stage == Drop {
		files = maps.Clone(r.New)
	}
	if stage == Before || stage == Drop {
		return files, nil
	}
	oldRoots := r.Old[RootFile]
	if len(oldRoots) == 0 { // Early releases of istiod stored a self-signed root only once.
		oldRoots = r.Old[CertFile]
	}
	roots, err := ParseCertificates(slices.Concat(oldRoots, []byte("\n"), r.New[RootFile]))
	if err != nil || files == nil {
		return nil, errors.New("the old or the new CA is missing from it")
	}
	files[RootFile] = union(roots)
	return files, nil
}

// Bundle is the CA in one stage.
func (r *Rotation) Bundle(stage Stage) (*Bundle, error) {
	files, err := r.files(stage)
	if err != nil {
		return nil, err
	}
	return ParseAnyStrength(files, r.selfSigned)
}

// Enter returns a Secret's files in a stage. Those that are not the CA's stay as they are.
func (r Rotation) Enter(secret Files, stage Stage) (Files, error) {
	r.Stage, r.Since = stage, time.Now().UTC().Truncate(time.Second)
	files, err := r.Finish(secret)
	if err != nil {
		return nil, err
	}
	if r.Lifetime > 0 {
		files[lifetimeFile] = []byte(r.Lifetime.String())
	}
	files[rotationFile], err = json.Marshal(r)
	return files, err
}

// Finish returns a Secret's files in the rotation's stage, without its record and so without the other CA's key.
func (r Rotation) Finish(secret Files) (Files, error) {
	own, err := r.files(r.Stage)
	if err != nil {
		return nil, err
	}
	files := maps.Clone(secret)
	for _, name := range append([]string{rotationFile, lifetimeFile}, signerFiles...) {
		delete(files, name)
	}
	maps.Copy(files, own)
	return files, nil
}
