package pilot

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func TestATenantsHugeInputIsRefusedInAShortStatus(t *testing.T) {
	c := newControlled(t)
	m := harness.OnCluster(t, harness.PlaneOptions{Env: controllerOn})
	quote := func(text string) string {
		quoted, _ := json.Marshal(text)
		return string(quoted)
	}
	bomb := "s: &s '" + strings.Repeat("<", 32_000) + "'\nl: [" + strings.Repeat("*s,", 10_000) + "]\n"
	name := quote("a\x1b[2J\nlevel=ERROR " + strings.Repeat("x", 100_000))
	c.become(waypointValues, undeployed("edge", "", withParameters),
		configMap("shop", "params", "", "deployment: "+quote(bomb)),
		harness.Security("AuthorizationPolicy", "shop", "odd",
			"{rules: [{from: [{source: {namespaces: ["+name+"]}}]}]}"))

	c.awaitStatus("edge",
		`\[Accepted False InvalidParameters: ConfigMap shop/params: data.deployment: line 2: excessive aliasing.* 64 KiB`)
	awaitConditions(t, c.Cluster, "odd",
		`\[ZtunnelAccepted True UnsupportedValue 1 .{1,80}a\\x1b\[2J\\nlevel=ERROR x{1,100}" never matches.{1,80}\]`)
	m.AwaitLog(t, "AuthorizationPolicy shop/odd", "never matches")
	if log := m.Log(); len(log) > 50_000 || strings.Contains(log, "\x1b") || strings.Contains(log, "\nlevel=ERROR x") {
		t.Errorf("the log has %d bytes: %.5000q", len(log), log)
	}
	if taken := m.Metric(t, "go_memstats_alloc_bytes_total"); taken > 256<<20 ||
		m.Metric(t, "mizzen_graph_batch_seconds_count") == 0 {
		t.Errorf("it has allocated %.0f bytes, or counts no batch", taken)
	}
}
