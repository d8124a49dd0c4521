//go:build e2e

package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/manual"
)

func TestRealTraffic(t *testing.T) {
	loadProxyImage(t)
	loadSampleTools(t)
	t.Run("the task page", func(t *testing.T) {
		t.Cleanup(func() { must(kubectl("", "delete", "namespace", "bookshop", "--ignore-not-found"))(t) })
		openPage(t, "docs/tasks/policy-from-traffic.md").followToEnd(t)
	})

	// The flows are gathered first, while the logs have only the shop's own calls.
	s := openShop(t)
	byPorts := s.suggest(t)
	undo := s.apply(t, fmt.Sprintf(logsBy, "flows"))
	flows := s.saveFlows(t)
	byPaths := s.suggest(t, "--http", "--from", flows)

	// Each of these leaves the shop as it has found it.
	t.Run("a call is one line", s.showOneLine)
	t.Run("preview names what fails", func(t *testing.T) { s.checkPreviews(t, flows) })
	undo()
	t.Run("suggest with no access logs", func(t *testing.T) { s.checkSuggestion(t, byPorts, false) })
	t.Run("suggest with paths", func(t *testing.T) { s.checkSuggestion(t, byPaths, true) })
	t.Run("observe shows the cause", s.showCauses)
	t.Run("an open connection counts", s.showOpenConnection)
	t.Run("observe says what it cannot see", s.showGaps)
}

func (s *shop) suggest(t *testing.T, flags ...string) (text string) {
	eventually(t, "the suggestion has the last call", func() error {
		text = must(istioctl(append([]string{"x", "suggest", "-n", s.namespace}, flags...)...))(t)
		return expect(strings.Count(text, "\n---\n") == 9, "it is\n%s", text)
	})
	t.Log("\n" + text)
	_, plaintext, _ := strings.Cut(text, "# Plaintext callers.")
	check(t, expect(strings.Contains(plaintext, s.name("deploy", "reports")+" to "+s.name("svc", "stock")),
		"reports is not among the plaintext callers"))
	return text
}

// checkSuggestion applies one with default-deny and STRICT.
func (s *shop) checkSuggestion(t *testing.T, text string, withPaths bool) {
	calls, refused := trials(withPaths)
	undo := s.apply(t, text, policy("default-deny", ""), strict)
	s.awaitFailing(t, calls, refused)
	t.Logf("%d calls were served, and %d refused", len(calls)-len(refused), len(refused))
	undo()
	s.awaitFailing(t, shopCalls, nil)
}

// trials returns the shop's own calls, and others that a suggestion must refuse: every caller tries every service, and
// at a waypoint other requests than its own. The second list has those to be refused.
func trials(withPaths bool) (calls, refused []shopCall) {
	for _, c := range shopCalls {
		if c.caller == "reports" {
			refused = append(refused, c)
		} else {
			calls = append(calls, c)
		}
	}
	if withPaths { // These have other IDs than the calls that were seen.
		calls = append(calls, shopCall{"web", "GET", "catalog", "/books/101"},
			shopCall{"web", "GET", "orders", "/orders/8/status"})
	}
	for _, caller := range append(slices.Clone(shopServices), "visitor") {
		for _, host := range shopServices {
			paired := slices.ContainsFunc(shopCalls, func(c shopCall) bool {
				return c.caller == caller && c.host == host
			})
			hasWaypoint := host == "catalog" || host == "orders"
			if caller == host || paired && (!withPaths || !hasWaypoint) {
				continue
			}
			refused = append(refused, shopCall{caller, "GET", host, "/admin"})
			if hasWaypoint {
				refused = append(refused, shopCall{caller, "POST", host, "/books/102"},
					shopCall{caller, "GET", host, "/orders/7/refund"})
			}
		}
	}
	return slices.Concat(calls, refused), refused
}

