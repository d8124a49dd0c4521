package installer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// settings are those of an installation whose change cuts traffic or lifts a policy, by their paths in the input.
type settings map[string]string

// classPatches starts the path of a class's patch for Services. Without it, an internal load balancer could turn
// public.
const classPatches = "values.gatewayClasses."

// authorizers starts the path of an authorization provider. Without it, the calls that it is asked about are refused.
const authorizers = "meshConfig.extensionProviders."

// compareSettings refuses a takeover whose input forgets such a setting of Istio's.
func (p *Plan) compareSettings(theirs []*unstructured.Unstructured) error {
	ours := settings{}
	for _, write := range p.writes {
		if err := ours.read(write.desired); err != nil {
			return err
		}
	}
	var changes []string
	for _, object := range theirs {
		current := settings{}
		if err := current.read(object); err != nil {
			p.refuse("%v", err)
		}
		for _, path := range slices.Sorted(maps.Keys(current)) {
			if next, set := ours[path]; (set || strings.HasPrefix(path, classPatches) ||
				strings.HasPrefix(path, authorizers)) && next != current[path] {
				changes = append(changes, fmt.Sprintf("%s from %q to %q", path, current[path], next))
			}
		}
		surveySettings(p.Takeover, object)
		p.warnOfLostTelemetry(object)
		if replacesGatewayTemplate(object) {
			p.customTemplate = cluster.RefOf(object).String()
		}
	}
	for _, write := range p.writes {
		if spec.IsGateway(write.component) && write.ref.Kind == "Service" && write.fromIstio() {
			changes = append(changes, exposureChanges(write)...)
		}
	}
	changes = slices.Compact(slices.Sorted(slices.Values(changes)))
	if len(changes) > 0 {
		p.refuse("the plan would change %s, which can break traffic or disable policies: pass the same settings that "+
			"Istio was installed with",
			strings.Join(changes, ", "))
	}
	return nil
}

func (s settings) read(object *unstructured.Unstructured) error {
	data := tree.Get[tree.Map](object.Object, "data")
	class := object.GetLabels()["gateway.istio.io/defaults-for-class"]
	switch text, isMesh := data[config.MeshKey].(string); {
	case object.GetKind() == "ConfigMap" && isMesh:
		mesh, err := config.ParseMesh(text)
		if err != nil {
			return fmt.Errorf("the mesh settings in %s: %w", cluster.RefOf(object), err)
		}
		s["meshConfig.trustDomain"] = mesh.TrustDomain
		s["meshConfig.trustDomainAliases"] = strings.Join(slices.Sorted(slices.Values(mesh.TrustDomainAliases)), ",")
		s["meshConfig.rootNamespace"] = cmp.Or(mesh.RootNamespace, object.GetNamespace())
		s["meshConfig.discoverySelectors"] = strings.Trim(fmt.Sprint(mesh.DiscoverySelectors), "[]")
		// A DENY for a path is only as good as the normalisation that it was written for.
		s["meshConfig.pathNormalization.normalization"] = cmp.Or(strings.TrimPrefix(mesh.PathNormalization, "DEFAULT"),
			"BASE")
		s["meshConfig.ingressControllerMode"], s["meshConfig.ingressClass"] = string(mesh.Ingress.Mode),
			mesh.Ingress.Class
		s["meshConfig.ingressService"], s["meshConfig.ingressSelector"] = mesh.Ingress.Service, mesh.Ingress.PodLabel()
		// Without these, gateways would serve more than they do.
		exports := func(list []string) string {
			return cmp.Or(strings.Join(slices.Sorted(slices.Values(list)), ","), "*")
		}
		s["meshConfig.defaultVirtualServiceExportTo"] = exports(mesh.VirtualServiceExportTo)
		s["meshConfig.defaultServiceExportTo"] = exports(mesh.ServiceExportTo)
		for _, p := range mesh.Observability.Providers { // Its other fields can hold a token, and so are not shown.
			if service := p.GetEnvoyExtAuthzHttp().GetService() + p.GetEnvoyExtAuthzGrpc().GetService(); service != "" {
				s[authorizers+p.GetName()+".service"] = service
			}
		}
		var written map[string]json.RawMessage         // Conversion sorts the keys.
		_ = document.Unmarshal([]byte(text), &written) // It has just been parsed.
		s["meshConfig.serviceEntryVisibility"] = string(written["serviceEntryVisibility"]) +
			string(written["service_entry_visibility"])
		const defaultLocality = `{"enabled":true}`
		s["meshConfig.localityLbSetting"] = cmp.Or(
			string(written["localityLbSetting"])+string(written["locality_lb_setting"]), defaultLocality)
	case object.GetKind() == "ConfigMap" && class != "" && data["service"] != nil:
		var patch tree.Map
		// Istio could not have used a bad one.
		_ = document.Unmarshal([]byte(tree.Get[string](data, "service")), &patch)
		sorted, _ := json.Marshal(patch)
		s[classPatches+class+".service"] = string(sorted)
	case object.GetKind() == "ConfigMap" && object.GetName() == agentConfigMap:
		for path, key := range map[string]string{
			"ambient.dnsCapture": "AMBIENT_DNS_CAPTURE", "ambient.ipv6": "AMBIENT_IPV6",
			"chained": "CHAINED_CNI_PLUGIN", "cniConfFileName": "CNI_CONF_NAME",
		} {
			s["values.cni."+path] = tree.Get[string](data, key)
		}
	case isControlPlane(object):
		s["values.global.multiCluster.clusterName"] = cmp.Or(env(podSpec(object), "CLUSTER_ID"), "Kubernetes")
		s["values.pilot.env.ENABLE_CA_SERVER"] = strconv.FormatBool(hasCA(object))
		const scope = "PILOT_SCOPE_GATEWAY_TO_NAMESPACE"
		local, _ := strconv.ParseBool(env(podSpec(object), scope))
		s["values.pilot.env."+scope] = strconv.FormatBool(local)
	case object.GetKind() == "DaemonSet" &&
		tree.Get[string](object.Object, "spec", "template", "metadata", "labels", "app") == "ztunnel":
		if address := env(podSpec(object), "CA_ADDRESS"); !strings.HasPrefix(address, "istiod") && address != "" {
			s["values.global.caAddress"] = address
		} else {
			s["values.global.caAddress"] = ""
		}
		s["values.global.network"] = env(podSpec(object), "NETWORK")
		s["values.global.proxy.clusterDomain"] = cmp.Or(env(podSpec(object), "CLUSTER_DOMAIN"), "cluster.local")
	case object.GetKind() == "DaemonSet":
		for _, volume := range podSpec(object).Volumes {
			if path := map[string]string{
				"cni-bin-dir": "cniBinDir", "cni-net-dir": "cniConfDir", "cni-netns-dir": "cniNetnsDir",
			}[volume.Name]; path != "" && volume.HostPath != nil {
				s["values.cni."+path] = volume.HostPath.Path
			}
		}
	}
	return nil
}

