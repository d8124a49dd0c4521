package spec

import (
	"encoding/json"
	"maps"
	"reflect"

	"github.com/mizzen-mesh/mizzen/operator/internal/schema"
)

//go:generate go run ./gen

// ChartSchemas returns each chart's values.schema.json, by its path in the manifests folder. They come from the types
// that check an IstioOperator, so Helm and istioctl agree on what a value is.
func ChartSchemas() (map[string][]byte, error) {
	all := schema.JSONOf(reflect.TypeFor[values]()).Properties
	shared := map[string][]string{
		Base: {"global", "defaultRevision", "gatewayInjection"}, CNI: {"global"}, Ztunnel: {"global"},
		Pilot:        {"global", "revision", "meshConfig", "gateways", "gatewayClasses", "gatewayInjection", Base},
		GatewayChart: {"global"},
	}
	for _, kind := range gatewayKinds { // Only istioctl reads these.
		delete(all["gateways"].Properties, kind.name)
	}
	all[GatewayChart] = schema.JSONOf(reflect.TypeFor[gatewayChartValues]())
	folders := maps.Clone(ChartFolders)
	folders[GatewayChart] = GatewayChart
	files := map[string][]byte{}
	for component, folder := range folders {
		// A chart takes its own values at the top, and also under the component's name.
		own := &schema.JSON{Ref: "#/definitions/" + component}
		root := &schema.JSON{
			Dialect: "http://json-schema.org/draft-07/schema#",
			Comment: "Code generated from istioctl's types. DO NOT EDIT.",
			AllOf:   []*schema.JSON{own}, Properties: map[string]*schema.JSON{component: own},
			Definitions: schema.Shared(),
		}
		root.Definitions[component] = all[component]
		for _, name := range shared[component] {
			root.Properties[name] = all[name]
		}
		text, err := json.MarshalIndent(root, "", " ")
		if err != nil {
			return nil, err
		}
		files["charts/"+folder+"/values.schema.json"] = append(text, '\n')
	}
	return files, nil
}
