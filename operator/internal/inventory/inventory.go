// Package inventory keeps, in a ConfigMap for each installation, what it owns and the input that made it.
package inventory

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

const (
	// formatVersion rises when an older istioctl would misread the record. Every later one must read this one.
	formatVersion = 1

	label = "install.mizzen.io/inventory"
	key   = "inventory.json"
	// ownerAnnotation, on an installed object, is the ID of the installation that last applied it.
	ownerAnnotation = "install.mizzen.io/owner"
)

// Inventory is the record of one installation.
type Inventory struct {
	Version int `json:"version"`
	// Revision is empty for the default one.
	Revision string `json:"revision,omitempty"`
	// Owned has every object that a run may have created and that none has pruned. An object is listed before it
	// is created. CRDs and namespaces are nobody's, and are never listed.
	Owned []cluster.Ref `json:"owned"`
	// Current is what the last finished run installed, and Previous the different one before that.
	Current  *Generation `json:"current,omitempty"`
	Previous *Generation `json:"previous,omitempty"`
	// Pending is what a run began to install and did not finish. Current or Pending is always set.
	Pending *Generation `json:"pending,omitempty"`
	// RollingBack says that Pending is the target of a rollback.
	RollingBack bool `json:"rollingBack,omitempty"`

	stored metav1.ObjectMeta
}

// Generation is one state of an installation. It has the objects as well as the input, so that a later istioctl,
// with other charts and images, can return to exactly that state.
type Generation struct {
	// Client is the version of the istioctl that rendered it.
	Client  string          `json:"client"`
	Input   spec.Input      `json:"input"`
	Objects []render.Object `json:"objects"`
	// Features says what its control plane does that the first release did not.
	Features []report.Feature `json:"features,omitempty"`
}

// Equal reports whether two generations would be stored alike.
func (g *Generation) Equal(other *Generation) bool {
	a, errA := json.Marshal(g)
	b, errB := json.Marshal(other)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Find returns the generation's object of that name. A nil generation has none.
func (g *Generation) Find(ref cluster.Ref) (render.Object, bool) {
	if g != nil {
		for _, object := range g.Objects {
			if cluster.RefOf(object.Content) == ref {
				return object, true
			}
		}
	}
	return render.Object{}, false
}

// New returns an inventory that is not stored yet, and whose ID none of the others has.
func New(namespace, revision string, others []*Inventory) *Inventory {
	base := "mizzen-install"
	if revision != "" {
		base += "-" + revision
	}
	fresh := &Inventory{
		Version: formatVersion, Revision: revision, stored: metav1.ObjectMeta{Namespace: namespace, Name: base},
	}
	for n := 2; slices.ContainsFunc(others, func(other *Inventory) bool { return other.ID() == fresh.ID() }); n++ {
		fresh.stored.Name = fmt.Sprintf("%s.%d", base, n)
	}
	return fresh
}

// ID is the namespace and name of the inventory's ConfigMap.
func (inv *Inventory) ID() string { return inv.stored.Namespace + "/" + inv.stored.Name }

// Namespace is the installation's Istio namespace.
func (inv *Inventory) Namespace() string { return inv.stored.Namespace }

// Stamp changes whenever the inventory is written, and is empty until it has been.
func (inv *Inventory) Stamp() string { return inv.stored.ResourceVersion }

// Remembered is the generation whose input an upgrade starts from. That of a failed run is used only if there is no
// other.
func (inv *Inventory) Remembered() *Generation {
	return cmp.Or(inv.Current, inv.Pending, &Generation{})
}

// Name is the metadata.name of the installation's input.
func (inv *Inventory) Name() string { return inv.Remembered().Input.Name }

func (inv *Inventory) String() string {
	text := fmt.Sprintf("revision %s in %s", cmp.Or(inv.Revision, "default"), inv.Namespace())
	if inv.Name() != "" {
		text += fmt.Sprintf(" (named %s)", inv.Name())
	}
	return text
}

// Claim returns a copy of object that is marked as the installation's.
func (inv *Inventory) Claim(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	annotations := object.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[ownerAnnotation] = inv.ID()
	object.SetAnnotations(annotations)
	return object
}

// Owner returns the ID of the installation that last applied object, or nothing.
func Owner(object metav1.Object) string { return object.GetAnnotations()[ownerAnnotation] }

// Begin records that a run is about to install next.
func (inv *Inventory) Begin(next *Generation, rollback bool) {
	inv.Pending, inv.RollingBack = next, rollback
	for _, object := range next.Objects {
		if ref := cluster.RefOf(object.Content); !slices.Contains(inv.Owned, ref) {
			inv.Owned = append(inv.Owned, ref)
		}
	}
}

// Finish records that the pending generation is installed, and all else pruned.
func (inv *Inventory) Finish() {
	if !inv.Pending.Equal(inv.Current) {
		inv.Previous, inv.Current = inv.Current, inv.Pending
	}
	inv.Pending, inv.RollingBack, inv.Owned = nil, false, nil
	for _, object := range inv.Current.Objects {
		inv.Owned = append(inv.Owned, cluster.RefOf(object.Content))
	}
}

// List reads the inventories of one namespace, in the order of their IDs. An inventory's objects are applied with an
// administrator's rights, so one is trusted only in the namespace that the administrator names.
func List(ctx context.Context, client *cluster.Client, namespace string) ([]*Inventory, error) {
	maps, err := client.Typed.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, fmt.Errorf("look for installations: %w", err)
	}
	inventories := make([]*Inventory, len(maps.Items))
	for i := range maps.Items {
		if inventories[i], err = decode(&maps.Items[i]); err != nil {
			return nil, fmt.Errorf("the inventory in ConfigMap %s/%s: %w", maps.Items[i].Namespace,
				maps.Items[i].Name, err)
		}
	}
	slices.SortFunc(inventories, func(a, b *Inventory) int { return cmp.Compare(a.ID(), b.ID()) })
	return inventories, nil
}

