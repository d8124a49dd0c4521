package pilot

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// tenantCallers has a caller of a guest of the waypoint, and one of the waypoint's own namespace.
var tenantCallers = map[string]string{"mall": "mallory", "shop": "alice"}

func roadObjects(roads []road, more ...string) []string {
	objects := slices.Concat(bankObjects(), more)
	for _, r := range roads {
		objects = append(objects, r.objects...)
	}
	return objects
}

func (r road) port() uint16 {
	if r.name == "passthrough-pod" {
		return 8080
	}
	return 80
}

// judge holds can-reach to a road's outcome: that a server answers, or none.
func (r road) judge(t *testing.T, m *mesh.Mesh, source, server string) {
	t.Helper()
	answer, err := m.CanReach(report.Query{
		Source: source, Destination: r.address, Port: r.port(), Method: "GET", Path: "/",
		Headers: map[string]string{"host": cmp.Or(r.host, r.address)},
	})
	must(t, err)
	want := report.Allowed
	if server == "" && r.unsure {
		want = report.Unknown
	} else if server == "" {
		want = report.Refused
	}
	if answer.Verdict != want {
		t.Errorf("%s, %s: can-reach says %s (%s %s), want %s", source, r.name, answer.Verdict, answer.Reason,
			answer.When, want)
	}
}

// TestCanReachKeepsTenantsApart needs no proxy. TestTenantsOfAWaypointStayApart holds the same outcomes to real ones.
func TestCanReachKeepsTenantsApart(t *testing.T) {
	t.Parallel()
	base := (&harness.WaypointBed{}).Documents()
	for _, pod := range slices.Concat(bankServers,
		[]harness.Pod{teller, mallory, {Name: "alice", App: "alice", IPs: []string{"10.1.1.1"}}}) {
		base = append(base, pod.YAML())
	}
	open := func(objects []string) *mesh.Mesh {
		file := filepath.Join(t.TempDir(), "mesh.yaml")
		harness.WriteFile(t, file, harness.Documents(slices.Concat(base, objects)...))
		m, err := mesh.Open(t.Context(), report.Scope{}, mesh.Options{Paths: []string{file}})
		must(t, err)
		return m
	}
	for tenant, caller := range tenantCallers {
		roads := tenantRoads(tenant)
		closed, granted := open(roadObjects(roads)), open(roadObjects(roads, bankGrant(tenant)))
		for _, r := range roads {
			r.judge(t, closed, "pod/"+caller+"."+tenant, r.server)
			r.judge(t, granted, "pod/"+caller+"."+tenant, r.granted)
		}
		road{name: "bank's own call", address: vaultVIP}.judge(t, closed, "pod/teller.bank", "vault")
		messages, _, err := closed.Analyze(t.Context())
		must(t, err)
		if text := fmt.Sprint(messages); !strings.Contains(text,
			"spec.subjectAltNames[0] is another namespace's identity, which needs a ReferenceGrant") {
			t.Errorf("analyze says %s", text)
		}
	}
}

func TestAWaypointsRefusalsShowInStatus(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	objects := append((&harness.WaypointBed{}).Documents(), harness.Namespace("bank", ""), bankServers[0].YAML())
	for _, r := range tenantRoads("shop") {
		if r.name == "entry-identity" || r.name == "slice-target" {
			objects = append(objects,
				strings.ReplaceAll(harness.Documents(r.objects...), "clusterIP: 198.51.100.", "clusterIP: 10.96.0."))
		}
	}
	await := func(refused bool) {
		for resource, name := range map[string]string{"serviceentries": "entry-identity", "services": "slice-target"} {
			eventually(t, func() error {
				status := fmt.Sprint(statusOf(t, m.Cluster, resource, name))
				return unless(strings.Contains(status, "Traffic passes through") &&
					strings.Contains(status, `to ServiceAccount "vault"`) == refused, "%s has the status %s", name,
					status)
			})
		}
	}
	m.Become(t, objects...)
	await(true)
	m.AwaitLog(t, "Service shop/slice-target", "is shared by several namespaces")
	m.Become(t, append(objects, bankGrant("shop"))...)
	await(false)
}

// tenancy is the storefront with the pods of bank and mall.
type tenancy struct {
	*storefront
	teller  shopper
	callers map[string]shopper
	bank    []*echoServer
	outside *harness.Netns
	rounds  int
}

