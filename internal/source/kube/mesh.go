package kube

import (
	"context"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

func (s *Source) watchMesh(ctx context.Context) {
	key := s.install.MeshConfigMap()
	Run(ctx, s.core.ConfigMaps(key.Namespace), Watch[*corev1.ConfigMap, string]{
		Resource: "configmaps", FieldSelector: "metadata.name=" + key.Name, Sink: meshSink{s}, Health: &s.Health,
		Convert: func(configMap *corev1.ConfigMap) (string, bool) {
			text, has := configMap.Data[config.MeshKey]
			if !has {
				slog.Warn(fmt.Sprintf("ConfigMap %s: %s", key, model.NoMeshKey))
			}
			return text, true
		},
	})
}

// meshSink passes on only settings that parse. So the last good ones stay, and with none the input never syncs.
type meshSink struct{ *Source }

func (s meshSink) Delete(key model.Key) { s.Set(key, "") }

func (s meshSink) Replace(texts map[model.Key]string) {
	key := s.install.MeshConfigMap()
	s.Set(key, texts[key])
}

func (s meshSink) Set(key model.Key, text string) {
	mesh, err := config.ParseMesh(text)
	if err != nil {
		s.report("mesh settings", fmt.Sprintf("ConfigMap %s: data.%s: %v", key, config.MeshKey, err))
		return
	}
	s.report("mesh settings", "")
	s.inputs.Mesh.Replace(map[model.Key]*config.Mesh{key: mesh})
}
