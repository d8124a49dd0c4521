package istioapi

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/mizzen-mesh/mizzen/internal/pki"
)

var (
	// noKey is for a rule whose keys cannot be used, and awaitedKey for one whose issuer is being looked up.
	noKey      = hashAsKey("no token is valid")
	awaitedKey = hashAsKey("no token is valid yet")
)

// hashAsKey returns a key set that verifies nothing, since nobody knows a private key for a hash.
func hashAsKey(text string) string {
	hash := sha256.Sum256([]byte(text))
	return `{"keys":[{"kty":"OKP","crv":"Ed25519","x":"` + base64.RawURLEncoding.EncodeToString(hash[:]) + `"}]}`
}

// usableKeys keeps those of a set that Envoy can check a signature with, and says which are too short to trust.
// Its errors never quote a key.
func usableKeys(text string) (_ string, short []error, _ error) {
	var written struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal([]byte(text), &written) != nil {
		return "", nil, errors.New("jwks is not a JSON Web Key Set")
	}
	var usable jose.JSONWebKeySet
	for i, raw := range written.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil {
			continue
		}
		if _, secret := key.Key.([]byte); !secret {
			key = key.Public()
		}
		if err := pki.CheckKey(key.Key); err != nil {
			short = append(short, fmt.Errorf("keys[%d] %w", i, err))
		} else if fits(key) {
			usable.Keys = append(usable.Keys, jose.JSONWebKey{Key: key.Key, KeyID: key.KeyID, Algorithm: key.Algorithm})
		}
	}
	encoded, err := json.Marshal(usable)
	if len(usable.Keys) == 0 || err != nil {
		return "", short, errors.New("jwks has no key that can check a signature")
	}
	return string(encoded), short, nil
}

func fits(key jose.JSONWebKey) bool {
	among := func(names ...string) bool { return key.Algorithm == "" || slices.Contains(names, key.Algorithm) }
	switch k := key.Key.(type) {
	case *rsa.PublicKey:
		return (k.E == 3 || k.E == 65537) && k.N.Bit(0) == 1 && k.N.BitLen() <= 8192 &&
			among("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
	case *ecdsa.PublicKey:
		return among(map[int]string{256: "ES256", 384: "ES384", 521: "ES512"}[k.Params().BitSize])
	case ed25519.PublicKey:
		return among("EdDSA")
	case []byte:
		return len(k) > 0 && among("HS256", "HS384", "HS512")
	}
	return false
}
