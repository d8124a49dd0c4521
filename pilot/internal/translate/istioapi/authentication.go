package istioapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// KindAuthentication is the kind that this file translates.
const KindAuthentication = "RequestAuthentication"

const (
	// keyLifetime is how long a proxy keeps the keys that it has fetched.
	keyLifetime  = 5 * time.Minute
	fetchTimeout = 5 * time.Second
)

// Authentication is a RequestAuthentication in a form that Envoy is sure to take. One that it refused would hold up the
// listener of every service.
type Authentication struct {
	Key        model.Key
	Attachment attach.Attachment
	// Broken means that nothing may pass, since it is unclear what should.
	Broken      bool
	Rules       []JWTRule
	Diagnostics []diag.Diagnostic

	// The rest follows from these.
	spec       *securityapi.RequestAuthentication
	unreadable string
	discovered []model.Issuer
}

// JWTRule is one issuer. The upstream of its remote keys is a server outside the mesh.
type JWTRule struct {
	ir.JWTProvider
	Required bool
}

// SetsHeaders reports whether the server is told of the token's claims in headers.
func (r JWTRule) SetsHeaders() bool { return r.PayloadHeader != "" || len(r.ClaimHeaders) > 0 }

// Authentications has the RequestAuthentications of the namespaces that count.
type Authentications struct {
	*krt.Collection[model.Key, *Authentication]
	// ByTarget finds those that are attached to a target.
	ByTarget *krt.Index[attach.Target, model.Key, *Authentication]
	// WantedIssuers has those that are read from [model.Inputs.Issuers].
	WantedIssuers *krt.Collection[string, struct{}]

	bySelector *krt.SelectorIndex[model.Key, *Authentication]
}

// NewAuthentications adds them to the inputs' graph.
func NewAuthentications(in *model.Inputs, mesh *settings.Settings) *Authentications {
	equal := func(a, b *Authentication) bool {
		return a.unreadable == b.unreadable && a.Attachment.Selector == b.Attachment.Selector &&
			proto.Equal(a.spec, b.spec) && slices.Equal(a.discovered, b.discovered)
	}
	issuers := newDiscovery(in, mesh)
	all := krt.Map("parsed RequestAuthentications", in.RequestAuthentications.Collection, equal,
		func(ctx *krt.Context, key model.Key, object *model.RequestAuthentication) (*Authentication, bool) {
			if !mesh.HeedsPolicies(ctx, key.Namespace) {
				return nil, false
			}
			a := ParseAuthentication(key, object)
			a.Attachment = attach.Of(key.Namespace, object.Spec, mesh.Fetch(ctx).Root)
			issuers.resolve(ctx, a)
			return a, true
		})
	return &Authentications{all, krt.NewIndex(all, func(_ model.Key, a *Authentication) []attach.Target {
		return a.Attachment.Targets()
	}), issuers.wanted, krt.NewSelectorIndex(all, func(_ model.Key, a *Authentication) (krt.Scoped, bool) {
		return a.Attachment.Selector, !a.Attachment.ForWaypoints()
	})}
}

// AtGateway is [Authentications.OnTargets], with those that apply to a pod by their namespace and selector.
func (a *Authentications) AtGateway(ctx *krt.Context, targets []attach.Target, pod krt.Scoped) []*Authentication {
	found := a.OnTargets(ctx, targets)
	for _, authentication := range a.bySelector.Fetch(ctx, pod) {
		found = append(found, authentication)
	}
	slices.SortFunc(found, func(a, b *Authentication) int { return a.Key.Compare(b.Key) })
	return found
}

// JWTFilters has the filters that check the tokens of some rules.
func JWTFilters(rules []JWTRule) (filters []ir.Filter) {
	if len(rules) > 0 {
		filters = append(filters, ir.JWT{Tokens: GroupTokens(rules)})
	}
	// The JWT filter replaces the headers that stand for claims, with a token or without, and the route must follow.
	if slices.ContainsFunc(rules, JWTRule.SetsHeaders) {
		filters = append(filters, ir.RouteAgain{})
	}
	return filters
}

// OnTargets returns those that are attached to any of targets, by name.
func (a *Authentications) OnTargets(ctx *krt.Context, targets []attach.Target) (found []*Authentication) {
	for _, target := range targets {
		for _, authentication := range a.ByTarget.Fetch(ctx, target) {
			found = append(found, authentication)
		}
	}
	slices.SortFunc(found, func(a, b *Authentication) int { return a.Key.Compare(b.Key) })
	return slices.Compact(found)
}

