package debug

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/internal/redact"
	"github.com/mizzen-mesh/mizzen/internal/render"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/serve/xds"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi"
	"github.com/mizzen-mesh/mizzen/pkg/workloadapi/security"
)

var ztunnelTypes = []string{workloadapi.AddressType, security.AuthorizationType}

type listedResource struct {
	Type     string          `json:"type"`
	Name     string          `json:"name"`
	Version  string          `json:"version"`
	OnlyNode string          `json:"onlyNode,omitempty"`
	Proxies  []string        `json:"proxies,omitempty"`
	Resource json.RawMessage `json:"resource"`
}

func (r routes) resources(w http.ResponseWriter, request *http.Request) {
	kind, name, proxy := strings.ToLower(request.FormValue("type")), request.FormValue("name"),
		request.FormValue("proxy")
	isChosen := func(owner string) bool { return strings.Contains(owner, proxy) }
	list := []listedResource{}
	for _, typeURL := range slices.Concat(ztunnelTypes, r.mesh.Types(),
		[]string{resource.ExtensionType, resource.BucketType}) {
		if !strings.Contains(strings.ToLower(typeURL), kind) {
			continue
		}
		for _, served := range r.xds.Resources(typeURL) {
			if !strings.Contains(served.Name, name) || proxy != "" && !slices.ContainsFunc(served.Proxies, isChosen) {
				continue
			}
			shown, err := show(typeURL, served)
			if err != nil {
				http.Error(w, redact.Text(fmt.Sprintf("%s: %v", served.Name, err)), http.StatusInternalServerError)
				return
			}
			item := listedResource{
				Type: typeURL, Name: served.Name, Version: served.Version, Proxies: served.Proxies, Resource: shown,
			}
			if served.NodeOnly {
				item.OnlyNode = served.Node
			}
			list = append(list, item)
		}
	}
	writeJSON(w, list)
}

// show writes a resource without its credentials.
func show(typeURL string, served xds.Served) (json.RawMessage, error) {
	messageType, err := protoregistry.GlobalTypes.FindMessageByURL(typeURL)
	if err != nil {
		return nil, err
	}
	message := messageType.New().Interface()
	if err := served.Decode(message); err != nil {
		return nil, err
	}
	if slices.Contains(ztunnelTypes, typeURL) {
		return render.JSON(message), nil
	}
	// Protobuf's own JSON unpacks the filters' settings, so the credentials in those can be found.
	text, err := protojson.MarshalOptions{Resolver: envoyjson.LenientTypes}.Marshal(message)
	if err != nil {
		return nil, err
	}
	hidden, err := redact.Credentials.JSON(text)
	// Routes, endpoints and the resources of gRPC have the form of package render, which scripts may rely on.
	rendered := len(served.Proxies) == 0 || typeURL == resource.RouteType || typeURL == resource.EndpointType
	if err == nil && rendered &&
		(protojson.UnmarshalOptions{Resolver: envoyjson.LenientTypes}).Unmarshal(hidden, message) == nil {
		return render.JSON(message), nil
	}
	return hidden, err
}
