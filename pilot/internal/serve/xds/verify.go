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

// watchLag is how long a waypoint's stream waits for this replica to see its Pod and its Gateway.
const watchLag = 5 * time.Second

// verify checks a client's node metadata against its authenticated identity, and corrects it. Only on the plaintext
// port, and from loopback, is a client taken at its word.
func (s *Server) verify(ctx context.Context, session *session, node *Node) error {
	caller, trusted := session.caller, session.budget.Class == budget.Trusted
	node.ownsNode = trusted && node.Type == typeZtunnel
	switch {
	case caller == nil && node.Type == typeWaypoint && !trusted:
		return status.Error(codes.PermissionDenied,
			"a waypoint's configuration contains keys, so the plaintext port serves it only to localhost; use the "+
				"TLS port")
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
	if node.Type != typeWaypoint || node.unsupported != "" {
		return nil
	}
	var err error
	node.waypoint, err = s.awaitWaypoint(ctx, *caller, node.waypoint)
	if err != nil || session.budget.Class != budget.Pod {
		return err
	}
	session.budget.Close()
	session.budget, err = s.options.Budgets.Open(ctx, caller, budget.Waypoint)
	return err
}

func (s *Server) awaitWaypoint(ctx context.Context, caller identity.Caller, claim ir.Waypoint) (ir.Waypoint, error) {
	for began := time.Now(); ; {
		proved, err := s.options.Waypoint(caller, claim)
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

// VerifyAgain is for when a Gateway or a waypoint's Pod has changed. It ends the streams of the namespace's waypoints
// that would now be refused, or configured otherwise. One whose Pod or Gateway has gone is served while it drains.
func (s *Server) VerifyAgain(namespace string) {
	s.mu.Lock()
	ends := maps.Clone(s.waypoints[namespace])
	s.mu.Unlock()
	for c, end := range ends {
		switch proved, err := s.options.Waypoint(*c.caller, c.waypoint); {
		case status.Code(err) == codes.NotFound:
		case err != nil:
			end(err)
		case proved != c.waypoint:
			end(reconnectNow("the labels or addresses of the waypoint's Pod have changed"))
		}
	}
}
