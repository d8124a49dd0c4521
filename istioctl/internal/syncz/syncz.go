// Package syncz asks a control plane which proxies it serves, and how far each has got.
package syncz

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/structpb"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	typeURL = "istio.io/debug/syncz"
	// account is one that every namespace has. In the control plane's, it may see the proxies of all.
	account = "default"
	// maxResponse leaves room for several hundred thousand proxies.
	maxResponse = 256 << 20
)

// Proxy is one connected client.
type Proxy struct {
	// Name is POD.NAMESPACE.
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Cluster   string `json:"cluster"`
	Version   string `json:"version"`
	// Istiod is the replica that serves it.
	Istiod string `json:"istiod"`
	Types  []Type `json:"types"`
}

// Type is the state of one kind of resource in a proxy.
type Type struct {
	Name string `json:"name"`
	// Status is SYNCED, STALE, NOT_SENT or ERROR.
	Status  string    `json:"status"`
	Updated time.Time `json:"updated,omitzero"`
	// Error is the proxy's reason for rejecting the last response.
	Error string `json:"error,omitempty"`
}

var typeNames = map[string]string{
	"istio.workload.Address":                           "WDS",
	"istio.workload.Workload":                          "WDS",
	"istio.security.Authorization":                     "WADS",
	"envoy.config.cluster.v3.Cluster":                  "CDS",
	"envoy.config.endpoint.v3.ClusterLoadAssignment":   "EDS",
	"envoy.config.listener.v3.Listener":                "LDS",
	"envoy.config.route.v3.RouteConfiguration":         "RDS",
	"envoy.config.core.v3.TypedExtensionConfig":        "ECDS",
	"envoy.extensions.transport_sockets.tls.v3.Secret": "SDS",
}

// Caller is who asks.
type Caller struct {
	namespace string
	transport credentials.TransportCredentials
	token     string
}

// Plaintext returns a caller for the port without TLS. It has no token to lose.
func Plaintext(namespace string) Caller {
	return Caller{namespace: namespace, transport: insecure.NewCredentials()}
}

// Authenticated returns a caller with a short-lived token, which it shows only to a server that the mesh's root
// vouches for as the control plane of the namespace.
func Authenticated(ctx context.Context, client kubernetes.Interface, namespace string) (Caller, error) {
	root, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, "istio-ca-root-cert", metav1.GetOptions{})
	if err != nil {
		return Caller{}, fmt.Errorf("read the mesh's root certificate in %s: %w", namespace, err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(root.Data["root-cert.pem"])) {
		return Caller{}, fmt.Errorf("ConfigMap %s/%s: root-cert.pem holds no certificate", namespace, root.Name)
	}
	token, err := client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{Audiences: []string{"istio-ca"}, ExpirationSeconds: new(int64(600))},
	}, metav1.CreateOptions{})
	if err != nil {
		return Caller{}, fmt.Errorf("get a token of service account %s/%s: %w", namespace, account, err)
	}
	transport := credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: "istiod." + namespace + ".svc"})
	return Caller{namespace, transport, token.Status.Token}, nil
}

// Ask returns the proxies of the replica at address.
func (c Caller) Ask(ctx context.Context, address string) ([]Proxy, error) {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(c.transport))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if c.token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
	}
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).
		StreamAggregatedResources(ctx, grpc.MaxCallRecvMsgSize(maxResponse))
	if err != nil {
		return nil, err
	}
	// Send reports only that the stream has ended. Recv gives the reason.
	_ = stream.Send(&discoveryv3.DiscoveryRequest{TypeUrl: typeURL, Node: &corev3.Node{
		Id: fmt.Sprintf("sidecar~127.0.0.1~istioctl.%[1]s~%[1]s.svc.cluster.local", c.namespace),
		Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{
			"GENERATOR":       structpb.NewStringValue("event"),
			"NAMESPACE":       structpb.NewStringValue(c.namespace),
			"SERVICE_ACCOUNT": structpb.NewStringValue(account),
		}},
	}})
	response, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	return decode(response)
}

func decode(response *discoveryv3.DiscoveryResponse) ([]Proxy, error) {
	var replica struct{ ID string }
	if err := json.Unmarshal([]byte(response.GetControlPlane().GetIdentifier()), &replica); err != nil {
		return nil, fmt.Errorf("the control plane's identifier: %w", err)
	}
	var proxies []Proxy
	for _, resource := range response.GetResources() {
		var client statusv3.ClientConfig
		if err := resource.UnmarshalTo(&client); err != nil {
			return nil, err
		}
		fields := client.GetNode().GetMetadata().GetFields()
		proxy := Proxy{
			Name: client.GetNode().GetId(), Istiod: replica.ID, Namespace: fields["NAMESPACE"].GetStringValue(),
			Cluster: fields["CLUSTER_ID"].GetStringValue(),
			Version: cmp.Or(fields["ISTIO_VERSION"].GetStringValue(), "unknown"),
		}
		for _, config := range client.GetGenericXdsConfigs() {
			name := strings.TrimPrefix(config.GetTypeUrl(), "type.googleapis.com/")
			state := Type{
				Name: cmp.Or(typeNames[name], name), Status: config.GetConfigStatus().String(),
				Error: config.GetErrorState().GetDetails(),
			}
			if config.GetLastUpdated() != nil {
				state.Updated = config.GetLastUpdated().AsTime()
			}
			proxy.Types = append(proxy.Types, state)
		}
		slices.SortFunc(proxy.Types, func(a, b Type) int { return cmp.Compare(a.Name, b.Name) })
		proxies = append(proxies, proxy)
	}
	return proxies, nil
}
