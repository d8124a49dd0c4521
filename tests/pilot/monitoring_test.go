package pilot

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/monitoringtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

const monitoring = "../../samples/monitoring"

func TestAlertsAndDashboardUseWhatIsExported(t *testing.T) {
	m := harness.OnCluster(t, harness.PlaneOptions{})
	harness.Watch(t, m.XDS, nil)
	metrics, err := m.Get("/metrics")
	must(t, err)
	queries, alerts := monitoringtest.Queries(t, monitoring)
	for _, query := range queries {
		if !monitoringtest.OfAgent.MatchString(query) {
			monitoringtest.Check(t, query, metrics)
		}
	}
	page, err := os.ReadFile("../../docs/reference/operating.md")
	must(t, err)
	for _, alert := range alerts {
		if !strings.Contains(string(page), "| `"+alert+"` |") {
			t.Errorf("docs/reference/operating.md does not say what to do about %s", alert)
		}
	}
}

func TestPrometheusTakesTheQueriesAndTheAlertsFire(t *testing.T) {
	promtool := harness.Peer(t, "PROMTOOL_BIN")
	queries, _ := monitoringtest.Queries(t, monitoring)
	rules := "groups:\n- name: all\n  rules:\n"
	for i, query := range queries {
		quoted, err := json.Marshal(strings.ReplaceAll(query, "$__rate_interval", "1m"))
		must(t, err)
		rules += fmt.Sprintf("  - {record: query%d, expr: %s}\n", i, quoted)
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	harness.WriteFile(t, file, rules)
	for _, args := range [][]string{{"check", "rules", file}, {"test", "rules", monitoring + "/alerts_test.yaml"}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}
