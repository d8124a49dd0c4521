package cel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// roots are the names with which an attribute can start. The last two are Istio's.
var roots = []string{
	"request", "response", "connection", "upstream", "source", "destination", "metadata", "filter_state",
	"upstream_filter_state", "xds", "upstream_peer", "downstream_peer",
}

// checkRead refuses to read the proxy's own settings, or so much at once that a token could be in it.
func checkRead(path []string) error {
	name := strings.Join(path, ".")
	switch {
	case !slices.Contains(roots, path[0]):
		return fmt.Errorf("there is no attribute %s", path[0])
	case len(path) == 1, len(path) == 2 && (path[1] == "headers" || path[1] == "trailers"):
		return fmt.Errorf("%s can only be read one fixed key at a time", name)
	case path[0] == "xds" && path[1] == "node":
		return errors.New("xds.node has the proxy's own settings, and cannot be read")
	}
	return nil
}

// attributes has Envoy's under the roots to which it seldom adds. Numbers are those of them that are integers.
var (
	attributes = map[string][]string{
		"request": strings.Fields(`duration headers headers_bytes host id method path protocol query referer scheme size
			time total_size url_path useragent`),
		"response": strings.Fields(`backend_latency code code_details flags grpc_status headers headers_bytes size
			total_size trailers`),
		"source": {"address", "port"}, "destination": {"address", "port"},
	}
	numbers = strings.Fields(`code flags grpc_status headers_bytes port size total_size`)
)

// doubtRead says why an attribute never has a value, or is empty.
func doubtRead(path []string) string {
	if names := attributes[path[0]]; names != nil && len(path) > 1 && !slices.Contains(names, path[1]) {
		return fmt.Sprintf("Envoy has no attribute %.80s", path[0]+"."+path[1])
	}
	return ""
}

// doubtComparison says why one term cannot be compared with the other, or is empty.
func doubtComparison(attribute, other term) string {
	if path := attribute.path; len(path) == 2 && attributes[path[0]] != nil && slices.Contains(numbers, path[1]) &&
		other.literal != nil {
		return fmt.Sprintf("%s.%s is a number, and is compared with a string", path[0], path[1])
	}
	return ""
}
