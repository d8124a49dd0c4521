package inspect

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/pilot/mesh"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

const (
	maxResponse    = 200 << 20 // ztunnel's limit.
	reconnectPause = 500 * time.Millisecond
	slowAnswer     = 3 * time.Second
)

// Connection says how to reach a control plane.
type Connection struct{ Address, RootFile, TokenFile, Namespace string }

// item is one resource that the mirror holds: a Workload, a Service or an Authorization.
type item struct {
	name, version string
	message       proto.Message
}

func (i *item) kind() string { return string(proto.MessageName(i.message).Name()) }

// mirror is a delta xDS client that holds what a ztunnel would.
type mirror struct {
	synced  func() error       // Called once, when both types have first been answered.
	changed func(change) error // Called for each change after that.
	notice  func(string)

	items    map[string]map[string]*item // By type URL and name.
	answered map[string]bool
	lost     bool
}

var types = []string{security.AuthorizationType, workloadapi.AddressType}

// follow gives up if the first connection fails, and afterwards reconnects until ctx ends.
func (m *mirror) follow(ctx context.Context, c Connection) error {
	m.items, m.answered = map[string]map[string]*item{types[0]: {}, types[1]: {}}, map[string]bool{}
	for {
		err := m.stream(ctx, c)
		cause, fromServer := status.FromError(err)
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
			return nil
		case !fromServer:
			return err
		case !m.isSynced():
			return fmt.Errorf("cannot watch %s: %s", c.Address, cause.Message())
		case !m.lost:
			m.lost = true
			m.notice(fmt.Sprintf("Lost the connection to %s, reconnecting: %s", c.Address, cause.Message()))
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconnectPause):
		}
	}
}

func (m *mirror) isSynced() bool { return len(m.answered) == len(types) }

func (c Connection) dial(ctx context.Context) (context.Context, *grpc.ClientConn, error) {
	transport := insecure.NewCredentials()
	if c.RootFile != "" {
		roots, err := os.ReadFile(c.RootFile)
		if err != nil {
			return nil, nil, fmt.Errorf("--root-cert: %w", err)
		}
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "istiod." + c.Namespace + ".svc"}
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, nil, fmt.Errorf("--root-cert: %s holds no PEM certificate", c.RootFile)
		}
		token, err := os.ReadFile(c.TokenFile)
		if err != nil {
			return nil, nil, fmt.Errorf("--token-file: %w", err)
		}
		transport = credentials.NewTLS(config)
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	conn, err := grpc.NewClient("passthrough:///"+c.Address, grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponse)))
	return ctx, conn, err
}

func (m *mirror) stream(ctx context.Context, c Connection) error {
	ctx, conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	slow := time.AfterFunc(slowAnswer, func() {
		m.notice("No answer from " + c.Address + " yet. If the control plane is not ready, its /ready route says why.")
	})
	defer slow.Stop()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		return err
	}
	// A send that fails shows as the error of the next receive.
	node := &corev3.Node{Id: "sidecar~127.0.0.1~istioctl." + c.Namespace + "~" + c.Namespace + ".svc.cluster.local"}
	for _, typeURL := range types {
		held := map[string]string{}
		for name, item := range m.items[typeURL] {
			held[name] = item.version
		}
		_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: typeURL, InitialResourceVersions: held})
	}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return status.Error(codes.Unavailable, "the control plane ended the stream")
		} else if err != nil {
			return err
		}
		slow.Stop()
		if m.lost {
			m.lost = false
			m.notice("Reconnected.")
		}
		if err := m.apply(response); err != nil {
			return err
		}
		_ = stream.Send(&discoveryv3.DeltaDiscoveryRequest{
			TypeUrl: response.GetTypeUrl(), ResponseNonce: response.GetNonce(),
		})
	}
}

func (m *mirror) apply(response *discoveryv3.DeltaDiscoveryResponse) error {
	held := m.items[response.GetTypeUrl()]
	if held == nil {
		return nil
	}
	var changes []change
	for _, r := range response.GetResources() {
		message, err := decode(r)
		if err != nil {
			return fmt.Errorf("resource %q: %w", r.GetName(), err)
		}
		now := &item{r.GetName(), r.GetVersion(), message}
		changes, held[now.name] = append(changes, change{held[now.name], now}), now
	}
	for _, name := range response.GetRemovedResources() {
		if old := held[name]; old != nil {
			changes = append(changes, change{old: old})
			delete(held, name)
		}
	}
	if !m.isSynced() {
		m.answered[response.GetTypeUrl()] = true
		if m.isSynced() {
			return m.synced()
		}
		return nil
	}
	for _, c := range changes {
		if err := m.changed(c); err != nil {
			return err
		}
	}
	return nil
}

func decode(r *discoveryv3.Resource) (proto.Message, error) {
	message, err := r.GetResource().UnmarshalNew()
	address, isAddress := message.(*workloadapi.Address)
	switch {
	case !isAddress:
		return message, err
	case address.GetService() != nil:
		return address.GetService(), err
	}
	return address.GetWorkload(), err
}

func (m *mirror) sorted() (all []*item) {
	for _, held := range m.items {
		all = slices.AppendSeq(all, maps.Values(held))
	}
	slices.SortFunc(all, func(a, b *item) int {
		return cmp.Or(strings.Compare(a.kind(), b.kind()), strings.Compare(a.name, b.name))
	})
	return all
}

func (m *mirror) snapshot() *mesh.Snapshot {
	s := &mesh.Snapshot{}
	for _, item := range m.sorted() {
		switch message := item.message.(type) {
		case *workloadapi.Workload:
			s.Workloads = append(s.Workloads, message)
		case *workloadapi.Service:
			s.Services = append(s.Services, message)
		case *security.Authorization:
			s.Policies = append(s.Policies, message)
		}
	}
	return s
}