// showCauses breaks one call in each of some ways, and runs one command.
func (s *shop) showCauses(t *testing.T) {
	scaleCart := func(replicas string) {
		must(kubectl("", "-n", s.namespace, "patch", "service", "cart", "-p",
			`{"spec":{"selector":{"app":"`+replicas+`"}}}`))(t)
	}
	line := func(caller, service string) string {
		return s.name("deploy", caller) + " -> " + s.name("svc", service) + ":80"
	}
	via := " via " + s.name("deploy", "waypoint")
	for _, c := range []struct {
		name, change string
		call         shopCall
		want         string
	}{
		{
			"an L4 refusal", policy("orders-only", "%s, rules: [{from: [{source: {principals: [%s]}}]}]",
				forPods("stock"), s.principal("orders")),
			shopCall{"cart", "GET", "stock", "/"},
			"refused " + line("cart", "stock") + " mTLS ... no rule allows it in AuthorizationPolicy NS/orders-only",
		},
		{
			"an L7 refusal", policy("no-search", "%s, action: DENY, rules: [{to: [{operation: {paths: [/search]}}]}]",
				forService("catalog")),
			shopCall{"web", "GET", "catalog", "/search"},
			"refused " + line("web", "catalog") + via +
				" mTLS GET /search 403 denied by AuthorizationPolicy NS/no-search rules[0]",
		},
		{
			"a backend that refuses its waypoint", policy("closed", "%s", forPods("orders")),
			shopCall{"web", "POST", "orders", "/checkout"},
			"refused " + line("web", "orders") + via + " mTLS POST /checkout 503 " + s.name("deploy", "orders") +
				" refuses the waypoint: no rule allows it in AuthorizationPolicy NS/closed",
		},
		{
			"plaintext under STRICT", strict, shopCall{"reports", "GET", "stock", "/"},
			"refused " + line("reports", "stock") + " plaintext ... PeerAuthentication NS/... requires mTLS",
		},
		{
			"a missing endpoint", "", shopCall{"web", "GET", "cart", "/"},
			"failed " + line("web", "cart") + " " + s.name("svc", "cart") + " has no ready endpoint for port 80",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			undo := func() { scaleCart("cart") }
			if c.change == "" {
				scaleCart("nothing")
			} else {
				undo = s.apply(t, c.change)
			}
			defer s.awaitFailing(t, shopCalls, nil)
			defer undo()
			s.awaitFailing(t, []shopCall{c.call}, []shopCall{c.call})
			want := manual.Command{Output: "...\n... " + strings.ReplaceAll(c.want, "NS", s.namespace) + "\n"}
			eventually(t, "observe ends with the cause", func() error {
				text := must(istioctl("x", "observe", "-n", s.namespace, "--verdict", "refused,failed"))(t)
				return want.Check(text+"\n", nil)
			})
		})
	}
}

func (s *shop) showOpenConnection(t *testing.T) {
	// The server waits for a request, so the connection stays open until the input ends.
	holder := nodeCommand(s.pods["web"].Spec.NodeName, fmt.Sprintf(
		"nsenter -t %s -n bash -c 'exec 3<>/dev/tcp/%s/80; cat'",
		s.pods["web"].pid, s.address("cart")))
	input := must(holder.StdinPipe())(t)
	check(t, holder.Start())
	defer func() { check(t, input.Close()); check(t, holder.Wait()) }()
	eventually(t, "it is shown once", func() error {
		flows := s.observe(t, "--source", "connections", "--workload", "cart")
		return expect(len(flows) == 1 && flows[0].Open == 1 && flows[0].Transport == "mTLS" &&
			s.asCall(flows[0]) == shopCall{"web", "GET", "cart", "/"}, "the flows are %+v", flows)
	})
}

// showOneLine follows the logs while some calls are made, each of which leaves two or three records.
func (s *shop) showOneLine(t *testing.T) {
	command := outside(released, "x", "observe", "-n", s.namespace, "--follow", "-o", "json")
	lines := bufio.NewScanner(must(command.StdoutPipe())(t))
	check(t, command.Start())
	var mu sync.Mutex
	var reading sync.WaitGroup
	seen := map[shopCall]int{}
	reading.Go(func() {
		for lines.Scan() {
			var f observed
			if err := json.Unmarshal(lines.Bytes(), &f); err != nil {
				t.Errorf("%s: %v", lines.Bytes(), err)
			}
			mu.Lock()
			seen[s.asCall(f)]++
			mu.Unlock()
		}
	})
	defer func() { _ = command.Process.Kill(); reading.Wait(); _ = command.Wait() }() // It runs until it is killed.
	count := func(c shopCall) int {
		mu.Lock()
		defer mu.Unlock()
		return seen[c]
	}
	// A marker is a request of its own kind, whose line shows that the lines before it have come.
	mark := func(path string) {
		marker := shopCall{"cart", "GET", "catalog", path}
		eventually(t, path+" is shown", func() error {
			return expect(s.served(marker) && count(marker) > 0, "it is not")
		})
	}
	mark("/books/1")
	direct, through := shopCall{"orders", "GET", "payments", "/"}, shopCall{"web", "POST", "orders", "/checkout"}
	before := count(direct) + count(through)
	s.awaitFailing(t, []shopCall{direct, direct, direct, through, through}, nil)
	mark("/books/2")
	mark("/books/3")
	hops := count(shopCall{"web", "GET", "orders", "/"}) + count(shopCall{"waypoint", "GET", "orders", "/"})
	check(t, expect(count(direct)+count(through) == before+5 && hops == 0, "the lines are %v, of which %d came before",
		seen, before))
}

