package envoyfilter

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	api "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// A patch can run code in a proxy, call any cluster, read files, or make Envoy refuse a listener that others share. So
// a guest with no grant gets one thing: a local rate limit on its own service, with settings that Envoy always takes.

const (
	localLimit     = httpFilter + "local_ratelimit"
	localLimitType = "envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit"
	// guestFilter is the name that a guest's filter gets, so that its routes cannot override the owner's limit.
	guestFilter = localLimit + ".guest"
)

// guestPatch is the value that a guest's patch gets, or why a guest may not have the patch.
type guestPatch struct{ value, cause string }

// check says what is wrong with a value, as the end of a sentence that starts with its path. It is empty if nothing is.
type check func(*structpb.Value) string

func text(expression string) check {
	allowed := regexp.MustCompile("^(" + expression + ")$")
	return func(v *structpb.Value) string {
		if _, is := v.GetKind().(*structpb.Value_StringValue); !is || !allowed.MatchString(v.GetStringValue()) {
			return " has to match " + expression
		}
		return ""
	}
}

func number(least, most float64) check {
	return func(v *structpb.Value) string {
		n, is := v.GetKind().(*structpb.Value_NumberValue)
		if !is || n.NumberValue != math.Trunc(n.NumberValue) || n.NumberValue < least || n.NumberValue > most {
			return fmt.Sprintf(" has to be a whole number from %.0f to %.0f", least, most)
		}
		return ""
	}
}

func boolean(v *structpb.Value) string {
	if _, is := v.GetKind().(*structpb.Value_BoolValue); !is {
		return " has to be true or false"
	}
	return ""
}

func interval(v *structpb.Value) string {
	length, err := time.ParseDuration(v.GetStringValue())
	if err != nil || length < 50*time.Millisecond || length > 24*time.Hour {
		return " has to be from 50ms to 24h"
	}
	return ""
}

func object(fields map[string]check, required ...string) check {
	return func(v *structpb.Value) string {
		own, seen := v.GetStructValue().GetFields(), map[string]bool{}
		if v.GetStructValue() == nil {
			return " has to be an object"
		}
		for _, key := range slices.Sorted(maps.Keys(own)) {
			name := envoyjson.Snake(key)
			if fields[name] == nil || seen[name] || key != name && strings.Contains(key, "_") {
				return fmt.Sprintf(".%.60s cannot be set", key)
			}
			if cause := fields[name](own[key]); cause != "" {
				return "." + key + cause
			}
			seen[name] = true
		}
		for _, name := range required {
			if !seen[name] {
				return "." + name + " has to be set"
			}
		}
		return ""
	}
}

func list(most int, item check) check {
	return func(v *structpb.Value) (cause string) {
		if v.GetListValue() == nil || len(v.GetListValue().GetValues()) > most {
			return fmt.Sprintf(" has to be a list of up to %d", most)
		}
		for _, each := range v.GetListValue().GetValues() {
			cause = cmp.Or(cause, item(each))
		}
		return cause
	}
}

// guestLimit is built when it is first needed, since most meshes have no EnvoyFilter.
var guestLimit = sync.OnceValue(func() check {
	word := text(`[a-zA-Z][\w.-]{0,63}`)
	share := object(map[string]check{
		"runtime_key": word,
		"default_value": object(map[string]check{
			"numerator": number(0, 1e6), "denominator": text("HUNDRED|TEN_THOUSAND|MILLION"),
		}),
	}, "default_value")
	return object(map[string]check{
		"stat_prefix": word, "filter_enabled": share, "filter_enforced": share,
		"token_bucket": object(map[string]check{
			"max_tokens": number(1, 1e9), "tokens_per_fill": number(1, 1e9), "fill_interval": interval,
		}, "max_tokens", "fill_interval"),
		"enable_x_ratelimit_headers": text("OFF|DRAFT_VERSION_03"),
		"response_headers_to_add": list(2, object(map[string]check{
			"append": boolean,
			"header": object(map[string]check{
				"key": text(`x-[a-z0-9-]{1,62}|retry-after`), "value": text(`[\w .,:;/=-]{0,128}`),
			}, "key"),
		}, "header")),
	}, "stat_prefix")
})

// forGuest writes the value afresh from what it has checked.
func forGuest(p *patch, to api.EnvoyFilter_ApplyTo, value *structpb.Struct) guestPatch {
	var typed *structpb.Value
	perFilter := envoyjson.Field(value, "typed_per_filter_config").GetStructValue()
	switch {
	case p.Target == ir.PatchHTTPFilter && len(value.GetFields()) == 2 && p.Name != "" &&
		(p.Operation == ir.InsertBefore || p.Operation == ir.InsertFirst):
		typed = envoyjson.Field(value, "typed_config")
	case (p.Target == ir.PatchVirtualHost || p.Target == ir.PatchRoute) && p.Operation == ir.Merge &&
		len(value.GetFields()) == 1 && len(perFilter.GetFields()) == 1:
		typed = perFilter.GetFields()[localLimit]
	}
	name, fields := envoyjson.Settings(typed.GetStructValue())
	if name != localLimitType {
		return guestPatch{cause: "it takes only a local rate limit from this one"}
	}
	if cause := guestLimit()(structpb.NewStructValue(fields)); cause != "" {
		return guestPatch{cause: "in a local rate limit, " + cause[1:]}
	}
	if p.Target != ir.PatchHTTPFilter && envoyjson.Field(fields, "token_bucket") == nil {
		return guestPatch{cause: "in a local rate limit on a route, token_bucket has to be set"}
	}
	own := map[string]*structpb.Value{"name": structpb.NewStringValue(guestFilter), "typed_config": typed}
	if p.Target != ir.PatchHTTPFilter {
		own = map[string]*structpb.Value{"typed_per_filter_config": structpb.NewStructValue(
			&structpb.Struct{Fields: map[string]*structpb.Value{guestFilter: typed}})}
	}
	encoded, _, err := envoyjson.Encode(to, &structpb.Struct{Fields: own})
	if err != nil {
		return guestPatch{cause: "it takes only a value that can be read"}
	}
	return guestPatch{value: encoded}
}
