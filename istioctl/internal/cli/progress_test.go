package cli

import (
	"errors"
	"regexp"
	"strings"
	"testing"
)

func TestProgress(t *testing.T) {
	for name, c := range map[string]struct {
		width func() int
		want  string
	}{
		"a pipe gets a line for each change": {nil,
			"  Agent: 0 of 2 pods\n  Agent: 1 of 2 pods\n✘ Agent failed\n- ztunnel was not started\n"},
		"a terminal gets one line that fits": {
			func() int { return 13 },
			"<⠙ Agent<⠹ Agent: 0 o<⠸ Agent: 0 o<⠼ Agent: 1 o<✘ Agent failed\n- ztunnel was not started\n",
		},
	} {
		var out strings.Builder
		p := newProgress(&out, &out)
		p.width = c.width
		for _, detail := range []string{"", "0 of 2 pods", "0 of 2 pods", "1 of 2\npods"} {
			p.Waiting("Agent", detail)
		}
		p.Finished("Agent", errors.New("no"))
		p.NotBegun("ztunnel")
		got := regexp.MustCompile(` \(.*s\)`).ReplaceAllString(strings.ReplaceAll(out.String(), "\r\x1b[K", "<"), "")
		if got != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
