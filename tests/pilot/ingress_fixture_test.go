package pilot

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// edge is a storefront with an ingress gateway in front, and a visitor from outside the mesh.
type edge struct {
	*storefront
	envoy   *harness.Envoy
	outside *harness.Netns
	ca      *certtest.Authority
}

const (
	visitorIP    = "198.51.100.1"
	httpListener = "{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"
)

func newEdge(t *testing.T, topology string) *edge {
	e := &edge{storefront: newStorefront(t), ca: certtest.NewAuthority(t)}
	e.with("a gateway with no routes", listeners(httpListener))
	e.envoy, e.outside = e.StartIngress(topology), e.Network.Host(t, visitorIP)
	return e
}

func listeners(each ...string) string {
	return harness.Ingress("listeners: [" + strings.Join(each, ", ") + "]")
}

func httpsListener(name, hostname string, secrets ...string) string {
	return fmt.Sprintf("{name: %s, port: 443, protocol: HTTPS, hostname: %q, tls: {certificateRefs: [{name: %s}]}}",
		name,
		hostname, strings.Join(secrets, "}, {name: "))
}

// onEdge is a route of some kind on the gateway. Parent has further fields of its parentRef.
func onEdge(kind, name, parent, spec string) string {
	return fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s, namespace: shop},
  spec: {parentRefs: [{name: edge, %s}], %s}}`, kind, name, parent, spec)
}

func toBackend(name string, port int) string {
	return fmt.Sprintf("rules: [{backendRefs: [{name: %s, port: %d}]}]", name, port)
}

var everythingToNext = onEdge("HTTPRoute", "all", "", toBackend("next", 80))

func policyOnEdge(kind, name, rest string) string {
	return harness.Security(kind, "shop", name,
		"{targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}], "+rest+"}")
}

// secret issues a certificate, whose common name is the last of the Secret's name and label.
func (e *edge) secret(name, label string, hosts ...string) string {
	pair := e.ca.Issue(e.t, label, hosts...)
	return harness.TLSSecret("shop", name, pair.Certificate, pair.Key, "")
}

// visitor has connections of its own, and shows a client certificate if it is given one.
func (e *edge) visitor(own ...certtest.Pair) shopper {
	config := &tls.Config{RootCAs: e.ca.Pool()}
	for _, pair := range own {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &pair.TLS, nil
		}
	}
	return shopper{e.t, "visitor", e.outside, e.outside.EdgeClient(harness.IngressIP, config)}
}

// greeting connects to a port of the gateway, by TLS if there is a config, and returns what the server says first.
func (e *edge) greeting(port int, config *tls.Config) string {
	return greetingAt(e.outside, fmt.Sprint(harness.IngressIP, ":", port), config)
}

func greetingAt(from *harness.Netns, address string, config *tls.Config) string {
	conn, err := from.Dial("tcp", address)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	if config != nil {
		conn = tls.Client(conn, config)
	}
	text, _ := io.ReadAll(conn)
	return string(text)
}

// shows waits until a handshake for a host gets the certificate with a common name, or is refused if that is empty.
func (e *edge) shows(host, want string, change ...func(*tls.Config)) {
	e.t.Helper()
	eventually(e.t, func() error {
		conn, err := e.outside.Dial("tcp", harness.IngressIP+":443")
		if err != nil {
			return err
		}
		defer conn.Close()
		config, got := &tls.Config{ServerName: host, RootCAs: e.ca.Pool()}, ""
		for _, apply := range change {
			apply(config)
		}
		secure := tls.Client(conn, config)
		if err = secure.HandshakeContext(e.t.Context()); err == nil {
			got = secure.ConnectionState().PeerCertificates[0].Subject.CommonName
		} else if _, shown := errors.AsType[*tls.CertificateVerificationError](err); shown {
			return err
		}
		return unless(got == want, "%s: got the certificate %q (%v), want %q", host, got, err, want)
	})
}

// serveTLS runs a server that greets with its name, or answers HTTP with that and the client's common name.
func serveTLS(t *testing.T, netns *harness.Netns, name string, config *tls.Config) {
	greeter := tls.NewListener(netns.Listen(t, ":9443"), config)
	go func() {
		for conn, err := greeter.Accept(); err == nil; conn, err = greeter.Accept() {
			_, _ = io.WriteString(conn, name)
			_ = conn.Close()
		}
	}()
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, name, " by TLS for ", r.TLS.ServerName)
			for _, client := range r.TLS.PeerCertificates {
				fmt.Fprint(w, " from ", client.Subject.CommonName)
			}
		})}
	go func(listener net.Listener) { _ = server.Serve(tls.NewListener(listener, config)) }(netns.Listen(t, ":8443"))
	t.Cleanup(func() { _ = server.Close() })
}

// keepCalling repeats a request over one client's connections until the result is called. That fails the test if any
// answer did not match.
func (c shopper) keepCalling(line, want string) (stop func()) {
	done, wrong := make(chan struct{}), make(chan string, 1)
	go func() {
		defer close(wrong)
		for pattern := regexp.MustCompile(want); ; {
			if got := c.send(line); !pattern.MatchString(got) {
				wrong <- got
				return
			}
			select {
			case <-done:
				return
			default:
			}
		}
	}()
	return func() {
		c.t.Helper()
		close(done)
		if got, failed := <-wrong; failed {
			c.t.Errorf("%s: got %q meanwhile, want %q", line, got, want)
		}
	}
}
