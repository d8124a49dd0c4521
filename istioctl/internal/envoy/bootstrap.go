package envoy

import (
	"cmp"
	"encoding/json"
	"fmt"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
)

// Bootstrap has the proxy's name and versions as its table, which has no titles.
func (d *Dump) Bootstrap(Filter) (View, error) {
	section, err := d.section("BootstrapConfigDump")
	if err != nil {
		return View{}, err
	}
	node := field(section, "bootstrap", "node")
	version := field(node, "user_agent_build_version", "version")
	number := func(name string) int { return int(field(version, name).GetNumberValue()) }
	return View{
		Table: [][]string{
			{"Node:", cmp.Or(field(node, "id").GetStringValue(), "-")},
			{"Istio Version:", cmp.Or(
				field(node, "metadata").GetStructValue().GetFields()["ISTIO_VERSION"].GetStringValue(), "-")},
			{"Envoy Version:", fmt.Sprintf("%d.%d.%d",
				number("major_number"), number("minor_number"), number("patch"))},
		},
		Data: func() json.Marshaler { return dataOf(section, &adminv3.BootstrapConfigDump{}) },
	}, nil
}
