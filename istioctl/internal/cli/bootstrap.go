package cli

import (
	"cmp"
	"net/netip"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spf13/cobra"

	"github.com/mizzen-mesh/mizzen/istioctl/internal/bootstrap"
)

func bootstrapCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap GATEWAY",
		Short: "Print the bootstrap that makes a plain Envoy the proxy of a Gateway",
		Long: `Print Envoy's bootstrap for a Gateway of class istio, for use with no cluster.

Run pilot-discovery with --configDir on a folder that has the Gateway, its routes and its Secrets. Then run Envoy with
this file on the same machine. Envoy listens on the Gateway's ports, and follows each edit of the folder.

A plain Envoy does not get the gatewayTopology of the Gateway's proxy.istio.io/config annotation, or of the mesh's
defaultConfig. Only --trusted-proxies and --proxy-protocol count. "istioctl x can-reach" goes by the annotation, so give
both the same values.`,
		Example: `  istioctl x bootstrap edge > envoy.yaml
  envoy -c envoy.yaml`,
		Args: cobra.ExactArgs(1),
	}
	var gateway bootstrap.Gateway
	flags := cmd.Flags()
	flags.TextVar(&gateway.ControlPlane, "xds-address", netip.MustParseAddrPort("127.0.0.1:15010"),
		"the control plane's plaintext port, as a loopback `IP:PORT`")
	flags.Uint32Var(&gateway.TrustedProxies, "trusted-proxies", 0,
		"how many proxies in front of the gateway add to X-Forwarded-For")
	flags.BoolVar(&gateway.ProxyProtocol, "proxy-protocol", false, "demand a PROXY protocol header on every connection")
	flags.BoolVar(&gateway.IPv6, "ipv6", false, "listen on IPv6 as well as IPv4")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		gateway.Namespace, gateway.Name = cmp.Or(t.namespace, metav1.NamespaceDefault), args[0]
		return gateway.Write(cmd.OutOrStdout())
	}
	return cmd
}
