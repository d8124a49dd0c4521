package limit

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"
)

// MaxTokens bounds the tokens that one request can have at a waypoint.
const MaxTokens = 16

const bytesPerValue = 128

// ServiceSize is what a service adds to a waypoint's configuration, in values. Its ports are counted once for each
// host, and its route matches once for each of those.
func ServiceSize(ports, policyValues, routeMatches int) int {
	const (
		perPort  = 50
		perMatch = 8
	)
	return ports*(perPort+policyValues) + routeMatches*perMatch
}

// Size is that of some AuthorizationPolicies and RequestAuthentications, on one port of a waypoint.
type Size struct {
	once int
	// perToken is for the tests that are written out for each token that a request can have.
	perToken int
	// issuers counts jwtRules. They share one token, unless some are required.
	issuers, required int
}

// Plus is the size of both together.
func (s Size) Plus(other Size) Size {
	return Size{
		s.once + other.once, s.perToken + other.perToken, s.issuers + other.issuers, s.required + other.required,
	}
}

// Values is the size as one number.
func (s Size) Values() int {
	if s.required == 0 {
		return s.once + s.perToken
	}
	return s.once + s.perToken*min(s.issuers, MaxTokens)
}

// SizeOf takes the spec of a policy of either kind.
func SizeOf(spec proto.Message) Size {
	s := Size{once: values(spec)}
	switch spec := spec.(type) {
	case *networkingapi.EnvoyFilter:
		s.once = proto.Size(spec) / bytesPerValue
	case *securityapi.RequestAuthentication:
		for _, rule := range spec.GetJwtRules() {
			s.issuers++
			if rule.GetPresence() == securityapi.JWTRule_REQUIRED {
				s.required++
			}
		}
	case *securityapi.AuthorizationPolicy:
		for _, rule := range spec.GetRules() {
			s.addRepeats(rule)
		}
	}
	return s
}

// addRepeats counts what a waypoint is sent more than once for a rule.
func (s *Size) addRepeats(rule *securityapi.Rule) {
	// A test of a token has two matchers, and a request principal has one test for each slash that it may be split at.
	const matchers = 2
	principals := func(texts []string) {
		for _, text := range texts {
			s.perToken += (1 + strings.Count(text, "/")) * (matchers + len(text)/bytesPerValue)
		}
	}
	for _, from := range rule.GetFrom() {
		principals(slices.Concat(from.GetSource().GetRequestPrincipals(), from.GetSource().GetNotRequestPrincipals()))
	}
	for _, when := range rule.GetWhen() {
		switch key, texts := when.GetKey(), slices.Concat(when.GetValues(), when.GetNotValues()); {
		case key == "request.auth.principal":
			principals(texts)
		case strings.HasPrefix(key, "request.auth."):
			for _, text := range texts {
				s.perToken += matchers * (1 + (len(key)+len(text))/bytesPerValue)
			}
		default:
			s.once += len(texts) * (len(key) / bytesPerValue)
		}
	}
}

// values counts one for each value and each message in a spec, and one more for each 128 bytes of a text.
func values(spec proto.Message) (count int) {
	one := func(field protoreflect.FieldDescriptor, value protoreflect.Value) int {
		switch {
		case field.IsMap():
			return value.Map().Len()
		case field.Kind() == protoreflect.MessageKind:
			return 1 + values(value.Message().Interface())
		case field.Kind() == protoreflect.StringKind:
			return 1 + len(value.String())/bytesPerValue
		}
		return 1
	}
	for field, value := range spec.ProtoReflect().Range {
		if !field.IsList() {
			count += one(field, value)
			continue
		}
		for i := range value.List().Len() {
			count += one(field, value.List().Get(i))
		}
	}
	return count
}
