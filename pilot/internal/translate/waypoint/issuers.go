package waypoint

import (
	"iter"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file works out whose tokens are checked where, for the diagnostics of rules about tokens.

// issuers is what is known of the tokens that are checked at some targets. It is zero if none is.
type issuers struct {
	// unknown means that names may leave out an issuer.
	unknown bool
	names   []string
}

// maxIssuers bounds the cost of testing one value against them, and how often an edit changes them.
const maxIssuers = 16

func (i *issuers) add(name string) {
	at, known := slices.BinarySearch(i.names, name)
	switch {
	case i.unknown || known:
	case name == "" || len(i.names) == maxIssuers:
		*i = issuers{unknown: true}
	default:
		i.names = slices.Insert(i.names, at, name)
	}
}

func (i *issuers) equal(other *issuers) bool {
	return i.unknown == other.unknown && slices.Equal(i.names, other.names)
}

// findIssuers works out those of each target once, however many policies it has.
func (t *Translator) findIssuers() {
	t.issuers = krt.Group("issuers by target", t.from.Authentications.ByTarget, (*issuers).equal,
		func(_ *krt.Context, _ attach.Target, all iter.Seq2[model.Key, *istioapi.Authentication]) (*issuers, bool) {
			found := &issuers{}
			for _, authentication := range all {
				for _, rule := range authentication.Rules {
					found.add(rule.Issuer)
				}
			}
			return found, true
		})
}

func (t *Translator) issuersAt(ctx *krt.Context, attachment attach.Attachment) *issuers {
	for _, target := range attachment.Targets() {
		// A policy for a whole waypoint also sees the tokens that are checked for just one of its services.
		if target.Kind == attach.KindGateway && has(ctx, t.usage.authenticating, target.Key) ||
			target.Kind == attach.KindGatewayClass && has(ctx, t.usage.authenticating, anyWaypoint) {
			return &issuers{unknown: true}
		}
	}
	found := &issuers{}
	for _, target := range slices.Concat(t.scopesOf(ctx, attachment)...) {
		if own, some := t.issuers.Fetch(ctx, target); some && own.unknown {
			return own
		} else if some {
			for _, name := range own.names {
				found.add(name)
			}
		}
	}
	return found
}

// ruleOut reports whether no token of theirs can match a value of a condition.
func (i *issuers) ruleOut(condition authz.Condition, pattern authz.Pattern) bool {
	switch {
	case i.unknown:
		return false
	case slices.Equal(condition.Claim, []string{"iss"}):
		return !slices.ContainsFunc(i.names, pattern.Matches)
	case condition.Attribute != authz.RequestPrincipal || pattern.Kind == authz.Suffix ||
		!strings.Contains(pattern.Text, "/"):
		return false
	}
	return !slices.ContainsFunc(i.names, func(issuer string) bool {
		return strings.HasPrefix(pattern.Text, issuer+"/") || pattern.Matches(issuer+"/")
	})
}
