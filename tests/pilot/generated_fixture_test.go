package pilot

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
	"github.com/mizzen-mesh/mizzen/tests/internal/routegen"
)

// generatedBed is a cluster with configurations from routegen, their backends, and a client from outside.
type generatedBed struct {
	*harness.Mesh
	t       *testing.T
	network *harness.Network
	outside *harness.Netns
	issuer  issuer
	clients map[routegen.Client]tls.Certificate
	// gateways counts those that have been started.
	gateways int

	mu sync.Mutex
	// attempts and mirrored are by the header x-id.
	attempts map[string]int
	mirrored map[string][]string
}

// newGeneratedBed starts Mizzen first, so what it serves has been reached by one change after another.
func newGeneratedBed(t *testing.T, configs []routegen.Config) *generatedBed {
	harness.Peer(t, "ENVOY_BIN")
	b := &generatedBed{
		t: t, network: harness.NewNetwork(t), Mesh: harness.OnOwnCluster(t, harness.PlaneOptions{}),
		issuer: newIssuer(t), attempts: map[string]int{}, mirrored: map[string][]string{},
	}
	ca := certtest.NewAuthority(t)
	b.Write(t, slices.Concat(routegen.Documents(configs), routegen.Credentials(t, ca, b.issuer.keys()))...)
	b.outside = b.network.Host(t, visitorIP)
	b.clients = map[routegen.Client]tls.Certificate{
		routegen.Stranger: certtest.NewAuthority(t).Issue(t, "stranger", string(routegen.Ann)).TLS,
		routegen.Workload: harness.WorkloadCertificate(t, b.proxyOptions(b.Plane, routegen.Proxies[0])),
	}
	for _, name := range []routegen.Client{routegen.Ann, routegen.Bob} {
		b.clients[name] = ca.Issue(t, string(name), string(name)).TLS
	}
	for _, pod := range routegen.Backends {
		b.serve(pod, &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "backend").TLS}})
	}
	return b
}

func (b *generatedBed) proxyOptions(plane *harness.Plane, pod harness.Pod) harness.EnvoyOptions {
	return harness.EnvoyOptions{
		Plane: plane, Roots: b.Cluster.Roots(b.t), Pod: pod.Name, Namespace: pod.Namespace, Gateway: pod.App,
		Token:   b.Cluster.Token(b.t, pod.Namespace, routegen.Account, pod.Name, "istio-ca"),
		Ingress: true, Labels: routegen.Labels,
	}
}

// startGateway runs the next of the gateway's pods under a control plane.
func (b *generatedBed) startGateway(plane *harness.Plane) *harness.Envoy {
	pod := routegen.Proxies[b.gateways]
	b.gateways++
	options := b.proxyOptions(plane, pod)
	options.Netns = b.network.Host(b.t, pod.IPs[0])
	return harness.StartEnvoy(b.t, options)
}

// arrived is what a backend saw of a request.
type arrived struct {
	Backend, Host, Path, SNI string
	Attempt                  int
	Header                   http.Header
}

func (b *generatedBed) serve(pod harness.Pod, config *tls.Config) {
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			port := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port
			seen := arrived{
				Backend: fmt.Sprint(pod.Name, ":", port), Host: r.Host, Path: r.RequestURI, Header: r.Header,
			}
			if r.TLS != nil {
				seen.SNI = strconv.Quote(r.TLS.ServerName)
			}
			b.mu.Lock()
			if id := r.Header.Get("x-id"); r.Header.Get("x-envoy-internal") != "" { // Envoy says that of a copy.
				b.mirrored[id] = append(b.mirrored[id], seen.Backend+" "+seen.Host+seen.Path)
			} else {
				b.attempts[id]++
				seen.Attempt = b.attempts[id]
			}
			b.mu.Unlock()
			w.Header().Set("x-backend", "own")
			if failures, _ := strconv.Atoi(r.Header.Get("x-fail")); seen.Attempt <= failures {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			_ = json.NewEncoder(w).Encode(seen)
		})}
	b.t.Cleanup(func() { _ = server.Close() })
	host := b.network.Host(b.t, pod.IPs[0])
	for _, port := range routegen.BackendPorts {
		listener := withOptionalTLS(host.Listen(b.t, fmt.Sprint(":", port)), config)
		go func() { _ = server.Serve(listener) }()
	}
}

// optionalTLS accepts connections once their first byte has shown whether they are TLS.
type optionalTLS struct {
	net.Listener
	ready  chan net.Conn
	closed chan struct{}
}

type peekedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func withOptionalTLS(inner net.Listener, config *tls.Config) net.Listener {
	const handshakeRecord = 0x16
	l := optionalTLS{inner, make(chan net.Conn), make(chan struct{})}
	classify := func(raw net.Conn) {
		reader := bufio.NewReader(raw)
		var conn net.Conn = peekedConn{raw, reader}
		if first, err := reader.Peek(1); err == nil && first[0] == handshakeRecord {
			conn = tls.Server(conn, config)
		}
		select {
		case l.ready <- conn:
		case <-l.closed:
			_ = raw.Close()
		}
	}
	go func() {
		defer close(l.closed)
		for conn, err := inner.Accept(); err == nil; conn, err = inner.Accept() {
			go classify(conn)
		}
	}()
	return l
}

