package limit

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
	networkingapi "istio.io/api/networking/v1alpha3"
)

const (
	// patches and proxyVersions are for those of one EnvoyFilter.
	patches, proxyVersions = 256, 16
	// patchDepth is for the value of one patch. Each level makes it slower to read, and protobuf cannot decode one that
	// has thousands.
	patchDepth = 100
	// PatchBytes is for the values that one namespace patches into the listeners of one gateway, or of one service at a
	// waypoint. Route tables and clusters each have as much again. It is also for one EnvoyFilter.
	PatchBytes = 1 << 20
	// GuestPatchBytes is the same for a guest at a waypoint that has no grant.
	GuestPatchBytes = 4 << 10
)

func envoyFilter(spec *networkingapi.EnvoyFilter) error {
	if len(spec.GetConfigPatches()) > patches || proto.Size(spec)+inlinedBytes(spec) > PatchBytes {
		return fmt.Errorf("configPatches is past the limit of %d patches and %d MiB", patches, PatchBytes>>20)
	}
	versions := map[string]bool{}
	for i, p := range spec.GetConfigPatches() {
		if depth(structpb.NewStructValue(p.GetPatch().GetValue())) > patchDepth {
			return fmt.Errorf("configPatches[%d].patch.value is past the limit of %d levels of nesting", i, patchDepth)
		}
		versions[p.GetMatch().GetProxy().GetProxyVersion()] = true
	}
	if delete(versions, ""); len(versions) > proxyVersions {
		return fmt.Errorf("configPatches is past the limit of %d different values of proxyVersion", proxyVersions)
	}
	return nil
}

// inlinedBytes counts the extensions that an object adds once more for each further filter that could ask for them.
func inlinedBytes(spec *networkingapi.EnvoyFilter) (total int) {
	sizes, uses := map[string]int{}, map[string]int{}
	for _, p := range spec.GetConfigPatches() {
		value := p.GetPatch().GetValue()
		name := value.GetFields()["name"].GetStringValue()
		if p.GetApplyTo() == networkingapi.EnvoyFilter_EXTENSION_CONFIG {
			sizes[name] += proto.Size(value)
		} else {
			uses[name]++
		}
	}
	for name, size := range sizes {
		total += size * max(0, uses[name]-1)
	}
	return total
}

// depth counts the objects and lists around the innermost value.
func depth(value *structpb.Value) (levels int) {
	for _, field := range value.GetStructValue().GetFields() {
		levels = max(levels, 1+depth(field))
	}
	for _, item := range value.GetListValue().GetValues() {
		levels = max(levels, 1+depth(item))
	}
	return levels
}
