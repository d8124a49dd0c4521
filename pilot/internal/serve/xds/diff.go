package xds

import (
	"unsafe"

	"github.com/mizzen-mesh/mizzen/internal/wire"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// maxResponse is where a response is split. ztunnel refuses one of 200 MiB.
const maxResponse = 128 << 20

// removedResourcesField is the number of DeltaDiscoveryResponse.removed_resources.
const removedResourcesField = 6

// diff is what a delta client has to be sent of one type, grouped in the order in which it is safe to send.
type diff struct {
	services, others []*resource.Resource
	// updatedPolicies has changes to selector policies that the client holds. They are sent after the addresses, so
	// that a Workload which a policy no longer selects never comes under the new rules.
	updatedPolicies []*resource.Resource
	removed         []string
	// replaces is set if the client holds another version of a policy or a Workload among these.
	replaces bool
	// aliases, if set, gives the other names of a resource.
	aliases func(*resource.Resource) []string
}

// encoded is a diff as the repeated fields of DeltaDiscoveryResponse. It is immutable.
type encoded struct {
	// first has the new and changed resources, with one element for each response.
	first [][]byte
	// joined has the route tables that are kept in parts. They go with the last of those responses.
	joined [][]byte
	// last has the updated selector policies and the removals. For policies, it has to follow the addresses.
	last              []byte
	removes, replaces bool
}

func (d *diff) add(r *resource.Resource, clientHasIt bool) {
	d.replaces = d.replaces || clientHasIt && r.Class != resource.Service
	switch {
	case r.Class == resource.Service:
		d.services = append(d.services, r)
	case r.Class == resource.SelectorPolicy && clientHasIt:
		d.updatedPolicies = append(d.updatedPolicies, r)
	default:
		d.others = append(d.others, r)
	}
}

func (d *diff) encode() *encoded {
	e := &encoded{removes: len(d.removed) > 0, replaces: d.replaces}
	left := 0
	for _, r := range d.services {
		left += r.Size()
	}
	for _, r := range d.others {
		if r.Parts() == nil {
			left += r.Size()
		}
	}
	var part []byte
	for _, list := range [...][]*resource.Resource{d.services, d.others} {
		for _, r := range list {
			if r.Parts() != nil {
				for _, text := range r.Parts() { // Nothing writes to a part, so it need not be copied.
					e.joined = append(e.joined, unsafe.Slice(unsafe.StringData(text), len(text)))
				}
				continue
			}
			if len(part) > 0 && len(part)+r.Size() > maxResponse {
				e.first, part = append(e.first, part), nil
			}
			if part == nil {
				part = make([]byte, 0, min(left, maxResponse))
			}
			part = d.append(part, r)
			left -= r.Size()
		}
	}
	if part != nil {
		e.first = append(e.first, part)
	}
	for _, r := range d.updatedPolicies {
		e.last = d.append(e.last, r)
	}
	for _, name := range d.removed {
		e.last = wire.AppendField(e.last, removedResourcesField, name)
	}
	return e
}

func (d *diff) append(out []byte, r *resource.Resource) []byte {
	if d.aliases != nil {
		return r.AppendAliased(out, d.aliases(r))
	}
	return append(out, r.Delta()...)
}

// responses puts each part at its stage. With always, there is a response even if there is nothing to say.
func (e *encoded) responses(typeURL string, always bool) (out []response) {
	for _, part := range e.first {
		out = append(out, response{typeURL: typeURL, stage: stageOf(typeURL), parts: [][]byte{part}})
	}
	if len(e.joined) > 0 {
		if out == nil {
			out = []response{{typeURL: typeURL, stage: stageOf(typeURL)}}
		}
		out[len(out)-1].parts = append(out[len(out)-1].parts, e.joined...)
	}
	switch {
	case len(e.last) > 0 && typeURL == security.AuthorizationType:
		out = append(out, response{typeURL: typeURL, stage: stageLastPolicies, parts: [][]byte{e.last}})
	case len(out) > 0:
		out[len(out)-1].parts = append(out[len(out)-1].parts, e.last)
	case len(e.last) > 0 || always:
		out = append(out, response{typeURL: typeURL, stage: stageOf(typeURL), parts: [][]byte{e.last}})
	}
	return out
}
