package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	securityapi "istio.io/api/security/v1beta1"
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
		if _, _, err := ParseKeysURL(rule.GetJwksUri()); err != nil {
			f.add(path+".jwksUri", "%v", err) // Its text may hold a password.
		}
	case rule.GetJwks() == "" && rule.GetIssuer() == "":
		f.add(path, "needs an issuer, jwks or jwksUri")
	}
	f.each(path+".audiences", rule.GetAudiences(), CheckNotEmpty)
	f.each(path+".fromParams", rule.GetFromParams(), CheckNotEmpty)
	f.each(path+".fromCookies", rule.GetFromCookies(), CheckNotEmpty)
	for i, h := range rule.GetFromHeaders() {
		if !httpguts.ValidHeaderFieldName(h.GetName()) || !httpguts.ValidHeaderFieldValue(h.GetPrefix()) {
			f.add(fmt.Sprintf("%s.fromHeaders[%d]", path, i), "needs the name of a header, and a prefix that a header can have")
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

const maxURL = 2048

// ParseKeysURL reads a jwksUri, and gives its port even where that is left out.
func ParseKeysURL(text string) (parsed *url.URL, port uint16, err error) {
	parsed, err = url.Parse(text)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, 0, errors.New("is not an http or https URL with a host and no user")
	}
	if _, err := netip.ParseAddr(parsed.Hostname()); err != nil && checkHost(parsed.Hostname()) != nil || strings.Contains(parsed.Host, "%") {
		return nil, 0, errors.New("has a host that is not a DNS name or an IP address")
	}
	if len(text) > maxURL {
		return nil, 0, fmt.Errorf("is longer than %d bytes", maxURL)
	}
	if parsed.Port() == "" {
		return parsed, map[string]uint16{"http": 80, "https": 443}[parsed.Scheme], nil
	}
	number, err := strconv.ParseUint(parsed.Port(), 10, 16)
	if err != nil || number == 0 {
		return nil, 0, errors.New("has a port that is not from 1 to 65535")
	}
	return parsed, uint16(number), nil
}
