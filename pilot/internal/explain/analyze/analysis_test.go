package analyze_test

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/analyze"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// expectation is a comment in a case: a level, a code, an object, and a part of the message.
var expectation = regexp.MustCompile(`(?m)^# (status|analyze): (\w+) (\w+) (\S+ \S+): (.*)$`)

// Each file in testdata is a kind, and each part of a file is a case that is applied to base.yaml. A case gets exactly
// the messages in its comments, so one with no comments shows that a sound use gets none. A comment that starts with
// "status" also demands a diagnostic of that code in a condition of the object.
func TestNothingIsSilentlyWithoutEffect(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txtar")
	if len(files) == 0 {
		t.Fatal("there are no cases")
	}
	for _, file := range files {
		archive, err := txtar.ParseFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range archive.Files {
			t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar")+"/"+c.Name, func(t *testing.T) {
				w := open(t, simulate.Files{Paths: []string{"testdata/base.yaml"}})
				err := w.Change(t.Context(),
					simulate.Files{Paths: []string{"-"}, Stdin: expand(withSecrets(t, c.Data))},
					simulate.Files{})
				if err != nil {
					t.Fatal(err)
				}
				compare(t, w, string(c.Data))
			})
		}
	}
}

func compare(t *testing.T, w *simulate.World, text string) {
	t.Helper()
	messages := analyzed(t, w)
	for _, want := range expectation.FindAllStringSubmatch(text, -1) {
		where, level, code, object, part := want[1], want[2], want[3], want[4], want[5]
		at := slices.IndexFunc(messages, func(m report.Message) bool {
			return string(m.Level) == level && m.Code == code && m.Origin == object && strings.Contains(m.Text, part)
		})
		if at < 0 {
			t.Errorf("missing: %s", want[0])
			continue
		}
		messages = slices.Delete(messages, at, at+1)
		if where == "status" && !inStatus(w, object, diag.Code(code)) {
			t.Errorf("no condition has: %s", want[0])
		}
	}
	for _, m := range messages {
		t.Errorf("unexpected: %s %s %s: %s", m.Level, m.Code, m.Origin, m.Text)
	}
}

func inStatus(w *simulate.World, object string, code diag.Code) (found bool) {
	d := &w.Diagnostics
	w.Graph.Read(func(ctx *krt.Context) {
		for _, kind := range []*derive.ByObject{
			d.Services, d.ServiceEntries, d.WorkloadEntries, d.DestinationRules, d.AuthorizationPolicies,
			d.PeerAuthentications, d.RequestAuthentications, d.Gateways, d.HTTPRoutes, d.GRPCRoutes,
			d.TLSRoutes, d.TCPRoutes, d.ListenerSets, d.BackendTLSPolicies, d.VirtualServices,
			d.Telemetries, d.WasmPlugins, d.TrafficExtensions, d.EnvoyFilters,
		} {
			for _, list := range kind.All(ctx) {
				found = found || slices.ContainsFunc(list, func(d diag.Diagnostic) bool {
					return d.Object.String() == object && d.Code == code && d.Status.Type != ""
				})
			}
		}
	})
	return found
}

// shorthand is a line of a case: KIND [NAMESPACE/]NAME [{METADATA}]: SPEC. The namespace is shop by default.
var shorthand = regexp.MustCompile(`(?m)^([A-Z]\w+) (?:([\w-]+)/)?([\w-]+)(?: \{(.*?)\})?: (.*)$`)

func expand(text []byte) io.Reader {
	return strings.NewReader(shorthand.ReplaceAllStringFunc(string(text), func(line string) string {
		part := shorthand.FindStringSubmatch(line)
		name, namespace, field := part[1], "namespace: "+cmp.Or(part[2], "shop")+", ", "spec"
		version := map[string]string{
			"Deployment": "apps/v1", "NetworkPolicy": "networking.k8s.io/v1", "Ingress": "networking.k8s.io/v1",
		}[name]
		if kind := kinds.Find(func(k *kinds.Kind) bool {
			return k.Name == name && k != kinds.IstioGateway
		}); kind != nil {
			version = schema.GroupVersion{Group: kind.Group(), Version: kind.Versions[0]}.String()
			if kind.ClusterScoped {
				namespace = ""
			}
		}
		switch name {
		case "IstioGateway":
			name, version = "Gateway", "networking.istio.io/v1"
		case "ConfigMap":
			field = "data"
		}
		return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%sname: %s, %s}, %s: %s}", version, name,
			namespace, part[3], part[4], field, part[5])
	}))
}

// secret is a line of a case: Secret [NAMESPACE/]NAME: HOST. It stands for a certificate that is its own CA.
var secret = regexp.MustCompile(`(?m)^Secret (?:([\w-]+)/)?([\w-]+): (.*)$`)

func withSecrets(t *testing.T, text []byte) []byte {
	return secret.ReplaceAllFunc(text, func(line []byte) []byte {
		part := secret.FindStringSubmatch(string(line))
		certificate, key := certtest.SelfSigned(t, part[3])
		return fmt.Appendf(nil, "---\n{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, "+
			"stringData: {tls.crt: %[3]q, ca.crt: %[3]q, tls.key: %q}}", cmp.Or(part[1], "shop"), part[2],
			certificate, key)
	})
}

func open(t testing.TB, files simulate.Files) *simulate.World {
	t.Helper()
	w, err := simulate.FromFiles(t.Context(),
		simulate.Options{Install: model.DefaultInstall(), Namespace: "shop"}, files)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func analyzed(t testing.TB, w *simulate.World) []report.Message {
	t.Helper()
	extras, err := w.ReadExtras(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return analyze.Analyze(w, extras)
}

func TestEachCodeHasASectionInTheManual(t *testing.T) {
	source, err := os.ReadFile("../../../../internal/diag/code.go")
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../../../../docs/reference/analyze.md")
	if err != nil {
		t.Fatal(err)
	}
	var codes, sections []string
	for _, match := range regexp.MustCompile(`Code = "(\w+)"`).FindAllSubmatch(source, -1) {
		codes = append(codes, string(match[1]))
	}
	for _, match := range regexp.MustCompile(`(?m)^### ([A-Z]{3}\d{4})$`).FindAllSubmatch(page, -1) {
		sections = append(sections, string(match[1]))
	}
	if len(codes) == 0 || !slices.Equal(codes, sections) {
		t.Errorf("the codes are %v, and the page has %v", codes, sections)
	}
}
