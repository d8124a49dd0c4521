package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	networkingapi "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
)

// This file checks a localityLbSetting, which both a DestinationRule and the mesh settings can have.

func (m *Mesh) setLocality(value json.RawMessage) error {
	if string(value) == "null" {
		return nil
	}
	m.Locality = &networkingapi.LocalityLoadBalancerSetting{}
	if protojson.Unmarshal(value, m.Locality) != nil {
		return errors.New("expected a mapping with some of enabled, distribute, failover and failoverPriority")
	}
	var f faults
	f.locality("", m.Locality)
	for i := range f {
		f[i] = strings.TrimPrefix(f[i], ".")
	}
	return f.err()
}

func (f *faults) locality(path string, s *networkingapi.LocalityLoadBalancerSetting) {
	if len(s.GetFailover()) > 0 {
		if len(s.GetDistribute()) > 0 {
			f.add(path+".failover", "cannot be set together with distribute")
		}
		for _, label := range []string{corev1.LabelTopologyRegion, corev1.LabelTopologyZone, LabelSubzone} {
			if slices.Contains(s.GetFailoverPriority(), label) {
				f.add(path+".failover", "cannot be set together with %s in failoverPriority", label)
			}
		}
	}
	for i, failover := range s.GetFailover() {
		if from, to := failover.GetFrom(), failover.GetTo(); from == to || strings.ContainsAny(from+to, "/*") {
			f.add(fmt.Sprintf("%s.failover[%d]", path, i),
				"from %q and to %q must be two different regions, with no zone and no wildcard", from, to)
		}
	}
	var sources []string
	for i, item := range s.GetDistribute() {
		path, total := fmt.Sprintf("%s.distribute[%d].to", path, i), uint64(0)
		targets := slices.Sorted(maps.Keys(item.GetTo()))
		for _, target := range targets {
			if item.GetTo()[target] == 0 {
				f.add(path, "%q has weight 0; leave it out", target)
			}
			total += uint64(item.GetTo()[target])
		}
		if total != 100 {
			f.add(path, "the weights add up to %d, and must add up to 100", total)
		}
		f.localities(path, targets)
		sources = append(sources, item.GetFrom())
	}
	f.localities(path+".distribute", sources)
}

// localities refuses one that an earlier one covers. So a wider locality may follow a narrower one, to take the rest.
func (f *faults) localities(path string, list []string) {
	seen := map[string]bool{}
	for _, text := range list {
		parts := strings.SplitN(text, "/", 3)
		if slices.Contains(parts, "") || strings.Contains(strings.TrimSuffix(text, "*"), "*") {
			f.add(path, "%q is not REGION, REGION/ZONE or REGION/ZONE/SUBZONE, with a wildcard only at the end", text)
			continue
		}
		if parts[len(parts)-1] == "*" {
			parts = parts[:len(parts)-1]
		}
		for length := range len(parts) + 1 {
			if seen[strings.Join(parts[:length], "/")] {
				f.add(path, "%q overlaps another locality", text)
				break
			}
		}
		seen[strings.Join(parts, "/")] = true
	}
}
