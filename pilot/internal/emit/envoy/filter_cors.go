package envoy

import (
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

const corsFilter = "envoy.filters.http.cors"

// addCORS ignores any policy. Envoy takes those only from routes.
func addCORS(_ ir.CORS, c *httpChain) { c.add(corsFilter, &corsv3.Cors{}) }

func overrideCORS(f ir.CORS, into overrides) {
	c := f.Policy
	into[corsFilter] = resource.Pack(&corsv3.CorsPolicy{
		AllowOriginStringMatch: xdsproto.Each(c.Origins, xdsproto.StringMatch),
		AllowMethods:           c.Methods, AllowHeaders: c.Headers, ExposeHeaders: c.Exposed, MaxAge: c.MaxAge,
		AllowCredentials:             wrapperspb.Bool(c.Credentials),
		ForwardNotMatchingPreflights: wrapperspb.Bool(c.ForwardUnmatched),
	})
}
