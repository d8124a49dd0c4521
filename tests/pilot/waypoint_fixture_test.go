package pilot

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	cartVIP = "10.96.0.20"
	cartURL = "http://" + cartVIP
)

// cartService is behind the waypoint. Its ports are declared as HTTP, as nothing, as TCP and as HTTP/2.
var cartService = `{apiVersion: v1, kind: Service, metadata: {name: cart, namespace: shop, labels: {` +
	harness.UseWaypoint + `}},
  spec: {clusterIP: ` + cartVIP + `, selector: {app: cart}, ports: [{name: http, port: 80, targetPort: 8080},
    {name: any, port: 81, targetPort: 8080}, {name: tcp, port: 90, targetPort: 9090}, {name: grpc, port: 82, targetPort: 8080}]}}`

const nextService = `{apiVersion: v1, kind: Service, metadata: {name: next, namespace: shop},
  spec: {clusterIP: 10.96.0.21, selector: {app: next}, ports: [{name: http, port: 80, targetPort: 8080}]}}`

// storefront is two callers on one node and two servers on the other, with a waypoint between.
type storefront struct {
	*harness.WaypointBed
	t          *testing.T
	alice, bob shopper
	cart, next *echoServer
	pods       []harness.Pod
	// mayReject is set by a test that has a proxy refuse something.
	mayReject bool
}

func newStorefront(t *testing.T) *storefront {
	harness.Peer(t, "ENVOY_BIN")
	s := &storefront{WaypointBed: harness.NewWaypointBed(t, harness.OnFolder(t, harness.PlaneOptions{})), t: t,
		pods: []harness.Pod{
			{Name: "cart-1", App: "cart", UID: "1", IPs: []string{"10.1.0.1"}},
			{Name: "next-1", App: "next", UID: "2", IPs: []string{"10.1.0.2"}},
			{Name: "alice", App: "alice", Node: "node-b", IPs: []string{"10.1.1.1"}},
			{Name: "bob", App: "bob", Node: "node-b", IPs: []string{"10.1.1.2"}},
		}}
	s.with("no routes and no policies")
	s.cart, s.next = serveEcho(t, s.Run(s.pods[0]), "cart-1"), serveEcho(t, s.Run(s.pods[1]), "next-1")
	s.alice, s.bob = newShopper(t, "alice", s.Run(s.pods[2])), newShopper(t, "bob", s.Run(s.pods[3]))
	s.alice.gets("GET "+cartURL+"/", `^200 .*Server=istio-envoy .*cart-1 HTTP/1.1 GET`)
	t.Cleanup(func() {
		stats, err := s.Envoy.Get("/stats?filter=update_rejected")
		must(t, err)
		rejected := s.Metric(t, "pilot_total_xds_rejects")
		t.Logf("%v responses, %v NACKs", s.Metric(t, "pilot_xds_pushes"), rejected)
		if !s.mayReject && (rejected != 0 || regexp.MustCompile(`: [1-9]`).MatchString(stats)) {
			t.Errorf("a proxy rejected a response:\n%s", stats)
		}
	})
	return s
}

// with adds documents to the pods and their Services, in place of those added before.
func (s *storefront) with(what string, documents ...string) {
	s.t.Helper()
	s.t.Log(what)
	for _, pod := range s.pods {
		documents = append(documents, pod.YAML())
	}
	s.Become(append(documents, cartService, nextService)...)
}

func (s *storefront) stat(expression string) int { return envoyStat(s.t, s.Envoy, expression) }

// envoyStat sums those of Envoy's statistics whose names end with a match.
func envoyStat(t testing.TB, envoy *harness.Envoy, expression string) (sum int) {
	text, err := envoy.Get("/stats?filter=" + url.QueryEscape(expression+"$"))
	must(t, err)
	for _, line := range regexp.MustCompile(`(?m)^.*`+expression+`: (\d+)$`).FindAllStringSubmatch(text, -1) {
		value, _ := strconv.Atoi(line[len(line)-1])
		sum += value
	}
	return sum
}

func cartRoute(rules string) string {
	return `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: cart, namespace: shop},
  spec: {parentRefs: [{group: "", kind: Service, name: cart, port: 80}], rules: ` + rules + `}}`
}

