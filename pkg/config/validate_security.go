package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"google.golang.org/protobuf/proto"
	securityapi "istio.io/api/security/v1beta1"
	typeapi "istio.io/api/type/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/literal"
)

// ValidateAuthorizationPolicy returns an error that names each field of spec that cannot mean what it says.
func ValidateAuthorizationPolicy(spec *securityapi.AuthorizationPolicy) error {
	var f faults
	f.targets(spec.GetSelector(), spec.GetTargetRef(), spec.GetTargetRefs())

	action := spec.GetAction()
	custom := action == securityapi.AuthorizationPolicy_CUSTOM
	if custom != (spec.GetProvider().GetName() != "") {
		f.add("spec.provider.name", "is required with action CUSTOM, and not allowed with any other action")
	}
	if (custom || action == securityapi.AuthorizationPolicy_DENY) && len(spec.GetRules()) == 0 {
		f.add("spec.rules", "%s with no rules matches nothing; to match everything, give one empty rule {}", action)
	}
	for i, rule := range spec.GetRules() {
		path := fmt.Sprintf("spec.rules[%d]", i)
		for j, from := range rule.GetFrom() {
			f.source(fmt.Sprintf("%s.from[%d].source", path, j), from.GetSource())
		}
		for j, to := range rule.GetTo() {
			f.operation(fmt.Sprintf("%s.to[%d].operation", path, j), to.GetOperation())
		}
		for j, when := range rule.GetWhen() {
			f.condition(fmt.Sprintf("%s.when[%d]", path, j), when)
		}
	}
	return f.err()
}

func (f *faults) targets(
	selector *typeapi.WorkloadSelector, one *typeapi.PolicyTargetReference, many []*typeapi.PolicyTargetReference,
) {
	f.selector("spec.selector", selector)
	targets := 0
	for _, set := range []bool{selector != nil, one != nil, len(many) > 0} {
		if set {
			targets++
		}
	}
	if targets > 1 {
		f.add("spec", "set only one of selector, targetRef and targetRefs")
	}
	for i, target := range many {
		if target.GetKind() == "" || target.GetName() == "" {
			f.add(fmt.Sprintf("spec.targetRefs[%d]", i), "needs a kind and a name")
		}
	}
}

func (f *faults) source(path string, s *securityapi.Source) {
	if proto.Size(s) == 0 {
		f.add(path, "is empty")
	}
	accounts := len(s.GetServiceAccounts()) + len(s.GetNotServiceAccounts())
	if accounts > 0 && len(s.GetPrincipals())+len(s.GetNotPrincipals())+len(s.GetNamespaces())+
		len(s.GetNotNamespaces()) > 0 {
		f.add(path, "serviceAccounts cannot be combined with principals or namespaces")
	}
	f.both(path, "principals", s.GetPrincipals(), s.GetNotPrincipals(), literal.CheckNotEmpty)
	f.both(path, "requestPrincipals", s.GetRequestPrincipals(), s.GetNotRequestPrincipals(), literal.CheckNotEmpty)
	f.both(path, "namespaces", s.GetNamespaces(), s.GetNotNamespaces(), literal.CheckNotEmpty)
	f.both(path, "serviceAccounts", s.GetServiceAccounts(), s.GetNotServiceAccounts(), checkServiceAccount)
	f.both(path, "trustDomains", s.GetTrustDomains(), s.GetNotTrustDomains(), literal.CheckTrustDomainPattern)
	f.both(path, "ipBlocks", s.GetIpBlocks(), s.GetNotIpBlocks(), checkBlock)
	f.both(path, "remoteIpBlocks", s.GetRemoteIpBlocks(), s.GetNotRemoteIpBlocks(), checkBlock)
}

func (f *faults) operation(path string, o *securityapi.Operation) {
	if proto.Size(o) == 0 {
		f.add(path, "is empty")
	}
	f.both(path, "ports", o.GetPorts(), o.GetNotPorts(), checkPort)
	f.both(path, "hosts", o.GetHosts(), o.GetNotHosts(), literal.CheckNotEmpty)
	f.both(path, "methods", o.GetMethods(), o.GetNotMethods(), literal.CheckNotEmpty)
	f.both(path, "paths", o.GetPaths(), o.GetNotPaths(), literal.CheckNotEmpty)
}

// conditionChecks has the attributes that a condition can name, but for those that take a subscript.
var conditionChecks = map[string]func(string) error{
	"source.ip": checkBlock, "remote.ip": checkBlock, "destination.ip": checkBlock, "destination.port": checkPort,
	"source.namespace": literal.CheckNotEmpty, "source.principal": literal.CheckNotEmpty,
	"source.serviceAccount": checkServiceAccount, "source.trustDomain": literal.CheckTrustDomainPattern,
	"request.auth.principal": literal.CheckNotEmpty, "request.auth.audiences": literal.CheckNotEmpty,
	"request.auth.presenter": literal.CheckNotEmpty, "connection.sni": literal.CheckNotEmpty,
}

var subscripted = regexp.MustCompile(
	`^(request\.headers|request\.auth\.claims|experimental\.envoy\.filters\.[^\[]+)\[.+\]$`)

func (f *faults) condition(path string, c *securityapi.Condition) {
	if len(c.GetValues())+len(c.GetNotValues()) == 0 {
		f.add(path, "needs values or notValues")
	}
	if check, known := conditionChecks[c.GetKey()]; known {
		f.both(path, "values", c.GetValues(), c.GetNotValues(), check)
	} else if !subscripted.MatchString(c.GetKey()) {
		f.add(path+".key", "%q is not a known attribute", c.GetKey())
	}
}

// ValidatePeerAuthentication returns an error that names each field of spec that cannot mean what it says.
func ValidatePeerAuthentication(spec *securityapi.PeerAuthentication) error {
	var f faults
	f.selector("spec.selector", spec.GetSelector())
	if len(spec.GetPortLevelMtls()) > 0 && len(spec.GetSelector().GetMatchLabels()) == 0 {
		f.add("spec.portLevelMtls", "needs spec.selector.matchLabels")
	}
	for _, port := range slices.Sorted(maps.Keys(spec.GetPortLevelMtls())) {
		if port < 1 || port > 65535 {
			f.add("spec.portLevelMtls", "%d is not a port number from 1 to 65535", port)
		}
	}
	return f.err()
}
