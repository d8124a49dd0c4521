package config

import (
	"fmt"

	"golang.org/x/net/http/httpguts"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/literal"
)

// ValidateRequestAuthentication returns an error that names each field of spec that cannot mean what it says.
func ValidateRequestAuthentication(spec *securityapi.RequestAuthentication) error {
	var f faults
	f.targets(spec.GetSelector(), spec.GetTargetRef(), spec.GetTargetRefs())
	for i, rule := range spec.GetJwtRules() {
		f.jwtRule(fmt.Sprintf("spec.jwtRules[%d]", i), rule)
	}
	return f.err()
}

func (f *faults) jwtRule(path string, rule *securityapi.JWTRule) {
	switch {
	case rule.GetJwks() != "" && rule.GetJwksUri() != "":
		f.add(path, "set only one of jwks and jwksUri")
	case rule.GetJwksUri() != "":
		if _, _, err := literal.ParseKeysURL(rule.GetJwksUri()); err != nil {
			f.add(path+".jwksUri", "%v", err) // Its text may hold a password.
		}
	case rule.GetJwks() == "" && rule.GetIssuer() == "":
		f.add(path, "needs an issuer, jwks or jwksUri")
	}
	f.each(path+".audiences", rule.GetAudiences(), literal.CheckNotEmpty)
	f.each(path+".fromParams", rule.GetFromParams(), literal.CheckNotEmpty)
	f.each(path+".fromCookies", rule.GetFromCookies(), literal.CheckNotEmpty)
	for i, h := range rule.GetFromHeaders() {
		if !httpguts.ValidHeaderFieldName(h.GetName()) || !httpguts.ValidHeaderFieldValue(h.GetPrefix()) {
			f.add(fmt.Sprintf("%s.fromHeaders[%d]", path, i),
				"needs a valid header name, and a prefix that is valid in a header value")
		}
	}
	for i, h := range rule.GetOutputClaimToHeaders() {
		if !httpguts.ValidHeaderFieldName(h.GetHeader()) || h.GetClaim() == "" {
			f.add(fmt.Sprintf("%s.outputClaimToHeaders[%d]", path, i), "needs the name of a header and a claim")
		}
	}
	if name := rule.GetOutputPayloadToHeader(); name != "" && !httpguts.ValidHeaderFieldName(name) {
		f.add(path+".outputPayloadToHeader", "%q is not the name of a header", name)
	}
	if timeout := rule.GetTimeout(); timeout != nil && timeout.AsDuration().Milliseconds() < 1 {
		f.add(path+".timeout", "is less than 1ms")
	}
}
