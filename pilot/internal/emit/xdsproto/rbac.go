package xdsproto

import (
	"fmt"
	"slices"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// CallerTest writes a predicate about the caller that combines no others. Envoy and gRPC keep what they know of a
// caller in different places.
type CallerTest func(ir.Predicate) *rbacv3.Principal

// RBAC returns the settings of the filters that enforce some rules. Either is nil if that filter is not needed.
func RBAC(rules ir.Authorization, test CallerTest) (deny, allow *rbacv3.RBAC) {
	if len(rules.Deny) > 0 {
		deny = Rules(rbacv3.RBAC_DENY, rules.Deny, test)
	}
	if rules.DefaultDeny {
		allow = Rules(rbacv3.RBAC_ALLOW, rules.Allow, test)
	}
	return deny, allow
}

// RBACStages is [RBAC] as a list, in the order in which the filters run.
func RBACStages(rules ir.Authorization, test CallerTest) []*rbacv3.RBAC {
	deny, allow := RBAC(rules, test)
	return slices.DeleteFunc([]*rbacv3.RBAC{deny, allow}, func(stage *rbacv3.RBAC) bool { return stage == nil })
}

// Rules takes an action on what any of some rules matches.
func Rules(action rbacv3.RBAC_Action, rules []ir.Rule, test CallerTest) *rbacv3.RBAC {
	out := make(map[string]*rbacv3.Policy, len(rules))
	for _, rule := range rules {
		out[rule.Name] = &rbacv3.Policy{
			Principals:  []*rbacv3.Principal{test.principal(rule.Caller)},
			Permissions: []*rbacv3.Permission{permission(rule.Call)},
		}
	}
	return &rbacv3.RBAC{Action: action, Policies: out}
}

// Each converts every item of a list.
func Each[From, To any](list []From, convert func(From) To) []To {
	out := make([]To, len(list))
	for i, item := range list {
		out[i] = convert(item)
	}
	return out
}

// Unwritable is the panic of an emitter that is given a part of the IR for which it has no code. To go on without that
// part could open the mesh.
func Unwritable[T any](part T) string {
	return fmt.Sprintf("the IR has %T where it cannot be emitted", part)
}

func (test CallerTest) principal(p ir.Predicate) *rbacv3.Principal {
	out := &rbacv3.Principal{}
	switch p := p.(type) {
	case ir.Constant:
		out.Identifier = &rbacv3.Principal_Any{Any: true}
		if p == ir.Never {
			return test.principal(ir.Not{Predicate: ir.Always})
		}
	case ir.Not:
		out.Identifier = &rbacv3.Principal_NotId{NotId: test.principal(p.Predicate)}
	case ir.AllOf:
		out.Identifier = &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: Each(p, test.principal)}}
	case ir.AnyOf:
		out.Identifier = &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: Each(p, test.principal)}}
	default:
		return test(p)
	}
	return out
}

func permission(p ir.Predicate) *rbacv3.Permission {
	out := &rbacv3.Permission{}
	switch p := p.(type) {
	case ir.Constant:
		out.Rule = &rbacv3.Permission_Any{Any: true}
		if p == ir.Never {
			return permission(ir.Not{Predicate: ir.Always})
		}
	case ir.Not:
		out.Rule = &rbacv3.Permission_NotRule{NotRule: permission(p.Predicate)}
	case ir.AllOf:
		out.Rule = &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: Each(p, permission)}}
	case ir.AnyOf:
		out.Rule = &rbacv3.Permission_OrRules{OrRules: &rbacv3.Permission_Set{Rules: Each(p, permission)}}
	case ir.DestinationPort:
		out.Rule = &rbacv3.Permission_DestinationPort{DestinationPort: uint32(p.Port)}
	case ir.DestinationIP:
		out.Rule = &rbacv3.Permission_DestinationIp{DestinationIp: Block(p.Block)}
	case ir.ServerName:
		out.Rule = &rbacv3.Permission_RequestedServerName{RequestedServerName: StringMatch(p.Match)}
	case ir.Path:
		path := &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: StringMatch(p.Match)}}
		out.Rule = &rbacv3.Permission_UrlPath{UrlPath: path}
	case ir.Header:
		out.Rule = &rbacv3.Permission_Header{Header: header(ir.NamedMatch(p))}
	case ir.HasHeader:
		present := &routev3.HeaderMatcher_PresentMatch{PresentMatch: true}
		out.Rule = &rbacv3.Permission_Header{
			Header: &routev3.HeaderMatcher{Name: p.Name, HeaderMatchSpecifier: present},
		}
	default:
		panic(Unwritable(p))
	}
	return out
}
