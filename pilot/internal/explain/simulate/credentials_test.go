package simulate

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/kube"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func TestOnlyASecretThatIsKnownToBeMissingIsAFault(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Path == "/api/v1/namespaces/closed/secrets" {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Forbidden"}`)
			return
		}
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "SecretList", "metadata": {"resourceVersion": "1"}}`)
	}))
	defer server.Close()
	var gateways strings.Builder
	for _, namespace := range []string{"open", "closed"} {
		fmt.Fprintf(&gateways, `---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: %s},
 spec: {gatewayClassName: istio,
  listeners: [{name: a, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: tls}]}}]}}
`, namespace)
	}
	for _, live := range []bool{false, true} {
		w := newWorld(model.DefaultInstall(), "shop")
		if live {
			source, err := kube.NewSource(&rest.Config{Host: server.URL}, w.install, w.Inputs)
			if err != nil {
				t.Fatal(err)
			}
			w.cluster = &cluster{source: source}
		}
		manifest.Clear(w.Inputs)
		file, err := manifest.Parse("a.yaml", []byte(gateways.String()), w.install)
		if err != nil {
			t.Fatal(err)
		}
		for _, object := range file.Objects {
			object.Set(w.Inputs)
		}
		w.Graph.Flush()
		if err := w.readCredentials(t.Context()); err != nil {
			t.Fatal(err)
		}

		usable := map[string]bool{}
		w.Graph.Read(func(ctx *krt.Context) {
			for key, listeners := range w.Ingresses.Listeners.All(ctx) {
				usable[key.Namespace] = listeners[0].Usable
			}
		})
		warned := slices.Equal(w.Warnings, []string{
			"there is no permission to list Secrets in namespace closed, so their certificates are assumed to be valid",
		})
		if !maps.Equal(usable, map[string]bool{"open": !live, "closed": true}) || warned != live {
			t.Errorf("with a cluster: %t; usable: %v; warnings: %q", live, usable, w.Warnings)
		}
	}
}
