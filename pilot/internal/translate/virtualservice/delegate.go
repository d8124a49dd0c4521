package virtualservice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Delegation is one rule's reference to a delegate.
type Delegation struct {
	To model.Key
	// Here has what to tell the root's author, and There the delegate's.
	Here, There []diag.Diagnostic
}

// addDelegate puts a delegate's rules in place of one of the root's. As in Istio, a rule that cannot be merged is left
// out, and its requests go to the rules after it.
func (s *Services) addDelegate(ctx *krt.Context, root *Service, parsed Rule, rule *networkingapi.HTTPRoute) {
	namespace := root.Key.Key.Namespace
	d := Delegation{To: model.Key{
		Namespace: cmp.Or(rule.GetDelegate().GetNamespace(), namespace), Name: rule.GetDelegate().GetName(),
	}}
	defer func() { root.Delegations = append(root.Delegations, d) }()
	drop := func(cause, remedy string) {
		field := parsed.Field + ".delegate"
		d.Here = []diag.Diagnostic{diag.New(diag.NotFound, diag.Error, "%s has no effect, because %s %.320s %s.",
			parsed.Field, Kind, d.To, cause).At(field).WithRemedy(remedy).Quietly()}
		d.There = []diag.Diagnostic{diag.NoEffect("spec", "%s cannot delegate to this one, because it %s.",
			root.Key.ID, cause).WithRemedy(remedy).Quietly()}
	}
	object, exists := s.in.VirtualServices.Fetch(ctx, d.To)
	if !exists || !s.mesh.Discovers(ctx, d.To.Namespace) {
		drop("does not exist", "Correct the name, or create the delegate.")
		return
	}
	mesh, weight := s.mesh.Fetch(ctx), 0
	for _, leaf := range object.Spec.GetHttp() {
		weight += weightOf(leaf) * parsed.weight
	}
	switch {
	case len(object.Spec.GetHosts()) > 0:
		drop("has hosts", "Remove the delegate's spec.hosts and spec.gateways.")
	case !NewExports(d.To.Namespace, object.Spec.GetExportTo(), mesh.VirtualServiceExportTo).Cover(namespace):
		drop("is not exported to namespace "+namespace, "Add "+namespace+" to the delegate's spec.exportTo.")
	case weight > limit.DelegateMatches || root.Weight+weight > limit.GatewayMatches:
		drop("would take the root past a limit on matches", "Use fewer matches. See docs/reference/limits.md.")
	default:
		p := newParser(model.ID{Kind: Kind, Key: d.To}, object, mesh.DefaultRetry) // Its flaws are reported on it.
		p.unreadable = p.unreadable || parsed.broken
		d.merge(p, root, parsed.Field, rule, s.inFull(d.To.Namespace, object.Spec))
	}
}

func (d *Delegation) merge(
	p *parser, root *Service, field string, rule *networkingapi.HTTPRoute, delegate *networkingapi.VirtualService,
) {
	for i, leaf := range delegate.GetHttp() {
		own := index("spec.http", i)
		matches, places, stray := narrowed(rule.GetMatch(), leaf.GetMatch())
		if stray >= 0 {
			const remedy = "Make each of the delegate's matches the same as one of the root's, or narrower. Neither " +
				"can use a regular expression for something that the other tests too."
			at := index(own+".match", stray)
			d.Here = append(d.Here, diag.NoEffect(field, "%s leaves out %s of its delegate %s, because %s does not "+
				"narrow any of its own matches.", field, own, d.To, at).WithRemedy(remedy))
			d.There = append(d.There, diag.NoEffect(at, "%s has no effect under %s, because %s does not narrow any "+
				"match of %s there.", own, root.Key.ID, at, field).WithRemedy(remedy))
			continue
		}
		leaf.Match = matches
		inherit(leaf, rule)
		merged := p.rule(i, leaf)
		if leaf.GetDelegate() != nil {
			merged.Action, merged.Mirrors = failing, nil
		}
		for j := range merged.Matches {
			if merged.Matches[j].Field = own; places != nil {
				merged.Matches[j].Field = index(own+".match", places[j])
			}
		}
		root.add(merged)
	}
	d.Here, d.There = diag.Abridge(d.Here), diag.Abridge(d.There)
}

