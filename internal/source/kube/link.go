package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
)

// connectPatience is how long a request waits for a connection. A slower one is still made, and serves the next try.
const connectPatience = 2 * time.Second

var errNoConnection = fmt.Errorf("no connection within %v", connectPatience)

// Vigilant makes the clients of config notice within 10 s that the API server has gone silent, and return to it
// promptly. Left alone, client-go takes 45 s to give up a connection and 30 s over each attempt at another. It is for
// a program that tries every request again, and has to be called before that program makes a client.
func Vigilant(config *rest.Config) error {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return vigilant{next} })
	// These variables are client-go's only way to set its HTTP/2 pings.
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "2", "HTTP2_PING_TIMEOUT_SECONDS": "5"} {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, seconds); err != nil {
				return err
			}
		}
	}
	return nil
}

// Current reports whether the inputs are as new as the cluster, but for the usual delay of a watch. A connection
// that has just gone silent looks well for some seconds, so it also asks the API server for a sign of life.
func (s *Source) Current() bool {
	const patience, shared = time.Second, 100 * time.Millisecond
	s.probing.Lock()
	defer s.probing.Unlock()
	if s.caughtUp() && time.Since(s.probed) > shared {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if !s.reachable(ctx) {
			s.mu.Lock()
			s.fallBehindLocked("/livez", catchUp)
			s.mu.Unlock()
		}
		s.probed = time.Now()
	}
	return s.caughtUp()
}

// reachable asks the API server for a sign of life. The route is exempt from its queues, and any answer will do.
func (s *Source) reachable(ctx context.Context) bool {
	err := s.core.RESTClient().Get().AbsPath("/livez").Param("exclude", "etcd").MaxRetries(0).Do(ctx).Error()
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return err == nil || answered
}

type vigilant struct{ next http.RoundTripper }

func (v vigilant) WrappedRoundTripper() http.RoundTripper { return v.next }

func (v vigilant) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	giveUp := time.AfterFunc(connectPatience, func() { cancel(errNoConnection) })
	defer giveUp.Stop()
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { giveUp.Stop() }}
	response, err := v.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil {
		if errors.Is(context.Cause(ctx), errNoConnection) {
			err = errNoConnection
		}
		cancel(nil)
		return nil, err
	}
	// An API server that is starting asks for 5 s, which client-go would sleep through, ten times over and without
	// a word. A 429 is throttling, and its wait is kept.
	if response.StatusCode == http.StatusServiceUnavailable {
		response.Header.Del("Retry-After")
	}
	response.Body = responseBody{response.Body, cancel}
	return response, nil
}

type responseBody struct {
	io.ReadCloser
	release context.CancelCauseFunc
}

// Read makes an unanswered ping look like any other cut, after which a watch is resumed. The Reflector would list
// everything again, from an API server that may be silent because it is overloaded.
func (b responseBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if utilnet.IsHTTP2ConnectionLost(err) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b responseBody) Close() error {
	defer b.release(nil)
	return b.ReadCloser.Close()
}