func newTenancy(t *testing.T) *tenancy {
	s := &tenancy{storefront: newStorefront(t)}
	s.pods = slices.Concat(s.pods, bankServers, []harness.Pod{teller, mallory})
	s.outside = s.Network.Host(t, outsideIP)
	serveEcho(t, s.outside, "outside")
	serveEcho(t, s.Network.Host(t, unlistedIP), "unlisted")
	serveEcho(t, s.Envoy.Netns, "local")
	serveNames(t, s.storefront,
		map[string]string{"outside": outsideIP, "vault": "10.1.0.5", "10-1-0-5": "10.1.0.5", "loopback": "127.0.0.1"})
	s.serve(bankObjects())
	for _, pod := range bankServers {
		s.bank = append(s.bank, serveEcho(t, s.Run(pod), pod.Name))
	}
	s.teller = newShopper(t, "teller", s.Run(teller))
	s.callers = map[string]shopper{"shop": s.alice, "mall": newShopper(t, "mallory", s.Run(mallory))}
	return s
}

// serve returns once every proxy has the objects. It drops the callers' connections, which would keep their old chains.
func (s *tenancy) serve(objects []string) *mesh.Mesh {
	s.rounds++
	m := s.round(s.rounds, objects)
	for _, caller := range s.callers {
		caller.client.CloseIdleConnections()
	}
	return m
}

// seenByBank counts the requests for a path at all its pods.
func (s *tenancy) seenByBank(path string) (sum int) {
	for _, server := range s.bank {
		sum += server.count(path)
	}
	return sum
}

func answeredBy(server string) string { return `^200 .*Server=istio-envoy \| ` + server + " " }

func TestTenantsOfAWaypointStayApart(t *testing.T) {
	t.Parallel()
	s := newTenancy(t)
	for tenant, caller := range s.callers {
		roads := tenantRoads(tenant)
		try := func(m *mesh.Mesh, phase string, serverOf func(road) string) {
			for _, r := range roads {
				s.teller.gets("GET http://198.51.100.250/", answeredBy("unready"))
				request := fmt.Sprintf("GET http://%s:%d/%s/%s/%s Host=%s", r.address, r.port(), tenant, phase, r.name,
					cmp.Or(r.host, r.address))
				switch server := serverOf(r); {
				case server != "":
					caller.gets(request, answeredBy(server))
				case r.name == "passthrough-pod":
					// ztunnel knows the pod, and calls it under the caller's own identity.
					caller.getsNow(request, `^failed`)
				default:
					caller.gets(request, `^(403|500|503) .*Server=istio-envoy`)
				}
				r.judge(t, m, "pod/"+caller.name+"."+tenant, serverOf(r))
			}
			s.teller.client.CloseIdleConnections()
			s.teller.getsNow("GET http://"+vaultVIP+"/", answeredBy("vault"))
		}
		refused := s.stat(`connect_originate.*ssl\.fail_verify_san`)
		try(s.serve(roadObjects(roads)), "closed", func(r road) string { return r.server })
		if s.stat(`connect_originate.*ssl\.fail_verify_san`) == refused {
			t.Error("no tunnel was refused for its server's identity")
		}
		try(s.serve(roadObjects(roads, bankGrant(tenant))), "granted", func(r road) string { return r.granted })
		for _, mirror := range []string{"mirror", "mirror-slice"} {
			eventually(t, func() error {
				return unless(s.seenByBank("/"+tenant+"/granted/"+mirror) > 0, "%s: bank has had no copy from %s",
					tenant, mirror)
			})
		}
		for _, r := range roads {
			if seen := s.seenByBank("/" + tenant + "/closed/" + r.name); seen > 0 {
				t.Errorf("%s, %s: bank has had %d requests", tenant, r.name, seen)
			}
		}
		s.serve(bankObjects())
	}
}

