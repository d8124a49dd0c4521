package cel

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// parser reads on after CEL that is outside the subset, so that a later syntax error is still found.
type parser struct {
	rest  []token
	found Expression
	err   error
}

// term is a part of an expression.
type term struct {
	text  string
	depth int
	// path is set for an attribute whose use is not yet known, and literal for a string.
	path    []string
	literal *string
	// selects means that it ends in a dot and a name.
	selects bool
}

var comparisons = []string{"<", "<=", ">", ">=", "==", "!=", "in"}

// binary has the operators by precedence, loosest first.
var binary = [][]string{{"||"}, {"&&"}, comparisons, {"+", "-"}, {"*", "/", "%"}}

// The functions and methods that Envoy has, each with its number of arguments.
var (
	functions = map[string]int{
		"has": 1, "size": 1, "int": 1, "uint": 1, "double": 1, "string": 1, "duration": 1, "timestamp": 1, "matches": 2,
	}
	methods = map[string]int{
		"contains": 1, "startsWith": 1, "endsWith": 1, "matches": 1, "size": 0,
		"getHours": 0, "getMinutes": 0, "getSeconds": 0, "getMilliseconds": 0,
	}
	constants = []string{"true", "false", "null"}
)

func (p *parser) refuse(format string, args ...any) {
	if p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

// unexpected ends the parse.
func (p *parser) unexpected() {
	switch {
	case errors.Is(p.err, ErrSyntax):
	case len(p.rest) == 0:
		p.err = fmt.Errorf("%w: it ends too soon", ErrSyntax)
	default:
		p.err = fmt.Errorf("%w: unexpected %q", ErrSyntax, p.rest[0].text)
	}
	p.rest = nil
}

// take returns the next token if it is one of some operators, and otherwise nothing.
func (p *parser) take(operators ...string) string {
	if len(p.rest) == 0 || p.rest[0].kind == quoted || !slices.Contains(operators, p.rest[0].text) {
		return ""
	}
	taken := p.rest[0].text
	p.rest = p.rest[1:]
	return taken
}

func (p *parser) expect(operator string) {
	if p.take(operator) == "" {
		p.unexpected()
	}
}

func (p *parser) name() (name string) {
	if len(p.rest) == 0 || p.rest[0].kind != word || p.rest[0].text == "in" ||
		slices.Contains(constants, p.rest[0].text) {
		p.unexpected()
		return ""
	}
	name, p.rest = p.rest[0].text, p.rest[1:]
	return name
}

// value notes that a term's value is read.
func (p *parser) value(t term) term {
	if t.path != nil {
		if err := checkRead(t.path); err != nil {
			p.refuse("%w", err)
		}
		p.found.Doubt = cmp.Or(p.found.Doubt, doubtRead(t.path))
		p.found.Reads, t.path = append(p.found.Reads, t.path), nil
	}
	return t
}

// presence notes that only the presence of a key is tested, which shows no value.
func (p *parser) presence(t term) term {
	if t.path != nil {
		if err := checkRead(append(t.path, "")); err != nil {
			p.refuse("%w", err)
		}
		p.found.Doubt, t.path = cmp.Or(p.found.Doubt, doubtRead(t.path)), nil
	}
	return t
}

// combine makes a term that reads the values of some others.
func (p *parser) combine(text string, parts ...term) term {
	out := term{text: text, depth: 1}
	for _, part := range parts {
		out.depth = max(out.depth, p.value(part).depth+1)
	}
	return out
}

func (p *parser) expression() term {
	condition := p.operation(0)
	if p.take("?") == "" {
		return condition
	}
	then := p.operation(0)
	p.expect(":")
	otherwise := p.expression()
	return p.combine(condition.text+" ? "+then.text+" : "+otherwise.text, condition, then, otherwise)
}

func (p *parser) operation(level int) term {
	if level == len(binary) {
		return p.unary()
	}
	left := p.operation(level + 1)
	for chained := false; ; chained = true {
		operator := p.take(binary[level]...)
		if operator == "" {
			return left
		}
		right := p.operation(level + 1)
		switch {
		case operator == "%":
			p.refuse("the operator %% is not supported")
		case operator == "in":
			right = p.presence(right)
		case slices.Contains(comparisons, operator):
			p.found.Doubt = cmp.Or(p.found.Doubt, doubtComparison(left, right), doubtComparison(right, left))
		case chained && (operator == "||" || operator == "&&"): // Envoy reads a run of these as one level.
			left.depth--
		}
		left = p.combine(left.text+" "+operator+" "+right.text, left, right)
	}
}

func (p *parser) unary() term {
	operator := p.take("!", "-")
	if operator == "" {
		return p.member()
	}
	run := operator
	for p.take(operator) != "" {
		run += operator
	}
	if operator == "!" && p.take("-") != "" {
		p.refuse("the syntax !- is not supported")
	}
	operand := p.member()
	return p.combine(run+operand.text, operand)
}

func (p *parser) member() term {
	t := p.primary()
	for {
		switch p.take(".", "[") {
		case ".":
			if name := p.name(); p.take("(") != "" {
				t = p.call(methods, name, t)
			} else {
				t = p.step(t, "."+name, &name)
				t.selects = true
			}
		case "[":
			key := p.value(p.expression())
			p.expect("]")
			t.depth = max(t.depth, key.depth)
			t = p.step(t, "["+key.text+"]", key.literal)
		default:
			return t
		}
	}
}

// step goes into a term by a key, which is nil unless it is fixed.
func (p *parser) step(from term, text string, key *string) term {
	if from.path == nil || key == nil {
		return p.combine(from.text+text, from)
	}
	return term{text: from.text + text, depth: from.depth + 1, path: append(from.path, *key)}
}

func (p *parser) primary() term {
	switch taken := p.take("(", "[", ".", "true", "false", "null"); {
	case taken == "(":
		inner := p.expression()
		p.expect(")")
		return p.combine("("+inner.text+")", inner)
	case taken == "[":
		items, text := p.list("]")
		return p.combine("["+text+"]", items...)
	case taken == ".":
		p.refuse("a name that starts with a dot is not supported")
	case taken != "":
		return term{text: taken, depth: 1}
	case len(p.rest) > 0 && (p.rest[0].kind == number || p.rest[0].kind == quoted):
		next := p.rest[0]
		if p.rest = p.rest[1:]; next.kind == number {
			return term{text: next.text, depth: 1}
		}
		return term{text: Quote(next.text), depth: 1, literal: &next.text}
	}
	name := p.name()
	if p.take("(") != "" {
		return p.call(functions, name)
	}
	return term{text: name, depth: 1, path: []string{name}}
}

func (p *parser) list(end string) (items []term, text string) {
	var texts []string
	for p.take(end) == "" {
		item := p.expression()
		items, texts = append(items, item), append(texts, item.text)
		if p.take(",") == "" {
			p.expect(end)
			break
		}
	}
	return items, strings.Join(texts, ", ")
}

// call reads the arguments of a function or, if it is given a receiver, of a method.
func (p *parser) call(known map[string]int, name string, receiver ...term) term {
	args, text := p.list(")")
	switch count, exists := known[name]; {
	case !exists:
		p.refuse("the function %s is not supported", name)
	case count != len(args):
		p.refuse("the function %s has the wrong number of arguments", name)
	case name == "has" && !args[0].selects:
		p.refuse("has() takes a field, as in has(response.code)")
	case name == "has":
		args[0] = p.presence(args[0])
	case name == "string":
		p.found.Converts = true
	case name == "matches":
		if err := checkPattern(args[count-1].literal); err != nil {
			p.refuse("in matches(): %w", err)
		}
	}
	if text = name + "(" + text + ")"; receiver != nil {
		text = receiver[0].text + "." + text
	}
	return p.combine(text, append(args, receiver...)...)
}
