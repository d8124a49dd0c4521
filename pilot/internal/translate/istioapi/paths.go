package istioapi

import "github.com/mizzen-mesh/mizzen/pilot/internal/ir"

// pathNormalizations has the meaning of each value of the mesh setting, apart from the default.
var pathNormalizations = map[string]ir.PathNormalization{
	"NONE":                     {},
	"MERGE_SLASHES":            {Normalize: true, MergeSlashes: true},
	"DECODE_AND_MERGE_SLASHES": {DecodeSlashes: true, Normalize: true, MergeSlashes: true},
}

// Paths translates the mesh setting pathNormalization.
func Paths(setting string) ir.PathNormalization {
	if paths, set := pathNormalizations[setting]; set {
		return paths
	}
	return ir.PathNormalization{Normalize: true}
}
