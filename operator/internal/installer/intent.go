package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/tree"
	"github.com/mizzen-mesh/mizzen/internal/version"
	"github.com/mizzen-mesh/mizzen/operator/internal/inventory"
	"github.com/mizzen-mesh/mizzen/operator/internal/precheck"
	"github.com/mizzen-mesh/mizzen/operator/internal/render"
	"github.com/mizzen-mesh/mizzen/operator/internal/spec"
)

// intent is the desired state of the installations that an operation is about. Install, upgrade, rollback and uninstall
// differ only in how they build it.
type intent struct {
	verb      string
	options   installapi.Options
	namespace string
	// found has the inventories of the namespace, and subjects has those that the command is about.
	found, subjects []*inventory.Inventory
	// next is what the one subject is to become. It is nil for an uninstall.
	next     *inventory.Generation
	rollback bool
	purge    bool

	// crds are applied and gatewayAPI created, but neither is owned.
	crds, gatewayAPI  []render.Object
	platform, network string
	warnings          []string
}

var defaultValidator = cluster.Ref{
	Group: admissionv1.GroupName, Kind: "ValidatingWebhookConfiguration", Name: "istiod-default-validator",
}

// PlanInstall plans to make an installation what the input says, whatever it was before.
func (i *Installer) PlanInstall(ctx context.Context, in Input, options installapi.Options) (*Plan, error) {
	input, warnings, err := spec.Input{}.With(in.layers, options.Force)
	if err != nil {
		return nil, err
	}
	config, err := spec.Resolve(input, spec.Defaults{})
	if err != nil {
		return nil, err
	}
	want := &intent{verb: "Install", options: options, namespace: config.Namespace, warnings: warnings}
	if options.Namespace != "" && options.Namespace != want.namespace {
		want.warnings = append(want.warnings,
			"--istioNamespace does not choose where to install: use --set values.global.istioNamespace=NAME")
	}
	if want.found, err = inventory.List(ctx, i.client, want.namespace); err != nil {
		return nil, err
	}
	want.subjects = []*inventory.Inventory{successorOf(want.found, input.Name, config)}
	return i.planInput(ctx, want, input)
}

// successorOf returns the installation that an install changes: the one of its revision and name, or else the one of
// its revision that has some of the same pods, or else a new one. A file of gateways alone never changes the mesh's
// installation, nor the reverse. Without a name, it changes only one that has some of its gateways.
func successorOf(found []*inventory.Inventory, name string, config *spec.Config) *inventory.Inventory {
	var overlapping *inventory.Inventory
	gatewaysOnly := config.GatewaysOnly()
	shared := func(object render.Object) bool {
		if spec.IsGateway(object.Component) {
			return gatewaysOnly && object.Content.GetKind() == "Deployment" &&
				slices.Contains(config.Gateways, model.KeyOf(object.Content))
		}
		return object.Component != spec.Base &&
			slices.ContainsFunc(config.Components, func(c spec.Component) bool { return c.Name == object.Component })
	}
	for _, inv := range found {
		if inv.Revision != config.Revision || hasGatewaysOnly(inv) != gatewaysOnly {
			continue
		}
		if inv.Name() == name && (name != "" || !gatewaysOnly) {
			return inv
		}
		// Gateways that have a name of their own are not lost to a file that names only one of them.
		if slices.ContainsFunc(inv.Remembered().Objects, shared) && (!gatewaysOnly || inv.Name() == "") {
			overlapping = cmp.Or(overlapping, inv)
		}
	}
	return cmp.Or(overlapping, inventory.New(config.Namespace, config.Revision, found))
}

// PlanUpgrade plans to install the remembered input, with the given input laid over it, by this build's charts.
func (i *Installer) PlanUpgrade(ctx context.Context, in Input, options installapi.Options) (*Plan, error) {
	want, err := i.existing(ctx, upgradeVerb, in, options)
	if err == nil {
		err = want.needOne()
	}
	if err != nil {
		return nil, err
	}
	remembered := want.subjects[0].Remembered()
	input, warnings, err := remembered.Input.With(in.layers, options.Force)
	if err != nil {
		return nil, err
	}
	want.warnings = warnings
	if pin := input.Tag(); pin != "" && pin != imageTag() && pin == remembered.Input.Tag() &&
		remembered.Client != version.Get().Version {
		want.warnings = append(want.warnings,
			fmt.Sprintf(
				"the saved settings keep the images at tag %s: add --set tag=null to move to %s", pin, imageTag()))
	}
	return i.planInput(ctx, want, input)
}