// ParseAuthentication never fails. A rule whose keys cannot be used accepts no token.
func ParseAuthentication(key model.Key, object *model.RequestAuthentication) *Authentication {
	a := &Authentication{
		Key: key, Attachment: attach.Of(key.Namespace, object.Spec, ""), spec: object.Spec,
		unreadable: object.Unreadable,
	}
	err := config.ValidateRequestAuthentication(object.Spec)
	if object.Unreadable != "" {
		err = errors.New("spec: " + object.Unreadable)
	}
	if err != nil {
		a.Broken = true
		a.Diagnostics = append(a.Diagnostics,
			diag.Differs("spec", "%v. All traffic to its targets is therefore refused.", err))
		return a
	}
	if len(object.Spec.GetJwtRules()) == 0 {
		a.Diagnostics = append(a.Diagnostics, diag.NoEffect("spec.jwtRules",
			"This object has no effect, because it has no jwtRules.").
			WithRemedy("Add a rule with an issuer and its keys."))
	}
	for i, written := range object.Spec.GetJwtRules() {
		rule := newJWTRule(written)
		rule.Source, rule.Rule = key, i
		a.Diagnostics = append(a.Diagnostics, rule.setKeys(written)...)
		a.Rules = append(a.Rules, rule)
	}
	if len(GroupTokens(a.Rules)) > limit.MaxTokens {
		a.Diagnostics = append(a.Diagnostics, diag.Differs("spec.jwtRules",
			"spec.jwtRules: asks for more than %d tokens in one request. All traffic to its targets is therefore "+
				"refused.",
			limit.MaxTokens))
	}
	return a
}

func newJWTRule(written *securityapi.JWTRule) JWTRule {
	p := ir.JWTProvider{
		Issuer: written.GetIssuer(), Audiences: written.GetAudiences(),
		FromParams: written.GetFromParams(), FromCookies: written.GetFromCookies(),
		Forward: written.GetForwardOriginalToken(), PayloadHeader: written.GetOutputPayloadToHeader(),
		SpaceDelimitedClaims: append([]string{"scope", "permission"}, written.GetSpaceDelimitedClaims()...),
	}
	for _, h := range written.GetFromHeaders() {
		p.FromHeaders = append(p.FromHeaders, ir.TokenHeader{Name: h.GetName(), Prefix: h.GetPrefix()})
	}
	for _, h := range written.GetOutputClaimToHeaders() {
		p.ClaimHeaders = append(p.ClaimHeaders, ir.ClaimHeader{Name: h.GetHeader(), Claim: h.GetClaim()})
	}
	return JWTRule{p, written.GetPresence() == securityapi.JWTRule_REQUIRED}
}

func (r *JWTRule) setKeys(written *securityapi.JWTRule) (notes []diag.Diagnostic) {
	field := fmt.Sprintf("spec.jwtRules[%d]", r.Rule)
	var short []error
	var err error
	switch {
	case written.GetJwksUri() != "":
		if r.Remote, err = remoteKeys(written.GetJwksUri(), written); err != nil {
			err = fmt.Errorf("jwksUri %w", err)
		}
	case needsDiscovery(written):
		if r.Keys, err = awaitedKey, literal.CheckIssuerURL(r.Issuer); err != nil {
			err = fmt.Errorf("has neither jwks nor jwksUri, and its issuer %w", err)
		}
	default:
		r.Keys, short, err = usableKeys(written.GetJwks())
	}
	if written.GetJwksUri() == "" && written.GetJwks() != "" && written.GetTimeout() != nil {
		notes = append(notes, diag.NoEffect(field+".timeout", "%s.timeout has no effect without jwksUri.", field))
	}
	for _, cause := range short {
		notes = append(notes,
			diag.Differs(field+".jwks", "%s.jwks: %v, so the tokens that it signs are refused.", field, cause))
	}
	notes = diag.Abridge(notes)
	if err == nil {
		return notes
	}
	r.Keys = noKey
	refusal := diag.Differs(field, "%s: %v, so the tokens of this issuer are refused.", field, err)
	if needsDiscovery(written) && strings.HasPrefix(r.Issuer, "http://") {
		refusal = refusal.Lacking(KindAuthentication + " with OpenID discovery over plain HTTP")
	}
	return append(notes, refusal)
}

func remoteKeys(address string, written *securityapi.JWTRule) (*ir.RemoteKeys, error) {
	url, port, err := literal.ParseKeysURL(address)
	if err != nil {
		return nil, err
	}
	host := strings.ToLower(url.Hostname())
	if literal.IsMetadataServer(host) { // Where another name leads, only the proxy finds out.
		return nil, errors.New("names a link-local address or a cloud's metadata server")
	}
	url.RawQuery, url.Fragment = url.Query().Encode(), ""
	return &ir.RemoteKeys{
		URL: url.String(), Upstream: ir.Upstream{Scheme: url.Scheme, Hostname: host, Port: port},
		Timeout: cmp.Or(positive(written.GetTimeout()), fetchTimeout), CacheFor: keyLifetime,
	}, nil
}
