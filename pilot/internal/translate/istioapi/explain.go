package istioapi

import "github.com/mizzen-mesh/mizzen/pilot/internal/ir"

// This file tells can-reach why a part of the IR lets nothing through.

// HasNoKeys reports whether a provider accepts no token, because none of its rule's keys can be used.
func HasNoKeys(provider ir.JWTProvider) bool { return provider.Keys == noKey }

// Obstacles has a sentence for each reason why a policy cannot be applied.
func (a Applied) Obstacles() (sentences []string) {
	for _, d := range obstacles(a.Unreadable, Section{Policy: a.Policy}) {
		sentences = append(sentences, d.Message)
	}
	return sentences
}