func decode(stored *corev1.ConfigMap) (*Inventory, error) {
	text := []byte(stored.Data[key])
	var header struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(text, &header); err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	if header.Version != formatVersion {
		return nil,
			fmt.Errorf("it has format %d, and this istioctl reads format %d: use the istioctl that wrote it, "+
				"or a later one", header.Version, formatVersion)
	}
	inv := &Inventory{stored: stored.ObjectMeta}
	if err := json.Unmarshal(text, inv); err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	for _, g := range []*Generation{inv.Current, inv.Previous, inv.Pending} {
		if g != nil && slices.ContainsFunc(g.Objects, func(o render.Object) bool { return o.Content == nil }) {
			return nil, fmt.Errorf("%s: one of its objects is empty", key)
		}
	}
	return inv, nil
}

// Save writes the inventory, unless another has written it since it was read.
func (inv *Inventory) Save(ctx context.Context, client *cluster.Client) error {
	text, err := json.Marshal(inv)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{ObjectMeta: *inv.stored.DeepCopy(), Data: map[string]string{key: string(text)}}
	metav1.SetMetaDataLabel(&stored.ObjectMeta, label, "true")
	metav1.SetMetaDataLabel(&stored.ObjectMeta, config.LabelRevision, cmp.Or(inv.Revision, "default"))
	if maps := client.Typed.CoreV1().ConfigMaps(inv.Namespace()); inv.Stamp() == "" {
		stored, err = maps.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		stored, err = maps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the inventory %s: %w", inv.ID(), err)
	}
	inv.stored = stored.ObjectMeta
	return nil
}

// Delete forgets the installation.
func (inv *Inventory) Delete(ctx context.Context, client *cluster.Client) error {
	err := client.Typed.CoreV1().ConfigMaps(inv.Namespace()).
		Delete(ctx, inv.stored.Name, *metav1.NewRVDeletionPrecondition(inv.Stamp()))
	if err != nil {
		return fmt.Errorf("delete the inventory %s: %w", inv.ID(), err)
	}
	return nil
}
