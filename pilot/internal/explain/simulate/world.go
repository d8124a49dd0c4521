// Package simulate holds a mesh that can be asked about and changed, with no effect on anything real. It is read from a
// cluster or from files, and runs the control plane's own derivation.
//
// Files and changes hold what people write and not what a cluster makes of it, so this package also plays the
// cluster's part: a pod template stands for a ready pod, enrolled by the node agent's rule; a Service gets an address;
// and a Gateway of this control plane stands for a running waypoint or ingress gateway.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"google.golang.org/protobuf/proto"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/ztunnel/policy"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// World is a mesh and what surrounds it. It is for one goroutine.
type World struct {
	*derive.Mesh
	// Namespace is that of an object or a name that gives none.
	Namespace       string
	Accounts        map[model.Key]bool
	NetworkPolicies map[model.Key]*networkingv1.NetworkPolicy
	// Attached has those of files, and of a cluster once [World.ReadUnread] and [World.ReadExtras] have run.
	Attached map[model.ID]Attached
	// Places says where each object that came from a file was read.
	Places map[model.ID]string
	// Metadata has that of those objects, and of the ones that [World.ReadUnread] has read.
	Metadata map[model.ID]*metav1.ObjectMeta
	// Notices are about single objects in files, and Warnings about the input as a whole.
	Notices  []Notice
	Warnings []string
	// Forbidden has the resources that [World.ReadUnread] had no permission to list.
	Forbidden []string
	// Derived has the derivation's own warnings, in the order of their appearance.
	Derived []string
	// BeforeChange, if set, is called by [World.Change] at the moment for a snapshot to compare the result with.
	BeforeChange func()
	addresses

	install  model.Install
	rule     enrol.Rule
	cluster  *cluster // Nil for files.
	onBroken func(error)
	broken   []error
	// written has the pods that came from files.
	written map[model.Key]writtenPod
	deleted map[model.ID]bool
	// sketched has the objects that stand for what the Gateway controller would make.
	sketched map[model.ID]bool
	// lookedUp has the Secrets and ConfigMaps that the cluster has been asked for.
	lookedUp map[model.ID]bool
	// selected has the labels of single replicas that some selector has named.
	selected map[replicaLabel]bool
	standIn  netip.Addr // The last one given out.
	sent     map[*resource.Resource]proto.Message
	snapshot *reach.Mesh
	// deletedUnimplemented has the IDs that [World.ReadUnread] must not put back in [model.Inputs.Unimplemented].
	deletedUnimplemented map[model.ID]bool
}

// Notice is something about an object in a file that is accepted and has no effect.
type Notice struct {
	ID   model.ID
	Text string
}

// Options say how to read a world.
type Options struct {
	Install model.Install
	// Namespace is that of an object or a name that gives none.
	Namespace string
	// OnBroken, if set, is told of each file and object that is broken, and the world goes on without it. Otherwise
	// they are an error.
	OnBroken func(error)
}

func (o Options) newWorld() *World {
	w := newWorld(o.Install, o.Namespace)
	w.onBroken = o.OnBroken
	return w
}

func newWorld(install model.Install, namespace string) *World {
	w := &World{
		Mesh: derive.New(install, policy.Options{}), Namespace: namespace, install: install, rule: enrol.Default(),
		addresses: newAddresses(),

		Accounts:             map[model.Key]bool{},
		NetworkPolicies:      map[model.Key]*networkingv1.NetworkPolicy{},
		Attached:             map[model.ID]Attached{},
		Places:               map[model.ID]string{},
		Metadata:             map[model.ID]*metav1.ObjectMeta{},
		written:              map[model.Key]writtenPod{},
		deleted:              map[model.ID]bool{},
		sketched:             map[model.ID]bool{},
		lookedUp:             map[model.ID]bool{},
		selected:             map[replicaLabel]bool{},
		deletedUnimplemented: map[model.ID]bool{},
		standIn:              reach.StandIns.Addr(),
		sent:                 map[*resource.Resource]proto.Message{},
	}
	// A Secret that is not in the files is usually made by cert-manager, so it is unchecked rather than missing.
	w.LooksUpCredentials, w.AssumesReaders = true, true
	w.rule.MeshNamespaces = []string{install.Namespace}
	w.OnWarning(func(text string) { w.Derived = append(w.Derived, text) })
	w.OnUpdate(func(update *resource.Update) {
		for _, changes := range [...][]resource.Change{update.Addresses, update.Policies} {
			for _, c := range changes {
				delete(w.sent, c.Old)
				if c.New != nil {
					w.sent[c.New] = nil
				}
			}
		}
	})
	return w
}

