package xds

import (
	"maps"
	"slices"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

// secretWatch sends a proxy those of its own Secrets that it names. It says nothing of any other name, not even that it
// is missing: Envoy would take that as the answer, and use a listener that has no certificate.
type secretWatch struct {
	subscription
	owned *ownedWatch
	asked []string
}

func (w *secretWatch) request(r *request) error {
	first := !w.begun
	added, removed, err := w.update(r, maxDerivedNames)
	if !first {
		removed = append(removed, added...) // A client that subscribes again has dropped its copy.
	}
	for _, name := range removed {
		delete(w.owned.sent, name)
	}
	w.asked = append(w.asked, added...)
	return err
}

// collect gives each Secret a response of its own. Envoy skips all that follows one which it refuses.
func (w *secretWatch) collect() (out []response, _ error) {
	o := w.owned
	if len(w.asked)+len(o.stale) == 0 {
		return nil, nil
	}
	current := o.store.ownedResources.resources[o.key]
	for _, name := range slices.AppendSeq(w.asked, maps.Keys(o.stale)) {
		if r := current[name]; r != nil && w.has(name) && o.sent[name] != r.Version {
			one := diff{others: []*resource.Resource{r}}
			out = append(out, one.encode().responses(secretType, false)...)
			o.sent[name] = r.Version
		}
	}
	w.asked, o.stale = nil, map[string]struct{}{}
	return out, nil
}

func (w *secretWatch) size() int { return w.subscription.size() + w.owned.size() }

func (w *secretWatch) close() { w.owned.close() }
