package envoy

import (
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

func addFault(f ir.Fault, c *httpChain) { c.add(xdsproto.FaultFilter, xdsproto.Fault(f)) }

func overrideFault(f ir.Fault, into overrides) {
	into[xdsproto.FaultFilter] = resource.Pack(xdsproto.Fault(f))
}