// errNoWorkloads refuses files about which every answer would be an empty pass.
var errNoWorkloads = errors.New("the input has no workloads: give the Deployments or Pods along with the policies")

// FromFiles reads a mesh from manifests.
func FromFiles(ctx context.Context, options Options, files Files) (*World, error) {
	w := options.newWorld()
	manifest.Clear(w.Inputs)
	w.Graph.Flush()
	documents := w.split(files)
	w.findPlane(documents)
	w.noteSelectors(documents)
	if err := w.change(ctx, documents, nil); err != nil {
		return nil, err
	}
	for _, workload := range w.Snapshot().Workloads {
		if !workload.IsWaypoint() && (workload.Pod || workload.Captured) {
			return w, nil
		}
	}
	return nil, errNoWorkloads
}

// Change deletes the objects that some files name, and then creates or replaces those of others.
// After an error the world is of no use.
func (w *World) Change(ctx context.Context, apply, remove Files) error {
	applied, removed := w.split(apply), w.split(remove)
	if len(applied)+len(removed) == 0 {
		return cmp.Or(w.failure(), errors.New("the files of --apply and --delete hold no objects"))
	}
	// A replica that only the change selects is not new, so it needs its own pod on both sides.
	w.noteSelectors(applied)
	if err := w.separateReplicas(); err != nil {
		return err
	}
	if w.BeforeChange != nil {
		w.BeforeChange()
	}
	if err := w.change(ctx, applied, removed); err != nil {
		return err
	}
	for _, d := range applied {
		switch o := w.identify(d); {
		case o.kind == kindNetworkPolicy:
			warning := o.fault(errors.New("it opens and closes no flow here, since NetworkPolicies are not part of " +
				"a verdict; can-reach notes what it would block"))
			w.Warnings = append(w.Warnings, warning.Error())
		case d.Meta.Namespace == "" && w.isStray(o.id):
			// It will be deployed to some other namespace. Here it would have no effect, and so would seem harmless.
			w.fail(o.fault(fmt.Errorf(
				"metadata.namespace is not set, and the mesh has no namespace %s: set it, or give -n", w.Namespace)))
		}
	}
	return w.failure()
}

// Live reports whether it was read from a cluster.
func (w *World) Live() bool { return w.cluster != nil }

// read checks a document as the control plane would, and keeps what there is to say of it.
func (w *World) read(d manifest.Document, id model.ID) ([]manifest.Object, error) {
	file, err := d.Read(w.install)
	for _, warning := range file.Warnings {
		text := strings.TrimPrefix(strings.TrimPrefix(warning, d.Place+": "), id.String()+": ")
		w.Notices = append(w.Notices, Notice{id, text})
	}
	return file.Objects, err
}

// newAddress gives out an address that stands for one that a cluster would choose.
func (w *World) newAddress() netip.Addr {
	w.standIn = w.standIn.Next()
	return w.standIn
}

// Reported returns the derivation's diagnostics.
func (w *World) Reported() (all []diag.Diagnostic) {
	w.Graph.Read(func(ctx *krt.Context) { all = w.Diagnostics.All(ctx) })
	return all
}
