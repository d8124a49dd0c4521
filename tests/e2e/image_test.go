//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// peer returns the file that an environment variable names, or skips the test.
func peer(t *testing.T, variable string) string {
	t.Helper()
	if os.Getenv(variable) == "" {
		t.Skipf("needs a peer: set %s", variable)
	}
	return os.Getenv(variable)
}

// loadImage packs files, each as SOURCE=PATH, and gives the image to every node. The first is the entry point.
func loadImage(t *testing.T, name string, files ...string) {
	t.Helper()
	archive := filepath.Join(t.TempDir(), "image.tar")
	must(output(exec.Command(root+"/out/e2e/mkimage",
		append([]string{"-o", archive, "-tag", name, "-user", "1337:1337"}, files...)...)))(t)
	for _, node := range nodes {
		input := must(os.Open(archive))(t)
		command := nodeCommand(node, "ctr -n k8s.io images import -")
		command.Stdin = input
		must(output(command))(t)
		check(t, input.Close())
	}
}

// withLibraries lists a program for an image, with the libraries that it loads.
func withLibraries(program, path string) []string {
	files := []string{program + "=" + path}
	listing, _ := exec.Command("ldd", program).Output() // It fails for a static program.
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(listing), -1) {
		files = append(files, library+"="+library)
	}
	return files
}

func scratchFile(t testing.TB, contents []byte) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(name, contents, 0o600))
	return name
}

var haveWaypoint = stock && os.Getenv("PILOT_AGENT_BIN") != "" && os.Getenv("ENVOY_BIN") != "" &&
	os.Getenv("PROXY_BOOTSTRAP_TEMPLATE") != ""

// loadProxyImage makes the mesh run its waypoints in the image of proxyFiles.
func loadProxyImage(t *testing.T) {
	t.Helper()
	image := hub + "/proxyv2:" + tag
	loadImage(t, image, proxyFiles(t)...)
	check(t, installMesh("--set", "values.global.proxy.image="+image))
}

// proxyFiles lists the files of a stand-in for Istio's proxy image, made of Istio's agent and upstream Envoy.
func proxyFiles(t *testing.T) []string {
	t.Helper()
	peer(t, "ZTUNNEL_BIN")
	agent, envoy := peer(t, "PILOT_AGENT_BIN"), peer(t, "ENVOY_BIN")
	template := must(os.ReadFile(peer(t, "PROXY_BOOTSTRAP_TEMPLATE")))(t)
	// The agent always asks a waypoint for Istio's extension that looks workloads up, which upstream Envoy lacks.
	template = regexp.MustCompile(`if \.metadata_discovery\b`).ReplaceAll(template, []byte("if false"))
	files := append(withLibraries(agent, "/usr/local/bin/pilot-agent"), withLibraries(envoy, "/usr/local/bin/envoy")...)
	return append(files, scratchFile(t, template)+"=/var/lib/istio/envoy/envoy_bootstrap_tmpl.json")
}
