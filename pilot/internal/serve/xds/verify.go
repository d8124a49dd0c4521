package xds

import (
	"context"
	"maps"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/budget"
)

// watchLag is how long a proxy's stream waits for this replica to see its Pod and its Gateway.
const watchLag = 5 * time.Second

// verify checks a client's node metadata against its authenticated identity, and corrects it. Only on the plaintext
// port, and from loopback, is a client taken at its word.
func (s *Server) verify(ctx context.Context, session *session, node *Node) error {
	caller, trusted := session.caller, session.budget.Class == budget.Trusted
	node.ownsNode = trusted && node.Type == typeZtunnel
	switch {
	case caller == nil && node.isEnvoy() && !trusted:
		return status.Error(codes.PermissionDenied,
			"the configuration of a waypoint or a gateway contains keys, so the plaintext port serves it only to "+
				"localhost; use the TLS port")
	case caller == nil && node.proxy.Ingress:
		_, err := s.awaitProxy(ctx, identity.Caller{}, node.proxy)
		return err
	case caller == nil:
		return nil
	case caller.Namespace != node.Namespace ||
		node.ServiceAccount != "" && caller.ServiceAccount != node.ServiceAccount:
		return status.Errorf(codes.PermissionDenied,
			"the caller is %s, but its node metadata has NAMESPACE %.80q and SERVICE_ACCOUNT %.80q",
			caller.Account, node.Namespace, node.ServiceAccount)
	}
	if caller.Pod != "" && node.workload != (ir.Client{}) {
		node.workload.Name = caller.Pod
	}
	if !node.isEnvoy() || node.unsupported != "" {
		return nil
	}
	var err error
	node.proxy, err = s.awaitProxy(ctx, *caller, node.proxy)
	if err != nil || session.budget.Class != budget.Pod {
		return err
	}
	session.budget.Close()
	session.budget, err = s.options.Budgets.Open(ctx, caller, budget.Waypoint)
	return err
}

func (s *Server) awaitProxy(ctx context.Context, caller identity.Caller, claim ir.Proxy) (ir.Proxy, error) {
	for began := time.Now(); ; {
		proved, err := s.options.Proxy(caller, claim)
		if status.Code(err) != codes.NotFound {
			return proved, err
		}
		if time.Since(began) >= watchLag {
			return proved, status.Error(codes.PermissionDenied, status.Convert(err).Message())
		}
		select {
		case <-time.After(watchLag / 50):
		case <-ctx.Done():
			return proved, context.Cause(ctx)
		}
	}
}

// VerifyAgain is for when a Gateway or a proxy's Pod has changed. It ends the streams of the namespace's waypoints and
// gateways that would now be refused, or configured otherwise. One whose Gateway has gone is served while its Pod
// drains, and is sent no key.
func (s *Server) VerifyAgain(namespace string) {
	s.mu.Lock()
	ends := maps.Clone(s.proxies[namespace])
	s.mu.Unlock()
	for c, end := range ends {
		switch proved, err := s.options.Proxy(*c.caller, c.proxy); {
		case status.Code(err) == codes.NotFound && proved == c.proxy:
		case status.Code(err) == codes.NotFound:
			end(status.Error(codes.PermissionDenied, status.Convert(err).Message()))
		case err != nil:
			end(err)
		case proved != c.proxy:
			end(reconnectNow("the labels or addresses of the proxy's Pod have changed"))
		}
	}
}
