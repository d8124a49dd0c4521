package pilot

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// networking is the YAML of an Istio networking object in namespace shop. Meta is the inside of a flow mapping.
func networking(kind, meta, spec string) string {
	return fmt.Sprintf("{apiVersion: networking.istio.io/v1, kind: %s, metadata: {namespace: shop, %s}, spec: %s}",
		kind, meta, spec)
}

func dnsEntry(meta, host, more string) string {
	return networking("ServiceEntry", meta,
		fmt.Sprintf("{hosts: [%s], resolution: DNS, ports: [{name: tls, number: 443, protocol: TLS}], %s}", host, more))
}

// storedStatus is the status of a Service, a ServiceEntry or a WorkloadEntry.
type storedStatus struct {
	Conditions []struct{ Type, Status, Reason, Message string }
	Addresses  []struct{ Host, Value string }
}

func statusOf(t *testing.T, c *harness.Cluster, resource, name string) storedStatus {
	t.Helper()
	kind := schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: resource}
	if resource == "services" {
		kind.Group = ""
	}
	object, err := c.Dynamic.Resource(kind).Namespace("shop").Get(t.Context(), name, metav1.GetOptions{})
	must(t, err)
	text, err := object.MarshalJSON()
	must(t, err)
	var stored struct{ Status storedStatus }
	must(t, json.Unmarshal(text, &stored))
	return stored.Status
}

// awaitStatus waits until an object's conditions, each as "Type=Status Reason", are those given.
func awaitStatus(t *testing.T, c *harness.Cluster, resource, name string, want ...string) (status storedStatus) {
	t.Helper()
	eventually(t, func() error {
		status = statusOf(t, c, resource, name)
		var got []string
		for _, c := range status.Conditions {
			got = append(got, c.Type+"="+c.Status+" "+c.Reason)
		}
		return unless(slices.Equal(slices.Sorted(slices.Values(got)), want), "%s %s has %+v, want %q", resource, name,
			status, want)
	})
	return status
}

const entryAccepted = "ZtunnelAccepted=True Accepted"

func TestAutomaticVIPsAreStoredAndOutliveTheLeader(t *testing.T) {
	first := harness.OnCluster(t, harness.PlaneOptions{})
	c := first.Cluster
	_, err := first.Terminate()
	must(t, err)
	// As istiod leaves them, but that the younger entry has the older one's IPv4 address.
	stored := func(name, v6 string) string {
		return strings.TrimSuffix(dnsEntry("name: "+name, name+".example.com", ""), "}") +
			fmt.Sprintf(", status: {addresses: [{host: %s.example.com, value: 240.240.0.1}, {host: "+
				"%[1]s.example.com, value: '%s'}]}}", name, v6)
	}
	objects := []string{
		shop, stored("a", "2001:2::1"), stored("b", "2001:2::2"), dnsEntry("name: c", "c.example.com", ""),
	}
	first.Become(t, objects...)

	leader := harness.OnCluster(t, harness.PlaneOptions{})
	vips := func() (all []string) {
		for _, name := range []string{"a", "b", "c"} {
			for _, address := range awaitStatus(t, c, "serviceentries", name, entryAccepted).Addresses {
				all = append(all, address.Value)
			}
		}
		return all
	}
	before := vips()
	if len(slices.Compact(slices.Sorted(slices.Values(before)))) != 6 || before[0] != "240.240.0.1" ||
		before[1] != "2001:2::1" || before[3] != "2001:2::2" {
		t.Fatalf("the addresses are %q: want six that differ, and those that were stored first kept", before)
	}
	harness.Watch(t, leader.XDS, nil).Has(t, before...)
	eventually(t, func() error {
		events, err := c.Typed.CoreV1().Events("shop").
			List(t.Context(), metav1.ListOptions{FieldSelector: "reason=AddressReplaced,involvedObject.name=b"})
		must(t, err)
		return unless(len(events.Items) > 0 && strings.Contains(events.Items[0].Message,
			"from 240.240.0.1 to "+before[2]), "the renumbered entry has the Events %v", events.Items)
	})

	_, err = leader.Terminate()
	must(t, err)
	next := harness.OnCluster(t, harness.PlaneOptions{})
	next.Become(t, append(objects, dnsEntry("name: d", "d.example.com", ""))...)
	if added := awaitStatus(t, c, "serviceentries", "d", entryAccepted).Addresses; len(added) != 2 ||
		slices.Contains(before, added[0].Value) {
		t.Errorf("the next leader gave out %v, beside %q", added, before)
	}
	if after := vips(); !slices.Equal(before, after) {
		t.Errorf("the addresses changed from %q to %q", before, after)
	}

	objects[3] = dnsEntry("name: c", "c.example.com", "addresses: [192.0.2.1]")
	next.Become(t, objects...)
	eventually(t, func() error {
		left := statusOf(t, c, "serviceentries", "c").Addresses
		return unless(len(left) == 0, "an entry with an address of its own still stores %v", left)
	})
}

