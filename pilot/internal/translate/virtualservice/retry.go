package virtualservice

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

const (
	defaultRetries = 2
	defaultRetryOn = "connect-failure,refused-stream,unavailable,cancelled"
	onStatuses     = "retriable-status-codes"
)

// retryConditions are those that Envoy knows. It ignores any other.
var retryConditions = strings.Fields(`5xx gateway-error reset reset-before-request connect-failure retriable-4xx
	refused-stream retriable-status-codes retriable-headers envoy-ratelimited http3-post-connect-failure
	cancelled deadline-exceeded internal resource-exhausted unavailable`)

// Retry translates a rule's retries, or the mesh's default. For nil it gives Istio's own default.
func Retry(written *networkingapi.HTTPRetry) *ir.Retry {
	if written == nil {
		return &ir.Retry{Attempts: defaultRetries, On: defaultRetryOn}
	}
	if written.GetAttempts() <= 0 {
		return nil
	}
	elsewhere := written.GetRetryIgnorePreviousHosts()
	r := &ir.Retry{
		Attempts: uint32(written.GetAttempts()), On: defaultRetryOn,
		AttemptTimeout: inRange(written.GetPerTryTimeout()), Backoff: inRange(written.GetBackoff()),
		SameEndpoint:    elsewhere != nil && !elsewhere.GetValue(),
		OtherLocalities: written.GetRetryRemoteLocalities().GetValue(),
	}
	if written.GetRetryOn() != "" {
		var conditions []string
		conditions, r.Statuses, _ = readRetryOn(written.GetRetryOn())
		// With no statuses this last one retries nothing. It also keeps On from being empty, which means another thing.
		if (len(r.Statuses) > 0 || len(conditions) == 0) && !slices.Contains(conditions, onStatuses) {
			conditions = append(conditions, onStatuses)
		}
		r.On = strings.Join(conditions, ",")
	}
	return r
}

func readRetryOn(text string) (conditions []string, statuses []uint32, unknown string) {
	for word := range strings.SplitSeq(text, ",") {
		word = strings.TrimSpace(word)
		if status, err := strconv.Atoi(word); err == nil && http.StatusText(status) != "" {
			statuses = append(statuses, uint32(status))
		} else if slices.Contains(retryConditions, word) {
			conditions = append(conditions, word)
		} else if word != "" {
			unknown = word
		}
	}
	return conditions, statuses, unknown
}

func (p *parser) checkRetries(field string, written *networkingapi.HTTPRetry) {
	if written.GetAttempts() <= 0 && (written.GetRetryOn() != "" || written.GetPerTryTimeout() != nil) {
		p.unused(field, "attempts is 0")
	} else if _, _, unknown := readRetryOn(written.GetRetryOn()); unknown != "" {
		p.partlyUnused(field+".retryOn", fmt.Sprintf("%.100q is neither a condition nor a status", unknown))
	}
}
