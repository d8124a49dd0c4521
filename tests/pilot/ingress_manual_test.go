package pilot

import (
	"cmp"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
	"github.com/mizzen-mesh/mizzen/tests/internal/manual"
)

// The page's commands run in a network namespace, since they use fixed ports.
func TestAGatewayRunsWithNoCluster(t *testing.T) {
	t.Parallel()
	envoy, netns, dir := harness.Peer(t, "ENVOY_BIN"), harness.NewNetns(t), t.TempDir()
	for _, tool := range []string{"curl", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "" {
			t.Skip("needs ", tool)
		}
	}
	must(t, os.CopyFS(filepath.Join(dir, "samples", "gateway"), os.DirFS("../../samples/gateway")))
	programs := t.TempDir()
	for name, program := range map[string]string{
		"envoy": envoy, "istioctl": istioctl(t), "pilot-discovery": harness.Program(t, "pilot/cmd/pilot-discovery"),
	} {
		must(t, os.Symlink(program, filepath.Join(programs, name)))
	}
	app := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	go func(listener net.Listener) { _ = app.Serve(listener) }(netns.Listen(t, "127.0.0.1:9000"))
	t.Cleanup(func() { _ = app.Close() })
	start := func(command string) *harness.Process {
		return netns.Start(t, "env", "-i", "-C", dir, "PATH="+programs+":"+os.Getenv("PATH"), "bash", "-c", command)
	}

	page, err := os.ReadFile("../../docs/tasks/gateway-without-cluster.md")
	must(t, err)
	blocks, err := manual.Parse(string(page))
	must(t, err)
	for _, block := range blocks {
		if block.File != nil {
			harness.WriteFile(t, filepath.Join(dir, block.File.Name), block.File.Text)
		}
		for _, command := range block.Commands {
			run := func() error {
				process := start(command.Text)
				status, err := process.Wait()
				return command.Check(strings.ReplaceAll(process.Log(), "\r", ""),
					cmp.Or(err, unless(status == 0, "exit status %d", status)))
			}
			switch server, background := strings.CutSuffix(command.Text, " &"); {
			case block.NotRun != "":
			case background:
				process := start("exec " + server)
				t.Cleanup(func() {
					if t.Failed() {
						t.Logf("%s:\n%s", server, process.Log())
					}
				})
			case strings.HasPrefix(command.Text, "curl "):
				eventually(t, run)
			default:
				must(t, run())
			}
		}
	}
}
