package traffic

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// suggestion is a manifest, with each policy in a few words by its name.
type suggestion struct {
	text     string
	policies map[string]string
	warnings string
}

var brackets = strings.NewReplacer("[", "", "]", "", "{", "", "}", "")

func suggest(t *testing.T, wish flow.Wish, existing []string, lines ...string) suggestion {
	t.Helper()
	m := open(t, existing...)
	traffic, _ := fromLines(t, m, lines...).Flows(t.Context())
	text, warnings, err := m.Suggest(t.Context(), traffic, wish)
	if err != nil {
		t.Fatal(err)
	}
	s := suggestion{text, map[string]string{}, short(strings.Join(warnings, "\n"))}
	for _, document := range strings.Split(text, "\n---\n")[1:] {
		var p struct {
			Metadata struct{ Name string }
			Spec     struct {
				Rules []struct {
					From []struct{ Source struct{ Principals []string } }
					To   []struct {
						Operation struct{ Ports, Methods, Paths []string }
					}
				}
			}
		}
		if err := yaml.Unmarshal([]byte(document), &p); err != nil {
			t.Fatal(err, text)
		}
		var rules []string
		for _, rule := range p.Spec.Rules {
			words := strings.ReplaceAll(fmt.Sprint(rule.From, rule.To), "{*}", "ID")
			rules = append(rules, strings.ReplaceAll(squeezed(brackets.Replace(words)), "ID", "{*}"))
		}
		s.policies[strings.TrimPrefix(p.Metadata.Name, "observed-")] = strings.Join(rules, "; ")
	}
	return s
}

