package standin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/mizzen-mesh/mizzen/internal/testutil/zdstest"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/zdsapi"
)

// proxy carries the captured traffic of one pod.
type proxy struct {
	plane *ControlPlane
	pod   *zdsapi.WorkloadInfo
	netns *os.File

	mu   sync.Mutex
	pool map[peer][]*session
}

// peer is the far end of pooled HBONE connections.
type peer struct {
	ip       netip.Addr
	identity string
}

// Serve opens ztunnel's TCP ports in a pod's network namespace.
func (p *ControlPlane) Serve(pod *zdsapi.WorkloadInfo, netns *os.File) (stop func(), err error) {
	x := &proxy{plane: p, pod: pod, netns: netns, pool: map[peer][]*session{}}
	return zdstest.Listen(netns, func(ctx context.Context, client *net.TCPConn, port int) {
		if err := x.serve(ctx, client, port); err != nil && ctx.Err() == nil {
			p.options.Logf("%s: a connection from %s to port %d failed: %v", pod.GetName(), client.RemoteAddr(),
				port, err)
			_ = client.SetLinger(0)
		}
	})
}

func (x *proxy) serve(ctx context.Context, client *net.TCPConn, port int) error {
	self, err := x.plane.AwaitWorkload(ctx, x.pod)
	if err != nil {
		return err
	}
	source := client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
	if port == zdstest.PortHBONE {
		return x.serveHBONE(ctx, self, client, source)
	}
	called, err := zdstest.OriginalDestination(client)
	if err != nil {
		return err
	}
	var server halfCloser
	if port == zdstest.PortOutbound {
		server, err = x.dialOutbound(ctx, self, called)
	} else {
		server, err = x.dialInbound(ctx, connection{source: source, destination: called})
	}
	if err == nil {
		splice(ctx, client, server)
	}
	return err
}

func (x *proxy) serveHBONE(ctx context.Context, self *workloadapi.Workload, client net.Conn, source netip.Addr) error {
	certificate, err := x.plane.Certificate(ctx, self)
	if err != nil {
		return err
	}
	conn := tls.Server(client, &tls.Config{
		Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2"},
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x.plane.roots(),
	})
	if err := conn.HandshakeContext(ctx); err != nil {
		return err
	}
	principal := strings.TrimPrefix(conn.ConnectionState().PeerCertificates[0].URIs[0].String(), "spiffe://")
	return serveSession(conn, func(tunnel *stream, authority string) {
		defer tunnel.Close()
		called, _ := netip.ParseAddrPort(authority)
		server, err := x.dialInbound(ctx, connection{principal, source, called})
		if err != nil {
			x.plane.options.Logf("%s: a tunnel from %s to %s failed: %v", x.pod.GetName(), principal, authority, err)
			_, _ = tunnel.answer(http.StatusServiceUnavailable), tunnel.CloseWrite()
			return
		}
		_ = tunnel.answer(http.StatusOK) // A failure shows in the next read.
		splice(ctx, tunnel, server)
	})
}

// dialInbound looks the pod up for each connection, since a pooled tunnel outlives changes to the pod's policies.
func (x *proxy) dialInbound(ctx context.Context, c connection) (halfCloser, error) {
	self, err := x.plane.AwaitWorkload(ctx, x.pod)
	isCalled := func(own []byte) bool { return slices.Equal(own, c.destination.Addr().AsSlice()) }
	switch {
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(self.GetAddresses(), isCalled):
		return nil, errors.New("that is not the pod's address")
	case !x.plane.admits(self, c):
		return nil, errors.New("policy refuses it")
	}
	return zdstest.Dial(ctx, x.netns, nil, c.destination)
}

func (x *proxy) dialOutbound(
	ctx context.Context, self *workloadapi.Workload, called netip.AddrPort,
) (halfCloser, error) {
	to, err := x.plane.route(self.GetNamespace(), called)
	if err != nil {
		return nil, err
	}
	if to.via == nil {
		return zdstest.Dial(ctx, x.netns, nil, to.address)
	}
	s, err := x.session(ctx, self, peer{firstIP(to.via), identityOf(to.via)})
	if err != nil {
		return nil, err
	}
	return s.connect(to.address.String(), fmt.Sprintf(
		"k8s.cluster.name=%s,k8s.namespace.name=%s,k8s.deployment.name=%s,service.name=%s,service.version=%s",
		self.GetClusterId(), self.GetNamespace(), self.GetWorkloadName(), self.GetCanonicalName(),
		self.GetCanonicalRevision()))
}

// session returns a pooled HBONE connection, or opens one that lasts until ctx ends.
func (x *proxy) session(ctx context.Context, self *workloadapi.Workload, to peer) (*session, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if at := slices.IndexFunc(x.pool[to], (*session).hasRoom); at >= 0 {
		return x.pool[to][at], nil
	}
	certificate, err := x.plane.Certificate(ctx, self)
	if err != nil {
		return nil, err
	}
	plain, err := zdstest.Dial(ctx, x.netns, nil, netip.AddrPortFrom(to.ip, zdstest.PortHBONE))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = plain.Close() })
	s, err := clientSession(tls.Client(plain, &tls.Config{
		Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2"},
		// The usual check wants a hostname, and a workload's certificate has none.
		InsecureSkipVerify: true, VerifyPeerCertificate: x.plane.expecting(to.identity),
	}))
	if err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	x.pool[to] = append(x.pool[to], s)
	return s, nil
}

// halfCloser is a TCP connection or a tunnel.
type halfCloser interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// splice copies both ways until both have ended, and closes server. The two ends see any errors for themselves.
func splice(ctx context.Context, client, server halfCloser) {
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	var copying sync.WaitGroup
	for _, way := range [][2]halfCloser{{client, server}, {server, client}} {
		copying.Go(func() {
			_, _ = io.Copy(way[1], way[0])
			_ = way[1].CloseWrite()
		})
	}
	copying.Wait()
}
