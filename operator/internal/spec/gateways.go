package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// GatewayChart renders each gateway.
const GatewayChart = "gateway"

// Gateway is what a gateway has beside its chart's values.
type Gateway struct {
	Name string
	// ValuesPath is where the input has the values of its kind.
	ValuesPath string
	// Injected means that the webhook completes its pods. Otherwise the installer does.
	Injected bool
	// ControlPlane has the values that say what a proxy runs, whether or not the input installs a control plane.
	ControlPlane Component
}

// gatewayKind is ingress or egress. Names, labels and ports are Istio's, so that a takeover changes none of them.
type gatewayKind struct {
	component, label string
	// name is the key under values.gateways, and the name of a gateway that is given none.
	name, serviceType string
	ports             []any
}

var gatewayKinds = []gatewayKind{
	{IngressGateways, "IngressGateways", "istio-ingressgateway", "LoadBalancer",
		[]any{port("status-port", 15021, 15021), port("http2", 80, 8080), port("https", 443, 8443)}},
	{EgressGateways, "EgressGateways", "istio-egressgateway", "ClusterIP",
		[]any{port("http2", 80, 8080), port("https", 443, 8443)}},
}

func port(name string, number, target int64) tree.Map {
	return tree.Map{"name": name, "port": number, "targetPort": target, "protocol": "TCP"}
}

// IsGateway reports whether a component is one of the two kinds of gateway.
func IsGateway(component string) bool {
	return component == IngressGateways || component == EgressGateways
}

// GatewaysOnly reports whether the input lists gateways, and enables nothing else that has pods. Such a file is not the
// mesh's input, whatever its name.
func (c *Config) GatewaysOnly() bool {
	return len(c.Gateways) > 0 &&
		!slices.ContainsFunc(c.Components, func(c Component) bool { return c.Gateway == nil && c.Name != Base })
}

func (c *Config) addGateways(components, values tree.Map) error {
	var faults []error
	var installed []model.Key
	for _, kind := range gatewayKinds {
		own, path := tree.Get[tree.Map](values, "gateways", kind.name), "values.gateways."+kind.name
		stanzas := tree.Get[[]any](components, kind.component)
		if stanzas == nil && own["enabled"] == true {
			stanzas = []any{tree.Map{}}
		}
		before := len(installed)
		for _, stanza := range stanzas {
			fields, _ := stanza.(tree.Map)
			key := model.Key{
				Namespace: cmp.Or(tree.Get[string](fields, "namespace"), c.Namespace),
				Name:      cmp.Or(tree.Get[string](fields, "name"), kind.name),
			}
			if c.Gateways = append(c.Gateways, key); !enabled(stanza) && own["enabled"] != true {
				continue
			}
			component, err := c.newGateway(kind, key, withoutBlanks(fields), values)
			if err == nil && slices.Contains(installed, key) {
				err = fmt.Errorf("components.%s: there are two gateways of that name in %s", component.Path(),
					key.Namespace)
			}
			installed, faults = append(installed, key), append(faults, err)
			if err == nil {
				c.Components = append(c.Components, component)
			}
		}
		if len(installed) == before && len(own) > 0 && own["enabled"] != false {
			c.Warnings = append(c.Warnings,
				fmt.Sprintf("%s is ignored, because components.%s enables no gateway", path, kind.component))
		} else if len(installed) > before && own["replicaCount"] != nil && own["autoscaleEnabled"] != false {
			c.Warnings = append(c.Warnings, fmt.Sprintf("%[1]s.replicaCount is ignored while the autoscaler is on: "+
				"set %[1]s.autoscaleMin, or %[1]s.autoscaleEnabled=false", path))
		}
	}
	return errors.Join(faults...)
}

