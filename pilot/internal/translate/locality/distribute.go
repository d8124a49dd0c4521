package locality

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// This file shares traffic among localities, as an item of localityLbSetting.distribute says.

const wild = "*"

// pattern is a locality whose parts may be wild.
type pattern model.Locality

func parsePattern(text string) pattern {
	l := model.ParseLocality(text)
	return pattern{l.Region, cmp.Or(l.Zone, wild), cmp.Or(l.Subzone, wild)}
}

// patterns lists those that match a locality, narrowest first.
func patterns(l model.Locality) [8]pattern {
	return [...]pattern{
		{l.Region, l.Zone, l.Subzone}, {l.Region, l.Zone, wild}, {l.Region, wild, l.Subzone}, {l.Region, wild, wild},
		{wild, l.Zone, l.Subzone}, {wild, l.Zone, wild}, {wild, wild, l.Subzone}, {wild, wild, wild},
	}
}

// distribute gives each tier its weight, and drops those that get no share. The localities under one pattern divide its
// share by the weights of their endpoints.
func distribute(tiers []Tier, to map[string]uint32) []Tier {
	// A share is a percentage. This much finer, rounding does not show, and the sum of weights stays within 32 bits.
	const scale = 1000
	shares := make(map[pattern]uint64, len(to))
	for _, text := range slices.Sorted(maps.Keys(to)) {
		shares[parsePattern(text)] = uint64(min(to[text], 100)) * scale
	}
	under, totals := map[model.Locality]pattern{}, map[pattern]uint64{}
	tiers = slices.DeleteFunc(tiers, func(t Tier) bool {
		for _, p := range patterns(t.Locality) {
			if shares[p] > 0 {
				under[t.Locality], totals[p] = p, totals[p]+t.endpointWeights()
				return false
			}
		}
		return true
	})
	for i, t := range tiers {
		p := under[t.Locality]
		tiers[i].Weight = uint32(max(1, shares[p]*t.endpointWeights()/totals[p]))
	}
	return tiers
}

func (t Tier) endpointWeights() (sum uint64) {
	for _, e := range t.Endpoints {
		sum += uint64(e.Weight())
	}
	return sum
}