// PlanRollback plans to return an installation to exactly what it was before its last change, finished or not. The
// input only says which installation. CRDs stay as they are.
func (i *Installer) PlanRollback(ctx context.Context, in Input, options installapi.Options) (*Plan, error) {
	want, err := i.existing(ctx, "Roll back", in, options)
	if err == nil {
		err = want.needOne()
	}
	if err != nil {
		return nil, err
	}
	switch inv := want.subjects[0]; {
	case inv.RollingBack:
		want.next = inv.Pending
	case inv.Pending != nil && !inv.Pending.Equal(inv.Current):
		want.next = inv.Current
	default:
		want.next = inv.Previous
	}
	if want.next == nil {
		return nil, fmt.Errorf("%s has no earlier state to return to", want.subjects[0])
	}
	want.rollback = true
	return i.plan(ctx, want)
}

// PlanUninstall plans to remove the installations that the input names. With options.Purge it removes every
// installation of the namespace, and Istio's CRDs with all the objects of their kinds.
func (i *Installer) PlanUninstall(ctx context.Context, in Input, options installapi.Options) (*Plan, error) {
	options.ReleasePods = true
	want, err := i.existing(ctx, uninstallVerb, in, options)
	if options.Purge && (err == nil || errors.Is(err, errNotInstalled)) {
		want.verb, want.subjects, want.purge, err = "Purge", want.found, true, nil
	}
	if err != nil {
		return nil, err
	}
	return i.plan(ctx, want)
}

const upgradeVerb, uninstallVerb = "Upgrade", "Uninstall"

var errNotInstalled = errors.New("istioctl found no installation")

// existing finds the installations that an input names. One that names no revision means the default revision.
func (i *Installer) existing(ctx context.Context, verb string, in Input, options installapi.Options) (*intent, error) {
	// An upgrade's --set may pick an element of a list that only the remembered input has.
	layers := slices.DeleteFunc(slices.Clone(in.layers), func(layer spec.Layer) bool {
		_, _, err := spec.Input{}.With([]spec.Layer{layer}, true)
		return verb == upgradeVerb && errors.Is(err, tree.ErrNoMatch)
	})
	input, _, err := spec.Input{}.With(layers, options.Force)
	if err != nil {
		return nil, err
	}
	want := &intent{
		verb: verb, options: options, namespace: cmp.Or(input.Namespace(), options.Namespace, spec.DefaultNamespace),
	}
	if want.found, err = inventory.List(ctx, i.client, want.namespace); err != nil {
		return nil, err
	}
	revision, _ := input.Revision()
	name := cmp.Or(options.Name, input.Name)
	switch config, err := spec.Resolve(input, spec.Defaults{}); {
	case err != nil:
	case config.GatewaysOnly():
		inv := successorOf(want.found, name, config)
		if want.subjects = append(want.subjects, inv); inv.Stamp() == "" {
			return want, fmt.Errorf("%w of these gateways alone, and the input enables none of %s", errNotInstalled,
				strings.Join(spec.Components, ", "))
		}
		return want, nil
	case name == "" && verb == uninstallVerb && len(config.Components) == 0:
		return want, fmt.Errorf("%w for this input, which enables none of %s", errNotInstalled,
			strings.Join(spec.Components, ", "))
	}
	for _, inv := range want.found {
		if inv.Revision == revision && (name == "" || inv.Name() == name) {
			want.subjects = append(want.subjects, inv)
		}
	}
	if len(want.subjects) == 0 && options.Name == "" && input.Name != "" {
		// The file may have got its name since it was installed. One of another name may be changed, but not removed.
		if config, err := spec.Resolve(input, spec.Defaults{}); err == nil {
			if inv := successorOf(want.found, name, config); inv.Stamp() != "" &&
				(inv.Name() == "" || verb != uninstallVerb) {
				want.subjects = append(want.subjects, inv)
			}
		}
	}
	if len(want.subjects) > 0 {
		return want, nil
	}
	sought := "revision " + cmp.Or(revision, "default")
	if name != "" {
		sought += " named " + name
	}
	hint := "name another namespace with --istioNamespace"
	if len(want.found) > 0 {
		hint = "that namespace has " + describe(want.found)
	}
	return want, fmt.Errorf("%w of %s in %s; %s", errNotInstalled, sought, want.namespace, hint)
}

