package render

import (
	"bytes"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/mizzen-mesh/mizzen/internal/tree"
)

// renderValues returns what a chart's templates see. Helm would compile the chart's schema on every call, which is two
// fifths of the cost of rendering, so its own check is left to the values that ours does not pass.
func renderValues(loaded *chart.Chart, given tree.Map, release common.ReleaseOptions) (common.Values, error) {
	top, err := util.ToRenderValuesWithSchemaValidation(loaded, given, release, nil, true)
	if values, ok := top["Values"].(common.Values); ok && err == nil && len(loaded.Dependencies()) == 0 {
		if schema := compiled(loaded.Schema); schema != nil && schema.Validate(values.AsMap()) == nil {
			return top, nil
		}
	}
	return util.ToRenderValues(loaded, given, release, nil)
}

// schemas has those that have been compiled, by their text.
var schemas = struct {
	sync.Mutex
	byText map[string]*jsonschema.Schema
}{byText: map[string]*jsonschema.Schema{}}

// compiled returns nil for a schema that is absent, is bad, or refers to another on the network.
func compiled(text []byte) *jsonschema.Schema {
	schemas.Lock()
	defer schemas.Unlock()
	schema, known := schemas.byText[string(text)]
	if !known {
		const name = "file:///values.schema.json"
		compiler := jsonschema.NewCompiler()
		parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		if err == nil && compiler.AddResource(name, parsed) == nil {
			schema, _ = compiler.Compile(name)
		}
		schemas.byText[string(text)] = schema
	}
	return schema
}
