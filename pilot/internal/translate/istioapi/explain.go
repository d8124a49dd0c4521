package istioapi

import (
	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file tells can-reach why a part of the IR lets nothing through.

// HasNoKeys reports whether a provider accepts no token, because none of its rule's keys can be used.
func HasNoKeys(provider ir.JWTProvider) bool { return provider.Keys == noKey }

// Obstacles has a sentence for each reason why [CanApply] is false.
func Obstacles(rule *model.DestinationRule, policy *networkingapi.TrafficPolicy) (sentences []string) {
	for _, d := range obstacles(rule, policy) {
		sentences = append(sentences, d.Message)
	}
	return sentences
}
