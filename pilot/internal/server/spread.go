package server

import (
	"cmp"
	"log/slog"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// spreadOnScaleUp has clients choose again when another replica turns ready. A stream lasts, so the new one would
// otherwise stay idle until connections reach their age.
func (s *server) spreadOnScaleUp() {
	const shareOfAge = 30 // A minute, by default.
	if s.connectionAge == 0 {
		return
	}
	serves := func(pod *model.Pod) bool {
		return pod.Ready && !pod.Terminating && pod.Labels.Get("app") == "istiod" &&
			cmp.Or(pod.Labels.Get(config.LabelRevision), model.DefaultRevision) == s.install.Revision
	}
	s.mesh.Pods.Subscribe(func(changes []krt.Change[model.Key, *model.Pod]) {
		for _, c := range changes {
			if c.Key.Namespace == s.install.Namespace && c.Key.Name != s.replica && c.Has && serves(c.New) && (!c.Had || !serves(c.Old)) {
				slog.Debug("another replica is ready, so clients will be asked to choose again", "replica", c.Key.Name)
				s.xds.Spread(s.connectionAge / shareOfAge)
			}
		}
	})
}
