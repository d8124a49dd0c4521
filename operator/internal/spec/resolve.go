package spec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/manifests"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// DefaultNamespace is the Istio namespace of an input that names none.
const DefaultNamespace = "istio-system"

// The components, by their names in an IstioOperator.
const (
	Base    = "base"
	Pilot   = "pilot"
	CNI     = "cni"
	Ztunnel = "ztunnel"

	IngressGateways = "ingressGateways"
	EgressGateways  = "egressGateways"
)

// Components are in the order of installation: each depends on those before it. The agent follows the control
// plane because it holds back the pods that it enrols until a ztunnel, which needs both, serves them.
var Components = []string{Base, Pilot, CNI, Ztunnel}

// Stages are the [Components], and then the gateways, of which there may be several.
var Stages = append(slices.Clone(Components), IngressGateways, EgressGateways)

// ChartFolders names the chart of each of the [Components].
var ChartFolders = map[string]string{Base: "base", Pilot: "istiod", CNI: "cni", Ztunnel: "ztunnel"}

var (
	platforms = []string{"gke", "k3d", "k3s", "microk8s", "minikube", "openshift"}
	// istioProfiles are those of Istio's that are for sidecars or for several clusters.
	istioProfiles = []string{"demo", "openshift", "preview", "remote", "stable"}
)

// Defaults are what holds unless the input says otherwise.
type Defaults struct {
	// Hub and Tag are those of this build's images. An empty hub leaves the charts' own.
	Hub, Tag string
	// Platform is what the cluster was found to be.
	Platform Platform
	// ClaimDefault makes this control plane validate the objects that name no revision.
	ClaimDefault bool
}

// Platform is a kind of cluster. The zero value is an ordinary one.
type Platform struct {
	// Name is a value of global.platform.
	Name string
	// CNIBinDir and CNIConfDir are empty unless this cluster's differ from those that the chart has for Name.
	CNIBinDir, CNIConfDir string
}

// Config is the input merged with its profile and the defaults.
type Config struct {
	// Assets has the charts.
	Assets    fs.FS
	Namespace string
	// Revision is empty for the default one.
	Revision string
	Platform string
	// Network is values.global.network.
	Network string
	// Components has the enabled ones, in the order of installation.
	Components []Component
	// Gateways names the Deployment of each gateway that the input lists, enabled or not.
	Gateways []model.Key
	Warnings []string
}

// Component is one chart to render.
type Component struct {
	Name      string
	Namespace string
	Values    tree.Map
	// K8s has the k8s fields other than the overlays.
	K8s      tree.Map
	Overlays []Overlay
	// Gateway is nil for one of the [Components].
	Gateway *Gateway
}

// Path is where the component is under "components" in the input.
func (c Component) Path() string {
	if c.Gateway != nil {
		return c.Name + "[name:" + c.Gateway.Name + "]"
	}
	return c.Name
}

// Chart is the folder of the component's chart.
func (c Component) Chart() string { return cmp.Or(ChartFolders[c.Name], GatewayChart) }

// Resolve merges the profile, the defaults and the input, each over the one before.
func Resolve(in Input, defaults Defaults) (*Config, error) {
	in.Spec = withoutBlanks(in.Spec)
	c := &Config{Assets: manifests.FS, Namespace: cmp.Or(in.Namespace(), DefaultNamespace)}
	c.Revision, _ = in.Revision()
	if dir := tree.Get[string](in.Spec, "installPackagePath"); dir != "" {
		c.Assets = os.DirFS(dir)
	}
	profile, err := loadProfile(c.Assets, tree.Get[string](in.Spec, "profile"))
	if err != nil {
		return nil, err
	}
	if named := tree.Get[any](in.values(), "global", "platform"); named == "k3s" || named == "k3d" {
		defaults.Platform.Name = "" // These names do not say which network the cluster has, so its folders still count.
	} else if named != nil {
		defaults.Platform = Platform{}
	}
	spec := tree.Merge(profile, detected(defaults.Platform.Name), in.Spec)
	components := tree.Get[tree.Map](spec, "components")
	namespaces := map[string]string{}
	for _, name := range Components {
		if enabled(components[name]) {
			namespaces[name] = cmp.Or(tree.Get[string](components, name, "namespace"), c.Namespace)
		}
	}
	// Detection sets values for components that the profile may lack, and must not enable them.
	for _, name := range []string{CNI, Ztunnel} {
		if tree.Get[any](profile, "components", name) == nil && tree.Get[any](in.Spec, "components", name) == nil {
			delete(namespaces, name)
		}
	}

	values := tree.Merge(c.implied(defaults, namespaces, in), tree.Get[tree.Map](spec, "values"), valuesFromSpec(spec),
		in.values())
	values = tree.Merge(values, tree.Map{"revision": c.Revision})
	if pilot, ok := namespaces[Pilot]; ok {
		values = tree.Merge(values, tree.Nest(pilot, "global", "istioNamespace"))
	}
	c.Platform = tree.Get[string](values, "global", "platform")
	for _, name := range Components {
		if namespace, ok := namespaces[name]; ok {
			component, err := newComponent(name, namespace, values, tree.Get[tree.Map](components, name, "k8s"))
			if err != nil {
				return nil, err
			}
			c.Components = append(c.Components, component)
		}
	}
	c.Network = tree.Get[string](values, "global", "network")
	gatewaysErr := c.addGateways(components, values)
	warnings, err := checkMesh(tree.Get[tree.Map](values, "meshConfig"))
	c.Warnings = slices.Concat(c.Warnings, unimplemented(spec, values, c.Namespace), warnings)
	return c, errors.Join(gatewaysErr, err, c.validate())
}

