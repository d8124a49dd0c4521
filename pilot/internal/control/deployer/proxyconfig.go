package deployer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	meshv1alpha1 "istio.io/api/mesh/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/document"
)

// annotationProxyConfig reaches pilot-agent through the downward API, and overrides PROXY_CONFIG.
const annotationProxyConfig = "proxy.istio.io/config"

// setsDrain reports whether the pod's annotation says how long to drain. On a waypoint, any such annotation counts. It
// refuses an ingress gateway's if pilot-agent would exit at it, since a rollout takes some of the old pods away first.
func (b *blueprint) setsDrain() (bool, error) {
	written := b.annotations()[annotationProxyConfig]
	if written == "" || !b.gateway.ingress {
		return written != "", nil
	}
	drain, err := parseProxyConfig(written)
	if err != nil {
		return false, fmt.Errorf("the annotation %s: %w", annotationProxyConfig, err)
	}
	return drain != "", nil
}

// parseProxyConfig checks the fields that matter to a gateway, and returns terminationDrainDuration.
func parseProxyConfig(written string) (drain string, err error) {
	var known struct {
		Topology json.RawMessage `json:"gatewayTopology"`
		Drain    string          `json:"terminationDrainDuration"`
		// DrainSnakeCase is the other spelling that protobuf's JSON allows.
		DrainSnakeCase string `json:"termination_drain_duration"`
	}
	text, err := document.ToJSONWithin([]byte(written), maxPatch)
	if err != nil {
		return "", err
	}
	if text[0] != '{' && string(text) != "null" {
		return "", fmt.Errorf(`expected settings such as "gatewayTopology: {...}", not %.40s`, text)
	}
	if err := json.Unmarshal(text, &known); err != nil {
		return "", err
	}
	if len(known.Topology) > 0 && string(known.Topology) != "null" {
		lenient := protojson.UnmarshalOptions{DiscardUnknown: true}
		if err := lenient.Unmarshal(known.Topology, &meshv1alpha1.Topology{}); err != nil {
			return "", fmt.Errorf("gatewayTopology: %w", err)
		}
	}
	if drain = cmp.Or(known.Drain, known.DrainSnakeCase); drain != "" {
		if _, err := time.ParseDuration(drain); err != nil {
			return "", fmt.Errorf("terminationDrainDuration: %w", err)
		}
	}
	return drain, nil
}
