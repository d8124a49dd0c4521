// Package render turns a resolved input into Kubernetes objects, with Helm's engine. It touches no cluster.
package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// releases are the names that Istio's instructions give to each component's Helm release.
var releases = map[string]string{
	spec.Base: "istio-base", spec.Pilot: "istiod", spec.CNI: "istio-cni", spec.Ztunnel: "ztunnel",
	spec.IngressGateways: "istio", spec.EgressGateways: "istio",
}

// Object is a rendered object. It is part of the stored inventory.
type Object struct {
	Component string                     `json:"component"`
	Content   *unstructured.Unstructured `json:"object"`
}

// Contents returns the objects without their components.
func Contents(objects []Object) []*unstructured.Unstructured {
	contents := make([]*unstructured.Unstructured, len(objects))
	for n, object := range objects {
		contents[n] = object.Content
	}
	return contents
}

// Manifest is all that an input asks for.
type Manifest struct {
	// Objects are in the order of the components, and within each in that of [Sort].
	Objects []Object
	// GatewayAPI has the CRDs to create where they are absent. Unless they were asked for, they are left to a platform
	// or another release that manages them.
	GatewayAPI         []Object
	GatewayAPIAskedFor bool
	// Platform is values.global.platform, as given or detected.
	Platform string
	Warnings []string
}

// Render renders each enabled component, and edits the result with its k8s fields and then its overlays.
//
// planned says that istioctl applies the result itself. Its webhooks then begin with the failure policy Ignore, which
// the control plane turns to Fail. Any other tool would see that as a conflict.
func Render(config *spec.Config, planned bool) (*Manifest, error) {
	manifest := Manifest{Platform: config.Platform}
	for _, component := range config.Components {
		objects, err := renderChart(config.Assets, component, planned)
		if err != nil {
			return nil, err
		}
		warnings, err := applyFields(objects, component)
		if err != nil {
			return nil, err
		}
		if component.Gateway != nil {
			err = finishGateway(config, objects, component)
		} else {
			err = applyOverlays(objects, component)
		}
		if err != nil {
			return nil, err
		}
		if component.Gateway != nil {
			mistakes, err := checkGateway(objects, component)
			if err != nil {
				return nil, err
			}
			warnings = append(warnings, mistakes...)
		}
		advice, err := checkImages(objects, component)
		if err := errors.Join(err, updateChecksums(objects)); err != nil {
			return nil, err
		}
		Sort(objects)
		manifest.Objects = append(manifest.Objects, objects...)
		manifest.Warnings = slices.Concat(manifest.Warnings, warnings, advice)
		// The chart looks these up in the cluster, which the plan does here instead.
		if component.Name == spec.Base && component.Values["installGatewayAPI"] != false {
			manifest.GatewayAPIAskedFor = component.Values["installGatewayAPI"] == true
			if manifest.GatewayAPI, err = gatewayAPI(config.Assets); err != nil {
				return nil, err
			}
		}
	}
	manifest.Warnings = append(manifest.Warnings, sharedPods(manifest.Objects)...)
	return &manifest, nil
}

func renderChart(assets fs.FS, component spec.Component, planned bool) ([]Object, error) {
	loaded, err := load(assets, component.Chart())
	if err != nil {
		return nil, fmt.Errorf("chart %s: %w", component.Chart(), err)
	}
	loaded.Metadata.AppVersion = version.Get().Version
	objects, err := template(loaded, component, planned)
	if err != nil {
		return nil, fmt.Errorf("render %s: %w", component.Path(), err)
	}
	return objects, nil
}

func load(assets fs.FS, folder string) (*chart.Chart, error) {
	root := "charts/" + folder
	var files []*archive.BufferedFile
	err := fs.WalkDir(assets, root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(assets, name)
		files = append(files, &archive.BufferedFile{Name: strings.TrimPrefix(name, root+"/"), Data: data})
		return err
	})
	if err != nil {
		return nil, err
	}
	return loader.LoadFiles(files)
}

func template(loaded *chart.Chart, component spec.Component, planned bool) ([]Object, error) {
	release := common.ReleaseOptions{Name: releases[component.Name], Namespace: component.Namespace, IsInstall: true}
	values, err := renderValues(loaded, component.Values, release)
	if err != nil {
		return nil, err
	}
	tree.Get[tree.Map](values, "Release")["Service"] = "istioctl"
	tree.Get[tree.Map](values, "Release")["IsPlanned"] = planned
	files, err := engine.Render(loaded, values)
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Base(name) == "NOTES.txt" {
			continue
		}
		parsed, err := parse(component.Name, []byte(files[name]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

func parse(component string, text []byte) ([]Object, error) {
	var objects []Object
	for d, err := range document.All("", text) {
		var object []byte
		if err == nil {
			object, err = d.JSON()
		}
		var content tree.Map
		if err == nil {
			err = json.Unmarshal(object, &content)
		}
		if err != nil {
			return nil, err
		}
		if len(content) > 0 {
			delete(content, "status")
			objects = append(objects, Object{component, &unstructured.Unstructured{Object: content}})
		}
	}
	return objects, nil
}

// gatewayAPI returns the Gateway API's CRDs.
func gatewayAPI(assets fs.FS) ([]Object, error) {
	names, err := fs.Glob(assets, "charts/base/files/gateway-api/*.yaml")
	if err != nil {
		return nil, err
	}
	var objects []Object
	for _, name := range names {
		text, err := fs.ReadFile(assets, name)
		if err != nil {
			return nil, err
		}
		parsed, err := parse(spec.Base, text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

// IstioCRDs returns the names of Istio's CRDs.
func IstioCRDs(assets fs.FS) ([]string, error) {
	names, err := fs.Glob(assets, "charts/base/files/istio/*.yaml")
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".yaml")
	}
	return names, err
}

// Rank puts each kind after those that it needs.
func Rank(kind string) int { return ranks[kind] }

var ranks = map[string]int{
	"CustomResourceDefinition": -6, "ServiceAccount": -5, "ClusterRole": -5, "Role": -5, "ClusterRoleBinding": -4,
	"RoleBinding": -4, "ValidatingWebhookConfiguration": -3, "MutatingWebhookConfiguration": -3, "ConfigMap": -2,
	"ResourceQuota": -1, "HorizontalPodAutoscaler": 1, "Service": 2,
}

// Sort orders objects so that they can be created one by one.
func Sort(objects []Object) {
	slices.SortStableFunc(objects, func(x, y Object) int {
		a, b := x.Content, y.Content
		return cmp.Or(
			cmp.Compare(Rank(a.GetKind()), Rank(b.GetKind())),
			cmp.Compare(a.GroupVersionKind().Group, b.GroupVersionKind().Group),
			cmp.Compare(a.GetKind(), b.GetKind()),
			cmp.Compare(a.GetName(), b.GetName()),
		)
	})
}
