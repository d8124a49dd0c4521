package limit

import (
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/proto"
	securityapi "istio.io/api/security/v1beta1"
)

// conditions is the limit for one rule. Converting a rule to ztunnel's form copies the earlier conditions for each one.
const conditions = 256

// privateKeys refuses many or large private RSA keys. Only their public parts are used, but the library that reads them
// checks them first, at a cost that is the cube of their length.
func privateKeys(spec *securityapi.RequestAuthentication) error {
	const (
		most  = 8
		prime = 700 // The length in JSON of one of an 8192-bit key.
	)
	count := 0
	for i, rule := range spec.GetJwtRules() {
		var set struct{ Keys []map[string]json.RawMessage }
		_ = json.Unmarshal([]byte(rule.GetJwks()), &set) // What does not parse is no key.
		for _, key := range set.Keys {
			if key["p"] == nil {
				continue
			}
			count++
			if count > most || max(len(key["p"]), len(key["q"])) > prime ||
				max(len(key["n"]), len(key["d"])) > 2*prime {
				return fmt.Errorf("jwtRules[%d].jwks takes it past the limit of %d private RSA keys of up to 8192 "+
					"bits; give the public keys alone", i, most)
			}
		}
	}
	return nil
}

// authorization refuses a policy that would expand too much on its way to proxies. ztunnel takes a source that has both
// principals and trustDomains only with its own copy of the rest of its rule, and a waypoint takes a condition's key
// with each value.
func authorization(spec *securityapi.AuthorizationPolicy) error {
	const perValue = 16 // What wraps one on the wire.
	repeated := 0
	for i, rule := range spec.GetRules() {
		if len(rule.GetWhen()) > conditions {
			return fmt.Errorf("rules[%d] takes it past the limit of %d conditions in a rule", i, conditions)
		}
		apart := 0
		for _, from := range rule.GetFrom() {
			if len(from.GetSource().GetPrincipals()) > 0 && len(from.GetSource().GetTrustDomains()) > 0 {
				apart++
			}
		}
		if rest := (&securityapi.Rule{To: rule.GetTo(), When: rule.GetWhen()}); apart > 0 {
			repeated += apart * (proto.Size(rest) + perValue*values(rest))
		}
		for _, when := range rule.GetWhen() {
			repeated += len(when.GetKey()) * (len(when.GetValues()) + len(when.GetNotValues()))
		}
		if repeated > repeatedBytes {
			return fmt.Errorf("rules[%d] takes it past the limit of %d MiB for what proxies are sent repeatedly: "+
				"a condition's key for each of "+
				"its values, and a rule's to and when for each source that has both principals and trustDomains", i,
				repeatedBytes>>20)
		}
	}
	return nil
}
