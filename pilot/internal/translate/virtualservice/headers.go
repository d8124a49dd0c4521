package virtualservice

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// headerEdits is what one field called headers does. A proxy removes headers first, then sets, and then adds.
type headerEdits struct {
	edits []model.HeaderEdit
	// host replaces the request's, unless it is empty.
	host string
}

// maxEdits is as many headers as Envoy lets a route add.
const maxEdits = 1000

func (p *parser) headers(field string, written *networkingapi.Headers) (h headerEdits) {
	for _, side := range [...]struct {
		field string
		*networkingapi.Headers_HeaderOperations
		response bool
	}{{field + ".request", written.GetRequest(), false}, {field + ".response", written.GetResponse(), true}} {
		edit := func(field string, action model.HeaderAction, name, value string) {
			switch name = strings.ToLower(name); {
			case (name == "host" || name == ":authority") && !side.response && action != model.HeaderRemove:
				if h.host == "" {
					h.host = p.text(field, value)
				}
			case name == "host" || strings.HasPrefix(name, ":"):
				p.partlyUnused(field, fmt.Sprintf("a proxy cannot change %.100q in that way", name))
			case !httpguts.ValidHeaderFieldName(name) || len(name) > maxText:
				p.fail(field, "%.100q is not the name of a header", name)
			default:
				h.edits = append(h.edits, model.HeaderEdit{
					Response: side.response, Action: action, Name: name, Value: p.value(field, value), Variables: true,
				})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(side.GetSet())) {
			edit(side.field+".set", model.HeaderSet, name, side.GetSet()[name])
		}
		for _, name := range slices.Sorted(maps.Keys(side.GetAdd())) {
			edit(side.field+".add", model.HeaderAdd, name, side.GetAdd()[name])
		}
		for _, name := range side.GetRemove() {
			edit(side.field+".remove", model.HeaderRemove, name, "")
		}
	}
	return h
}

// then returns the edits that do what h and then later do.
func (h headerEdits) then(later headerEdits) []model.HeaderEdit {
	type header struct {
		response bool
		name     string
	}
	replaced := map[header]bool{}
	for _, edit := range later.edits {
		if edit.Action != model.HeaderAdd {
			replaced[header{edit.Response, edit.Name}] = true
		}
	}
	return append(slices.DeleteFunc(slices.Clone(h.edits), func(edit model.HeaderEdit) bool {
		return edit.Action != model.HeaderRemove && replaced[header{edit.Response, edit.Name}]
	}), later.edits...)
}

// plainVariables are those of Envoy's that a header's value can have with no argument. Envoy refuses a whole route
// table for a variable that it does not know. Some that it knows, such as ENVIRONMENT, would show a tenant the proxy's
// secrets.
var plainVariables = strings.Fields(`
	DOWNSTREAM_REMOTE_ADDRESS DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT DOWNSTREAM_REMOTE_PORT
	DOWNSTREAM_DIRECT_REMOTE_ADDRESS DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT DOWNSTREAM_DIRECT_REMOTE_PORT
	DOWNSTREAM_LOCAL_ADDRESS DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT DOWNSTREAM_LOCAL_PORT
	DOWNSTREAM_LOCAL_URI_SAN DOWNSTREAM_LOCAL_DNS_SAN DOWNSTREAM_LOCAL_IP_SAN DOWNSTREAM_LOCAL_SUBJECT
	DOWNSTREAM_PEER_URI_SAN DOWNSTREAM_PEER_DNS_SAN DOWNSTREAM_PEER_IP_SAN DOWNSTREAM_PEER_EMAIL_SAN
	DOWNSTREAM_PEER_SUBJECT DOWNSTREAM_PEER_ISSUER DOWNSTREAM_PEER_SERIAL DOWNSTREAM_PEER_CERT
	DOWNSTREAM_PEER_FINGERPRINT_256 DOWNSTREAM_PEER_FINGERPRINT_1 DOWNSTREAM_PEER_CERT_V_START DOWNSTREAM_PEER_CERT_V_END
	DOWNSTREAM_TLS_SESSION_ID DOWNSTREAM_TLS_CIPHER DOWNSTREAM_TLS_VERSION TLS_JA3_FINGERPRINT REQUESTED_SERVER_NAME
	UPSTREAM_HOST UPSTREAM_CLUSTER UPSTREAM_PROTOCOL UPSTREAM_REQUEST_ATTEMPT_COUNT
	UPSTREAM_REMOTE_ADDRESS UPSTREAM_REMOTE_ADDRESS_WITHOUT_PORT UPSTREAM_REMOTE_PORT
	UPSTREAM_LOCAL_ADDRESS UPSTREAM_LOCAL_ADDRESS_WITHOUT_PORT UPSTREAM_LOCAL_PORT UPSTREAM_TRANSPORT_FAILURE_REASON
	RESPONSE_CODE RESPONSE_CODE_DETAILS RESPONSE_FLAGS RESPONSE_DURATION REQUEST_DURATION DURATION
	BYTES_RECEIVED BYTES_SENT START_TIME HOSTNAME PROTOCOL ROUTE_NAME CONNECTION_ID STREAM_ID UNIQUE_ID TRACE_ID`)

// variable matches the others that it can have: a header, the time in a format, and a claim of a token.
var variable = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`(?:REQ|RESP|REQUEST_HEADER|RESPONSE_HEADER)\(:?[\w.-]+(?:\?:?[\w.-]+)?\)(?::\d{1,6})?`,
	`START_TIME\((?:%(?:[1-9]?f|E[1-9*][Sf]|Ez|[aAbBdDeFHIjmMpsSTyYzZ])|[\w .,:=/+-])*\)`,
	`DYNAMIC_METADATA\((?:envoy\.filters\.http\.jwt_authn|istio_authn)(?::[\w./-]+)*\)(?::\d{1,6})?`,
}, "|") + `)$`)

// percents finds what Envoy takes for an escaped percent sign or a variable, and any percent sign that is neither.
var percents = regexp.MustCompile(`(?s)%%|%[A-Z0-9_]+(?:\(.*?\))?(?::\d+)?%|%`)

// BadVariable returns the first variable that a header's value cannot have, or a percent sign that starts none. It is
// empty if there is neither.
func BadVariable(text string) string {
	for _, found := range percents.FindAllString(text, -1) {
		name := strings.Trim(found, "%")
		if found != "%%" && !slices.Contains(plainVariables, name) && !variable.MatchString(name) {
			return found
		}
	}
	return ""
}

// MissingVariables names the feature of Istio's that [BadVariable] stands in the way of.
const MissingVariables = "a header with a variable that Mizzen does not allow"

func (p *parser) value(field, text string) string {
	switch found := BadVariable(p.text(field, text)); found {
	case "":
		return text
	case "%":
		p.fail(field, "a value has a percent sign that starts no variable; write it as %%%%")
	default:
		p.fail(field, "a header cannot have the variable %.100q", found)
		p.flaws[len(p.flaws)-1].Feature = MissingVariables
	}
	return ""
}
