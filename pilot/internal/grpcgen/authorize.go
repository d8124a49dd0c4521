package grpcgen

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/proto"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// indexAuthorizations leaves out the policies that are a waypoint's, and those that only log.
func indexAuthorizations(in *model.Inputs) *krt.SelectorIndex[model.Key, *model.AuthorizationPolicy] {
	return krt.NewSelectorIndex(in.AuthorizationPolicies.Collection, func(key model.Key, object *model.AuthorizationPolicy) (krt.Scoped, bool) {
		spec := object.Spec
		dryRun, _ := strconv.ParseBool(object.Annotations.Get(config.AnnotationDryRun))
		enforced := spec.GetTargetRef() == nil && len(spec.GetTargetRefs()) == 0 && !dryRun && spec.GetAction() != securityapi.AuthorizationPolicy_AUDIT
		return krt.Scoped{Scope: key.Namespace, Labels: krt.NewLabels(spec.GetSelector().GetMatchLabels())}, enforced
	})
}

// authorize returns the RBAC policies of a server's port. Allow is nil if no ALLOW policy applies, and all then pass.
func (g *Generator) authorize(ctx *krt.Context, server workload, port uint16, n *notes) (deny, allow map[string]*rbacv3.Policy) {
	deny = map[string]*rbacv3.Policy{}
	for _, namespace := range slices.Compact([]string{server.namespace, g.Settings.Fetch(ctx).Root}) {
		for key, object := range g.authorizations.Fetch(ctx, krt.Scoped{Scope: namespace, Labels: server.labels}) {
			action := object.Spec.GetAction()
			c := ruleConverter{notes: n, policy: key, deny: action != securityapi.AuthorizationPolicy_ALLOW, port: port, domains: g.Settings.Fetch(ctx).TrustDomains()}
			into := deny
			if !c.deny {
				if allow == nil {
					allow = map[string]*rbacv3.Policy{}
				}
				into = allow
			}
			if action == securityapi.AuthorizationPolicy_CUSTOM {
				n.add("AuthorizationPolicy %s: a proxyless gRPC server cannot ask a provider, so it refuses the calls that the rules match", key)
			}
			if object.Unreadable != "" {
				into[key.String()] = rbacPolicy(c.unknown("spec", errors.New("is not understood: "+object.Unreadable)))
				continue
			}
			for i, rule := range object.Spec.GetRules() {
				into[fmt.Sprintf("%s/%d", key, i)] = c.rule(fmt.Sprintf("rules[%d]", i), rule)
			}
		}
	}
	return deny, allow
}

// ruleConverter converts the rules of one AuthorizationPolicy for one port.
type ruleConverter struct {
	*notes
	policy  model.Key
	deny    bool
	port    uint16
	domains []string // The trust domain and its aliases.
}

var errBeyondGRPC = errors.New("is something that a proxyless gRPC server cannot check")

// unknown stands for a test that cannot be made, with the outcome that is worst for the caller.
func (c *ruleConverter) unknown(path string, cause error) predicate {
	outcome := "admits fewer"
	if c.deny {
		outcome = "refuses more"
	}
	c.add("AuthorizationPolicy %s: %s %v, so such a server %s calls than the policy says", c.policy, path, cause, outcome)
	return constant(c.deny)
}

// A test makes the predicate for one value of a field.
type test func(value string) (predicate, error)

// field holds if one of values does, or there are none, and none of notValues does.
func (c *ruleConverter) field(path string, values, notValues []string, t test) predicate {
	convert := func(values []string, negated bool) (list []predicate) {
		for _, value := range values {
			p, err := t(value)
			if err = cmp.Or(config.CheckNotEmpty(value), err); err != nil {
				if p = c.unknown(fmt.Sprintf("%s: %.100q", path, value), err); negated {
					p = not(p)
				}
			}
			list = append(list, p)
		}
		return list
	}
	return allOf(anyUnlessEmpty(convert(values, false)), not(anyOf(convert(notValues, true)...)))
}

