package proxypod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// environment is sorted by name, with what comes from the pod first, so that the rest can refer to it.
func (m Mesh) environment(p Proxy) (env []corev1.EnvVar, err error) {
	fields := map[string]string{
		"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace", "INSTANCE_IP": "status.podIP",
		"HOST_IP":         "status.hostIP",
		"SERVICE_ACCOUNT": "spec.serviceAccountName", "ISTIO_META_SERVICE_ACCOUNT": "spec.serviceAccountName",
		"ISTIO_META_NODE_NAME": "spec.nodeName",
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: podField(fields[name])}})
	}
	for _, limit := range [][2]string{{"GOMEMLIMIT", "limits.memory"}, {"ISTIO_CPU_LIMIT", "limits.cpu"}} {
		selector := &corev1.ResourceFieldSelector{Resource: limit[1], Divisor: resource.MustParse("1")}
		env = append(env, corev1.EnvVar{Name: limit[0], ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: selector}})
	}
	texts, err := m.agentSettings(p)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if texts[name] != "" && !slices.ContainsFunc(env, func(e corev1.EnvVar) bool { return e.Name == name }) {
			env = append(env, corev1.EnvVar{Name: name, Value: texts[name]})
		}
	}
	return env, err
}

// envoyRuntime has to travel with the pod, since Istio's bootstrap has no runtime layer that xDS could fill.
var envoyRuntime = map[string]string{
	// Otherwise a tunnel is reset when the HTTP connection inside it closes, and a slow caller loses the end of the
	// response.
	"envoy.reloadable_features.enable_send_rst_on_user_space_socket": "false",
}

func (m Mesh) agentSettings(p Proxy) (map[string]string, error) {
	controlPlane := fmt.Sprintf("%s.%s.svc:15012", m.Install.Suffixed("istiod"), m.Install.Namespace)
	var known struct {
		Metadata map[string]string `json:"proxyMetadata"`
		Drain    string            `json:"terminationDrainDuration"`
		Runtime  map[string]string `json:"runtimeValues"`
		// RuntimeSnakeCase is the other spelling that protobuf's JSON allows.
		RuntimeSnakeCase map[string]string `json:"runtime_values"`
	}
	var whole map[string]json.RawMessage
	written := []byte(cmp.Or(m.Settings.ProxyConfig, "{}"))
	if err := cmp.Or(json.Unmarshal(written, &known), json.Unmarshal(written, &whole)); err != nil {
		return nil, fmt.Errorf("mesh settings: defaultConfig: %w", err)
	}
	// A string always encodes.
	whole["discoveryAddress"], _ = json.Marshal(cmp.Or(m.Settings.DiscoveryAddress, controlPlane))
	whole["runtimeValues"], _ = json.Marshal(mergeMaps(envoyRuntime, known.RuntimeSnakeCase, known.Runtime))
	delete(whole, "runtime_values")
	setsDrain, err := p.setsDrain()
	if err != nil {
		return nil, err
	}
	proxyConfig, err := json.Marshal(whole)

	defaults := map[string]string{"ISTIO_META_ENABLE_HBONE": "true"}
	if known.Drain == "" && !setsDrain {
		// Otherwise the agent ends Envoy after five seconds, whatever is in flight.
		defaults["EXIT_ON_ZERO_ACTIVE_CONNECTIONS"] = "true"
	}
	return mergeMaps(defaults, known.Metadata, map[string]string{
		"PROXY_CONFIG": string(proxyConfig), "CA_ADDR": cmp.Or(m.Values.CAAddress, controlPlane),
		"PILOT_CERT_PROVIDER":          "istiod",
		"TRUST_DOMAIN":                 m.Settings.TrustDomain,
		"ISTIO_META_MESH_ID":           cmp.Or(m.Values.MeshID, m.Settings.TrustDomain),
		"ISTIO_META_CLUSTER_ID":        m.Install.ClusterID,
		"ISTIO_META_NETWORK":           cmp.Or(p.Network, m.Network),
		"ISTIO_META_INTERCEPTION_MODE": "REDIRECT", "ISTIO_META_WORKLOAD_NAME": p.Workload,
		"ISTIO_META_OWNER": "kubernetes://" + p.Owner,
	}), err
}
