package model

import "github.com/mizzen-mesh/mizzen/pkg/config"

// NoMeshKey is the warning for a mesh ConfigMap that lacks [config.MeshKey].
const NoMeshKey = "has no data." + config.MeshKey + ", so the default mesh settings apply"
