//go:build e2e && conformance

package e2e

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	conformancev1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// TestGatewayConformance runs the Gateway API's tests as they are, for the features that the class istio lists. The
// backends are in the mesh, so each request reaches its pod through ztunnel.
func TestGatewayConformance(t *testing.T) {
	loadProxyImage(t)
	loadGatewayTestImages(t)
	assignLoadBalancers(t)
	must(kubectl(smallGateways, "apply", "-f", "-"))(t)
	eventually(t, "the class is accepted", func() error {
		_, err := kubectl("", "wait", "--for=condition=Accepted", "gatewayclass/istio")
		return err
	})

	options := conformance.DefaultOptions(t)
	options.GatewayClassName = "istio"
	options.NamespaceLabels = map[string]string{config.LabelDataplaneMode: "ambient"}
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName, suite.GatewayTCPConformanceProfileName,
	}
	service := func(name string) []gatewayv1.GatewaySpecAddress {
		return []gatewayv1.GatewaySpecAddress{{
			Type:  new(gatewayv1.HostnameAddressType),
			Value: fmt.Sprintf("%s.%s.svc.cluster.local", name, suite.InfrastructureNamespace),
		}}
	}
	options.UsableNetworkAddresses, options.UnusableNetworkAddresses = service("infra-backend-v1"), service("absent")
	options.ReportOutputPath = absolute(root + "/out/e2e/conformance.yaml")
	options.Implementation = conformancev1.Implementation{
		Organization: "mizzen-mesh", Project: "mizzen", URL: "https://github.com/mizzen-mesh/mizzen", Version: tag,
		Contact: []string{"none"},
	}
	conformance.RunConformanceWithOptions(t, options)
}

// smallGateways lets the suite's many Gateways fit on two small nodes.
const smallGateways = `{apiVersion: v1, kind: ConfigMap,
  metadata: {namespace: istio-system, name: small-gateways, labels: {gateway.istio.io/defaults-for-class: istio}},
  data: {deployment: "spec: {template: {spec: {containers: [{name: istio-proxy, resources: {requests: {cpu: 10m}}}]}}}"}}`

// loadGatewayTestImages builds the suite's own server, and gives it each name that the manifests have for it. Only the
// tests of UDP call CoreDNS, but the suite waits for its pod, so that image just idles.
func loadGatewayTestImages(t *testing.T) {
	t.Helper()
	echo := filepath.Join(t.TempDir(), "echo-basic")
	must(output(exec.Command("go", "build", "-o", echo, "sigs.k8s.io/gateway-api/conformance/echo-basic")))(t)
	loaded := map[string]bool{}
	for _, pattern := range []string{"base/*.yaml", "tests/*.yaml"} {
		for _, file := range must(fs.Glob(conformance.Manifests, pattern))(t) {
			manifest := string(must(conformance.Manifests.ReadFile(file))(t))
			for _, match := range regexp.MustCompile(`image: (\S+)`).FindAllStringSubmatch(manifest, -1) {
				switch name := match[1]; {
				case loaded[name]:
				case strings.Contains(name, "/echo-basic:"):
					loadImage(t, name, echo+"=/echo-basic")
				case strings.Contains(name, "/coredns:"):
					loadImage(t, name, root+"/out/e2e/testapp=/coredns")
				}
				loaded[match[1]] = true
			}
		}
	}
}