func onCart(kind, name, rest string) string {
	return harness.Security(kind, "shop", name, `{targetRefs: [{group: "", kind: Service, name: cart}], `+rest+`}`)
}

// echoServer says who it is and what it was asked, on port 8080. It greets on port 9090.
type echoServer struct {
	*http.Server
	netns *harness.Netns
	mu    sync.Mutex
	seen  map[string]int // By path.
}

func serveEcho(t *testing.T, netns *harness.Netns, name string) *echoServer {
	s := &echoServer{netns: netns, seen: map[string]int{}}
	s.Server = &http.Server{Protocols: &http.Protocols{},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			s.seen[r.URL.Path]++
			attempt := s.seen[r.URL.Path]
			s.mu.Unlock()
			if failures, _ := strconv.Atoi(r.FormValue("fail")); attempt <= failures {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else if r.FormValue("hang") != "" {
				<-r.Context().Done()
			}
			padding, _ := strconv.Atoi(r.FormValue("pad"))
			_, _ = w.Write(bytes.Repeat([]byte(" "), padding))
			fmt.Fprintf(w, "%s %s %s %s%s attempt=%d %s", name, r.Proto, r.Method, r.Host, r.RequestURI, attempt,
				describeHeaders(r.Header))
		})}
	s.Protocols.SetHTTP1(true)
	s.Protocols.SetUnencryptedHTTP2(true)
	go func(listener net.Listener) { _ = s.Serve(listener) }(netns.Listen(t, ":8080"))
	t.Cleanup(func() { _ = s.Close() })
	netns.Greet(t, 9090, name)
	return s
}

func (s *echoServer) count(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[path]
}

func (s *echoServer) stop(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	must(t, s.Shutdown(ctx))
}

func describeHeaders(headers http.Header) string {
	var pairs []string
	for name, values := range headers {
		if !slices.Contains([]string{
			"Date", "Content-Type", "Content-Length", "User-Agent", "Accept-Encoding", "X-Request-Id",
			"X-Forwarded-Proto",
		}, name) &&
			!strings.HasPrefix(name, "X-Envoy-") {
			pairs = append(pairs, name+"="+strings.Join(values, ","))
		}
	}
	slices.Sort(pairs)
	return strings.Join(pairs, " ")
}

type shopper struct {
	t      *testing.T
	name   string
	netns  *harness.Netns
	client *http.Client
}

func newShopper(t *testing.T, name string, netns *harness.Netns) shopper {
	return shopper{t, name, netns, netns.HTTPClient(false)}
}

func (c shopper) overHTTP2() shopper {
	c.client = c.netns.HTTPClient(true)
	return c
}

// send takes "METHOD URL Name=value...", and returns the status, the headers and the body.
func (c shopper) send(line string) string {
	fields := strings.Fields(line)
	request, err := http.NewRequestWithContext(c.t.Context(), fields[0], fields[1], nil)
	if err != nil {
		return err.Error()
	}
	for _, header := range fields[2:] {
		name, value, _ := strings.Cut(header, "=")
		request.Header.Add(name, strings.Replace(value, "Bearer:", "Bearer ", 1))
	}
	request.Host = request.Header.Get("Host")
	reply, err := c.client.Do(request)
	if err != nil {
		return "failed: " + err.Error()
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return fmt.Sprintf("%d %s | %s", reply.StatusCode, describeHeaders(reply.Header), body)
}

// gets waits until a request has an answer that matches.
func (c shopper) gets(line, want string) {
	c.t.Helper()
	var got string
	eventually(c.t, func() error {
		got = c.send(line)
		return unless(regexp.MustCompile(want).MatchString(got), "%s: %s: got %q, want %q", c.name, line, got, want)
	})
	c.t.Logf("  %-5s %.70s -> %.130s", c.name, line, got)
}

// getsNow allows no second try, for configuration that is known to be in force.
func (c shopper) getsNow(line, want string) {
	c.t.Helper()
	got := c.send(line)
	if !regexp.MustCompile(want).MatchString(got) {
		c.t.Errorf("%s: %s: got %q, want %q", c.name, line, got, want)
	}
	c.t.Logf("  %-5s %.70s -> %.130s", c.name, line, got)
}
