package pilot

import (
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

func dryRun(policy string) string {
	return strings.Replace(policy, "metadata: {", "metadata: {annotations: {istio.io/dry-run: 'true'}, ", 1)
}

func TestVerdictsReachTheLog(t *testing.T) {
	t.Parallel()
	e := newGuardedEdge(t, testProviders)
	serveSessions(t, e.login)
	serveJudge(t, e.login).refuses.Store("10.1.1.2")
	proxies := []*harness.Envoy{e.Envoy, e.envoy}
	// logged repeats a request to each proxy until it has a line with some fields.
	logged := func(path, status string, want ...string) {
		t.Helper()
		for i, at := range e.entrances() {
			awaitRecord(t, jsonLines(t, proxies[i].Process), func() { at.send("GET " + at.url + path) },
				append(want, "path="+path, "code="+status)...)
		}
	}
	policy := func(name, action, path string) string {
		return onBoth("AuthorizationPolicy", name,
			"action: "+action+", rules: [{to: [{operation: {ports: ['80'], paths: ["+path+"]}}]}]")
	}

	e.bothGet("/", `^200 `)
	drains := envoyStat(t, e.envoy, "listener_manager.listener_modified")
	e.with("AUDIT and dry runs", everythingToNext, policy("watch", "AUDIT", "/audited"),
		dryRun(policy("block", "DENY", "/denied")), dryRun(policy("listed", "ALLOW", "/audited, /denied, /quiet")))
	logged("/audited", "200", "audit=shop/watch/0", "dry_run_allow=allowed", "dry_run_deny=", "policy=")
	logged("/denied", "200", `dry_run_deny=ns\[shop\]-policy\[block\]-rule\[0\]`, "audit=", "policy=")
	logged("/unlisted", "200", "dry_run_allow=denied", "policy=")
	for _, proxy := range proxies {
		for _, action := range []string{"allow", "deny"} {
			if name := `rbac.istio_dry_run_` + action + `_.shadow_denied`; envoyStat(t, proxy, name) == 0 {
				t.Errorf("the statistic %s counts nothing", name)
			}
		}
	}
	if envoyStat(t, e.envoy, "listener_manager.listener_modified") != drains {
		t.Error("policies that only log changed the gateway's listener")
	}

	e.with("CUSTOM, enforced and not", everythingToNext, askProvider("authentik", onPrivate),
		dryRun(askProvider("lenient", onPaths("/tried"))), policy("open", "ALLOW", "/private, /tried, /quiet"),
		dryRun(policy("listed", "ALLOW", "/soon")))
	logged("/private", "302", "policy=authentik:shop/authentik/0")
	logged("/soon", "403", "policy=shop/open", "dry_run_allow=allowed")
	e.bothGetNow("/quiet", `^200 `)
	logged("/tried", "200", "dry_run_custom=lenient:shop/lenient/0", "dry_run_allow=allowed", "policy=")
	for _, proxy := range proxies {
		if lines := having(jsonLines(t, proxy.Process)(), "path=/quiet"); len(lines) > 0 {
			t.Errorf("a request that no dry run would refuse is logged: %v", lines)
		}
	}

	everything := func(name, action string) string {
		return onBoth("AuthorizationPolicy", name, "action: "+action+", rules: [{}]")
	}
	e.with("connections", onEdge("TCPRoute", "tcp", "", toBackend("cart", 90)), askProvider("judge", "rules: [{}]"),
		everything("watch", "AUDIT"), dryRun(everything("block", "DENY")), dryRun(policy("listed", "ALLOW", "/")),
		dryRun(askProvider("lenient", "rules: [{}]")))
	verdicts := []string{
		"destination=.*:90", "audit=shop/watch/0", `dry_run_deny=ns\[shop\]-policy\[block\]-rule\[0\]`,
		"dry_run_allow=denied", "dry_run_custom=lenient:shop/lenient/0", "policy=",
	}
	connect := func(from *harness.Netns, ip string) func() { return func() { exchange(from, ip+":90", "hello") } }
	awaitRecord(t, jsonLines(t, e.Envoy.Process), connect(e.alice.netns, cartVIP), verdicts...)
	awaitRecord(t, jsonLines(t, e.envoy.Process), connect(e.outside, harness.IngressIP), verdicts...)
	awaitRecord(t, jsonLines(t, e.Envoy.Process), connect(e.bob.netns, cartVIP), "policy=judge:shop/judge/0")
	if got := exchange(e.alice.netns, cartVIP+":90", "hello"); got != "cart-1" {
		t.Errorf("under dry runs alice got %q", got)
	}
}