func (l optionalTLS) Accept() (net.Conn, error) {
	select {
	case conn := <-l.ready:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// observed has the values that each aspect of a request's answers has had, such as "status" or "backend". A header is
// ">name" as a backend saw it, and "<name" as the client did.
type observed struct {
	values map[string]map[string]bool
	ids    []string
}

// of lists an aspect's values.
func (o *observed) of(aspect string) string {
	return strings.Join(slices.Sorted(maps.Keys(o.values[aspect])), " or ")
}

func (o *observed) note(aspect, value string) {
	if o.values == nil {
		o.values = map[string]map[string]bool{}
	}
	if o.values[aspect] == nil {
		o.values[aspect] = map[string]bool{}
	}
	o.values[aspect][value] = true
}

// noteHeaders leaves out those that differ from one request to the next.
func (o *observed) noteHeaders(direction string, header http.Header) {
	for name, values := range header {
		value := strings.Join(values, ",")
		switch name = strings.ToLower(name); name {
		case "content-length", "date", "x-envoy-upstream-service-time", "x-id", "x-request-id", "authorization":
			value = "some"
		case "x-envoy-expected-rq-timeout-ms": // It counts down as attempts are made.
			left, _ := time.ParseDuration(value + "ms")
			value = left.Round(5 * time.Second).String()
		case "x-forwarded-client-cert":
			value = certificateInHeader.ReplaceAllString(value, "$1")
		}
		o.note(direction+name, strconv.Quote(value))
	}
}

var certificateInHeader = regexp.MustCompile(`(Hash|Cert)=[^;]*`)

// noteMirrors adds the copies that have arrived by now.
func (b *generatedBed) noteMirrors(o *observed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, id := range o.ids {
		for _, copied := range b.mirrored[id] {
			o.note("mirrors", copied)
		}
	}
}

// The statuses of a request that got none.
const (
	connectionRefused = "refused"
	neverAnswered     = "no answer"
)

// send makes a request of a gateway, and adds its answer to o.
func (b *generatedBed) send(gateway *harness.Envoy, r routegen.Request, o *observed) {
	ctx, cancel := context.WithTimeout(b.t.Context(), 20*time.Second)
	defer cancel()
	transport, scheme := &http.Transport{DisableKeepAlives: true, DisableCompression: true}, "http"
	transport.DialContext = func(_ context.Context, network, _ string) (net.Conn, error) {
		return b.outside.Dial(network, fmt.Sprint(gateway.Netns.IP, ":", r.Port))
	}
	if r.TLS != nil {
		scheme, transport.TLSClientConfig = "https", b.clientTLS(*r.TLS)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, scheme+"://"+gateway.Netns.IP+r.Path, nil)
	if err != nil {
		b.t.Error(err)
		return
	}
	id := rand.Text()
	request.Host, request.Header["X-Id"], o.ids = r.Host, []string{id}, append(o.ids, id)
	for name, value := range r.Headers {
		request.Header.Set(name, value)
	}
	if r.Claims != "" {
		_, token, _ := strings.Cut(b.issuer.header(fmt.Sprintf(`"iss": %q, %s`, routegen.Issuer, r.Claims)), ":")
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		o.note("status", map[bool]string{false: connectionRefused, true: neverAnswered}[os.IsTimeout(err)])
		return
	}
	defer reply.Body.Close()
	o.note("status", strconv.Itoa(reply.StatusCode))
	o.noteHeaders("<", reply.Header)
	if reply.TLS != nil {
		shown := reply.TLS.PeerCertificates[0]
		o.note("certificate", fmt.Sprint(shown.Subject.CommonName, shown.URIs))
		o.note("version", tls.VersionName(reply.TLS.Version))
	}
	body, _ := io.ReadAll(reply.Body)
	var seen arrived
	if json.Unmarshal(body, &seen) != nil {
		o.note("body", strconv.Quote(string(body)))
		return
	}
	for aspect, value := range map[string]string{
		"backend": seen.Backend, "host": seen.Host, "path": seen.Path, "backend's SNI": seen.SNI,
		"attempt": strconv.Itoa(seen.Attempt),
	} {
		o.note(aspect, value)
	}
	o.noteHeaders(">", seen.Header)
}

func (b *generatedBed) clientTLS(wanted routegen.TLS) *tls.Config {
	config := &tls.Config{
		ServerName: wanted.SNI, InsecureSkipVerify: true, // The outcome names the certificate.
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return new(b.clients[wanted.Client]), nil
		},
	}
	if wanted.Old {
		config.MaxVersion = tls.VersionTLS12
	}
	return config
}