// hasCA reports whether a control plane issues the mesh's certificates.
func hasCA(plane *unstructured.Unstructured) bool {
	on, err := strconv.ParseBool(env(podSpec(plane), "ENABLE_CA_SERVER"))
	return on || err != nil
}

// podSpec takes a Deployment or a DaemonSet that the API server has validated.
func podSpec(workload *unstructured.Unstructured) *corev1.PodSpec {
	typed, _ := cluster.As[appsv1.Deployment](workload)
	return &typed.Spec.Template.Spec
}

// surveySettings records Istio's settings that ask for something that Mizzen does not implement.
func surveySettings(t *installapi.Takeover, object *unstructured.Unstructured) {
	where := cluster.RefOf(object).String()
	if isControlPlane(object) {
		pod := podSpec(object)
		if env(pod, "EXTERNAL_CA") != "" || cmp.Or(env(pod, "PILOT_CERT_PROVIDER"), "istiod") != "istiod" {
			addUnimplemented(t, "certificates from Kubernetes' signers", where)
		}
		if env(pod, "PILOT_AUTO_ALLOW_WAYPOINT_POLICY") == "true" {
			addUnimplemented(t, "PILOT_AUTO_ALLOW_WAYPOINT_POLICY", where)
		}
	}
	if object.GetKind() != "ConfigMap" {
		return
	}
	// What does not parse, Istio could not have used either.
	var mesh, networks tree.Map
	_ = document.Unmarshal([]byte(tree.Get[string](object.Object, "data", config.MeshKey)), &mesh)
	_ = document.Unmarshal([]byte(tree.Get[string](object.Object, "data", "meshNetworks")), &networks)
	if len(tree.Get[tree.Map](networks, "networks")) > 0 {
		addUnimplemented(t, "meshNetworks", where)
	}
	if len(tree.Get[tree.Map](mesh, "tlsDefaults")) > 0 { // Gateways would accept weaker TLS than they do.
		addUnimplemented(t, "meshConfig.tlsDefaults", where)
	}
	for _, name := range []string{"caCertificates", "configSources"} {
		if len(tree.Get[[]any](mesh, name)) > 0 {
			addUnimplemented(t, "meshConfig."+name, where)
		}
	}
}
