package kube

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	gulpSize  = 256 << 10
	gulpPause = 4 * time.Millisecond
	// longestSilence is far above the API server's usual limit for a request, which it may queue and then put to etcd.
	longestSilence = 5 * time.Minute
)

// bulkClient fetches long responses, each on an HTTP/1.1 connection of its own. The API server writes a list 4 KiB at
// a time, and over HTTP/2 each of those parts passes between goroutines at both ends.
type bulkClient struct {
	rest rest.Interface
	// HTTP/1.1 has no pings. So after a quiet spell, reachable tells a slow answer from a lost one, by a connection that has.
	quiet     time.Duration
	reachable func(context.Context) bool
}

func newBulkClient(config *rest.Config, reachable func(context.Context) bool) (*bulkClient, error) {
	// Behind a load balancer the probe may reach another API server, so TCP looks after this connection too.
	dialer := net.Dialer{
		Timeout:         30 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5},
	}
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return bufferedConn{conn, bufio.NewReaderSize(&gulping{Reader: conn}, gulpSize)}, nil
	}
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &bulkClient{rest: client.RESTClient(), quiet: time.Second, reachable: reachable}, nil
}

// fetch sends request, which c.rest made, and has read take in the answer.
func (c *bulkClient) fetch(ctx context.Context, request *rest.Request, read func(*bufio.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var heard atomic.Bool
	go func() {
		c.awaitLoss(ctx, &heard)
		cancel(errNoAnswer)
	}()
	body, err := request.SetHeader("Connection", "close").Stream(ctx)
	if err == nil {
		defer body.Close()
		err = read(bufio.NewReaderSize(heeded{body, &heard}, gulpSize))
	}
	if err != nil && errors.Is(context.Cause(ctx), errNoAnswer) {
		return errNoAnswer
	}
	return err
}

// awaitLoss returns when no more of a response is to be expected, or ctx ends.
func (c *bulkClient) awaitLoss(ctx context.Context, heard *atomic.Bool) {
	for last := time.Now(); sleep(ctx, c.quiet); {
		if heard.Swap(false) {
			last = time.Now()
			continue
		}
		limited, cancel := context.WithDeadline(ctx, last.Add(longestSilence))
		reached := c.reachable(limited)
		if cancel(); !reached && !heard.Load() { // The response may have gone on while the probe failed.
			return
		}
	}
}

type heeded struct {
	io.Reader
	heard *atomic.Bool
}

func (h heeded) Read(into []byte) (int, error) {
	defer h.heard.Store(true)
	return h.Reader.Read(into)
}

type bufferedConn struct {
	net.Conn
	buffer *bufio.Reader
}

func (c bufferedConn) Read(into []byte) (int, error) { return c.buffer.Read(into) }

// gulping lets data gather after a short read. We read faster than the API server writes, and waking for each part
// would cost more than decoding it.
type gulping struct {
	io.Reader
	short bool
}

func (g *gulping) Read(into []byte) (int, error) {
	if g.short {
		time.Sleep(gulpPause)
	}
	n, err := g.Reader.Read(into)
	g.short = n < len(into)/2
	return n, err
}
