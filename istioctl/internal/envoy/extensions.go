package envoy

import (
	"encoding/json"
	"slices"
	"strings"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
)

// Extensions lists the filters whose settings are sent apart from their listeners (ECDS).
func (d *Dump) Extensions(Filter) (View, error) {
	section, err := d.section("EcdsConfigDump")
	if err != nil {
		return View{}, err
	}
	view := View{
		Table: [][]string{{"ECDS NAME", "TYPE"}},
		Data:  func() json.Marshaler { return dataOf(section, &adminv3.EcdsConfigDump{}) },
	}
	for _, item := range items(section, "ecds_filters") {
		kind, _ := envoyjson.Settings(field(item, "ecds_filter", "typed_config").GetStructValue())
		view.Table = append(view.Table, []string{field(item, "ecds_filter", "name").GetStringValue(), kind})
	}
	slices.SortFunc(view.Table[1:], func(a, b []string) int { return strings.Compare(a[0], b[0]) })
	return view, nil
}
