package plugin

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"

	"github.com/mizzen-mesh/mizzen/cni/internal/nodetest"
	"github.com/mizzen-mesh/mizzen/cni/internal/protocol"
	"github.com/mizzen-mesh/mizzen/pkg/config/enrol"
)

var check = nodetest.Check

// TestMain is also the plugin, for the runtime's library to call.
func TestMain(m *testing.M) {
	if os.Getenv("CNI_COMMAND") != "" {
		Main("test")
		return
	}
	os.Exit(m.Run())
}

func newEntry(t *testing.T) protocol.Entry {
	return protocol.Entry{
		Type: protocol.PluginName, Version: protocol.Version, RunDir: t.TempDir(), Rule: enrol.Default(),
	}
}

// startAgent admits every pod but "refused", and passes on what it is asked.
func startAgent(t *testing.T, entry protocol.Entry) (requests <-chan protocol.Request, stop func() error) {
	listener := nodetest.Must(net.Listen("unix", filepath.Join(entry.RunDir, protocol.SocketName)))(t)
	t.Cleanup(func() { listener.Close() })
	asked := make(chan protocol.Request, 16)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			var request protocol.Request
			if json.NewDecoder(conn).Decode(&request) == nil {
				asked <- request
				fmt.Fprintf(conn, `{"ok": %t, "error": "no ztunnel"}`, request.Name != "refused")
			}
			conn.Close()
		}
	}()
	return asked, listener.Close
}

func TestInAChain(t *testing.T) {
	programs := t.TempDir()
	check(t, os.Symlink(nodetest.Must(os.Executable())(t), filepath.Join(programs, protocol.PluginName)))
	for _, version := range []string{"0.3.1", "1.1.0"} {
		t.Run(version, func(t *testing.T) {
			check(t, os.WriteFile(filepath.Join(programs, "primary"), fmt.Appendf(nil, `#!/bin/sh
				echo '{"cniVersion": %q, "ips": [{"version": "4", "address": "10.0.0.5/24"}], "dns": {"domain": "kept"}}'`, version), 0o755))
			entry := newEntry(t)
			requests, stopAgent := startAgent(t, entry)
			network := nodetest.Must(libcni.ConfListFromBytes(fmt.Appendf(nil,
				`{"cniVersion": %q, "name": "net", "plugins": [{"type": "primary"}, %s]}`,
				version, nodetest.Must(json.Marshal(entry))(t))))(t)
			runtime := libcni.NewCNIConfigWithCacheDir([]string{programs}, t.TempDir(), nil)
			pod := func(namespace, name string) *libcni.RuntimeConf {
				return &libcni.RuntimeConf{ContainerID: "box", NetNS: "/var/run/netns/absent", IfName: "eth0",
					Args: [][2]string{
						{"K8S_POD_NAMESPACE", namespace}, {"K8S_POD_NAME", name}, {"K8S_POD_UID", "u"},
						{"UNKNOWN", "x"},
					}}
			}

			result := nodetest.Must(current.NewResultFromResult(
				nodetest.Must(runtime.AddNetworkList(t.Context(), network, pod("shop", "web")))(t)))(t)
			check(t, nodetest.Equal(result.IPs[0].Address.String()+" "+result.DNS.Domain, "10.0.0.5/24 kept"))
			check(t, nodetest.Equal(fmt.Sprint(<-requests), "{1 ADD shop web u box /var/run/netns/absent [10.0.0.5]}"))
			if version == "1.1.0" {
				check(t, errors.Join(runtime.CheckNetworkList(t.Context(), network, pod("shop", "web")),
					runtime.GetStatusNetworkList(t.Context(), network)))
			}
			check(t, errors.Join(runtime.DelNetworkList(t.Context(), network, pod("shop", "web")),
				nodetest.Equal((<-requests).Verb, protocol.Del)))

			_, err := runtime.AddNetworkList(t.Context(), network, pod("shop", "refused"))
			if failure, ok := errors.AsType[*types.Error](err); !ok || failure.Code != types.ErrTryAgainLater ||
				!strings.Contains(failure.Msg, "shop/refused cannot start yet: no ztunnel") {
				t.Errorf("got %v", err)
			}

			check(t, stopAgent())
			for _, exempt := range []*libcni.RuntimeConf{
				pod("kube-system", "dns"), pod("istio-system", "istio-cni-node-x"), pod("", ""),
			} {
				nodetest.Must(runtime.AddNetworkList(t.Context(), network, exempt))(t)
			}
			check(t, errors.Join(runtime.DelNetworkList(t.Context(), network, pod("shop", "web")),
				runtime.GCNetworkList(t.Context(), network, &libcni.GCArgs{})))
		})
	}
}

