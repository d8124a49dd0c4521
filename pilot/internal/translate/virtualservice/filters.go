package virtualservice

import (
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// fault follows Istio in that a fault with no percentage is never injected.
func (p *parser) fault(field string, written *networkingapi.HTTPFaultInjection) (f ir.Fault) {
	const noShare = "it has no percentage"
	if delay := written.GetDelay(); delay != nil {
		percent := float64(delay.GetPercent()) //nolint:staticcheck // Objects still have it.
		if delay.GetPercentage() != nil {
			percent = delay.GetPercentage().GetValue()
		} else if percent == 0 {
			p.unused(field+".delay", noShare)
		}
		if f.Delay = p.duration(field+".delay.fixedDelay", delay.GetFixedDelay()); f.Delay > 0 {
			f.DelayPerMillion = perMillion(percent)
		} else {
			p.unused(field+".delay", "it has no fixedDelay of 1ms or more")
		}
	}
	abort := written.GetAbort()
	if abort == nil {
		return f
	} else if abort.GetPercentage() == nil {
		p.unused(field+".abort", noShare)
	}
	f.AbortPerMillion = perMillion(abort.GetPercentage().GetValue())
	switch answer := abort.GetErrorType().(type) {
	case *networkingapi.HTTPFaultInjection_Abort_HttpStatus:
		f.Status = p.status(field+".abort.httpStatus", int64(answer.HttpStatus))
	case *networkingapi.HTTPFaultInjection_Abort_GrpcStatus:
		number, known := code.Code_value[answer.GrpcStatus]
		if f.Status, f.GRPC = uint32(number), true; !known {
			p.fail(field+".abort.grpcStatus", "%.100q is not a code of gRPC's, such as UNAVAILABLE", answer.GrpcStatus)
		}
	default:
		f.AbortPerMillion = 0
		p.unused(field+".abort", "it has neither httpStatus nor grpcStatus")
	}
	return f
}

func (p *parser) cors(field string, written *networkingapi.CorsPolicy) *ir.CORSPolicy {
	policy := &ir.CORSPolicy{
		Methods:          p.text(field+".allowMethods", strings.Join(written.GetAllowMethods(), ",")),
		Headers:          p.text(field+".allowHeaders", strings.Join(written.GetAllowHeaders(), ",")),
		Exposed:          p.text(field+".exposeHeaders", strings.Join(written.GetExposeHeaders(), ",")),
		Credentials:      written.GetAllowCredentials().GetValue(),
		ForwardUnmatched: written.GetUnmatchedPreflights() != networkingapi.CorsPolicy_IGNORE,
	}
	if age := written.GetMaxAge(); age != nil {
		policy.MaxAge = strconv.FormatInt(age.GetSeconds(), 10)
	}
	for i, origin := range written.GetAllowOrigins() {
		field := index(field+".allowOrigins", i)
		if test, valid := p.stringMatch(field, origin); test.Kind == ir.MatchPresent {
			p.fail(field, "it needs an exact text, a prefix or a valid regular expression")
		} else if valid {
			policy.Origins = append(policy.Origins, test)
		}
	}
	if len(written.GetAllowOrigins()) == 0 {
		for _, origin := range written.GetAllowOrigin() { //nolint:staticcheck // Objects still have it.
			policy.Origins = append(policy.Origins, ir.Exact(origin))
		}
	}
	return policy
}
