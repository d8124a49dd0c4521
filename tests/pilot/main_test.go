// Package pilot tests the built pilot-discovery and istioctl from outside.
package pilot

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// Shorthands for what nearly every test uses.
var (
	must       = harness.Must
	eventually = harness.Eventually
	unless     = harness.Unless

	shop = harness.Namespace("shop", "")
)

const webService = `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop},
  spec: {clusterIP: 10.96.0.10, selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]}}`

func webPod(name string, ips ...string) string { return harness.Pod{Name: name, IPs: ips}.YAML() }
