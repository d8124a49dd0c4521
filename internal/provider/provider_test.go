package provider_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

func TestAFaultyProviderCostsOnlyItself(t *testing.T) {
	mesh, err := config.ParseMesh(`
trustDomain: example.com
accessLogFile: /dev/stdout
accessLogEncoding: XML
extensionProviders:
- {name: sound, envoyExtAuthzGrpc: {service: auth/opa.example.com, port: 9191, timeout: 100ms}}
- {name: typo, envoyExtAuthzHttp: {service: a.example.com, port: 80, failopen: true}}
- {name: twice, zipkin: {service: a.example.com, port: 9411}}
- {name: Twice, zipkin: {service: b.example.com, port: 9411}}
- {name: envoy, envoyFileAccessLog: {path: /dev/stderr}}
`)
	if err != nil {
		t.Fatal(err)
	}
	s := mesh.Observability
	if mesh.TrustDomain != "example.com" || s.AccessLogFile != "/dev/stdout" || len(mesh.Ignored) > 0 {
		t.Errorf("got %+v", mesh)
	}
	if got := s.Find("sound").GetEnvoyExtAuthzGrpc().GetTimeout().AsDuration(); got != 100*time.Millisecond {
		t.Errorf("the timeout is %v", got)
	}
	if !s.SpeaksGRPC("opa.example.com", 9191) || s.SpeaksGRPC("opa.example.com", 80) {
		t.Error("only the provider's own port speaks gRPC")
	}
	for _, name := range []string{"typo", "twice"} {
		if p := s.Find(name); p == nil || p.GetProvider() != nil {
			t.Errorf("provider %s is %v, and should be known but unusable", name, p)
		}
	}
	if s.Find("envoy").GetEnvoyFileAccessLog().GetPath() != "/dev/stderr" ||
		s.Find("prometheus").GetPrometheus() == nil ||
		s.Find("other") != nil {
		t.Error("the mesh's providers should lie over the built-in ones")
	}
	faults := fmt.Sprint(s.Faults)
	for _, want := range []string{
		"accessLogEncoding", "XML", "extensionProviders[1]", "failopen", `extensionProviders[3] an earlier`,
	} {
		if !strings.Contains(faults, want) {
			t.Errorf("the faults lack %q: %s", want, faults)
		}
	}
}