func (c *Config) newGateway(kind gatewayKind, key model.Key, stanza, values tree.Map) (Component, error) {
	own := tree.Get[tree.Map](values, "gateways", kind.name)
	template := tree.Get[string](own, "injectionTemplate")
	gateway := &Gateway{Name: key.Name, ValuesPath: "values.gateways." + kind.name, Injected: template != ""}
	component := Component{
		Name: kind.component, Namespace: key.Namespace, K8s: tree.Merge(tree.Get[tree.Map](stanza, "k8s")),
		Gateway: gateway,
	}
	image := pick(stanza, "hub", "tag")
	switch {
	case len(validation.IsDNS1035Label(key.Name)) > 0:
		return component, fmt.Errorf("components.%s.name: must be at most 63 lower-case letters, digits and inner "+
			"hyphens, and start with a letter", component.Path())
	case gateway.Injected && template != proxypod.GatewayTemplate:
		return component, fmt.Errorf("%s.injectionTemplate: Mizzen has only the template %q, and no %q",
			gateway.ValuesPath, proxypod.GatewayTemplate, template)
	case len(image) > 0 &&
		(gateway.Injected || strings.Contains(tree.Get[string](values, "global", "proxy", "image"), "/")):
		c.Warnings = append(c.Warnings, fmt.Sprintf("the hub and tag of components.%s are ignored, because "+
			"injectionTemplate or values.global.proxy.image decides its image", component.Path()))
	}
	var err error
	gateway.ControlPlane, err = newComponent(Pilot, tree.Get[string](values, "global", "istioNamespace"),
		tree.Merge(values, tree.Nest(image, "global", "proxy")), nil)
	if err != nil {
		return component, err
	}
	selector := tree.Merge(tree.Map{"app": kind.name, "istio": strings.TrimPrefix(kind.name, "istio-")},
		tree.Get[tree.Map](stanza, "label"))
	component.Values = tree.Merge(tree.Map{
		"name": key.Name, "revision": c.Revision, "selectorLabels": selector,
		"global": pick(tree.Get[tree.Map](values, "global"),
			"imagePullPolicy", "priorityClassName", "platform", "networkPolicy"),
		"labels": tree.Map{
			proxypod.LabelComponent: kind.label, "app.kubernetes.io/name": kind.name,
			config.LabelCanonicalName: key.Name,
			config.LabelRevision:      cmp.Or(c.Revision, model.DefaultRevision),
		},
		"serviceAccount": tree.Merge(tree.Get[tree.Map](own, "serviceAccount"),
			tree.Map{"name": key.Name + "-service-account"}),
		"rbac":    tree.Map{"name": key.Name + "-sds"},
		"service": kind.service(own, component.K8s),
	}, scaling(own, component.K8s, values), c.pod(kind, own, gateway.Injected))
	return component.withOverlays()
}

// service takes the ports out of the k8s fields, because they replace the default ones and do not join them.
func (kind gatewayKind) service(own, k8s tree.Map) tree.Map {
	service := tree.Merge(tree.Map{"type": kind.serviceType, "ports": kind.ports},
		pick(own, "type", "ports", "loadBalancerIP", "loadBalancerSourceRanges", "externalTrafficPolicy", "ipFamilies",
			"ipFamilyPolicy"),
		tree.Map{"annotations": tree.Get[tree.Map](own, "serviceAnnotations")})
	if ports := tree.Get[[]any](k8s, "service", "ports"); len(ports) > 0 {
		service["ports"] = ports
	}
	delete(tree.Get[tree.Map](k8s, "service"), "ports")
	service["ports"] = slices.Concat(tree.Get[[]any](service, "ports"), tree.Get[[]any](own, "ingressPorts"))
	if own["customService"] == true {
		service["type"] = "None"
	}
	return service
}

// scaling also reads the k8s fields that decide whether there can be a disruption budget.
func scaling(own, k8s, values tree.Map) tree.Map {
	out := withoutBlanks(tree.Map{
		"replicaCount": cmp.Or(k8s["replicaCount"], own["replicaCount"]),
		"autoscaling": tree.Map{
			"enabled": own["autoscaleEnabled"], "maxReplicas": own["autoscaleMax"],
			"minReplicas": cmp.Or(tree.Get[any](k8s, "hpaSpec", "minReplicas"),
				own["autoscaleMin"]),
			"targetCPUUtilizationPercentage":    tree.Get[any](own, "cpu", "targetAverageUtilization"),
			"targetMemoryUtilizationPercentage": tree.Get[any](own, "memory", "targetAverageUtilization"),
		},
		"strategy": tree.Nest(tree.Map{
			"maxSurge":       cmp.Or[any](own["rollingMaxSurge"], "100%"),
			"maxUnavailable": cmp.Or[any](own["rollingMaxUnavailable"], "25%"),
		}, "rollingUpdate"),
	})
	if tree.Get[any](values, "global", "defaultPodDisruptionBudget", "enabled") != false {
		out["podDisruptionBudget"] = tree.Map{"minAvailable": int64(1)}
	}
	return out
}