// withoutBlanks drops the keys that have no value, which Helm would take as orders to remove its defaults. They stay
// where that is of use.
func withoutBlanks(fields tree.Map) tree.Map {
	out := tree.Map{}
	for key, value := range fields {
		if key == "resources" || key == "tolerations" || key == "k8s" {
			out[key] = value
		} else if inner, isMap := value.(tree.Map); isMap {
			out[key] = withoutBlanks(inner)
		} else if value != nil {
			out[key] = value
		}
	}
	return out
}

func loadProfile(assets fs.FS, name string) (tree.Map, error) {
	if name == "" || name == "default" {
		name = "ambient"
	}
	names, err := Profiles(assets)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, name) && slices.Contains(istioProfiles, name) {
		// Falling back to another profile would install what was not asked for, so this is an error.
		return nil, fmt.Errorf("profile: Mizzen does not implement Istio's %q. The profiles are %s", name,
			strings.Join(names, ", "))
	} else if !slices.Contains(names, name) {
		return nil, fmt.Errorf("profile: there is no %q. The profiles are %s%s", name, strings.Join(names, ", "),
			tree.Suggest(name, names))
	}
	file, err := assets.Open("profiles/" + name + ".yaml")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	layer, err := File("profile "+name, file)
	if err != nil {
		return nil, err
	}
	profile, _, err := Input{}.With([]Layer{layer}, false)
	return profile.Spec, err
}

// Profiles lists the profiles of a folder of charts and profiles.
func Profiles(assets fs.FS) ([]string, error) {
	entries, err := fs.ReadDir(assets, "profiles")
	if err != nil {
		return nil, fmt.Errorf("installPackagePath (--manifests) must be a folder with charts/ and profiles/: %w", err)
	}
	var names []string
	for _, entry := range entries {
		if path.Ext(entry.Name()) == ".yaml" {
			names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
		}
	}
	return names, nil
}

// detected is the layer for a platform that was found and not asked for.
func detected(platform string) tree.Map {
	if platform == "" {
		return nil
	}
	layer := tree.Nest(platform, "values", "global", "platform")
	critical := tree.Map{"namespace": "kube-system"}
	switch platform {
	case "gke":
		layer["components"] = tree.Map{CNI: critical}
	case "openshift":
		layer["components"] = tree.Map{CNI: critical, Ztunnel: critical}
	}
	return layer
}

// enabled follows Istio: a stanza that does not say is enabled.
func enabled(stanza any) bool {
	fields, present := stanza.(tree.Map)
	return present && fields["enabled"] != false
}

// implied are the values that follow from the build, and from where the components are.
func (c *Config) implied(defaults Defaults, namespaces map[string]string, in Input) tree.Map {
	global := tree.Map{"istioNamespace": c.Namespace, "tag": defaults.Tag}
	if defaults.Hub != "" {
		global["hub"] = defaults.Hub
	}
	pilot := tree.Map{}
	if namespace, ok := namespaces[Ztunnel]; ok {
		pilot["trustedZtunnelNamespace"] = namespace
		pilot["trustedZtunnelName"] = in.value(Ztunnel, "resourceName")
	}
	if namespace, ok := namespaces[CNI]; ok {
		pilot["taint"] = tree.Map{"namespace": namespace}
	}
	defaultRevision := ""
	if _, ok := namespaces[Pilot]; ok && defaults.ClaimDefault {
		defaultRevision = cmp.Or(c.Revision, "default")
	}
	cni := tree.Map{"cniBinDir": defaults.Platform.CNIBinDir, "cniConfDir": defaults.Platform.CNIConfDir}
	maps.DeleteFunc(cni, func(_ string, folder any) bool { return folder == "" })
	return tree.Map{"global": global, Pilot: pilot, CNI: cni, "defaultRevision": defaultRevision}
}

