package limit

import (
	"strings"
	"testing"

	securityapi "istio.io/api/security/v1beta1"
)

func TestPrivateKeysAreLimitedAndPublicOnesAreNot(t *testing.T) {
	key := func(member string, length int) string {
		return `{"kty": "RSA", "` + member + `": "` + strings.Repeat("A", length) + `"},`
	}
	for keys, refused := range map[string]bool{
		strings.Repeat(key("n", 1366), 100): false,
		strings.Repeat(key("p", 683), 8):    false,
		strings.Repeat(key("p", 171), 9):    true,
		"1, " + key("p", 100_000):           true,
	} {
		spec := &securityapi.RequestAuthentication{
			JwtRules: []*securityapi.JWTRule{{Jwks: `{"keys": [` + keys + `{}]}`}},
		}
		if err := Spec(spec); (err != nil) != refused {
			t.Errorf("%d bytes of keys: %v", len(keys), err)
		}
	}
}