func anyUnlessEmpty(list []predicate) predicate {
	if len(list) == 0 {
		return always
	}
	return anyOf(list...)
}

var errEmpty = errors.New("is empty")

func (c *ruleConverter) rule(path string, rule *securityapi.Rule) *rbacv3.Policy {
	var from, to, when []predicate
	var destination []*rbacv3.Permission
	for i, entry := range rule.GetFrom() {
		from = append(from, c.source(fmt.Sprintf("%s.from[%d].source", path, i), entry.GetSource()))
	}
	for i, entry := range rule.GetTo() {
		to = append(to, c.operation(fmt.Sprintf("%s.to[%d].operation", path, i), entry.GetOperation()))
	}
	for i, entry := range rule.GetWhen() {
		path := fmt.Sprintf("%s.when[%d]", path, i)
		values, notValues := entry.GetValues(), entry.GetNotValues()
		switch {
		case len(values)+len(notValues) == 0:
			when = append(when, c.unknown(path, errEmpty))
		case entry.GetKey() == "destination.ip":
			permissions, err := destinationIPs(values, notValues)
			if err != nil {
				when = append(when, c.unknown(path, err))
			}
			destination = append(destination, permissions...)
		default:
			when = append(when, c.field(path, values, notValues, c.attribute(entry.GetKey())))
		}
	}
	return rbacPolicy(allOf(anyUnlessEmpty(from), anyUnlessEmpty(to), allOf(when...)), destination...)
}

func (c *ruleConverter) source(path string, s *securityapi.Source) predicate {
	if proto.Size(s) == 0 {
		return c.unknown(path, errEmpty)
	}
	return allOf(
		c.field(path+".principals", s.GetPrincipals(), s.GetNotPrincipals(), c.principal),
		c.field(path+".namespaces", s.GetNamespaces(), s.GetNotNamespaces(), inNamespace),
		c.field(path+".serviceAccounts", s.GetServiceAccounts(), s.GetNotServiceAccounts(), c.account),
		c.field(path+".trustDomains", s.GetTrustDomains(), s.GetNotTrustDomains(), c.trustDomain),
		c.field(path+".ipBlocks", s.GetIpBlocks(), s.GetNotIpBlocks(), sourceIP),
		c.field(path+".remoteIpBlocks", s.GetRemoteIpBlocks(), s.GetNotRemoteIpBlocks(), beyondGRPC),
		c.field(path+".requestPrincipals", s.GetRequestPrincipals(), s.GetNotRequestPrincipals(), beyondGRPC),
	)
}

func (c *ruleConverter) operation(path string, o *securityapi.Operation) predicate {
	if proto.Size(o) == 0 {
		return c.unknown(path, errEmpty)
	}
	return allOf(
		c.field(path+".ports", o.GetPorts(), o.GetNotPorts(), c.onPort),
		c.field(path+".hosts", o.GetHosts(), o.GetNotHosts(), toHost),
		c.field(path+".methods", o.GetMethods(), o.GetNotMethods(), withMethod),
		c.field(path+".paths", o.GetPaths(), o.GetNotPaths(), onPath),
	)
}

// headerKey leaves out the names that no header has.
var headerKey = regexp.MustCompile(`^request\.headers\[(:?[-a-z0-9_.]+)\]$`)

func (c *ruleConverter) attribute(key string) test {
	switch key {
	case "source.principal":
		return c.principal
	case "source.namespace":
		return inNamespace
	case "source.serviceAccount":
		return c.account
	case "source.trustDomain":
		return c.trustDomain
	case "source.ip":
		return sourceIP
	case "destination.port":
		return c.onPort
	}
	// gRPC refuses a whole listener that tests one of its own headers.
	header := headerKey.FindStringSubmatch(strings.ToLower(key))
	if header == nil || header[1] == ":scheme" || strings.HasPrefix(header[1], "grpc-") {
		return beyondGRPC
	}
	return func(value string) (predicate, error) {
		if value == "*" {
			return hasHeader(&routev3.HeaderMatcher{Name: header[1], HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}}), nil
		}
		return hasHeader(headerMatch(header[1], regex(wildcard(value, ".")))), nil
	}
}

