package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang/protobuf/jsonpb" //nolint:staticcheck // It alone takes durations such as 100ms.
	networkingapi "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/provider"
)

// MeshKey is the key of the mesh ConfigMap that holds the settings.
const MeshKey = "mesh"

// DefaultTrustDomain is the trust domain of a mesh that sets none.
const DefaultTrustDomain = "cluster.local"

// Mesh holds the mesh-wide settings that Mizzen reads. Make one with [ParseMesh] or [DefaultMesh].
type Mesh struct {
	// RootNamespace holds the mesh-wide policies. Empty means the system namespace.
	RootNamespace string
	TrustDomain   string
	// TrustDomainAliases are other trust domains whose identities policies treat as this one's.
	TrustDomainAliases []string
	// DiscoverySelectors limits the mesh to the namespaces that any of them matches. With none, it has them all.
	DiscoverySelectors []labels.Selector
	// DiscoveryAddress is the host and port at which proxies are told to find the control plane.
	DiscoveryAddress string
	// ProxyConfig is defaultConfig in JSON, for the proxies to read, or empty.
	ProxyConfig string
	// EntryVisibility limits who can use each namespace's ServiceEntries. Nil means that it is not set.
	EntryVisibility *EntryVisibility
	// PathNormalization is what a waypoint does to a path before it applies routes and policies: NONE, BASE,
	// MERGE_SLASHES or DECODE_AND_MERGE_SLASHES. Empty and DEFAULT mean BASE.
	PathNormalization string
	// WaypointFlushTimeout is the longest that a waypoint holds back the end of a connection whose server has closed,
	// while the caller has yet to be sent the last data. With 0 it never does, and a slow caller can lose that data.
	WaypointFlushTimeout time.Duration
	// DefaultRetry is for the routes that say nothing of retries. Nil means that it is not set.
	DefaultRetry *networkingapi.HTTPRetry
	// VirtualServiceExportTo and ServiceExportTo stand in for the exportTo of an object that has none.
	VirtualServiceExportTo, ServiceExportTo []string
	// Locality is localityLbSetting. Nil means Istio's default, which is enabled.
	Locality *networkingapi.LocalityLoadBalancerSetting
	// Ingress says how Kubernetes Ingresses are served.
	Ingress IngressSettings
	// Observability has the providers of logs, metrics, traces and external authorization.
	Observability provider.Settings
	// Ignored lists the settings that were present and have no effect.
	Ignored []string

	source string // The settings in canonical form.
}

// DefaultMesh returns the settings of a mesh that has none.
func DefaultMesh() *Mesh {
	return &Mesh{
		TrustDomain: DefaultTrustDomain, WaypointFlushTimeout: 20 * time.Second,
		Ingress: IngressSettings{Mode: IngressStrict, Class: "istio", Service: defaultIngressService},
	}
}

// Equal reports whether both were parsed from the same settings.
func (m *Mesh) Equal(other *Mesh) bool { return m.source == other.source }

// Discovers reports whether a namespace with those labels is part of the mesh.
func (m *Mesh) Discovers(namespace labels.Labels) bool {
	matches := func(selector labels.Selector) bool { return selector.Matches(namespace) }
	return len(m.DiscoverySelectors) == 0 || slices.ContainsFunc(m.DiscoverySelectors, matches)
}