func TestWithoutTheAgentOnlyProofAdmits(t *testing.T) {
	objects := map[string]string{
		"mesh":              `{"uid": "n", "labels": {"istio.io/dataplane-mode": "ambient"}}`,
		"mesh/pods/in":      `{"uid": "u"}`,
		"mesh/pods/out":     `{"uid": "u", "labels": {"istio.io/dataplane-mode": "none"}}`,
		"mesh/pods/opted":   `{"uid": "u", "annotations": {"ambient.istio.io/redirection": "disabled"}}`,
		"mesh/pods/static":  `{"uid": "mirror", "annotations": {"kubernetes.io/config.mirror": "u"}}`,
		"mesh/pods/renamed": `{"uid": "other", "labels": {"istio.io/dataplane-mode": "none"}}`,
		"odd":               `null`,
		"odd/pods/web":      `{"uid": "u"}`,
	}
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch metadata, found := objects[strings.TrimPrefix(r.URL.Path, "/api/v1/namespaces/")]; {
		case r.Header.Get("Authorization") != "Bearer good":
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprintf(w, `{"metadata": %s}`, metadata)
		}
	}))
	defer api.Close()
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	good := protocol.Credentials{Server: api.URL, CA: root, Token: "good"}
	for _, c := range []struct {
		pod         string
		credentials protocol.Credentials
		blocker     string
	}{
		{"mesh/out", good, ""},
		{"mesh/opted", good, ""},
		{"mesh/static", good, ""},
		{"mesh/in", good, "the pod is in the mesh"},
		{"mesh/renamed", good, "the pod has been replaced"},
		{"mesh/absent", good, "404"},
		{"odd/web", good, "not a Kubernetes object"},
		{"mesh/out", protocol.Credentials{Server: api.URL, CA: root, Token: "expired"}, "401"},
		{"mesh/out", protocol.Credentials{Server: api.URL, Token: "good"}, "certificate"},
		{"mesh/out", protocol.Credentials{}, "the API server cannot say"},
	} {
		entry := newEntry(t)
		check(t, os.WriteFile(filepath.Join(entry.RunDir, protocol.CredentialsName),
			nodetest.Must(json.Marshal(c.credentials))(t), 0o600))
		namespace, name, _ := strings.Cut(c.pod, "/")
		err := admit(entry, protocol.Request{Namespace: namespace, Name: name, UID: "u"}, 0)
		if (err == nil) != (c.blocker == "") || !strings.Contains(fmt.Sprint(err), c.blocker) {
			t.Errorf("%s: got %v, want %q", c.pod, err, c.blocker)
		}
	}
}

// The plugin starts once for every pod, so whatever it links is paid for each time.
func TestThePluginStaysSmall(t *testing.T) {
	deps := nodetest.Must(exec.Command("go", "list", "-deps", "../../cmd/istio-cni").Output())(t)
	for dep := range strings.Lines(string(deps)) {
		for _, heavy := range []string{"k8s.io/", "istio.io/", "google.golang.org/", "github.com/prometheus/"} {
			if strings.HasPrefix(dep, heavy) {
				t.Errorf("the plugin links %s", dep)
			}
		}
	}
}
