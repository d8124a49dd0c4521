//go:build compat

package compat

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// edit replaces one piece of a file. want is what the check must then report.
type edit struct {
	file, old, new string
	want           []string
}

// editFirstRelease makes the edits to the first release, whose text never changes, and returns what the check reports.
func editFirstRelease(t *testing.T, edits ...edit) ([]string, error) {
	t.Helper()
	release := surfaceOf(t, releases(t)[0])
	edited := tree{dir: release.dir, overlay: map[string][]byte{}}
	for _, e := range edits {
		name := filepath.Join(release.dir, e.file)
		text, err := edited.readFile(name)
		must(t, err)
		if count := strings.Count(string(text), e.old); count != 1 {
			t.Fatalf("%s has %q %d times, want once", e.file, e.old, count)
		}
		edited.overlay[name] = []byte(strings.Replace(string(text), e.old, e.new, 1))
	}
	current, err := readSurface(edited)
	if err != nil {
		return nil, err
	}
	return release.breaks(t, current), nil
}

// All the edits are made together, since each version of the source takes seconds to build.
func TestEachKindOfBreakIsNamedAndAdditionsPass(t *testing.T) {
	const cli, server, agent, ztunnel = "istioctl/internal/cli/", "pilot/internal/server/", "cni/internal/agent/",
		"manifests/charts/ztunnel/"
	edits := []edit{
		// Removals.
		{"pilot/mesh/mesh.go", "func Translate(", "func Derive(", []string{"Go API: ./pilot/mesh.Translate: removed"}},
		{cli + "inspect.go", "mesh.Translate(", "mesh.Derive(", nil},
		{cli + "root.go", ", checkCommand(target)", "", []string{"istioctl experimental: command check was removed"}},
		{cli + "proxystatus.go", `[]string{"ps"}`, "nil", []string{"istioctl: command proxy-status lost its alias ps"}},
		{cli + "lifecycle.go",
			`cmd.Flags().BoolVar(&l.input.force, "force", false, "go on in spite of refusals")`,
			"", []string{"istioctl rollback: flag --force was removed"}},
		{cli + "ca.go", `"skip-confirmation", "y"`, `"skip-confirmation", ""`,
			[]string{"istioctl experimental ca rotate: flag --skip-confirmation lost its shorthand -y"}},
		// It is hidden.
		{server + "options.go", ` "vklog",`, "", []string{"pilot-discovery discovery: flag --vklog was removed"}},
		{server + "options.go", `env.text("ROOT_CA_DIR", "etc/cacerts")`, `"etc/cacerts"`,
			[]string{"pilot-discovery: environment variable ROOT_CA_DIR is no longer read"}},
		{agent + "settings.go", `f.Uint16Var(&s.statePort`, `flags.Uint16Var(&s.statePort`,
			[]string{"install-cni: environment variable STATE_PORT is no longer read"}},
		{agent + "http.go", `"GET /healthz"`, `"GET /livez"`, []string{"install-cni: route GET /healthz was removed"}},
		{"pilot/internal/debug/debug.go", `add("/debug/podcache"`, `add("/debug/pods"`,
			[]string{"pilot-discovery: route GET /debug/podcache was removed"}},
		{server + "metrics.go", `"pilot_services"`, `"mizzen_services"`,
			[]string{"pilot-discovery: metric pilot_services was removed"}},
		{agent + "reporter.go", `"mizzen_cni_repairs_total"`, `"mizzen_cni_fixes_total"`,
			[]string{"install-cni: metric mizzen_cni_repairs_total was removed"}},
		{agent + "http.go", `prometheus.Labels{"state":`, `prometheus.Labels{"phase":`,
			[]string{"install-cni: metric mizzen_cni_pods lost its label state"}},
		{"pilot/internal/webhook/webhook.go", `refused."}, []string{"kind"}`, `refused."}, []string{"type"}`,
			[]string{"pilot-discovery: metric galley_validation_failed lost its label kind"}},
		{ztunnel + "values.yaml", "dnsPolicy: \"\"\n", "", []string{"chart ztunnel: value dnsPolicy was removed"}},
		{ztunnel + "templates/daemonset.yaml", ` "dnsPolicy" "dnsConfig"`, "",
			[]string{"chart ztunnel: value dnsConfig no longer has an effect"}},

		// Incompatible changes.
		{"pilot/mesh/explain.go", "Warnings() []string", "Warnings(...int) []string",
			[]string{"Go API: ./pilot/mesh.(*Mesh).Warnings: changed from func() []string to func(...int) []string"}},
		{cli + "lifecycle.go", `Bool("verify", false, "")`, `String("verify", "", "")`, []string{
			"istioctl install: flag --verify changed from bool to string",
			"istioctl upgrade: flag --verify changed from bool to string",
		}},
		{server + "metrics.go", "NewCounterFunc(prometheus.CounterOpts", "NewGaugeFunc(prometheus.GaugeOpts",
			[]string{"pilot-discovery: metric mizzen_api_server_relists_total changed from counter to gauge"}},
		{ztunnel + "values.yaml", "logLevel: info", "logLevel: warn", nil},
		{ztunnel + "templates/rbac.yaml", "kind: ServiceAccount\n",
			"kind: ServiceAccount\n" + `{{ if eq .Values.logLevel "info" }}{{ fail "too much" }}{{ end }}`, []string{
				"chart ztunnel: the release's values.yaml is refused: execution error at " +
					"(ztunnel/templates/rbac.yaml:4:38): too much",
			}},

		// Additions, besides the new names above.
		{cli + "lifecycle.go", `Use: "uninstall",`, `Use: "remove", Aliases: []string{"uninstall"},`, nil},
		{cli + "lifecycle.go", `Flags().Bool("purge", `, `Flags().BoolP("purge", "p", `, nil},
		{cli + "root.go", "target := newTarget(cmd)",
			`target := newTarget(cmd); cmd.PersistentFlags().Bool("new", false, ""); cmd.AddCommand(group("new", ""))`,
			nil},
		{server + "metrics.go", `"component": "pilot",`, `"component": "pilot", "new": "",`, nil},
		{ztunnel + "values.yaml", "dnsConfig: {}", "dnsConfig: {}\nnew: true", nil},
	}
	var want []string
	for _, e := range edits {
		want = append(want, e.want...)
	}
	slices.Sort(want)
	found, err := editFirstRelease(t, edits...)
	must(t, err)
	if diff := cmp.Diff(want, found); diff != "" {
		t.Errorf("the breaks (-want +found):\n%s", diff)
	}
}

// A name that was passed over today would be unprotected once it is released.
func TestANameThatCannotBeReadIsAnError(t *testing.T) {
	_, err := editFirstRelease(t,
		edit{file: "cni/internal/agent/http.go", old: `"GET /pods"`, new: `fmt.Sprint("GET /pods")`},
		edit{file: "pilot/internal/server/metrics.go", old: `"pilot_services"`, new: `version.Get().Tag`},
		edit{file: "istioctl/internal/cli/progress.go", old: `os.Getenv("TERM")`, new: `os.Getenv(file.Name())`},
	)
	for _, want := range []string{
		`cni/internal/agent/http.go:35: cannot read this route or metric: fmt.Sprint("GET /pods") is not a constant string`,
		"pilot/internal/server/metrics.go:39: cannot read this route or metric: " +
			"version.Get().Tag is not a constant string",
		"istioctl/internal/cli/progress.go:28: cannot tell which variable this reads",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