// needOne narrows the subjects to one, which among several is the mesh's, and then the one without a name.
func (want *intent) needOne() error {
	if meshes := slices.DeleteFunc(slices.Clone(want.subjects), hasGatewaysOnly); len(meshes) > 0 {
		want.subjects = meshes
	}
	if n := slices.IndexFunc(want.subjects, func(inv *inventory.Inventory) bool {
		return inv.Name() == "" && !hasGatewaysOnly(inv)
	}); n >= 0 {
		want.subjects = want.subjects[n : n+1]
	}
	if len(want.subjects) > 1 {
		return fmt.Errorf("several installations match. Use --name to choose one of %s", describe(want.subjects))
	}
	return nil
}

func describe(inventories []*inventory.Inventory) string {
	texts := make([]string, len(inventories))
	for n, inv := range inventories {
		texts[n] = inv.String()
	}
	return strings.Join(texts, ", ")
}

// planInput renders the input for this cluster, and plans to make it the subject's next generation.
func (i *Installer) planInput(ctx context.Context, want *intent, input spec.Input) (*Plan, error) {
	platform, err := precheck.Platform(ctx, i.client)
	if err != nil {
		return nil, err
	}
	claim, err := i.mayClaimDefault(ctx, want.subjects[0])
	if err != nil {
		return nil, err
	}
	config, err := spec.Resolve(input, defaults(platform, claim))
	if err != nil {
		return nil, err
	}
	if subject := want.subjects[0]; config.Namespace != subject.Namespace() || config.Revision != subject.Revision {
		return nil,
			fmt.Errorf("an upgrade cannot move %s to another namespace or revision: install the new one first, and "+
				"then uninstall the old one", subject)
	}
	manifest, err := render.Render(config, true)
	if err != nil {
		return nil, err
	}
	want.platform, want.network = config.Platform, config.Network
	want.warnings = slices.Concat(want.warnings, config.Warnings, manifest.Warnings)
	want.next = &inventory.Generation{Client: version.Get().Version, Input: input}
	for _, object := range manifest.Objects {
		if cluster.RefOf(object.Content).IsCRD() {
			want.crds = append(want.crds, object)
		} else {
			want.next.Objects = append(want.next.Objects, object)
		}
	}
	want.next.Features = featuresOf(want.next, want.subjects[0].Current)
	absent, warnings, err := i.gatewayAPIToCreate(ctx, manifest)
	if err != nil {
		return nil, err
	}
	want.gatewayAPI, want.warnings = absent, append(want.warnings, warnings...)

	var nodeNamespaces []string
	for _, component := range config.Components {
		if component.Name == spec.CNI || component.Name == spec.Ztunnel {
			nodeNamespaces = append(nodeNamespaces, component.Namespace)
		}
	}
	findings, err := precheck.Compatibility(ctx, i.client, slices.Compact(nodeNamespaces))
	if err != nil {
		return nil, err
	}
	for _, finding := range findings {
		if finding.Level != installapi.Info {
			want.warnings = append(want.warnings, finding.Subject+": "+finding.Message)
		}
	}
	return i.plan(ctx, want)
}

// mayClaimDefault reports whether an installation is to validate the objects that name no revision. The first to be
// installed does, until the default revision of the same namespace comes.
func (i *Installer) mayClaimDefault(ctx context.Context, inv *inventory.Inventory) (bool, error) {
	live, err := i.client.Get(ctx, defaultValidator)
	if err != nil || live == nil || inventory.Owner(live) == inv.ID() {
		return true, err
	}
	return inv.Revision == "" && slices.ContainsFunc(tree.Get[[]any](live.Object, "webhooks"), func(webhook any) bool {
		fields, _ := webhook.(tree.Map)
		return tree.Get[string](fields, "clientConfig", "service", "namespace") == inv.Namespace()
	}), nil
}
