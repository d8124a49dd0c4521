package kubeingress

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file merges the paths of all the Ingresses for each host.

// contribution is what one Ingress has for one host.
type contribution struct {
	istiogateway.Age
	paths []path
	// secure has the Gateways with a server for one of the Ingress's certificates for the host.
	secure []model.ID
}

// host is the result of a merge.
type host struct {
	service *virtualservice.Service
	// repeats has a note for each path that an earlier one repeats, by its Ingress.
	repeats map[model.Key][]diag.Diagnostic
}

// charge is all that the limit needs of an Ingress.
type charge struct {
	istiogateway.Age
	cost int
}

func (t *Ingresses) addHosts() {
	type part = krt.Part[model.Key, string]
	hosts := krt.Group("hosts of Ingresses",
		krt.NewIndex(krt.Expand("Ingresses by host", t.parsed, deepEqual, t.contributions),
			func(key part, _ contribution) []virtualservice.Key {
				return []virtualservice.Key{{ID: model.ID{Kind: Kind}, Part: key.Name}}
			}), deepEqual, t.merge)
	t.Services = krt.Map("VirtualServices of Ingresses", hosts, krt.Same,
		func(_ *krt.Context, _ virtualservice.Key, h host) (*virtualservice.Service, bool) {
			return h.service, true
		})
	type note = krt.Part[virtualservice.Key, model.Key]
	t.repeats = krt.NewIndex(krt.Expand("repeated paths of Ingresses", hosts, slices.Equal,
		func(_ *krt.Context, _ virtualservice.Key, h host) map[model.Key][]diag.Diagnostic {
			return maps.Clone(h.repeats)
		}), func(key note, _ []diag.Diagnostic) []model.Key { return []model.Key{key.Name} })
}

func (t *Ingresses) addLimit() {
	charges := krt.Map("paths of Ingresses", t.parsed, krt.Same,
		func(_ *krt.Context, _ model.Key, i *ingress) (charge, bool) { return i.charge, true })
	t.cutoffs = krt.Group("Ingresses past the limit",
		krt.NewIndex(charges, func(key model.Key, _ charge) []string { return []string{key.Namespace} }), krt.Same,
		func(_ *krt.Context, _ string, each iter.Seq2[model.Key, charge]) (istiogateway.Age, bool) {
			first, past := limit.FirstPast(limit.GatewayMatches, each, func(c charge) int { return c.cost },
				func(a, b charge) int { return a.Compare(b.Age) })
			return first.Age, past
		})
}

func (t *Ingresses) isPastLimit(ctx *krt.Context, i *ingress) bool {
	from, limited := t.cutoffs.Fetch(ctx, i.ID.Key.Namespace)
	return i.cost > limit.GatewayMatches || limited && i.Compare(from) >= 0
}

func (t *Ingresses) contributions(ctx *krt.Context, _ model.Key, i *ingress) map[string]contribution {
	if t.isPastLimit(ctx, i) {
		return nil
	}
	found := map[string]contribution{}
	for name, paths := range i.paths {
		c := contribution{Age: i.Age, paths: paths}
		for _, certificate := range i.certificates {
			for other := range strings.FieldsSeq(certificate.use.hosts) {
				if gatewayapi.Covers(name, other) || gatewayapi.Covers(other, name) {
					server, _ := t.servers.Fetch(ctx, certificate.use)
					c.secure = append(c.secure, server.Gateway)
					break
				}
			}
		}
		found[name] = c
	}
	return found
}

func (t *Ingresses) merge(
	ctx *krt.Context, key virtualservice.Key, all iter.Seq2[krt.Part[model.Key, string], contribution],
) (host, bool) {
	var oldestFirst []contribution
	for _, c := range all {
		oldestFirst = append(oldestFirst, c)
	}
	slices.SortFunc(oldestFirst, func(a, b contribution) int { return a.Compare(b.Age) })
	s := &virtualservice.Service{
		Key: key, Hosts: []string{key.Part}, Gateways: []model.ID{plaintext},
		Exports: virtualservice.NewExports(oldestFirst[0].ID.Key.Namespace, nil,
			t.mesh.Fetch(ctx).VirtualServiceExportTo),
	}
	var paths []*path
	for _, c := range oldestFirst {
		s.Gateways = append(s.Gateways, c.secure...)
		for i := range c.paths {
			paths = append(paths, &c.paths[i])
		}
	}
	slices.SortFunc(s.Gateways, virtualservice.CompareNames)
	s.Gateways = slices.Compact(s.Gateways)
	slices.SortStableFunc(paths, func(a, b *path) int { return cmp.Compare(b.rank, a.rank) })
	h, first := host{service: s, repeats: map[model.Key][]diag.Diagnostic{}}, map[ir.StringMatch]*virtualservice.Rule{}
	for _, p := range paths {
		match, owner := p.rule.Matches[0].Path, p.rule.Source.Key
		if earlier := first[match]; earlier == nil {
			first[match], s.HTTP, s.Weight = &p.rule, append(s.HTTP, p.rule), s.Weight+p.weight()
		} else if len(h.repeats[owner]) <= diag.MaxAlike {
			h.repeats[owner] = append(h.repeats[owner], diag.New(diag.NeverMatches, diag.Warning,
				"%s gets no requests for %s, because %s of %s matches the same paths and comes first.", p.rule.Field,
				key.Part, earlier.Field, earlier.Source).At(p.rule.Field).WithRemedy("Remove one of the two.").
				Quietly())
		}
	}
	return h, true
}
