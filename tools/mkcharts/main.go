// Command mkcharts gives the Helm charts a version and a build's images as their defaults, and puts the mesh's into
// the chart ambient. It writes them to a folder, or pushes them to a registry as OCI artifacts.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/Masterminds/semver/v3"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

// build is what the charts are to install.
type build struct{ version, hub, tag string }

func main() {
	var b build
	flag.StringVar(&b.version, "version", "", "the charts' version")
	flag.StringVar(&b.hub, "hub", "", "the default of global.hub")
	flag.StringVar(&b.tag, "tag", "", "the default of global.tag")
	source := flag.String("charts", "manifests/charts", "the folder of the charts' sources")
	out := flag.String("o", "", "the folder to write them to")
	repository := flag.String("push", "", "the place to push them to, such as registry.example.com/mizzen/charts")
	flag.Parse()
	if err := run(b, *source, *out, *repository); err != nil {
		fmt.Fprintln(os.Stderr, "mkcharts:", err)
		os.Exit(1)
	}
}

func run(b build, source, out, repository string) error {
	if b.version == "" || b.hub == "" || b.tag == "" || cmp.Or(out, repository) == "" {
		return errors.New("it needs -version, -hub, -tag, and -o or -push")
	}
	charts, err := b.assemble(source)
	if err != nil {
		return err
	}
	if out != "" {
		for _, c := range charts {
			if err := chartutil.SaveDir(c, out); err != nil {
				return fmt.Errorf("write chart %s: %w", c.Name(), err)
			}
		}
	}
	if repository != "" {
		return push(charts, repository)
	}
	return nil
}

// assemble returns the charts that ambient depends on, and then ambient and gateway.
func (b build) assemble(source string) ([]*chart.Chart, error) {
	umbrella, err := b.load(filepath.Join(source, "ambient"))
	if err != nil {
		return nil, err
	}
	var parts []*chart.Chart
	for _, dependency := range umbrella.Metadata.Dependencies {
		part, err := b.load(filepath.Join(source, dependency.Name))
		if err != nil {
			return nil, err
		}
		parts, dependency.Version, dependency.Repository = append(parts, part), part.Metadata.Version, ""
	}
	umbrella.Lock = nil
	umbrella.SetDependencies(parts...)
	gateway, err := b.load(filepath.Join(source, "gateway"))
	return append(parts, umbrella, gateway), err
}

// ownImages finds global.hub and global.tag in a values.yaml, which is edited as text so that it keeps its comments.
var ownImages = regexp.MustCompile(`(?m)^(global:\n)  hub: .*\n(  #.*\n)*  tag: .*$`)

func (b build) load(folder string) (*chart.Chart, error) {
	c, err := loader.LoadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	c.Metadata.Version, c.Metadata.AppVersion = chartVersion(b.version), b.version
	for _, file := range c.Raw {
		if file.Name == chartutil.ValuesfileName {
			file.Data = ownImages.ReplaceAllLiteral(file.Data,
				fmt.Appendf(nil, "global:\n  hub: %q\n  tag: %q", b.hub, b.tag))
		}
	}
	return c, nil
}

// chartVersion makes a pre-release of a version that is not SemVer, which a chart's must be.
func chartVersion(version string) string {
	if parsed, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err == nil {
		return parsed.String()
	}
	return "0.0.0-v" + regexp.MustCompile(`[^0-9A-Za-z-]`).ReplaceAllString(version, "-")
}
