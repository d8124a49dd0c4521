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

// A setting that the schema lacked would be refused, and one that the charts lacked would be silently ignored.
func TestSchemaHasExactlyTheChartsSettings(t *testing.T) {
	// The charts take these beside their own, and the schema has them once for all.
	shared := []string{"revision", "meshConfig", "defaultRevision", "gatewayClasses", "gatewayInjection.",
		"gatewayInjection.enabled"}
	inCharts := map[string]bool{}
	for component, chart := range ChartFolders {
		text, err := fs.ReadFile(manifests.FS, "charts/"+chart+"/files/settings.txt")
		if err != nil {
			t.Fatal(err)
		}
		inCharts[component+"."] = true
		for _, path := range strings.Fields(string(text)) {
			if !strings.HasPrefix(path, "global.") && !strings.HasPrefix(path, "base.") &&
				!strings.HasPrefix(path, "gateways.") &&
				(!slices.Contains(shared, path) || component == Ztunnel) {
				path = component + "." + path
			}
			inCharts[path] = true
		}
	}
	inCharts["profile"] = true          // Only its one value is accepted.
	for _, kind := range gatewayKinds { // istioctl makes the gateway chart's values of these.
		inCharts["gateways."+kind.name] = true
	}
	var visit func(group string)
	visit = func(group string) {
		for _, path := range schema.Complete(reflect.TypeFor[values](), group) {
			setting := strings.TrimRight(path, ".=")
			if inCharts[setting+"."] {
				visit(setting + ".")
			} else if !inCharts[setting] {
				t.Errorf("no chart has values.%s", setting)
			}
			delete(inCharts, setting)
			delete(inCharts, setting+".")
		}
	}
	visit("")
	for path := range inCharts {
		t.Errorf("the schema lacks values.%s", path)
	}
}

func TestChartsHoldTheGeneratedSchemas(t *testing.T) {
	files, err := ChartSchemas()
	if err != nil || len(files) != len(Components)+1 {
		t.Fatalf("%d schemas: %v", len(files), err)
	}
	for name, want := range files {
		if got, _ := manifests.FS.ReadFile(name); string(got) != string(want) {
			t.Errorf("%s is out of date: run make gen", name)
		}
	}
}