func TestEntryStatusSaysWhatIsNotServed(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	loser := dnsEntry("name: b", "db.example.com", "")
	m.Become(t, shop, dnsEntry("name: a", "db.example.com", "exportTo: [.]"), loser,
		dnsEntry("name: typo", "typo.example.com", "addresses: [192.0.2.300]"),
		networking("WorkloadEntry", "name: vm", "{address: 192.0.2.300, labels: {app: web}}"), webService)
	for _, row := range [][4]string{
		{"serviceentries", "a", "ZtunnelAccepted=True UnsupportedValue", "exportTo has no effect"},
		{"serviceentries", "b", "ZtunnelAccepted=False HostConflict", "ServiceEntry shop/a has it"},
		{"serviceentries", "typo", "ZtunnelAccepted=False InvalidValue", `spec.addresses[0]: "192.0.2.300"`},
		{"workloadentries", "vm", "ZtunnelAccepted=False InvalidValue", `spec.address: "192.0.2.300"`},
	} {
		if message := awaitStatus(t, m.Cluster, row[0], row[1],
			row[2]).Conditions[0].Message; !strings.Contains(message, row[3]) {
			t.Errorf("%s says %q, want %q in it", row[1], message, row[3])
		}
	}
	m.Become(t, shop, loser, harness.MeshSettings("serviceEntryVisibility: {defaultVisibility: NAMESPACE}"))
	awaitStatus(t, m.Cluster, "serviceentries", "b", entryAccepted, "istio.io/VisibilityApplied=True Namespace")
	harness.Watch(t, m.XDS, nil).Has(t, "ServiceEntry/shop/b/db.example.com", `"visibility":"NAMESPACE"`)
}

func TestFailedBindingsShowInStatusAndEvents(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	c := m.Cluster
	objects := []string{
		harness.Namespace("shop", "istio.io/use-waypoint: gate"), webService,
		dnsEntry("name: db", "db.example.com", ""),
		networking("WorkloadEntry", "name: vm", "{address: 192.0.2.1, labels: {app: web}}"),
		harness.Pod{Name: "own", Labels: "istio.io/use-waypoint: gate"}.YAML(),
	}
	m.Become(t, objects...)
	const failed, bound = "istio.io/WaypointBound=False WaypointIsNotReady",
		"istio.io/WaypointBound=True WaypointAccepted"
	awaitStatus(t, c, "services", "web", failed)
	awaitStatus(t, c, "serviceentries", "db", entryAccepted, failed)
	awaitStatus(t, c, "workloadentries", "vm", entryAccepted, failed)
	for _, about := range []string{"Namespace/shop", "Service/web", "ServiceEntry/db", "WorkloadEntry/vm", "Pod/own"} {
		kind, name, _ := strings.Cut(about, "/")
		eventually(t, func() error {
			events, err := c.Typed.CoreV1().Events("shop").List(t.Context(), metav1.ListOptions{
				FieldSelector: "type=Warning,reason=WaypointIsNotReady,involvedObject.kind=" + kind +
					",involvedObject.name=" + name,
			})
			must(t, err)
			return unless(len(events.Items) > 0, "no Event on %s", about)
		})
	}

	objects = append(objects,
		`{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: gate, namespace: shop, labels: {istio.io/waypoint-for: all}},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}, status: {addresses: [{value: 10.96.0.99}]}}`)
	m.Become(t, objects...)
	awaitStatus(t, c, "services", "web", bound)
	awaitStatus(t, c, "serviceentries", "db", entryAccepted, bound)
	awaitStatus(t, c, "workloadentries", "vm", entryAccepted, bound)

	objects[0] = shop
	m.Become(t, objects...)
	awaitStatus(t, c, "services", "web")
	awaitStatus(t, c, "serviceentries", "db", entryAccepted)
	awaitStatus(t, c, "workloadentries", "vm", entryAccepted)
	if log := m.Log(); strings.Contains(log, "cannot write") {
		t.Errorf("a write failed:\n%s", log)
	}
}

func TestStockZtunnelResolvesAnEntryToItsAutomaticVIP(t *testing.T) {
	harness.Peer(t, "ZTUNNEL_BIN")
	network := harness.NewNetwork(t)
	client, database := network.Host(t, "10.1.0.2"), network.Host(t, "192.0.2.1")
	database.Greet(t, 15432, "hello")
	m := harness.OnCluster(t, harness.PlaneOptions{})
	own := ztunnelPod("node-a")
	m.Become(t, shop, harness.ServiceAccount("istio-system", "ztunnel"), own.YAML(),
		harness.Pod{Name: "client", App: "client", IPs: []string{client.IP}}.YAML(),
		networking("ServiceEntry", "name: db",
			"{hosts: [db.example.com], resolution: STATIC, ports: [{name: tcp, number: 5432, targetPort: 15432}], "+
				"endpoints: [{address: 192.0.2.1}]}"))
	stored := awaitStatus(t, m.Cluster, "serviceentries", "db", entryAccepted).Addresses
	z := harness.StartZtunnel(t, harness.ZtunnelOptions{
		Plane: m.Plane, Roots: m.Cluster.Roots(t), Pod: own.Name, Node: own.Node,
		Token: m.Cluster.Token(t, "istio-system", "ztunnel", own.Name, "istio-ca"),
	})
	z.Enrol(t, client, "shop", "client", "client")

	// Nothing is at the name server's address: the query is captured.
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return client.Dial("udp", "10.96.0.53:53")
	}}
	var found []netip.Addr
	eventually(t, func() (err error) {
		found, err = resolver.LookupNetIP(t.Context(), "ip4", "db.example.com.")
		return err
	})
	t.Logf("status.addresses: %v; ztunnel's DNS proxy: %v", stored, found)
	if len(found) != 1 || found[0].String() != stored[0].Value {
		t.Fatal("the two differ")
	}
	answers(t, "client", client, stored[0].Value+":5432", "hello")
}
