package derive

import (
	"fmt"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// OnWarning calls warn for each thing that is accepted and does not do what it says, when it first appears.
func (m *Mesh) OnWarning(warn func(string)) {
	m.Settings.Subscribe(func(values settings.Values) {
		if len(values.Ignored) > 0 {
			warn("these mesh settings have no effect: " + strings.Join(values.Ignored, ", "))
		}
	})
	verdicts := func(kind string) func([]krt.Change[model.Key, *policy.Converted]) {
		return func(changes []krt.Change[model.Key, *policy.Converted]) {
			for _, c := range changes {
				if !c.Has || c.Had && c.Old.Verdict == c.New.Verdict {
					continue
				}
				for _, note := range c.New.Verdict.Warnings() {
					warn(fmt.Sprintf("%s %s: %s", kind, c.Key, note))
				}
			}
		}
	}
	m.Policies.Authorizations.Subscribe(verdicts("AuthorizationPolicy"))
	m.Policies.PeerAuthentications.Subscribe(verdicts("PeerAuthentication"))
}
