package istioapi

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/source/manifest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

type discoveryFixture struct {
	*testing.T
	in  *model.Inputs
	all *Authentications
}

func newDiscoveryFixture(t *testing.T) discoveryFixture {
	in := model.NewInputs()
	f := discoveryFixture{t, in, NewAuthentications(in, settings.New(in, model.DefaultInstall()))}
	manifest.Clear(in)
	return f
}

func (f discoveryFixture) add(namespace, name string, year int, rule string) {
	file, err := manifest.Parse("a.yaml", fmt.Appendf(nil, `{apiVersion: security.istio.io/v1, kind: %s,
  metadata: {namespace: %s, name: %s, creationTimestamp: "%d-01-01T00:00:00Z"}, spec: {jwtRules: [%s]}}`,
		KindAuthentication, namespace, name, year, rule), model.DefaultInstall())
	if err != nil {
		f.Fatal(err)
	}
	file.Objects[0].Set(f.in)
}

// expect checks where the keys of an object's rule come from, its diagnostic, and how many issuers are wanted.
func (f discoveryFixture) expect(namespace, name, keys, message string, wanted int) {
	f.Helper()
	f.in.Graph.Flush()
	f.in.Graph.Read(func(ctx *krt.Context) {
		a, _ := f.all.Fetch(ctx, model.Key{Namespace: namespace, Name: name})
		got := map[string]string{noKey: "none", awaitedKey: "awaited"}[a.Rules[0].Keys]
		if remote := a.Rules[0].Remote; remote != nil {
			got += fmt.Sprint(remote.URL, " ", remote.Timeout)
		}
		if got != keys || message == "" != (len(a.Diagnostics) == 0) ||
			!strings.Contains(fmt.Sprint(a.Diagnostics), message) {
			f.Errorf("got %q with %v, want %q with %q", got, a.Diagnostics, keys, message)
		}
		if got := len(maps.Collect(f.all.WantedIssuers.All(ctx))); got != wanted {
			f.Errorf("%d issuers are wanted, and not %d", got, wanted)
		}
	})
}

func TestARuleWithNoKeysFollowsDiscovery(t *testing.T) {
	const issuer, url = "https://login.example", "https://keys.example/jwks"
	f := newDiscoveryFixture(t)
	f.add("shop", "name", 2026, `{issuer: "http://login.example"}`)
	f.expect("shop", "name", "none", "is not an https URL", 0)
	f.add("shop", "login", 2026, `{issuer: "`+issuer+`", timeout: 2s}`)
	f.expect("shop", "login", "awaited", "", 1)
	for _, step := range []struct {
		found         model.Issuer
		keys, message string
	}{
		{model.Issuer{Fault: "it is down"}, "none", "since it is down. The tokens of this issuer are refused."},
		{model.Issuer{KeysURL: url}, url + " 2s", ""},
		{model.Issuer{KeysURL: url, Fault: "it is down"}, url + " 2s", "is still used"},
		{model.Issuer{KeysURL: "https://169.254.169.254"}, "none", "its jwks_uri names a link-local address"},
	} {
		f.in.Issuers.Set(issuer, step.found)
		f.expect("shop", "login", step.keys, step.message, 1)
	}
}

func TestEachNamespaceHasALimitOfDiscoveredIssuers(t *testing.T) {
	f := newDiscoveryFixture(t)
	for i := range limit.DiscoveredIssuers {
		f.add("greedy", fmt.Sprint("old-", i), 2020, fmt.Sprintf(`{issuer: "https://login.example/%d"}`, i))
	}
	f.add("greedy", "a-new", 2026, `{issuer: "https://login.example"}`)
	f.expect("greedy", "a-new", "none", "past the limit", limit.DiscoveredIssuers)
	f.add("shop", "login", 2026, `{issuer: "https://login.example"}`)
	f.expect("shop", "login", "awaited", "", limit.DiscoveredIssuers+1)
	f.in.RequestAuthentications.Delete(model.Key{Namespace: "greedy", Name: "old-0"})
	f.expect("greedy", "a-new", "awaited", "", limit.DiscoveredIssuers)
}
