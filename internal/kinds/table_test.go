package kinds

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// An input without a row would never sync, and the control plane would never become ready.
func TestEachInputHasOneRow(t *testing.T) {
	in := model.NewInputs()
	for kind := range Implemented() {
		before := len(in.Graph.Unsynced())
		kind.Input.Replace(in, nil)
		if len(in.Graph.Unsynced()) != before-1 {
			t.Errorf("%s has no input of its own", kind.Name)
		}
	}
	if unsynced := in.Graph.Unsynced(); len(unsynced) > 0 {
		t.Errorf("no row fills %q", unsynced)
	}
}

func (c codec[V]) provides() (convert, metadata, created bool) {
	return c.convert != nil, c.metadata != nil, c.created != nil
}

func TestEachRowHasWhatItsFieldsNeed(t *testing.T) {
	for kind := range All() {
		if kind.Implemented() != (kind.Input != nil) {
			t.Errorf("%s must have an Input if it is read, and only then", kind.GroupKind())
		}
		if kind.Input == nil {
			continue
		}
		input := kind.Input
		if e, is := input.(either); is {
			input = e.main
		}
		convert, metadata, created := input.(interface{ provides() (bool, bool, bool) }).provides()
		if !convert && kind != Pod && kind != ConfigMap {
			t.Errorf("%s cannot convert a watched object", kind.Name)
		}
		if kind.Policy && !metadata {
			t.Errorf("%s is a policy, and its codec gives no metadata", kind.Name)
		}
		if kind.OldestWins && !created {
			t.Errorf("the oldest %s wins, and its codec gives no creation time", kind.Name)
		}
	}
}

func TestAnIDTellsKindsOfOneNameApart(t *testing.T) {
	key := model.Key{Namespace: "shop", Name: "edge"}
	for kind := range All() {
		if OfID(kind.ID(key)) != kind || Lookup(kind.GroupKind()) != kind {
			t.Errorf("%s is taken for another kind", kind.GroupKind())
		}
	}
	for kind, want := range map[*Kind]string{
		Gateway: "Gateway shop/edge", IstioGateway: "Gateway.networking.istio.io shop/edge",
		Sidecar: "Sidecar shop/edge",
	} {
		if got := kind.ID(key).String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
