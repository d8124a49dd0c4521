package xds

import (
	"context"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
)

// gRPC queues the end of a stream behind whatever its client has yet to read. So ending the stream of a client that
// has stopped reading frees nothing and tells it nothing. Only closing the connection does, and gRPC gives a handler
// no way to that but through the addresses that the connection reports.

// Credentials is grpc.Creds for a server that serves xDS. It goes after [ServerOptions].
func Credentials(creds credentials.TransportCredentials) grpc.ServerOption {
	return grpc.Creds(closable{creds})
}

type closable struct {
	credentials.TransportCredentials
}

func (c closable) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	return closableConn{conn, raw}, info, nil
}

type closableConn struct {
	net.Conn
	raw net.Conn
}

func (c closableConn) LocalAddr() net.Addr { return closableAddr{c.Conn.LocalAddr(), c.raw} }

type closableAddr struct {
	net.Addr
	raw net.Conn
}

// hangUp closes the connection of the stream that has this context.
func hangUp(ctx context.Context) {
	if p, ok := peer.FromContext(ctx); ok {
		if address, ok := p.LocalAddr.(closableAddr); ok {
			_ = address.raw.Close()
		}
	}
}
