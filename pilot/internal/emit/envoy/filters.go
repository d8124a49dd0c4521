package envoy

import (
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// httpFilters says how each kind of filter is written. They run in the order of [ir.FilterKind].
var httpFilters = [ir.FilterKinds]filterWriter{
	ir.KindExternalAuthorization: writer(addExternalAuthorization, nil),

	ir.KindJWT:                 writer(addJWT, nil),
	ir.KindRouteAgain:          writer(addRouteAgain, nil),
	ir.KindAuthorization:       writer(addAuthorization, overrideAuthorization),
	ir.KindBeforeTokens:        writer(addExtension, nil),
	ir.KindBeforeAuthorization: writer(addExtension, nil),
	ir.KindAfterAuthorization:  writer(addExtension, nil),
	ir.KindFault:               writer(addFault, overrideFault),
	ir.KindCORS:                writer(addCORS, overrideCORS),
	ir.KindGRPCWeb:             writer(addGRPCWeb, nil),
	ir.KindForwardProxy:        writer(addForwardProxy, nil),
	ir.KindMetrics:             writer(addMetrics, nil),
	ir.KindLogs:                writer(addLogs, nil),
	ir.KindTracing:             writer(addTracing, nil),
	ir.KindExtended:            writer(func(ir.Extended, *httpChain) {}, nil),
}

// httpChain is a filter chain for HTTP that is being written.
type httpChain struct {
	*hcmv3.HttpConnectionManager
	// before has the network filters that run ahead of the connection manager.
	before []*listenerv3.Filter
}

func (c *httpChain) add(name string, settings proto.Message) {
	c.HttpFilters = append(c.HttpFilters, xdsproto.HTTPFilter(name, settings))
}

// overrides are the settings that a route or a virtual host has for filters, by the name of each.
type overrides map[string]*anypb.Any

type filterWriter struct {
	add      func(ir.Filter, *httpChain)
	override func(ir.Filter, overrides)
}

// writer takes the functions for one type of filter. Override is nil if no route has settings for that.
func writer[F ir.Filter](add func(F, *httpChain), override func(F, overrides)) filterWriter {
	return filterWriter{
		add: func(f ir.Filter, c *httpChain) { add(f.(F), c) },
		override: func(f ir.Filter, into overrides) {
			if override == nil {
				panic(xdsproto.Unwritable(f))
			}
			override(f.(F), into)
		},
	}
}

func overridesOf(filters []ir.Filter) overrides {
	if len(filters) == 0 {
		return nil
	}
	out := overrides{}
	for _, f := range filters {
		httpFilters[f.Kind()].override(f, out)
	}
	return out
}