func TestAGuestBorrowsNothingElseOfAWaypoint(t *testing.T) {
	t.Parallel()
	s := newTenancy(t)
	guest := s.callers["mall"]
	static := func(address string) string { return "resolution: STATIC, endpoints: [{address: " + address + "}]" }

	t.Log("a jwksUri")
	keys := append(bankObjects(), tenantEntry("mall", "keyed", "", "198.51.100.1", static(outsideIP)),
		harness.Security("RequestAuthentication", "mall", "keys",
			`{targetRefs: [{group: networking.istio.io, kind: ServiceEntry, name: keyed}], jwtRules: [{issuer: a, jwksUri: "http://vault.bank.svc/not-keys"}]}`))
	encode := base64.RawURLEncoding.EncodeToString
	withToken := "GET http://198.51.100.1/ Authorization=Bearer:" + encode([]byte(`{"alg":"RS256"}`)) + "." +
		encode([]byte(`{"iss":"a"}`)) + ".AAAA"
	s.serve(keys)
	if guest.gets(withToken, `^401 .*fetch`); s.seenByBank("/not-keys") > 0 {
		t.Error("the waypoint has asked bank for a path of mall's choice")
	}
	s.serve(append(keys, bankGrant("mall")))
	eventually(t, func() error {
		return unless(guest.send(withToken) != "" && s.seenByBank("/not-keys") > 0,
			"the waypoint has not asked bank, in spite of the grant")
	})

	t.Log("a client certificate")
	secure := &httptest.Server{Listener: s.outside.Listen(t, ":8443"),
		TLS: &tls.Config{ClientAuth: tls.RequireAnyClientCert}, Config: &http.Server{
			Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "partner ") }),
		}}
	secure.StartTLS()
	defer secure.Close()
	chain, key, err := cert.GenerateSelfSignedCertKey("shop", nil, nil)
	must(t, err)
	files := t.TempDir()
	harness.WriteFile(t, files+"/chain.pem", string(chain))
	harness.WriteFile(t, files+"/key.pem", string(key))
	rule := networking("DestinationRule", "name: partner", fmt.Sprintf(
		"{host: partner.example, trafficPolicy: {tls: {mode: MUTUAL, insecureSkipVerify: true, clientCertificate: "+
			"%[1]s/chain.pem, privateKey: %[1]s/key.pem}}}", files))
	partner := append(bankObjects(),
		tenantEntry("mall", "partner", "", "198.51.100.2", static(outsideIP+", ports: {http: 8443}")))
	for _, author := range []string{"mall", "shop"} {
		s.serve(append(partner, inNamespace(author, rule)))
		guest.getsNow("GET http://198.51.100.2/", `^503 .*no healthy upstream`)
	}
	s.serve(append(partner, rule,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {namespace: shop, name: partner},
  spec: {from: [{group: networking.istio.io, kind: ServiceEntry, namespace: mall}], to: [{group: networking.istio.io, kind: DestinationRule, name: partner}]}}`))
	guest.gets("GET http://198.51.100.2/", answeredBy("partner"))

	t.Log("a wildcard whose names lead to loopback")
	roads := slices.DeleteFunc(tenantRoads("mall"), func(r road) bool { return r.name != "wildcard-outside" })
	s.serve(roadObjects(roads))
	guest.gets("GET http://"+roads[0].address+"/ Host=outside.example.com", answeredBy("outside"))
	guest.getsNow("GET http://"+roads[0].address+"/ Host=loopback.example.com", `^503`)

	t.Log("the addresses of another's entries, where the names make bank's the older")
	m := s.serve(append(bankObjects(),
		tenantEntry("bank", "same", "", "198.51.100.3, 203.0.113.0/25", static(outsideIP)),
		tenantEntry("mall", "same", "", "198.51.100.3, 203.0.113.0/24", static(unlistedIP)),
		harness.Security("AuthorizationPolicy", "bank", "same",
			`{targetRefs: [{group: networking.istio.io, kind: ServiceEntry, name: same}], rules: [{from: [{source: {namespaces: [bank]}}]}]}`)))
	for _, address := range []string{"198.51.100.3", "203.0.113.1"} {
		s.teller.gets("GET http://"+address+"/", answeredBy("outside"))
		guest.getsNow("GET http://"+address+"/", answeredBy("unlisted"))
		s.alice.getsNow("GET http://"+address+"/", `^403`)
		for source, server := range map[string]string{
			"pod/teller.bank": "outside", "pod/mallory.mall": "unlisted", "pod/alice.shop": "",
		} {
			road{name: address, address: address}.judge(t, m, source, server)
		}
	}
}