// Fitted leaves out the delegates that weigh too much where each match has some copies, heaviest first. So one tenant's
// delegate cannot take the root, and the other tenants with it, past the limit.
func (s *Service) Fitted(copies int) (_ *Service, notes []diag.Diagnostic) {
	weights := map[model.ID]int{}
	for _, rule := range s.HTTP {
		if rule.Source != s.Key.ID {
			weights[rule.Source] += rule.weight
		}
	}
	fitted := *s
	for _, id := range slices.SortedFunc(maps.Keys(weights), func(a, b model.ID) int {
		return cmp.Or(weights[b]-weights[a], CompareNames(a, b))
	}) {
		if weights[id]*copies <= limit.DelegateMatches && fitted.Weight*copies <= limit.GatewayMatches {
			break
		}
		fitted.Weight, weights[id] = fitted.Weight-weights[id], -1
		notes = append(notes, diag.New(diag.Ignored, diag.Error, "No gateway serves the delegate %s, because its "+
			"matches are past a limit when each is counted for %d hostnames and servers.", id.Key, copies).
			At("spec.http").WithRemedy("Use fewer matches in the delegate, or fewer hosts.").
			Lacking("more routes at gateways than Mizzen's limits allow"))
	}
	if notes == nil {
		return s, nil
	}
	fitted.HTTP = slices.DeleteFunc(slices.Clone(s.HTTP), func(rule Rule) bool { return weights[rule.Source] < 0 })
	return &fitted, notes
}

// inherit fills in what a delegate's rule leaves unset.
func inherit(leaf, root *networkingapi.HTTPRoute) {
	leaf.Name = joinNames(root.GetName(), leaf.GetName())
	leaf.Rewrite, leaf.Headers = cmp.Or(leaf.Rewrite, root.Rewrite), cmp.Or(leaf.Headers, root.Headers)
	leaf.Timeout, leaf.Retries = cmp.Or(leaf.Timeout, root.Timeout), cmp.Or(leaf.Retries, root.Retries)
	leaf.Fault, leaf.CorsPolicy = cmp.Or(leaf.Fault, root.Fault), cmp.Or(leaf.CorsPolicy, root.CorsPolicy)
	leaf.DirectResponse = cmp.Or(leaf.DirectResponse, root.DirectResponse)
	leaf.Mirror = cmp.Or(leaf.Mirror, root.Mirror)
	leaf.MirrorPercentage = cmp.Or(leaf.MirrorPercentage, root.MirrorPercentage)
	leaf.MirrorPercent = cmp.Or(leaf.MirrorPercent, root.MirrorPercent) //nolint:staticcheck // Objects still have it.
	if len(leaf.Mirrors) == 0 {
		leaf.Mirrors = root.Mirrors
	}
}

func joinNames(root, leaf string) string {
	if root == "" || leaf == "" {
		return root + leaf
	}
	return root + "-" + leaf
}

// narrowed joins each of a delegate's matches with each of the root's that it narrows. Places has the index of the
// delegate's match for each result. Stray is the index of one that narrows none, or else negative.
func narrowed(
	roots, leaves []*networkingapi.HTTPMatchRequest,
) (matches []*networkingapi.HTTPMatchRequest, places []int, stray int) {
	if len(leaves) == 0 {
		return roots, nil, -1
	}
	for i, leaf := range leaves {
		before := len(matches)
		if len(roots) == 0 {
			matches = append(matches, leaf)
		}
		for _, root := range roots {
			if narrows(leaf, root) {
				matches = append(matches, joined(root, leaf))
			}
		}
		if len(matches) == before {
			return nil, nil, i
		}
		places = append(places, slices.Repeat([]int{i}, len(matches)-before)...)
	}
	return matches, places, -1
}

func narrows(leaf, root *networkingapi.HTTPMatchRequest) bool {
	each := func(leaves, roots map[string]*networkingapi.StringMatch) bool {
		for name, test := range leaves {
			if !narrowsText(test, roots[name]) {
				return false
			}
		}
		return true
	}
	for name, value := range leaf.GetSourceLabels() {
		if other, has := root.GetSourceLabels()[name]; has && other != value {
			return false
		}
	}
	isOther := func(gateway string) bool { return !slices.Contains(root.GetGateways(), gateway) }
	return narrowsText(leaf.GetUri(), root.GetUri()) && narrowsText(leaf.GetScheme(), root.GetScheme()) &&
		narrowsText(leaf.GetMethod(), root.GetMethod()) && narrowsText(leaf.GetAuthority(), root.GetAuthority()) &&
		each(leaf.GetHeaders(), root.GetHeaders()) && each(leaf.GetWithoutHeaders(), root.GetWithoutHeaders()) &&
		each(leaf.GetQueryParams(), root.GetQueryParams()) && leaf.GetIgnoreUriCase() == root.GetIgnoreUriCase() &&
		(root.GetPort() == 0 || leaf.GetPort() == 0 || leaf.GetPort() == root.GetPort()) &&
		(root.GetSourceNamespace() == "" || leaf.GetSourceNamespace() == root.GetSourceNamespace()) &&
		(len(root.GetGateways()) == 0 || !slices.ContainsFunc(leaf.GetGateways(), isOther))
}

