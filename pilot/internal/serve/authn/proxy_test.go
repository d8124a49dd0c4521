package authn

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestAPlainEnvoyIsToldThatItsGatewayIsMissing(t *testing.T) {
	in := model.NewInputs()
	manifest.Clear(in)
	in.Gateways.Set(model.Key{Namespace: "default", Name: "edge"}, &model.Gateway{Class: "nginx"})
	in.Graph.Flush()
	proxies := Proxies{Inputs: in, ServesGateway: func(*krt.Context, ir.Proxy) bool { return false }}
	for name, want := range map[string]string{
		"egde": "there is no Gateway default/egde", "edge": "no Gateway of class istio",
	} {
		claim := ir.Proxy{Namespace: "default", Name: name, Ingress: true, Edge: ir.Edge{NoAgent: true}}
		if _, err := proxies.Prove(identity.Caller{}, claim); status.Code(err) != codes.NotFound ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", name, want, err)
		}
	}
}
