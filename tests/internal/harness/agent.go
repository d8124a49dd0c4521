package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// startAgent runs $PILOT_AGENT_BIN in a proxy's pod as its relay of xDS alone, or skips the test. It returns the path
// of the agent's socket. The agent reads its files by paths below dir.
func startAgent(t testing.TB, dir string, o EnvoyOptions) string {
	t.Helper()
	program := Peer(t, "PILOT_AGENT_BIN")
	const controlPlane = "127.0.0.1:15012"
	NewRelay(t, o.Netns.Listen(t, controlPlane), o.Plane.Secure)
	WriteFile(t, filepath.Join(dir, "var/run/secrets/istio/root-cert.pem"), o.Roots)
	WriteFile(t, filepath.Join(dir, "var/run/secrets/tokens/istio-token"), o.Token)
	Must(t, os.MkdirAll(filepath.Join(dir, "etc/istio/proxy"), 0o755))
	Must(t, os.Mkdir(filepath.Join(dir, "data"), 0o755))
	agent, err := Start(dir, []string{
		"DISABLE_ENVOY=true", "POD_NAME=" + o.Pod, "POD_NAMESPACE=" + o.Namespace, "INSTANCE_IP=" + o.Netns.IP,
		"ISTIO_META_CLUSTER_ID=Kubernetes", "ISTIOD_SAN=istiod.istio-system.svc", "CLOUD_PLATFORM=none",
		"PROXY_CONFIG={discoveryAddress: '" + controlPlane + "'}",
	}, "ip", inPod(o, program, "proxy", "router")...)
	Must(t, err)
	t.Cleanup(func() {
		if agent.Stop(); t.Failed() {
			t.Logf("pilot-agent's log:\n%s", agent.Log())
		}
	})
	return filepath.Join(dir, "etc/istio/proxy/XDS")
}

// inPod has the arguments with which ip runs a program in a proxy's network namespace. With pilot-agent, the program
// also finds the folder data of its working directory at the path where the agent keeps modules.
func inPod(o EnvoyOptions, command ...string) []string {
	if o.Agent { // ip gives the program a mount namespace of its own.
		const script = `mount -t tmpfs none /var/lib; mkdir /var/lib/istio; ln -s "$PWD/data" /var/lib/istio; exec "$@"`
		command = append([]string{"sh", "-ec", script, "sh"}, command...)
	}
	return append([]string{"netns", "exec", o.Netns.name}, command...)
}