func beyondGRPC(string) (predicate, error) { return nil, errBeyondGRPC }

// wildcard writes a policy's value as an expression. A star at one end stands for any run of class, and alone for
// one that is not empty.
func wildcard(value, class string) string {
	if value == "*" {
		return class + "+"
	} else if suffix, ok := strings.CutPrefix(value, "*"); ok {
		return class + "*" + regexp.QuoteMeta(suffix)
	} else if prefix, ok := strings.CutSuffix(value, "*"); ok {
		return regexp.QuoteMeta(prefix) + class + "*"
	}
	return regexp.QuoteMeta(value)
}

// segment is a character within one part of an identity or a path.
const segment = "[^/]"

// principal takes the mesh's trust domain, its aliases and the default one to mean each other.
func (c *ruleConverter) principal(value string) (predicate, error) {
	domain, rest, found := strings.Cut(value, "/")
	if !found || !slices.Contains(c.domains, domain) && domain != config.DefaultTrustDomain {
		return peer(regex(spiffe + wildcard(value, "."))), nil
	}
	var forms []predicate
	for _, domain := range c.domains {
		forms = append(forms, peer(regex(spiffe+wildcard(domain+"/"+rest, "."))))
	}
	return anyOf(forms...), nil
}

func inNamespace(value string) (predicate, error) {
	return peer(regex(spiffe + segment + "+/ns/" + wildcard(value, segment) + "/.*")), nil
}

func (c *ruleConverter) account(value string) (predicate, error) {
	namespace, name, err := config.ParseServiceAccount(value)
	return peer(regex(spiffe + segment + "+" + regexp.QuoteMeta("/ns/"+cmp.Or(namespace, c.policy.Namespace)+"/sa/"+name))), err
}

func (c *ruleConverter) trustDomain(value string) (predicate, error) {
	if slices.Contains(c.domains, value) {
		return c.principal(value + "/*")
	}
	return peer(regex(spiffe + wildcard(value, segment) + "/.*")), config.CheckTrustDomainPattern(value)
}

func sourceIP(value string) (predicate, error) {
	block, err := config.ParseBlock(value)
	return fromBlock(block), err
}

func (c *ruleConverter) onPort(value string) (predicate, error) {
	port, err := config.ParsePort(value)
	return constant(port == c.port), err
}

func toHost(value string) (predicate, error) {
	return hasHeader(headerMatch(":authority", regex("(?i)"+wildcard(value, ".")))), nil
}

// withMethod knows the answer, since every call is a POST.
func withMethod(value string) (predicate, error) {
	holds, err := regexp.MatchString("^"+wildcard(value, ".")+"$", "POST")
	return constant(holds), err
}

var pathTemplate = strings.NewReplacer(regexp.QuoteMeta("{*}"), segment+"+", regexp.QuoteMeta("{**}"), ".*")

func onPath(value string) (predicate, error) {
	return hasPath(regex(pathTemplate.Replace(wildcard(value, ".")))), nil
}

func destinationIPs(values, notValues []string) (permissions []*rbacv3.Permission, err error) {
	for i, list := range [...][]string{values, notValues} {
		var blocks []netip.Prefix
		for _, value := range list {
			block, err := config.ParseBlock(value)
			if err != nil {
				return nil, fmt.Errorf("has %.100q, which %w", value, err)
			}
			blocks = append(blocks, block)
		}
		if len(blocks) > 0 {
			permissions = append(permissions, toBlocks(blocks, i == 0))
		}
	}
	return permissions, nil
}
