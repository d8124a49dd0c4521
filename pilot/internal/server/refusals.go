package server

import (
	"fmt"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/control/status"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/xds"
)

var resourceWords = map[string]string{
	resource.ListenerType: "listener", resource.RouteType: "route table", resource.ClusterType: "cluster",
}

// noteRefusal puts a proxy's refusal of an EnvoyFilter into that one's status. A folder has only the log.
func (s *server) noteRefusal(r xds.Refusal, stands bool) {
	if s.refusals == nil {
		return
	}
	what, outcome := "this EnvoyFilter", "It now has that without this EnvoyFilter, and refuses"
	if r.Shared {
		what = "this EnvoyFilter or others"
	}
	if r.Kept {
		outcome = "It keeps what it had. When anything else there changes, it will go without this EnvoyFilter, " +
			"and refuse"
	}
	// A failed check of a field comes after the text of the whole message.
	reason := r.Reason[max(0, strings.LastIndex(r.Reason, "Proto constraint validation failed")):]
	s.refusals.Set(status.Refusal{
		Filter: model.Key{Namespace: r.By.Namespace, Name: r.By.Name}, Generation: r.By.Generation, Stream: r.Stream,
		Proxy: r.Proxy,
		Detail: fmt.Sprintf("refused %s %s, as %s patched it: %.600s. %s any traffic that a patch may be "+
			"there to guard.", resourceWords[r.TypeURL], r.Name, what,
			strings.Join(strings.Fields(strings.ToValidUTF8(reason, "")), " "), outcome),
	}, stands)
}
