package reach

import (
	"maps"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// request is what is known of an HTTP request. The zero value knows nothing.
type request struct {
	// headers includes :method, :path and :authority.
	headers map[string]string
	absent  []string
}

func newRequest(query report.Query) request {
	r := request{headers: map[string]string{}, absent: query.Absent}
	maps.Copy(r.headers, query.Headers)
	if query.Method != "" {
		r.headers[":method"] = query.Method
	}
	if query.Path != "" {
		r.headers[":path"] = query.Path
	}
	if host, given := r.headers["host"]; given {
		r.headers[":authority"] = host
	} else if !strings.ContainsAny(query.Destination, "/:") && query.Port == 80 {
		r.headers[":authority"] = query.Destination
	}
	return r
}

func normalPath(path string) string { return path }
