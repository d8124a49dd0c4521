//go:build compat

package compat

import (
	"fmt"
	"go/ast"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// program is what a user can rely on in one program.
type program struct {
	// root is the zero command if the program has no command line, as the CNI plugin has none.
	root              command
	variables, routes map[string]bool
	metrics           map[string]metric
}

type metric struct {
	kind   string
	labels []string
}

var metricConstructor = regexp.MustCompile(
	`client_golang/prometheus.*\.New(Counter|Gauge|Histogram|Summary|Untyped)(Vec|Func)?$`)

// readProgram takes routes and metrics from the source, because a running program cannot list its routes, and hides a
// metric until it has a series. Commands, and variables whose names are computed, come from running it.
func readProgram(s *source, name string) (*program, error) {
	p := &program{variables: map[string]bool{}, routes: map[string]bool{}, metrics: map[string]metric{}}
	e := newEvaluator(s.programs[name])
	probe := probe{source: s, program: name}
	collect := func(expr ast.Expr, into map[string]bool) error {
		return e.forEach(nil, func(bound bindings) error {
			text, err := e.text(expr, bound)
			if err == nil {
				into[text] = true
			}
			return err
		})
	}
	for _, call := range e.calls {
		var err error
		switch callee := e.callee(call); callee {
		case "(*github.com/spf13/cobra.Command).Execute", "(*github.com/spf13/cobra.Command).ExecuteContext",
			"(*github.com/spf13/cobra.Command).ExecuteC", "(*github.com/spf13/cobra.Command).ExecuteContextC":
			probe.root = call.Fun.(*ast.SelectorExpr).X
		case "os.Getenv", "os.LookupEnv":
			// A name from a field of Istio's API is the user's choice, and no promise of ours.
			getter, isCall := call.Args[0].(*ast.CallExpr)
			isUsers := isCall && strings.HasPrefix(e.callee(getter), "(*istio.io/api/")
			if !isUsers && collect(call.Args[0], p.variables) != nil {
				probe.computedNames = append(probe.computedNames, call.Args[0])
			}
		case "(*net/http.ServeMux).Handle", "(*net/http.ServeMux).HandleFunc", "net/http.Handle", "net/http.HandleFunc":
			err = collect(call.Args[0], p.routes)
		case "github.com/prometheus/client_golang/prometheus.NewDesc":
			err = e.forEach(nil, func(bound bindings) error { return p.addCollected(e, call, bound) })
		default:
			if match := metricConstructor.FindStringSubmatch(callee); match != nil {
				err = e.forEach(nil, func(bound bindings) error {
					return p.addMetric(e, call, strings.ToLower(match[1]), match[2] == "Vec", bound)
				})
			}
		}
		if err != nil {
			return nil, s.errorAt(call, fmt.Errorf("cannot read this route or metric: %w", err))
		}
	}
	return p, probe.run(p)
}

func (p *program) addMetric(e *evaluator, call *ast.CallExpr, kind string, isVector bool, bound bindings) error {
	options, err := e.literal(call.Args[0], bound)
	if err != nil {
		return err
	}
	fields := map[string]ast.Expr{}
	for _, element := range options.Elts {
		field := element.(*ast.KeyValueExpr) // go vet refuses unkeyed fields.
		fields[field.Key.(*ast.Ident).Name] = field.Value
	}
	var parts []string
	for _, field := range []string{"Namespace", "Subsystem", "Name"} {
		if fields[field] != nil {
			part, err := e.text(fields[field], bound)
			if err != nil {
				return err
			}
			parts = append(parts, part)
		}
	}
	var constant, variable []string
	if fields["ConstLabels"] != nil {
		constant, err = e.texts(fields["ConstLabels"], bound)
	}
	if isVector && err == nil {
		variable, err = e.texts(call.Args[1], bound)
	}
	if err == nil {
		p.metrics[strings.Join(parts, "_")] = metric{kind, append(constant, variable...)}
	}
	return err
}

// addCollected reads the description of a custom collector's metric. Its type is given only with each value, so a
// change of type is not seen.
func (p *program) addCollected(e *evaluator, call *ast.CallExpr, bound bindings) error {
	name, err := e.text(call.Args[0], bound)
	if err != nil {
		return err
	}
	collected := metric{kind: "a custom collector's"}
	for _, labels := range call.Args[2:] {
		if id, is := labels.(*ast.Ident); is && id.Name == "nil" {
			continue
		}
		names, err := e.texts(labels, bound)
		if err != nil {
			return err
		}
		collected.labels = append(collected.labels, names...)
	}
	p.metrics[name] = collected
	return nil
}

// breaks lists what the released program has and current lacks.
func (p *program) breaks(name string, current *program) []string {
	found := append(p.root.breaks(name, current.root), metricBreaks(name, p.metrics, current.metrics)...)
	for variable := range p.variables {
		if !current.variables[variable] {
			found = append(found, fmt.Sprintf("%s: environment variable %s is no longer read", name, variable))
		}
	}
	for route := range p.routes {
		if !current.routes[route] {
			found = append(found, fmt.Sprintf("%s: route %s was removed", name, route))
		}
	}
	return found
}

func metricBreaks(program string, released, current map[string]metric) (found []string) {
	for _, name := range slices.Sorted(maps.Keys(released)) {
		was := released[name]
		is, exists := current[name]
		if !exists {
			found = append(found, fmt.Sprintf("%s: metric %s was removed", program, name))
			continue
		}
		if is.kind != was.kind {
			found = append(found, fmt.Sprintf("%s: metric %s changed from %s to %s", program, name, was.kind, is.kind))
		}
		for _, label := range was.labels {
			if !slices.Contains(is.labels, label) {
				found = append(found, fmt.Sprintf("%s: metric %s lost its label %s", program, name, label))
			}
		}
	}
	return found
}