// valuesFromSpec are the values that the spec's own fields stand for.
func valuesFromSpec(spec tree.Map) tree.Map {
	values := tree.Map{"meshConfig": tree.Get[tree.Map](spec, "meshConfig")}
	for _, field := range []string{"hub", "tag"} {
		if text := tree.Get[string](spec, field); text != "" {
			values = tree.Merge(values, tree.Nest(text, "global", field))
		}
		for _, name := range Components {
			if text := tree.Get[string](spec, "components", name, field); text != "" {
				values = tree.Merge(values, tree.Nest(text, name, field))
			}
		}
	}
	return values
}

func newComponent(name, namespace string, values, k8s tree.Map) (Component, error) {
	shared := maps.Clone(values)
	maps.DeleteFunc(shared, func(key string, _ any) bool { return slices.Contains(Components, key) })
	component := Component{
		Name: name, Namespace: namespace, K8s: tree.Merge(k8s),
		Values: tree.Merge(shared, tree.Get[tree.Map](values, name)),
	}
	if policy := tree.Get[string](values, Base, "validationFailurePolicy"); name == Pilot && policy != "" {
		component.Values = tree.Merge(component.Values, tree.Nest(policy, Base, "validationFailurePolicy"))
	}
	return component.withOverlays()
}

// withOverlays moves the overlays out of the k8s fields.
func (c Component) withOverlays() (Component, error) {
	var fields struct {
		Overlays []Overlay `json:"overlays"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(c.K8s, &fields); err != nil {
		return Component{}, fmt.Errorf("components.%s.k8s.overlays: %w", c.Path(), err)
	}
	c.Overlays = fields.Overlays
	delete(c.K8s, "overlays")
	return c, nil
}

// unimplemented warns of what is valid for Istio and has no effect here, where that depends on its value.
func unimplemented(spec, values tree.Map, namespace string) []string {
	var warnings []string
	if enabled(tree.Get[any](spec, "components", "istiodRemote")) {
		warnings = append(warnings, ignored("components.istiodRemote"))
	}
	if profile := tree.Get[string](values, "profile"); profile != "" && profile != "ambient" {
		warnings = append(warnings, ignored("values.profile="+profile))
	}
	if pilot := tree.Get[tree.Map](values, Pilot); pilot["replicaCount"] != nil && pilot["autoscaleEnabled"] != false {
		warnings = append(warnings,
			"values.pilot.replicaCount is ignored while the autoscaler is on: set values.pilot.autoscaleMin, "+
				"or values.pilot.autoscaleEnabled=false")
	}
	if given := tree.Get[string](spec, "namespace"); given != "" && given != namespace {
		warnings = append(warnings, "namespace is ignored, as it is by Istio: set values.global.istioNamespace")
	}
	return warnings
}

// checkMesh reads the mesh settings as the control plane will, which stays unready if they are bad.
func checkMesh(settings tree.Map) (warnings []string, err error) {
	text, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	mesh, err := config.ParseMesh(string(text))
	if err != nil {
		return nil, fmt.Errorf("meshConfig: %w", err)
	}
	for i, selector := range tree.Get[[]any](settings, "discoverySelectors") {
		if fields, _ := selector.(tree.Map); len(tree.Get[tree.Map](fields, "matchLabels"))+
			len(tree.Get[[]any](fields, "matchExpressions")) == 0 {
			warnings = append(warnings,
				fmt.Sprintf("meshConfig.discoverySelectors[%d] is empty, so every namespace is in the mesh", i))
		}
	}
	for _, fault := range mesh.Observability.Faults {
		warnings = append(warnings, fmt.Sprintf("meshConfig.%s has no effect: %s", fault.Field, fault.Cause))
	}
	for _, name := range mesh.Ignored {
		warnings = append(warnings, ignored("meshConfig."+name))
	}
	return warnings, nil
}

func (c *Config) validate() error {
	var faults []error
	label := func(field, value string) {
		if len(validation.IsDNS1123Label(value)) > 0 {
			faults = append(faults,
				fmt.Errorf("%s: %q must be at most 63 lower-case letters, digits and inner hyphens", field, value))
		}
	}
	label("revision", cmp.Or(c.Revision, "default"))
	label("values.global.istioNamespace", c.Namespace)
	for _, component := range c.Components {
		if component.Namespace != c.Namespace {
			label("components."+component.Path()+".namespace", component.Namespace)
		}
	}
	if c.Platform != "" && !slices.Contains(platforms, c.Platform) {
		faults = append(faults,
			fmt.Errorf("values.global.platform: there is no %q%s", c.Platform, tree.Suggest(c.Platform, platforms)))
	}
	return errors.Join(faults...)
}
