package spec

import (
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/manifests"
	"github.com/mizzen-mesh/mizzen/operator/internal/schema"
)

func TestTheGatewayChartsSchemaHasExactlyItsSettings(t *testing.T) {
	text, err := fs.ReadFile(manifests.FS, "charts/gateway/files/settings.txt")
	if err != nil {
		t.Fatal(err)
	}
	var inChart, inSchema []string
	for _, path := range append(strings.Fields(string(text)), "") {
		if strings.HasPrefix(path, "global.") {
			continue
		}
		if path != "" {
			inChart = append(inChart, strings.TrimSuffix(path, "."))
		}
		if path == "" || strings.HasSuffix(path, ".") {
			for _, field := range schema.Complete(reflect.TypeFor[gatewayChartValues](), path) {
				inSchema = append(inSchema, strings.TrimRight(field, ".="))
			}
		}
	}
	slices.Sort(inChart)
	if slices.Sort(inSchema); !slices.Equal(inChart, inSchema) {
		t.Errorf("the chart has\n%v\nand the schema\n%v", inChart, inSchema)
	}
}
