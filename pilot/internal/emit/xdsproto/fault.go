package xdsproto

import (
	delayv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// FaultFilter is the name of the HTTP filter that takes the settings of [Fault].
const FaultFilter = "envoy.filters.http.fault"

// Fault writes the settings of a chain or of a route.
func Fault(f ir.Fault) *faultv3.HTTPFault {
	out := &faultv3.HTTPFault{}
	if f.DelayPerMillion > 0 {
		out.Delay = &delayv3.FaultDelay{
			Percentage:         PerMillion(f.DelayPerMillion),
			FaultDelaySecifier: &delayv3.FaultDelay_FixedDelay{FixedDelay: durationpb.New(f.Delay)},
		}
	}
	if f.AbortPerMillion > 0 {
		out.Abort = &faultv3.FaultAbort{
			Percentage: PerMillion(f.AbortPerMillion), ErrorType: &faultv3.FaultAbort_HttpStatus{HttpStatus: f.Status},
		}
		if f.GRPC {
			out.Abort.ErrorType = &faultv3.FaultAbort_GrpcStatus{GrpcStatus: f.Status}
		}
	}
	return out
}

// PerMillion writes a share.
func PerMillion(share uint32) *typev3.FractionalPercent {
	return &typev3.FractionalPercent{Numerator: share, Denominator: typev3.FractionalPercent_MILLION}
}
