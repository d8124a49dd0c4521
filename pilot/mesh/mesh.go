// Package mesh runs the control plane's derivation with no server: Kubernetes objects in, what a ztunnel would be
// sent out, and what follows from that. It is the same code that pilot-discovery runs.
//
// [Translate] is for any program. [Open] is for istioctl, which lies outside this folder: it takes a type that no other
// module can name.
package mesh

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/folder"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

// Options say what to read, and as which control plane. An empty string stands for pilot-discovery's default.
type Options struct {
	// Paths are files, or folders to search for .yaml, .yml and .json files.
	Paths []string
	// Stdin, if not nil, is read as one more file.
	Stdin io.Reader

	SystemNamespace string
	Revision        string
	ClusterID       string
	Domain          string
}

func (o Options) install() model.Install {
	install := model.DefaultInstall()
	install.Namespace, install.Revision = cmp.Or(o.SystemNamespace, install.Namespace), cmp.Or(o.Revision,
		install.Revision)
	install.ClusterID, install.Domain = cmp.Or(o.ClusterID, install.ClusterID), cmp.Or(o.Domain, install.Domain)
	return install
}

// Snapshot is what every ztunnel is sent. Each list is sorted by resource name.
type Snapshot struct {
	Workloads []*workloadapi.Workload
	Services  []*workloadapi.Service
	Policies  []*security.Authorization
	// Warnings describe input that was accepted and does not do what it says.
	Warnings []string
}

// Translate derives the mesh. If any input is broken it fails, with a line for each file at fault.
func Translate(options Options) (*Snapshot, error) {
	install := options.install()
	snapshot := &Snapshot{}
	warn := func(text string) { snapshot.Warnings = append(snapshot.Warnings, text) }
	var changes []resource.Change
	m := derive.New(install, policy.Options{})
	m.AssumesReaders = true
	m.LooksUpCredentials = true // A Secret that is not in the files is unchecked, rather than missing.
	m.OnWarning(warn)
	m.OnUpdate(func(update *resource.Update) { changes = slices.Concat(update.Addresses, update.Policies) })
	source, err := folder.New(options.Paths, install, m.Inputs, warn)
	if err != nil {
		return nil, err
	}
	if err := source.Load(options.Stdin); err != nil {
		return nil, err
	}
	m.Graph.Flush()

	slices.Sort(snapshot.Warnings)
	slices.SortFunc(changes, func(a, b resource.Change) int { return strings.Compare(a.New.Name, b.New.Name) })
	for _, c := range changes {
		if err := snapshot.add(c.New); err != nil {
			return nil, err
		}
	}
	return snapshot, nil
}

func (s *Snapshot) add(r *resource.Resource) error {
	if r.Class == resource.BroadPolicy || r.Class == resource.SelectorPolicy {
		policy := &security.Authorization{}
		s.Policies = append(s.Policies, policy)
		return r.Decode(policy)
	}
	var address workloadapi.Address
	err := r.Decode(&address)
	if service := address.GetService(); service != nil {
		s.Services = append(s.Services, service)
	} else if !r.NodeOnly {
		s.Workloads = append(s.Workloads, address.GetWorkload())
	}
	return err
}
