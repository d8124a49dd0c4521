package entries_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	api "github.com/mizzen-mesh/mizzen/pkg/workloadapi"
)

// entry is a ServiceEntry, with further fields of its spec, that stores addresses for its one host.
func entry(namespace, name, host, more string, stored ...string) string {
	var status []string
	for _, ip := range stored {
		status = append(status, fmt.Sprintf("{host: '%s', value: '%s'}", host, ip))
	}
	return fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {namespace: %s, name: %s},
  spec: {hosts: ['%s'], %s}, status: {addresses: [%s]}}`, namespace, name, host, more, strings.Join(status, ", "))
}

const static = "resolution: STATIC"

func vips(m *meshtest.Mesh, name string) (ips []string) {
	for _, address := range m.Address(name).GetService().GetAddresses() {
		ip, _ := netip.AddrFromSlice(address.GetAddress())
		ips = append(ips, ip.String())
	}
	return ips
}

func TestWhichHostsGetAutomaticVIPs(t *testing.T) {
	for _, c := range []struct {
		host, spec string
		stored     []string
		want       string
	}{
		// A folder stores nothing, so these first choices have to stay as they are.
		{"db.example.com", static, nil, "240.240.191.226 2001:2::bfe2"},
		{"db.example.com", static, []string{"nonsense", "100.64.0.1", "100.64.0.2"}, "100.64.0.1 2001:2::bfe2"},
		{"db.example.com", "resolution: NONE", []string{"240.240.0.1"}, ""},
		{"db.example.com", static + ", addresses: [192.0.2.1]", []string{"240.240.0.1"}, "192.0.2.1"},
		{"*.example.com", static, []string{"240.240.0.1"}, ""},
		{"*.example.com", "resolution: DYNAMIC_DNS", []string{"2001:2::1", "240.240.0.1"}, "240.240.0.1 2001:2::1"},
	} {
		m := meshtest.New(t, entry("shop", "db", c.host, c.spec, c.stored...))
		if got := strings.Join(vips(m, "shop/"+c.host), " "); got != c.want {
			t.Errorf("%s with %s, storing %v: got %q, want %q", c.host, c.spec, c.stored, got, c.want)
		}
	}
}

func TestAutomaticVIPsAvoidAServicesAddress(t *testing.T) {
	m := meshtest.New(t, entry("shop", "db", "db.example.com", static, "240.240.191.226"),
		"{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 240.240.191.226, ports: "+
			"[{port: 80}]}}")
	if got := vips(m, "shop/db.example.com")[0]; got != "240.240.192.226" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyItsOwnNamespaceCanTakeAStoredVIP(t *testing.T) {
	for _, c := range []struct{ rival, stored, wantHolder, wantRival string }{
		{"other", "240.240.0.9", "240.240.0.9", "192.0.2.1"},
		{"shop", "240.240.0.9", "240.240.191.226", "240.240.0.9 192.0.2.1"},
		{"other", "10.0.0.9", "240.240.191.226", "10.0.0.9 192.0.2.1"},
	} {
		// The older, by name.
		rival := entry(c.rival, "a", "rival.example.com", static+", addresses: ["+c.stored+"/32, 192.0.2.1]")
		m := meshtest.New(t, rival, entry("shop", "db", "db.example.com", static, c.stored))
		ofRival := func() string { return strings.Join(vips(m, c.rival+"/rival.example.com"), " ") }
		refused := m.Warned(c.rival+"/a", "automatic address of ServiceEntry shop/db")
		if got := vips(m, "shop/db.example.com")[0]; got != c.wantHolder || ofRival() != c.wantRival ||
			refused != (got == c.stored) {
			t.Errorf("%+v: the holder has %s and its rival %s, with the warnings %q", c, got, ofRival(), m.Warnings)
		}
		if m.Become(rival); ofRival() != c.stored+" 192.0.2.1" {
			t.Errorf("%+v: once the holder has gone, its rival has %s", c, ofRival())
		}
	}
}

func TestHostsThatHashAlikeGetDifferentVIPs(t *testing.T) {
	var hosts []string
	for i := range 2000 { // Some 30 pairs start at the same address.
		hosts = append(hosts, fmt.Sprint("h", i))
	}
	m, given := meshtest.New(t, entry("shop", "all", strings.Join(hosts, "', '"), static)), map[string]bool{}
	for _, host := range hosts {
		for _, ip := range vips(m, "shop/"+host) {
			given[ip] = true
		}
	}
	if len(given) != 2*len(hosts) {
		t.Errorf("%d hosts have %d addresses", len(hosts), len(given))
	}
}

func TestAFullLaneIsReported(t *testing.T) {
	var taken []string
	for i := range 256 {
		taken = append(taken, fmt.Sprintf("240.240.%d.226", i))
	}
	m := meshtest.New(t, entry("shop", "db", "db.example.com", static),
		entry("shop", "all", "all.example.com", "addresses: ["+strings.Join(taken, ", ")+"]"))
	if got := vips(m, "shop/db.example.com"); len(got) != 1 || !m.Warned("shop/db", "could not be allocated") {
		t.Errorf("got %v, with the warnings %q", got, m.Warnings)
	}
}

// Entries here compete for a few addresses: by storing them, by naming them, and by starting their search there.
func TestAutomaticVIPsNeverCollide(t *testing.T) {
	var many []string
	for i := range 1000 {
		many = append(many, fmt.Sprint("h", i))
	}
	m := meshtest.New(t, entry("shop", "all", strings.Join(many, "', '"), static))
	var hosts, contested []string
	for _, host := range many {
		if ips := vips(m, "shop/"+host); strings.HasSuffix(ips[0], ".7") {
			hosts, contested = append(hosts, host), append(contested, ips...)
		}
	}
	if len(hosts) < 3 {
		t.Fatalf("only %v share a lane", hosts)
	}

	proptest.Check(t, func(t *rapid.T) {
		m, documents := meshtest.New(t), map[string]string{}
		for range 6 {
			host, addresses := rapid.SampledFrom(hosts).
				Draw(t, "host"), rapid.SliceOfN(rapid.SampledFrom(contested), 0, 2).Draw(t, "addresses")
			switch rapid.IntRange(0, 4).Draw(t, "action") {
			case 0:
				delete(documents, host)
			case 1:
				documents[host] = entry(proptest.OneOf(t, "shop", "other"), host, host,
					static+", addresses: ['"+rapid.SampledFrom(contested).Draw(t, "own")+"']")
			default:
				documents[host] = entry("shop", host, host, static, addresses...)
			}
			m.Become(slices.Collect(maps.Values(documents))...)
		}
		if !maps.EqualFunc(m.Addresses, meshtest.New(t, slices.Collect(maps.Values(documents))...).Addresses,
			(*resource.Resource).Equal) {
			t.Fatal("a replica that starts now serves other addresses")
		}

		holders := map[string]int{}
		var automatic []string
		for host, document := range documents {
			for _, ip := range append(vips(m, "shop/"+host), vips(m, "other/"+host)...) {
				holders[ip]++
			}
			if !strings.Contains(document, static+", addresses") {
				automatic = append(automatic, host)
			}
		}
		slices.Sort(automatic)
		before := maps.Clone(m.Addresses)
		for _, host := range automatic {
			ips := vips(m, "shop/"+host)
			if len(ips) != 2 || holders[ips[0]] != 1 || holders[ips[1]] != 1 {
				t.Fatalf("%s has %v, and the holders are %v", host, ips, holders)
			}
			documents[host] = entry("shop", host, host, static, ips...)
			if m.Become(slices.Collect(maps.Values(documents))...); !maps.EqualFunc(m.Addresses, before,
				(*resource.Resource).Equal) {
				t.Fatalf("storing the addresses of %s moved some", host)
			}
		}
	})
}

func TestVisibility(t *testing.T) {
	namespace := func(name, labels string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {%s}}}", name, labels)
	}
	documents := []string{`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, data: {mesh: "serviceEntryVisibility: {
	  defaultVisibility: NAMESPACE, policies: [
	    {visibility: NONE, matchingRules: [{namespaceSelector: {matchLabels: {trust: low}}}]},
	    {visibility: PUBLIC, matchingRules: [{namespaceSelector: {matchLabels: {team: net}}}, {namespaceSelector: {matchExpressions: [{key: egress, operator: Exists}]}}]}]}"}}`,
		namespace("a", "team: net"), namespace("b", "team: net, egress: x, trust: low"),
		namespace("c", "team: net, egress: x"),
	}
	for _, name := range []string{"a", "b", "c"} {
		documents = append(documents,
			entry(name, "db", "db.example.com", "resolution: DNS, exportTo: ['*'], ports: [{name: tcp, number: 1}]"))
	}
	m := meshtest.New(t, documents...)
	if s := m.Address("a/db.example.com").GetService(); s.GetVisibility() != api.Service_NAMESPACE ||
		s.GetCanonical() || !m.Warned("a/db", "exportTo has no effect") {
		t.Errorf("a: %v, with the warnings %q", s, m.Warnings)
	}
	if s := m.Address("c/db.example.com").GetService(); s.GetVisibility() != api.Service_PUBLIC || !s.GetCanonical() ||
		m.Warned("c/db") {
		t.Errorf("c: %v, with the warnings %q", s, m.Warnings)
	}
	if len(m.Addresses) != 4 || !m.Warned("b/db", "NONE") {
		t.Errorf("b should be left out with its endpoint: %v, with the warnings %q",
			slices.Collect(maps.Keys(m.Addresses)), m.Warnings)
	}
}