// has takes the rules of some policies, or "none" for one that must not be there, and pieces of the comments.
func (s suggestion) has(t *testing.T, policies map[string]string, comments ...string) {
	t.Helper()
	for name, want := range policies {
		if got, is := s.policies[name]; is != (want != "none") || is && got != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	for _, want := range comments {
		if !strings.Contains(short(s.text), want) {
			t.Errorf("%q is not in\n%s", want, short(s.text))
		}
	}
}

func TestSuggestAdmitsWhatWasObservedAndNothingElse(t *testing.T) {
	s := suggest(t, flow.Wish{Namespace: "shop"}, nil,
		arrives("edge-istio", "web", ""), calls("web", "cart", ""), calls("web", "cart", ""), calls("job", "cart", ""),
		callsPod("cart", "stock"), tunnels("web"), plaintext("legacy", "stock", ""), calls("web", "stock", notAllowed),
		turnedAway("stock", "/", `"code":403,"policy":"shop/gone"`))
	s.has(t, map[string]string{
		"edge-gateway": "80", "web": "@edge-istio 8080", "cart": "@job @web 8080", "stock": "@cart 8080",
		"catalog-service": "@web 80", "catalog": "@waypoint 8080", "unused": "",
	}, "# cart-v2, cart.\n", "matchLabels: {app: cart}\n", "# web on port 8080: 2 calls, the last at T\n",
		"STRICT refuses them:\n# - legacy to svc/stock:80: 1 call",
		"refused:\n# - stock to svc/catalog:80 GET /: 1 call")
	if len(s.policies) != 7 || s.warnings != "These callers use plaintext, and the policies will refuse them: legacy." {
		t.Errorf("there are %d policies, and the warnings %q", len(s.policies), s.warnings)
	}

	m, allowed := open(t, s.text, policy("deny", "")), []string{}
	for _, caller := range []string{"web", "cart", "catalog", "stock", "legacy"} {
		for _, service := range []string{"web", "cart", "catalog", "idle", "stock"} {
			for _, port := range []uint16{80, 90} {
				answer, err := m.CanReach(report.Query{
					Source: "deploy/" + caller, Destination: "svc/" + service, Port: port,
				})
				if err != nil {
					t.Fatal(err)
				} else if answer.Verdict != report.Refused && caller != service {
					allowed = append(allowed, fmt.Sprint(caller, ">", service, ":", port))
				}
			}
		}
	}
	if want := []string{"web>cart:80", "web>catalog:80", "cart>stock:80"}; !slices.Equal(allowed, want) {
		t.Errorf("the policies allow %v, want %v", allowed, want)
	}
}

func TestSuggestWritesMethodsAndPaths(t *testing.T) {
	lines := []string{tunnels("stock"), request("cart", "GET", "/search"), request("cart", "POST", "/search")}
	for _, path := range []string{
		"/books/101", "/books/102", "/books/101/cover", "/orders/7/status", "/v1/about", "/404.html", "/my/a%20b%20c",
		// None of these may become a wildcard, or a line of YAML.
		"/*", "/{**}", "/files/a*", "/\n- from: []", "/x#: y",
	} {
		lines = append(lines, request("web", "GET", path))
	}
	for i := range 10 {
		lines = append(lines, request("web", "PUT", "/users/"+string(rune('a'+i))),
			request("web", "DELETE", "/"+string(rune('a'+i))))
	}
	s := suggest(t, flow.Wish{HTTP: true}, nil, append(lines, request("web", "*", "/v1/about"))...)
	s.has(t, map[string]string{"catalog-service": "@cart 80 GET POST /search; @stock 80; " +
		"@web 80 DELETE /a /b /c /d /e /f /g /h /i /j " +
		"80 GET /404.html /books/* /my/a%20b%20c /orders/{*}/status /v1/about " +
		"80 PUT /users/*",
	}, "so any is admitted on that port", `# - web to svc/catalog:80 GET /\n- from: []: 1 call`,
		"# - web to svc/catalog:80 * /v1", "# /orders/{*}/status is for /orders/7/status and",
		"# /users/* is for /users/a")
}

const logsAll = `{apiVersion: telemetry.istio.io/v1, kind: Telemetry, metadata: {name: logs},
  spec: {accessLogging: [{providers: [{name: flows}]}]}}`

const adminRoute = `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: admin},
  spec: {parentRefs: [{group: "", kind: Service, name: catalog}], rules: [{backendRefs: [{name: catalog, port: 80}]},
    {matches: [{path: {value: /admin}}], backendRefs: [{name: stock, port: 80}]}]}}`

func TestAFloodOfPathsGivesNoRuleForAll(t *testing.T) {
	var lines []string
	for i := range 400 {
		lines = append(lines, request("web", "GET", fmt.Sprint("/probe", i)))
	}
	s := suggest(t, flow.Wish{HTTP: true}, nil, lines...)
	s.has(t, nil, "# - web to svc/catalog:80 GET /*: 100 calls")
	if strings.Contains(s.policies["catalog-service"], "*") {
		t.Error(s.policies["catalog-service"])
	}
}

func TestSuggestSelectsAllThePodsOfAWorkload(t *testing.T) {
	var pods []string
	for i, role := range []string{"replica", "primary"} {
		pods = append(pods, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: db-%d, generateName: db-,
  annotations: {ambient.istio.io/redirection: enabled}, labels: {store: db, role: %s},
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: a, controller: true}]},
  spec: {nodeName: node1}, status: {phase: Running, podIP: 10.1.1.%[1]d, conditions: [{type: Ready, status: "True"}]}}`,
			i, role))
	}
	service := `{apiVersion: v1, kind: Service, metadata: {name: db},
  spec: {clusterIP: 10.96.1.1, selector: {role: primary}, ports: [{port: 8080}]}}`
	line := strings.NewReplacer(podName("cart"), "db-1", podIP("cart"), "10.1.1.1", "cart.shop", "db.shop").
		Replace(arrives("web", "cart", ""))
	suggest(t, flow.Wish{}, append(pods, service), line).
		has(t, map[string]string{"db": "@web 8080"}, "matchLabels: {store: db}\n")
}

func TestSuggestLeavesASharedWaypointOpen(t *testing.T) {
	shared := `{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway,
  metadata: {name: waypoint, labels: {istio.io/waypoint-for: all}}, spec: {gatewayClassName: istio-waypoint,
  listeners: [{name: mesh, port: 15008, protocol: HBONE, allowedRoutes: {namespaces: {from: All}}}]}}`
	others := `{apiVersion: v1, kind: Service, metadata: {name: pay, namespace: bank,
  labels: {istio.io/use-waypoint: waypoint, istio.io/use-waypoint-namespace: shop}}, spec: {ports: [{port: 80}]}}`
	bound := `{apiVersion: v1, kind: Pod, metadata: {name: one, labels: {istio.io/use-waypoint: waypoint},
  annotations: {ambient.istio.io/redirection: enabled}},
  spec: {nodeName: node1}, status: {phase: Running, podIP: 10.1.1.1, conditions: [{type: Ready, status: "True"}]}}`
	for want, change := range map[string][]string{
		"admit their callers to all that it serves":    {shared, bound},
		"would close its waypoint to other namespaces": {shared, bound, others},
	} {
		m := open(t)
		if err := m.Change(t.Context(), []string{write(t, strings.Join(change, "\n---\n"))}, nil); err != nil {
			t.Fatal(err)
		}
		text, _, err := m.Suggest(t.Context(), flow.Traffic{Flows: []flow.Flow{{Count: 1, Call: flow.Call{
			Caller: flow.Party{Name: "deploy/web.shop", Namespace: "shop"}, Identity: "cluster.local/ns/shop/sa/web",
			Destination: flow.Party{Name: "pod/one.shop", Namespace: "shop"}, Port: 80, Via: "deploy/waypoint.shop",
			Transport: report.MutualTLS, Verdict: flow.Allowed,
		}}}}, flow.Wish{Namespace: "shop"})
		if err != nil || !strings.Contains(text, want) ||
			strings.Contains(text, "observed-waypoint") != (len(change) == 2) {
			t.Errorf("%v\n%s", err, text)
		}
	}
}

func TestSuggestNeverWidensThePoliciesThatThereAre(t *testing.T) {
	from := func(caller string) string { return "from: [{source: {principals: [@" + caller + "]}}]" }
	for name, c := range map[string]struct {
		existing []string
		http     bool
		lines    string
		policies map[string]string
		comment  string
	}{
		"a default-deny is lifted": {
			[]string{policy("deny", "")}, false, calls("web", "cart", ""), map[string]string{"cart": "@web 8080"}, "",
		},
		"a name that is taken is not": {
			[]string{policy("observed-cart", onPods("cart")+"rules: [{}]")}, false, calls("web", "cart", ""),
			map[string]string{"cart-2": "@web 8080"}, "",
		},
		"access that was taken away": {
			[]string{policy("a", onPods("cart")+"rules: [{"+from("stock")+"}]")}, false, calls("web", "cart", ""),
			map[string]string{"cart": "none"}, "now refuse them:\n# - web to svc/cart:80",
		},
		"a token": {
			[]string{policy("a", onCatalog+"rules: [{from: [{source: {requestPrincipals: ['*']}}]}]"),
				"{apiVersion: security.istio.io/v1, kind: RequestAuthentication, metadata: {name: a}, spec: {" +
					onCatalog +
					"jwtRules: [{issuer: me, jwksUri: 'https://example.com/keys'}]}}"},
			true, request("web", "GET", "/a"),
			map[string]string{"catalog-service": "none", "catalog": "@waypoint 8080"},
			"conditions of those:\n# - web to",
		},
		"paths, without --http": {
			[]string{policy("a", onCatalog+"rules: [{to: [{operation: {paths: [/books/101]}}]}]")}, false,
			request("web", "GET", "/books/101"), map[string]string{"catalog-service": "none"}, "",
		},
		"paths, with it": {
			[]string{policy("a", onCatalog+"rules: [{to: [{operation: {paths: [/books/101]}}]}]")}, true,
			request("web", "GET", "/books/101"), map[string]string{"catalog-service": "@web 80 GET /books/101"}, "",
		},
		"a path that a rule leaves out": {
			[]string{policy("a", onCatalog+
				"rules: [{to: [{operation: {paths: ['/books/*'], notPaths: [/books/x]}}]}]")},
			true, request("web", "GET", "/books/101"),
			map[string]string{"catalog-service": "@web 80 GET /books/101"}, "",
		},
		"a path that only a pattern can have": {
			[]string{policy("a", onCatalog+"rules: [{to: [{operation: {paths: ['*.png']}}]}]")}, true,
			request("web", "GET", "/admin/a*.png"), map[string]string{"catalog-service": "none"}, "cannot name this",
		},
		"a host": {
			[]string{policy("a", onCatalog+"rules: [{to: [{operation: {hosts: [catalog]}}]}]")}, true,
			request("web", "GET", "/a"), map[string]string{"catalog-service": "none"}, "conditions of those",
		},
		"a waypoint's route that nobody has taken": {
			[]string{adminRoute}, false, request("web", "GET", "/a"),
			map[string]string{"stock": "none", "catalog": "@waypoint 8080"},
			"has a route from svc/catalog to stock, but",
		},
		"one that somebody has": {
			[]string{adminRoute}, false, request("web", "GET", "/a") + "\n" + arrives("waypoint", "stock", ""),
			map[string]string{"stock": "@waypoint 8080"}, "",
		},
		"one that only a counter has": {
			[]string{adminRoute}, false, tunnels("web") + "\n" +
				counted(flow.OpenedMetric, "waypoint", "stock", "reporter=destination"+of("stock"), 1),
			map[string]string{"stock": "@waypoint 8080"}, "",
		},
		"one failed request among unlogged ones": {
			nil, true, tunnels("web") + "\n" + turnedAway("web", "/a", `"code":503,"flags":"UF"`),
			map[string]string{"catalog-service": "@web 80"}, "so any is admitted on that port",
		},
		"a default-deny at a waypoint is lifted": {
			[]string{policy("a", onCatalog)}, true, request("web", "GET", "/books/101"),
			map[string]string{"catalog-service": "@web 80 GET /books/*"}, "",
		},
		"a scraped gateway, which logs no request": {
			nil, false, arrives("edge-istio", "web", "") + "\n" +
				connection("outbound", "stock", "edge-istio", "dst.addr="+podIP("edge-istio")+":15020", ""),
			map[string]string{"edge-gateway": "80"}, "",
		},
		"a long connection with a refusal on it": {
			nil, false, strings.Replace(turnedAway("web", "/a", `"code":403,"policy":"shop/a/0"`), "5ms", "9s", 1),
			map[string]string{"catalog-service": "@web 80"}, "only its connections say that others got through",
		},
		"a connection to a waypoint that refuses every request": {
			[]string{policy("a", onCatalog)}, false, tunnels("web"), map[string]string{"catalog-service": "none"}, "",
		},
		"a gateway with rules of its own": {
			[]string{policy("a", "targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}], "+
				"rules: [{from: [{source: {remoteIpBlocks: [192.0.2.0/24]}}]}]")},
			false, arrives("edge-istio", "web", ""),
			map[string]string{"edge-gateway": "none", "web": "@edge-istio 8080"}, "",
		},
		"a route that nobody has taken": {
			nil, false, calls("web", "cart", ""), map[string]string{"web": "none"},
			"edge-istio has a route to svc/web, but no call",
		},
		"an identity with a wildcard": {
			nil, false, strings.ReplaceAll(calls("web", "cart", ""), "sa/web", "sa/*"),
			map[string]string{"cart": "none"},
			"no record has the caller's identity",
		},
		"a counter, which has no port": {
			nil, false, counted(flow.OpenedMetric, "web", "stock", "reporter=destination"+of("stock"), 2) + "\n" +
				counted(flow.OpenedMetric, "web", "cart", "reporter=destination", 2),
			map[string]string{"stock": "@web 8080 9090", "cart": "none"}, "and the call was to no Service",
		},
		"requests whose caller is not known": {
			[]string{logsAll}, true, request("web", "GET", "/a") + "\n" +
				gets("cart", `"downstream_remote_address":"10.1.0.5:0"`, "GET", "/b"),
			map[string]string{"catalog-service": "@cart 80 GET /b; @web 80 GET /a"},
			"their paths are admitted for cart.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			suggest(t, flow.Wish{HTTP: c.http}, c.existing, c.lines).has(t, c.policies, c.comment)
		})
	}
}