// randomChange returns some policies.
func (s *shop) randomChange(r *rand.Rand) (documents []string) {
	pick := func(items ...string) string { return items[r.IntN(len(items))] }
	from := func() string {
		callers := []string{"web", "cart", "orders", "waypoint", shopGateway}
		return fmt.Sprintf("from: [{source: {%s: [%s, %s]}}]", pick("principals", "principals", "notPrincipals"),
			s.principal(pick(callers...)), s.principal(pick(callers...)))
	}
	to := func() string {
		return "to: [{operation: {" + pick("methods: [GET]", "methods: [POST]", "paths: ['/books/*']",
			"paths: [/search, /checkout]", "notPaths: ['/books/10*']",
			"paths: ['/orders/{*}/status']", "paths: [/]") + "}}]"
	}
	for i := range 1 + r.IntN(2) {
		name, action := fmt.Sprint("change-", i), pick("ALLOW", "DENY")
		var document string
		switch r.IntN(7) {
		case 0:
			document = fmt.Sprintf("{apiVersion: security.istio.io/v1, kind: PeerAuthentication, "+
				"metadata: {name: %s}, "+
				"spec: {%s, mtls: {mode: STRICT}}}", name, forPods(pick("stock", "orders", "cart")))
		case 1, 2:
			document = policy(name, "%s, action: %s, rules: [{%s}]", forPods(pick(shopServices...)), action, from())
		case 3:
			document = policy(name, "action: %s, rules: [{%s, to: [{operation: {ports: ['%s']}}]}]", action, from(),
				pick("80", "8080"))
		case 4:
			document = policy(name, "%s, action: %s, rules: [{%s}]", forGateway, action, to())
		default:
			document = policy(name, "%s, action: %s, rules: [{%s}]", forService(pick("catalog", "orders")), action,
				pick(to(), from(), from()+", "+to()))
		}
		documents = append(documents, document)
	}
	return documents
}

// checkPreviews makes each change after its preview.
func (s *shop) checkPreviews(t *testing.T, flows string) {
	// These are refused once each proxy has the change that comes before them.
	canaries := []shopCall{{"visitor", "GET", shopGateway, "/books/103"}, {"payments", "GET", "catalog", "/search"}}
	for _, host := range []string{"web", "cart", "stock"} {
		canaries = append(canaries, shopCall{"payments", "GET", host, "/"})
	}
	canaries = append(canaries, shopCall{"stock", "GET", "payments", "/"})
	noPayments := fmt.Sprintf("action: DENY, rules: [{from: [{source: {principals: [%s, %s]}}]}]",
		s.principal("payments"), s.principal("stock"))
	fence := []string{
		policy("fence", "%s", noPayments), policy("fence-catalog", "%s, %s", forService("catalog"), noPayments),
		policy("fence-edge", "%s, action: DENY, rules: [{to: [{operation: {paths: [/books/103]}}]}]", forGateway),
	}
	r, broken := rand.New(rand.NewPCG(22, 1)), 0
	for i := range 20 {
		change := s.randomChange(r)
		t.Logf("change %d:\n%s", i, strings.Join(change, "\n"))
		text, err := istioctl("x", "preview", "-n", s.namespace, "--observed", "--from", flows, "-o", "json",
			"--fail-on", "observed", "--apply", scratchFile(t, []byte(strings.Join(change, "\n---\n"))))
		var preview struct {
			Observed struct{ Broken, Unjudged []observed }
		}
		check(t, expect(json.Unmarshal([]byte(text), &preview) == nil, "%v\n%s", err, text))
		var predicted []shopCall
		for _, f := range preview.Observed.Broken {
			c := s.asCall(f)
			if c.caller == shopGateway { // The gateway's own hop is part of a visitor's call.
				c = shopCall{"visitor", "GET", shopGateway, c.path}
			}
			check(t, expect(f.When == "" && f.Count > 0, "it is not sure of %+v", f))
			if !slices.Contains(predicted, c) {
				predicted = append(predicted, c)
			}
		}
		check(t, expect((err != nil) == (predicted != nil) && preview.Observed.Unjudged == nil, "%v\n%s", err, text))

		undo := s.apply(t, append(change, fence...)...)
		s.awaitFailing(t, canaries, canaries)
		s.awaitFailing(t, shopCalls, predicted)
		t.Logf("these fail, as previewed: %v", predicted)
		undo()
		s.awaitFailing(t, slices.Concat(shopCalls, canaries), nil)
		broken += min(len(predicted), 1)
	}
	check(t, expect(broken >= 10 && broken < 20, "%d of the changes break something", broken))
}

func (s *shop) showGaps(t *testing.T) {
	warns := func(want string, flags ...string) {
		t.Helper()
		eventually(t, "observe warns of it", func() error {
			command := outside(released, append([]string{"x", "observe", "-n", s.namespace}, flags...)...)
			var warnings strings.Builder
			command.Stdout, command.Stderr = io.Discard, &warnings
			check(t, command.Run())
			return expect(strings.Contains(warnings.String(), want), "%q is not in\n%s", want, &warnings)
		})
	}
	warns("Access logs are off or filtered at " + s.name("deploy", shopGateway) + ", " + s.name("deploy", "waypoint"))

	// kubelet serves only the newest file of a log, and here that is empty at first.
	must(onNode(node2, "for log in /var/log/pods/%s_ztunnel*/*/*.log; do : >$log; done", systemNamespace))(t)
	warns("Older lines have been rotated away: the ztunnel on " + node2 + " has none from before " +
		time.Now().UTC().Format("2006-"))

	kubelet := must(onNode(node2, "pidof kubelet"))(t)
	must(onNode(node2, "kill -STOP %s", kubelet))(t)
	defer func() { must(onNode(node2, "kill -CONT %s", kubelet))(t) }()
	warns("These logs could not be read: ", "--source", "logs")
}