// ParseMesh reads mesh settings in YAML or JSON. An error names the setting.
func ParseMesh(text string) (*Mesh, error) {
	canonical, err := document.ToJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	var settings map[string]json.RawMessage
	if json.Unmarshal(canonical, &settings) != nil {
		return nil, errors.New("expected a mapping of settings, such as \"trustDomain: example.com\"")
	}
	m := DefaultMesh()
	m.source = string(canonical)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := m.set(name, settings[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return m, nil
}

// set takes each name in both spellings that protobuf's JSON allows.
func (m *Mesh) set(name string, value json.RawMessage) error {
	switch name {
	case "rootNamespace", "root_namespace":
		if err := json.Unmarshal(value, &m.RootNamespace); err != nil || m.RootNamespace == "" {
			return err
		}
		return invalid(m.RootNamespace, validation.IsDNS1123Label(m.RootNamespace))
	case "trustDomain", "trust_domain":
		var domain string
		if err := json.Unmarshal(value, &domain); err != nil || domain == "" {
			return err
		}
		m.TrustDomain = domain
		return checkTrustDomain(domain)
	case "trustDomainAliases", "trust_domain_aliases":
		err := json.Unmarshal(value, &m.TrustDomainAliases)
		for _, alias := range m.TrustDomainAliases {
			err = errors.Join(err, checkTrustDomain(alias))
		}
		return err
	case "discoverySelectors", "discovery_selectors":
		var err error
		m.DiscoverySelectors, err = parseSelectors(value)
		return err
	case "serviceEntryVisibility", "service_entry_visibility":
		return m.setEntryVisibility(value)
	case "pathNormalization", "path_normalization":
		return m.setPathNormalization(value)
	case "localityLbSetting", "locality_lb_setting":
		return m.setLocality(value)
	case "waypointFlushTimeout", "waypoint_flush_timeout":
		return m.setWaypointFlushTimeout(value)
	case "defaultHttpRetryPolicy", "default_http_retry_policy":
		if string(value) == "null" {
			return nil
		}
		m.DefaultRetry = &networkingapi.HTTPRetry{}
		return jsonpb.UnmarshalString(string(value), m.DefaultRetry)
	case "defaultVirtualServiceExportTo", "default_virtual_service_export_to":
		return json.Unmarshal(value, &m.VirtualServiceExportTo)
	case "defaultServiceExportTo", "default_service_export_to":
		return json.Unmarshal(value, &m.ServiceExportTo)
	case "ingressControllerMode", "ingress_controller_mode":
		return m.Ingress.Mode.set(value)
	case "ingressClass", "ingress_class":
		return json.Unmarshal(value, &m.Ingress.Class)
	case "ingressService", "ingress_service":
		return json.Unmarshal(value, &m.Ingress.Service)
	case "ingressSelector", "ingress_selector":
		return json.Unmarshal(value, &m.Ingress.Selector)
	case "defaultConfig", "default_config":
		// The rest of it is for the proxies, which read it themselves.
		var proxy struct {
			DiscoveryAddress string          `json:"discoveryAddress"`
			Tracing          json.RawMessage `json:"tracing"`
		}
		err := json.Unmarshal(value, &proxy)
		m.DiscoveryAddress = proxy.DiscoveryAddress
		m.Observability.SetTracing(proxy.Tracing)
		if string(value) != "null" {
			m.ProxyConfig = string(value)
		}
		return err
	}
	if !m.Observability.Set(name, value) {
		m.Ignored = append(m.Ignored, name)
	}
	return nil
}

func (m *Mesh) setPathNormalization(value json.RawMessage) error {
	var setting struct {
		Normalization string `json:"normalization"`
	}
	if err := document.UnmarshalStrict(value, &setting); err != nil {
		return err
	}
	m.PathNormalization = setting.Normalization
	if !slices.Contains([]string{"", "DEFAULT", "NONE", "BASE", "MERGE_SLASHES", "DECODE_AND_MERGE_SLASHES"},
		m.PathNormalization) {
		return fmt.Errorf("normalization: %q is not NONE, BASE, MERGE_SLASHES or DECODE_AND_MERGE_SLASHES",
			m.PathNormalization)
	}
	return nil
}

func (m *Mesh) setWaypointFlushTimeout(value json.RawMessage) error {
	if string(value) == "null" {
		return nil
	}
	var timeout metav1.Duration
	if json.Unmarshal(value, &timeout) != nil ||
		timeout.Duration != 0 && (timeout.Duration < time.Second || timeout.Duration > time.Hour) {
		return fmt.Errorf("%s is not a duration from 1s to 1h, or 0s to turn the wait off", value)
	}
	m.WaypointFlushTimeout = timeout.Duration
	return nil
}

// parseSelectors refuses unknown fields: a mistyped one would leave a selector that matches everything.
func parseSelectors(value json.RawMessage) (selectors []labels.Selector, err error) {
	var written []metav1.LabelSelector
	decoder := json.NewDecoder(strings.NewReader(string(value)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&written); err != nil {
		return nil, err
	}
	for i := range written {
		selector, err := metav1.LabelSelectorAsSelector(&written[i])
		if err != nil {
			return nil, fmt.Errorf("selector %d: %w", i+1, err)
		}
		selectors = append(selectors, selector)
	}
	return selectors, nil
}

var trustDomainPattern = regexp.MustCompile(`^[a-z0-9._-]{1,255}$`)

func checkTrustDomain(domain string) error {
	if !trustDomainPattern.MatchString(domain) {
		return fmt.Errorf("%q is not a trust domain: use lower-case letters, digits, dots, dashes and underscores",
			domain)
	}
	return nil
}

func invalid(value string, causes []string) error {
	if len(causes) == 0 {
		return nil
	}
	return fmt.Errorf("%q is not valid: %s", value, causes[0])
}