func narrowsText(leaf, root *networkingapi.StringMatch) bool {
	switch text := leaf.GetExact() + leaf.GetPrefix(); {
	case leaf == nil || root == nil:
		return true
	case root.GetExact() != "":
		return leaf.GetExact() == root.GetExact()
	default:
		return root.GetPrefix() != "" && strings.HasPrefix(text, root.GetPrefix())
	}
}

func joined(root, leaf *networkingapi.HTTPMatchRequest) *networkingapi.HTTPMatchRequest {
	out := &networkingapi.HTTPMatchRequest{
		Name: joinNames(root.GetName(), leaf.GetName()), StatPrefix: cmp.Or(leaf.GetStatPrefix(), root.GetStatPrefix()),
		Uri: cmp.Or(leaf.GetUri(), root.GetUri()), IgnoreUriCase: leaf.GetIgnoreUriCase(),
		Scheme: cmp.Or(leaf.GetScheme(), root.GetScheme()), Method: cmp.Or(leaf.GetMethod(), root.GetMethod()),
		Authority: cmp.Or(leaf.GetAuthority(), root.GetAuthority()), Port: cmp.Or(leaf.GetPort(), root.GetPort()),
		Headers: over(root.GetHeaders(), leaf.GetHeaders()), Gateways: leaf.GetGateways(),
		WithoutHeaders:  over(root.GetWithoutHeaders(), leaf.GetWithoutHeaders()),
		QueryParams:     over(root.GetQueryParams(), leaf.GetQueryParams()),
		SourceLabels:    over(root.GetSourceLabels(), leaf.GetSourceLabels()),
		SourceNamespace: cmp.Or(leaf.GetSourceNamespace(), root.GetSourceNamespace()),
	}
	if len(out.Gateways) == 0 {
		out.Gateways = root.GetGateways()
	}
	return out
}

func over[V any](root, leaf map[string]V) map[string]V {
	both := make(map[string]V, len(root)+len(leaf))
	maps.Copy(both, root)
	maps.Copy(both, leaf)
	return both
}

func (s *Services) findRoots() {
	s.roots = krt.NewIndex(
		krt.Expand("delegates by root", s.All, slices.Equal,
			func(_ *krt.Context, _ model.Key, root *Service) (found map[model.Key][]diag.Diagnostic) {
				for _, d := range root.Delegations {
					if found == nil {
						found = map[model.Key][]diag.Diagnostic{}
					}
					found[d.To] = append(found[d.To], d.There...)
				}
				return found
			}),
		func(key krt.Part[model.Key, model.Key], _ []diag.Diagnostic) []model.Key {
			return []model.Key{key.Name}
		})
}

// diagnoseDelegate is for a VirtualService that other ones may name.
func (s *Services) diagnoseDelegate(ctx *krt.Context, key model.Key, object *model.VirtualService) []diag.Diagnostic {
	var list []diag.Diagnostic
	named := false
	for _, notes := range s.roots.Fetch(ctx, key) {
		list, named = append(list, notes...), true
	}
	slices.SortFunc(list, func(a, b diag.Diagnostic) int { return strings.Compare(a.Message, b.Message) })
	if len(object.Spec.GetHosts()) > 0 {
		return diag.Abridge(list)
	}
	if !named {
		list = append(list, diag.NoEffect("spec.hosts", "This VirtualService has no effect, because it has no hosts "+
			"and no other one delegates to it.").Quietly().WithRemedy(
			fmt.Sprintf("Add spec.hosts, or name %s in a delegate of another one.", key)))
	}
	if spec := object.Spec; len(spec.GetGateways())+len(spec.GetTls())+len(spec.GetTcp()) > 0 {
		list = append(list, diag.Standalone(diag.NoEffect("spec", "Only spec.http has an effect in a VirtualService "+
			"with no hosts, and spec.gateways, spec.tls and spec.tcp have none."))...)
	}
	return diag.Abridge(list)
}
