package pilot

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const (
	loginAt      = "service: login.shop.svc.cluster.local, "
	loginService = `{apiVersion: v1, kind: Service, metadata: {name: login, namespace: shop}, spec: {
  clusterIP: 10.96.0.22, selector: {app: login}, ports: [{name: http, port: 4180}, {name: checks, port: 9191}]}}`
	onPrivate = "rules: [{to: [{operation: {paths: [/private*]}}]}]"
)

// guardedEdge is an edge with a pod for providers of authorization.
type guardedEdge struct {
	*edge
	login *harness.Netns
	// providers is the inside of the mesh setting extensionProviders.
	providers string
}

func newGuardedEdge(t *testing.T, providers string) *guardedEdge {
	e := &guardedEdge{edge: newEdge(t, ""), providers: providers}
	pod := harness.Pod{Name: "login-1", App: "login", UID: "3", IPs: []string{"10.1.0.4"}}
	e.pods = append(e.pods, pod)
	e.with("providers that no policy names", everythingToNext)
	e.login = e.Run(pod)
	return e
}

func (e *guardedEdge) with(what string, documents ...string) {
	e.t.Helper()
	e.edge.with(what, append(documents, loginService, harness.MeshSettings("extensionProviders: ["+e.providers+"]"),
		listeners(httpListener, "{name: tcp, port: 90, protocol: TCP}"))...)
}

// onBoth is a policy for the Service behind the waypoint, and for the gateway.
func onBoth(kind, name, rest string) string {
	return harness.Security(kind, "shop", name, `{targetRefs: [{group: "", kind: Service, name: cart},
  {group: gateway.networking.k8s.io, kind: Gateway, name: edge}], `+rest+"}")
}

func onPaths(list string) string { return "rules: [{to: [{operation: {paths: [" + list + "]}}]}]" }

// listenerUpdates counts those of the waypoint and of the gateway.
func (e *edge) listenerUpdates() int {
	const modified = "listener_manager.listener_modified"
	return e.stat(modified) + envoyStat(e.t, e.envoy, modified)
}

func askProvider(name, rules string) string {
	return onBoth("AuthorizationPolicy", name, "action: CUSTOM, provider: {name: "+name+"}, "+rules)
}

// entrance is a caller, with the URL by which it reaches a server through a proxy.
type entrance struct {
	shopper
	url string
}

// entrances has a caller of the waypoint and one of the gateway, each with no connection yet.
func (e *edge) entrances() []entrance {
	return []entrance{{newShopper(e.t, "alice", e.alice.netns), cartURL}, {e.visitor(), "http://shop.example.com"}}
}

// bothGet waits until a GET has an answer that matches, at the waypoint and at the gateway.
func (e *edge) bothGet(rest, want string) {
	e.t.Helper()
	for _, at := range e.entrances() {
		at.gets("GET "+at.url+rest, want)
	}
}

func (e *edge) bothGetNow(rest, want string) {
	e.t.Helper()
	for _, at := range e.entrances() {
		at.getsNow("GET "+at.url+rest, want)
	}
}

// serveSessions is an HTTP provider. It admits the cookie session=ann, and says in X-Asked what it was asked.
func serveSessions(t *testing.T, netns *harness.Netns) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Asked",
			fmt.Sprintf("[%s %s %s body=%s]", r.Method, r.RequestURI, describeHeaders(r.Header), body))
		w.Header().Set("X-Private", "1")
		switch r.Header.Get("Cookie") {
		case "session=ann":
			w.Header().Set("X-Authentik-Username", "ann")
			w.Header().Set("Set-Cookie", "session=renewed")
		case "session=broken":
			w.WriteHeader(http.StatusBadGateway)
		case "session=slow":
			<-r.Context().Done()
		default:
			http.Redirect(w, r, "https://login.example/start", http.StatusFound)
		}
	})}
	go func(listener net.Listener) { _ = server.Serve(listener) }(netns.Listen(t, ":4180"))
	t.Cleanup(func() { _ = server.Close() })
}

// judge is a gRPC provider. It admits the requests with the header X-Pass, and the connections that do not come from
// the address in refuses.
type judge struct {
	refuses atomic.Value
	stop    func()
}

func serveJudge(t *testing.T, netns *harness.Netns) *judge {
	server := grpc.NewServer()
	j := &judge{stop: server.Stop}
	authv3.RegisterAuthorizationServer(server, j)
	go func(listener net.Listener) { _ = server.Serve(listener) }(netns.Listen(t, ":9191"))
	t.Cleanup(j.stop)
	return j
}

func (j *judge) Check(_ context.Context, check *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	request := check.GetAttributes().GetRequest().GetHttp()
	from := check.GetAttributes().GetSource().GetAddress().GetSocketAddress().GetAddress()
	if j.refuses.Load() == from || request != nil && request.GetHeaders()["x-pass"] == "" {
		return &authv3.CheckResponse{Status: status.New(codes.PermissionDenied, "no").Proto()}, nil
	}
	seen := &corev3.HeaderValue{Key: "x-judged", Value: request.GetPath() + "," + string(request.GetRawBody())}
	return &authv3.CheckResponse{
		Status: status.New(codes.OK, "").Proto(),
		HttpResponse: &authv3.CheckResponse_OkResponse{
			OkResponse: &authv3.OkHttpResponse{Headers: []*corev3.HeaderValueOption{{Header: seen}}},
		},
	}, nil
}

// exchange sends some text on a connection, and returns all that comes back.
func exchange(from *harness.Netns, address, text string) string {
	conn, err := from.Dial("tcp", address)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	_, _ = io.WriteString(conn, text)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

// post returns the status and the body of the answer.
func (at entrance) post(path, header, body string) string {
	request, err := http.NewRequestWithContext(at.t.Context(), http.MethodPost, at.url+path, strings.NewReader(body))
	must(at.t, err)
	name, value, _ := strings.Cut(header, "=")
	request.Header.Set(name, value)
	reply, err := at.client.Do(request)
	must(at.t, err)
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	return fmt.Sprintf("%d %s", reply.StatusCode, text)
}
