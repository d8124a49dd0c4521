package pilot

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func (d dice) l7Rule() string {
	return "{" + strings.Join(slices.DeleteFunc([]string{
		d.pick("", "from: [{source: {"+
			d.fields("principals: ["+d.pick("cluster.local/ns/shop/sa/alice", "'*/sa/bob'")+"]", "namespaces: [shop]",
				"ipBlocks: [10.1.1.2]", "remoteIpBlocks: [10.1.1.1, 192.0.2.0/24]")+"}}]"),
		d.pick("", "to: [{operation: {"+d.fields("methods: ["+d.pick("GET", "POST, PUT", "get", "'po*'")+"]",
			"paths: ["+d.pick("/admin", "'/admin*'", "'*/list'", "'/items/{*}'")+"]",
			"ports: ["+d.pick("'80'", "'8080', '90'")+"]", "hosts: ['*.Example.com']")+"}}]",
			"to: [{operation: {"+d.pick("paths", "notPaths")+": ['/admin*']}}]"),
		d.pick("", "", "", "when: [{key: 'request.headers[x-team]', "+d.pick("values", "notValues")+": ["+
			d.pick("blue", "'*'")+"]}]",
			"when: [{"+d.pick("key: 'request.headers[:method]', values: [Post]",
				"key: 'request.headers[:authority]', notValues: [CART]",
				"key: source.serviceAccount, values: [bob]")+"}]"),
	}, func(part string) bool { return part == "" }), ", ") + "}"
}

func (d dice) l7Objects() (objects []string) {
	for i := range d.IntN(3) {
		target := d.pick(`{group: "", kind: Service, name: cart}`,
			"{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}")
		objects = append(objects, harness.Security("AuthorizationPolicy", "shop", fmt.Sprint("http-", i),
			fmt.Sprintf("{targetRefs: [%s], action: %s, rules: [%s]}", target, d.pick("ALLOW", "ALLOW", "DENY"),
				d.some(2, d.l7Rule))))
	}
	if d.IntN(3) == 0 {
		objects = append(objects, harness.Security("AuthorizationPolicy", "shop", "behind",
			fmt.Sprintf("{selector: {matchLabels: {app: %s}}, rules: [{from: [{source: {%s}}]}]}",
				d.pick("cart", "next"), d.pick("serviceAccounts: [waypoint]", "serviceAccounts: [alice]",
					"ipBlocks: [10.1.9.1]", "ipBlocks: [10.1.1.0/24]"))))
	}
	if d.IntN(2) == 0 {
		objects = append(objects, cartRoute("["+d.some(3, func() string {
			return "{matches: [{" + d.pick("path: {value: /}", "path: {value: /admin}",
				"path: {type: Exact, value: /items/list}", "method: GET", "headers: [{name: x-team, value: blue}]",
				"queryParams: [{name: v, value: '2'}]", "path: {type: RegularExpression, value: '/items/[0-9]+'}") +
				"}], " +
				d.pick("backendRefs: [{name: cart, port: 80}]", "backendRefs: [{name: next, port: 80}]",
					"backendRefs: [{name: next, port: 80}, {name: absent, port: 80, weight: 0}]",
					"backendRefs: [{name: absent, port: 80}]",
					"filters: [{type: RequestRedirect, requestRedirect: {hostname: example.com}}]") + "}"
		})+"]"))
	} else if d.IntN(4) > 0 {
		objects = append(objects, d.virtualService()...)
	}
	return objects
}

// virtualService draws one for cart, and the subsets that it may name.
func (d dice) virtualService() []string {
	const head = "{apiVersion: networking.istio.io/v1, metadata: {name: cart, namespace: shop}, "
	to := func(destination string) string {
		return "route: [{destination: {port: {number: 80}, " + destination + "}}]"
	}
	rules := d.some(4, func() string {
		return "{match: [{" + d.pick("uri: {prefix: /}", "uri: {prefix: /admin}",
			"uri: {prefix: /ITEMS}, ignoreUriCase: true",
			"withoutHeaders: {x-team: {exact: blue}}", "headers: {x-team: {}}", "authority: {exact: cart}") + "}], " +
			d.pick(to("host: next"), to("host: cart, subset: all"), to("host: cart, subset: "+d.pick("none", "absent")),
				"fault: {abort: {httpStatus: 418, percentage: {value: 100}}}, "+to("host: cart"),
				"directResponse: {status: 418}") + "}"
	})
	return []string{
		head + "kind: VirtualService, spec: {hosts: [cart], http: [" + rules + "]}}",
		head + "kind: DestinationRule, spec: {host: cart, subsets: [{name: all, labels: {app: cart}}, " +
			"{name: none, labels: {app: none}}]}}",
	}
}

