package server

import (
	"cmp"
	"log/slog"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// rebalanceOnScaleUp asks clients to reconnect when another replica becomes ready. Streams are long-lived, so the new
// replica would otherwise stay idle until connections reach their maximum age.
func (s *server) rebalanceOnScaleUp() {
	const windowsPerAge = 30 // The reconnects are spread over a minute, by default.
	if s.connectionAge == 0 {
		return
	}
	serves := func(pod *model.Pod) bool {
		revision := cmp.Or(pod.Labels.Get(config.LabelRevision), model.DefaultRevision)
		return isReadyReplica(pod) && revision == s.install.Revision
	}
	s.mesh.Pods.Subscribe(func(changes []krt.Change[model.Key, *model.Pod]) {
		for _, c := range changes {
			if s.isOtherSystemPod(c.Key) && c.Has && serves(c.New) && (!c.Had || !serves(c.Old)) {
				slog.Debug("another replica is ready, so clients will be asked to reconnect to spread the load",
					"replica", c.Key.Name)
				s.xds.Spread(s.connectionAge / windowsPerAge)
			}
		}
	})
}

// isOtherSystemPod reports whether a pod is in the system namespace, and is not this replica.
func (s *server) isOtherSystemPod(pod model.Key) bool {
	return pod.Namespace == s.install.Namespace && pod.Name != s.replica
}

func isReadyReplica(pod *model.Pod) bool {
	return pod.Ready && !pod.Terminating && pod.Labels.Get("app") == "istiod"
}

// readyReplica names another replica that is ready, of any revision, and so has a CA. It is empty if there is none.
func (s *server) readyReplica() (name string) {
	s.mesh.Graph.Read(func(ctx *krt.Context) {
		for key, pod := range s.mesh.Pods.All(ctx) {
			if s.isOtherSystemPod(key) && isReadyReplica(pod) && (name == "" || key.Name < name) {
				name = key.Name
			}
		}
	})
	if name == "" {
		return ""
	}
	return "the ready replica " + name
}
