// Package provider reads the mesh settings that say where proxies send logs, metrics and traces, and whom they ask for
// authorization.
//
// A fault in one of them does not make all the settings invalid, since the trust domain must not depend on a log
// format. The faulty setting or provider is left out, and reported.
package provider

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/golang/protobuf/jsonpb" //nolint:staticcheck // It alone takes durations such as 100ms.
	"google.golang.org/protobuf/protoadapt"
	meshapi "istio.io/api/mesh/v1alpha1"
)

// Provider is one of extensionProviders.
type Provider = meshapi.MeshConfig_ExtensionProvider

// The providers that every mesh has, unless it defines one of the same name.
const (
	Prometheus = "prometheus"
	Envoy      = "envoy"
	// Flows is Envoy in JSON, with the identity and the true address of a waypoint's caller.
	Flows = "flows"
)

var builtIn = []*Provider{
	{Name: Prometheus, Provider: &meshapi.MeshConfig_ExtensionProvider_Prometheus{
		Prometheus: &meshapi.MeshConfig_ExtensionProvider_PrometheusMetricsProvider{},
	}},
	{Name: Envoy, Provider: &meshapi.MeshConfig_ExtensionProvider_EnvoyFileAccessLog{
		EnvoyFileAccessLog: &meshapi.MeshConfig_ExtensionProvider_EnvoyFileAccessLogProvider{Path: "/dev/stdout"},
	}},
	{Name: Flows, Provider: &meshapi.MeshConfig_ExtensionProvider_EnvoyFileAccessLog{
		EnvoyFileAccessLog: &meshapi.MeshConfig_ExtensionProvider_EnvoyFileAccessLogProvider{Path: "/dev/stdout"},
	}},
}

// Settings are not changed once the mesh settings have been parsed. The zero value has the defaults.
type Settings struct {
	AccessLogFile, AccessLogFormat string
	AccessLogEncoding              meshapi.MeshConfig_AccessLogEncoding
	// TracingOff means that enableTracing is false.
	TracingOff bool
	// Tracing is defaultConfig.tracing, and Defaults is defaultProviders. Each is nil if it is not set.
	Tracing  *meshapi.Tracing
	Defaults *meshapi.MeshConfig_DefaultProviders
	// Providers has the mesh's own, in order. One that is among Faults has only its name.
	Providers []*Provider
	Faults    []Fault
}

// Fault says why a setting has no effect.
type Fault struct {
	// Field is as in "extensionProviders[2]".
	Field string
	Cause string
}

// Set reads one of the mesh settings, and reports false if that is none of this package's.
func (s *Settings) Set(name string, value json.RawMessage) bool {
	var read meshapi.MeshConfig
	parse := func() { s.parse(name, fmt.Sprintf("{%q: %s}", name, value), &read) }
	switch name {
	case "accessLogFile", "access_log_file":
		parse()
		s.AccessLogFile = read.GetAccessLogFile()
	case "accessLogFormat", "access_log_format":
		parse()
		s.AccessLogFormat = read.GetAccessLogFormat()
	case "accessLogEncoding", "access_log_encoding":
		parse()
		s.AccessLogEncoding = read.GetAccessLogEncoding()
	case "enableTracing", "enable_tracing":
		parse()
		s.TracingOff = string(value) == "false"
	case "defaultProviders", "default_providers":
		parse()
		s.Defaults = read.GetDefaultProviders()
	case "extensionProviders", "extension_providers":
		s.setProviders(name, value)
	default:
		return false
	}
	return true
}

// SetTracing reads defaultConfig.tracing, which may be empty.
func (s *Settings) SetTracing(value json.RawMessage) {
	var read meshapi.ProxyConfig
	if len(value) > 0 && s.parse("defaultConfig.tracing", fmt.Sprintf(`{"tracing": %s}`, value), &read) {
		s.Tracing = read.GetTracing()
	}
}

func (s *Settings) setProviders(field string, value json.RawMessage) {
	var list []json.RawMessage
	if json.Unmarshal(value, &list) != nil {
		s.Faults = append(s.Faults, Fault{field, "expected a list of providers"})
	}
	for i, text := range list {
		at, p := fmt.Sprintf("%s[%d]", field, i), &Provider{}
		if !s.parse(at, string(text), p) {
			var named struct{ Name string }
			_ = json.Unmarshal(text, &named) // Without a name, nothing can refer to it.
			p.Name = named.Name
		}
		if first := find(s.Providers, p.GetName()); first != nil {
			// It is unclear which of them a policy means.
			s.Faults = append(s.Faults, Fault{at, fmt.Sprintf("an earlier provider is also named %q", p.GetName())})
			first.Provider, p.Provider = nil, nil
		}
		s.Providers = append(s.Providers, p)
	}
}

// parse leaves the message empty, and reports false, if the text has a fault.
func (s *Settings) parse(field, text string, into protoadapt.MessageV1) bool {
	err := jsonpb.UnmarshalString(text, into)
	if err != nil {
		into.Reset()
		s.Faults = append(s.Faults, Fault{field, err.Error()})
	}
	return err == nil
}

// Find returns nil if there is no provider of that name. One that cannot be used has no kind.
func (s *Settings) Find(name string) *Provider {
	return cmp.Or(find(s.Providers, name), find(builtIn, name))
}

func find(list []*Provider, name string) *Provider {
	if at := slices.IndexFunc(list, func(p *Provider) bool { return strings.EqualFold(p.GetName(), name) }); at >= 0 {
		return list[at]
	}
	return nil
}

// Address is the part of a provider's settings that says where it is.
type Address interface {
	GetService() string
	GetPort() uint32
}

// AddressOf returns nil for a provider that proxies do not call.
func AddressOf(p *Provider) Address {
	for _, a := range [...]Address{
		p.GetEnvoyExtAuthzHttp(), p.GetEnvoyExtAuthzGrpc(), p.GetEnvoyOtelAls(), p.GetOpentelemetry(), p.GetZipkin(),
	} {
		if a.GetService() != "" {
			return a
		}
	}
	return nil
}

// SpeaksGRPC reports whether some provider is called by gRPC at a port of a host.
func (s *Settings) SpeaksGRPC(hostname string, port uint16) bool {
	return slices.ContainsFunc(s.Providers, func(p *Provider) bool {
		a := AddressOf(p)
		if a == nil || p.GetEnvoyExtAuthzHttp() != nil || p.GetZipkin() != nil ||
			p.GetOpentelemetry().GetHttp() != nil {
			return false
		}
		_, host := SplitService(a.GetService())
		return host == hostname && a.GetPort() == uint32(port)
	})
}

// SplitService takes a provider's service, which is a hostname with perhaps a namespace and a slash before it.
func SplitService(service string) (namespace, hostname string) {
	if namespace, hostname, qualified := strings.Cut(service, "/"); qualified {
		return namespace, hostname
	}
	return "", service
}

// Service is empty for a kind of provider that has none, or that is not implemented.
func Service(p *Provider) string {
	return cmp.Or(p.GetEnvoyExtAuthzHttp().GetService(), p.GetEnvoyExtAuthzGrpc().GetService(),
		p.GetEnvoyOtelAls().GetService(), p.GetOpentelemetry().GetService(), p.GetZipkin().GetService())
}