// round serves some objects, and waits until every proxy has lost the marker of the round before.
func (s *storefront) round(number int, objects []string) *mesh.Mesh {
	s.with(fmt.Sprint("round ", number), slices.Concat(objects, []string{
		harness.Security("AuthorizationPolicy", "markers", marker(number), "{}"),
		harness.Security("AuthorizationPolicy", "shop", marker(number),
			"{targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: waypoint}], action: DENY, rules: "+
				"[{from: [{source: {namespaces: [none]}}]}]}"),
	})...)
	for _, z := range s.Ztunnels {
		awaitRound(s.t, number, z.Dump)
	}
	for _, part := range []string{"dynamic_route_configs", "dynamic_listeners&mask=active_state"} {
		awaitRound(s.t, number, func() (string, error) { return s.Envoy.Get("/config_dump?resource=" + part) })
	}
	m, err := mesh.Open(s.t.Context(), report.Scope{}, mesh.Options{Paths: []string{s.Folder}})
	must(s.t, err)
	return m
}

func lastHop(hops []report.Hop) string {
	if len(hops[0].Next) > 0 {
		return lastHop(hops[0].Next)
	}
	return hops[0].To
}

func TestCanReachAgreesWithAWaypoint(t *testing.T) {
	t.Parallel()
	s := newStorefront(t)
	s.pods[1].Labels = harness.UseWaypoint
	// A new selector policy closes no connection, so one that the waypoint had pooled would outlive its round.
	s.cart.SetKeepAlivesEnabled(false)
	s.next.SetKeepAlivesEnabled(false)
	s.round(1, nil)
	d, counts := dice{rand.New(rand.NewPCG(7, 7))}, map[string]int{}
	type place struct {
		name, ip string
		port     uint16
	}
	places := []place{
		{"svc/cart.shop", cartVIP, 80}, {"svc/cart.shop", cartVIP, 80}, {"svc/cart.shop", cartVIP, 80},
		{"svc/cart.shop", cartVIP, 80}, {"svc/cart.shop", cartVIP, 81},
		{"pod/next-1.shop", "10.1.0.2", 8080}, {"pod/next-1.shop", "10.1.0.2", 8080}, {"svc/cart.shop", cartVIP, 90},
		{"svc/cart.shop", cartVIP, 99},
	}
	var counting sync.Mutex
	var unanswered sync.WaitGroup
	defer unanswered.Wait()
	for round := range 30 {
		objects := d.l7Objects()
		m := s.round(round+2, objects)
		compare := func(query report.Query, got string) {
			counting.Lock()
			defer counting.Unlock()
			answer, err := m.CanReach(query)
			if err != nil {
				t.Error(err)
				return
			}
			_, body, _ := strings.Cut(got, "| ")
			server, _, _ := strings.Cut(body, " ")
			seen := report.Refused
			if strings.HasPrefix(got, "200 ") && server != "" {
				seen = report.Allowed
			}
			if counts[kindOfAnswer(answer)]++; seen != answer.Verdict ||
				seen == report.Allowed && lastHop(answer.Hops) != "pod/"+server+".shop" {
				counts["disagreements"]++
				t.Errorf("%+v got %.100q, and can-reach says %s (%s %s) under\n%s", query, got, answer.Verdict,
					answer.Reason, answer.When, strings.Join(objects, "\n"))
			}
		}
		for range 10 {
			from, to := []shopper{s.alice, s.bob}[d.IntN(2)], places[d.IntN(len(places))]
			query := report.Query{Source: "pod/" + from.name + ".shop", Destination: to.name, Port: to.port}
			address := fmt.Sprint(to.ip, ":", to.port)
			switch to.port {
			case 90:
				compare(query, "200 | "+from.netns.Call(address))
			case 99: // The Service lacks it in every round, so later rounds need not wait for the call to time out.
				unanswered.Go(func() { compare(query, "200 | "+from.netns.Call(address)) })
			default:
				query.Method, query.Path = d.pick("GET", "POST"), d.pick("/", "/admin", "/admin/users",
					"/administrator", "/items/list", "/items/7?v=2", "/x/../admin", "/%61dmin", "//admin", "/%2e/admin")
				query.Headers = map[string]string{"host": d.pick("cart", "shop.example.com", "Cart")}
				line := query.Method + " http://" + address + query.Path + " Host=" + query.Headers["host"]
				for _, header := range [][2]string{
					{"x-team", d.pick("", "blue", "red")}, {"x-forwarded-for", d.pick("", "", "192.0.2.9")},
				} {
					if header[1] == "" {
						query.Absent = append(query.Absent, header[0])
					} else {
						query.Headers[header[0]], line = header[1], line+" "+header[0]+"="+header[1]
					}
				}
				from.client.Transport.(*http.Transport).CloseIdleConnections()
				compare(query, from.send(line))
			}
		}
	}
	unanswered.Wait()
	t.Logf("%v", counts)
}
