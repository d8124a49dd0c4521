package xds

import (
	"maps"
	"slices"
	"strings"
)

// rejections remembers which of a waypoint's listeners or clusters it has rejected. A delta response has only what
// changed, so the ACK of a later response says nothing about them.
type rejections struct {
	// unanswered has, by name, the nonce of the response that last carried the resource, until that is answered.
	unanswered map[string]uint64
	// reasons has, by name, why the resource was rejected.
	reasons map[string]string
}

// sent notes that a response replaces or removes resources, which ends their earlier rejections.
func (r *rejections) sent(nonce uint64, d *diff) {
	if r.unanswered == nil {
		r.unanswered, r.reasons = map[string]uint64{}, map[string]string{}
	}
	for _, changed := range d.others {
		r.unanswered[changed.Name] = nonce
		delete(r.reasons, changed.Name)
	}
	for _, name := range d.removed {
		delete(r.unanswered, name)
		delete(r.reasons, name)
	}
}

// answered notes an ACK or, with a reason, a NACK. Envoy's reason names the resources at fault, and it applies the
// others. If the reason names none, it has applied none.
func (r *rejections) answered(nonce uint64, reason string) {
	var carried, named []string
	for name, sent := range r.unanswered {
		if sent > nonce {
			continue
		}
		carried = append(carried, name)
		delete(r.unanswered, name)
		if strings.Contains(reason, " "+name+":") {
			named = append(named, name)
		}
	}
	if len(named) > 0 {
		carried = named
	}
	for _, name := range carried {
		if reason != "" {
			r.reasons[name] = reason
		}
	}
}

// standing returns the reason for one of the resources that are still rejected, or "" if none is.
func (r *rejections) standing() string {
	if len(r.reasons) == 0 {
		return ""
	}
	return r.reasons[slices.Min(slices.Collect(maps.Keys(r.reasons)))]
}
