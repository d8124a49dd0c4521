package proxypod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	meshv1alpha1 "istio.io/api/mesh/v1alpha1"

	"github.com/mizzen-mesh/mizzen/internal/document"
)

// AnnotationProxyConfig reaches pilot-agent through the downward API, and overrides PROXY_CONFIG.
const AnnotationProxyConfig = "proxy.istio.io/config"

const maxProxyConfig = 64 << 10

// setsDrain reports whether the pod's annotation says how long to drain. On a waypoint, any such annotation counts. It
// refuses an ingress gateway's if pilot-agent would exit at it, since a rollout takes some of the old pods away first.
func (p Proxy) setsDrain() (bool, error) {
	if p.Config == "" || !p.Router {
		return p.Config != "", nil
	}
	drain, err := parseProxyConfig(p.Config)
	if err != nil {
		return false, fmt.Errorf("the annotation %s: %w", AnnotationProxyConfig, err)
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
	text, err := document.ToJSONWithin([]byte(written), maxProxyConfig)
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

// proxyMetadata returns the variables that the annotation asks for.
func proxyMetadata(written string) (map[string]string, error) {
	var known struct {
		Metadata          map[string]string `json:"proxyMetadata"`
		MetadataSnakeCase map[string]string `json:"proxy_metadata"`
	}
	text, err := document.ToJSONWithin([]byte(cmp.Or(written, "{}")), maxProxyConfig)
	if err == nil {
		err = json.Unmarshal(text, &known)
	}
	if err != nil {
		return nil, fmt.Errorf("the annotation %s: proxyMetadata: expected quoted text: %w", AnnotationProxyConfig, err)
	}
	return mergeMaps(known.MetadataSnakeCase, known.Metadata), nil
}
