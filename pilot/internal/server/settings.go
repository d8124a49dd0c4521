package server

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// recordSettings keeps a marker file in the state folder while the mesh ConfigMap has settings, and reports whether an
// earlier run left one. It is the folder's counterpart of [model.Install.SettingsAnnotation].
func (s *server) recordSettings() (recorded bool) {
	file := filepath.Join(s.stateDir, s.install.Suffixed("had-mesh-settings"))
	s.mesh.Mesh.Subscribe(func(changes []krt.Change[model.Key, *config.Mesh]) {
		var err error
		if mesh := changes[0].New; model.HasSettings(mesh) {
			err = errors.Join(os.MkdirAll(s.stateDir, 0o700),
				os.WriteFile(file, []byte(mesh.TrustDomain+"\n"), 0o644))
		} else {
			err = os.Remove(file)
			if errors.Is(err, fs.ErrNotExist) {
				err = nil
			}
		}
		if err != nil {
			slog.Warn("cannot save whether the mesh has settings, so the next start cannot detect that they were "+
				"lost; check that --stateDir is writable", "cause", err)
		}
	})
	_, err := os.Stat(file)
	return err == nil
}

// warnOfNewTrustDomain logs the one change of the settings that renames every identity.
func (s *server) warnOfNewTrustDomain() {
	last := ""
	s.mesh.Settings.Subscribe(func(values settings.Values) {
		if last != "" && last != values.TrustDomain {
			slog.Warn("the trust domain has changed, so every workload's identity changes too",
				"from", last, "to", values.TrustDomain)
		}
		last = values.TrustDomain
	})
}
