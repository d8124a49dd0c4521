// Package cel checks users' CEL expressions before they are sent to Envoy.
//
// Envoy refuses a whole listener if it cannot compile one expression in it, and tenants share listeners. So [Parse]
// takes only a subset of the language that Envoy always compiles. Types are not checked: Envoy finds a wrong one when
// it evaluates the expression, which then has no value.
package cel

import (
	"errors"
	"fmt"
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
	// Doubt describes a likely mistake, such as a misspelt attribute. Envoy compiles the expression all the same.
	Doubt string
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
