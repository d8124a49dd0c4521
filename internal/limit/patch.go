package limit

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"
)

const (
	// patches and proxyVersions are for those of one EnvoyFilter.
	patches, proxyVersions = 256, 16
	// PatchBytes is for the values that one namespace patches into the listeners of one gateway, or of one service at a
	// waypoint. Route tables and clusters each have as much again. It is also for one EnvoyFilter.
	PatchBytes = 1 << 20
	// GuestPatchBytes is the same for a guest at a waypoint that has no grant.
	GuestPatchBytes = 4 << 10
)

func envoyFilter(spec *networkingapi.EnvoyFilter) error {
	if len(spec.GetConfigPatches()) > patches || proto.Size(spec) > PatchBytes {
		return fmt.Errorf("configPatches is past the limit of %d patches and %d MiB", patches, PatchBytes>>20)
	}
	versions := map[string]bool{}
	for _, p := range spec.GetConfigPatches() {
		versions[p.GetMatch().GetProxy().GetProxyVersion()] = true
	}
	if delete(versions, ""); len(versions) > proxyVersions {
		return fmt.Errorf("configPatches is past the limit of %d different values of proxyVersion", proxyVersions)
	}
	return nil
}
