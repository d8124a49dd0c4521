// Package cel checks users' CEL expressions before they are sent to Envoy.
//
// Envoy refuses a whole listener if it cannot compile one expression in it, and tenants share listeners. So [Parse]
// takes only a subset of the language that Envoy always compiles. Types are not checked: Envoy finds a wrong one when
// it evaluates the expression, which then has no value.
package cel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrSyntax is wrapped by the error for a text that is not CEL at all. Any other error is for CEL outside the subset.
var ErrSyntax = errors.New("not valid CEL")

const (
	maxBytes = 2048
	// maxDepth is half of Envoy's limit, which leaves room to put the expression inside another.
	maxDepth = 16
)

// Expression is one that Envoy can compile.
type Expression struct {
	// Text has no percent sign and no line break, so it can stand inside a format.
	Text string
	// Reads has the path of each attribute whose value is read, such as request, headers, x-tenant.
	Reads [][]string
	// Converts means that it calls string(). Only Istio's stats filter has that function.
	Converts bool
}

// Parse checks an expression.
func Parse(text string) (Expression, error) {
	if len(text) > maxBytes {
		return Expression{}, fmt.Errorf("it is longer than %d bytes", maxBytes)
	}
	tokens, err := scan(text)
	if err != nil {
		return Expression{}, err
	}
	p := &parser{rest: tokens}
	whole := p.value(p.expression())
	if len(p.rest) > 0 {
		p.unexpected()
	}
	if whole.depth > maxDepth {
		p.refuse("it is nested more than %d deep", maxDepth)
	}
	if p.err != nil {
		return Expression{}, p.err
	}
	p.found.Text = whole.text
	return p.found, nil
}

// ParseForEnvoy is [Parse] for an expression that Envoy's own formats or log filters evaluate.
func ParseForEnvoy(text string) (Expression, error) {
	e, err := Parse(text)
	if e.Converts {
		return Expression{}, errors.New("the function string is not supported")
	}
	return e, err
}

// Quote writes a string literal.
func Quote(text string) string {
	var out strings.Builder
	for _, r := range text {
		switch {
		case r == '\\' || r == '\'':
			out.WriteString(`\` + string(r))
		case r < ' ' || r == '%' || r == 0x7f:
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return "'" + out.String() + "'"
}

// roots are the names with which an attribute can start. The last two are Istio's.
var roots = []string{
	"request", "response", "connection", "upstream", "source", "destination", "metadata", "filter_state",
	"upstream_filter_state", "xds", "upstream_peer", "downstream_peer",
}

// checkRead refuses to read the proxy's own settings, or so much at once that a token could be in it.
func checkRead(path []string) error {
	name := strings.Join(path, ".")
	switch {
	case !slices.Contains(roots, path[0]):
		return fmt.Errorf("there is no attribute %s", path[0])
	case len(path) == 1, len(path) == 2 && (path[1] == "headers" || path[1] == "trailers"):
		return fmt.Errorf("%s can only be read one fixed key at a time", name)
	case path[0] == "xds" && path[1] == "node":
		return errors.New("xds.node has the proxy's own settings, and cannot be read")
	}
	return nil
}
