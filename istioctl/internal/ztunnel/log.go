package ztunnel

import "strings"

// LogDirectives turns a list of [LOGGER:]LEVEL into the [LOGGER=]LEVEL that ztunnel reads. A logger is a Rust path,
// with double colons of its own.
func LogDirectives(levels string) string {
	directives := strings.Split(levels, ",")
	for i, directive := range directives {
		directive = strings.TrimSpace(directive)
		logger, level := "", directive
		if cut := strings.LastIndexAny(directive, ":="); cut >= 0 {
			logger, level = directive[:cut]+"=", directive[cut+1:]
		}
		// Envoy's name for it, which Istio's documents use.
		if level == "warning" {
			level = "warn"
		}
		directives[i] = logger + level
	}
	return strings.Join(directives, ",")
}
