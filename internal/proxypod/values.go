package proxypod

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// ValuesConfigMaps lists where the chart's values may be: in our chart's ConfigMap, or, if only the image of an
// istiod was changed, in that of Istio's chart.
func ValuesConfigMaps(install model.Install) []model.Key {
	return []model.Key{
		{Namespace: install.Namespace, Name: install.Suffixed("mizzen-waypoint")},
		{Namespace: install.Namespace, Name: install.Suffixed("istio-sidecar-injector")},
	}
}

// Values are those of the istiod chart that shape a proxy's pod. All but Gateways are under "global".
type Values struct {
	Hub              string            `json:"hub"`
	Tag              json.RawMessage   `json:"tag"` // Helm leaves it a number if it looks like one.
	Variant          string            `json:"variant"`
	ImagePullPolicy  corev1.PullPolicy `json:"imagePullPolicy"`
	ImagePullSecrets []string          `json:"imagePullSecrets"`
	Platform         string            `json:"platform"`
	Network          string            `json:"network"`
	MeshID           string            `json:"meshID"`
	CAAddress        string            `json:"caAddress"`
	LogAsJSON        bool              `json:"logAsJson"`
	Logging          struct {
		Level string `json:"level"`
	} `json:"logging"`
	Proxy struct {
		Image             string `json:"image"`
		LogLevel          string `json:"logLevel"`
		ComponentLogLevel string `json:"componentLogLevel"`
		// Resources are an ingress gateway's.
		Resources corev1.ResourceRequirements `json:"resources"`
	} `json:"proxy"`
	Waypoint struct {
		Resources                 corev1.ResourceRequirements       `json:"resources"`
		Affinity                  corev1.Affinity                   `json:"affinity"`
		NodeSelector              map[string]string                 `json:"nodeSelector"`
		Tolerations               []corev1.Toleration               `json:"tolerations"`
		TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints"`
	} `json:"waypoint"`
	Gateways gatewayValues `json:"-"`
}

// gatewayValues are for the pods of ingress gateways.
type gatewayValues struct {
	SecurityContext corev1.PodSecurityContext `json:"securityContext"`
	SeccompProfile  corev1.SeccompProfile     `json:"seccompProfile"`
}

// FindValues reads the first of [ValuesConfigMaps] that get finds. It has no defaults to fall back on. They would roll
// every gateway, to an image that a private cluster cannot pull, whenever the ConfigMap went missing.
func FindValues(install model.Install, get func(model.Key) (*corev1.ConfigMap, bool)) (*Values, error) {
	places := ValuesConfigMaps(install)
	for _, key := range places {
		if configMap, present := get(key); present {
			v, err := parseValues(configMap.Data["values"])
			if err != nil {
				return nil, fmt.Errorf("ConfigMap %s: data.values: %w", key, err)
			}
			return v, nil
		}
	}
	return nil, fmt.Errorf("ConfigMap %s, which names the proxy's image, does not exist", places[0])
}

func parseValues(text string) (*Values, error) {
	var all struct {
		Global   Values        `json:"global"`
		Gateways gatewayValues `json:"gateways"`
	}
	if err := document.Unmarshal([]byte(text), &all); err != nil {
		return nil, err
	}
	v := &all.Global
	v.Gateways = all.Gateways
	if !strings.Contains(v.Proxy.Image, "/") {
		tag := strings.Trim(string(v.Tag), `"`)
		if v.Hub == "" || v.Proxy.Image == "" || tag == "" {
			return nil, fmt.Errorf(
				"global.proxy.image: %q is not a full image name, with registry and tag", v.Proxy.Image)
		}
		if v.Variant != "" {
			tag = strings.TrimSuffix(strings.TrimSuffix(tag, "-distroless"), "-debug") + "-" + v.Variant
		}
		v.Proxy.Image = v.Hub + "/" + v.Proxy.Image + ":" + tag
	}
	// A null, with which users take a default away, decodes as zero.
	unset := func(_ corev1.ResourceName, quantity resource.Quantity) bool { return quantity.Format == "" }
	for _, resources := range []corev1.ResourceRequirements{v.Waypoint.Resources, v.Proxy.Resources} {
		maps.DeleteFunc(resources.Limits, unset)
		maps.DeleteFunc(resources.Requests, unset)
	}
	return v, nil
}
