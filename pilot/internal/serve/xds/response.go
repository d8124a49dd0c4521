package xds

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mizzen-mesh/mizzen/internal/wire"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

const (
	clusterType   = resource.ClusterType
	endpointType  = resource.EndpointType
	listenerType  = resource.ListenerType
	routeType     = resource.RouteType
	secretType    = resource.SecretType
	extensionType = resource.ExtensionType
	bucketType    = resource.BucketType
)

// stage is a response's place within one push.
//
// If a Workload names a policy that ztunnel does not have, ztunnel skips it, and with no ALLOW policy it allows
// everything. So a policy has to arrive before any Workload that names it, and leave after the last. Envoy's types go
// in the xDS protocol's make-before-break order: CDS, EDS, LDS, RDS.
type stage int

const (
	stageFirstPolicies stage = iota
	stageAddresses
	stageLastPolicies
	stageClusters
	stageEndpoints
	stageSecrets
	stageExtensions
	stageListeners
	stageRoutes
	stageOther
)

// knownTypes gives each type its stage and the short name that metrics use.
var knownTypes = map[string]struct {
	stage stage
	short string
}{
	security.AuthorizationType: {stageFirstPolicies, "wads"},
	workloadapi.AddressType:    {stageAddresses, "wds"},
	workloadType:               {stageAddresses, "wds"},
	clusterType:                {stageClusters, "cds"},
	endpointType:               {stageEndpoints, "eds"},
	secretType:                 {stageSecrets, "sds"},
	extensionType:              {stageExtensions, "ecds"},
	listenerType:               {stageListeners, "lds"},
	routeType:                  {stageRoutes, "rds"},
}

func stageOf(typeURL string) stage {
	if known, ok := knownTypes[typeURL]; ok {
		return known.stage
	}
	return stageOther
}

func shortName(typeURL string) string { return cmp.Or(knownTypes[typeURL].short, "other") }

// response is a DeltaDiscoveryResponse or a DiscoveryResponse, as parts that may be shared with other streams.
// Protobuf lets the fields of one message be laid end to end.
type response struct {
	typeURL   string
	stage     stage
	parts     [][]byte
	queued    time.Time // When the oldest change that it carries arrived; zero if it answers a request.
	answered  func()    // If set, is called on the client's answer, which then wakes its stream.
	onWritten func()    // If set, is called once the transport has let go of the parts.
	// If set, is what the response carries, so that a rejection can be remembered by resource.
	tracked *diff
	onNonce func(nonce uint64) // If set, is told the response's nonce.
}

// Both kinds of response give these fields the same numbers.
const (
	versionField = 1
	typeURLField = 4
	nonceField   = 5
)

// setNonce adds the only part that is the stream's own.
func (r *response) setNonce(nonce uint64) {
	if r.onNonce != nil {
		r.onNonce(nonce)
	}
	trailer := wire.AppendField(make([]byte, 0, len(r.typeURL)+24), typeURLField, r.typeURL)
	r.parts = append(r.parts, wire.AppendField(trailer, nonceField, strconv.FormatUint(nonce, 10)))
}

func (r *response) size() (bytes int) {
	for _, part := range r.parts {
		bytes += len(part)
	}
	return bytes
}

// inOrder sorts a push, and joins the two stages of policies if no addresses come between them.
func inOrder(push []response) []response {
	slices.SortStableFunc(push, func(a, b response) int { return cmp.Compare(a.stage, b.stage) })
	if len(push) > 1 && push[0].stage == stageFirstPolicies && push[1].stage == stageLastPolicies {
		push[1].parts = append(push[0].parts, push[1].parts...)
		return push[1:]
	}
	return push
}

// sotwResponse is a state-of-the-world response that holds resources. Its version follows from theirs.
func sotwResponse(typeURL string, resources []*resource.Resource) (r response, version string) {
	slices.SortFunc(resources, func(a, b *resource.Resource) int {
		return cmp.Or(cmp.Compare(a.Class, b.Class), strings.Compare(a.Name, b.Name))
	})
	hash := xxhash.New()
	resources = slices.Compact(resources)
	size := 16 // For the version.
	for _, r := range resources {
		size += len(r.SotW())
	}
	body := make([]byte, 0, size)
	for _, r := range resources {
		_, _ = hash.WriteString(r.Version)
		body = append(body, r.SotW()...)
	}
	version = strconv.FormatUint(hash.Sum64(), 36)
	return response{
		typeURL: typeURL, stage: stageOf(typeURL), parts: [][]byte{wire.AppendField(body, versionField, version)},
	}, version
}
