package rbac

import (
	"slices"

	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
)

// RBAC has two kinds of test: of who calls, and of what is called.
type (
	principal  = *rbacv3.Principal
	permission = *rbacv3.Permission
)

// logic combines tests of one kind. Always and never are told by their pointers, so that they can be folded away.
type logic[P comparable] struct {
	always, never P
	negate        func(P) P
	and, or       func([]P) P
}

func newLogic[P comparable](always P, negate func(P) P, and, or func([]P) P) *logic[P] {
	return &logic[P]{always, negate(always), negate, and, or}
}

var (
	who = newLogic(&rbacv3.Principal{Identifier: &rbacv3.Principal_Any{Any: true}},
		func(p principal) principal { return &rbacv3.Principal{Identifier: &rbacv3.Principal_NotId{NotId: p}} },
		func(list []principal) principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_AndIds{AndIds: &rbacv3.Principal_Set{Ids: list}}}
		},
		func(list []principal) principal {
			return &rbacv3.Principal{Identifier: &rbacv3.Principal_OrIds{OrIds: &rbacv3.Principal_Set{Ids: list}}}
		})
	what = newLogic(&rbacv3.Permission{Rule: &rbacv3.Permission_Any{Any: true}},
		func(p permission) permission { return &rbacv3.Permission{Rule: &rbacv3.Permission_NotRule{NotRule: p}} },
		func(list []permission) permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_AndRules{AndRules: &rbacv3.Permission_Set{Rules: list}}}
		},
		func(list []permission) permission {
			return &rbacv3.Permission{Rule: &rbacv3.Permission_OrRules{OrRules: &rbacv3.Permission_Set{Rules: list}}}
		})
)

func (l *logic[P]) constant(holds bool) P {
	if holds {
		return l.always
	}
	return l.never
}

func (l *logic[P]) not(p P) P {
	if p == l.always || p == l.never {
		return l.constant(p == l.never)
	}
	return l.negate(p)
}

func (l *logic[P]) allOf(parts ...P) P { return fold(parts, l.always, l.never, l.and) }

func (l *logic[P]) anyOf(parts ...P) P { return fold(parts, l.never, l.always, l.or) }

func (l *logic[P]) anyUnlessEmpty(parts []P) P {
	if len(parts) == 0 {
		return l.always
	}
	return l.anyOf(parts...)
}

func fold[P comparable](parts []P, neutral, decisive P, combine func([]P) P) P {
	parts = slices.DeleteFunc(slices.Clone(parts), func(p P) bool { return p == neutral })
	switch {
	case slices.Contains(parts, decisive):
		return decisive
	case len(parts) == 0:
		return neutral
	case len(parts) == 1:
		return parts[0]
	}
	return combine(parts)
}
