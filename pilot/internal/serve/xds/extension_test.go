package xds

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
)

func TestAnExtensionIsNeverRemovedAndKeepsItsPasswordFromThePlaintextPort(t *testing.T) {
	serve(t, func(f *fixture) {
		p := f.startEdge()
		set := func(r *resource.Resource) {
			key := resource.Key{TypeURL: extensionType, Name: "waf", Proxy: edge}
			f.server.Publish(&resource.Update{Subscribed: map[resource.Key]*resource.Resource{key: r}})
		}
		p.send(&deltaRequest{TypeUrl: extensionType, ResourceNamesSubscribe: []string{"waf"}})
		p.expect("")
		confidential := part{extensionType, "waf", 1}.encode()
		confidential.Confidential = true
		set(confidential)
		p.expect("ecds[+waf]")
		if p.last.GetResources()[0].GetVersion() != confidential.Fallback.Version {
			t.Error("it is not the fallback")
		}
		answer(p, extensionType, p.last.GetNonce())
		set(resource.NewMissing("waf"))
		for _, response := range p.received() {
			if removed := response.GetRemovedResources(); len(removed) > 0 {
				t.Errorf("%v is removed", removed)
			}
		}
	})
}