// pod has no sysctl, which a pod that an overlay puts on the host's network could not have.
func (c *Config) pod(kind gatewayKind, own tree.Map, injected bool) tree.Map {
	security := tree.Map{"seccompProfile": tree.Map{"type": "RuntimeDefault"}, "runAsNonRoot": true}
	if c.Platform != "openshift" { // OpenShift assigns the user itself.
		security["runAsUser"], security["runAsGroup"] = int64(1337), int64(1337)
	}
	pod := tree.Map{
		"securityContext": security, "env": tree.Map{"ISTIO_META_UNPRIVILEGED_POD": "true"},
		// k8s.readinessProbe merges with this.
		"readinessProbe": tree.Map{
			"httpGet":       tree.Map{"path": "/healthz/ready", "port": int64(proxypod.StatusPort)},
			"periodSeconds": int64(2), "failureThreshold": int64(30),
		},
		"containerSecurityContext": tree.Map{
			"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
			"capabilities": tree.Map{"drop": []any{"ALL"}},
		},
	}
	if own["runAsRoot"] == true {
		pod["securityContext"], pod["env"] = pick(security, "seccompProfile"), tree.Map{}
		pod["containerSecurityContext"] = tree.Map{"runAsUser": int64(0), "runAsGroup": int64(0)}
	}
	if !injected {
		pod["labels"] = tree.Map{proxypod.LabelInject: "false"}
		pod["podAnnotations"] = tree.Map{proxypod.LabelInject: "false", proxypod.AnnotationTemplates: nil}
	}
	pod["volumes"], pod["volumeMounts"] = c.volumes(kind, own, injected)
	return tree.Merge(pod,
		pick(own, "resources", "env", "podAnnotations", "nodeSelector", "tolerations", "additionalContainers"))
}

func (c *Config) volumes(kind gatewayKind, own tree.Map, injected bool) (volumes, mounts []any) {
	add := func(name, folder string, source tree.Map) {
		source["name"] = name
		if volumes = append(volumes, source); folder != "" {
			mounts = append(mounts, tree.Map{"name": name, "mountPath": folder, "readOnly": true})
		}
	}
	secret := func(name string) tree.Map { return tree.Nest(tree.Map{"secretName": name, "optional": true}, "secret") }
	configMap := func(name string) tree.Map { return tree.Nest(tree.Map{"name": name, "optional": true}, "configMap") }
	if !injected { // A file of gateways alone need not repeat the mesh's defaultConfig, if they run beside istiod.
		add("config-volume", "/etc/istio/config", configMap(strings.TrimSuffix("istio-"+c.Revision, "-")))
	}
	if own["secretVolumes"] == nil {
		for _, suffix := range []string{"-certs", "-ca-certs"} {
			name := strings.TrimPrefix(kind.name, "istio-") + suffix
			add(name, "/etc/istio/"+name, secret(kind.name+suffix))
		}
	}
	for _, item := range slices.Concat(tree.Get[[]any](own, "secretVolumes"), tree.Get[[]any](own, "configVolumes")) {
		fields, _ := item.(tree.Map)
		source := configMap(tree.Get[string](fields, "configMapName"))
		if name, isSecret := fields["secretName"].(string); isSecret {
			source = secret(name)
		}
		add(tree.Get[string](fields, "name"), tree.Get[string](fields, "mountPath"), source)
	}
	return volumes, mounts
}

// pick returns those of the named entries that a map has.
func pick(fields tree.Map, keys ...string) tree.Map {
	picked := tree.Merge(fields)
	maps.DeleteFunc(picked, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	return picked
}
